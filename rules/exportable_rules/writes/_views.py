"""Carrying a write from a view back to its base, and telling when that is not needed."""

import ast
import math

from exportable.authoring import After, Code, Edited, Helper, Hole, Replace, Template
from exportable.facts.aliases import Step, View
from exportable.facts.inference.calls import index_part
from exportable.syntax.nodes import index_parts, integer, is_ellipsis, last_name, same
from exportable_rules.writes._writes import calls_helper

RETRACE = Helper("views", "_retrace")


def write_back(code: Code, statement: ast.stmt, view: View, name: Hole) -> After:
    """The statement that makes the export read the view's base from `name`, which holds the view."""
    base, taken = view.base, view.expression
    if not view.position:
        if whole := _undone(view, name):
            return After(statement, "{retrace}({base}, {whole})", retrace=RETRACE, base=base, whole=whole)
        sliced = isinstance(taken, ast.Subscript) and taken.value is base and index_parts(taken)
        if sliced and all(index_part(code, part) not in ("new", "other") for part in sliced):
            return After(statement, "if {exporting}():\n    {taken} = {name}", taken=taken, name=name)
    numbered = _numbered(view)
    index = "".join(f"[{position}]" for position in view.position)
    text = "if {exporting}():\n    {retrace}({base}, {name}, {numbered}" + index + ")"
    return After(
        statement, text, retrace=Helper("view_parts", "_retrace_part"), base=base, name=name, numbered=numbered
    )


def _numbered(view: View) -> Hole:
    """The same view of a tensor that holds the positions of the base's elements."""
    inner = view.base
    numbered: Hole = Template("{positions}({base})", positions=Helper("view_parts", "_positions"), base=inner)
    for _, taken in view.steps:
        if isinstance(taken, ast.Call) and last_name(taken.func) == "diagonal":
            options = [Template(f"{keyword.arg}={{value}}", value=keyword.value) for keyword in taken.keywords]
            arguments = [numbered, *(argument for argument in taken.args if argument is not inner), *options]
            numbered = Template("{f}({arguments})", f=Helper("view_parts", "_diagonal"), arguments=arguments)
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


def is_repair(code: Code, read: ast.expr, view: View) -> bool:
    """Whether a use of one side of a view brings it up to date, by an earlier fix or by the author's own hand."""
    use = code.parent(read)
    if isinstance(use, ast.Call) and calls_helper(use, "_retrace", "_retrace_part"):
        return use.args[0] is read
    if calls_helper(use, "_writable") and use is not None:
        use = code.parent(use)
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
