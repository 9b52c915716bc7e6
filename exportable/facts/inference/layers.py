"""What calling one of torch's own layers gives."""

import ast
import re

from exportable.facts.inference import shapes
from exportable.facts.values import LIKELY_TENSOR, TENSOR, UNKNOWN, Built, Kind, Value, join, replace

_KEEP_SHAPE = re.compile(
    r"ReLU6?|LeakyReLU|PReLU|[CSG]?ELU|SiLU|Mish|(Log|Hard)?[Ss]igmoid|Hardswish|(Hard)?[Tt]anh|Softplus|Softsign"
    r"|(Log)?Softmax|Dropout([123]d)?|Identity|(Group|Layer|RMS|LocalResponse|SyncBatch)Norm|InstanceNorm[123]d"
)
_SPATIAL = re.compile(r"(Conv|ConvTranspose|AvgPool|MaxPool|AdaptiveAvgPool|AdaptiveMaxPool|BatchNorm)([123])d")
_RETURN_SEVERAL = {"LSTM", "GRU", "RNN", "LSTMCell", "MultiheadAttention"}


def layer_name(built: Built) -> str | None:
    """`Conv2d` for a call of `torch.nn.Conv2d`, however it was imported."""
    name = built.code.qualified(built.call.func) or ""
    return name.rpartition(".")[2] if name.startswith("torch.nn.") else None


def output(layer: Value, x: Value, around: tuple[ast.Call, ...] = ()) -> Value:
    if not layer.built:
        return LIKELY_TENSOR
    result = join(_called(built, x, around) for built in layer.built)
    return result if layer.proven else result.guessed()


def _called(built: Built, x: Value, around: tuple[ast.Call, ...]) -> Value:
    if built.call in around:  # as after `self.block = nn.Sequential(self.block, ...)`
        return UNKNOWN
    name = layer_name(built)
    if name is None:
        return LIKELY_TENSOR
    arguments = shapes.Arguments(
        built.call.args, built.call.keywords, built.code.value, built.code.session.trusts_layers
    )
    if name in _RETURN_SEVERAL or arguments.node(None, "return_indices"):
        return UNKNOWN
    if name == "Sequential":
        for part in built.call.args:
            x = output(UNKNOWN if isinstance(part, ast.Starred) else built.code.value(part), x, (*around, built.call))
        return x if built.call.args else LIKELY_TENSOR
    if name == "Identity":
        return x
    if _KEEP_SHAPE.fullmatch(name):
        return shapes.same_shape(x, x.floating)
    if any(isinstance(argument, ast.Starred) for argument in built.call.args):
        return TENSOR
    if name == "Linear":
        ones = {axis for axis in x.ones if axis < -1}
        ones |= {-1} if arguments.constant(1, "out_features") == 1 else set()
        return Value(Kind.TENSOR, True, None, frozenset(ones), x.batched_rank, floating=True).with_rank(x.rank)
    if name.startswith("ReflectionPad"):  # It raises where it would lengthen an axis of size 1.
        return replace(shapes.fresh(x), ones=x.ones).with_rank(x.rank)
    if name == "Upsample":
        return shapes.resized(x, arguments.value(0, "size"), arguments.constant(2, "mode"))
    if not (spatial := _SPATIAL.fullmatch(name)):
        return TENSOR
    family, dimensions = spatial[1], int(spatial[2])
    if family == "BatchNorm":
        return shapes.same_shape(x, True).with_rank(dimensions + 2 if dimensions > 1 else x.rank)
    if family.startswith("Conv"):
        result = shapes.windowed(x, dimensions, arguments.constant(1, "out_channels"), keeps_channels=False)
        if family == "Conv" and not arguments.unpacks:
            result = shapes.with_ones_of_convolution(result, x, dimensions, arguments, position=4)
        return replace(result, floating=True)
    return shapes.windowed(x, dimensions, output_size=arguments.value(0, "output_size") if "Adaptive" in name else None)
