"""Gives a file the helpers that its fixes call. They go into the file itself, so that it loads wherever it did."""

import ast
import re
import textwrap
from pathlib import Path

from exportable.codemod import library
from exportable.codemod.guards import own_guard
from exportable.codemod.imports import Imports, numbered
from exportable.codemod.layout import Layout
from exportable.facts.code import Code
from exportable.index.summary import HELPER_FILE_PREFIX, HELPER_MARK, is_helper
from exportable.syntax.cells import CELL_START
from exportable.syntax.edits import GUARD, Helper
from exportable.syntax.source import Splice

_DOCSTRING = re.compile(r'(?<=[\r\n])([ \t]*)"""([\s\S]*?)"""')


class Helpers:
    def __init__(self, code: Code, layout: Layout, imports: Imports, anchor: ast.stmt, folder: Path) -> None:
        self._folder = folder
        self._code = code
        self._layout = layout
        self._imports = imports
        self._line = layout.above_comments(anchor)
        self._names: dict[Helper, str] = {}
        self._inlined: list[str] = []

    def spell(self, helper: Helper) -> str:
        if helper not in self._names:
            if earlier := self._written_earlier(helper):
                self._names[helper] = earlier
            elif helper == GUARD and (own := own_guard(self._code, self._imports)):
                self._names[helper] = own
            else:
                self._inline(helper)
        return self._names[helper]

    def _written_earlier(self, helper: Helper) -> str | None:
        spelled = re.compile(rf"{helper.name}(_\d+)?")
        for statement in self._code.module.body:
            if not isinstance(statement, (ast.FunctionDef, ast.ClassDef)):
                continue
            if is_helper(statement) and spelled.fullmatch(statement.name):
                return statement.name
        for local, meaning in self._code.names.summaries[self._code.path]["imports"].items():
            module, _, name = meaning.rpartition(".")
            if module.rpartition(".")[2].startswith(HELPER_FILE_PREFIX) and name == helper.name:
                return local
        return None

    def _inline(self, helper: Helper) -> None:
        part, code = library.parts(self._folder, helper.module)[helper.name], self._code
        taken = {*re.findall(r"\w+", code.source.text), *self._names.values()}
        self._names[helper] = next(name for name in numbered(helper.name) if name not in taken)
        renamed = {needed.name: self.spell(needed) for needed in (*part.needs, helper)}
        renamed |= {local: self._imports.spell(meaning, None) for local, meaning in part.imports.items()}
        hidden = [name for name in part.builtins if code.names.resolve(code.path, name) != f"builtins.{name}"]
        renamed |= {name: self._imports.spell(f"builtins.{name}", None) for name in sorted(hidden)}
        self._inlined.append(_DOCSTRING.sub(self._signed, self._layout.restyled(part.module(renamed), self._line), 1))

    def _signed(self, docstring: re.Match[str]) -> str:
        """With the mark by which later runs know the copy, in the file's own indentation and width."""
        indent, unbroken = docstring[1], HELPER_MARK.replace(" ", "\0")
        text = f'{indent}"""{" ".join(docstring[2].split())} {unbroken}"""'
        lines = textwrap.wrap(
            text,
            self._layout.width,
            subsequent_indent=indent,
            expand_tabs=False,
            replace_whitespace=False,
            break_on_hyphens=False,
        )
        return self._layout.newline(self._line).join(lines).replace(unbroken, HELPER_MARK)

    def splices(self) -> list[Splice]:
        if not self._inlined:
            return []
        newline = self._layout.newline(self._line)
        above = self._code.source.lines[: self._line - 1]
        empty = next((i for i, line in enumerate(reversed(above)) if line.strip()), 2)
        empty = 2 if CELL_START in above[len(above) - empty :] else empty
        position = self._layout.line_start(self._line)
        text = newline * max(2 - empty, 0) + "".join(text + newline * 2 for text in self._inlined)
        return [Splice(position, position, text)]
