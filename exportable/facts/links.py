"""From a name in one file to what it stands for, anywhere in the project."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, cast

from exportable.facts.flow import Flow
from exportable.index.names import Meaning, Symbol
from exportable.index.summary import REGISTERS, imported
from exportable.syntax.nodes import FUNCTIONS, Function, bind, dotted, last_name, parameters, statements
from exportable.syntax.source import Source

if TYPE_CHECKING:
    from exportable.facts.code import Code, Session

_MAX_CALLEES = 6
_MAX_RELATIVES = 16
_RENAMED = {"torch.functional.F.": "torch.nn.functional.", "torch.nn.parameter.": "torch.nn.", "torch.torch.": "torch."}


@lru_cache(maxsize=4096)
def _usual_spelling(name: str) -> str:
    if name.startswith("torch.nn.modules.") and (last := name.rpartition(".")[2])[:1].isupper():
        return f"torch.nn.{last}"
    return next((new + name[len(old) :] for old, new in _RENAMED.items() if name.startswith(old)), name)


class Links(Flow):
    def __init__(self, source: Source, session: Session) -> None:
        super().__init__(source, session.project.summaries[source.path]["places"])
        self.path = source.path
        self.session = session
        self.names = session.names
        self._meanings: dict[ast.AST, Meaning] = {}
        self._stores: dict[ast.ClassDef, dict[str, list[ast.Attribute | ast.Call]]] = self._kept("stores")
        self._calls: dict[ast.AST, dict[str | None, list[ast.Call]]] = self._kept("calls")
        self._symbols: dict[ast.AST, Symbol] = self._kept("symbols")

    def meaning(self, node: ast.AST) -> Meaning:
        """What a dotted name stands for: see `index.names`."""
        if node not in self._meanings:
            self._meanings[node] = None
            self._meanings[node] = self._meaning(node)
        return self._meanings[node]

    def _meaning(self, node: ast.AST) -> Meaning:
        name = dotted(node)
        if name is None or name.startswith("self."):
            return None
        head = node
        while isinstance(head, ast.Attribute):
            head = head.value
        first, dot, rest = name.partition(".")
        local = self.definitions(cast(ast.Name, head))
        if not local:
            return self.names.resolve(self.path, name)
        if len(local) > 1:
            return None
        if isinstance(statement := local[0].node, (ast.Import, ast.ImportFrom)):
            return self.names.imported(self.path, dict(imported(statement))[first] + dot + rest)
        aliased = self.meaning(local[0].expression) if local[0].expression else None
        return aliased + dot + rest if isinstance(aliased, str) else None if rest else aliased

    def qualified(self, node: ast.AST) -> str | None:
        """The full name of something from outside the project: `torch.nn.functional.pad`, `builtins.int`.

        An import that the project does not hold, such as an unbuilt extension, keeps its leading dots.
        """
        name = self.meaning(node)
        return _usual_spelling(name) if isinstance(name, str) else None

    def symbol(self, definition: Function | ast.ClassDef) -> Symbol:
        if definition not in self._symbols:
            self._symbols[definition] = Symbol(self.path, self.qualified_name(definition))
        return self._symbols[definition]

    def lookup(self, symbol: Symbol | None) -> list[tuple[Code, Function | ast.ClassDef]]:
        """A project function or class, with the `Code` of its file."""
        if symbol is None or not (self.names.is_function(symbol) or self.names.is_class(symbol)):
            return []
        other = self.session.code(symbol.path)
        return [(other, definition) for definition in other.defined(symbol.name)]

    def is_self(self, node: ast.AST) -> bool:
        return isinstance(node, ast.Name) and node.id == "self"

    def class_of(self, node: ast.AST) -> Symbol | None:
        """The project class that a name stands for; for `self`, the class around it."""
        if self.is_self(node):
            found: Meaning = self.symbol(owner) if (owner := self.owner(node)) else None
        else:
            found = self.meaning(node)
        return found if isinstance(found, Symbol) and self.names.is_class(found) else None

    def bases(self, cls: Symbol | ast.ClassDef) -> list[str]:
        """The full names of the bases, near or far, that come from outside the project."""
        symbol = self.symbol(cls) if isinstance(cls, ast.ClassDef) else cls
        return [base for base in self.names.lineage(symbol) if isinstance(base, str)]

    def is_model(self, node: ast.AST) -> bool:
        """Whether `self`, or the class that a name stands for, is a module."""
        cls = self.class_of(node)
        return cls is not None and bool(self.names.method(cls, "forward") or any(".nn." in b for b in self.bases(cls)))

    def _classes_of_instance(self, node: ast.expr) -> list[Symbol]:
        if self.is_self(node):
            return list(filter(None, [self.class_of(node)]))
        built = cast("Code", self).value(node).built
        return list(filter(None, (each.code.class_of(each.call.func) for each in built)))

    def callees(self, call: ast.Call) -> list[tuple[Code, Function]]:
        """The project functions that a call may run. A module's `forward` is not looked for."""
        callee = call.func
        symbols: list[Symbol | None] = []
        if isinstance(callee, ast.Name) and (local := self.definition(callee)) and isinstance(local.node, FUNCTIONS):
            return [(cast("Code", self), local.node)]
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

    def call_sites(self, function: Function, catching: bool = False) -> Iterator[tuple[Code, ast.Call]]:
        """Calls of a function from code that a model reaches: a few at most, and never known to be all.

        With `catching`, the calls that a handler may be around.
        """
        symbol = self.symbol(function)
        name = symbol.name.split(".")[-2] if function.name == "__init__" and "." in symbol.name else function.name
        places: list[tuple[Code, Function | ast.ClassDef]]
        if outer := self.function(function):
            places = [(cast("Code", self), outer)]
        else:
            known = self.session.project.callers
            callers = known.catching(symbol) if catching else known.telling(symbol)
            places = [place for caller in callers for place in self.lookup(caller)]
        for other, caller in places:
            for call in other._calls_in(caller).get(name, ()):
                yield other, call

    def _calls_in(self, holder: ast.AST) -> dict[str | None, list[ast.Call]]:
        if holder not in self._calls:
            calls = self._calls[holder] = {}
            for node in self.members(holder):
                if type(node) is ast.Call:
                    calls.setdefault(last_name(node.func), []).append(node)
        return self._calls[holder]

    def passed(self, function: Function, parameter: str) -> Iterator[tuple[Code, ast.expr]]:
        """What `call_sites` pass for a parameter."""
        names = list(parameters(function.args))
        for other, call in self.call_sites(function):
            bound = bind(call, names[1:] if names[0] in ("self", "cls") else names)
            if bound and parameter in bound:
                yield other, bound[parameter]

    def attribute_stores(self, attribute: ast.Attribute) -> list[tuple[Code, ast.Attribute | ast.Call]]:
        """Each `self.name = ...` target or `register_buffer("name", ...)` call behind an instance's attribute."""
        return [
            (other, store)
            for cls in self._storing_classes(attribute)
            for other, definition in self.lookup(cls)
            if isinstance(definition, ast.ClassDef)
            for store in other._stores_of(definition).get(attribute.attr, ())
        ]

    def is_widely_stored(self, attribute: ast.Attribute) -> bool:
        """Whether so many files set an attribute, as below a framework's base class, that reading them is no use."""
        return len({cls.path for cls in self._storing_classes(attribute)}) > _MAX_RELATIVES

    def _storing_classes(self, attribute: ast.Attribute) -> list[Symbol]:
        instances = self._classes_of_instance(attribute.value)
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

    def module_constant(self, name: ast.Name) -> ast.expr | None:
        """What a module-level name of this file is first assigned."""
        if self.meaning(name) != Symbol(self.path, name.id):
            return None
        for statement in self.top_level(name.id):
            if isinstance(statement, ast.Assign) and dotted(statement.targets[0]) == name.id:
                return statement.value
        return None
