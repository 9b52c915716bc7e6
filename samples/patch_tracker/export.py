import torch
from tracker import PatchTracker

torch.manual_seed(0)
torch.onnx.export(
    PatchTracker().eval(),
    (torch.randn(2, 3, 51, 51),),
    "patch_tracker.onnx",
    input_names=["patches"],
    dynamic_axes={"patches": {0: "batch"}},
    opset_version=11,
    dynamo=False,
)
