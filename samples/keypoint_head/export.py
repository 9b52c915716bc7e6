import torch
from keypoints import KeypointHead

torch.manual_seed(0)
torch.onnx.export(
    KeypointHead().eval(),
    (torch.randn(3, 8, 6, 6),),
    "keypoint_head.onnx",
    input_names=["regions"],
    dynamic_axes={"regions": {0: "count"}},
    opset_version=16,
    dynamo=False,
)
