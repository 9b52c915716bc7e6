import ast
from collections.abc import Iterator

from exportable.authoring import (
    EXPORTERS,
    TORCHSCRIPT,
    Code,
    Fix,
    Fresh,
    Harm,
    Helper,
    Hole,
    Kind,
    Replace,
    Report,
    Reports,
    Rule,
    Template,
    always,
    assumed,
    safe,
)
from exportable.facts.dependence import evidence
from exportable.facts.sizes.ranges import counted
from exportable.facts.values import Value
from exportable.syntax.nodes import bind, last_name
from exportable_rules.sizes.grading import assumed_if_sizes_are_needed, ranked

rule = Rule("tensor-from-sizes", Harm.WRONG)

_HELPER = Helper("size_tensor", "_stacked_sizes")
_TYPED = {
    "FloatTensor": "float32",
    "DoubleTensor": "float64",
    "HalfTensor": "float16",
    "LongTensor": "int64",
    "IntTensor": "int32",
}
_MESSAGE = "the export copies these sizes into a constant tensor"
_TITLE = "Stack the sizes"


@rule.on_call("tensor", "as_tensor", "new_tensor")
def factory(call: ast.Call, code: Code) -> Reports:
    given = bind(call, ("data", "dtype", "device"))
    if not given or not code.is_torch_call(call, "tensor", "as_tensor", "new_tensor"):
        return
    data, gradient = given.pop("data", None), given.pop("requires_grad", None)
    if data is None or set(given) - {"dtype", "device"} or (gradient and code.value(gradient).constant is not False):
        return
    options: dict[str, Hole] = dict(given)
    if isinstance(call.func, ast.Attribute) and call.func.attr == "new_tensor":
        if not code.is_pure(call.func.value):
            return
        options = _like(call.func.value) | options
    yield from _report(code, call, data, options, TORCHSCRIPT)


@rule.on_call("Tensor", "new", *_TYPED)
def legacy_constructor(call: ast.Call, code: Code) -> Reports:
    # These take numbers and a `torch.Size` as the shape of an empty tensor.
    if len(call.args) != 1 or call.keywords or not _is_plain_sequence(code, data := call.args[0]):
        return
    module, _, name = (code.qualified(call.func) or "").rpartition(".")
    options: dict[str, Hole]
    if module in ("torch", "torch.cuda"):
        dtype = f"{{torch}}.{_TYPED[name]}" if name in _TYPED else "{torch}.get_default_dtype()"
        options = {"dtype": Template(dtype), **({"device": '"cuda"'} if module == "torch.cuda" else {})}
    elif isinstance(call.func, ast.Attribute) and code.is_torch_call(call, "new") and code.is_pure(call.func.value):
        options = _like(call.func.value)
    else:
        return
    yield from _report(code, call, data, options, EXPORTERS)


@rule.on_call("Tensor", "new", "ByteTensor", "BoolTensor", *_TYPED)
def legacy_blank(call: ast.Call, code: Code) -> Reports:
    """`torch.Tensor(b, h, w)` and `x.new(x.size())`, whose numbers are a shape."""
    values = [code.value(argument) for argument in call.args]
    is_shape = len(values) > 1 or any(isinstance(each, ast.Starred) for each in call.args)
    is_whole_shape = not is_shape and any(_is_size_object(code, each) for each in call.args)
    if call.keywords or code.scripted(call) or not evidence(code, *call.args):
        return
    if not (is_shape or is_whole_shape or values[0].kind is Kind.INT):
        return
    module, _, name = (code.qualified(call.func) or "").rpartition(".")
    sizes = call.args[0] if is_whole_shape else Template("[{sizes}]", sizes=call.args)
    if module in ("torch", "torch.cuda"):
        dtype = {**_TYPED, "ByteTensor": "uint8", "BoolTensor": "bool"}.get(name)
        options = f', dtype={{torch}}.{dtype}, device="{"cuda" if module == "torch.cuda" else "cpu"}"' if dtype else ""
        edit = Replace(call, f"{{torch}}.empty({{sizes}}{options})", sizes=sizes)
        proven = True
    elif isinstance(call.func, ast.Attribute) and code.is_torch_call(call, "new"):
        edit = Replace(call, "{x}.new_empty({sizes})", x=call.func.value, sizes=sizes)
        proven = code.value(call.func.value).proven
    else:
        return
    proven &= len(values) > 1 or is_whole_shape or (values[0].proven and not is_shape)
    title = "Make it with `empty`"
    fix = safe(title, always(edit)) if proven else assumed(title, "this makes a blank tensor of these sizes", edit)
    message = "the export keeps the example's shape for this blank tensor"
    yield ranked(code, Report(call, message, assumed_if_sizes_are_needed(code, call, fix)), call.args)


def _is_plain_sequence(code: Code, node: ast.expr) -> bool:
    origin = code.origin(node)
    if isinstance(origin, ast.Call):
        return code.qualified(origin.func) in ("builtins.list", "builtins.tuple")
    if isinstance(origin, ast.BinOp):  # with a `torch.Size` on either side, the result is one
        sides = [side for side in (origin.left, origin.right) if not code.value(side).is_number]
        return bool(sides) and all(_is_plain_sequence(code, side) for side in sides)
    return isinstance(origin, (ast.List, ast.Tuple, ast.ListComp))


def _is_size_object(code: Code, node: ast.expr) -> bool:
    origin = code.origin(node)
    while isinstance(origin, ast.Subscript) and isinstance(origin.slice, ast.Slice):
        origin = code.origin(origin.value)
    if isinstance(origin, ast.Call):
        return last_name(origin.func) == "size" and not origin.args and not origin.keywords
    return isinstance(origin, ast.Attribute) and origin.attr == "shape"


def _like(x: ast.expr) -> dict[str, Hole]:
    return {"dtype": Template("{x}.dtype", x=x), "device": Template("{x}.device", x=x)}


def _report(
    code: Code, call: ast.Call, data: ast.expr, options: dict[str, Hole], exporters: tuple[str, ...]
) -> Reports:
    value = code.value(data)
    if code.scripted(call) or value.kind is Kind.ARRAY or counted(code, data) or not evidence(code, data):
        return
    blamed = code.blamed(call)
    # Both exporters follow a single size, but dynamo fails at some floats.
    if value.is_number and not (blamed or (code.exporter == "dynamo" and value.kind is Kind.FLOAT)):
        return
    message = "the export cannot make a tensor of this number" if value.is_number else _MESSAGE
    fix = _stacked(code, call, data, options)
    advice = None if fix else "give the `dtype`"
    fix = fix and assumed_if_sizes_are_needed(code, call, fix)
    exporters = EXPORTERS if blamed or value.is_number else exporters
    yield ranked(code, Report(call, message, fix, advice, exporters=exporters), [data])


def _stacked(code: Code, call: ast.Call, data: ast.expr, options: dict[str, Hole]) -> Fix | None:
    value = code.value(data)
    numbers = list(_numbers(value))
    kinds = {number.kind for number in numbers}
    given = options.get("dtype")
    if isinstance(given, ast.expr) and code.value(given).kind is Kind.NONE:
        options, given = {name: each for name, each in options.items() if name != "dtype"}, None
    if given is None and kinds == {Kind.INT}:
        options = {"dtype": Template("{torch}.long"), **options}
    elif given is None and Kind.FLOAT not in kinds:
        return None
    is_proven = value.proven and all(number.proven and number.is_number for number in numbers)
    # With a `dtype` that turns out to be None, `torch.tensor` goes by the numbers, and `scalar_tensor` does not.
    is_proven &= not isinstance(given, ast.expr) or code.value(given).kind is Kind.OTHER
    shape, items = _layout(data)
    is_flat = value.kind is Kind.SHAPE or (not shape and all(each.is_number for each in value.items or [value.item()]))
    keywords = "".join(f", {name}={{{name}}}" for name in options)
    is_written_out = bool(shape) and all(code.value(item).is_number for item in items)
    is_repeatable = all(code.is_pure(each) for each in options.values() if isinstance(each, ast.expr))
    # torch.tensor(h / 2)   ->   torch.scalar_tensor(h / 2)
    if value.is_number:
        text, is_same = f"{{torch}}.scalar_tensor({{data}}{keywords})", is_proven
    # torch.tensor([h, w])   ->   torch.stack([torch.scalar_tensor(n, dtype=torch.long) for n in [h, w]])
    elif is_repeatable and (is_flat or is_written_out):
        sizes = "[{items}]" if shape else "{data}"
        text = f"{{torch}}.stack([{{torch}}.scalar_tensor({{n}}{keywords}) for {{n}} in {sizes}])"
        if len(shape) > 1:
            text += f".view({', '.join(map(str, shape))})"
        # There is no stack of nothing, and under autocast `stack` refuses one of the 16-bit types.
        is_same = is_proven and bool(shape or value.items) and not _may_have_16_bits(code, options.get("dtype"))
    else:
        dtype = "{dtype}" if "dtype" in options else "{torch}.float"
        text, is_same = f"{{f}}({{data}}, {dtype})", False
        if "device" in options:
            text += ".to({device})"
    edit = always(Replace(call, text, f=_HELPER, n=Fresh("n"), data=data, items=items, **options), is_same)
    kind = "whole numbers" if given is None and kinds == {Kind.INT} else "numbers"
    return safe(_TITLE, edit) if is_proven else assumed(_TITLE, f"`{code.text(data)}` holds only {kind}", edit)


def _may_have_16_bits(code: Code, dtype: Hole | None) -> bool:
    if isinstance(dtype, ast.expr):
        name = code.qualified(dtype) or ""
    elif isinstance(dtype, Template):
        name = dtype.text.replace("{torch}", "torch")
    else:
        return False
    return not name.startswith("torch.") or name.endswith(("16", "half"))


def _numbers(value: Value, depth: int = 0) -> Iterator[Value]:
    if value.kind not in (Kind.SHAPE, Kind.SEQUENCE) or depth > 4:
        yield value
        return
    for item in value.items or [value.item()]:
        yield from _numbers(item, depth + 1)


def _layout(data: ast.expr) -> tuple[tuple[int, ...], list[ast.expr]]:
    """The shape and the items of a list that is written out in full. The shape is empty for anything else."""
    parts: list[ast.expr] = getattr(data, "elts", [])
    rows = [_layout(part) for part in parts]
    if len({shape for shape, _ in rows}) != 1 or any(isinstance(part, ast.Starred) for part in parts):
        return (), [data]
    return (len(rows), *rows[0][0]), [item for _, items in rows for item in items]
