"""Any other branch on a size: an export takes the arm that serves every size, or works out both and chooses."""

import ast
from collections.abc import Iterator

from exportable.authoring import Code, Failure, Fix, Harm, Kind, Replace, Report, Reports, Rule, always, assumed, safe
from exportable.facts.branches.fork import Fork, fork_at, reader_at
from exportable.facts.branches.no_ops import sliced_axes
from exportable.facts.branches.speculation import is_plain_arithmetic
from exportable.facts.dependence import Dependence, dependence
from exportable.facts.sizes.constraints import Known
from exportable.facts.sizes.operations import is_int
from exportable.facts.sizes.signs import is_natural
from exportable.facts.sizes.symbolic import Reader
from exportable.syntax.guard import mentions_guard
from exportable.syntax.nodes import called, calls_in, dotted, integer, is_store, names_in, walk
from exportable_rules.branches._amounts import overrides, wherever_it_may_hold, without_shortfall
from exportable_rules.branches._conditions import forced, recorded, skip_message
from exportable_rules.branches._selection import selections
from exportable_rules.branches._slices import bound_from_start, counted_from_start
from exportable_rules.graph.lowering.fixes import kept_in_graph
from exportable_rules.sizes.grading import assumed_if_sizes_are_needed

rule = Rule("size-branch", Harm.WRONG)

_FROZEN = "The example's size decides which arm of this branch is in the graph"
_ADVICE = (
    "Write one path that serves every size, or export a graph for each range of sizes (state the range with --axis)."
)
_LOOP_ADVICE = (
    "Work the result out in one step, or write it as `for i in range(size)`, which `tensor-loop` can rewrite."
)


@rule.on(ast.If, ast.IfExp, precedence=0)
def branch_on_size(node: ast.If | ast.IfExp, code: Code) -> Reports:
    fork = fork_at(code, node)
    if fork is None or fork.dependence is not Dependence.SIZE:
        return
    if fork.only_logs and fork.is_editable:
        yield Report(node, "This message tests a size", skip_message(fork), hint=True)
        return
    if isinstance(node, ast.IfExp) and (fix := _open_end(code, node)):
        yield Report(
            node, "The example's size decides where this slice ends", assumed_if_sizes_are_needed(code, node, fix)
        )
        return
    flipped = fork.run_took(True) and fork.run_took(False)
    # A run that took one arm shows nothing of how the arms do on each other's sizes.
    may_run_both = flipped or not code.watched or _is_unseen_shortcut(fork)
    chosen = [fix for fix in selections(fork) if fix.safe or may_run_both]
    is_proven = bool(chosen) and chosen[0].safe
    is_amount = is_proven and _sets_numbers(fork)
    one_arm = [] if is_amount else [*_one_arm(fork)]
    offered = [*chosen, *one_arm] if _shifts(fork) else [*one_arm, *chosen]
    amounts = [without_shortfall(fork), None if chosen else overrides(fork)] if may_run_both else []
    last = [None if is_amount else wherever_it_may_hold(fork)] if flipped else []
    offered = [*filter(None, [*amounts, *offered, *last])]
    fixes = [assumed_if_sizes_are_needed(code, node, fix) for fix in offered]
    # A size that follows values stops the dynamo exporter, though every probe took one arm.
    stops_export = code.failed(Failure.UNKNOWN_SIZE) and code.blamed(fork.test)
    if flipped or stops_export:
        fixes += kept_in_graph(code, node).fixes
    is_certain = flipped or is_proven if code.watched else is_amount and _sets_a_pad(fork)
    yield Report(node, _FROZEN, next(iter(fixes), None), _ADVICE, hint=not is_certain, fallbacks=fixes[1:])


def _is_unseen_shortcut(fork: Fork) -> bool:
    """Whether the run took the general arm, and the other gives a tensor that no size of the input goes into."""
    code, general = fork.code, fork.general_outcome
    if general is None or not fork.run_took(general):
        return False
    values = [getattr(statement, "value", None) for statement in fork.arm(not general)]
    names = [part for part in walk(*filter(None, values)) if isinstance(part, ast.Name) and not code.is_self(part)]
    return all(value and code.is_pure(value) for value in values) and not any(dependence(code, name) for name in names)


def _shifts(fork: Fork) -> bool:
    """A bicubic resize by a factor near 1 changes the values though the size stays, so it replaces no shortcut."""
    code, arm = fork.code, fork.arm(bool(fork.general_outcome))
    resizes = [call for call in calls_in(*arm) if code.is_torch_call(call, "interpolate", "upsample")]
    options = [code.arguments(call, "input", "size", "scale_factor", "mode", "align_corners") or {} for call in resizes]
    modes = [code.value(given["mode"]) for given in options if {"scale_factor", "mode"} <= given.keys()]
    return any("bicubic" in (mode.seen.values if mode.seen else [mode.constant]) for mode in modes)


def _one_arm(fork: Fork) -> Iterator[Fix]:
    """Fixes that force an arm. The run must have seen it stand in for the other arm, and do its own work too.

    An arm that no probe took by itself may be one for larger inputs, as in `if frames > 200:` around a loop over
    chunks. Forced, it is right at the sizes that were probed, and breaks the graph at the sizes that it was meant for.
    """
    general = fork.general_outcome
    for truth in (True, False) if general is None else (general,):
        if fork.can_force(truth) and (general is not None or (fork.arm(truth) and fork.run_took(truth))):
            yield assumed(
                "Always take the general arm during export",
                "the arm that is skipped is only a shortcut",
                *forced(fork, truth),
                *_ends_counted_from_start(fork, truth),
            )


def _ends_counted_from_start(fork: Fork, truth: bool) -> Iterator[Replace]:
    """The arm will now run where the `b` of `:-b` is 0."""
    for cut in walk(*fork.arm(truth)):
        if isinstance(cut, ast.Subscript) and dotted(cut.value):
            for axis, part in sliced_axes(cut).items():
                if isinstance(part.upper, ast.UnaryOp) and dependence(fork.code, part.upper):
                    yield bound_from_start(cut.value, axis, part.upper)


def _results(fork: Fork) -> list[ast.expr]:
    values = [getattr(statement, "value", None) for statement in (*fork.arm(True), *fork.arm(False))]
    return [element for value in values if value for element in getattr(value, "elts", [value])]


def _sets_numbers(fork: Fork) -> bool:
    return not any(fork.code.value(value).is_tensor for value in _results(fork))


def _sets_a_pad(fork: Fork) -> bool:
    """Any other number may be one that an operator needs as a constant, which only a run can tell."""
    code, node = fork.code, fork.node
    stored = [part for part in walk(code.statement(node)) if is_store(part)]
    names = {dotted(getattr(part, "value", part)) for part in stored if not isinstance(part, ast.Tuple)}
    pads = [call for call in calls_in(code.function(node) or node) if called(call) == "pad"]
    amounts = [amount for call in pads for amount in (*call.args[1:], *call.keywords)]
    return node in walk(*amounts) or bool(names & names_in(*amounts))


@rule.on(ast.While)
def loop_on_size(node: ast.While, code: Code) -> Reports:
    """`while n % k: n += 1` rounds up. Any other such loop is unrolled for the example."""
    if code.scripted(node) or mentions_guard(node.test) or dependence(code, node.test) is not Dependence.SIZE:
        return
    message = "The example's size decides how many steps of this loop are in the graph"
    test = node.test
    match test:
        case ast.Compare(left=left, ops=[ast.NotEq() | ast.Gt()], comparators=[right]) if integer(right) == 0:
            test = left
    match test, node.body, node.orelse:
        case ast.BinOp(left=total, op=ast.Mod(), right=modulus), [
            ast.AugAssign(target=ast.Name() as name, op=ast.Add() | ast.Sub() as step, value=ast.Constant(value=1))
        ], [] if _grows_with(total, name.id) and name.id not in names_in(modulus) and code.is_pure(test):
            rounded = "{n} + -{total} % {k}" if isinstance(step, ast.Add) else "{n} - {total} % {k}"
            is_same = is_int(code, total) and is_natural(code, modulus)
            edit = Replace(node, f"{{n}} = {rounded}", n=name.id, total=total, k=modulus)
            yield Report(node, message, safe("Round in one step", always(edit, is_same)))
        case _:
            lowered = kept_in_graph(code, node)
            fix, advice = next(iter(lowered.fixes), None), lowered.advice(_LOOP_ADVICE)
            yield Report(node, message, fix, advice, hint=True, fallbacks=lowered.fixes[1:])


def _grows_with(total: ast.expr, name: str) -> bool:
    """Whether an expression is the name plus something else."""
    reader = Reader()
    counter = reader.term(ast.Name(name))
    return counter not in (reader.term(total) - counter).subterms() and not any(
        isinstance(part, (ast.Call, ast.Subscript)) and name in names_in(part) for part in walk(total)
    )


@rule.on(ast.BoolOp)
def short_circuit(node: ast.BoolOp, code: Code) -> Reports:
    """`and` and `or` are branches too, where they give a flag or the end of a slice."""
    holder = code.parent(node)
    if not isinstance(holder, (ast.Assign, ast.Return, ast.Slice)) or mentions_guard(node) or code.scripted(node):
        return
    if dependence(code, node) is not Dependence.SIZE:
        return
    if isinstance(holder, ast.Slice):
        if fix := _open_end(code, node):
            yield Report(
                node, "The example's size decides where this slice ends", assumed_if_sizes_are_needed(code, node, fix)
            )
        return
    operands = [part for part in walk(node) if isinstance(code.parent(part), ast.BoolOp) and isinstance(part, ast.expr)]
    are_tests = all(code.value(part).kind is Kind.BOOL and dependence(code, part) for part in operands)
    if are_tests and is_plain_arithmetic(code, node, node) and (spelled := recorded(code, node)):
        fix = safe("Join the tests in the graph", always(Replace(node, "{test}", test=spelled)))
        yield Report(node, "The example's size decides which operand of this flag is in the graph", fix)


def _open_end(code: Code, node: ast.BoolOp | ast.IfExp) -> Fix | None:
    """`x[:-b or None]` and `x[:-b if b else None]`."""
    bound, other = node.values[:2] if isinstance(node, ast.BoolOp) else (node.body, node.orelse)
    truth = getattr(bound, "value", bound) is not None
    bound, other = (bound, other) if truth else (other, bound)
    cut = next((holder for holder in code.ancestors(node) if isinstance(holder, ast.Subscript)), None)
    axes = [axis for axis, part in sliced_axes(cut).items() if part.upper is node] if cut else []
    if not (cut and axes and dotted(cut.value) and isinstance(bound, ast.UnaryOp) and isinstance(other, ast.Constant)):
        return None
    if other.value is not None or (isinstance(node, ast.BoolOp) and not (truth and isinstance(node.op, ast.Or))):
        return None
    reader = reader_at(code, node)
    amount, test = -reader.term(bound), reader.term(getattr(node, "test", bound))
    stop = counted_from_start(cut.value, axes[0], bound)
    edit = Replace(node, "{stop}", stop=stop)
    if Known(test, not truth, {}).is_zero(amount) and Known(test, truth, {}).is_positive(amount):
        return safe("Count the end from the start", edit)
    return assumed("Count the end from the start", "the amount cut from the end is never negative", edit)
