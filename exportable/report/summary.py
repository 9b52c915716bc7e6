"""The closing lines of a run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from exportable.finding import Finding
from exportable.project.skipping import is_skip
from exportable.report.terminal import Terminal
from exportable.report.text import counted, printable, shown_path, shown_place
from exportable.result import Result

_NOTHING_WAS_RUN = (
    "Nothing was run, so the export may still fail or be wrong. `exportable verify` runs your export script, "
    "and `exportable init` writes one."
)


def summarise_check(result: Result, err: Terminal, *, hints_listed: bool) -> None:
    skipped = {problem.path for problem in result.problems if is_skip(problem)}
    files = counted(len(set(result.files) - skipped), "file")
    if result.findings:
        affected = len({finding.path for finding in result.findings})
        err.paragraph("", f"{counted(len(result.findings), 'finding')} in {affected} of {files}.", "bold")
    elif result.files:
        err.paragraph("", f"No findings in the source of {files}.", "bold")
    _summarise_left(result, err, hints_listed=hints_listed)
    if result.files and not result.findings:
        err.paragraph("", _NOTHING_WAS_RUN)


def summarise_fix(result: Result, err: Terminal, *, written: bool, hints_listed: bool) -> None:
    if result.fixed:
        summarise_changes(result, err, written=written)
        for finding in result.fixed:
            if finding.fix and not finding.fix.safe:
                place = printable(shown_place(finding.path, finding.cell, finding.line))
                err.paragraph(("assumed: ", "bold yellow"), f"{place}: {finding.fix.assumes}", indent=2)
    elif result.files:
        err.paragraph("", "No safe fix to make." if result.findings else "Nothing to fix.", "bold")
    if result.findings:
        listing = "" if written else "; `exportable check` lists them"
        err.paragraph("", f"{counted(len(result.findings), 'finding')} left{listing}.", "bold")
    _summarise_left(result, err, hints_listed=hints_listed)


def summarise_changes(result: Result, err: Terminal, *, written: bool) -> None:
    files = counted(len(result.changes) - len(result.added), "file")
    verb = "Fixed" if written else "The patch fixes"
    err.paragraph("", f"{verb} {counted(len(result.fixed), 'finding')} in {files}.", "bold green")
    # A run's report has listed each fix.
    by_rule = Counter(() if result.guided else (finding.rule for finding in result.fixed))
    for rule, number in by_rule.most_common():
        err.line(f"  {number:>{len(str(max(by_rule.values())))}} {rule}")
    for path in result.added if written else ():
        err.paragraph("", f"Added {printable(shown_path(path))}, which the fixed code imports. Commit it too.")


def _summarise_left(result: Result, err: Terminal, *, hints_listed: bool) -> None:
    for number, text in _grades(result.findings):
        err.paragraph(f"  {number} ", text)
    if result.hints:
        how = "" if hints_listed else "; --show-hints lists them"
        err.paragraph("", f"{counted(len(result.hints), 'hint')} that only a run can settle{how}.", "dim")


def _grades(findings: Sequence[Finding]) -> list[tuple[int, str]]:
    safe = sum(finding.fix is not None and finding.fix.safe for finding in findings)
    by_hand = sum(finding.fix is None for finding in findings)
    grades = [
        (safe, "with a safe fix: `exportable fix`"),
        (len(findings) - safe - by_hand, "with a fix that rests on an assumption: `fix --script`, or `--unsafe-fixes`"),
        (by_hand, "to change by hand: `exportable rule NAME` explains a rule"),
    ]
    return [grade for grade in grades if grade[0]]
