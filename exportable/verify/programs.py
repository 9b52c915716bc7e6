"""Which findings concern a script that ends with `torch.export.export`, and makes no ONNX graph."""

from __future__ import annotations

from exportable.engine.registry import rules
from exportable.facts.observed import Observations
from exportable.finding import Checked, Finding, Harm
from exportable.verify.results import Export


def concerning(export: Export, seen: Observations, checked: Checked) -> Checked:
    if export.format != "pt2":
        return checked
    return Checked([finding for finding in checked.findings if _concerns_program(finding, seen)], checked.problems)


def _concerns_program(finding: Finding, seen: Observations) -> bool:
    """What ONNX lacks is no fault here, unless the run shows that torch.export stumbles at the same place."""
    is_blamed = not seen.files[finding.path].blamed.isdisjoint(range(finding.line, finding.end_line + 1))
    return finding.harm is not Harm.NOT_PORTABLE and (is_blamed or not rules()[finding.rule].is_about_onnx)
