"""Reads the helpers that fixes copy into a user's project."""

from __future__ import annotations

import ast
import builtins
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import libcst as cst

from exportable.codemod.imports import merged
from exportable.index.summary import HELPER_MARK
from exportable.syntax.edits import Helper
from exportable.syntax.nodes import first_line, imported, walk

_TOOL_COMMENT = re.compile(r"  # (type: ignore|noqa).*")


@dataclass(frozen=True)
class Part:
    """One top-level definition of a helper module."""

    helper: Helper
    text: str
    is_constant: bool
    needs: tuple[Helper, ...]
    imports: Mapping[str, str]
    builtins: frozenset[str]

    def module(self, renamed: Mapping[str, str], marked: bool) -> cst.Module:
        module = cst.parse_module(self.text).visit(_Rename(renamed))
        return module.visit(_Mark()) if marked else module


@cache
def parts(folder: Path, module: str) -> dict[str, Part]:
    text = (folder / f"{module}.py").read_text(encoding="utf-8")
    body = ast.parse(text).body
    bound = {k: v for s in body if isinstance(s, (ast.Import, ast.ImportFrom)) for k, v in imported(s)}
    own = {name: statement for statement in body if (name := _defined_name(statement))}
    helpers = {name: Helper(module, name) for name in own}
    helpers |= {local: Helper(*meaning[1:].split(".")) for local, meaning in bound.items() if meaning.startswith(".")}
    found = {}
    for name, statement in own.items():
        used = sorted({node.id for node in ast.walk(statement) if isinstance(node, ast.Name)})
        local = {node.arg for node in walk(statement) if isinstance(node, ast.arg)}
        lines = text.splitlines(keepends=True)[first_line(statement) - 1 : statement.end_lineno]
        found[name] = Part(
            helpers[name],
            _TOOL_COMMENT.sub("", "".join(lines)),
            is_constant=not isinstance(statement, (ast.FunctionDef, ast.ClassDef)),
            needs=tuple(helpers[each] for each in used if each in helpers and each != name),
            imports={each: bound[each] for each in used if each in bound and each not in helpers},
            builtins=frozenset(each for each in used if hasattr(builtins, each) and each not in local),
        )
    return found


def _defined_name(statement: ast.stmt) -> str | None:
    if isinstance(statement, (ast.FunctionDef, ast.ClassDef)):
        return statement.name
    target = statement.targets[0] if isinstance(statement, ast.Assign) else getattr(statement, "target", None)
    return target.id if isinstance(target, ast.Name) else None


def closure(folder: Path, *helpers: Helper) -> list[Part]:
    """Helpers with all that they use, each after what it needs."""
    ordered: list[Part] = []
    entered: set[Helper] = set()

    def enter(helper: Helper) -> None:
        if helper not in entered:
            entered.add(helper)
            part = parts(folder, helper.module)[helper.name]
            for needed in part.needs:
                enter(needed)
            ordered.append(part)

    for helper in helpers:
        enter(helper)
    return ordered


def standalone(folder: Path, module: str) -> str:
    """A helper module as one file that imports no other."""
    everything = closure(folder, *(part.helper for part in parts(folder, module).values()))
    own = ast.parse((folder / f"{module}.py").read_text(encoding="utf-8"))
    meanings = {local: meaning for part in everything for local, meaning in part.imports.items()}
    standard: list[str] = []
    others: list[str] = []
    for local, meaning in sorted(meanings.items(), key=lambda pair: (pair[1].startswith("torch"), pair[1])):
        parent, _, last = meaning.rpartition(".")
        from_parent = parent and last == local
        (others if meaning.startswith("torch") else standard).append(
            f"from {parent} import {last}" if from_parent else f"import {meaning}" + f" as {local}" * (local != meaning)
        )
    lines = [*merged(standard), *[""] * bool(standard and others), *merged(others)]
    header = f'"""{ast.get_docstring(own)}\n\n{HELPER_MARK}\n"""\n\n' + "".join(f"{line}\n" for line in lines)
    return "\n\n".join([header, *(part.text for part in everything)])


class _Rename(cst.CSTTransformer):
    def __init__(self, renamed: Mapping[str, str]) -> None:
        self._renamed = renamed
        self._labels: set[cst.Name | None] = set()

    def visit_Attribute(self, node: cst.Attribute) -> None:
        self._labels.add(node.attr)

    def visit_Arg(self, node: cst.Arg) -> None:
        self._labels.add(node.keyword)

    def leave_Name(self, original_node: cst.Name, updated_node: cst.Name) -> cst.BaseExpression:
        if original_node in self._labels or original_node.value not in self._renamed:
            return updated_node
        spelled = cst.parse_expression(self._renamed[original_node.value])
        return spelled.with_changes(lpar=updated_node.lpar, rpar=updated_node.rpar)


class _Mark(cst.CSTTransformer):
    """Signs the first docstring, by which later runs know the copy."""

    def __init__(self) -> None:
        self._done = False

    def leave_SimpleString(self, original_node: cst.SimpleString, updated_node: cst.SimpleString) -> cst.SimpleString:
        if self._done or updated_node.quote != '"""':
            return updated_node
        self._done = True
        text = updated_node.value[:-3]
        signed = (
            f"{text} {HELPER_MARK}"
            if "\n" not in text and len(text) < 90
            else f"{text.rstrip()}\n\n    {HELPER_MARK}\n    "
        )
        return updated_node.with_changes(value=f'{signed}"""')
