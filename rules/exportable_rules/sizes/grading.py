"""When a fix that keeps a size dynamic is safe."""

import ast
from dataclasses import replace

from exportable.authoring import Code, Edit, Fix, assumed, safe
from exportable.facts.sizes.consumers import later_need_for_sizes, takes_dynamic


def keeping_dynamic(code: Code, node: ast.expr, title: str, *edits: Edit, assumes: str | None = None) -> Fix:
    """The fix that keeps a number dynamic: safe where the source shows that all its uses can take that."""
    if assumes is None and not takes_dynamic(code, node):
        assumes = "the code that uses the result can take a dynamic size"
    return (
        unless_sizes_are_needed(code, node, safe(title, *edits)) if assumes is None else assumed(title, assumes, *edits)
    )


def unless_sizes_are_needed(code: Code, node: ast.AST, fix: Fix) -> Fix:
    """A dynamic size hides later sizes from the exporter, even in an export whose axes are all fixed."""
    name = fix.safe and later_need_for_sizes(code, node)
    return replace(fix, assumes=f"the `{name}` after it exports without knowing the size") if name else fix
