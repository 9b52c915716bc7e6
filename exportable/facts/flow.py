"""Which assignment a local name's value comes from, and where that value goes."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from exportable.facts.tree import Tree
from exportable.syntax.nodes import (
    COMPREHENSIONS,
    EXITS,
    FUNCTIONS,
    Function,
    blocks,
    contains,
    end,
    imported,
    same,
    start,
    walk,
)
from exportable.syntax.source import Source

_LOOPS = (ast.For, ast.AsyncFor, ast.While)


@dataclass(slots=True, eq=False)
class Definition:
    """One place that binds a local name."""

    kind: Literal["parameter", "assign", "augment", "loop", "import", "other"]
    node: ast.AST
    """The `ast.Name` that is stored to, the `ast.arg`, or the statement."""
    value: ast.expr | None = None
    """What is assigned or added, or what a loop runs over."""
    position: tuple[int, ...] = ()
    """Where in `value` the name is unpacked from: `(2,)` for the `h` of `b, c, h, w = x.shape`."""
    count: int | None = None
    """How many names the innermost unpacking has, if it has no star."""

    @property
    def expression(self) -> ast.expr | None:
        """The expression that the name then equals, if there is one."""
        return self.value if self.kind == "assign" and not self.position else None


class Scope:
    """The names of one function."""

    def __init__(self, tree: Tree, function: Function) -> None:
        self.reads: dict[str, list[ast.Name]] = {}
        """Nested functions' reads too."""
        self.shared: set[str] = set()
        """Named by `global` or `nonlocal`, so that other code may rebind them."""
        self.stores: list[ast.Attribute | ast.Subscript] = []
        self.uses: dict[str, dict[ast.AST, list[ast.Name]]] = {}
        """What `Flow.uses` has worked out: by name and store."""
        self.parents_of_reads: dict[str, list[tuple[ast.Name, ast.AST | None]]] = {}
        self.plain_variables: dict[str, bool] = {}
        """What `Links` has worked out: whether a name is never an import or an alias."""
        binders: list[Any] = []
        members: list[Any] = tree.members(function)
        for node in members[1:]:
            if (kind := type(node)) not in _OF_INTEREST:
                continue
            if kind is ast.Name and type(node.ctx) is ast.Load:
                self.reads.setdefault(node.id, []).append(node)
            elif kind is ast.Attribute or kind is ast.Subscript:
                if type(node.ctx) is ast.Store:
                    self.stores.append(node)
            elif kind in _BINDERS:
                binders.append(node)
            else:
                self.shared.update(node.names)
        self.binders: dict[str, list[ast.AST]] = {}
        """By name, the nodes that bind it, in the function's comprehensions and lambdas too."""
        nested = not set(map(type, binders)).isdisjoint(_SCOPES)
        for node in binders:
            if type(node) is ast.Name and not nested:
                self.binders.setdefault(node.id, []).append(node)
            elif not nested or _scope_of(tree, node) is function:
                for name in _names_bound_by(node):
                    self.binders.setdefault(name, []).append(node)
        self._bindings: dict[str, list[Definition]] = {}

    def bindings(self, tree: Tree, name: str) -> list[Definition]:
        if name not in self._bindings:
            found = [_definition(tree, node) for node in self.binders.get(name, ())]
            self._bindings[name] = [definition for definition in found if definition]
        return self._bindings[name]


_SCOPES = (*FUNCTIONS, ast.ClassDef)
_BINDERS = {
    *(ast.Name, ast.arg, ast.Import, ast.ImportFrom, ast.ClassDef, *FUNCTIONS),
    *(ast.ExceptHandler, ast.MatchAs, ast.MatchStar, ast.MatchMapping),
}
_OF_INTEREST = {*_BINDERS, ast.Attribute, ast.Subscript, ast.Global, ast.Nonlocal}


def _scope_of(tree: Tree, node: ast.AST) -> ast.AST | None:
    return next((parent for parent in tree.ancestors(node) if isinstance(parent, _SCOPES)), None)


def _names_bound_by(node: ast.AST) -> Sequence[str]:
    if isinstance(node, ast.Name):
        return (node.id,)
    if isinstance(node, (ast.Import, ast.ImportFrom)):
        return [name for name, _ in imported(node)]
    name = getattr(node, "arg", None) or getattr(node, "name", None) or getattr(node, "rest", None)
    return (name,) if name else ()


def _definition(tree: Tree, node: ast.AST) -> Definition | None:
    """The definition that a node makes, or None if it binds nothing in the function itself."""
    if isinstance(node, ast.Name):
        definition, holder = stored(tree, node)
        declared_only = isinstance(holder, ast.AnnAssign) and holder.value is None
        return None if declared_only or isinstance(holder, ast.comprehension) else definition
    if isinstance(node, ast.arg):
        return None if isinstance(tree.parent(tree.parent(node) or node), ast.Lambda) else Definition("parameter", node)
    return Definition("import" if isinstance(node, (ast.Import, ast.ImportFrom)) else "other", node)


def stored(tree: Tree, target: ast.expr) -> tuple[Definition, ast.AST | None]:
    """What an assignment target receives, and the statement or clause that does it."""
    position: tuple[int, ...] = ()
    count, starred = None, False
    part: ast.AST = target
    while isinstance(holder := tree.parent(part), (ast.Tuple, ast.List, ast.Starred)):
        if isinstance(holder, ast.Starred):
            starred = True
        else:
            index = next(i for i, element in enumerate(holder.elts) if element is part)
            stars = [i for i, element in enumerate(holder.elts) if isinstance(element, ast.Starred)]
            if not position and not stars:
                count = len(holder.elts)
            position = (index - len(holder.elts) if stars and index > stars[0] else index, *position)
        part = holder
    if starred:
        return Definition("other", target), holder
    if isinstance(holder, (ast.Assign, ast.AnnAssign, ast.NamedExpr)):
        value = holder.value
        while (
            position and isinstance(value, (ast.Tuple, ast.List)) and -len(value.elts) <= position[0] < len(value.elts)
        ):
            if any(isinstance(element, ast.Starred) for element in value.elts):
                break
            value, position = value.elts[position[0]], position[1:]
        return Definition("assign", target, value, position, count if position else None), holder
    if isinstance(holder, ast.AugAssign):
        return Definition("augment", target, holder.value), holder
    if isinstance(holder, (ast.For, ast.comprehension)):
        return Definition("loop", target, holder.iter, position, count), holder
    return Definition("other", target), holder


class Flow(Tree):
    """Reaching definitions, found on demand by reading the function backwards. It errs towards more."""

    def __init__(self, source: Source, places: Mapping[str, Sequence[int]] | None = None) -> None:
        super().__init__(source, places)
        self._scopes: dict[Function, Scope] = self._kept("scopes")
        self._reaching: dict[ast.Name, list[Definition]] = self._kept("reaching")
        self._inside: dict[tuple[Definition, ast.stmt], list[Definition]] = self._kept("inside")
        self._clause_variables: dict[ast.AST, Definition] = self._kept("clause variables")

    def scope(self, function: Function) -> Scope:
        if (scope := self._scopes.get(function)) is None:
            scope = self._scopes[function] = Scope(self, function)
        return scope

    def bindings(self, function: Function, name: str) -> list[Definition]:
        """Every binding of a name in a function."""
        return self.scope(function).bindings(self, name)

    def reads(self, function: Function, name: str) -> list[tuple[ast.Name, ast.AST | None]]:
        """Every read of a name in a function, with the node that holds it."""
        scope = self.scope(function)
        if name not in scope.parents_of_reads:
            scope.parents_of_reads[name] = [(read, self.parent(read)) for read in scope.reads.get(name, ())]
        return scope.parents_of_reads[name]

    def definitions(self, name: ast.Name) -> list[Definition]:
        """Every binding that a read may see. Empty for a module-level or built-in name."""
        if (found := self._reaching.get(name)) is None:
            found = self._reaching[name] = self.definitions_at(name.id, name)
        return found

    def definitions_at(self, name: str, place: ast.AST) -> list[Definition]:
        """The bindings that a name would have if it were read at an expression, or just before a statement."""
        function = self.function(place)
        if function and self.function(function) is None:
            # Most names are not local, or are bound just once.
            scope = self.scope(function)
            binders = scope.binders.get(name, ())
            if not binders:
                return []
            is_in_body = getattr(place, "lineno", 0) > function.body[0].lineno
            if len(binders) == 1 and is_in_body and name not in scope.shared and (only := scope.bindings(self, name)):
                return only
        later = False
        child = place
        for holder in self.ancestors(place):
            if isinstance(holder, COMPREHENSIONS):
                if found := self._clause_variable(name, holder, place):
                    return [found]
            elif isinstance(holder, ast.Lambda):
                later = True
                for arg in walk(holder.args):
                    if isinstance(arg, ast.arg) and arg.arg == name:
                        return [Definition("other", arg)]
            elif isinstance(holder, FUNCTIONS) and isinstance(child, ast.stmt):
                if bindings := self.bindings(holder, name):
                    if name in self.scope(holder).shared:
                        return [*bindings, Definition("other", holder)]
                    if later or len(bindings) == 1:
                        return bindings
                    return self._read_backwards(bindings, place, holder) or bindings
                later = True
            child = holder
        return []

    def _clause_variable(self, name: str, comprehension: ast.AST, place: ast.AST) -> Definition | None:
        clauses: list[ast.comprehension] = getattr(comprehension, "generators")  # noqa: B009
        visible = next((i for i, clause in enumerate(clauses) if contains(clause.iter, place)), len(clauses))
        for clause in reversed(clauses[:visible]):
            for target in walk(clause.target):
                if isinstance(target, ast.Name) and target.id == name:
                    return self._clause_variables.setdefault(target, stored(self, target)[0])
        return None

    def _read_backwards(self, bindings: list[Definition], place: ast.AST, function: Function) -> list[Definition]:
        statement = self.statement(place)
        found = [b for b in self._within(bindings, statement) if self._is_walrus(b) and end(b.node) <= start(place)]
        if isinstance(statement, ast.While) and place is not statement:
            found += self._within(bindings, statement)
        while statement is not function:
            if self._block_binds(self.before(statement), bindings, found):
                break
            holder = self.statement(self.parent(statement) or function)
            if holder is function:
                found += [binding for binding in bindings if binding.kind == "parameter"]
            elif isinstance(holder, ast.Try) and statement in holder.body:
                pass
            else:
                header = self._in_header(bindings, holder)
                found += header
                in_body = statement in getattr(holder, "body", ())
                if in_body and not isinstance(holder, ast.If) and any(not self._is_walrus(b) for b in header):
                    break
                if not isinstance(holder, (ast.If, ast.With)):
                    found += self._within(bindings, holder)
            statement = holder
        return list(dict.fromkeys(found))

    def _block_binds(self, block: Sequence[ast.stmt], bindings: list[Definition], found: list[Definition]) -> bool:
        """Add the bindings that reach the end of a block. Returns whether no earlier one can."""
        for statement in reversed(block):
            if type(statement) in EXITS:
                return True
            if not (inside := self._within(bindings, statement)):
                continue
            if isinstance(statement, ast.If):
                arms = [self._block_binds(arm, bindings, found) for arm in (statement.body, statement.orelse)]
                if all(arms):
                    return True
                found += self._in_header(bindings, statement)
            elif isinstance(statement, ast.With) and "suppress" not in self.text(statement.items[0].context_expr):
                if self._block_binds(statement.body, bindings, found):
                    return True
                found += self._in_header(bindings, statement)
            else:
                found += inside
                is_simple = isinstance(statement, (*FUNCTIONS, ast.ClassDef)) or not blocks(statement)
                if is_simple and not all(map(self._is_walrus, inside)):
                    return True
        return False

    def _within(self, bindings: list[Definition], statement: ast.stmt) -> list[Definition]:
        """The bindings of a name that lie inside a statement."""
        if (found := self._inside.get((bindings[0], statement))) is None:
            first, last = statement.lineno, statement.end_lineno or 0
            near = [b for b in bindings if first <= b.node.lineno <= last]  # type: ignore[attr-defined]
            found = self._inside[bindings[0], statement] = near and [b for b in near if contains(statement, b.node)]
        return found

    def _in_header(self, bindings: list[Definition], statement: ast.stmt) -> list[Definition]:
        body = start(blocks(statement)[0][0])
        return [binding for binding in self._within(bindings, statement) if start(binding.node) < body]

    def _is_walrus(self, binding: Definition) -> bool:
        return isinstance(self.parent(binding.node), ast.NamedExpr)

    def definition(self, name: ast.AST) -> Definition | None:
        """The only binding that a read can see."""
        found = self.definitions(name) if isinstance(name, ast.Name) else []
        return found[0] if len(found) == 1 else None

    def origin(self, node: ast.expr) -> ast.expr:
        """The expression behind a name that has one plain assignment, followed as far as that goes.

        The names in it are those of the place where it stands: see `unchanged`.
        """
        seen = {node}
        while (found := self.definition(node)) and found.expression and found.expression not in seen:
            seen.add(node := found.expression)
        return node

    def uses(self, target: ast.Name | ast.arg) -> list[ast.Name]:
        """The reads that may see what is stored to `target`, in source order. `x += 1` counts as one."""
        function = self.function(target)
        if function is None:
            return []
        name = target.id if isinstance(target, ast.Name) else target.arg
        scope = self.scope(function)
        if name not in scope.uses:
            augmented = [b.node for b in self.bindings(function, name) if b.kind == "augment"]
            reads = [*scope.reads.get(name, ()), *(node for node in augmented if isinstance(node, ast.Name))]
            by_store = scope.uses[name] = {}
            for read in sorted(reads, key=start):
                for store in {definition.node for definition in self.definitions(read)}:
                    by_store.setdefault(store, []).append(read)
        return list(scope.uses[name].get(target, ()))

    def unchanged(self, expression: ast.expr, place: ast.AST) -> bool:
        """Whether no name in an expression is bound again on the way from there to a later place."""
        function = self.function(expression)
        if function is None or function is not self.function(place):
            return False
        around = set(self.ancestors(expression))
        loops = [node for node in (place, *self.ancestors(place)) if isinstance(node, _LOOPS) and node not in around]
        own = self.statement(expression)
        for name in walk(expression):
            if isinstance(name, (ast.Attribute, ast.Subscript)) and self._is_stored_between(name, own, place, loops):
                return False
            if not isinstance(name, ast.Name):
                continue
            if any(contains(expression, d.node) for d in self.definitions(name)):
                continue
            if set(self.definitions(name)) != set(self.definitions_at(name.id, place)):
                return False
            # In a loop the same bindings can reach both places, and still run between them.
            for binding in self.bindings(function, name.id):
                if binding not in self.definitions(name) or binding.kind == "parameter":
                    continue
                between = start(own) <= start(binding.node) < start(self.statement(place))
                if between or any(contains(loop, binding.node) for loop in loops if loop is not place):
                    return False
        return True

    def _is_stored_between(self, part: ast.expr, first: ast.stmt, place: ast.AST, loops: Sequence[ast.AST]) -> bool:
        """Whether an attribute, or an item of the same container, is assigned on the way."""
        function = self.function(part)
        for store in self.scope(function).stores if function else ():
            if start(first) <= start(store) < start(self.statement(place)) or any(
                contains(loop, store) for loop in loops
            ):
                both_items = isinstance(store, ast.Subscript) and isinstance(part, ast.Subscript)
                is_whole_item = both_items and not isinstance(getattr(store, "slice", None), (ast.Tuple, ast.Slice))
                if (
                    same(store.value, getattr(part, "value", part))
                    if is_whole_item
                    else not both_items and same(store, part)
                ):
                    return True
        return False

    def dominators(self, node: ast.AST) -> list[ast.stmt]:
        """The statements that have always run, in this call, when a node is reached; nearest first."""
        found: list[ast.stmt] = []
        for holder in (node, *self.ancestors(node)):
            if isinstance(holder, (*FUNCTIONS, ast.Lambda)):
                break
            if isinstance(holder, ast.stmt):
                found += reversed(self.before(holder))
        return found
