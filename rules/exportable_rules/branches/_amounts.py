"""Branches that adjust numbers to a small input: a window that shrinks, or a pad that makes up a shortfall."""

import ast
from collections.abc import Sequence

from exportable.authoring import Edited, Fix, Fresh, Helper, Hole, Kind, Replace, Template, always, assumed
from exportable.facts.branches.fork import Fork
from exportable.facts.dependence import dependence
from exportable.facts.sizes.constraints import Known
from exportable.syntax.nodes import leaves
from exportable_rules.branches._conditions import condition_of, forced
from exportable_rules.branches._selection import with_export_arm


def overrides(fork: Fork) -> Fix | None:
    """An arm that only replaces whole numbers, some of them under a fixed test: each becomes a choice."""
    node = fork.node
    if not isinstance(node, ast.If) or node.orelse or not fork.is_editable:
        return None
    assignments, condition = _replaced_numbers(fork, node.body), condition_of(fork, True)
    if not assignments or condition is None:
        return None
    holes: dict[str, Hole] = {"f": Helper("override_size", "_override_size"), "taken": Fresh("taken")}
    edits = [
        Replace(each.value, "{f}({taken}, {new}, {old})", new=each.value, old=each.targets[0], **holes)
        for each in assignments
    ]
    lines: list[Hole] = [Template("{taken} = {test}", taken=Fresh("taken"), test=condition), Edited(node.body, *edits)]
    edit = with_export_arm(fork, lines)
    return assumed("Choose each number in the graph", "the new numbers can be worked out for every input", edit)


def _replaced_numbers(fork: Fork, block: Sequence[ast.stmt]) -> list[ast.Assign]:
    """The assignments of a block that only gives new values to whole numbers. Empty if it does anything else."""
    code, found = fork.code, []
    for statement in block:
        match statement:
            case ast.If(test=test, body=body, orelse=[]) if code.is_pure(test) and not dependence(code, test):
                inner = _replaced_numbers(fork, body)
            case ast.Assign(targets=[target], value=value) if code.is_pure(value) and _has_a_value(fork, target):
                inner = [statement] if code.value(value).kind is Kind.INT else []
            case _:
                inner = []
        if not inner:
            return []
        found += inner
    return found


def _has_a_value(fork: Fork, target: ast.expr) -> bool:
    match target:
        case ast.Name(id=name):
            return bool(fork.is_bound(name))
        case ast.Subscript(value=ast.Name() as entries, slice=ast.Name() | ast.Constant()):
            return fork.code.value(entries).kind is Kind.SEQUENCE
    return False


def without_shortfall(fork: Fork) -> Fix | None:
    """An arm that starts by working out how much is missing always runs, and finds 0 missing where it was skipped."""
    match fork.node:
        case ast.If(body=[ast.Assign(targets=[ast.Name()], value=ast.BinOp() as amount), _, *_] as body, orelse=[]):
            if leaves(body) or not fork.is_editable or not fork.split(True)[1]:
                return None
        case _:
            return None
    term, ranks = fork.reader.term(amount), fork.reader.ranks
    taken, skipped = (Known(fork.condition(True), truth, ranks) for truth in (True, False))
    if not (taken.is_not_negative(term) and skipped.is_not_negative(-term)):
        return None
    edit = Replace(amount, "{max}({amount}, 0)", max=Helper("size_math", "_sym_max"), amount=amount)
    assumes = f"the arm changes nothing where `{fork.code.text(amount)}` is 0"
    return assumed("Always make up the shortfall during export", assumes, *forced(fork, True), always(edit))


def wherever_it_may_hold(fork: Fork) -> Fix | None:
    """The fix that takes the arm wherever the test follows the input. Layers in which it is always false skip it."""
    match fork.test:
        case ast.Call(func=ast.Name(id="any"), args=[ast.GeneratorExp(elt=test) | ast.ListComp(elt=test)]) | test:
            if not (
                isinstance(test, ast.Compare) and len(test.ops) == 1 and fork.run_took(True) and fork.run_took(False)
            ):
                return None
            edit = Replace(test, "{f}({test})", f=Helper("may_hold", "_may_hold"), test=test)
    assumes = "where the test follows the input and is false, its arm changes nothing"
    return assumed("Take the arm during export unless the test is always false", assumes, always(edit))
