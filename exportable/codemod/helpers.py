"""Gives a file the helpers that its fixes call: a short one inline, a long one in a file beside it."""

from __future__ import annotations

import ast
import os
import re
from pathlib import Path

import libcst as cst

from exportable.codemod import library
from exportable.codemod.imports import Imports, numbered
from exportable.codemod.layout import Layout
from exportable.facts.code import Code
from exportable.index.summary import HELPER_FILE_PREFIX, HELPER_MARK, is_helper
from exportable.syntax.edits import Helper
from exportable.syntax.source import Splice

_MAX_INLINE_LINES = 45
_GUARD = Helper("guard", "_exporting")


class Helpers:
    def __init__(self, code: Code, layout: Layout, imports: Imports, anchor: ast.stmt, folder: Path) -> None:
        self._folder = folder
        self._code = code
        self._layout = layout
        self._imports = imports
        self._anchor = anchor
        self._line = layout.above_comments(anchor)
        self._names: dict[Helper, str] = {}
        self._inlined: list[str] = []
        self._imported: dict[str, list[str]] = {}
        self.files: dict[Path, bytes] = {}

    def spell(self, helper: Helper) -> str:
        if helper not in self._names:
            if earlier := self._written_earlier(helper):
                self._names[helper] = earlier
            elif self._fits_inline(helper):
                self._inline(helper)
            else:
                self._import(helper)
        return self._names[helper]

    def _written_earlier(self, helper: Helper) -> str | None:
        spelled = re.compile(rf"{helper.name}(_\d+)?")
        for statement in self._code.module.body:
            if not isinstance(statement, (ast.FunctionDef, ast.ClassDef)):
                continue
            if is_helper(statement) and spelled.fullmatch(statement.name):
                return statement.name
        for local, meaning in self._code.names.summaries[self._code.path]["imports"].items():
            if meaning.lstrip(".").startswith(HELPER_FILE_PREFIX) and meaning.endswith(f".{helper.name}"):
                return local
        return None

    def _fits_inline(self, helper: Helper) -> bool:
        parts = library.closure(self._folder, helper)
        names = self._code.names
        if any(names.resolve(self._code.path, name) != f"builtins.{name}" for part in parts for name in part.builtins):
            return False
        lines = sum(part.text.count("\n") for part in parts if part.helper != _GUARD)
        return lines <= _MAX_INLINE_LINES and not any(part.is_constant for part in parts)

    def _unused_name(self, wanted: str) -> str:
        words = set(re.findall(r"\w+", self._code.source.text))
        return next(name for name in numbered(wanted) if name not in words and name not in self._names.values())

    def _inline(self, helper: Helper) -> None:
        part = library.parts(self._folder, helper.module)[helper.name]
        self._names[helper] = self._unused_name(helper.name)
        renamed = {needed.name: self.spell(needed) for needed in (*part.needs, helper)}
        renamed |= {local: self._imports.spell(meaning, None) for local, meaning in part.imports.items()}
        text = self._layout.restyled(part.module(renamed, marked=True), self._line)
        # LibCST leaves the inside of a docstring as it is.
        docstring = re.compile(r'"""[\s\S]*?"""')
        self._inlined.append(docstring.sub(lambda m: re.sub(r"(?<=[\r\n])    ", self._layout.unit, m[0]), text, 1))

    def _import(self, helper: Helper) -> None:
        project = self._code.session.project
        content = library.standalone(self._folder, helper.module).replace("\n", self._layout.newline(1)).encode()
        for stem in numbered(HELPER_FILE_PREFIX + helper.module):
            path = self._code.path.with_name(f"{stem}.py")
            there = self.files.get(path)
            if there is None and project.holds(path):
                there = project.content(path)
            elif there is None and os.path.lexists(path):
                there = path.read_bytes() if path.is_file() else b""
            if there is None and not path.with_suffix("").exists():
                self.files[path] = content
                break
            if (
                there
                and HELPER_MARK.encode() in there
                and re.search(rb"(def|class) %s\b" % helper.name.encode(), there)
            ):
                break
        local = self._names[helper] = self._unused_name(helper.name)
        self._imported.setdefault(stem, []).append(helper.name + f" as {local}" * (local != helper.name))

    def splices(self) -> list[Splice]:
        texts = []
        for stem, names in self._imported.items():
            # The second form serves a file that is run or imported from its own folder.
            statement = f"{stem} import {', '.join(sorted(names))}"
            choice = cst.parse_module(f"if __package__:\n    from .{statement}\nelse:\n    from {statement}\n")
            texts.append(self._layout.restyled(choice, self._line))
        texts += self._inlined
        if not texts:
            return []
        newline = self._layout.newline(self._line)
        above = self._code.source.lines[: self._line - 1]
        empty = next((i for i, line in enumerate(reversed(above)) if line.strip()), 2)
        position = self._layout.line_start(self._line)
        text = newline * max(2 - empty, 0) + "".join(text + newline * 2 for text in texts)
        return [Splice(position, position, text)]
