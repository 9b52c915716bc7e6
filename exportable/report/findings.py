"""Findings for people: with their code, or one to a line."""

from __future__ import annotations

from collections.abc import Sequence

from exportable.finding import EXPORTERS, Finding, Harm, Problem
from exportable.report.terminal import Piece, Terminal
from exportable.report.text import cell_width, printable, shown_place

_EXPORTER_NAMES = {"torchscript": "the TorchScript exporter", "dynamo": "the dynamo exporter"}
_GUTTER = "bold blue"
_MOST_LINES = 4


def harm_of(finding: Finding, target: str) -> str:
    """What goes wrong, and where."""
    words = finding.harm.words
    if finding.harm is Harm.NOT_PORTABLE and target != "onnxruntime":
        words += f" to {target}"
    if set(finding.exporters) == set(EXPORTERS):
        return f"{words}, with either exporter"
    return f"{words}, with {' and '.join(_EXPORTER_NAMES[name] for name in finding.exporters)}"


def next_steps(finding: Finding) -> list[tuple[str, str]]:
    """A label and a text for the fix, and for the advice."""
    steps = []
    if fix := finding.fix:
        steps.append(("fix", f"{fix.title} ({'safe' if fix.safe else f'assumes that {fix.assumes}'})"))
    if finding.advice:
        steps.append(("help", finding.advice))
    return steps


def explanation(finding: Finding, target: str) -> str:
    """All that is known about a finding, as plain lines."""
    steps = [("harm", harm_of(finding, target)), *next_steps(finding)]
    return "\n".join([finding.message, *(f"{label}: {text}" for label, text in steps)])


def show_concise(finding: Finding, out: Terminal) -> None:
    place = (shown_place(finding.path, finding.cell), "bold"), f":{finding.line}:{finding.column}: "
    out.line(*place, (finding.rule, _style(finding)), f" {finding.message}", " (hint)" if finding.hint else "")


def show_full(finding: Finding, lines: Sequence[str], target: str, out: Terminal) -> None:
    """`lines` are those of the finding's file or cell."""
    heading = f"{finding.rule} (hint): " if finding.hint else f"{finding.rule}: "
    out.paragraph((heading, _style(finding)), finding.message, "bold", indent=2)
    last = min(finding.end_line, finding.line + _MOST_LINES - 1, len(lines))
    margin = " " * len(str(last + 1))
    out.line((f"{margin}--> ", _GUTTER), shown_place(finding.path, finding.cell, finding.line, finding.column))
    out.line((f"{margin} |", _GUTTER))
    _show_code(finding, lines, last, margin, out)
    out.line((f"{margin} |", _GUTTER))
    for label, text in [("harm", harm_of(finding, target)), *next_steps(finding)]:
        out.paragraph((f"{margin} = {label}: ", "bold cyan"), text, indent=len(margin) + 3)
    out.line()


def show_problem(problem: Problem, err: Terminal) -> None:
    label = ("error: ", "bold red") if problem.fatal else ("warning: ", "bold yellow")
    place = shown_place(problem.path, problem.cell, problem.line)
    err.paragraph(label, f"{printable(place)}: {problem.message}", indent=2)


def _style(finding: Finding) -> str:
    return "bold cyan" if finding.hint else "bold yellow" if finding.harm is Harm.NOT_PORTABLE else "bold red"


def _show_code(finding: Finding, lines: Sequence[str], last: int, margin: str, out: Terminal) -> None:
    first = finding.line - 1 if finding.line > 1 and lines[finding.line - 2].strip() else finding.line
    rows = {number: _split(finding, number, lines[number - 1]) for number in range(first, last + 1)}
    room = (out.width or 200) - len(margin) - 3
    # What does not fit is scrolled sideways, past the shared indentation first and then as far as the mark needs.
    skip = 0
    if any(len("".join(row)) > room for row in rows.values()):
        indent = min(len(text) - len(text.lstrip()) for row in rows.values() if (text := "".join(row)).strip())
        before, marked, _ = rows[finding.line]
        skip = max(indent, len(before) + min(len(marked), room // 2) + 1 - room)
    for number, row in rows.items():
        before, marked, after = _window(row, skip, room)
        gutter: Piece = (f"{number:>{len(margin)}} | ", _GUTTER)
        out.line(gutter, before, (marked, _style(finding)), after)
        if number == finding.line:
            out.line((f"{margin} | ", _GUTTER), " " * cell_width(before), ("^" * cell_width(marked), _style(finding)))
    if last < finding.end_line:
        out.line((f"{margin} | ", _GUTTER), "...")


def _split(finding: Finding, number: int, line: str) -> tuple[str, ...]:
    """What lies before, in and after the finding."""
    line = line.rstrip()
    start = finding.column - 1 if number == finding.line else len(line) - len(line.lstrip())
    stop = finding.end_column - 1 if number == finding.end_line else len(line)
    if number < finding.line:
        start = stop
    return tuple(printable(part.replace("\t", "    ")) for part in (line[:start], line[start:stop], line[stop:]))


def _window(row: tuple[str, ...], skip: int, room: int) -> tuple[str, str, str]:
    whole = "".join(row)
    text = whole[skip:]
    if whole[:skip].strip():
        text = "..." + text[3:]
    if cell_width(text) > room:
        text = text[: room - 3]
        while cell_width(text) > room - 3:
            text = text[:-1]
        text += "..."
    start, stop = max(len(row[0]) - skip, 0), max(len(row[0]) + len(row[1]) - skip, 0)
    return text[:start], text[start:stop], text[stop:]
