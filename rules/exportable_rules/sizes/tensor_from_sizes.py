import ast

from exportable.authoring import (
    EXPORTERS,
    TORCHSCRIPT,
    Code,
    Harm,
    Helper,
    Hole,
    Kind,
    Replace,
    Report,
    Reports,
    Rule,
    Template,
    assumed,
    safe,
)
from exportable.facts.dependence import evidence
from exportable.facts.sizes.ranges import counted
from exportable.syntax.nodes import bind, last_name
from exportable_rules.sizes.grading import unless_sizes_are_needed

rule = Rule("tensor-from-sizes", Harm.WRONG)

_HELPER = Helper("size_tensor", "_tensor_of")
_TYPED = {
    "FloatTensor": "float32",
    "DoubleTensor": "float64",
    "HalfTensor": "float16",
    "LongTensor": "int64",
    "IntTensor": "int32",
}
_MESSAGE = "the export copies these sizes into a constant tensor"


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
    if call.keywords or code.scripted(call) or not (strength := evidence(code, *call.args)):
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
    fix = safe(title, edit) if proven else assumed(title, "this makes a blank tensor of these sizes", edit)
    yield Report(call, "the export keeps the example's shape for this blank tensor", fix, hint=strength.hint)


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
    if code.scripted(call) or value.kind is Kind.ARRAY or counted(code, data) or not (strength := evidence(code, data)):
        return
    keywords = "".join(f", {name}={{{name}}}" for name in options)
    blamed = code.blamed(call)
    if value.is_number:  # both exporters follow a single size, but dynamo fails at some floats
        if blamed or (code.exporter == "dynamo" and value.kind is Kind.FLOAT):
            text = f"{{f}}({{data}}{keywords}) if {{exporting}}() else {{call}}"
            edit = Replace(call, text, f=_HELPER, data=data, call=call, **options)
            yield Report(call, "the export cannot make a tensor of this number", safe("Fill a tensor with it", edit))
        return
    items = data.elts if isinstance(data, ast.Tuple) else None  # TorchScript tells the helper's lists apart
    spelled = Template("[{items}]", items=items) if items else data
    edit = Replace(call, f"{{f}}({{data}}{keywords})", f=_HELPER, data=spelled, **options)
    if _depth(code.origin(data)) > 2:  # more than the helper compiles for
        edit = Replace(call, "{new} if {exporting}() else {call}", new=edit.template, call=call)
    title = "Stack the sizes during export"
    fix = safe(title, edit) if value.proven else assumed(title, f"`{code.text(data)}` is a list of numbers", edit)
    fix = unless_sizes_are_needed(code, call, fix)
    yield Report(call, _MESSAGE, fix, hint=strength.hint, exporters=EXPORTERS if blamed else exporters)


def _depth(data: ast.expr) -> int:
    inner = [data.elt] if isinstance(data, ast.ListComp) else getattr(data, "elts", None)
    return 0 if inner is None else 1 + max(map(_depth, inner), default=0)
