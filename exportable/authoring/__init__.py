"""All that a rule needs in order to state a fault and its fix. docs/adding-a-rule.md builds one."""

from exportable.authoring.rule import Report, Rule, assumed, safe
from exportable.finding import EXPORTERS, Fix, Harm
from exportable.syntax.edits import (
    After,
    Before,
    Edit,
    Edited,
    Fresh,
    Helper,
    Hole,
    Import,
    Replace,
    Template,
    delete,
    outside_export,
)

__all__ = [
    "EXPORTERS",
    "After",
    "Before",
    "Edit",
    "Edited",
    "Fix",
    "Fresh",
    "Harm",
    "Helper",
    "Hole",
    "Import",
    "Replace",
    "Report",
    "Rule",
    "Template",
    "assumed",
    "delete",
    "outside_export",
    "safe",
]
