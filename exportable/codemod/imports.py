"""Spells a library's name as a file can reach it, and adds the import where it cannot."""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterator
from itertools import count

from exportable.codemod.layout import Layout
from exportable.facts.code import Code
from exportable.index.names import Symbol
from exportable.syntax.nodes import imported
from exportable.syntax.source import Splice

_USUAL_NAMES = {"torch.nn.functional": "F", "numpy": "np"}


class Imports:
    """The imports of one file, old and new. Only those above `anchor`, the first statement that needs them, count."""

    def __init__(self, code: Code, layout: Layout, anchor: ast.stmt) -> None:
        self._code = code
        self._layout = layout
        self._anchor = anchor
        self._summary = code.names.summaries[code.path]
        self.leading = [s for s in code.before(anchor) if isinstance(s, (ast.Import, ast.ImportFrom))]
        self.added: dict[str, str] = {}
        """Local name to meaning."""
        self._taken: list[str] = []

    def spell(self, name: str, place: ast.AST | None) -> str:
        """`place` is where the name will be read, if that is inside a function."""
        known = {local: meaning for local, meaning in self._bound() if not self._shadowed(local, place)}
        # `import torch` does not load torch.utils, and TorchScript knows its annotations only by their bare names.
        shortest = name if name.startswith("torch.jit.annotations.") else ""
        shortest = "torch.utils.x" if name.startswith("torch.utils.") else shortest
        prefixes = [
            (len(meaning), local + name[len(meaning) :])
            for local, meaning in known.items()
            if f"{name}.".startswith(f"{meaning}.") and meaning.count(".") >= shortest.count(".")
        ]
        usual = next((module for module in _USUAL_NAMES if f"{name}.".startswith(f"{module}.")), None)
        if usual and max(prefixes, default=(0, ""))[0] < len(usual) and self.is_free(_USUAL_NAMES[usual], place):
            self.added[_USUAL_NAMES[usual]] = usual
            return _USUAL_NAMES[usual] + name[len(usual) :]
        if prefixes:
            return max(prefixes)[1]
        top = name.partition(".")[0]
        module = top if top in ("torch", "math", "builtins") and not shortest else name
        last = module.rpartition(".")[2]
        local = last if self.is_free(last, place) else self.free_name(f"_{last}", place)
        self.added[local] = module
        return local + name[len(module) :]

    def take(self, module: str, name: str) -> None:
        """Add `from module import name`, below the other imports."""
        self._taken.append(f"from {module} import {name}")

    def _bound(self) -> Iterator[tuple[str, str]]:
        yield from self.added.items()
        meanings: dict[str, set[str]] = {}
        for statement in self._code.module.body:
            for node in [statement] if not isinstance(statement, (ast.If, ast.Try)) else ast.walk(statement):
                if isinstance(node, (ast.Import, ast.ImportFrom)):
                    for local, meaning in imported(node):
                        meanings.setdefault(local, set()).add(meaning)
        early = {local for statement in self.leading for local, _ in imported(statement)}
        for local in sorted(early - {"*"}):
            found = self._code.names.resolve(self._code.path, local)
            if len(meanings[local]) == 1 and isinstance(found, str) and not self._star_gives_other(local, found):
                yield local, found
        for local in ("torch", "F", "nn", "math") if "*" in early else ():
            found = self._code.names.resolve(self._code.path, local)
            if local not in meanings and found in ("torch", "torch.nn.functional", "torch.nn", "math"):
                yield local, str(found)

    def _star_gives_other(self, local: str, meaning: str | None) -> bool:
        names = self._code.names
        modules = [names.imported(self._code.path, star) for star in self._summary["stars"]]
        given = [names.resolve(module.path, local) for module in modules if isinstance(module, Symbol)]
        return any(each not in (None, meaning) for each in given)

    def _shadowed(self, local: str, place: ast.AST | None) -> bool:
        return place is not None and bool(self._code.definitions_at(local, place))

    def is_free(self, local: str, place: ast.AST | None = None) -> bool:
        """Whether binding a name at module level would hide nothing, here or in a file that star-imports this one."""
        summary, names = self._summary, self._code.names
        tables = (
            summary["imports"],
            summary["aliases"],
            summary["variables"],
            summary["functions"],
            summary["classes"],
        )
        if local in self.added or any(local in table for table in tables) or self._shadowed(local, place):
            return False
        if summary["stars"] and any(isinstance(node, ast.Name) and node.id == local for node in self._layout.nodes):
            return False
        if local.startswith("_") or local in ("torch", "math"):
            return True
        own = Symbol(self._code.path, "")
        return not any(
            names.imported(path, star) == own and names.resolve(path, local) not in (None, "torch.nn.functional")
            for path, other in names.summaries.items()
            for star in other["stars"]
        )

    def free_name(self, wanted: str, place: ast.AST | None = None) -> str:
        return next(name for name in numbered(wanted) if self.is_free(name, place))

    def splices(self) -> list[Splice]:
        """Each new import, where an import sorter would put it."""
        groups: dict[tuple[int, bool, bool], list[str]] = {}
        found = []
        for local, meaning in sorted(self.added.items(), key=lambda pair: (not _is_standard(pair[1]), pair[1])):
            if extension := self._extension(local, meaning):
                found.append(extension)
                continue
            groups.setdefault((*self._place(meaning), _is_standard(meaning)), []).append(_statement(local, meaning))
        if self._taken:
            groups.setdefault(((self.leading[-1].end_lineno or 0) + 1, False, False), []).extend(self._taken)
        for (line, gap, _), statements in groups.items():
            newline = self._layout.newline(line)
            position = self._layout.line_start(line)
            found.append(Splice(position, position, newline.join(_merged(statements)) + newline * (2 if gap else 1)))
        return found

    def _extension(self, local: str, meaning: str) -> Splice | None:
        """Adds a name of `typing` to the file's own `from typing import ...`, if that is one line with room left."""
        for statement in self.leading if meaning == f"typing.{local}" else ():
            if not isinstance(statement, ast.ImportFrom) or (statement.module, statement.level) != ("typing", 0):
                continue
            new_names = "".join(f", {name}" for name in self.added)
            line = self._code.source.lines[statement.lineno - 1].rstrip()
            if statement.end_lineno != statement.lineno or "*" in line or len(line + new_names) > self._layout.width:
                continue
            if later := next((alias for alias in statement.names if alias.name > local), None):
                position = self._layout.span(later)[0]
                return Splice(position, position, f"{local}, ")
            position = self._layout.span(statement.names[-1])[1]
            return Splice(position, position, f", {local}")
        return None

    def _place(self, meaning: str) -> tuple[int, bool]:
        """The line to insert before, and whether an empty line should follow."""
        imports = [s for s in self.leading if getattr(s, "module", None) != "__future__"]
        modules = {s: next(imported(s))[1] if isinstance(s, ast.ImportFrom) else s.names[0].name for s in imports}
        if not imports:
            return self._layout.above_comments(self._anchor), True
        if _is_standard(meaning):
            group = [s for s in imports if _is_standard(modules[s])]
        else:
            group = [s for s in imports if modules[s].partition(".")[0] == meaning.partition(".")[0]]
        is_plain = _statement("", meaning).startswith("import")
        earlier = [s for s in group if not is_plain or (isinstance(s, ast.Import) and modules[s] < meaning)]
        if earlier or not (group or _is_standard(meaning)):
            return ((earlier or imports)[-1].end_lineno or 0) + 1, False
        return (group or imports)[0].lineno, not group


def _merged(statements: list[str]) -> list[str]:
    """Plain imports first, then one `from` import for each module."""
    taken: dict[str, list[str]] = {}
    for statement in statements:
        if statement.startswith("from "):
            head, _, name = statement.partition(" import ")
            taken.setdefault(head, []).append(name)
    plain = [statement for statement in statements if statement.startswith("import ")]
    return plain + [f"{head} import {', '.join(names)}" for head, names in taken.items()]


def numbered(name: str) -> Iterator[str]:
    yield name
    yield from (f"{name}_{number}" for number in count(2))


def _is_standard(name: str) -> bool:
    return name.partition(".")[0] in sys.stdlib_module_names


def _statement(local: str, meaning: str) -> str:
    module, _, last = meaning.rpartition(".")
    if not module or meaning in _USUAL_NAMES:
        return f"import {meaning}" + (f" as {local}" if local != meaning else "")
    return f"from {module} import {last}" + (f" as {local}" if local != last else "")
