"""A pad, crop or resize that is skipped where it would change nothing: an export always does it."""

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
    assumed,
    safe,
)
from exportable.facts.branches.fork import Fork, fork_at
from exportable.facts.branches.identity import Identity, fills_up, identity
from exportable.facts.branches.no_ops import PAD, RESIZE_PARAMETERS, RESIZES
from exportable.facts.branches.sharing import write_tells_a_copy
from exportable.facts.dependence import Dependence
from exportable.facts.sizes.constraints import Known
from exportable.facts.sizes.terms import ZERO
from exportable.syntax.nodes import bind, calls_in, leaves, walk
from exportable_rules.branches._conditions import EXPORTING, forced, joined
from exportable_rules.branches._selection import NO_LATER_WRITE, SELECT_SIZE, selections, with_export_arm
from exportable_rules.branches._slices import counted_from_start, during_export_counted_from_start
from exportable_rules.sizes.grading import unless_sizes_are_needed

rule = Rule("shape-branch", Harm.WRONG)

_MODES_OF_BOTH_EXPORTERS = {"nearest", "linear", "bilinear", "bicubic", "trilinear"}


@rule.on(ast.If, ast.IfExp, precedence=10)
def skipped_reshaping(node: ast.If | ast.IfExp, code: Code) -> Reports:
    fork = fork_at(code, node)
    if (
        fork is None
        or fork.dependence is not Dependence.SIZE
        or not fork.is_editable
        or (found := identity(fork)) is None
    ):
        return
    step = found.arm.steps[0]
    always = _always(fork, found)
    is_for_every_type = always and all(_was_resizable(code, tensor) for tensor in found.arm.resized)
    offered = (always, None if is_for_every_type else _as_written(fork, found), *selections(fork))
    fixes = [unless_sizes_are_needed(code, node, fix) for fix in offered if fix]
    yield Report(
        node,
        f"The example's size decides whether this {step} is in the graph",
        fixes[0] if fixes else None,
        advice=None if fixes else f"During export, always {step}, by an amount that may be 0.",
        hint=fork.is_about_channels,
        fallbacks=fixes[1:],
    )


def _always(fork: Fork, found: Identity) -> Fix | None:
    truth, arm = found.truth, found.arm
    taken = Known(fork.condition(truth), truth, fork.reader.ranks)
    amounts = [_zero_when_skipped(fork, found, taken, amount) for amount in found.zeroed]
    when = _when(fork, arm.resized)
    if when is None or None in amounts:
        return None
    edits: list[Edit] = [edit for edit in amounts if edit]
    stops = [(bound, counted_from_start(cut.value, axis, bound)) for cut, axis, bound, _ in arm.stops]
    block = fork.arm(truth)
    is_own_block = not leaves(fork.arm(not truth)) or isinstance(fork.node, ast.IfExp)
    if stops and not edits and is_own_block and not fork.split(truth)[0]:
        original = getattr(block[0], "value") if isinstance(fork.node, ast.IfExp) else block  # noqa: B009
        copy = Edited(original, *(Replace(bound, "{stop}", stop=stop) for bound, stop in stops))
        edits = [with_export_arm(fork, when, [copy])]
    else:
        edits += forced(fork, truth, when)
        edits += [during_export_counted_from_start(cut.value, axis, bound) for cut, axis, bound, _ in arm.stops]
    title = f"Always {arm.steps[0]} during export"
    if not all(taken.is_positive(amount) for *_, amount in arm.stops):
        return assumed(title, "the amount cut from the end is positive wherever the branch is taken", *edits)
    if doubt := _doubt_about_mode(fork.code, block):
        return assumed(title, doubt, *edits)
    if set(arm.steps) != {"crop"} and write_tells_a_copy(fork):
        return assumed(title, NO_LATER_WRITE, *edits)
    return safe(title, *edits)


def _as_written(fork: Fork, found: Identity) -> Fix | None:
    """Where the source does not show that the amounts are 0 when the arm is skipped, a run can."""
    if not fork.can_force(found.truth):
        return None
    title = f"Always {found.arm.steps[0]} during export"
    return assumed(title, "it changes nothing where it was skipped", *forced(fork, found.truth))


def _zero_when_skipped(fork: Fork, found: Identity, taken: Known, amount: ast.expr) -> Replace | None:
    """The amount as it was wherever the arm used to run, and 0 elsewhere."""
    term = found.arm.terms.get(amount, ZERO)
    if isinstance(amount, ast.BinOp) and fills_up(fork, found.truth, lambda n: found.arm.terms.get(n, ZERO), amount):
        return Replace(amount, "{amount} % {modulus}", amount=amount, modulus=amount.left)
    if taken.is_not_negative(term) and found.arm.known.is_not_negative(-term):
        return Replace(amount, "{max}({amount}, 0)", max=Helper("size_math", "_sym_max"), amount=amount)
    varying = fork.split(found.truth)[1]
    condition = joined(fork.code, varying, not found.truth, found.truth)
    if condition is None or not all(fork.code.unchanged(operand, amount) for operand in varying):
        return None
    return Replace(amount, "{select}({test}, {amount}, 0)", select=SELECT_SIZE, test=condition, amount=amount)


def _when(fork: Fork, resized: list[ast.expr]) -> Hole | None:
    """A resize refuses most integers, and ONNX Runtime doubles too. Both were welcome at the size that skipped it."""
    when: Hole = EXPORTING
    for tensor in resized:
        if _was_resizable(fork.code, tensor):
            continue
        if not fork.code.is_pure(tensor) or any(
            definition.node in walk(fork.node) and not fork.code.unchanged(fork.test, tensor)
            for name in walk(tensor)
            if isinstance(name, ast.Name)
            for definition in fork.code.definitions(name)
        ):
            return None
        when = Template("{when} and {tensor}.dtype in ({torch}.float16, {torch}.float32)", when=when, tensor=tensor)
    return when


def _was_resizable(code: Code, tensor: ast.expr) -> bool:
    seen = code.seen(tensor)
    return bool(seen and seen.dtypes and seen.dtypes <= {"float16", "float32"})


def _doubt_about_mode(code: Code, block: list[ast.stmt]) -> str | None:
    for call in calls_in(*block):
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
