import torch
from encoding import PositionEncoding

torch.manual_seed(0)
torch.onnx.export(
    PositionEncoding().eval(),
    (torch.rand(2, 6, 8) > 0.8,),
    "position_encoding.onnx",
    input_names=["padding"],
    dynamic_axes={"padding": {0: "batch", 1: "height", 2: "width"}},
    opset_version=16,
    do_constant_folding=False,
    dynamo=False,
)
