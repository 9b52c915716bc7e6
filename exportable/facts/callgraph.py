"""Who calls a function, what a call runs, and who stores an attribute."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from exportable.facts.links import Files
from exportable.facts.values import Valued
from exportable.index.names import Symbol
from exportable.index.summary import REGISTERS
from exportable.syntax.nodes import FUNCTIONS, Function, bind, calls_in, dotted, last_name, parameters, statements
from exportable.syntax.source import Source

if TYPE_CHECKING:
    from typing_extensions import Self

_MAX_CALLEES = 6
_MAX_RELATIVES = 16


class CallGraph(Valued):
    def __init__(self, source: Source, session: Files[Any]) -> None:
        super().__init__(source, session)
        self._stores: dict[ast.ClassDef, dict[str, list[ast.Attribute | ast.Call]]] = self._kept("stores")
        self._calls: dict[ast.AST, dict[str | None, list[ast.Call]]] = self._kept("calls")

    def _classes_of_instance(self, node: ast.expr) -> list[Symbol]:
        if self.is_self(node):
            return list(filter(None, [self.class_of(node)]))
        built = self.value(node).built
        return list(filter(None, (each.code.class_of(each.call.func) for each in built)))

    def callees(self, call: ast.Call) -> list[tuple[Self, Function]]:
        """The project functions that a call may run. A module's `forward` is not looked for."""
        callee = call.func
        symbols: list[Symbol | None] = []
        if isinstance(callee, ast.Name) and (local := self.definition(callee)) and isinstance(local.node, FUNCTIONS):
            return [(self, local.node)]
        if isinstance(found := self.meaning(callee), Symbol):
            symbols = [self.names.method(found, "__init__") if self.names.is_class(found) else found]
        elif isinstance(callee, ast.Attribute):
            if isinstance(callee.value, ast.Call) and dotted(callee.value.func) == "super":
                owner = self.owner(call)
                symbols = [self.names.method(self.symbol(owner), callee.attr, inherited=True)] if owner else []
            else:
                for cls in self._classes_of_instance(callee.value):
                    symbols += self.names.overrides(cls, callee.attr)
        definitions = [pair for symbol in symbols[:_MAX_CALLEES] for pair in self.lookup(symbol)]
        return [(other, function) for other, function in definitions if isinstance(function, FUNCTIONS)]

    def call_sites(self, function: Function, catching: bool = False) -> Iterator[tuple[Self, ast.Call]]:
        """Calls of a function from code that a model reaches: a few at most, and never known to be all.

        With `catching`, the calls that a handler may be around.
        """
        symbol = self.symbol(function)
        name = symbol.name.split(".")[-2] if function.name == "__init__" and "." in symbol.name else function.name
        places: list[tuple[Self, Function | ast.ClassDef]]
        if outer := self.function(function):
            places = [(self, outer)]
        else:
            known = self.session.project.index.callers
            callers = known.that_may_catch(symbol) if catching else known.sample(symbol)
            places = [place for caller in callers for place in self.lookup(caller)]
        for other, caller in places:
            for call in other._calls_in(caller).get(name, ()):
                yield other, call

    def layer_calls(self, cls: ast.ClassDef) -> Iterator[tuple[Self, ast.Call]]:
        """Calls of a module, or of a container that it was built in, by a few of the classes that build it."""
        symbol = self.symbol(cls)
        family = (symbol, *self.names.subclasses.get(symbol, ()))
        users = self.session.project.index.callers.users(symbol)
        for holder in list(dict.fromkeys(self.names.owner(user) or user for user in users))[:_MAX_CALLEES]:
            for other, definition in self.lookup(holder):
                for call in calls_in(definition):
                    built = other.value(call.func).built
                    if any(each.code.class_of(c.func) in family for each in built for c in calls_in(each.call)):
                        yield other, call

    @property
    def has_handlers(self) -> bool:
        """Whether any function that a model reaches has one."""
        return bool(self.session.project.index.callers.reached_handlers)

    def handlers_around(self, cls: ast.ClassDef) -> list[tuple[Self, Function | ast.ClassDef]]:
        """The functions that have a handler, and may run a module from within it."""
        functions = self.session.project.index.callers.catching_around(self.symbol(cls))
        return [place for function in functions for place in self.lookup(function)]

    def _calls_in(self, holder: ast.AST) -> dict[str | None, list[ast.Call]]:
        if holder not in self._calls:
            calls = self._calls[holder] = {}
            for node in self.members(holder):
                if type(node) is ast.Call:
                    calls.setdefault(last_name(node.func), []).append(node)
        return self._calls[holder]

    def passed(self, function: Function, parameter: str) -> Iterator[tuple[Self, ast.expr]]:
        """What `call_sites` pass for a parameter."""
        names = list(parameters(function.args))
        for other, call in self.call_sites(function):
            bound = bind(call, names[1:] if names[0] in ("self", "cls") else names)
            if bound and parameter in bound:
                yield other, bound[parameter]

    def attribute_stores(self, attribute: ast.Attribute) -> list[tuple[Self, ast.Attribute | ast.Call]]:
        """Each `self.name = ...` target or `register_buffer("name", ...)` call behind an instance's attribute."""
        return self._stores_in(self._storing_classes(attribute), attribute.attr)

    def attribute_stores_of(self, cls: ast.ClassDef, name: str) -> list[tuple[Self, ast.Attribute | ast.Call]]:
        """The same, for an attribute of a class's instances."""
        return self._stores_in(self.names.storers(self.symbol(cls), name), name)

    def _stores_in(self, classes: list[Symbol], name: str) -> list[tuple[Self, ast.Attribute | ast.Call]]:
        return [
            (other, store)
            for cls in classes
            for other, definition in self.lookup(cls)
            if isinstance(definition, ast.ClassDef)
            for store in other._stores_of(definition).get(name, ())
        ]

    def is_set_when_built(self, node: ast.AST) -> bool:
        """Whether this is a `self.name` that only constructors store, and no model runs them. Asking takes no value."""
        if not (isinstance(node, ast.Attribute) and self.is_self(node.value)) or self.is_widely_stored(node):
            return False
        reached = self.session.project.index.reach.callers
        return all(
            Symbol(cls.path, f"{cls.name}.__init__") not in reached
            and node.attr not in self.names.summaries[cls.path]["changed"].get(cls.name, "").split()
            for cls in self._storing_classes(node)
        )

    def is_part_of_model(self, node: ast.expr, depth: int = 0) -> bool:
        """Whether this is what a model's constructor stored, such as a list of layers, or a slice or a name of that."""
        if isinstance(node, ast.Attribute):
            return self.is_set_when_built(node) and self.is_model(node.value)
        if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Slice):
            bounds = [bound for bound in (node.slice.lower, node.slice.upper, node.slice.step) if bound]
            return self.is_part_of_model(node.value, depth) and not any(self.value(each).sized for each in bounds)
        if isinstance(node, ast.Name) and depth == 0:
            values = [definition.expression for definition in self.definitions(node)]
            return bool(values) and all(value and self.is_part_of_model(value, depth + 1) for value in values)
        return False

    def is_widely_stored(self, attribute: ast.Attribute) -> bool:
        """Whether so many files set an attribute, as below a framework's base class, that reading them is no use."""
        classes = self._storing_classes(attribute)
        return len(classes) > _MAX_RELATIVES and len({cls.path for cls in classes}) > _MAX_RELATIVES

    def _storing_classes(self, attribute: ast.Attribute) -> list[Symbol]:
        instances = self._classes_of_instance(attribute.value)
        if len(instances) == 1:
            return self.names.storers(instances[0], attribute.attr)
        return list(dict.fromkeys(cls for each in instances for cls in self.names.storers(each, attribute.attr)))

    def _stores_of(self, cls: ast.ClassDef) -> dict[str, list[ast.Attribute | ast.Call]]:
        if cls not in self._stores:
            stores = self._stores[cls] = {}
            for method in statements(cls.body):
                for statement in statements(method.body) if isinstance(method, FUNCTIONS) else ():
                    for name, store in self._stored_by(statement):
                        stores.setdefault(name, []).append(store)
        return self._stores[cls]

    def _stored_by(self, statement: ast.stmt) -> Iterator[tuple[str, ast.Attribute | ast.Call]]:
        if isinstance(statement, ast.Expr) and isinstance(call := statement.value, ast.Call):
            if last_name(call.func) in REGISTERS:
                for argument in call.args[:2]:
                    if isinstance(argument, ast.Constant) and isinstance(argument.value, str):
                        yield argument.value, call
        elif isinstance(statement, (ast.Assign, ast.AnnAssign, ast.AugAssign)):
            targets = list(statement.targets) if isinstance(statement, ast.Assign) else [statement.target]
            for target in targets:
                if isinstance(target, (ast.Tuple, ast.List)):
                    targets += target.elts
                elif isinstance(target, ast.Attribute) and self.is_self(target.value):
                    yield target.attr, target

    def may_be_replaced(self, attribute: ast.Attribute) -> bool:
        """Whether the project changes an attribute of this name other than by `self.name = ...`."""
        return attribute.attr in self.names.stored_from_outside
