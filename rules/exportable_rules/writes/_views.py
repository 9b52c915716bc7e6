"""Carrying a write from a view back to its base, and telling when that is not needed."""

import ast
import math

from exportable.authoring import After, Code, Edited, Fresh, Helper, Hole, Replace, Template, block, during_export
from exportable.facts.aliases import Step, View, may_copy
from exportable.facts.export_paths import enclosing_guards
from exportable.facts.inference.calls import index_part
from exportable.syntax.guard import mentions_guard
from exportable.syntax.nodes import called, index_parts, integer, is_ellipsis, last_name, same


def write_back(code: Code, statement: ast.stmt, view: View, name: Hole) -> After:
    """What makes the export read the view's base from `name`, which holds the view. In memory it changes nothing."""
    base, taken = view.base, view.expression
    if not view.position:
        if whole := _undone(view, name):
            is_shaped = all(kind is Step.REORDER for kind, _ in view.steps)
            text = "{base}.copy_({whole})" if is_shaped else "{base}.copy_({whole}.reshape_as({base}))"
            return _while_shared(statement, view, Template(text, base=base, whole=whole))
        sliced = isinstance(taken, ast.Subscript) and taken.value is base and index_parts(taken)
        if sliced and all(index_part(code, part) not in ("new", "other") for part in sliced):
            return _while_shared(statement, view, Template("{taken} = {name}", taken=taken, name=name))
    places = Fresh("places")
    numbering = Template("{places} = {numbered}" + _picked(view), places=places, numbered=_numbered(view))
    text = "{base}.copy_({base}.flatten().scatter(0, {places}.flatten(), {name}.flatten()).view_as({base}))"
    return _while_shared(statement, view, numbering, Template(text, base=base, places=places, name=name))


def refresh(statement: ast.stmt, view: View, name: str) -> After:
    """What makes the export read a view from its base again."""
    line = Template("{name}.copy_({taken}" + _picked(view) + ")", name=name, taken=view.expression)
    return _while_shared(statement, view, line)


def _picked(view: View) -> str:
    return "".join(f"[{position}]" for position in view.position)


def _while_shared(statement: ast.stmt, view: View, *lines: Hole) -> After:
    conditions = [Template("{base}.is_contiguous()", base=view.base)] if may_copy(view) else []
    return during_export(After(statement, block(lines)), *conditions)


def _numbered(view: View) -> Hole:
    """The same view of a tensor that holds the positions of the base's elements."""
    inner = view.base
    numbered: Hole = Template("{torch}.arange({base}.numel(), device={base}.device).view({base}.shape)", base=inner)
    for _, taken in view.steps:
        if isinstance(taken, ast.Call) and last_name(taken.func) == "diagonal":
            options = [Template(f"{keyword.arg}={{value}}", value=keyword.value) for keyword in taken.keywords]
            arguments = [numbered, *(argument for argument in taken.args if argument is not inner), *options]
            numbered = Template("{f}({arguments})", f=Helper("parts", "_diagonal_of_places"), arguments=arguments)
        else:
            numbered = Edited(taken, Replace(inner, "{numbered}", numbered=numbered))
        inner = taken
    return numbered


def _undone(view: View, name: Hole) -> Hole | None:
    """The view with its elements back in the order of its base, if it has them all."""
    kind, last = view.steps[-1]
    if any(earlier is not Step.RESHAPE for earlier, _ in view.steps[:-1]):
        return None
    if kind is Step.RESHAPE:
        return name
    if isinstance(last, ast.Attribute):
        return Template("{name}." + last.attr, name=name)
    if kind is not Step.REORDER or not isinstance(last, ast.Call) or last.keywords:
        return None
    axes = [axis for argument in last.args if (axis := integer(argument)) is not None]
    method = last_name(last.func)
    if len(axes) < len(last.args):
        return None
    if method == "permute":
        axes = sorted(range(len(axes)), key=lambda place: axes[place] % len(axes))
    elif method in ("movedim", "moveaxis"):
        axes.reverse()
    return Template("{name}.{method}({axes})", name=name, method=str(method), axes=axes)


def synchronised_pair(code: Code, statement: ast.stmt) -> tuple[ast.expr, ast.expr] | None:
    """The `a` and `b` of `a.copy_(b.view(-1))` in an export arm, as `refresh` and `write_back` leave it there."""
    match statement:
        case ast.Expr(ast.Call(func=ast.Attribute(value=target, attr="copy_"), args=[value])):
            source = _start_of_chain(value)
            if any(enclosing_guards(code, statement)) and isinstance(source, ast.Name) and code.definitions(source):
                return target, source
    return None


def _start_of_chain(node: ast.expr) -> ast.expr:
    """The `x` of `x[0].view(-1).T`."""
    while isinstance(node, (ast.Call, ast.Subscript, ast.Attribute)):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node


def is_repair(code: Code, read: ast.expr, view: View) -> bool:
    """Whether a use of one side of a view brings it up to date, by an earlier fix or by the author's own hand."""
    for branch in code.ancestors(read):
        if isinstance(branch, ast.If) and mentions_guard(branch.test) and not branch.orelse:
            last = getattr(branch.body[-1], "value", None)
            if isinstance(last, ast.Call) and called(last) == "copy_" and same(code.operand(last) or last, read):
                return True
    statement = code.statement(read)
    if (synchronised := synchronised_pair(code, statement)) and same(synchronised[0], read):
        return True
    use = code.parent(read)
    taken = view.expression
    if not (isinstance(use, ast.Subscript) and isinstance(use.ctx, ast.Store) and isinstance(taken, ast.Subscript)):
        return False
    return same(read, view.base) and same(use.slice, taken.slice)


def apart(code: Code, first: ast.AST | None, second: ast.AST | None) -> bool:
    """Whether two subscripts of one tensor have literal ranges on some axis that do not meet."""
    if not (isinstance(first, ast.Subscript) and isinstance(second, ast.Subscript)):
        return False
    if isinstance(first.value, ast.Subscript) or not same(first.value, second.value):
        return False
    ours, theirs = index_parts(first), index_parts(second)
    if [*map(is_ellipsis, ours)] != [*map(is_ellipsis, theirs)]:
        return False
    for one, other in zip(ours, theirs, strict=True):
        if isinstance(one, ast.Slice) and isinstance(other, ast.Slice):
            bounds = (one.upper, other.lower), (other.upper, one.lower)
            if any(upper and lower and code.same_value(upper, lower) for upper, lower in bounds):
                return True
        a, b = _literal_range(one), _literal_range(other)
        if a and b and (a[1] <= b[0] or b[1] <= a[0]):
            return True
    return False


def _literal_range(part: ast.expr) -> tuple[float, float] | None:
    if isinstance(part, ast.Slice):
        lower, upper = integer(part.lower) if part.lower else 0, integer(part.upper) if part.upper else math.inf
    else:
        lower = integer(part)
        upper = None if lower is None else lower + 1
    return None if lower is None or upper is None or lower < 0 or upper <= 0 else (lower, upper)
