"""Writes that reach a tensor through shared memory, which a trace does not record.

A view and its base share memory, but a trace sees a write only in the tensor that it names. The other one goes stale:

    row = y[0]                row = y[0]
    row += 1          ->      row += 1
                              if <exporting>:
                                  y[0] = row

The added line changes nothing in memory, and the trace records it. There are four cases: a write to a view that has no
name, to a view that has one, to the base of a named view, and through an index that holds `None`.
"""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from exportable.authoring import (
    TORCHSCRIPT,
    Before,
    Code,
    Edit,
    Edited,
    Fresh,
    Harm,
    Replace,
    Report,
    Reports,
    Rule,
    always,
    safe,
)
from exportable.facts.aliases import (
    Step,
    View,
    bound_view,
    is_made_here,
    is_only_name,
    later_reads,
    may_copy,
    named_view,
    reads_of,
    view_of,
    written_by,
)
from exportable.facts.flow import stored
from exportable.facts.masks import is_mask
from exportable.syntax.guard import mentions_guard
from exportable.syntax.nodes import called, dotted, index_parts, integer, is_new_axis, last_name, start, walk
from exportable_rules.neighbours import Rewrite, with_neighbours
from exportable_rules.writes._views import apart, is_repair, refresh, synchronised_pair, write_back
from exportable_rules.writes._writes import STATEMENTS, is_scalar, only_write, subscript, taken_for_tensors, writes_of

rule = Rule("view-write", Harm.WRONG, exporters=TORCHSCRIPT)
_ADVICE = "Compute the new value without writing in place, and use it in place of `{}`."


class _Change(NamedTuple):
    """A tensor that a statement changes."""

    tensor: ast.expr
    subscript: ast.Subscript | None
    """The `y[0]` of `y[0] = v`. None where the whole tensor is written."""
    is_indirect: bool
    """As in `v.add_(1).mul_(2)` or `F.relu(v, inplace=True)`. The exporter follows neither to the base of `v`."""


@rule.on(*STATEMENTS)
def through_shared_memory(statement: ast.stmt, code: Code) -> Reports:
    for change in _changed(code, statement):
        written, part = change.tensor, change.subscript
        if view := view_of(code, change.tensor):
            # y.view(-1).clamp_(0), where the trace misses the change to `y`
            if change.is_indirect or not _is_traced(code, view, change.subscript):
                yield from _write_to_unnamed_view(code, statement, view)
                continue
            # The exporter sees this write reach the base, so go on as for a write to the base.
            written = view.base
            part = change.tensor if isinstance(change.tensor, ast.Subscript) else None
        if isinstance(written, ast.Name):
            # row = y[0]; row += 1, where it misses the change to `y`
            yield from _write_to_named_view(code, statement, written)
            # row = y[0]; y += 1, where it misses the change to `row`
            yield from _write_to_base_of_view(code, statement, written, part)


@rule.on(ast.Assign, ast.AugAssign)
def index_with_none(statement: ast.stmt, code: Code) -> Reports:
    """Report `y[:, None, 0] = value`."""
    for write in writes_of(code, statement):
        if any(map(is_new_axis, write.parts)):
            fix = with_neighbours(code, rule.name, "Index without `None` during export", statement, _without_new_axes)
            advice = None if fix else "Index without `None`."
            yield Report(write.target, "the export loses a write whose index holds `None`", fix, advice)


def _without_new_axes(code: Code, statement: ast.stmt) -> Rewrite | None:
    """`y[:, None, 0] = v` becomes `y[:, 0] = v.expand_as(y[:, None, 0]).reshape_as(y[:, 0])`, and `y[None]` `y[:]`."""
    write = only_write(code, statement)
    if not (write and write.value and any(map(is_new_axis, write.parts))) or isinstance(statement, ast.Expr):
        return None
    window = subscript(write.tensor, [part for part in write.parts if not is_new_axis(part)] or [":"])
    edits = [Replace(write.target, "{window}", window=window)]
    if not is_scalar(code, write.value):
        text = "{value}.expand_as({old}).reshape_as({window})"
        edits.append(Replace(write.value, text, value=write.value, old=write.target, window=window))
    return Rewrite([Edited(statement, *edits)], taken_for_tensors(code, write.tensor, write.value))


def _changed(code: Code, statement: ast.stmt) -> Iterator[_Change]:
    targets = statement.targets if isinstance(statement, ast.Assign) else [getattr(statement, "target", None)]
    for target in targets:
        if isinstance(target, ast.Subscript):
            yield _Change(target.value, target, is_indirect=False)
        elif isinstance(target, ast.Name) and isinstance(statement, ast.AugAssign):
            yield _Change(target, None, is_indirect=False)
    value = getattr(statement, "value", None)
    if tensor := written_by(code, value) if value else None:
        is_indirect = not (last_name(getattr(value, "func", tensor)) or "").endswith("_")  # `inplace=True`
        while inner := written_by(code, tensor):
            tensor, is_indirect = inner, True
        yield _Change(tensor, None, is_indirect)


def _is_traced(code: Code, view: View, assigned: ast.Subscript | None) -> bool:
    """Whether the exporter itself carries this write to the base.

    It does for one subscript after any number of plain integers, as in `y[0][1:3] = v`, and for `select`. It does not
    for `y[1:3][0] = v` or `y.t()[0] = v`, nor where the last subscript holds a mask or `None`.
    """
    steps = [taken for _, taken in view.steps] + ([assigned] if assigned else [])
    if all(isinstance(taken, ast.Call) and last_name(taken.func) == "select" for taken in steps):
        return True
    subscripts = [index_parts(taken) for taken in steps if isinstance(taken, ast.Subscript)]
    if len(subscripts) < len(steps) or any(kind is not Step.SLICE for kind, _ in view.steps):
        return False
    leading = [part for parts in subscripts[:-1] for part in parts]
    if any(isinstance(part, (ast.Slice, ast.Constant)) and integer(part) is None for part in leading):
        return False
    return not any(is_new_axis(part) or is_mask(code, part) for part in subscripts[-1])


def _stale_value_is_read(code: Code, view: View, statement: ast.stmt) -> bool:
    """Whether later code reads the changed elements through the base, another view of it, or the base's own base."""
    reads = later_reads(code, view.base, statement)
    if reads and is_repair(code, reads[0], view):
        return False
    if any(not apart(code, view.expression, code.parent(read)) for read in reads):
        return True
    for name, other in _views_of(code, view.base, statement):
        is_sibling = other.expression is not view.expression and not apart(code, view.expression, other.expression)
        if is_sibling and later_reads(code, name, statement):
            return True
    outer = named_view(code, view.base)
    # Each step goes back in the source, which ends the recursion at `y = y[0]`.
    return outer is not None and start(outer.base) < start(view.base) and _stale_value_is_read(code, outer, statement)


def _write_to_unnamed_view(code: Code, statement: ast.stmt, view: View) -> Reports:
    """Report `y.t()[0] = 1`, after which `y` is stale."""
    base = dotted(view.base)
    # `y = y.view(-1).clamp_(0)` leaves no stale `y` behind.
    is_rebound = any(dotted(node) == base for node in getattr(statement, "targets", ()))
    # A write through `x.data` is reported by the data-write rule.
    if base is None or is_rebound or last_name(view.base) == "data":
        return
    # If the result is not kept, the write can only be meant for the base. So it counts even with no later read here.
    result_is_kept = isinstance(statement, ast.Assign) and view.expression in walk(statement.value)
    if result_is_kept and not _stale_value_is_read(code, view, statement):
        return
    edits: list[Edit] = []
    if any(called(taken) == "detach" for _, taken in view.steps) and not is_made_here(code, view.base):
        pass  # No fix: the base may be a parameter, and `copy_` into one raises under autograd.
    elif isinstance(statement, ast.Expr) and _is_reversible(view) and is_only_name(code, view.base):
        # y.view(-1).clamp_(0)   ->   y = y.view(-1).clamp_(0).view_as(y), during export
        edits = [Replace(statement, "{base} = {call}.view_as({base})", base=base, call=statement.value)]
    elif code.is_pure(view.expression) and len(getattr(statement, "targets", ())) < 2:
        # y.t()[0] = 1   ->   view = y.t(); view[0] = 1; y.copy_(view.t())
        # Naming the view changes nothing, so only the copy needs the export guard.
        name = Fresh("view")
        edits = [
            always(Before(statement, "{name} = {view}", name=name, view=view.expression)),
            always(Replace(view.expression, "{name}", name=name)),
            write_back(code, statement, view, name),
        ]
    yield _report(code, view.expression, f"the export does not see this write reach `{base}`", base, edits)


def _is_reversible(view: View) -> bool:
    """Whether `view_as` gives the base back: the same memory, with the same gradient."""
    return not may_copy(view) and all(kind is Step.RESHAPE and called(taken) != "detach" for kind, taken in view.steps)


def _write_to_named_view(code: Code, statement: ast.stmt, name: ast.Name) -> Reports:
    """Report `row += 1` after `row = y[0]`, where the stale `y` is read later."""
    view = named_view(code, name)
    if (
        view is None
        or (base := dotted(view.base)) in (None, name.id)
        or not _stale_value_is_read(code, view, statement)
    ):
        return
    reads = later_reads(code, view.base, statement)
    if _changed_again(code, statement, name, reads) or _copies_back(code, statement, view.base):
        return
    edits: list[Edit] = [write_back(code, statement, view, name.id)] if _can_repeat(code, view, statement) else []
    yield _report(code, name, f"the export does not see this write to `{name.id}` reach `{base}`", str(base), edits)


def _views_of(code: Code, base: ast.expr, statement: ast.stmt) -> Iterator[tuple[ast.Name, View]]:
    """The named views of a tensor that were taken on every path to a statement, are still held, and can be retaken."""
    if not isinstance(base, ast.Name):
        return
    for read in reads_of(code, base):
        if start(read) >= start(statement) or not isinstance(made := code.statement(read), ast.Assign):
            continue
        for name in walk(*made.targets):
            if not isinstance(name, ast.Name) or not isinstance(name.ctx, ast.Store) or name.id == base.id:
                continue
            view = bound_view(code, stored(code, name)[0])
            if view is None or view.base is not read or made not in code.dominators(statement):
                continue
            if _can_repeat(code, view, statement) and _holds_only(code, name, statement):
                yield name, view


def _holds_only(code: Code, target: ast.Name, statement: ast.stmt) -> bool:
    """Whether a name is certain to hold, at a statement, what one assignment gave it."""
    now = code.definitions_at(target.id, statement)
    return all(definition.node is target or definition.kind == "augment" for definition in now)


def _write_to_base_of_view(code: Code, statement: ast.stmt, base: ast.Name, part: ast.Subscript | None) -> Reports:
    """Report `y += 1` after `row = y[0]`, where the stale `row` is read later."""
    for name, view in _views_of(code, base, statement):
        if apart(code, view.expression, part) or _copies_back(code, statement, name):
            continue
        reads = [read for read in later_reads(code, name, statement) if start(read) > start(statement)]
        if not reads or is_repair(code, reads[0], view) or _changed_again(code, statement, base, reads):
            continue
        edit = refresh(statement, view, name.id)
        message = f"the export does not see this write reach `{name.id}`, a view that was taken before it"
        # Both touch only some elements and may not overlap, so this needs a run's evidence.
        partial = part is not None and any(kind in (Step.SLICE, Step.PART) for kind, _ in view.steps)
        yield _report(code, part or base, message, name.id, [edit], needs_run=partial)


def _copies_back(code: Code, statement: ast.stmt, name: ast.expr) -> bool:
    """Whether the write takes its values from the other side of the view, which is then up to date.

    Such are the lines that this rule's own fix writes, as `y.copy_(view.t())`, `y[0] = row` and `y[:] = view`.
    """
    value = getattr(statement, "value", None)
    if isinstance(value, ast.Call) and called(value) == "copy_" and _runs_only_during_export(code, statement):
        return dotted(name) in map(dotted, walk(*value.args))
    if pair := synchronised_pair(code, statement):
        return dotted(name) in (dotted(node) for node in walk(statement) if node is not pair[0])
    return value is not None and dotted(value) == dotted(name)


def _runs_only_during_export(code: Code, statement: ast.stmt) -> bool:
    """Whether a statement runs during export with nothing in its place outside, so that it changes no value."""
    branch = code.parent(statement)
    return isinstance(branch, ast.If) and mentions_guard(branch.test) and not branch.orelse


def _can_repeat(code: Code, view: View, statement: ast.stmt) -> bool:
    """Whether the expression that took a view would take the same one after the statement."""
    rebound = {
        dotted(node) for target in getattr(statement, "targets", ()) for node in (target, *getattr(target, "elts", ()))
    }
    names = [node for node in walk(view.expression) if isinstance(node, ast.Name)]
    others = [name for name in names if name.id != dotted(view.base)]
    if not code.is_pure(view.expression) or any(name.id in rebound for name in names):
        return False
    return all(code.unchanged(name, statement) for name in others) and _same_object(code, view.base, statement)


def _same_object(code: Code, base: ast.expr, statement: ast.stmt) -> bool:
    """Whether the base's name still holds the tensor that the view was taken from. An augment, `+=`, keeps it."""
    if not isinstance(base, ast.Name):
        return code.unchanged(base, statement)
    before = {definition for definition in code.definitions(base) if definition.kind != "augment"}
    now = {definition for definition in code.definitions_at(base.id, statement) if definition.kind != "augment"}
    between = any(start(base) < start(definition.node) < start(statement) for definition in now)
    return now <= before and not between


def _changed_again(code: Code, statement: ast.stmt, name: ast.Name, reads: list[ast.expr]) -> bool:
    """Whether the whole tensor is written again before the next read. That write then gets the repair."""
    for later in code.after(statement):
        if any(read in reads for read in walk(later)):
            return False
        if any(dotted(tensor) == name.id and part is None for tensor, part, _ in _changed(code, later)):
            return True
    return False


def _report(code: Code, node: ast.expr, message: str, stale: str, edits: list[Edit], needs_run: bool = False) -> Report:
    """The fix is safe, as it copies values that the tensor holds already. Scripted code cannot tell an export."""
    fix = safe("Update the other tensor during export", *edits) if edits and not code.scripted(node) else None
    return Report(node, message, fix, None if fix else _ADVICE.format(stale), needs_run=needs_run)
