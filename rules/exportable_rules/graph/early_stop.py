"""A bounded loop that stops early on a tensor's values, as decoders do: the export keeps the example's steps."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import NamedTuple

from exportable.authoring import (
    Before,
    Code,
    Edited,
    Fix,
    Harm,
    Hole,
    Replace,
    Report,
    Reports,
    Rule,
    Template,
    assumed,
    during_export,
    force,
    joined,
)
from exportable.facts.dependence import Dependence, dependence
from exportable.syntax.guard import mentions_guard
from exportable.syntax.nodes import last_name, names_in, same, statements, walk
from exportable_rules.graph._joins import Obstacle, unsupported
from exportable_rules.graph._loops import length_varies
from exportable_rules.graph._rollback import Rollback
from exportable_rules.graph.lowering.fixes import kept_in_graph

rule = Rule("early-stop", Harm.WRONG)
_LOGIC = ("logical_or", "logical_and", "mul")
_LOGS = ("print", "debug", "info", "warning", "warn")
_MESSAGE = "The example's values decide how many steps of this loop are in the graph"
_ADVICE = (
    "During export, run every step. Keep a flag for the rows that have ended, hold their results with torch.where, "
    "and cut the output to length afterwards."
)


class _Stop(NamedTuple):
    loop: ast.For | ast.While
    place: ast.stmt
    """The test is made just before this."""
    test: ast.expr
    stops_if: bool
    exit: ast.stmt | None = None


@rule.on(ast.If, precedence=9)
def leaves_loop(branch: ast.If, code: Code) -> Reports:
    loop = next((node for node in code.ancestors(branch) if not isinstance(node, (ast.If, ast.With))), None)
    if (
        isinstance(loop, (ast.For, ast.While))
        and _breaks(code, branch.body[-1], loop)
        and _on_values(code, branch.test)
    ):
        yield _report(code, branch, _Stop(loop, branch, branch.test, True, branch.body[-1]))


@rule.on(ast.While, precedence=9)
def ends_loop(loop: ast.While, code: Code) -> Reports:
    if _on_values(code, loop.test) and _is_bounded(code, loop):
        yield _report(code, loop, _Stop(loop, loop.body[0], loop.test, False))


def _breaks(code: Code, statement: ast.stmt, loop: ast.For | ast.While) -> bool:
    returns_alike = isinstance(statement, ast.Return) and any(same(statement, each) for each in code.after(loop)[:1])
    return isinstance(statement, ast.Break) or returns_alike


def _on_values(code: Code, test: ast.expr) -> bool:
    return not code.scripted(test) and not mentions_guard(test) and dependence(code, test) is Dependence.VALUE


def _is_bounded(code: Code, loop: ast.For | ast.While) -> bool:
    """Whether something that the loop counts ends it too."""
    if isinstance(loop, ast.For):
        return last_name(getattr(loop.iter, "func", loop.iter)) not in ("count", "cycle", "repeat")
    exits = [each.test for each in statements(loop.body) if isinstance(each, ast.If) and _ends_in_break(each)]
    tests = [*_parts(loop.test, ast.And), *(part for test in exits for part in _parts(test, ast.Or))]
    counted = {node.id for node in walk(loop) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    counted |= {name for node in walk(loop) if last_name(node) == "append" for name in names_in(node)}
    return any(
        isinstance(test, ast.Compare) and dependence(code, test) is not Dependence.VALUE and names_in(test) & counted
        for test in tests
    )


def _ends_in_break(branch: ast.If) -> bool:
    return isinstance(branch.body[-1], ast.Break)


def _parts(test: ast.expr, operator: type[ast.boolop]) -> list[ast.expr]:
    return test.values if isinstance(test, ast.BoolOp) and isinstance(test.op, operator) else [test]


def _report(code: Code, node: ast.If | ast.While, stop: _Stop) -> Report:
    kept = kept_in_graph(code, node).fixes
    if not _is_bounded(code, stop.loop):
        advice = None if kept else f"Give the loop a largest number of steps. {_ADVICE}"
        return Report(node, _MESSAGE, next(iter(kept), None), advice, fallbacks=kept[1:])
    # Any one of these ends the loop. Those that read no values stay as they are.
    reasons = [part for part in _parts(stop.test, ast.Or if stop.stops_if else ast.And) if _on_values(code, part)]
    ignored = [force(reason, not stop.stops_if) for reason in reasons]
    fixes: list[Fix] = []
    advice = None
    try:
        fixes.append(_rolled_back(code, stop, reasons, ignored))
    except Obstacle as obstacle:
        advice = f"There is no rewrite, because {obstacle}. {_ADVICE}"
    # Where no input stopped early, the run would agree with this whether or not it is right.
    if code.watched and stop.exit and code.ran(stop.exit):
        skip = assumed("Run every step during export", "the steps after the stop change no output", *ignored)
        fixes.insert(0 if _holds_finished_rows(code, stop) else len(fixes), skip)
    # To run every step is no cure where their number follows the input too.
    is_unrolled = isinstance(stop.loop, ast.For) and length_varies(code, stop.loop.iter)
    fixes = [*kept, *fixes] if is_unrolled else [*fixes, *kept]
    return Report(node, _MESSAGE, next(iter(fixes), None), advice, fallbacks=fixes[1:])


def _holds_finished_rows(code: Code, stop: _Stop) -> bool:
    """Whether the test reads flags that stay set, and that the loop masks its results with."""
    updated, masking = set(), set()
    for node in walk(*stop.loop.body):
        match node:
            case ast.AugAssign(ast.Name(name), ast.BitOr() | ast.BitAnd() | ast.Mult()):
                updated.add(name)
            case ast.Assign([ast.Name(name)], value):
                is_logic = isinstance(value, ast.BinOp) or last_name(getattr(value, "func", value)) in _LOGIC
                updated |= names_in(value) & {name} if is_logic else set()
                masking |= _masks_in(value) - {name}
            case ast.Assign([ast.Subscript(_, index)], value):
                masking |= names_in(index) | _masks_in(value)
    flags = [node for node in walk(stop.test) if isinstance(node, ast.Name) and node.id in updated & masking]
    return any((seen := code.seen(each)) and seen.dtypes & {"bool", "uint8", "int64"} for each in flags)


def _masks_in(value: ast.expr) -> set[str]:
    calls = [node for node in walk(value) if last_name(getattr(node, "func", value)) in ("where", "masked_fill")]
    return names_in(*calls, *(node for node in walk(value) if isinstance(getattr(node, "op", None), ast.Mult)))


def _rolled_back(code: Code, stop: _Stop, reasons: list[ast.expr], ignored: list[Replace]) -> Fix:
    if stop.loop.orelse or code.is_elif(stop.place):
        raise unsupported(code, stop.loop if stop.loop.orelse else stop.place)
    for statement in code.before(stop.exit) if stop.exit else ():
        if not (isinstance(statement, ast.Expr) and last_name(getattr(statement.value, "func", statement)) in _LOGS):
            raise unsupported(code, statement)
    if sum(
        _on_values(code, each.test)
        for each in statements(stop.loop.body)
        if isinstance(each, ast.If) and _ends_in_break(each)
    ) > (stop.exit is not None):
        raise Obstacle("it stops on values in more than one place")
    needed = _parts(reasons[0], ast.And if stop.stops_if else ast.Or) if len(reasons) == 1 else []
    fixed = [part for part in needed if not _on_values(code, part)]
    parts, joiner = ([part for part in needed if part not in fixed], "&") if needed else (reasons, "|")
    stopped = _combined([_truth(code, part, stop.stops_if) for part in parts], joiner)
    conditions = [part if stop.stops_if else Template("not {x}", x=part) for part in fixed]
    rollback = Rollback(code, stop.loop, stop.place)
    # The tracer may freeze a length further on, as attention layers do, and only an input that stops early shows that.
    if rollback.length_goes_on and code.exporter == "torchscript" and not (stop.exit and code.ran(stop.exit)):
        raise Obstacle("no input stopped early, so a shorter result cannot be checked; export an example that does")
    record = during_export(Before(stop.place, rollback.record(stopped)), *conditions, scripts=False)
    title = "Run every step during export, then go back to the first that would have stopped"
    return assumed(
        title, "the steps after the stop can run, and change only local names", record, *ignored, *rollback.edits()
    )


def _combined(parts: Sequence[Hole], operator: str) -> Hole:
    return joined(f" {operator} ", parts)


def _truth(code: Code, test: ast.expr, wanted: bool) -> Hole:
    """A tensor of one truth value: whether the test comes out as wanted."""
    match test:
        case ast.UnaryOp(ast.Not(), operand):
            return _truth(code, operand, not wanted)
        case ast.BoolOp(operator, values):
            return _combined(
                [_truth(code, each, wanted) for each in values], "&" if isinstance(operator, ast.And) == wanted else "|"
            )
    hole, is_scalar = _in_graph(code, test)
    return Template(("" if wanted else "~") + ("{x}" if is_scalar else "{x}.all()"), x=hole)


def _in_graph(code: Code, node: ast.expr) -> tuple[Hole, bool]:
    """An expression without the calls that read its tensors into Python, and whether it is one truth value."""
    if not code.is_pure(node):
        raise unsupported(code, node)
    match node:
        case ast.Call(ast.Attribute(tensor, "item"), []):
            return _in_graph(code, tensor)
        case ast.Call(ast.Name("bool" | "int" | "float" as kind), [tensor]) if _on_values(code, tensor):
            hole, is_scalar = _in_graph(code, tensor)
            return (Template("{x}.long()", x=hole), False) if kind == "int" else (hole, is_scalar)
        case ast.Call(ast.Name("all" | "any" as name), [tensor]) if code.value(tensor).is_tensor:
            return Template("{x}." + name + "()", x=tensor), True
        case ast.Call() if code.is_torch_call(node, "equal") and not node.keywords:
            a, b = (code.arguments(node, "a", "b") or {}).values()
            return Template("({a} == {b}).all()", a=a, b=b), True
        case ast.Compare(left, [ast.Eq() | ast.NotEq() | ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE()], [right]):
            sides = [
                Replace(each, "{x}", x=_in_graph(code, each)[0]) for each in (left, right) if _on_values(code, each)
            ]
            return Edited(node, *sides), False
        case ast.Name() if not code.value(node).is_tensor and (origin := code.origin(node)) is not node:
            if code.unchanged(origin, node):
                return _in_graph(code, origin)
    if not code.value(node).is_tensor:
        raise unsupported(code, node)
    is_reduced = code.is_torch_call(node, "all", "any") and len(code.arguments(node, "input", "dim") or {}) == 1  # type: ignore[arg-type]
    return node, is_reduced
