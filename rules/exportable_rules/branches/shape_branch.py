"""A pad, crop or resize that a branch skips where it would change nothing.

An export keeps only the arm that the example took. So the fix takes the arm at every size during export:

    if n % k: x = pad(x, (0, k - n % k))   ->   if exporting() or n % k: x = pad(x, (0, (k - n % k) % k))

That is safe because `identity` proves that the arm does nothing at the sizes that used to skip it.
"""

import ast

from exportable.authoring import (
    Code,
    Edit,
    Edited,
    Fix,
    Harm,
    Helper,
    Hole,
    Replace,
    Report,
    Reports,
    Rule,
    Template,
    always,
    assumed,
    safe,
)
from exportable.facts.branches.fork import Fork, fork_at
from exportable.facts.branches.identity import Identity, fills_up, identity
from exportable.facts.branches.no_ops import PAD, RESIZE_PARAMETERS, RESIZES, Arm
from exportable.facts.branches.sharing import later_write_would_notice_a_copy
from exportable.facts.dependence import Dependence
from exportable.facts.sizes.constraints import Known
from exportable.facts.sizes.terms import ZERO
from exportable.syntax.nodes import bind, calls_in, leaves, walk
from exportable_rules.branches._conditions import forced, joined
from exportable_rules.branches._selection import NO_LATER_WRITE, SELECT_SIZE, selections, with_export_arm
from exportable_rules.branches._slices import bound_from_start, counted_from_start
from exportable_rules.graph.lowering.fixes import kept_in_graph
from exportable_rules.sizes.grading import assumed_if_sizes_are_needed

rule = Rule("shape-branch", Harm.WRONG)

_MODES_OF_BOTH_EXPORTERS = {"nearest", "linear", "bilinear", "bicubic", "trilinear"}


# The higher precedence wins: this goes before `size-branch`, and after the rules for special kinds of branch.
@rule.on(ast.If, ast.IfExp, precedence=10)
def skipped_reshaping(node: ast.If | ast.IfExp, code: Code) -> Reports:
    """Offers, in this order: the arm with rewritten amounts, the arm as it is written, and a choice in the graph."""
    fork = fork_at(code, node)
    if (
        fork is None
        or fork.dependence is not Dependence.SIZE
        or not fork.is_editable
        or (found := identity(fork)) is None
    ):
        return
    step = found.arm.steps[0]
    rewritten = _always_taken(fork, found)
    # If the first fix needs no test of a dtype, the second adds nothing.
    is_for_every_type = rewritten and _dtype_tests(fork, found.arm) == []
    offered = (rewritten, None if is_for_every_type else _as_written(fork, found), *selections(fork))
    fixes = [assumed_if_sizes_are_needed(code, node, fix) for fix in offered if fix]
    if fork.run_took(True) and fork.run_took(False):
        fixes += kept_in_graph(code, node).fixes
    yield Report(
        node,
        f"The example's size decides whether this {step} is in the graph",
        fixes[0] if fixes else None,
        advice=None if fixes else f"During export, always {step}, by an amount that may be 0.",
        hint=fork.is_about_channels,
        fallbacks=fixes[1:],
    )


def _always_taken(fork: Fork, found: Identity) -> Fix | None:
    """The fix that takes the arm in every export, with its amounts rewritten to be 0 where it used to be skipped."""
    when_taken = Known(fork.condition(found.truth), found.truth, fork.reader.ranks)
    amount_edits = [_zero_when_skipped(fork, found, when_taken, amount) for amount in found.zeroed]
    dtype_tests = _dtype_tests(fork, found.arm)
    if dtype_tests is None or None in amount_edits:
        return None
    # An amount needs no guard: wherever the arm runs outside export, its value is as before.
    edits = _edits(fork, found, [always(edit) for edit in amount_edits if edit], dtype_tests)
    title = f"Always {found.arm.steps[0]} during export"
    assumption = _assumption(fork, found, when_taken)
    return assumed(title, assumption, *edits) if assumption else safe(title, *edits)


def _edits(fork: Fork, found: Identity, amount_edits: list[Edit], dtype_tests: list[Hole]) -> list[Edit]:
    """The edits that force the arm. `x[:, :-p]` is empty where `p` is 0, so it becomes `x[:, : x.shape[1] - p]`."""
    truth, stops = found.truth, found.arm.stops
    # After an early return, the arm is the rest of the function, which is too much to copy.
    is_own_block = isinstance(fork.node, ast.IfExp) or not leaves(fork.arm(not truth))
    # if p: x = x[:, :-p]
    # A plain crop gets an arm of its own for export, so that the original stays as it is written.
    if stops and not amount_edits and is_own_block and not fork.split(truth).fixed:
        statements = fork.arm(truth)
        original = getattr(statements[0], "value") if isinstance(fork.node, ast.IfExp) else statements  # noqa: B009
        bounds = [
            Replace(stop.bound, "{new}", new=counted_from_start(stop.subscript.value, stop.axis, stop.bound))
            for stop in stops
        ]
        return [with_export_arm(fork, [Edited(original, *bounds)], *dtype_tests)]
    # Any other arm is edited in place, and the guard joins its test.
    bounds = [bound_from_start(stop.subscript.value, stop.axis, stop.bound) for stop in stops]
    return [*amount_edits, *forced(fork, truth, *dtype_tests), *bounds]


def _assumption(fork: Fork, found: Identity, when_taken: Known) -> str | None:
    """What the forced arm rests on, in words that follow "assumes that". None where the source proves the fix."""
    if not all(when_taken.is_positive(stop.amount) for stop in found.arm.stops):
        return "the amount cut from the end is positive wherever the branch is taken"
    if assumption := _assumption_about_mode(fork.code, fork.arm(found.truth)):
        return assumption
    # A pad or a resize gives a new tensor, where the skipped path kept the same one. A later write in place could
    # notice that. A crop is a view, so it cannot.
    if set(found.arm.steps) != {"crop"} and later_write_would_notice_a_copy(fork):
        return NO_LATER_WRITE
    return None


def _as_written(fork: Fork, found: Identity) -> Fix | None:
    """The fix that forces the arm as it is written. Only a run can show that its amounts are 0 where it was skipped."""
    if not fork.can_force(found.truth):
        return None
    title = f"Always {found.arm.steps[0]} during export"
    return assumed(title, "it changes nothing where it was skipped", *forced(fork, found.truth))


def _zero_when_skipped(fork: Fork, found: Identity, when_taken: Known, amount: ast.expr) -> Replace | None:
    """The edit that leaves an amount as it was wherever the arm used to run, and makes it 0 elsewhere."""
    term, when_skipped = found.arm.terms.get(amount, ZERO), found.arm.known
    # if n % k: pad by k - n % k   ->   (k - n % k) % k
    if isinstance(amount, ast.BinOp) and fills_up(fork, found.truth, lambda n: found.arm.terms.get(n, ZERO), amount):
        return Replace(amount, "{amount} % {modulus}", amount=amount, modulus=amount.left)
    # if n < 16: pad by 16 - n   ->   _sym_max(16 - n, 0)
    if when_taken.is_not_negative(term) and when_skipped.is_not_negative(-term):
        return Replace(amount, "{max}({amount}, 0)", max=Helper("size_math", "_sym_max"), amount=amount)
    # if n % 2: pad by 3   ->   _select_size(n % 2 != 0, 3, 0)
    varying = fork.split(found.truth).varying
    condition = joined(fork.code, varying, is_or=not found.truth, truth=found.truth)
    if condition is None or not all(fork.code.unchanged(operand, amount) for operand in varying):
        return None
    return Replace(amount, "{select}({test}, {amount}, 0)", select=SELECT_SIZE, test=condition, amount=amount)


def _dtype_tests(fork: Fork, arm: Arm) -> list[Hole] | None:
    """The tests of dtypes that must join the guard. Empty if none is needed, and None if one cannot be written.

    Forcing the arm sends a tensor through a Pad or a Resize that it used to bypass, and those lack some dtypes. A
    resize refuses most integers, and in ONNX Runtime float64 too. Pad lacks int16, and bool before opset 13.
    """
    code = fork.code
    tests = {
        tensor: "{x}.dtype not in ({torch}.bool, {torch}.int16)"
        for tensor in arm.padded
        if not _can_be_padded(code, tensor)
    }
    tests |= dict.fromkeys(arm.joined_with_float32, "{x}.dtype == {torch}.float32")
    for tensor in arm.resized:
        if not _was_resizable(code, tensor):
            tests[tensor] = "{x}.dtype in ({torch}.float16, {torch}.float32)"
    conditions: dict[tuple[str, str], Hole] = {}
    for tensor, text in tests.items():
        if _means_the_same_at_the_test(fork, tensor):
            conditions[text, code.text(tensor)] = Template(text, x=tensor)
        elif (text, code.text(tensor)) not in conditions:  # A second pad of the same name has the first one's type.
            return None
    return list(conditions.values())


def _means_the_same_at_the_test(fork: Fork, tensor: ast.expr) -> bool:
    code = fork.code
    definitions = [each for name in walk(tensor) if isinstance(name, ast.Name) for each in code.definitions(name)]
    is_assigned_in_the_branch = any(each.node in walk(fork.node) for each in definitions)
    return code.is_pure(tensor) and (not is_assigned_in_the_branch or code.unchanged(fork.test, tensor))


def _can_be_padded(code: Code, tensor: ast.expr) -> bool:
    """Whether a tensor is known to have a type that Pad takes. With a run, the export itself will show it."""
    return code.watched or code.value(tensor).floating is True


def _was_resizable(code: Code, tensor: ast.expr) -> bool:
    """Whether a run showed only dtypes that a resize takes. Being floating is not enough, since float64 is refused."""
    seen = code.seen(tensor)
    return bool(seen and seen.dtypes and seen.dtypes <= {"float16", "float32"})


def _assumption_about_mode(code: Code, statements: list[ast.stmt]) -> str | None:
    """For a mode of padding or resizing that may not export, the words that follow "assumes that"."""
    for call in calls_in(*statements):
        name = code.qualified(call.func) or ""
        if name == PAD and not code.watched:
            modes = _options(code, (bind(call, ("input", "pad", "mode", "value")) or {}).get("mode"), "constant")
            if not modes <= {"constant", "reflect", "replicate"}:
                return "the exporter takes this kind of pad by a dynamic amount"
        if name in RESIZES:
            given = bind(call, RESIZE_PARAMETERS) or {}
            modes = _options(code, given.get("mode"), "bilinear" if name.endswith("bilinear") else "nearest")
            if not modes <= _MODES_OF_BOTH_EXPORTERS or _options(code, given.get("antialias"), False) != {False}:
                return "the exporter has this kind of resize"
            # ONNX Runtime copies at equal sizes. Another runtime may multiply an infinity by a weight of 0.
            if modes != {"nearest"} and code.target != "onnxruntime":
                return "the tensor holds no infinity"
    return None


def _options(code: Code, argument: ast.expr | None, default: object) -> set[object]:
    """What an argument may be, with None for what is not known."""
    if argument is None:
        return {default}
    value = code.value(argument)
    return set(value.seen.values) if value.seen and value.seen.values else {value.constant}
