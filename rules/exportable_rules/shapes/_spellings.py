"""Other spellings of a squeeze whose axes the source proves to have size 1. Each is the same outside export too.

A reshape comes first: it moves no data, and its graph fails if the size is not 1 after all. `select` would not.
"""

import ast

from exportable.authoring import After, Before, Code, Edit, Fix, Fresh, Hole, Replace, Template, always, joined, safe
from exportable.facts.effects import can_hoist
from exportable.facts.exceptions import inside_try
from exportable.facts.values import Value
from exportable.syntax.nodes import dotted, names_in

RESHAPE = "Reshape instead"
_WITH_KNOWN_DTYPE = """\
if {source}.is_floating_point():  # The product changes nothing, but tells the exporter the type.
    {name} = {name} * {source}.new_ones(())"""


def identity_fix(call: ast.Call, operand: ast.expr, axes: tuple[int, ...], code: Code) -> Fix | None:
    """The fix for the squeeze `call` of these axes of `operand`, if a spelling serves."""
    facts = code.value(operand)
    is_surely_a_tensor = facts.proven  # Otherwise it may be a NumPy array, which has no `select`.
    if facts.rank == 0:
        return None

    # x.squeeze((2, 3))   ->   x.select(3, 0).select(2, 0)
    if len(axes) > 1:
        if not is_surely_a_tensor or (facts.rank is None and min(axes) < 0 <= max(axes)):
            return None
        # The axis that is farthest from the end that they count from goes first, so that the others keep their numbers.
        in_order = sorted({axis % facts.rank if facts.rank else axis for axis in axes}, key=abs, reverse=True)
        selections = "".join(f".select({axis}, 0)" for axis in in_order)
        return safe("Select instead", always(Replace(call, "{x}" + selections, x=operand)))
    [axis] = axes

    # x.squeeze(0)   ->   x.reshape(x.shape[1:])
    if reshape_is_right_when_empty(facts, axis) and (edits := _reshape_edits(call, operand, axis, code)):
        return safe(RESHAPE, *map(always, edits))

    # x[None].squeeze(0)   ->   x[None].select(0, 0)
    if is_surely_a_tensor:
        return safe("Select instead", always(Replace(call, "{x}.select({axis}, 0)", x=operand, axis=axis)))

    # x.squeeze(2)   ->   x[:, :, 0], and x.squeeze(-2)   ->   x[..., 0, :]
    index = [":"] * axis + ["0"] if axis >= 0 else ["...", "0"] + [":"] * (-axis - 1)
    return safe("Index instead", always(Replace(call, "{x}[{index}]", x=operand, index=", ".join(index))))


def reshape_is_right_when_empty(facts: Value, axis: int) -> bool:
    """Whether no axis can be empty, or the dropped one is the last, so that no empty axis changes its position.

    ONNX's Reshape takes a 0 for "the input's size at this position": (2, 1, 0) reshaped to (2, 0) is read as (2, 1).
    """
    return facts.filled or axis == -1 or (facts.rank is not None and axis == facts.rank - 1)


def _reshape_edits(call: ast.Call, operand: ast.expr, axis: int, code: Code) -> list[Edit] | None:
    """A reshape reads its tensor twice, so that needs a name. None where it cannot have one, or is not worth one."""
    facts = code.value(operand)
    naming: list[Edit] = []
    name: Hole = operand
    # y = f(x).squeeze(0)   ->   y = f(x); y = y.reshape(y.shape[1:])
    if not isinstance(operand, ast.Name):
        if not can_hoist(code, operand) or (_is_cheap(operand) and facts.proven):
            return None
        name = _own_target(call, code) or Fresh("unsqueezed")
        naming.append(Before(call, "{name} = {x}", name=name, x=operand))

    # A blamed line may be in code that the export scripts, though nothing else has shown that.
    source = _resized_from(operand, code) if code.scripted(call) or code.blamed(call) else None
    if source and facts.rank:
        kept_axes = [each for each in range(facts.rank) if each != axis % facts.rank]
        return [*naming, *_reshape_after_resize(call, name, kept_axes, source, code)]

    # x.squeeze(2)   ->   x.reshape(x.shape[:2] + x.shape[3:])
    parts = []
    if axis != 0:
        parts.append(Template("{x}.shape[:{axis}]", x=name, axis=axis))
    if axis != -1 and axis + 1 != facts.rank:
        parts.append(Template("{x}.shape[{axis}:]", x=name, axis=axis + 1))
    return [*naming, Replace(call, "{x}.reshape({shape})", x=name, shape=joined(" + ", parts) if parts else "[]")]


def _reshape_after_resize(call: ast.Call, name: Hole, axes: list[int], source: ast.expr, code: Code) -> list[Edit]:
    """In scripted code the exporter loses the rank and dtype of a resize's result, which later operators need.

        y = F.interpolate(x, size)                      y = F.interpolate(x, size)
        y = y.squeeze(0)                        ->      y = y.reshape(y.shape[1], y.shape[2], y.shape[3])
                                                        if x.is_floating_point():
                                                            y = y * x.new_ones(())

    Listing the sizes gives the rank, which `y.shape[1:]` would not. The product gives the dtype. `type_as(x)` would be
    shorter, but it changes the result under CUDA's autocast, where a resize gives float32.
    """
    sizes = [Template("{x}.shape[{axis}]", x=name, axis=axis) for axis in axes]
    reshaped = Template("{x}.reshape({sizes})", x=name, sizes=sizes)
    if target := _own_target(call, code):
        return [Replace(call, reshaped), After(call, _WITH_KNOWN_DTYPE, name=target, source=source)]
    text = "{y} * {source}.new_ones(()) if {source}.is_floating_point() else {y}"
    return [Replace(call, text, y=reshaped, source=source)]


def _is_cheap(operand: ast.expr) -> bool:
    """Whether a tensor is a slice or another squeeze, which is not worth a line of its own."""
    is_squeeze = isinstance(operand, ast.Call) and getattr(operand.func, "attr", "") in ("squeeze", "select")
    return is_squeeze or isinstance(operand, (ast.Subscript, ast.Attribute))


def _own_target(call: ast.Call, code: Code) -> str | None:
    """The `y` of `y = f(x).squeeze(0)`, which can hold `f(x)` until it is reshaped."""
    statement = code.parent(call)
    if not (isinstance(statement, ast.Assign) and len(statement.targets) == 1) or inside_try(code, call):
        return None
    return statement.targets[0].id if isinstance(statement.targets[0], ast.Name) else None


def _resized_from(operand: ast.expr, code: Code) -> ast.expr | None:
    """The `x` of `F.interpolate(x[[0]], size)`, if the tensor is such a result and no other code holds it."""
    resize = code.origin(operand)
    if not (isinstance(resize, ast.Call) and resize.args and code.is_torch_call(resize, "interpolate", "upsample")):
        return None
    if resize is not operand and not _is_only_reader(operand, resize, code):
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
    statement = code.statement(operand)
    is_overwritten = isinstance(statement, ast.Assign) and dotted(source) in names_in(*statement.targets)
    is_usable = isinstance(source, ast.Name) and code.unchanged(source, operand) and not is_overwritten
    return source if is_usable and _is_tensor_variable(source, code) else None


def _is_only_reader(name: ast.expr, value: ast.expr, code: Code) -> bool:
    """Whether `value` is assigned to one variable, which nothing but `name` reads."""
    match code.parent(value):
        case ast.Assign(targets=[ast.Name() as target]):
            return list(code.uses(target)) == [name]
    return False


def _is_tensor_variable(source: ast.expr, code: Code) -> bool:
    """Whether a variable holds a tensor. In scripted code, what is resized is one unless it is known to be a list."""
    value = code.value(source)
    return value.is_tensor or (value.element is None and value.items is None and code.scripted(source))
