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

from exportable.syntax.edits import Helper
from exportable.syntax.nodes import first_line, imported, is_store, walk

_TOOL_COMMENT = re.compile(r"  # (type: ignore|noqa).*")


@dataclass(frozen=True)
class Part:
    """One top-level definition of a helper module."""

    text: str
    needs: tuple[Helper, ...]
    imports: Mapping[str, str]
    builtins: frozenset[str]

    def module(self, renamed: Mapping[str, str]) -> cst.Module:
        return cst.parse_module(self.text).visit(_Rename(renamed))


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
        local |= {node.id for node in walk(statement) if isinstance(node, ast.Name) and is_store(node)}
        lines = text.splitlines(keepends=True)[first_line(statement) - 1 : statement.end_lineno]
        found[name] = Part(
            _TOOL_COMMENT.sub("", "".join(lines)),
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
