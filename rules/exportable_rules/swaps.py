"""Putting a helper in the place of a library's function or layer. Shared by the rules about operators."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace

from exportable.authoring import Edit, Fix, Helper, Replace, Report, assumed, safe
from exportable.facts.code import Code
from exportable.syntax.nodes import FUNCTIONS, last_name, walk

LAYER_PLACES = (ast.Call, ast.ClassDef, ast.Dict, ast.arguments)
"""The nodes that `layer_references` looks into."""


def swap(reference: ast.expr, helper: Helper) -> Edit:
    return Replace(reference, "{helper}", helper=helper)


def runs(call: ast.Call, code: Code) -> bool:
    """Whether an export may make this call."""
    return not code.watched or code.ran(call) or code.scripted(call)


def fix_if_needed(code: Code, title: str, needed_when: str, edit: Edit) -> Fix:
    """Only a run tells the exporter and the opset. Without one, the rewrite may not be needed at all."""
    return safe(title, edit) if code.watched else assumed(title, needed_when, edit)


def layer_references(node: ast.AST, code: Code) -> Iterator[tuple[ast.expr, str]]:
    """Each name from outside the project by which this node builds layers, or inherits a `forward`."""
    references: list[ast.expr | None] = []
    if isinstance(node, ast.Call):
        seen = code.seen(node)
        if not code.watched or (seen and seen.called_with) or code.reached(node):
            references.append(node.func)
        references += [keyword.value for keyword in node.keywords]
        references += node.args[:1] if last_name(node.func) == "partial" else []
    elif isinstance(node, ast.ClassDef):
        forward = next((item for item in node.body if isinstance(item, FUNCTIONS) and item.name == "forward"), None)
        if forward is None or any(last_name(part) == "forward" for part in walk(forward)):
            references += node.bases
    elif isinstance(node, ast.Dict):
        references += node.values
    elif isinstance(node, ast.arguments):
        references += [*node.defaults, *node.kw_defaults]
    for reference in references:
        if reference and (name := code.qualified(reference)):
            yield reference, name


def layer_report(report: Report, layer: str, code: Code) -> Report:
    """The report of a fix that builds a subclass, held back where the project could tell the difference."""
    name = layer.rpartition(".")[2]
    for path, content in code.session.project.contents.items():
        if name.encode() in content and path in code.names.summaries:
            other = code.session.code(path)
            if (test := _exact_type_test(other, name)) is not None:
                advice = (
                    f"The fix builds a subclass, which {path.name}:{test.lineno} would miss. Use `isinstance` there."
                )
                return replace(report, fix=None, advice=advice)
    return report


def _exact_type_test(code: Code, name: str) -> ast.expr | None:
    """Where a class, or its name, is compared or is a key."""
    operands: list[ast.expr]
    for node in walk(code.module):
        if isinstance(node, ast.Compare):
            sides = [node.left, *node.comparators]
            operands = [item for side in sides for item in getattr(side, "elts", [side])]
        elif isinstance(node, ast.Dict):
            operands = [key for key in node.keys if key and not isinstance(key, ast.Constant)]
        else:
            continue
        for operand in operands:
            if isinstance(operand, ast.Constant) and operand.value == name and ".__name__" in code.source.text:
                return operand
            if (code.qualified(operand) or "").endswith(f".{name}"):
                return operand
    return None
