"""One fault of an export in the full report, with all that is known about how to mend it."""

from __future__ import annotations

from collections.abc import Iterator

from rich.console import Console
from rich.text import Text

from exportable.report.text import shown_path
from exportable.verify.results import Fault, Handover, Operand, Place

_MOST_CALLERS = 4
_DIFF_STYLES = {"+": "green", "-": "red"}


def show_fault(console: Console, fault: Fault, colour: str, handover: Handover) -> None:
    lines = [Text.assemble((fault.kind, f"bold {colour}"), ": ", (fault.message, "bold"))]
    for number, place in enumerate(fault.places):
        lines += _place_lines(place, handover if number == 0 else Handover())
    if fault.advice:
        lines.append(_labelled("  help: ", fault.advice))
    lines += [_labelled("  tried: ", attempt) for attempt in handover.tried]
    if handover.replay:
        lines.append(_labelled("  replay: ", handover.replay))
    if handover.cure:
        lines += [_labelled("  example: ", f"{handover.cure.title}."), *_diff_lines(handover.cure.diff, "      ")]
    for line in lines:
        console.print(line, soft_wrap=True)
    console.print()


def _place_lines(place: Place, handover: Handover) -> Iterator[Text]:
    yield Text.assemble(("  --> ", "blue"), f"{shown_path(place.path)}:{place.line}:{place.column}: {place.cause}")
    if handover.hunk:
        yield from _diff_lines(handover.hunk, "   | ")
    else:
        for line in (handover.statement or place.code).splitlines():
            yield Text.assemble(("   |  ", "blue"), line)
    for operand in handover.operands:
        yield Text(f"      {_described(operand)}", "dim")
    for path, number in place.callers[:_MOST_CALLERS]:
        yield Text(f"      called from {shown_path(path)}:{number}", "dim")
    if place.advice:
        yield _labelled("      help: ", place.advice)
    if place.rule:
        yield _labelled("      more: ", f"exportable rule {place.rule}")


def _described(operand: Operand) -> str:
    """An operand in words, such as `x: float32[batch, 3, height // 2]`, or `rows: int = height // 2`."""
    if operand.rank is not None:
        return f"{operand.name}: {operand.type}[{', '.join(operand.sizes)}]"
    return f"{operand.name}: {operand.type} = {operand.value}" if operand.value else f"{operand.name}: {operand.type}"


def _diff_lines(diff: str, margin: str) -> Iterator[Text]:
    for line in diff.splitlines():
        yield Text.assemble((margin, "blue"), (line, _DIFF_STYLES.get(line[:1], "")))


def _labelled(label: str, text: str) -> Text:
    return Text.assemble((label, "cyan"), text.replace("\n", "\n" + " " * len(label)))
