import torch
from detector import TextDetector

torch.manual_seed(0)
torch.onnx.export(
    TextDetector().eval(),
    (torch.rand(2, 3, 32, 48),),
    "text_detector.onnx",
    input_names=["page"],
    dynamic_axes={"page": {0: "batch", 2: "height", 3: "width"}},
    opset_version=16,
    dynamo=False,
)
