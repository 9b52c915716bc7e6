"""Writes the modules that go beside the script."""

from __future__ import annotations

import ast
import copy
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from exportable.codemod import CannotEdit
from exportable.codemod.tokens import reindented
from exportable.project import Project
from exportable.syntax.helpers import is_helper
from exportable.syntax.nodes import FUNCTIONS, Function, blocks, first_line, imported, names_in, statements
from exportable.syntax.source import Source, Splice
from exportable.verify.installed import Installed

_TEMPLATES = Path(__file__).with_name("templates")
_Holders = tuple[str, ...]


def state_module(places: list[str], tensors: Mapping[str, Mapping[int, str]], warm_up: int) -> bytes:
    text = _template("state").replace("WARM_UP = 1", f"WARM_UP = {warm_up}")
    text = text.replace("PLACES = []", _table("PLACES", "[]", map(_quoted, places)))
    inputs = (f"{_quoted(name)}: {_quoted(axes)}" for name, axes in tensors.items())
    return text.replace("INPUTS = {}", _table("INPUTS", "{}", inputs)).encode()


def patches_module(project: Project, origins: Mapping[Path, Installed]) -> bytes:
    """With each function that the project has changed in these files. Raises `CannotEdit` for another change."""
    imports: dict[str, str] = {}
    helpers: dict[str, str] = {}
    fixes: list[str] = []
    for path, origin in sorted(origins.items()):
        old, new = Source(path, project.original(path) or b""), Source(path, project.content(path))
        added = _added(old, new)
        definitions = [each for each in added if isinstance(each, (*FUNCTIONS, ast.ClassDef))]
        helpers |= {each.name: _text(new, each) for each in definitions}
        needed = names_in(*definitions) | (_imports(new.tree.body).keys() - _imports(old.tree.body).keys())
        for name, statement in _imports(new.tree.body).items():
            if name in needed and imports.setdefault(name, statement) != statement:
                raise CannotEdit(f"two packages mean different things by {name}")
        fixes += _replacements(old, new, added, origin.module)
    versions = sorted({f"{_quoted(one.package)}: {_quoted(one.version)}" for one in origins.values()})
    template = _template("patches").replace("VERSIONS = {}", _table("VERSIONS", "{}", versions))
    lines = sorted(set(imports.values()) - set(template.splitlines()), key=lambda line: (line[0] == "f", line))
    if lines:
        template = template.replace("import types\n", "import types\n\n" + "".join(f"{line}\n" for line in lines))
    return template.replace("# FIXES", "\n\n\n".join([*fixes, *helpers.values()])).encode()


def _template(name: str) -> str:
    """Without the comments above its docstring, which are for this project's own checks."""
    text = (_TEMPLATES / f"{name}.py").read_text(encoding="utf-8")
    return text[text.index('"""') :]


def _quoted(value: object) -> str:
    return repr(value).replace("'", '"')


def _table(name: str, brackets: str, items: Iterable[str]) -> str:
    return f"{name} = {brackets[0]}\n" + "".join(f"    {item},\n" for item in items) + brackets[1]


def _imports(body: list[ast.stmt]) -> dict[str, str]:
    """By the name that it binds, a statement for each import that does not depend on where the file lies."""
    found = {}
    for statement in statements(body):
        if isinstance(statement, ast.Import | ast.ImportFrom) and not getattr(statement, "level", 0):
            for alias, (name, _) in zip(statement.names, imported(statement), strict=True):
                alone = copy.copy(statement)
                alone.names = [alias]
                found[name] = "import torch" if name == "torch" else ast.unparse(alone)
    return found


def _added(old: Source, new: Source) -> list[ast.stmt]:
    """The helpers and imports that the fixes brought."""
    known = {ast.dump(each) for each in old.tree.body}
    fresh = [each for each in new.tree.body if ast.dump(each) not in known]
    if any(getattr(each, "level", 0) for each in fresh):
        raise CannotEdit("a fix imports from the package itself")
    return [
        each
        for each in fresh
        if isinstance(each, ast.Import | ast.ImportFrom)
        or (isinstance(each, (*FUNCTIONS, ast.ClassDef)) and is_helper(each))
    ]


def _functions(body: Iterable[ast.stmt], holders: _Holders = ()) -> list[tuple[_Holders, Function]]:
    """Those that lie in no other function, each with the classes around it."""
    found: list[tuple[_Holders, Function]] = []
    for statement in body:
        if isinstance(statement, FUNCTIONS):
            found.append((holders, statement))
        else:
            inner = (*holders, statement.name) if isinstance(statement, ast.ClassDef) else holders
            found += [each for block in blocks(statement) for each in _functions(block, inner)]
    return found


def _replacements(old: Source, new: Source, added: list[ast.stmt], module: str) -> list[str]:
    before, after = _functions(old.tree.body), _functions(each for each in new.tree.body if each not in added)
    if [(holders, each.name) for holders, each in before] != [(holders, each.name) for holders, each in after]:
        raise CannotEdit("a fix adds a function to the package")
    by_class: dict[_Holders, list[str]] = {}
    for (holders, was), (_, function) in zip(before, after, strict=True):
        if ast.dump(was) != ast.dump(function):
            decorator = f"@replaces({_quoted(module)}, line={first_line(was)})\n"
            by_class.setdefault(holders, []).append(decorator + _text(new, function, bare=True))
    # A method stays in a class of its name, for `super()` and for private names.
    return [
        f"class {holders[-1]}:\n" + "\n\n".join("    " + reindented(text, "", "    ") for text in texts)
        if holders
        else "\n\n\n".join(texts)
        for holders, texts in by_class.items()
    ]


def _annotations(function: Function) -> list[ast.expr]:
    """Those that Python would evaluate, in and on a function. They may name what only the package can import."""
    found: list[ast.expr | None] = []
    for node in ast.walk(function):
        if isinstance(node, ast.arg):
            found.append(node.annotation)
        elif isinstance(node, FUNCTIONS):
            found.append(node.returns)
        elif isinstance(node, ast.ClassDef):
            found += [each.annotation for each in node.body if isinstance(each, ast.AnnAssign)]
    return [each for each in found if each is not None and not isinstance(each, ast.Constant)]


def _quoted_annotation(annotation: ast.expr) -> str:
    return json.dumps(ast.unparse(annotation), ensure_ascii=False)


def _text(source: Source, definition: Any, bare: bool = False) -> str:
    """At the left margin. `bare` leaves out what the package evaluated when it defined the function."""
    first = source.span(definition)[0]
    stop = source.line_starts[definition.end_lineno - 1] + len(source.lines[definition.end_lineno - 1].rstrip())
    splices = []
    if bare:
        defaults = filter(None, [*definition.args.defaults, *definition.args.kw_defaults])
        splices = [Splice(*source.span(each), "...") for each in defaults if names_in(each)]
        splices += [Splice(*source.span(each), _quoted_annotation(each)) for each in _annotations(definition)]
    else:
        first = source.line_starts[first_line(definition) - 1]
    text = source.text[first:stop]
    for splice in sorted(splices, reverse=True):
        text = text[: splice.start - first] + splice.text + text[splice.stop - first :]
    margin = source.lines[definition.lineno - 1][: definition.col_offset]
    return reindented(text.replace("\r\n", "\n"), margin, "")
