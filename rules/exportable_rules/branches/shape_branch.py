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
    always,
    assumed,
    safe,
)
from exportable.facts.branches.fork import Fork, fork_at
from exportable.facts.branches.identity import Identity, fills_up, identity
from exportable.facts.branches.no_ops import PAD, RESIZE_PARAMETERS, RESIZES, Arm
from exportable.facts.branches.sharing import write_tells_a_copy
from exportable.facts.dependence import Dependence
from exportable.facts.sizes.constraints import Known
from exportable.facts.sizes.terms import ZERO
from exportable.syntax.nodes import bind, calls_in, leaves, walk
from exportable_rules.branches._conditions import forced, joined
from exportable_rules.branches._selection import NO_LATER_WRITE, SELECT_SIZE, selections, with_export_arm
from exportable_rules.branches._slices import bound_from_start, counted_from_start
from exportable_rules.graph.lowering.fixes import kept_in_graph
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
    proven = _always_taken(fork, found)
    is_for_every_type = proven and _type_conditions(fork, found.arm) == []
    offered = (proven, None if is_for_every_type else _as_written(fork, found), *selections(fork))
    fixes = [unless_sizes_are_needed(code, node, fix) for fix in offered if fix]
    if fork.was(True) and fork.was(False):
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
    truth, arm = found.truth, found.arm
    taken = Known(fork.condition(truth), truth, fork.reader.ranks)
    amounts = [_zero_when_skipped(fork, found, taken, amount) for amount in found.zeroed]
    conditions = _type_conditions(fork, arm)
    if conditions is None or None in amounts:
        return None
    edits: list[Edit] = [always(edit) for edit in amounts if edit]
    stops = [(bound, counted_from_start(cut.value, axis, bound)) for cut, axis, bound, _ in arm.stops]
    statements = fork.arm(truth)
    is_own_block = not leaves(fork.arm(not truth)) or isinstance(fork.node, ast.IfExp)
    if stops and not edits and is_own_block and not fork.split(truth)[0]:
        original = getattr(statements[0], "value") if isinstance(fork.node, ast.IfExp) else statements  # noqa: B009
        copy = Edited(original, *(Replace(bound, "{stop}", stop=stop) for bound, stop in stops))
        edits = [with_export_arm(fork, [copy], *conditions)]
    else:
        edits += forced(fork, truth, *conditions)
        edits += [bound_from_start(cut.value, axis, bound) for cut, axis, bound, _ in arm.stops]
    title = f"Always {arm.steps[0]} during export"
    if not all(taken.is_positive(amount) for *_, amount in arm.stops):
        return assumed(title, "the amount cut from the end is positive wherever the branch is taken", *edits)
    if doubt := _doubt_about_mode(fork.code, statements):
        return assumed(title, doubt, *edits)
    if set(arm.steps) != {"crop"} and write_tells_a_copy(fork):
        return assumed(title, NO_LATER_WRITE, *edits)
    return safe(title, *edits)


def _as_written(fork: Fork, found: Identity) -> Fix | None:
    """The fix that forces the arm as it is written. Only a run can show that its amounts are 0 where it was skipped."""
    if not fork.can_force(found.truth):
        return None
    title = f"Always {found.arm.steps[0]} during export"
    return assumed(title, "it changes nothing where it was skipped", *forced(fork, found.truth))


def _zero_when_skipped(fork: Fork, found: Identity, taken: Known, amount: ast.expr) -> Replace | None:
    """The amount as it was wherever the arm used to run, and 0 elsewhere."""
    term = found.arm.terms.get(amount, ZERO)
    # if n % k: pad by k - n % k   ->   (k - n % k) % k
    if isinstance(amount, ast.BinOp) and fills_up(fork, found.truth, lambda n: found.arm.terms.get(n, ZERO), amount):
        return Replace(amount, "{amount} % {modulus}", amount=amount, modulus=amount.left)
    # if n < 16: pad by 16 - n   ->   _sym_max(16 - n, 0)
    if taken.is_not_negative(term) and found.arm.known.is_not_negative(-term):
        return Replace(amount, "{max}({amount}, 0)", max=Helper("size_math", "_sym_max"), amount=amount)
    # if n % 2: pad by 3   ->   _select_size(n % 2 != 0, 3, 0)
    varying = fork.split(found.truth)[1]
    condition = joined(fork.code, varying, not found.truth, found.truth)
    if condition is None or not all(fork.code.unchanged(operand, amount) for operand in varying):
        return None
    return Replace(amount, "{select}({test}, {amount}, 0)", select=SELECT_SIZE, test=condition, amount=amount)


def _type_conditions(fork: Fork, arm: Arm) -> list[Hole] | None:
    """Tests that keep the arm from the types that its operators lack, which were welcome at the size that skipped it.

    A resize refuses most integers, and ONNX Runtime doubles too. Pad lacks truth values before opset 13, and int16.
    None where a tensor cannot be named at the branch's test.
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
    seen = code.seen(tensor)
    return bool(seen and seen.dtypes and seen.dtypes <= {"float16", "float32"})


def _doubt_about_mode(code: Code, statements: list[ast.stmt]) -> str | None:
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
