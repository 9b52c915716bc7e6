"""The fix for a comprehension that reads only the shapes of a tensor's rows, as code does that also takes a list."""

from __future__ import annotations

import ast

from exportable.authoring import Code, Fix, Replace, Template, assumed, during_export
from exportable.syntax.nodes import called, last_name, walk

_COUNT_THEIR_ITEMS = ("sum", "len", "tensor", "as_tensor", "stack", "cat", "LongTensor")


def from_first_row(code: Code, node: ast.AST) -> Fix | None:
    """The rows of a tensor are all of one shape, so the first will do for `max(row.shape[0] for row in rows)`."""
    if not isinstance(node, (ast.ListComp, ast.GeneratorExp)) or called(code.parent(node)) in _COUNT_THEIR_ITEMS:
        return None
    match node.generators:
        case [ast.comprehension(ast.Name(row), ast.Name() as rows, [])] if code.value(rows).is_tensor:
            reads = [part for part in walk(node.elt) if isinstance(part, ast.Name) and part.id == row]
            if reads and all(last_name(code.parent(read) or read) in ("shape", "size") for read in reads):
                edit = Replace(rows, "[{rows}[0]]", rows=rows)
                is_tensor = Template("isinstance({rows}, {torch}.Tensor)", rows=rows)
                return assumed(
                    "Read the first row's shape during export",
                    "the number of these shapes does not matter",
                    during_export(edit, is_tensor, scripts=False),
                )
    return None
