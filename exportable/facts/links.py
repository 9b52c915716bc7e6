"""From a name in one file to what it stands for, anywhere in the project."""

from __future__ import annotations

import ast
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from exportable.facts.flow import Definition, Flow
from exportable.facts.observed import Observations
from exportable.index.names import Meaning, Symbol
from exportable.syntax.nodes import Function, dotted, imported
from exportable.syntax.source import Source

if TYPE_CHECKING:
    from typing_extensions import Self

    from exportable.project import Project

_RENAMED = {"torch.functional.F.": "torch.nn.functional.", "torch.nn.parameter.": "torch.nn.", "torch.torch.": "torch."}


@lru_cache(maxsize=4096)
def _usual_spelling(name: str) -> str:
    if name.startswith("torch.nn.modules.") and (last := name.rpartition(".")[2])[:1].isupper():
        return f"torch.nn.{last}"
    return next((new + name[len(old) :] for old, new in _RENAMED.items() if name.startswith(old)), name)


def _may_be_alias(definition: Definition) -> bool:
    return definition.kind == "import" or type(definition.expression) in (ast.Name, ast.Attribute)


_File = TypeVar("_File", bound="Links")


class Files(Generic[_File]):
    """The facts worked out while one file is checked. Starting afresh for each keeps results independent of order."""

    def __init__(self, project: Project, observations: Observations | None, kind: type[_File]) -> None:
        self._kind = kind
        self.project = project
        self.observations = observations
        self.depth = 0
        self.hops = 0
        self.entered: set[Function] = set()
        self._codes: dict[Path, _File] = {}
        self._made: list[_File] = []
        self.trusts_layers = False
        self._trusting: Files[_File] | None = None

    def code(self, path: Path) -> _File:
        if path not in self._codes:
            self._codes[path] = self.private_code(self.project.source(path))
        return self._codes[path]

    def private_code(self, source: Source) -> _File:
        self._made.append(self._kind(source, self))
        return self._made[-1]

    def trusting_layers(self) -> Files[_File]:
        """The same files, read as if no layer were ever replaced."""
        if self._trusting is None:
            self._trusting = Files(self.project, None, self._kind)
            self._trusting.trusts_layers = True
        return self._trusting

    def close(self) -> None:
        """Lets go of the trees at once: the collector, which would find these cycles, is off."""
        if self._trusting:
            self._trusting.close()
        for code in self._made:
            vars(code).clear()
        self._made.clear()
        self._codes.clear()


class Links(Flow):
    def __init__(self, source: Source, session: Files[Any]) -> None:
        super().__init__(source, session.project.index.summaries[source.path]["places"])
        self.path = source.path
        self.session: Files[Self] = session
        self.names = session.project.index.names
        self._meanings: dict[ast.AST, Meaning] = {}
        self._qualified: dict[ast.AST, str | None] = {}
        self._module_names: dict[str, Meaning] = {}
        self._symbols: dict[ast.AST, Symbol] = self._kept("symbols")

    def meaning(self, node: ast.AST) -> Meaning:
        """What a dotted name stands for: see `index.names`."""
        head: Any = node
        while type(head) is ast.Attribute:
            head = head.value
        if type(head) is not ast.Name or (head.id == "self" and head is not node):
            return None
        if node not in self._meanings:
            self._meanings[node] = None
            self._meanings[node] = self._meaning(dotted(node) or "", head)
        return self._meanings[node]

    def _meaning(self, name: str, head: ast.Name) -> Meaning:
        if self._is_plain_variable(head):
            return None
        local = self.definitions(head)
        if not local:
            if name not in self._module_names:
                self._module_names[name] = self.names.resolve(self.path, name)
            return self._module_names[name]
        if len(local) > 1:
            return None
        first, dot, rest = name.partition(".")
        if isinstance(statement := local[0].node, (ast.Import, ast.ImportFrom)):
            return self.names.imported(self.path, dict(imported(statement))[first] + dot + rest)
        aliased = self.meaning(local[0].expression) if local[0].expression else None
        return aliased + dot + rest if isinstance(aliased, str) else None if rest else aliased

    def _is_plain_variable(self, name: ast.Name) -> bool:
        """Whether a name is local, and nowhere an import or an alias. Then it is no matter which binding it sees."""
        function = self.function(name)
        if function is None or name.lineno <= function.body[0].lineno:
            return False
        plain = self.scope(function).plain_variables
        if name.id not in plain:
            bindings = self.bindings(function, name.id)
            plain[name.id] = bool(bindings) and not any(map(_may_be_alias, bindings))
        return plain[name.id]

    def qualified(self, node: ast.AST) -> str | None:
        """The full name of something from outside the project: `torch.nn.functional.pad`, `builtins.int`.

        An import that the project does not hold, such as an unbuilt extension, keeps its leading dots.
        """
        if node not in self._qualified:
            name = self.meaning(node)
            self._qualified[node] = _usual_spelling(name) if isinstance(name, str) else None
        return self._qualified[node]

    def symbol(self, definition: Function | ast.ClassDef) -> Symbol:
        if definition not in self._symbols:
            self._symbols[definition] = Symbol(self.path, self.qualified_name(definition))
        return self._symbols[definition]

    def lookup(self, symbol: Symbol | None) -> list[tuple[Self, Function | ast.ClassDef]]:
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

    def module_constant(self, name: ast.Name) -> ast.expr | None:
        """What a module-level name of this file is first assigned."""
        if self.meaning(name) != Symbol(self.path, name.id):
            return None
        for statement in self.top_level(name.id):
            if isinstance(statement, ast.Assign) and dotted(statement.targets[0]) == name.id:
                return statement.value
        return None
