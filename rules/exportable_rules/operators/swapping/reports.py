"""Makes a rule out of entries of the table."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from exportable.authoring import Code, Fix, Harm, Report, Reports, Rule, graded
from exportable.facts.export_paths import is_kept_original
from exportable.facts.references import LAYER_PLACES, layer_references
from exportable.facts.torch_layers import is_layer
from exportable_rules.operators import census
from exportable_rules.operators.swapping import faults
from exportable_rules.operators.swapping.calls import ATTRIBUTES, OPERATORS, Use, on_tensor, use_of, use_of_layer
from exportable_rules.operators.swapping.conditions import Given, is_hint, unproven
from exportable_rules.operators.swapping.layers import report_layer
from exportable_rules.operators.swapping.rewriting import Rewrite
from exportable_rules.operators.swapping.swap import Swap

_NO_FIX = "No fix covers these arguments. The table of operators has the forms that have one."
_FOR_TRAINING = ("loss", "Loss", "cross_entropy", "dropout")


class Match(NamedTuple):
    """A call, and the entry that fits it."""

    swap: Swap
    use: Use
    given: Given
    tests: list[ast.expr]
    """The conditions that are left for the guard."""


class Table:
    """Some entries, by operator."""

    def __init__(self, swaps: Iterable[Swap]) -> None:
        self.swaps: dict[str, list[Swap]] = {}
        for each in swaps:
            for operator in each.operators.split():
                self.swaps.setdefault(operator, []).append(each)

    def match(self, use: Use | None, code: Code) -> Match | None:
        """The first entry that fits, and is needed on this exporter."""
        if use is None or None in use.keywords:
            return None
        for each in self.swaps.get(use.operator, ()):
            given = each.bind(use.args, {str(name): value for name, value in use.keywords.items()})
            if given is None or any(isinstance(node, ast.Starred) for node in given.values()):
                continue
            if use.is_method and given.get("input", use.args[0]) is not use.args[0]:
                continue  # `x.polygamma(n)` is `torch.polygamma(n, x)`.
            if use.in_place and not (each.in_place and _serves_in_place(each)):
                continue
            if faults.in_this_export(faults.of_swap(each, use.operator), code):
                tests = unproven(each, given, code, use.node)
                if tests is not None and (certain := on_tensor(use, code)):
                    return Match(each, certain, given, tests)
        return None


def _serves_in_place(entry: Swap) -> bool:
    """A result can be written back only if it has the tensor's shape, and the original call did not write it."""
    return entry.only_changes_value or not ("same(" in entry.replacement or entry.operators == "squeeze")


def serve(rule: Rule, swaps: Sequence[Swap], watched: bool = False, advice: str = _NO_FIX) -> None:
    """Have a rule report and fix these. With `watched`, only after a run, since only that shows types and ranks.

    `advice` is for a call of an operator that never exports, where no entry fits its arguments.
    """
    table = Table(each for each in swaps if not each.is_layer_call)
    _serve_functions(rule, table, watched, advice)
    _serve_built_layers(rule, table)
    _serve_layer_calls(rule, Table(each for each in swaps if each.is_layer_call))


def _serve_functions(rule: Rule, table: Table, watched: bool, advice: str) -> None:
    """`torch.roll(x, 1)`, `x.roll(1)`, `x.mT` and `x % n`."""
    names = {name.rpartition(".")[2] for name in table.swaps if not name.startswith("nn.")}

    def check(node: ast.expr | ast.AugAssign, code: Code) -> Reports:
        use = use_of(node, code) if code.watched or not watched else None
        if match := table.match(use, code):
            yield from report(match, code)
        elif use and use.operator in table.swaps:
            yield from report_without_fix(use, code, advice)

    def check_attribute(node: ast.Attribute, code: Code) -> Reports:
        return check(node, code) if node.attr in ATTRIBUTES else iter(())

    def check_sign(node: ast.BinOp | ast.UnaryOp | ast.AugAssign, code: Code) -> Reports:
        return check(node, code) if OPERATORS.get(type(node.op)) in names else iter(())

    rule.on_call(*names, *(f"{name}_" for name in names))(check)
    if names & set(ATTRIBUTES):
        rule.on(ast.Attribute, mentions=[f".{name}" for name in ATTRIBUTES])(check_attribute)
    if "__mod__" in names:  # The source can show a remainder by a size. The faults of other signs depend on types.
        rule.on(ast.BinOp, ast.AugAssign)(check_sign)
    elif names & set(OPERATORS.values()):
        rule.on(ast.BinOp, ast.UnaryOp, watched=True)(check_sign)


def _serve_built_layers(rule: Rule, table: Table) -> None:
    """`self.pool = nn.MaxPool1d(2)`, and other places that name the class."""
    layers = {name.removeprefix("nn."): each for name, each in table.swaps.items() if name.startswith("nn.")}

    def check(node: ast.AST, code: Code) -> Reports:
        for reference, name in layer_references(node, code):
            if (operator := census.short_name(name) or "").startswith("nn."):
                call = node if isinstance(node, ast.Call) and node.func is reference else None
                yield from report_layer(table.swaps.get(operator, ()), operator, reference, call, code)

    if layers:
        words = {each[0].word or name for name, each in layers.items() if "Loss" not in name}
        rule.on(*LAYER_PLACES, anywhere=sorted(words))(check)
        rule.on(*LAYER_PLACES, anywhere=sorted(layers), watched=True)(check)


def _serve_layer_calls(rule: Rule, table: Table) -> None:
    """`self.crop(x)`, where the source or a run shows the class of `self.crop`."""
    classes = {name: (f"torch.{name}" if name.startswith("nn.") else name).rsplit(".", 1) for name in table.swaps}

    def check(call: ast.Call, code: Code) -> Reports:
        for operator, (package, name) in classes.items():
            if is_layer(code, call.func, package, name) and (match := table.match(use_of_layer(call, operator), code)):
                yield from report(match, code)

    if classes:
        rule.on(ast.Call, mentions=[name for _, name in classes.values()])(check)


def report(match: Match, code: Code, way_out: bool = True) -> Reports:
    """Report a call that an entry fits. With `way_out`, the message names the other exporter if that one is right."""
    entry, use = match.swap, match.use
    if is_kept_original(code, use.node):
        return
    finding = _finding(match, code, way_out)
    if not entry.replacement:
        yield finding
        return
    rewrite = Rewrite(entry, use, match.given, match.tests, code)
    if code.exporter and (code.opset or census.DEFAULT_OPSET) < entry.opset:
        yield replace(finding, advice=f"There is a fix from opset {entry.opset}.")
    elif rewrite.is_guarded and code.scripted(use.node):
        yield replace(finding, advice="The fix acts only during export, which scripted code cannot tell. Trace this.")
    else:
        yield replace(finding, fix=_fix(match, rewrite, code))


def _finding(match: Match, code: Code, way_out: bool) -> Report:
    """The report of a match, with no fix yet."""
    entry, use = match.swap, match.use
    everywhere = faults.of_swap(entry, use.operator)
    here = faults.in_this_export(everywhere, code)
    if entry.message:
        hint, advice = is_hint(entry, match.given, code), entry.advice or None
        return Report(use.node, entry.message, None, advice, hint, harm=faults.worst(here), exporters=tuple(everywhere))
    way_out = way_out and faults.others_are_right(use.operator, everywhere)
    message = faults.message(f"`{_spelled(use.operator)}` {entry.case}".strip(), everywhere, way_out)
    hint = _is_hint(use, here, code) or (entry.rare and not code.blamed(use.node))
    return Report(use.node, message, hint=hint, harm=faults.worst(here), exporters=tuple(here))


def report_without_fix(use: Use, code: Code, advice: str) -> Reports:
    """Report a call that no entry fits, if its operator does not export whatever the arguments."""
    everywhere = faults.whatever_the_arguments(use.operator)
    here = faults.in_this_export(everywhere, code)
    if here and (certain := on_tensor(use, code)) and certain.certain and not is_kept_original(code, use.node):
        message = faults.message(f"`{use.operator}`", everywhere, faults.others_are_right(use.operator, everywhere))
        yield Report(use.node, message, advice=advice, hint=_is_hint(certain, here, code), exporters=tuple(here))


def _is_hint(use: Use, here: faults.Faults, code: Code) -> bool:
    """A call that ran need not be in the graph, and a late opset or a training step may never be asked for."""
    if code.watched:
        return faults.worst(here) is Harm.FAILS and not code.failed()
    for_training = any(word in use.operator for word in _FOR_TRAINING)
    return for_training or not use.certain or not any(fault.at_default_opset for fault in here.values())


def _spelled(operator: str) -> str:
    return {"__floordiv__": "//", "__pow__": "**", "__or__": "|", "__xor__": "^", "__invert__": "~"}.get(
        operator, operator
    )


def _fix(match: Match, rewrite: Rewrite, code: Code) -> Fix:
    entry, use = match.swap, match.use
    everywhere = faults.of_swap(entry, use.operator)
    # Where dynamo has the operator, it is given only the plainest replacements.
    is_plain = not (entry.cost or entry.assumes or rewrite.calls_helper)
    # Another spelling is the same only for a tensor. A helper with a guard of its own makes the original call.
    may_differ = not rewrite.is_guarded and not rewrite.calls_helper and not _is_proven(use, code)
    is_guarded = rewrite.is_guarded or may_differ
    edits = rewrite.edits(is_guarded, only_torchscript=not is_plain and "dynamo" not in everywhere)
    title = entry.title or ("Use plain operators during export" if is_guarded else "Use the plain spelling")
    if entry.cost:
        title += f"; the graph {entry.cost}"
    assumptions = [entry.assumes] if entry.assumes else []
    assumptions += [f"working out `{code.text(node)}` again changes nothing" for node in rewrite.repeated]
    if rewrite.writes:
        assumptions.append(f"`{code.text(use.args[0])}` is not a view of a tensor that is read later")
    if not use.certain or may_differ:
        assumptions.append(f"`{code.text(use.args[0])}` is a tensor")
    if not code.exporter and entry.opset:
        assumptions.append(f"the opset is {entry.opset} or later")
    if not code.exporter and rewrite.is_guarded and not assumptions and not entry.message:
        assumptions.append("your exporter and opset need it")
    return graded(title, assumptions, *edits)


def _is_proven(use: Use, code: Code) -> bool:
    return (isinstance(use.node, ast.Call) and bool(code.qualified(use.node.func))) or code.value(use.args[0]).proven
