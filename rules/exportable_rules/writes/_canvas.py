"""Tensors that start out with one value throughout, and the two ways in which models fill them."""

import ast
from typing import NamedTuple

from exportable.authoring import Code, Fix, Kind, Replace, block, graded
from exportable.facts.aliases import reads_elements
from exportable.facts.code import once_per_node
from exportable.facts.export_paths import is_exported
from exportable.syntax.nodes import contains, is_ellipsis, is_full_slice, last_name, walk
from exportable_rules.writes._concatenation import concatenated
from exportable_rules.writes._writes import Write, may_be_basic, stores_tensor, writes_of

_FILLS = ("zeros", "ones", "full", "empty")
_FACTORIES = (*_FILLS, *(f"new_{fill}" for fill in _FILLS), *(f"{fill}_like" for fill in _FILLS))
_CONVERSIONS = ("to", "cuda", "cpu", "float", "half", "double", "long", "type", "type_as", "contiguous")


class Canvas(NamedTuple):
    statement: ast.Assign
    name: ast.Name
    writes: tuple[Write, ...]
    other_uses: tuple[ast.Name, ...]
    """Reads of its elements, and whatever hands it on."""


def _is_uniform(code: Code, node: ast.expr) -> bool:
    if isinstance(node, ast.BinOp) and isinstance(node.op, (ast.Add, ast.Sub, ast.Mult)):
        sides = (node.left, node.right), (node.right, node.left)
        return any(_is_uniform(code, one) and code.value(other).constant is not None for one, other in sides)
    if not isinstance(node, ast.Call):
        return False
    if code.qualified(node.func) == "torch.autograd.Variable":
        return bool(node.args) and _is_uniform(code, node.args[0])
    if isinstance(node.func, ast.Attribute) and node.func.attr in _CONVERSIONS:
        return _is_uniform(code, node.func.value)
    if isinstance(node.func, ast.Attribute) and node.func.attr in ("zero_", "fill_"):
        made = node.func.value  # `x.new(...).zero_()`, and never a tensor that has another name
        names = ("new", "resize_", "Tensor", "FloatTensor", "clone", *_FACTORIES)
        return isinstance(made, ast.Call) and last_name(made.func) in names
    return code.is_torch_call(node, *_FACTORIES)


def given_sizes(code: Code, canvas: Canvas) -> list[ast.expr] | None:
    """The sizes that a canvas is made with, where they are listed one by one."""
    calls = [node for node in walk(canvas.statement.value) if isinstance(node, ast.Call)]
    call = next((call for call in calls if code.is_torch_call(call, *_FACTORIES, "new", "FloatTensor", "Tensor")), None)
    name = (last_name(call.func) if call else None) or "_like"
    if call is None or name.endswith("_like"):
        return None
    given = [*call.args, *(keyword.value for keyword in call.keywords if keyword.arg == "size")]
    given = given[:1] if name.endswith("full") else given
    if len(given) == 1 and not code.value(given[0]).is_number:
        given = getattr(given[0], "elts", [])
    return None if not given or any(isinstance(size, ast.Starred) for size in given) else given


@once_per_node
def _has_a_factory(code: Code, function: ast.AST) -> bool:
    """A quick look at a whole function, which spares most assignments a closer one."""
    return any(map(code.text(function).__contains__, (*_FILLS, "zero_", "fill_")))


def canvas_made_by(code: Code, statement: ast.AST | None) -> Canvas | None:
    if not (isinstance(statement, ast.Assign) and len(statement.targets) == 1):
        return None
    name = statement.targets[0]
    if not isinstance(statement.value, (ast.Call, ast.BinOp)) or not _has_a_factory(
        code, code.function(statement) or statement
    ):
        return None
    if not (isinstance(name, ast.Name) and _is_uniform(code, statement.value)):
        return None
    writes, other_uses = [], []
    for use in code.uses(name):
        own = [write for write in writes_of(code, code.statement(use)) if write.tensor is use]
        if own and not is_exported(code, own[0].statement):
            continue
        if own and code.definition(use):
            writes += own
        elif reads_elements(code, use) or not isinstance(code.parent(use), ast.Attribute):
            other_uses.append(use)
    return Canvas(statement, name, tuple(writes), tuple(other_uses)) if writes else None


def canvas_under(code: Code, write: Write) -> Canvas | None:
    definition = code.definition(write.tensor)
    return canvas_made_by(code, code.parent(definition.node)) if definition else None


def loops_between(code: Code, canvas: Canvas, write: Write) -> list[ast.For | ast.While]:
    loops = [node for node in code.ancestors(write.statement) if isinstance(node, (ast.For, ast.While))]
    return [loop for loop in loops if not contains(loop, canvas.statement)]


def is_padded(code: Code, canvas: Canvas) -> bool:
    """Whether each write puts a tensor into a window of the canvas, once."""
    fills = [code.parent(use) for use in canvas.other_uses]
    names = {last_name(node) for node in (*walk(canvas.statement.value), *filter(None, fills))}
    is_filled = names & {"zero_", "fill_"} or not names & {"empty", "new_empty", "empty_like"}
    return bool(is_filled) and all(
        stores_tensor(code, write)
        and not loops_between(code, canvas, write)
        and not all(map(is_full_slice, write.parts))
        and all(is_ellipsis(part) or (isinstance(part, ast.Slice) and part.step is None) for part in write.parts)
        for write in canvas.writes
    )


def plane_axis(code: Code, canvas: Canvas) -> int | None:
    """The axis along which a loop of fixed length fills the canvas with tensors, one position at a time."""
    if code.value(canvas.statement.value).likely_rank in (1, 2):  # A row of tokens or scores costs little to copy.
        return None
    axes = []
    for write in canvas.writes:
        if not (loops := loops_between(code, canvas, write)):
            continue
        if any(isinstance(loop, ast.While) or _follows_input(code, loop.iter) for loop in loops):
            return None
        if not stores_tensor(code, write) or not all(may_be_basic(code, part) for part in write.parts):
            return None
        moving = [place for place, part in enumerate(write.parts) if _moves(code, part, loops[-1])]
        if not moving:
            return None
        from_the_end = any(map(is_ellipsis, write.parts[: moving[0]]))
        axes.append(moving[0] - len(write.parts) if from_the_end else moving[0])
    return axes[0] if axes else None


def _follows_input(code: Code, iterated: ast.expr) -> bool:
    if isinstance(iterated, ast.Call) and code.qualified(iterated.func) == "builtins.range":
        bounds = [code.value(bound) for bound in iterated.args]
        return any(bound.sized and bound.dynamic is not False for bound in bounds)
    return code.value(iterated).is_tensor


def _moves(code: Code, part: ast.expr, loop: ast.stmt) -> bool:
    """Whether a part of an index is a position that the loop changes."""
    if isinstance(part, ast.Slice) or code.value(part).kind not in (Kind.INT, Kind.NUMBER, Kind.UNKNOWN):
        return False
    names = [node for node in walk(part) if isinstance(node, ast.Name)]
    return any(contains(loop, definition.node) for name in names for definition in code.definitions(name))


def fills_canvas(code: Code, write: Write) -> bool:
    """Whether `canvas-padding` or `volume-writes` reports this write."""
    canvas = canvas_under(code, write)
    return canvas is not None and (is_padded(code, canvas) or plane_axis(code, canvas) is not None)


def write_by_write(code: Code, canvas: Canvas) -> Fix | None:
    """The fix that makes each write a concatenation. Neighbours share a guard."""
    rewrites = {write.statement: found for write in canvas.writes if (found := concatenated(code, write.statement))}
    if len(rewrites) < len(canvas.writes) or code.scripted(canvas.statement):
        return None
    edits = [Replace(statement, block(rewrite.lines)) for statement, rewrite in rewrites.items()]
    assumptions = [assumption for rewrite in rewrites.values() for assumption in rewrite.assumptions]
    return graded("Use `torch.cat` during export", assumptions, *edits)
