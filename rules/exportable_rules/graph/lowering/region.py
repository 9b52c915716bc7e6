"""Chooses the statements that an export replaces: the branch or loop, and all that must change along with it."""

from __future__ import annotations

import ast

from exportable.authoring import Code, Kind
from exportable.facts.effects import can_hoist
from exportable.syntax.nodes import EXITS, FUNCTIONS, contains, end, leaves, names_in, start, walk
from exportable_rules.graph._joins import Obstacle, unsupported
from exportable_rules.graph._loops import split_behind
from exportable_rules.graph.lowering.draft import Root
from exportable_rules.graph.lowering.exits import own_exits
from exportable_rules.graph.lowering.lists import grown_lists, is_empty_list
from exportable_rules.graph.lowering.variables import assigned, live_before

_FLAGS_AND_COUNTS = (Kind.BOOL, Kind.INT, Kind.FLOAT, Kind.NUMBER)
_TIED_TO_THEIR_PLACE = (ast.Global, ast.Nonlocal, ast.Yield, ast.YieldFrom, ast.Await, ast.NamedExpr, ast.Try)


class Region:
    """Neighbouring statements around a root. Raises `Obstacle` where they cannot be copied."""

    def __init__(self, code: Code, root: Root) -> None:
        function = code.function(root)
        if function is None:
            raise Obstacle("it is outside any function")
        if isinstance(root, (ast.ListComp, ast.GeneratorExp)) and not can_hoist(code, root):
            raise unsupported(code, code.statement(root))
        self._code, self._root, self._function = code, root, function
        self.statements = [code.statement(root)]
        self.lists: dict[str, bool] = {}
        """The lists that become tensors, each with whether it is empty where the region starts."""
        while missing := [node for node in self._needed() if not self._holds(node)]:
            self._take_in(missing[0])
        for node in walk(*self.statements):
            if isinstance(node, (*_TIED_TO_THEIR_PLACE, *FUNCTIONS, ast.ClassDef)):
                raise unsupported(code, node)
        self.bound = self._bound()
        """The local variables that have a value where the region starts."""
        self.live = self._live()
        """The variables that may be read after it."""

    def _holds(self, node: ast.AST) -> bool:
        return start(self.statements[0]) <= start(node) and end(node) <= end(self.statements[-1])

    def _take_in(self, node: ast.AST) -> None:
        code = self._code
        for holder in (self.statements[0], *code.ancestors(self.statements[0])):
            if holder is self._function:
                break
            if not isinstance(holder, ast.stmt):
                continue
            block = [*code.before(holder), holder, *code.after(holder)]
            if any(contains(each, node) for each in block):
                taken = [at for at, each in enumerate(block) if contains(each, node) or self._overlaps(each)]
                self.statements = block[min(taken) : max(taken) + 1]
                return
        raise unsupported(code, node)

    def _overlaps(self, statement: ast.stmt) -> bool:
        return self._holds(statement) or contains(statement, self.statements[0])

    def _needed(self) -> list[ast.AST]:
        return [*self._pieces(), *self._reach_of_exits(), *self._tests_of_flags(), *self._uses_of_lists()]

    def _pieces(self) -> list[ast.AST]:
        """The statement that splits a tensor for the root. It fixes the number of pieces too."""
        headers = [self._root] if isinstance(self._root, ast.For) else getattr(self._root, "generators", [])
        names = [name for header in headers for name in walk(header.iter) if isinstance(name, ast.Name)]
        return [self._code.statement(call) for name in names if (call := split_behind(self._code, name))]

    def _reach_of_exits(self) -> list[ast.AST]:
        """An exit skips code, which becomes the other arm of a branch."""
        exits = own_exits(self.statements)
        loops = [each for each in self._code.ancestors(self.statements[0]) if isinstance(each, (ast.For, ast.While))]
        if any(not isinstance(each, ast.Return) for each in exits):
            return [loops[0]]
        if exits and not leaves(self.statements):
            following = self._code.after(self.statements[-1])
            return [following[-1] if following and not loops and leaves(following) else self._function.body[-1]]
        return []

    def _tests_of_flags(self) -> list[ast.AST]:
        """A flag or a count that the root sets is only known in the graph, and so is each later test of it."""
        code, names = self._code, set(assigned([self._root]))
        later = [node for node in walk(self._function) if isinstance(node, (ast.If, ast.IfExp, ast.While, ast.For))]
        found: list[ast.AST] = []
        for node in (node for node in later if start(node) > end(self._root) and code.may_run(node)):
            head = node.iter if isinstance(node, ast.For) else node.test
            reads = [part for part in walk(head) if isinstance(part, ast.Name) and part.id in names]
            if any(code.value(part).kind in _FLAGS_AND_COUNTS and self._is_set_by_root(part) for part in reads):
                found.append(node)
        return found

    def _is_set_by_root(self, name: ast.Name) -> bool:
        return any(contains(self._root, each.node) for each in self._code.definitions(name))

    def _uses_of_lists(self) -> list[ast.AST]:
        code = self._code
        found: list[ast.AST] = []
        for name in self._lists_to_change():
            made = [each for each in code.definitions(name) if not isinstance(code.parent(each.node), ast.AugAssign)]
            if len(made) != 1 or not isinstance(made[0].node, ast.Name) or made[0].expression is None:
                raise Obstacle(f"`{name.id}` is not a list that this function makes once")
            stores = [each.node for each in code.bindings(self._function, name.id) if each.kind == "augment"]
            found += [
                use for store in (made[0].node, *stores) if isinstance(store, ast.Name) for use in code.uses(store)
            ]
            if not is_empty_list(made[0].expression):
                found.append(made[0].node)
            elif not self._holds(made[0].node):
                # The list must be empty each time that the region starts.
                around = [each for each in code.ancestors(self.statements[0]) if isinstance(each, (ast.For, ast.While))]
                found += [loop for loop in around if not contains(loop, made[0].node)]
            self.lists[name.id] = not self._holds(made[0].node)
        match code.statement(self._root):
            case ast.Assign([ast.Name() as name], value) if value is self._root and not isinstance(value, ast.IfExp):
                found += code.uses(name)
        return found

    def _lists_to_change(self) -> list[ast.Name]:
        """Those that outlive a subgraph which extends them."""
        subgraphs: list[ast.stmt] = [self._code.statement(self._root)]
        names = set(self.lists) | set(assigned(subgraphs))
        has_exit = any(isinstance(node, EXITS) for node in walk(self._root))
        for loop in (node for node in walk(*self.statements) if isinstance(node, (ast.For, ast.While))):
            follows = isinstance(loop, ast.For) and start(loop) > end(self._root) and names & names_in(loop.iter)
            if follows or (has_exit and contains(loop, self._root)):
                subgraphs.append(loop)
        found = []
        for subgraph in subgraphs:
            for name in grown_lists(self._code, subgraph):
                made = [each.node for each in self._code.definitions(name) if each.kind != "augment"]
                if not all(contains(subgraph, node) for node in made):
                    found.append(name)
        return found

    def _bound(self) -> set[str]:
        code, first = self._code, self.statements[0]
        bound = set()
        for name in names_in(*self.statements):
            for each in code.definitions_at(name, first):
                is_outer = code.function(each.node) is not self._function
                if (
                    each.kind == "parameter"
                    or is_outer
                    or (start(each.node) < start(first) and code.may_run(each.node))
                ):
                    bound.add(name)
        return bound

    def _live(self) -> set[str]:
        code, last = self._code, self.statements[-1]
        holders = [each for each in (last, *code.ancestors(last)) if isinstance(each, ast.stmt)]
        live: set[str] = set()
        for holder in reversed(holders[: holders.index(self._function)]):
            live = live_before(code.after(holder), live)
            if holder is not last and isinstance(holder, (ast.For, ast.While)):
                live |= live_before([holder], live)
        return live
