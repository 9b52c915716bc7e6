"""When a fix that keeps a size dynamic is safe."""

import ast
from collections.abc import Sequence
from dataclasses import replace

from exportable.authoring import Code, Edit, Fix, Report, assumed, safe
from exportable.facts.dependence import evidence
from exportable.facts.sizes.consumers import measures_a_length, must_be_whole, takes_dynamic
from exportable.facts.sizes.needs import later_need_for_sizes
from exportable.facts.sizes.traced import is_served_axis


def keeping_dynamic(code: Code, node: ast.expr, title: str, *edits: Edit, assumes: str | None = None) -> Fix:
    """The fix that keeps a number dynamic: safe where the source shows that all its uses can take that."""
    if assumes is None and not takes_dynamic(code, node):
        assumes = "the code that uses the result can take a dynamic size"
    return (
        assumed_if_sizes_are_needed(code, node, safe(title, *edits))
        if assumes is None
        else assumed(title, assumes, *edits)
    )


def assumed_if_sizes_are_needed(code: Code, node: ast.AST, fix: Fix) -> Fix:
    """A dynamic size hides later sizes from the exporter, even in an export whose axes are all fixed."""
    need = fix.safe and later_need_for_sizes(code, node)
    return replace(fix, assumes=f"{need} exports without knowing the size") if need else fix


def ranked(code: Code, report: Report, sizes: Sequence[ast.expr]) -> Report:
    """A size that may be a channel count is a hint. Its name can make it a finding, but never gets it rewritten."""
    if code.watched or measures_a_length(code, report.node):
        return report
    is_tensor = isinstance(report.node, ast.expr) and code.value(report.node).is_tensor
    if any(is_served_axis(code, size, is_tensor or must_be_whole(code, report.node)) for size in sizes):
        return report
    fix = report.fix
    if fix and fix.safe:
        fix = replace(fix, assumes="this size changes with the input")
    return replace(report, fix=fix, hint=evidence(code, *sizes).hint)
