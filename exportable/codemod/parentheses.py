"""Whether an expression needs parentheses in its new place. The parser decides, so no precedence table can be wrong."""

from __future__ import annotations

import ast
import warnings

from exportable.facts.tree import Tree


def _structure(text: str) -> str | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(text)
    except SyntaxError:
        return None
    for node in reversed(list(ast.walk(tree))):
        if isinstance(node, ast.BoolOp):  # `a or (b or c)` means `a or b or c`
            alike = [isinstance(part, ast.BoolOp) and part.op is node.op for part in node.values]
            groups = [vars(part)["values"] if same else [part] for part, same in zip(node.values, alike, strict=True)]
            node.values = [part for group in groups for part in group]
    return ast.dump(tree)


def needed_between(before: str, text: str, after: str) -> bool:
    if text.isidentifier():
        return False
    wrapped = _structure(f"{before}({text}){after}")
    # A slice or a starred item cannot be wrapped at all.
    return wrapped is not None and wrapped != _structure(before + text + after)


def needed_in_place_of(tree: Tree, node: ast.expr, text: str) -> bool:
    outermost: ast.AST = node
    for holder in tree.ancestors(node):
        if isinstance(holder, ast.stmt):
            break
        if isinstance(holder, ast.expr):
            outermost = holder
    source = tree.source
    statement = tree.statement(node)
    first, stop = source.span(node)
    if not hasattr(statement, "body"):
        around = source.span(statement)
        return needed_between(source.text[around[0] : first], text, source.text[stop : around[1]])
    around = source.span(outermost)
    before, after = source.text[around[0] : first], source.text[stop : around[1]]
    if needed_between(f"({before}", text, f"{after})"):
        return True
    # In a header the brackets around the whole may be missing, unless it already spans lines.
    bracketed = "\n" in before + after or "\r" in before + after
    return not bracketed and needed_between(f"if {before}", text, f"{after}: pass")
