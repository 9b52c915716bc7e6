"""What torch's operations do to a tensor's rank and to its axes of size 1."""

import ast
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from exportable.facts.inference.operators import BROADCASTING, UNARY
from exportable.facts.values import TENSOR, UNKNOWN, Kind, Value, replace, sequence_of

_FLOAT_RESULT = (
    "softmax log_softmax softmin normalize layer_norm group_norm batch_norm instance_norm rand_like randn_like"
)
_SAME_TYPE = "cpu cuda dropout dropout1d dropout2d dropout3d flip roll requires_grad tril triu"
KEEPS_SHAPE = {
    **UNARY,
    **dict.fromkeys(_FLOAT_RESULT.split(), "float"),
    **dict.fromkeys(_SAME_TYPE.split(), "same"),
    **dict.fromkeys("to type type_as cumsum cumprod empty_like".split(), "any"),
    "argsort": "integer",
}
"""The operations that keep a tensor's shape, each with the type of its result."""
REDUCTIONS = {"sum", "mean", "amax", "amin", "prod", "logsumexp", "argmax", "argmin", "any", "all", "nansum", "nanmean"}
_WITH_INDICES = {"max", "min", "median", "mode"}
_SPLITS = {"chunk", "split", "unbind", "tensor_split", "meshgrid", "topk", "sort", "broadcast_tensors", "var_mean"}
_FACTORIES = {"zeros", "ones", "empty", "rand", "randn", "full"}
_SPATIAL = re.compile(r"(adaptive_)?(avg_pool|max_pool|lp_pool|conv|conv_transpose)([123])d")
_RANK_OF_MODE = {"linear": 3, "bilinear": 4, "bicubic": 4, "trilinear": 5}
_SPATIAL_AMOUNTS = 4
"""A pad with more amounts than for two axes often pads the channels too."""
_FLOAT_TYPES = {"float", "float16", "float32", "float64", "double", "half", "bfloat16"}


@dataclass(slots=True)
class Arguments:
    """A call's arguments after the tensor itself, evaluated on demand."""

    positional: Sequence[ast.expr]
    keywords: Sequence[ast.keyword]
    evaluate: Callable[[ast.expr], Value]
    as_usual: bool = False
    """Take a tensor of unknown rank to have a batch axis and a channel axis. What follows from that is not proven."""

    def node(self, position: int | None, *names: str) -> ast.expr | None:
        if position is not None and position < len(self.positional):
            return self.positional[position]
        return next((keyword.value for keyword in self.keywords if keyword.arg in names), None)

    def value(self, position: int | None, *names: str) -> Value | None:
        return self.evaluate(node) if (node := self.node(position, *names)) else None

    def constant(self, position: int | None, *names: str, default: object = None) -> object:
        return default if (value := self.value(position, *names)) is None else value.constant

    def sizes(self, *names: str) -> Sequence[Value] | None:
        """`f(a, b)` and `f((a, b))` alike."""
        values = [self.evaluate(node) for node in self.positional] or [self.value(None, *names) or UNKNOWN]
        return values if len(values) > 1 or values[0].is_number else values[0].items

    @property
    def unpacks(self) -> bool:
        return any(isinstance(node, ast.Starred) for node in self.positional) or any(not k.arg for k in self.keywords)


def fresh(like: Value) -> Value:
    return Value(Kind.TENSOR, True, floating=like.floating)


def same_shape(x: Value, floating: bool | None) -> Value:
    return Value(Kind.TENSOR, True, x.rank, x.ones, x.batched_rank, x.filled, floating, x.weight)


def _shaped(x: Value, ones: Sequence[bool]) -> Value:
    return replace(fresh(x), ones=frozenset(axis for axis, one in enumerate(ones) if one)).with_rank(len(ones))


def _unit_axes(x: Value) -> list[bool] | None:
    return None if x.rank is None else [axis in x.ones for axis in range(x.rank)]


def operation(name: str, x: Value, arguments: Arguments) -> Value:
    """The result of `x.name(...)` or `torch.name(x, ...)`."""
    if name == "split" and not arguments.unpacks and arguments.constant(0, "split_size", "split_size_or_sections") == 1:
        return sequence_of(_with_one(x, arguments.constant(1, "dim", default=0)))
    if name in _SPLITS:
        return sequence_of(TENSOR)
    if arguments.unpacks:
        return fresh(UNKNOWN)
    if kept := KEEPS_SHAPE.get(name):
        return same_shape(x, {"float": True, "same": x.floating, "integer": False}.get(kept))
    if name in BROADCASTING:
        operands = [*arguments.positional, *(keyword.value for keyword in arguments.keywords)]
        return replace(broadcast([x, *map(arguments.evaluate, operands)]), floating=None)
    if name in REDUCTIONS or name in _WITH_INDICES or name in ("std", "var", "norm"):
        return _reduction(name, x, arguments)
    if spatial := _SPATIAL.fullmatch(name):
        if arguments.node(None, "return_indices"):
            return UNKNOWN
        size = arguments.value(0, "output_size") if spatial[1] else None
        result = windowed(x, int(spatial[3]), output_size=size, keeps_channels="pool" in name)
        if spatial[2] == "conv":
            return with_ones_of_convolution(result, x, int(spatial[3]), arguments)
        return result
    if name in ("interpolate", "upsample"):
        return resized(x, arguments.value(0, "size"), arguments.constant(2, "mode"))
    if name == "grid_sample":
        grid = arguments.value(0, "grid") or UNKNOWN
        ones = x.ones & {0, 1} | {axis + 1 for axis in grid.ones if axis > 0}
        return replace(fresh(x), ones=ones, floating=True).with_rank(x.rank or grid.rank)
    return _RESHAPES.get(name, lambda *_: fresh(UNKNOWN))(x, arguments)


def factory(name: str, arguments: Arguments, like: Value | None = None) -> Value:
    """The result of `torch.name(...)` where the first argument is no tensor, or of `like.new_name(...)`."""
    dtype = arguments.node(None, "dtype")
    floating = dtype.attr in _FLOAT_TYPES if isinstance(dtype, ast.Attribute) and dtype.attr != "dtype" else None
    if dtype is None and name != "full":
        floating = like.floating if like else (name in {*_FACTORIES, "linspace"} or None)
    result = replace(TENSOR, floating=floating)
    if name in ("arange", "linspace"):
        return result.with_rank(1)
    if name == "full":
        arguments = Arguments(arguments.positional[:1], arguments.keywords, arguments.evaluate)
    sizes = arguments.sizes("size") if name in _FACTORIES and not arguments.unpacks else None
    return _shaped(result, [size.constant == 1 for size in sizes]) if sizes else result


def broadcast(operands: Sequence[Value]) -> Value:
    scalar = (Kind.INT, Kind.FLOAT, Kind.NUMBER, Kind.BOOL, Kind.NONE)
    tensors = [value for value in operands if not (value.proven and (value.kind in scalar or value.rank == 0))]
    floating = (
        True if any(value.floating or (value.proven and value.kind is Kind.FLOAT) for value in operands) else None
    )
    proven = any(value.is_tensor and value.proven for value in operands)
    if len(tensors) == 1:
        return replace(same_shape(tensors[0], floating), proven=proven)
    ranks = [value.rank for value in tensors]
    ones = {
        axis
        for value in tensors
        for axis in value.ones
        if axis < 0 and all(axis in other.ones or (other.rank is not None and -axis > other.rank) for other in tensors)
    }
    batched = {value.batched_rank or value.rank for value in tensors}
    return Value(
        Kind.TENSOR,
        proven,
        ones=frozenset(ones),
        batched_rank=batched.pop() if len(batched) == 1 else None,
        floating=floating,
    ).with_rank(None if None in ranks else max(filter(None, ranks), default=0))


def windowed(
    x: Value, dimensions: int, channels: object = None, output_size: Value | None = None, keeps_channels: bool = True
) -> Value:
    """What is known of `x` after a convolution or a pool."""
    channel = -dimensions - 1
    ones = {axis for axis in x.ones if axis < channel or (keeps_channels and axis == channel)}
    if channels == 1:
        ones.add(channel)
    if output_size is not None:
        sizes = output_size.items or [output_size] * dimensions
        ones |= {axis - dimensions for axis, size in enumerate(sizes) if size.constant == 1}
    if 0 in x.ones and keeps_channels:
        ones.add(0)
    floating = x.floating if keeps_channels else True
    result = Value(Kind.TENSOR, True, None, frozenset(ones), dimensions + 2, True, floating)
    return result.with_rank(x.rank)


def with_ones_of_convolution(
    result: Value, x: Value, dimensions: int, arguments: Arguments, position: int = 3
) -> Value:
    """Adds the axes of size 1 that a convolution of `x` keeps. `position` is that of its `padding` argument.

    An axis of size 1 that is not padded stays so: a longer kernel raises.
    """
    padding = arguments.constant(position, "padding", default=0)
    if not isinstance(padding, tuple):
        padding = (padding,) * dimensions
    if len(padding) != dimensions:
        return result
    unpadded = {axis - dimensions for axis, amount in enumerate(padding) if amount in (0, "valid", "same")}
    ones = x.ones & unpadded
    if len(unpadded) == dimensions:
        ones |= {axis for axis in x.ones if axis >= 2}
    if arguments.as_usual and x.rank in (None, dimensions + 2):
        ones |= x.ones & {0, *(axis + dimensions + 2 for axis in unpadded)}
    return replace(result, ones=result.ones | ones).with_rank(result.rank)


def resized(x: Value, size: Value | None, mode: object) -> Value:
    rank = _RANK_OF_MODE.get(str(mode)) or (size and size.items and len(size.items) + 2) or x.rank
    sides = (size and size.items) or ()
    ones = x.with_rank(rank).ones & {0, 1} | {axis for axis, side in enumerate(sides, 2) if side.constant == 1}
    return Value(Kind.TENSOR, True, None, ones, x.batched_rank, True, x.floating).with_rank(rank)


def _reduction(name: str, x: Value, arguments: Arguments) -> Value:
    skip = 1 if name == "norm" else 0
    axis = arguments.value(skip, "dim", "axis")
    keep = arguments.constant(None if name in ("std", "var") else skip + 1, "keepdim", "keepdims", default=False)
    floating = False if name.startswith("a") and name not in ("amax", "amin") else x.floating
    result = replace(TENSOR, floating=floating)
    if name in ("max", "min") and axis is not None and not axis.is_number and not arguments.node(None, "dim", "axis"):
        return broadcast([x, axis]) if axis.is_tensor else UNKNOWN
    if axis is None:
        return result.with_rank(0 if keep is False else None)
    axes = axis.constant if isinstance(axis.constant, tuple) else (axis.constant,)
    known = all(type(axis) is int for axis in axes)
    if keep is True:
        result = replace(same_shape(x, floating), ones=x.ones | frozenset(axes if known else ())).with_rank(x.rank)
    elif keep is False and known and (units := _unit_axes(x)):
        dropped = {axis % len(units) for axis in axes}
        result = _shaped(result, [one for axis, one in enumerate(units) if axis not in dropped])
    if name in _WITH_INDICES:
        return Value(Kind.SEQUENCE, True, items=(result, replace(result, floating=False)))
    return result


def _unsqueeze(x: Value, arguments: Arguments) -> Value:
    axis = arguments.constant(0, "dim", "axis")
    rank = None if x.rank is None else x.rank + 1
    if type(axis) is not int:
        return fresh(x).with_rank(rank)
    if rank is not None and axis < 0:
        axis += rank
    if axis >= 0:
        ones = {one + (one >= axis) for one in x.ones if one >= 0}
    else:
        ones = {one - (one <= axis) for one in x.ones if one < 0}
    return replace(fresh(x), ones=frozenset({*ones, axis})).with_rank(rank)


def without_axis(x: Value, axis: int) -> Value:
    if units := _unit_axes(x):
        axis %= len(units)
        return replace(_shaped(x, units[:axis] + units[axis + 1 :]), filled=x.filled)
    if axis >= 0:
        ones = {one - (one > axis) for one in x.ones if one >= 0 and one != axis}
    else:
        ones = {one + (one < axis) for one in x.ones if one < 0 and one != axis}
    return replace(fresh(x), ones=frozenset(ones), filled=x.filled, batched_rank=x.batched_rank and x.batched_rank - 1)


def _squeeze(x: Value, arguments: Arguments) -> Value:
    axis = arguments.constant(0, "dim", "axis")
    return without_axis(x, axis) if type(axis) is int and axis in x.ones else fresh(x)


def _select(x: Value, arguments: Arguments) -> Value:
    axis = arguments.constant(0, "dim")
    return without_axis(x, axis) if type(axis) is int else fresh(x)


def _reshape(x: Value, arguments: Arguments) -> Value:
    sizes = arguments.sizes("shape", "size")
    return _shaped(x, [size.constant == 1 for size in sizes]) if sizes else fresh(UNKNOWN)


def _expand(x: Value, arguments: Arguments) -> Value:
    return fresh(x).with_rank(len(sizes) if (sizes := arguments.sizes("size")) else None)


def _permute(x: Value, arguments: Arguments) -> Value:
    order = arguments.sizes("dims")
    return _shaped(x, [axis.constant in x.with_rank(len(order)).ones for axis in order]) if order else fresh(x)


def _transpose(x: Value, arguments: Arguments) -> Value:
    a, b = arguments.constant(0, "dim0"), arguments.constant(1, "dim1")
    if type(a) is not int or type(b) is not int:
        return fresh(x).with_rank(x.rank)
    if x.rank:
        a, b = a % x.rank, b % x.rank
    ones = {{a: b, b: a}.get(one, one) for one in x.ones if (one < 0) == (a < 0) == (b < 0)}
    return replace(fresh(x), ones=frozenset(ones), batched_rank=x.batched_rank).with_rank(x.rank)


def _flatten(x: Value, arguments: Arguments) -> Value:
    first, last = arguments.constant(0, "start_dim", default=0), arguments.constant(1, "end_dim", default=-1)
    if type(first) is not int or type(last) is not int:
        return fresh(x)
    if units := _unit_axes(x):
        first, last = first % len(units), last % len(units)
        return _shaped(x, [*units[:first], all(units[first : last + 1]), *units[last + 1 :]])
    return _shaped(x, [axis in x.ones for axis in range(first)] + [False]) if first >= 0 and last == -1 else fresh(x)


def _narrow(x: Value, arguments: Arguments) -> Value:
    return _with_one(x, arguments.constant(0, "dim") if arguments.constant(2, "length") == 1 else None)


def _with_one(x: Value, axis: object) -> Value:
    return replace(fresh(x), ones=frozenset([axis] if type(axis) is int else [])).with_rank(x.rank)


def _pad(x: Value, arguments: Arguments) -> Value:
    amounts = (arguments.value(0, "pad") or UNKNOWN).items
    if amounts is None:
        return _keep_rank(x, arguments)
    padded = {-1 - place // 2 for place, amount in enumerate(amounts) if amount.constant != 0}
    # A reflection raises where it would lengthen an axis of size 1.
    if arguments.constant(1, "mode") == "reflect":
        return replace(fresh(x), ones=x.ones).with_rank(x.rank)
    ones = {axis for axis in x.ones - padded if axis < 0}
    if arguments.as_usual and x.rank is None and len(amounts) <= _SPATIAL_AMOUNTS:
        ones |= x.ones & {0, 1}
    return replace(fresh(x), ones=frozenset(ones)).with_rank(x.rank)


def _gather(x: Value, arguments: Arguments) -> Value:
    index = arguments.value(1, "index") or UNKNOWN
    return replace(fresh(x), ones=index.ones).with_rank(x.rank or index.rank)


def product(left: Value, right: Value) -> Value:
    """`left @ right`. A vector would drop an axis, so both must be known to be matrices."""
    result = Value(Kind.TENSOR, left.proven or right.proven)
    if not all((each.rank or 0) > 1 or any(axis not in (0, -1) for axis in each.ones) for each in (left, right)):
        return result
    rank = left.rank and right.rank and max(left.rank, right.rank)
    return replace(result, ones=left.ones & {-2} | right.ones & {-1}).with_rank(rank)


def _keep_rank(x: Value, arguments: Arguments) -> Value:
    return fresh(x).with_rank(x.rank)


def _cat(tensors: Value, arguments: Arguments) -> Value:
    return _keep_rank(tensors.item(), arguments)


def _stack(tensors: Value, arguments: Arguments) -> Value:
    x = tensors.item()
    return fresh(x).with_rank(None if x.rank is None else x.rank + 1)


def _matrices(x: Value, arguments: Arguments) -> Value:
    other = (arguments.value(0, "mat2") or UNKNOWN).with_rank(3)
    return _shaped(x, [False, 1 in x.with_rank(3).ones, 2 in other.ones])


_RESHAPES: dict[str, Callable[[Value, Arguments], Value]] = {
    "unsqueeze": _unsqueeze,
    "squeeze": _squeeze,
    "select": _select,
    "permute": _permute,
    "transpose": _transpose,
    "flatten": _flatten,
    "narrow": _narrow,
    "stack": _stack,
    "bmm": _matrices,
    "matmul": lambda x, arguments: replace(product(x, arguments.value(0, "other") or UNKNOWN), proven=True),
    "pad": _pad,
    "gather": _gather,
    **dict.fromkeys(("view", "reshape"), _reshape),
    **dict.fromkeys(("expand", "repeat"), _expand),
    **dict.fromkeys(("cat", "concat", "concatenate"), _cat),
    **dict.fromkeys(("index_select", "scatter", "pixel_shuffle"), _keep_rank),
}


def indexed(x: Value, parts: Sequence[str]) -> Value:
    """`x[...]`, where each part is `all`, `slice`, `one` (a slice of length 1), `list` (of one int), `int`, `new`,
    `ellipsis` or `other`.
    """
    plain = Value(x.kind, x.proven, floating=x.floating, weight=x.weight)
    # Lists and ints that are apart move their axis to the front in NumPy, and not in torch.
    mixed = "list" in parts and "int" in parts and not x.proven
    if "other" in parts or parts.count("list") > 1 or parts.count("ellipsis") > 1 or mixed:
        return plain
    split = parts.index("ellipsis") if "ellipsis" in parts else len(parts)
    change = parts.count("new") - parts.count("int")
    ones: set[int] = set()
    for side, first, step in ((parts[:split], 0, 1), (parts[:split:-1], -1, -1)):
        source = result = first
        for part in side:
            if part in ("new", "one", "list") or (part == "all" and source in x.ones):
                ones.add(result)
            if part != "new":
                source += step
            if part != "int":
                result += step
        if step == 1 and split == len(parts):
            ones |= {one - source + result for one in x.ones if one >= source}
    return replace(
        plain,
        ones=frozenset(ones),
        batched_rank=x.batched_rank and x.batched_rank + change,
        filled=x.filled and "slice" not in parts and "new" not in parts,
    ).with_rank(None if x.rank is None else x.rank + change)
