"""Python's lists of positions."""

import ast

from exportable.facts.code import Code


def counted(code: Code, node: ast.expr) -> ast.Call | None:
    """The `range(...)` that decides how long a sequence is."""
    node = behind_list(code, node)
    if isinstance(node, ast.ListComp) and len(node.generators) == 1:
        node = behind_list(code, node.generators[0].iter)
    return node if isinstance(node, ast.Call) and code.qualified(node.func) == "builtins.range" else None


def behind_list(code: Code, node: ast.expr) -> ast.expr:
    """Behind `list(...)`, and behind a name that nothing changes through a method or an index."""
    if isinstance(node, ast.Name) and (found := code.definition(node)) and isinstance(found.node, ast.Name):
        users = [(use, code.parent(use)) for use in code.uses(found.node)]
        is_plain = not any(
            getattr(user, "value", None) is use or isinstance(user, ast.AugAssign) for use, user in users
        )
        node = found.expression if is_plain and found.expression else node
    if isinstance(node, ast.Call) and len(node.args) == 1 and code.qualified(node.func) == "builtins.list":
        return behind_list(code, node.args[0])
    return node
