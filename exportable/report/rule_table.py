"""The list of the rules, made from their pages."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import groupby
from typing import Any

from exportable.authoring.rule import Rule
from exportable.finding import EXPORTERS
from exportable.report.terminal import Terminal

_PREFACE = """\
# Rules

<!-- Made by `exportable rule --output-format markdown > docs/rules.md`. Edit the rules' own pages. -->

`exportable rule NAME` shows a rule's page. A rule's name or its family's works in `select`, `ignore` and ignore
comments. The harm is that the export **fails**, that the graph is **wrong** at other inputs, or that it is
**not-portable** to other runtimes. A rule that names targets runs only with that `--target`.
"""


def show_table(rules: Iterable[Rule], out: Terminal) -> None:
    families = _by_family(rules)
    widest = max((len(rule.name) for members in families.values() for rule in members), default=0)
    for family, members in families.items():
        out.line((family, "bold"))
        for rule in members:
            summary = rule.summary + (f" [{', '.join(rule.targets)}]" if rule.targets else "")
            if out.width is not None and out.width < widest + 44:
                out.line((f"  {rule.name}", "cyan"))
                out.paragraph("    ", summary)
            else:
                out.paragraph((f"  {rule.name:<{widest}}  ", "cyan"), summary)
        out.line()


def markdown_table(rules: Iterable[Rule]) -> str:
    lines = [_PREFACE.rstrip()]
    for family, members in _by_family(rules).items():
        lines += ["", f"## {family}", "", "| rule | what it finds | harm | only for |", "| --- | --- | --- | --- |"]
        for rule in members:
            link = f"[{rule.name}](../rules/exportable_rules/{family}/{rule.page_path.name})"
            scope = [*(rule.exporters if set(rule.exporters) != set(EXPORTERS) else ()), *rule.targets]
            cells = link, rule.summary.replace("|", "\\|"), rule.harm.value, ", ".join(scope)
            lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"


def rule_data(rule: Rule) -> dict[str, Any]:
    names = "name", "family", "summary", "harm", "exporters", "targets", "page"
    return {name: getattr(rule, name) for name in names}


def _by_family(rules: Iterable[Rule]) -> dict[str, list[Rule]]:
    ordered = sorted(rules, key=lambda rule: (rule.family, rule.name))
    return {family: list(members) for family, members in groupby(ordered, lambda rule: rule.family)}
