"""Which variables some statements read, set and change in place. It works on the copy as on the original."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence

from exportable.facts.checks import looks_like_a_message
from exportable.facts.effects import mutates
from exportable.syntax.nodes import COMPREHENSIONS, EXITS, blocks, called, children, is_store, statements, walk

_VIEWS = ("view", "narrow", "select", "transpose", "permute", "unsqueeze", "squeeze", "flatten", "reshape")


def read(node: ast.AST) -> list[str]:
    """The names that a node reads from outside itself, in order."""
    if isinstance(node, ast.Name):
        return [] if is_store(node) else [node.id]
    names = [name for child in children(node) for name in read(child)]
    if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
        return [node.target.id, *names]
    if isinstance(node, COMPREHENSIONS):
        own = assigned(clause.target for clause in node.generators)
        return [*read(node.generators[0].iter), *(name for name in names if name not in own)]
    if isinstance(node, ast.Lambda):
        own = [part.arg for part in walk(node.args) if isinstance(part, ast.arg)]
        return [name for name in names if name not in own]
    return names


def assigned(nodes: Iterable[ast.AST]) -> list[str]:
    """The names that the nodes may bind, in order."""
    names = []
    for node in nodes:
        if isinstance(node, ast.Name) and is_store(node):
            names.append(node.id)
        elif not isinstance(node, COMPREHENSIONS):
            names += assigned(children(node))
    return list(dict.fromkeys(names))


def live_before(block: Sequence[ast.stmt], live: set[str]) -> set[str]:
    """The names whose values at the start of a block may be read, where those in `live` are read after it."""
    for statement in reversed(block):
        if isinstance(statement, ast.If):
            live = live_before(statement.body, live) | live_before(statement.orelse, live) | set(read(statement.test))
        elif isinstance(statement, ast.For):
            inside = live_before(statement.body, set()) - set(assigned([statement.target]))
            live = live | live_before(statement.orelse, live) | inside | set(read(statement.iter))
        elif isinstance(statement, ast.While):
            live = live | live_before(statement.body, set()) | set(read(statement.test))
        elif isinstance(statement, ast.With):
            live = live_before(statement.body, live) | {name for item in statement.items for name in read(item)}
        elif isinstance(statement, (ast.Return, ast.Raise)):
            live = set(read(statement))
        elif blocks(statement) or isinstance(statement, EXITS):
            live = live | set(read(statement))
        else:
            live = live - set(assigned([statement])) | set(read(statement))
    return live


def base(node: ast.expr) -> ast.expr:
    """The `x` of `x[i].view(-1)[:2]`."""
    while isinstance(node, ast.Subscript) or called(node) in _VIEWS:
        inner = node.value if isinstance(node, ast.Subscript) else getattr(getattr(node, "func", None), "value", None)
        if inner is None:
            break
        node = inner
    return node


def written(block: Sequence[ast.stmt]) -> list[ast.expr]:
    """What the statements change in place: names, and attributes that outlive the call."""
    targets: list[ast.expr] = []
    for node in walk(*block):
        match node:
            case ast.Subscript(ctx=ast.Store()) | ast.Attribute(ctx=ast.Store()):
                targets.append(base(node))
            case ast.AugAssign(target=ast.Name() as name):
                targets.append(name)
            case ast.Call(func=ast.Attribute(owner, method)) if mutates(method) and method != "sort":
                targets.append(base(owner))
            case ast.Expr(ast.Call(args=arguments)) if not looks_like_a_message(node):
                # A function whose result nobody wants is called for what it does to its arguments.
                if not mutates(called(node.value)):
                    targets += [each for each in map(base, arguments) if isinstance(each, ast.Name)]
    return targets


def changed(block: Sequence[ast.stmt]) -> list[str]:
    """The variables that the statements may set, or change in place, directly or through a view."""
    in_place = [target.id for target in written(block) if isinstance(target, ast.Name)]
    for statement in reversed(list(statements(block))):
        match statement:
            case ast.Assign([ast.Name(view)], value) if view in in_place and isinstance(owner := base(value), ast.Name):
                if owner is not value:
                    in_place.append(owner.id)
    return list(dict.fromkeys([*assigned(block), *in_place]))
