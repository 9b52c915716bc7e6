"""Print findings and verifications in the format that was asked for."""

from __future__ import annotations

from typing import TYPE_CHECKING

from exportable.report.findings import show_concise, show_full
from exportable.report.terminal import Terminal
from exportable.result import Result

if TYPE_CHECKING:
    from exportable.verify import Verification


def show(result: Result, verification: Verification | None, form: str, out: Terminal, *, hints: bool) -> None:
    """Where the export was run, its faults are listed in place of the findings: they are what is really wrong."""
    listed = [] if verification else [*result.findings, *(result.hints if hints else ())]
    listed.sort(key=lambda finding: finding.position)
    if form == "json":
        from exportable.report.data import document

        show_json(document(result, result.guided or verification, hints=hints), out)
    elif form in ("github", "sarif"):
        from exportable.report import annotations, github, sarif

        found = annotations.of_verification(verification) if verification else annotations.of_findings(listed, result)
        if form == "sarif":
            show_json(sarif.log(list(found), result, verification), out)
        else:
            out.write("".join(f"{github.command(annotation)}\n" for annotation in found).encode())
    elif verification:
        _show_run(result, verification, form, out)
    else:
        for finding in listed:
            if form == "concise":
                show_concise(finding, out)
            else:
                project = result.project_of(finding.path)
                show_full(finding, project.lines(finding.path, finding.cell), project.settings.target, out)
    out.flush()


def _show_run(result: Result, verification: Verification, form: str, out: Terminal) -> None:
    from exportable.report import verdict

    if form == "concise":
        for line in verdict.concise_lines(verification):
            out.line(line)
    elif result.guided:
        verdict.show_guided_fix(out.console, result.guided)
    else:
        verdict.show_verification(out.console, verification)


def show_json(data: object, out: Terminal) -> None:
    import json

    # `##[` can occur only inside a string, where this spelling means the same but is no workflow command.
    out.write(json.dumps(data, indent=2).replace("##[", "##\\u005b").replace("\x7f", "\\u007f").encode() + b"\n")
