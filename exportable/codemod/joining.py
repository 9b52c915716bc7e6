"""Gives neighbouring statements one guard, where separate fixes gave each its own.

if _exporting():                    if _exporting():
    q = _roll(q, 1)                     q = _roll(q, 1)
else:                                   k = _roll(k, 1)
    q = q.roll(1)           ->      else:
if _exporting():                        q = q.roll(1)
    k = _roll(k, 1)                     k = k.roll(1)
else:
    k = k.roll(1)
"""

import ast
from collections.abc import Sequence

from exportable.syntax.guard import during_export, mentions_guard
from exportable.syntax.nodes import blocks, same, walk
from exportable.syntax.source import Source, Splice


def with_joined_guards(edited: Source, splices: Sequence[Splice]) -> str:
    """The text of a file that has just had these splices, in order. Only the guards that they wrote are joined."""
    new_text = _new_ranges(splices)

    def is_new_guard(statement: ast.stmt) -> bool:
        position = edited.span(statement)[0]
        return _is_plain_guard(edited, statement) and any(position in each for each in new_text)

    runs: list[list[ast.If]] = []
    for block in (block for node in walk(edited.tree) for block in blocks(node)):
        for statement in block:
            if not (isinstance(statement, ast.If) and is_new_guard(statement)):
                continue
            if runs and runs[-1][-1] in block and _can_join(edited, runs[-1][-1], statement):
                runs[-1].append(statement)
            else:
                runs.append([statement])
    lines = list(edited.lines)
    for run in sorted((run for run in runs if len(run) > 1), key=lambda run: -run[0].lineno):
        lines[run[0].lineno - 1 : run[-1].end_lineno] = _joined(edited, run)
    return "".join(lines)


def _new_ranges(splices: Sequence[Splice]) -> list[range]:
    """Where the text of each splice lies once all are made."""
    ranges, growth = [], 0
    for splice in splices:
        ranges.append(range(splice.start + growth, splice.start + growth + len(splice.text)))
        growth += len(splice.text) - (splice.stop - splice.start)
    return ranges


def _is_plain_guard(source: Source, statement: ast.stmt) -> bool:
    """Whether this is an `if` that every export decides alike, with no `elif` and no guard inside it."""
    if not isinstance(statement, ast.If) or not mentions_guard(statement.test):
        return False
    outcomes = {during_export(statement.test, exporter) for exporter in ("torchscript", "dynamo")}
    inner = [node for node in walk(*statement.body, *statement.orelse) if isinstance(node, ast.If)]
    if outcomes not in ({True}, {False}) or any(mentions_guard(each.test) for each in inner):
        return False
    # `_exporting() or x` is true in every export too, but at other times the first arm could change `x`.
    if _reads_state(statement.test):
        return False
    has_short_header = source.lines[statement.lineno - 1].strip() == f"if {ast.unparse(statement.test)}:"
    return has_short_header and (not statement.orelse or source.lines[_end_of_body(statement)].strip() == "else:")


def _reads_state(test: ast.expr) -> bool:
    """Whether a test is made of more than guards, `and` and `not`."""
    match test:
        case ast.BoolOp(op=ast.And(), values=parts):
            return any(map(_reads_state, parts))
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            return _reads_state(operand)
        case ast.Call():
            return not (during_export(test) or ast.unparse(test).endswith("is_scripting()"))
    return True


def _can_join(source: Source, first: ast.If, second: ast.If) -> bool:
    between = source.lines[first.end_lineno : second.lineno - 1]
    if not same(first.test, second.test) or any(line.strip() for line in between):
        return False
    if _indents(first) != _indents(second):
        return False
    # Rules know what they have inserted after a statement by its being the only one under its guard.
    only_skip = during_export(first.test) is False and not first.orelse and not second.orelse
    return only_skip or bool(first.orelse and second.orelse)


def _indents(branch: ast.If) -> list[int]:
    return [arm[0].col_offset for arm in (branch.body, branch.orelse) if arm]


def _joined(source: Source, run: list[ast.If]) -> list[str]:
    lines, first = source.lines, run[0]
    joined = [lines[first.lineno - 1]]
    for branch in run:
        joined += lines[branch.lineno : _end_of_body(branch)]
    if first.orelse:
        joined.append(lines[_end_of_body(first)])
        for branch in run:
            joined += lines[_end_of_body(branch) + 1 : branch.end_lineno]
    return joined


def _end_of_body(branch: ast.If) -> int:
    return branch.body[-1].end_lineno or branch.lineno
