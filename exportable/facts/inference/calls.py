"""The value of a call."""

import ast

from exportable.facts.inference import layers, shapes
from exportable.facts.inference.evaluator import Evaluator
from exportable.facts.inference.usage import SHARED_METHODS, TORCH_ONLY_METHODS, used_as_tensor
from exportable.facts.values import (
    LIKELY_TENSOR,
    TENSOR,
    UNKNOWN,
    Built,
    Kind,
    Value,
    derived,
    join,
    replace,
    sequence,
    sequence_of,
)
from exportable.syntax.nodes import integer, same

_TO_INTEGER = {"builtins.int", "math.ceil", "math.floor", "math.trunc", "math.isqrt", "math.gcd", "math.lcm"}
_NUMPY_SCALAR_FUNCTIONS = frozenset(
    """ceil floor sqrt round around rint log log2 abs maximum minimum mod remainder clip power int int32 int64 float32
    float64""".split()
)
_FACTORIES = {"zeros", "ones", "empty", "rand", "randn", "full", "arange", "linspace", "eye", "randint", "randperm"}
_PYTHON_RESULTS = {
    "is_tensor": Value(Kind.BOOL, True),
    "is_floating_point": Value(Kind.BOOL, True),
    "is_complex": Value(Kind.BOOL, True),
    "is_contiguous": Value(Kind.BOOL, True),
    "equal": Value(Kind.BOOL, True, valued=True),
    "allclose": Value(Kind.BOOL, True, valued=True),
    "is_nonzero": Value(Kind.BOOL, True, valued=True),
    "item": Value(Kind.NUMBER, True, valued=True),
    "tolist": Value(Kind.SEQUENCE, valued=True),
    "numpy": Value(Kind.ARRAY, True),
    "dim": Value(Kind.INT, True),
    "ndimension": Value(Kind.INT, True),
}
_TENSOR_MODULES = ("torch", "torch.nn.functional", "torch.special", "torch.fft", "torch.linalg", "torch.Tensor")
_NOT_TENSORS = ("is_", "get_", "set_", "_", "no_grad", "enable_grad", "autocast", "device", "finfo", "iinfo", "load")


def call_value(code: Evaluator, call: ast.Call) -> Value:
    if name := code.qualified(call.func):
        return _library_call(code, call, name)
    if code.class_of(call.func):
        is_layer = code.is_model(call.func)
        return Value(Kind.LAYER if is_layer else Kind.OBJECT, True, built=(Built(code, call),))
    if isinstance(call.func, ast.Attribute) and not code.is_self(call.func.value):
        receiver = code.value(call.func.value)
        if (result := _method_call(code, call, call.func, receiver)) is not None:
            return result
    # What a constructor gets from a factory or a config says nothing about sizes, and is costly to follow.
    if getattr(code.function(call), "name", "") == "__init__" and not code.reached(call):
        return UNKNOWN
    if callees := code.callees(call):
        return join(code.result(call, other, function) for other, function in callees)
    callee = code.value(call.func)
    x = code.value(call.args[0]) if call.args else UNKNOWN
    if callee.kind is Kind.LAYER:
        output = layers.output(callee, x)
        # Any code may swap a layer for one with other sizes, as by `setattr`.
        return output if code.session.trusts_layers or not output.ones else replace(output, ones=frozenset())
    return LIKELY_TENSOR if x.is_tensor and callee.kind is Kind.UNKNOWN else UNKNOWN


def shape_of(tensor: ast.expr, x: Value) -> Value:
    shape = Value(Kind.SHAPE, True, sized=not x.weight, size_of=(tensor, None))
    if x.rank is None:
        return shape
    return replace(shape, items=tuple(shape.item(axis) for axis in range(x.rank)))


def _method_call(code: Evaluator, call: ast.Call, method: ast.Attribute, x: Value) -> Value | None:
    name = method.attr
    arguments = shapes.Arguments(call.args, call.keywords, code.value, code.session.trusts_layers)
    if name == "is_integer":
        return derived(Kind.BOOL, [x], True)
    if x.kind in (Kind.LAYER, Kind.OBJECT):
        return x if name in ("to", "cuda", "cpu", "eval", "half", "float") else None
    if x.kind is Kind.SHAPE and name == "numel":
        return derived(Kind.INT, [x], True)
    if x.kind is Kind.ARRAY:
        return Value(Kind.NUMBER if name == "item" else Kind.ARRAY, sized=x.sized, valued=x.valued)
    if x.is_number and x.sized and name == "item":
        return x
    if x.kind not in (Kind.TENSOR, Kind.UNKNOWN):
        return UNKNOWN
    if name == "size":
        axis = arguments.node(0, "dim")
        shape = shape_of(method.value, x)
        return shape if axis is None else shape.item(code.integer(axis))
    if name in ("numel", "nelement"):
        return Value(Kind.INT, True, sized=not x.weight)
    if name in _PYTHON_RESULTS:
        return _PYTHON_RESULTS[name]
    if name.startswith("new_"):
        return shapes.factory(name[4:], arguments, like=x)
    name = name.removesuffix("_")
    certain = name in TORCH_ONLY_METHODS or (x.is_tensor and x.proven)
    if not (certain or x.is_tensor or name in SHARED_METHODS or name == "float"):
        return None
    if name in ("stride", "data_ptr", "element_size", "get_device", "backward") or (name == "type" and not call.args):
        return UNKNOWN
    result = shapes.operation(name, x, arguments)
    return result if certain else replace(result, proven=False)


def _library_call(code: Evaluator, call: ast.Call, name: str) -> Value:
    module, _, function = name.rpartition(".")
    if module.startswith("torch.nn") and function[:1].isupper():
        if function in ("Parameter", "Buffer"):
            return replace(TENSOR, weight=True)
        return Value(Kind.LAYER, True, built=(Built(code, call),))
    if module in _TENSOR_MODULES:
        return _torch_call(code, call, function)
    if module in ("numpy.linalg", "numpy.fft"):
        return Value(Kind.ARRAY)
    if module not in ("builtins", "math", "numpy"):
        return (
            LIKELY_TENSOR if module.startswith(("einops", "torchvision.ops", "torchvision.transforms.f")) else UNKNOWN
        )
    if module == "builtins" and function in ("isinstance", "hasattr", "callable", "issubclass"):
        return Value(Kind.BOOL, True)
    if module == "builtins" and function in ("getattr", "super", "type", "dict", "set", "str", "next", "slice"):
        return UNKNOWN
    values = [code.value(argument) for argument in call.args]
    if name == "builtins.len":
        x = values[0] if values else UNKNOWN
        # What an unknown layer returns is as often a list of feature maps.
        is_tensor = x.is_tensor and (x.proven or x.seen is not None or used_as_tensor(code, call.args[0]))
        return shape_of(call.args[0], x).item(0) if is_tensor else Value(Kind.INT, True)
    if module == "builtins" and function in ("list", "tuple", "reversed", "sorted", "enumerate", "zip", "range", "map"):
        return _iterable(code, call, function, values)
    tensors = [value for value in values if value.is_tensor or value.item().is_tensor]
    if tensors and name in ("builtins.abs", "builtins.sum", "builtins.pow", "builtins.max", "builtins.min"):
        return LIKELY_TENSOR
    source = replace(derived(Kind.NUMBER, values), valued=bool(tensors) or any(value.valued for value in values))
    if name in _TO_INTEGER or (name == "builtins.round" and len(values) == 1):
        return replace(source, kind=Kind.INT, proven=name != "builtins.round")
    if name in ("builtins.bool", "builtins.any", "builtins.all", "math.isnan", "math.isinf", "math.isclose"):
        return replace(source, kind=Kind.BOOL, proven=True)
    if name == "builtins.divmod":
        return sequence([source, source])
    if name in ("builtins.min", "builtins.max", "builtins.abs", "builtins.sum", "math.prod", "numpy.prod"):
        numbers = join(values if len(values) > 1 or function == "abs" else [value.item() for value in values])
        return derived(numbers.kind, [source], numbers.proven and module != "numpy") if numbers.is_number else source
    if name == "builtins.float" or module == "math":
        return replace(source, kind=Kind.FLOAT, proven=True)
    if module == "numpy":
        scalar = function in _NUMPY_SCALAR_FUNCTIONS
        return source if scalar and all(value.is_number for value in values) else replace(source, kind=Kind.ARRAY)
    return UNKNOWN


def _iterable(code: Evaluator, call: ast.Call, function: str, values: list[Value]) -> Value:
    first = values[0] if values else sequence([])
    if function == "range":
        return sequence_of(derived(Kind.INT, values, True))
    if function == "enumerate":
        return sequence_of(sequence([Value(Kind.INT, True), first.item()]))
    if function == "zip":
        return sequence_of(
            UNKNOWN if any(isinstance(a, ast.Starred) for a in call.args) else sequence(v.item() for v in values)
        )
    if function == "map":
        to_int = bool(call.args) and code.qualified(call.args[0]) == "builtins.int"
        return sequence_of(derived(Kind.INT, values[1:], True) if to_int else UNKNOWN)
    if first.kind is Kind.SHAPE and function in ("list", "tuple"):
        return first
    if first.items is not None and function != "sorted":
        return sequence(first.items[:: -1 if function == "reversed" else 1])
    return sequence_of(first.item())


def _torch_call(code: Evaluator, call: ast.Call, function: str) -> Value:
    everything = shapes.Arguments(call.args, call.keywords, code.value, code.session.trusts_layers)
    if function in _PYTHON_RESULTS:
        return _PYTHON_RESULTS[function]
    if function in _FACTORIES:
        return shapes.factory(function, everything)
    if function.startswith(_NOT_TENSORS):
        return UNKNOWN
    x = everything.value(0, "input", "tensors") or UNKNOWN
    if function == "Size":
        return replace(derived(Kind.SHAPE, [x], True), items=x.items)
    if function == "numel":
        return Value(Kind.INT, True, sized=not x.weight)
    if function in ("where", "nonzero") and (len(call.args) == 1) and (function == "where" or call.keywords):
        return sequence_of(TENSOR)
    if function == "where" and len(call.args) == 3:
        return replace(shapes.broadcast([code.value(argument) for argument in call.args]), proven=True)
    return shapes.operation(
        function.removesuffix("_"),
        x,
        shapes.Arguments(call.args[1:], call.keywords, code.value, code.session.trusts_layers),
    )


def index_part(code: Evaluator, part: ast.expr) -> str:
    """One entry of a subscript, in the terms of `shapes.indexed`."""
    if isinstance(part, ast.Slice):
        if part.lower is None and part.upper is None and part.step is None:
            return "all"
        return "one" if part.step is None and _has_length_one(code, part) else "slice"
    if isinstance(part, ast.Constant) and part.value in (None, ...):
        return "new" if part.value is None else "ellipsis"
    if isinstance(part, ast.List) and len(part.elts) == 1 and index_part(code, part.elts[0]) == "int":
        return "list"
    value = code.value(part)
    return "int" if value.kind is Kind.INT and value.proven else "other"


def _has_length_one(code: Evaluator, part: ast.Slice) -> bool:
    lower = 0 if part.lower is None else code.integer(part.lower)
    if lower is not None:
        return part.upper is None if lower == -1 else part.upper is not None and code.integer(part.upper) == lower + 1
    upper = part.upper
    if not (isinstance(upper, ast.BinOp) and isinstance(upper.op, ast.Add) and integer(upper.right) == 1):
        return False
    # `i : i + 1` is empty at -1, so only a counter that starts at 0 will do.
    return part.lower is not None and same(part.lower, upper.left) and len(counted_range(code, part.lower)) == 1


def counted_range(code: Evaluator, node: ast.expr) -> list[ast.expr]:
    """The arguments of the `range` that a loop variable runs over."""
    loop = found.value if (found := code.definition(node)) and found.kind == "loop" else None
    return loop.args if isinstance(loop, ast.Call) and code.qualified(loop.func) == "builtins.range" else []
