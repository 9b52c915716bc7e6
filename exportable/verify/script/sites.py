"""Finds, in the source, the call that a run made."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from pathlib import Path

from exportable.config.discovery import is_installed
from exportable.facts.code import Code, Session
from exportable.facts.export_options import assignments, entries_of, origins
from exportable.finding import Finding, Fix, Harm
from exportable.index.export_calls import EXPORT_CALL
from exportable.project import Project
from exportable.syntax.edits import Edit
from exportable.syntax.helpers import HELPER_MARK
from exportable.syntax.nodes import called, dotted
from exportable.verify.results import EXPORT_CALL_RULE
from exportable.worker.protocol.verdicts import CallEdit

RULE = EXPORT_CALL_RULE
WITH_STATE = "export_with_state"
_CAPTURES = ("torch.export.export", "torch.jit.trace")
_ORDER = (("model", "mod", "func"), ("args", "example_inputs"), ("f",))


@dataclass(frozen=True)
class Site:
    """The innermost line of the user's own that leads to an export."""

    project: Project
    """It holds the file."""
    code: Code
    node: ast.Call
    package: str
    is_export: bool
    """False where a library makes the export for the script, so that only what surrounds the call can be edited."""

    def argument(self, position: int, call: ast.Call | None = None) -> ast.expr | None:
        """The model, the example or the file."""
        call = call or self.node
        if any(isinstance(each, ast.Starred) for each in call.args[: position + 1]):
            return None
        if position < len(call.args):
            return call.args[position]
        entries = entries_of(self.code, call)
        return next((entries[name].value for name in _ORDER[position] if name in entries), None)

    @property
    def capture(self) -> ast.Call | None:
        """The script's own `torch.export.export` or `torch.jit.trace`, where that made the model."""
        model = self.argument(0) if self.is_export else None
        calls = [each for each in (origins(self.code, model) if model else ()) if isinstance(each, ast.Call)]
        return next((each for each in calls if self.code.qualified(each.func) in _CAPTURES), None)

    def finding(self, title: str, *edits: Edit) -> Finding:
        node, path = self.node, self.code.path
        column = self.code.source.column(node.lineno, node.col_offset) + 1
        key = f"{RULE} {path}:{self.project.original_line(path, node.lineno)} {title}"
        fix = Fix(f"Export with {title}", None, edits)
        return Finding(
            RULE, path, node.lineno, column, node.lineno, column + 1, fix.title, Harm.FAILS, fix=fix, key=key
        )

    def new_module(self, suffix: str) -> tuple[Path, str]:
        """A free path beside this file, and how the file imports it."""
        stem = "".join(letter if letter.isalnum() else "_" for letter in self.code.path.stem).lstrip("_0123456789")
        for number in range(1, 100):
            name = f"{stem or 'export'}_{suffix}"
            path = self.code.path.with_name(f"{name}.py" if number == 1 else f"{name}_{number}.py")
            if not (self.project.holds(path) or path.exists()):
                break
        return path, f".{path.stem}" if self.package else path.stem


def find_site(project: Project, edit: CallEdit) -> Site | None:
    for name, line in edit.stack:
        path = Path(name)
        if is_installed(path) and not project.covers(path):
            continue
        holding = project if project.holds(path) else project.with_content(path, path.read_bytes())
        code = Session(holding).code(path)
        if HELPER_MARK in (ast.get_docstring(code.module) or ""):
            continue
        calls = [call for call in assignments(code, code.module).calls if call.lineno <= line <= (call.end_lineno or 0)]
        exports = [call for call in calls if _is_export(code, call)]
        if calls:
            return Site(holding, code, (exports or calls)[0], edit.packages.get(name, ""), bool(exports))
    return None


def _is_export(code: Code, call: ast.Call) -> bool:
    names = (code.qualified(each) or dotted(each) or "" for each in (call.func, *origins(code, call.func)))
    return called(call) == WITH_STATE or any(EXPORT_CALL.fullmatch(name) for name in names)
