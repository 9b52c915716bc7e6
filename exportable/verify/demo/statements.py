"""What a statement of a demo reads and changes, as far as its text shows."""

from __future__ import annotations

import ast
import re

_ONLY_READS = re.compile(r"p?print\w*|log\w*|info|debug|warn\w*|save\w*|dump|write\w*|show|summary|watch|add_graph")
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def reads(statement: ast.AST) -> list[str]:
    """The variables that it takes from outside itself, in the order of the text."""
    own: set[str] = set()
    for node in ast.walk(statement):
        if isinstance(node, ast.For | ast.comprehension):
            own |= _stored(node.target)
        elif isinstance(node, ast.withitem) and node.optional_vars:
            own |= _stored(node.optional_vars)
        elif isinstance(node, ast.arg):
            own.add(node.arg)
        elif isinstance(node, _DEFINITIONS):
            own |= _stored(node)
    names = [node for node in ast.walk(statement) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)]
    names += [n.target for n in ast.walk(statement) if isinstance(n, ast.AugAssign) and isinstance(n.target, ast.Name)]
    names.sort(key=lambda node: (node.lineno, node.col_offset))
    return list(dict.fromkeys(node.id for node in names if node.id not in own))


def binds(statement: ast.stmt) -> set[str]:
    """The variables that it may give a new value."""
    return {statement.name} if isinstance(statement, _DEFINITIONS) else _stored(statement)


def replaces(statement: ast.stmt) -> set[str]:
    """The variables whose earlier value is gone after it, whichever way it runs."""
    if isinstance(statement, ast.Assign):
        return {name for target in statement.targets for name in _stored(target)}
    return binds(statement) if isinstance(statement, (ast.AnnAssign, *_DEFINITIONS)) else set()


def changes(statement: ast.stmt) -> set[str]:
    """The variables that it binds, and those whose object it writes to or hands to a call made for its effect."""
    changed = binds(statement)
    for node in () if isinstance(statement, _DEFINITIONS) else ast.walk(statement):
        if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            changed.add(_root(node, through_calls=True))
        elif isinstance(node, ast.Expr) and isinstance(call := node.value, ast.Call):
            name = getattr(call.func, "attr", None) or getattr(call.func, "id", "")
            if not _ONLY_READS.fullmatch(name):
                changed.update(_root(value) for value in (*call.args, *(keyword.value for keyword in call.keywords)))
                if isinstance(call.func, ast.Attribute):
                    changed.add(_root(call.func, through_calls=True))
        # for layer in model.modules(): layer.fuse()
        elif isinstance(node, ast.For) and any(_stored(node.target) & changes(inner) for inner in node.body):
            changed.update(reads(node.iter))
    return changed - {""}


def _stored(node: ast.AST) -> set[str]:
    return {inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name) and isinstance(inner.ctx, ast.Store)}


def _root(node: ast.expr, *, through_calls: bool = False) -> str:
    """`a` of `a.b[0].c`. Empty where there is no such variable."""
    while isinstance(node, ast.Attribute | ast.Subscript) or (through_calls and isinstance(node, ast.Call)):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else ""
