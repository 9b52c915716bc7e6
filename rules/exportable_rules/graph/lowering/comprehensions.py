"""Turns a comprehension into the loop that it stands for.

y = torch.stack([f(row) for row in x])    ->    items = []
                                                for row in x:
                                                    items.append(f(row))
                                                y = torch.stack(items)
"""

from __future__ import annotations

import ast

from exportable.facts.effects import can_hoist
from exportable.syntax.nodes import blocks, contains, names_in, walk
from exportable_rules.graph._loops import copies, length_varies
from exportable_rules.graph.lowering.draft import Draft, expression_of, mark, original, rewritten, statements_of
from exportable_rules.graph.lowering.variables import assigned


def as_loops(draft: Draft, statements: list[ast.stmt]) -> list[ast.stmt]:
    def change(statement: ast.AST) -> ast.AST | list[ast.stmt]:
        if not isinstance(statement, ast.stmt) or blocks(statement):
            return statement
        loops: list[ast.stmt] = []
        while found := next((node for node in walk(statement) if _must_go(draft, node)), None):
            assert isinstance(found, (ast.ListComp, ast.GeneratorExp))
            match statement:
                case ast.Assign([ast.Name(name)], value) if value is found and name not in names_in(found):
                    return [*loops, *_loop(draft, found, name)]
                # x = [f(row) for row in x]
                case ast.Assign([ast.Name() as target], value) if value is found:
                    return [*loops, *_loop(draft, found, _renamed(draft, target, statements))]
            name = draft.fresh("items")
            loops += _loop(draft, found, name)
            rewritten([statement], lambda node, old=found, name=name: expression_of(name) if node is old else node)  # type: ignore[misc]
        return [*loops, statement]

    return rewritten(statements, change)


def _renamed(draft: Draft, target: ast.Name, statements: list[ast.stmt]) -> str:
    """A new name for a list that takes the name of what it is made from. The statements that read it get that name."""
    store = original(target)
    uses = draft.code.uses(store) if isinstance(store, ast.Name) else []
    if not uses or not all(map(draft.code.definition, uses)):
        raise draft.obstacle(target)
    name = draft.fresh("items")
    for node in walk(*statements):
        if isinstance(node, ast.Name) and original(node) in uses:
            node.id = name
    return name


def _must_go(draft: Draft, node: ast.AST) -> bool:
    code, found = draft.code, original(node)
    if not isinstance(found, (ast.ListComp, ast.GeneratorExp)) or type(node) is not type(found):
        return False
    if found is draft.root:
        return True
    is_inside = contains(draft.root, found) and not copies(code, found)
    return is_inside and can_hoist(code, found) and any(length_varies(code, each.iter) for each in found.generators)


def _loop(draft: Draft, node: ast.ListComp | ast.GeneratorExp, name: str) -> list[ast.stmt]:
    _rename_variables(draft, node)
    body = statements_of("{name}.append({item})", name=name, item=node.elt)
    for clause in reversed(node.generators):
        for test in reversed(clause.ifs):
            body = [ast.If(test, body, [])]
        loop = ast.For(clause.target, clause.iter, body, [], None)
        mark(loop, original=original(node) if clause is node.generators[0] else None)
        body = [loop]
    draft.lists.add(name)
    return [*statements_of("{name} = []", name=name), *body]


def _rename_variables(draft: Draft, node: ast.ListComp | ast.GeneratorExp) -> None:
    """A comprehension's variables are its own, and a loop's would overwrite the function's."""
    outer = set(walk(node.generators[0].iter))
    for name in assigned(clause.target for clause in node.generators):
        if draft.code.bindings(draft.function, name):
            new = draft.fresh(name)
            for part in walk(node):
                if isinstance(part, ast.Name) and part.id == name and part not in outer:
                    part.id = new
