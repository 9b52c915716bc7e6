"""Writes the `reshape` that drops an axis whose size the source proves to be 1. It is the same outside export too."""

import ast

from exportable.authoring import After, Before, Code, Edit, Fresh, Hole, Replace, Template
from exportable.facts.effects import can_hoist
from exportable.facts.exceptions import inside_try
from exportable.facts.values import Value
from exportable.syntax.nodes import dotted, names_in

_WITH_KNOWN_TYPE = """\
if {source}.is_floating_point():  # The product changes nothing, but tells the exporter the type.
    {name} = {name} * {source}.new_ones(())"""


def reshape_edits(call: ast.Call, tensor: ast.expr, x: Value, axis: int, code: Code) -> list[Edit] | None:
    """The edits for the squeeze `call` of `tensor`, whose value is `x`. None if the tensor cannot be given a name."""
    edits: list[Edit] = []
    name: Hole = tensor
    # y = f(x).squeeze(0)   ->   y = f(x); y = y.reshape(y.shape[1:])
    if not isinstance(tensor, ast.Name):
        if not can_hoist(code, tensor) or (_is_cheap(tensor) and x.proven):
            return None
        name = _own_target(call, code) or Fresh("unsqueezed")
        edits.append(Before(call, "{name} = {x}", name=name, x=tensor))
    # In scripted code a resize's result has neither rank nor type, and a sliced shape gives back neither.
    # F.interpolate(x, size).squeeze(0)   ->   y.reshape(y.shape[1], y.shape[2], y.shape[3]), and a product by one
    source = _resized_from(tensor, code) if code.scripted(call) or code.blamed(call) else None
    if source and x.rank:
        sizes = [Template("{x}.shape[{i}]", x=name, i=i) for i in range(x.rank) if i != axis % x.rank]
        reshaped = Template("{x}.reshape({sizes})", x=name, sizes=sizes)
        return [*edits, *_with_known_type(call, reshaped, source, code)]
    # x.squeeze(1)   ->   x.reshape(x.shape[:1] + x.shape[2:])
    parts = []
    if axis != 0:
        parts.append(f"{{x}}.shape[:{axis}]")
    if axis != -1 and axis + 1 != x.rank:
        parts.append(f"{{x}}.shape[{axis + 1}:]")
    return [*edits, Replace(call, f"{{x}}.reshape({' + '.join(parts) or '[]'})", x=name)]


def _with_known_type(call: ast.Call, reshaped: Template, source: ast.expr, code: Code) -> list[Edit]:
    """`type_as(source)` would be shorter, but is no identity: under CUDA's autocast a resize gives float32."""
    if name := _own_target(call, code):
        return [Replace(call, reshaped), After(call, _WITH_KNOWN_TYPE, name=name, source=source)]
    text = "{y} * {source}.new_ones(()) if {source}.is_floating_point() else {y}"
    return [Replace(call, text, y=reshaped, source=source)]


def _is_cheap(tensor: ast.expr) -> bool:
    """Whether a tensor is a slice or another squeeze, which is not worth a line of its own."""
    is_squeeze = isinstance(tensor, ast.Call) and getattr(tensor.func, "attr", "") in ("squeeze", "select")
    return is_squeeze or isinstance(tensor, (ast.Subscript, ast.Attribute))


def _own_target(call: ast.Call, code: Code) -> str | None:
    """The `y` of `y = f(x).squeeze(0)`, which can hold `f(x)` until it is reshaped."""
    statement = code.parent(call)
    if not (isinstance(statement, ast.Assign) and len(statement.targets) == 1) or inside_try(code, call):
        return None
    return statement.targets[0].id if isinstance(statement.targets[0], ast.Name) else None


def _resized_from(tensor: ast.expr, code: Code) -> ast.expr | None:
    """The `x` of `F.interpolate(x[[0]], size)`, if the tensor is such a result and no other code holds it."""
    resize = code.origin(tensor)
    if not (isinstance(resize, ast.Call) and resize.args and code.is_torch_call(resize, "interpolate", "upsample")):
        return None
    if resize is not tensor and not _is_only_reader(tensor, resize, code):
        return None
    source = resize.args[0]
    while True:
        match source:
            case ast.Subscript(value=inner):
                source = inner
            case ast.Call(func=ast.Attribute(value=inner, attr="unsqueeze" | "view" | "reshape")):
                source = inner
            case _:
                break
    statement = code.statement(tensor)
    is_overwritten = isinstance(statement, ast.Assign) and dotted(source) in names_in(*statement.targets)
    is_usable = isinstance(source, ast.Name) and code.unchanged(source, tensor) and not is_overwritten
    return source if is_usable and _is_tensor_variable(source, code) else None


def _is_only_reader(name: ast.expr, value: ast.expr, code: Code) -> bool:
    """Whether `value` is assigned to one variable, which nothing but `name` reads."""
    match code.parent(value):
        case ast.Assign(targets=[ast.Name() as target]):
            return list(code.uses(target)) == [name]
    return False


def _is_tensor_variable(source: ast.expr, code: Code) -> bool:
    """In scripted code, a parameter that is not known to be a list is a tensor."""
    value = code.value(source)
    return value.is_tensor or (value.element is None and value.items is None and code.scripted(source))
