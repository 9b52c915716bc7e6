"""Chooses how a file tests for export, and keeps a repository to one function for that.

The test is the repository's own function if that serves. Otherwise it is the first of `GuardKind` that does.
"""

import ast
import os
import re
from collections import Counter
from collections.abc import Sequence
from enum import Enum
from functools import lru_cache
from pathlib import Path

from exportable.codemod import library
from exportable.codemod.imports import Imports
from exportable.codemod.layout import Layout
from exportable.facts.code import Code
from exportable.facts.export_paths import SHARED_GUARD_MODULE
from exportable.facts.scripting import may_script
from exportable.finding import Finding
from exportable.index.names import Names, Symbol
from exportable.project import Project
from exportable.syntax.edits import GUARD
from exportable.syntax.guard import is_guard_name, serves_any_export, serves_as_guard
from exportable.syntax.helpers import HELPER_MARK, is_helper
from exportable.syntax.nodes import imported, names_in
from exportable.syntax.source import Source, Splice

_CALLS_TORCH_EXPORT = re.compile(rb"\bexport\.export\w*\(|from torch\.export import[^\n]*\bexport")


class GuardKind(Enum):
    """The value is the helper module that defines `_exporting`, for the fixes and helpers that call it."""

    INLINE = ""
    """`torch.onnx.is_in_onnx_export()`, written at the place. TorchScript cannot compile that."""
    SCRIPTABLE = "guard"
    """The same test, in a function that TorchScript can compile."""
    ANY_EXPORT = "any_export_guard"
    """Also true in `torch.export`, for which it reads a private flag of torch."""


def needed_guard(code: Code, layout: Layout, findings: Sequence[Finding]) -> GuardKind:
    """The simplest guard that serves these fixes of one file."""
    fixes = [finding.fix for finding in findings if finding.fix]
    if any(fix.beyond_onnx_flag for fix in fixes) or _calls_torch_export(code.session.project):
        return GuardKind.ANY_EXPORT
    targets = [edit.target for fix in fixes for edit in fix.edits if edit.guard]
    places = [layout.locate(target[0] if isinstance(target, Sequence) else target) for target in targets]
    return GuardKind.SCRIPTABLE if any(may_script(code, place) for place in places) else GuardKind.INLINE


@lru_cache(maxsize=1)
def _calls_torch_export(project: Project) -> bool:
    return any(_CALLS_TORCH_EXPORT.search(text) for text in project.contents.values() if b"torch.export" in text)


def own_guard(code: Code, imports: Imports, kind: GuardKind) -> str | None:
    """The repository's guard, if the file defines it, or imports it or anything else from its module."""
    summary = code.names.summaries[code.path]
    in_reach = [name for statement in imports.leading for name, _ in imported(statement)]
    for name in filter(is_guard_name, [*in_reach, *summary["functions"]]):
        if _serves(code, code.names.resolve(code.path, name), kind):
            return name
    for statement in imports.leading:
        if isinstance(statement, ast.ImportFrom) and statement.module:
            spelled = "." * statement.level + statement.module
            module = code.names.imported(code.path, spelled)
            functions = code.names.summaries[module.path]["functions"] if isinstance(module, Symbol) else ()
            for name in filter(is_guard_name, functions):
                if _serves(code, code.names.imported(code.path, f"{spelled}.{name}"), kind) and imports.is_free(name):
                    imports.take(spelled, name)
                    return name
    return None


def _serves(code: Code, function: Symbol | str | None, kind: GuardKind) -> bool:
    if not isinstance(function, Symbol) or not code.names.is_function(function):
        return False
    definitions = code.session.code(function.path).defined(function.name)
    if len(definitions) != 1 or not serves_as_guard(definitions[0]):
        return False
    return kind is not GuardKind.ANY_EXPORT or serves_any_export(definitions[0])


def with_shared_guards(project: Project, names: Names, helpers: Path) -> Project:
    """Where files that import from one package have each been given a guard, they share a module of that package."""
    homes = {path: _homes(project.source(path), names) for path in project.changes if _has_new_guard(project, path)}
    contents = {}
    counts = Counter(folder for folders in homes.values() for folder in folders)
    for folder in sorted(
        counts, key=lambda folder: (not project.holds(folder / f"{SHARED_GUARD_MODULE}.py"), -counts[folder], folder)
    ):
        shared = folder / f"{SHARED_GUARD_MODULE}.py"
        users = [path for path in homes if folder in homes[path] and path not in contents]
        if project.holds(shared):
            if not (guard := _guard_in(project.source(shared))):
                continue
            users = [path for path in users if serves_any_export(guard) or not _has_any_export_guard(project, path)]
        elif len(users) < 2 or os.path.lexists(shared) or shared.with_suffix("").exists():
            continue
        else:
            is_wide = any(_has_any_export_guard(project, path) for path in users)
            kind = GuardKind.ANY_EXPORT if is_wide else GuardKind.SCRIPTABLE
            text = library.parts(helpers, kind.value)[GUARD.name].text.replace('."""', f'. {HELPER_MARK}"""', 1)
            contents[shared] = f"import torch\n\n\n{text}".encode()
        contents |= {path: _importing(project, path, *homes[path][folder]) for path in users}
    return project.changed(contents) if contents else project


def _has_any_export_guard(project: Project, path: Path) -> bool:
    guard = _guard_in(project.source(path))
    return guard is not None and serves_any_export(guard)


def _has_new_guard(project: Project, path: Path) -> bool:
    spelled = f"def {GUARD.name}(".encode()
    is_new = spelled in project.content(path) and spelled not in (project.original(path) or spelled)
    return is_new and path not in project.notebooks  # a notebook is often run apart from its repository


def _guard_in(source: Source) -> ast.FunctionDef | None:
    functions = (each for each in source.tree.body if isinstance(each, ast.FunctionDef))
    return next((each for each in functions if each.name == GUARD.name and is_helper(each)), None)


def _homes(source: Source, names: Names) -> dict[Path, tuple[str, ast.stmt]]:
    """The folders from which a file always imports: how it spells each, and the last statement that does."""
    homes: dict[Path, tuple[str, ast.stmt]] = {}
    guard = _guard_in(source)
    for statement in source.tree.body[: source.tree.body.index(guard)] if guard else ():
        if isinstance(statement, ast.ImportFrom) and statement.level:
            folders = source.path.parents[: statement.level]
            homes |= {folder: ("." * level, statement) for level, folder in enumerate(folders, 1)}
        elif isinstance(statement, ast.ImportFrom):
            _, meaning = next(imported(statement))
            # The module comes first, since the name may be one that it only passes on from a library.
            found = names.imported(source.path, statement.module or "")
            if not isinstance(found, Symbol):
                found = names.imported(source.path, meaning)
            top = meaning.partition(".")[0]
            inside = found.path.parents if isinstance(found, Symbol) else ()
            around = [each for each in source.path.parents if each.name == top and each in inside]
            homes |= {folder: (f"{top}.", statement) for folder in around if len(around) == 1}
    return homes


def _importing(project: Project, path: Path, prefix: str, after: ast.stmt) -> bytes:
    """A file's content, with an import in place of its guard and of the `import torch` that came with that."""
    source = project.source(path)
    body, guard, starts = source.tree.body, _guard_in(source), source.line_starts
    assert guard and guard.end_lineno and after.end_lineno
    last = source.lines[after.end_lineno - 1]
    line = f"from {prefix}{SHARED_GUARD_MODULE} import {GUARD.name}" + last[len(last.rstrip("\r\n")) :]
    splices = [Splice(starts[after.end_lineno], starts[after.end_lineno], line)]
    splices.append(Splice(starts[guard.lineno - 1], starts[guard.end_lineno + 2], ""))
    had = (project.original(path) or b"").splitlines()
    if "torch" not in names_in(*(each for each in body if each is not guard)) and b"import torch" not in had:
        unused = [each.lineno for each in body if source.lines[each.lineno - 1].rstrip() == "import torch"]
        splices += [Splice(starts[number - 1], starts[number], "") for number in unused]
    return source.spliced(sorted(splices))
