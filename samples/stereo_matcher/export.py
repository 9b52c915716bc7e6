import torch
from matcher import StereoMatcher

torch.manual_seed(0)
torch.onnx.export(
    StereoMatcher().eval(),
    (torch.rand(2, 3, 16, 32), torch.rand(2, 3, 16, 32)),
    "stereo_matcher.onnx",
    input_names=["left", "right"],
    dynamic_axes={name: {0: "batch", 2: "height", 3: "width"} for name in ("left", "right")},
    opset_version=17,
    dynamo=False,
)
