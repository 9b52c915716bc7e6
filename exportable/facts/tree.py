"""Finding one's way up and around a file's tree."""

import ast
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from exportable.syntax.nodes import CHILD_FIELDS, FUNCTIONS, Function, blocks, children, first_line, statements
from exportable.syntax.source import Source, Unreadable


class Tree:
    """A file's tree, with each node's parent.

    Most of a file is never asked about. So parents are worked out one function at a time, and a definition that
    `places` locates is parsed without the rest.
    """

    def __init__(self, source: Source, places: Mapping[str, Sequence[int]] | None = None) -> None:
        self.source = source
        self._places = places or {}
        self._parents: dict[ast.AST, ast.AST] = self._kept("parents")
        self._members: dict[ast.AST, list[ast.AST]] = self._kept("members")
        self._functions: dict[ast.AST, Function | None] = self._kept("functions")
        self._definitions: dict[object, dict[str, list[Function | ast.ClassDef]]] = self._kept("definitions")
        self._lines: dict[ast.AST, list[int]] = self._kept("lines")

    @property
    def module(self) -> ast.Module:
        return self.source.tree

    def top_level(self, name: str) -> list[ast.stmt]:
        """The statements of the module that may define or assign a name."""
        if self.source.is_parsed or name not in self._places:
            return self.module.body
        try:
            statement = self.source.excerpt(*self._places[name])
        except Unreadable:  # it ends in a backslash, say
            return self.module.body
        self._parents[statement] = self.source.root
        return [statement]

    def _kept(self, name: str) -> dict[Any, Any]:
        """A table of facts that depend on this file's text alone, and so live as long as its tree."""
        return self.source.derived.setdefault(name, {})

    def parent(self, node: ast.AST) -> ast.AST | None:
        if (parent := self._parents.get(node)) is None and node is not self.source.root:
            line = getattr(node, "lineno", None)
            for statement in () if self.source.is_parsed else self.source.excerpts.values():
                if not line or first_line(statement) <= line <= (statement.end_lineno or 0):
                    self._link_statement(statement, line)
            if node not in self._parents:
                self._link(self.module, line)
            return self._parents.get(node)
        return parent

    def _link(self, holder: ast.Module | ast.ClassDef, line: int | None) -> None:
        if holder not in self._lines:
            self._lines[holder] = [statement.end_lineno or 0 for statement in holder.body]
            for child in children(holder):
                self._parents[child] = holder
                if not isinstance(child, ast.stmt):
                    self.members(child)
        for statement in holder.body[bisect_left(self._lines[holder], line or 0) :]:
            if line and first_line(statement) > line:
                break
            self._link_statement(statement, line)

    def _link_statement(self, statement: ast.stmt, line: int | None) -> None:
        if isinstance(statement, ast.ClassDef):
            self._link(statement, line)
        else:
            self.members(statement)

    def members(self, root: ast.AST) -> list[ast.AST]:
        """A node and all below it, parents first."""
        if root not in self._members:
            found: list[Any] = [root]
            parents, add = self._parents, found.append
            # `children`, written out: this loop is a tenth of a cold run.
            for node in found:
                if (kind := type(node)) is ast.Name or kind is ast.Constant:
                    continue
                if kind is ast.Attribute:
                    parents[node.value] = node
                    add(node.value)
                    continue
                for field in CHILD_FIELDS[kind]:
                    child = getattr(node, field)
                    if type(child) is list:
                        for item in child:
                            if item is not None:
                                parents[item] = node
                                add(item)
                    elif child is not None:
                        parents[child] = node
                        add(child)
            self._members[root] = found
        return self._members[root]

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        """The nodes around a node, from its parent up to the module."""
        while (parent := self._parents.get(node) or self.parent(node)) is not None:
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
        parent = self.parent(statement)
        if parent is None or parent is self.source.root:
            return self.module.body
        body: list[ast.stmt] = getattr(parent, "body", [])
        return body if statement in body else next(block for block in blocks(parent) if statement in block)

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
        if node not in self._functions:
            parents = self._parents
            holder: Any = parents.get(node) or self.parent(node)
            while holder is not None and type(holder) not in FUNCTIONS:
                holder = parents.get(holder)
            self._functions[node] = holder
        return self._functions[node]

    def owner(self, node: ast.AST) -> ast.ClassDef | None:
        """The innermost class around a node."""
        holder = self.parent(node)
        while holder is not None and not isinstance(holder, ast.ClassDef):
            holder = self.parent(holder)
        return holder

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
        first, *inner = name.split(".")
        top = self.top_level(first)
        found = self._definitions_in(self.source.root if self.source.is_parsed else (top[0],), top).get(first, [])
        for part in inner:
            found = [each for holder in found for each in self._definitions_in(holder, holder.body).get(part, ())]
        return found

    def _definitions_in(self, key: object, body: list[ast.stmt]) -> dict[str, list[Function | ast.ClassDef]]:
        if key not in self._definitions:
            found = self._definitions[key] = {}
            for statement in statements(body):
                if isinstance(statement, (*FUNCTIONS, ast.ClassDef)):
                    found.setdefault(statement.name, []).append(statement)
        return self._definitions[key]
