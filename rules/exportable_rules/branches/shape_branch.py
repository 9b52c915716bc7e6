"""A pad, crop or resize that is skipped where it would change nothing: an export always does it."""

import ast
import re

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
from exportable.facts.aliases import written_by
from exportable.facts.branches.fork import Fork, fork_at
from exportable.facts.branches.identity import Identity, identity
from exportable.facts.dependence import Dependence
from exportable.facts.sizes.constraints import Known
from exportable.facts.sizes.terms import ZERO
from exportable.syntax.nodes import dotted, is_store, last_name, leaves, walk
from exportable_rules.branches._conditions import EXPORTING, forced, joined
from exportable_rules.branches._selection import SELECT_SIZE, selection, with_export_arm
from exportable_rules.branches._slices import counted_from_start, during_export_counted_from_start
from exportable_rules.sizes.grading import unless_sizes_are_needed

rule = Rule("shape-branch", Harm.WRONG)

_WEIGHTED_LAYER = re.compile(r"self\.\w*(conv|up|block|layer|stage|stem|decode|encode|proj|norm|bn|lateral)", re.I)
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
    offered = (_always(fork, found) or _as_written(fork, found), selection(fork))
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
    if arm.resized and (doubt := _doubt_about_resize(fork, block)):
        return assumed(title, doubt, *edits)
    if any(getattr(part, "value", None) == "circular" for part in walk(*block)) and not fork.code.watched:
        return assumed(title, "the exporter takes a circular pad by a dynamic amount", *edits)
    if name := _written_alias(fork, block):
        return assumed(title, f"no other name needs to see the later write to `{name}`", *edits)
    return safe(title, *edits)


def _written_alias(fork: Fork, block: list[ast.stmt]) -> str | None:
    """A result that is changed in place, and that used to be another name's tensor where the arm was skipped."""
    code = fork.code
    for target in walk(*block):
        if not (isinstance(target, ast.Name) and isinstance(target.ctx, ast.Store)):
            continue
        earlier = code.definitions_at(target.id, code.statement(fork.node))
        if all(isinstance(each.expression, (ast.Call, ast.BinOp)) for each in earlier):
            continue
        for use in code.uses(target):
            user = code.parent(use)
            is_stored = any(is_store(part) for part in (use, user))
            is_changed = any(written_by(code, call) is use for call in code.ancestors(use))
            if (is_stored and not code.value(use).is_number) or is_changed:
                return target.id
    return None


def _as_written(fork: Fork, found: Identity) -> Fix | None:
    """Where the source does not show that the amounts are 0 when the arm is skipped, a run can."""
    if not fork.can_force(found.truth):
        return None
    title = f"Always {found.arm.steps[0]} during export"
    return assumed(title, "it changes nothing where it was skipped", *forced(fork, found.truth))


def _zero_when_skipped(fork: Fork, found: Identity, taken: Known, amount: ast.expr) -> Replace | None:
    """The amount as it was wherever the arm used to run, and 0 elsewhere."""
    term = found.arm.terms.get(amount, ZERO)
    match amount:
        case ast.BinOp(left=modulus, op=ast.Sub(), right=rest):
            whole, part = (found.arm.terms.get(side, ZERO) for side in (modulus, rest))
            of_modulus = (part.parts("remainder") or (ZERO, None))[1] == whole
            if of_modulus and taken.is_positive(part) and found.arm.known.is_zero(part):
                return Replace(amount, "{amount} % {modulus}", amount=amount, modulus=modulus)
    if taken.is_not_negative(term) and found.arm.known.is_not_negative(-term):
        return Replace(amount, "{max}({amount}, 0)", max=Helper("size_math", "_sym_max"), amount=amount)
    varying = fork.split(found.truth)[1]
    condition = joined(fork.code, varying, not found.truth, found.truth)
    if condition is None or not all(fork.code.unchanged(operand, amount) for operand in varying):
        return None
    return Replace(amount, "{select}({test}, {amount}, 0)", select=SELECT_SIZE, test=condition, amount=amount)


def _when(fork: Fork, resized: list[ast.expr]) -> Hole | None:
    """A resize refuses most integers, which were welcome at the size that skipped it."""
    when: Hole = EXPORTING
    for tensor in resized:
        if _is_floating(fork.code, tensor):
            continue
        if not fork.code.is_pure(tensor) or any(
            definition.node in walk(fork.node) and not fork.code.unchanged(fork.test, tensor)
            for name in walk(tensor)
            if isinstance(name, ast.Name)
            for definition in fork.code.definitions(name)
        ):
            return None
        when = Template("{when} and {tensor}.is_floating_point()", when=when, tensor=tensor)
    return when


def _is_floating(code: Code, tensor: ast.expr) -> bool:
    value = code.value(tensor)
    if value.seen and value.seen.dtypes:
        return all("float" in dtype for dtype in value.seen.dtypes)
    return bool(value.floating) or _is_activation(code, tensor)


def _is_activation(code: Code, tensor: ast.expr) -> bool:
    origin = code.origin(tensor)
    callee = origin.func if isinstance(origin, ast.Call) else None
    while isinstance(callee, ast.Subscript):
        callee = callee.value
    return callee is not None and bool(_WEIGHTED_LAYER.match(dotted(callee) or ""))


def _doubt_about_resize(fork: Fork, block: list[ast.stmt]) -> str | None:
    for call in walk(*block):
        if isinstance(call, ast.Call) and last_name(call.func) in ("interpolate", "upsample"):
            options = {keyword.arg: getattr(keyword.value, "value", None) for keyword in call.keywords}
            mode = getattr(call.args[3], "value", None) if call.args[3:] else options.get("mode", "nearest")
            may_be_other = not isinstance(mode, str) and re.search(
                r"[\"'](area|nearest-exact)[\"']", fork.code.source.text
            )
            if (
                may_be_other
                or options.get("antialias")
                or (isinstance(mode, str) and mode not in _MODES_OF_BOTH_EXPORTERS)
            ):
                return "the exporter has this kind of resize"
            # ONNX Runtime copies at equal sizes. Another runtime may multiply an infinity by a weight of 0.
            if mode != "nearest" and fork.code.target != "onnxruntime":
                return "the tensor holds no infinity"
    return None
