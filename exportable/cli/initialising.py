"""What `init` tells its user."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from exportable.cli.suggestion import command_text
from exportable.report.terminal import Terminal
from exportable.report.text import shown_path

if TYPE_CHECKING:
    from exportable.verify.demo import Initialised


def show_initialised(result: Initialised, out: Terminal) -> None:
    out.line(("Wrote ", "bold green"), f"{shown_path(result.script)}, which exports ", (result.call, "bold"), ".")
    for name, dimensions in result.inputs.items():
        axes = ", ".join(f"{axis} (axis {dim})" for dim, axis in dimensions.items())
        out.paragraph(f"  input {name}: ", f"dynamic in {axes}" if axes else "of a fixed shape")
    if result.request.axes:
        out.paragraph("  sizes that the model takes, as MIN:MAX:STEP: ", ", ".join(result.request.axes), indent=4)
    out.paragraph("  also written: ", ", ".join(shown_path(path) for path in result.files if path != result.script))
    if result.config and result.config not in result.files:
        out.paragraph("  settings added to: ", shown_path(result.config))
    if result.others:
        out.line()
        out.paragraph("", "The demo also calls these. To export one, run init again with --call NAME.")
        for other in result.others:
            out.paragraph("  ", other, indent=4)
    out.line()
    for note in result.notes:
        out.paragraph(("note: ", "bold"), note, indent=2)
    if result.config is None:
        out.paragraph(("note: ", "bold"), "The config already says what to run, and was left as it is.", indent=2)
    out.paragraph("", "Nothing has been exported yet. To export, fix and confirm:")
    out.line(("  " + command_text(_next_command(result)), "cyan"))


def _next_command(result: Initialised) -> list[str]:
    request = result.request
    words = ["exportable", "fix", shown_path(request.directory)]
    if result.config:
        return [*words, "--verify"]
    words += ["--script", command_text([shown_path(result.script)])]
    for sample in request.samples:
        words += ["--samples", shown_path(request.directory / Path(sample))]
    for axis in request.axes:
        words += ["--axis", axis]
    return [*words, "--python", request.python] if request.python else words
