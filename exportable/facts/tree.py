"""Finding one's way up and around a file's tree."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from exportable.source import Source
from exportable.syntax import FUNCTIONS, Function, blocks, children, first_line, statements


class Tree:
    """Parents are worked out one function at a time, since most functions are never asked about."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.module = source.tree
        self._parents: dict[ast.AST, ast.AST] = {}
        self._members: dict[ast.AST, list[ast.AST]] = {}
        self._definitions: dict[tuple[ast.AST, str], list[Function | ast.ClassDef]] = {}

    def parent(self, node: ast.AST) -> ast.AST | None:
        if node not in self._parents and node is not self.module:
            self._link(self.module, getattr(node, "lineno", None))
        return self._parents.get(node)

    def _link(self, holder: ast.AST, line: int | None) -> None:
        for child in children(holder):
            self._parents[child] = holder
            if line and isinstance(child, ast.stmt) and not first_line(child) <= line <= (child.end_lineno or line):
                continue
            if isinstance(child, ast.ClassDef):
                self._link(child, line)
            elif child not in self._members:
                self.members(child)

    def members(self, root: ast.AST) -> list[ast.AST]:
        """A node and all below it."""
        if root not in self._members:
            found = self._members[root] = [root]
            parents = self._parents
            for node in found:
                if type(node) is not ast.Name:
                    for child in children(node):
                        parents[child] = node
                        found.append(child)
        return self._members[root]

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        """From the parent up to the module."""
        while (parent := self.parent(node)) is not None:
            yield parent
            node = parent

    def statement(self, node: ast.AST) -> ast.stmt:
        """The innermost statement that holds a node, or the node itself."""
        while not isinstance(node, ast.stmt):
            parent = self.parent(node)
            if parent is None:
                raise ValueError("the node is not part of this file")
            node = parent
        return node

    def block(self, statement: ast.stmt) -> list[ast.stmt]:
        """The list of statements that this one is in."""
        parent = self.parent(statement) or self.module
        return next(block for block in blocks(parent) if statement in block)

    def before(self, statement: ast.stmt) -> list[ast.stmt]:
        """The earlier statements of its block."""
        block = self.block(statement)
        return block[: block.index(statement)]

    def after(self, statement: ast.stmt) -> list[ast.stmt]:
        """The later statements of its block."""
        block = self.block(statement)
        return block[block.index(statement) + 1 :]

    def function(self, node: ast.AST) -> Function | None:
        """The innermost function around a node."""
        while (parent := self.parent(node)) is not None:
            if isinstance(parent, FUNCTIONS):
                return parent
            node = parent
        return None

    def owner(self, node: ast.AST) -> ast.ClassDef | None:
        """The innermost class around a node."""
        return next((parent for parent in self.ancestors(node) if isinstance(parent, ast.ClassDef)), None)

    def qualified_name(self, definition: Function | ast.ClassDef) -> str:
        """The name by which the index knows a function or class."""
        around = [node.name for node in self.ancestors(definition) if isinstance(node, (*FUNCTIONS, ast.ClassDef))]
        return ".".join([*reversed(around), definition.name])

    def is_elif(self, statement: ast.stmt) -> bool:
        return isinstance(statement, ast.If) and self.source.text.startswith("elif", self.source.span(statement)[0])

    def text(self, node: ast.AST) -> str:
        """A node as it is written."""
        return self.source.segment(node)

    def defined(self, name: str) -> list[Function | ast.ClassDef]:
        """The functions or classes with a qualified name: more than one where they are redefined."""
        found: list[Function | ast.ClassDef] = []
        holders: list[ast.Module | Function | ast.ClassDef] = [self.module]
        for part in name.split("."):
            for holder in holders:
                if (holder, "") not in self._definitions:
                    self._definitions[holder, ""] = []
                    for statement in statements(holder.body):
                        if isinstance(statement, (*FUNCTIONS, ast.ClassDef)):
                            self._definitions.setdefault((holder, statement.name), []).append(statement)
            found = [definition for holder in holders for definition in self._definitions.get((holder, part), ())]
            holders = list(found)
        return found
