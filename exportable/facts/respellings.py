"""The other spellings that a run has found for an operation that the exporter trips over."""

import ast

from exportable.facts.code import Code
from exportable.syntax.nodes import walk
from exportable.worker.protocol.respellings import Respelling as Respelling


def respellings_of(code: Code, node: ast.expr | ast.stmt) -> list[tuple[Respelling, list[ast.expr]]]:
    """The better ones first, each with the nodes of its operands."""
    found = []
    for one in code.run.respellings:
        if one.is_statement == isinstance(node, ast.stmt) and _squeezed(one.code) == _squeezed(code.text(node)):
            parts = {_squeezed(code.text(part)): part for part in walk(node) if isinstance(part, ast.expr)}
            if all(_squeezed(text) in parts for text in one.operands):
                found.append((one, [parts[_squeezed(text)] for text in one.operands]))
    return found


def _squeezed(text: str) -> str:
    """The same for code that has only been indented or wrapped anew."""
    return "".join(text.split())
