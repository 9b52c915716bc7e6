"""Picks out of a demo the statements that built its model, with the values of the run in place of its options."""

from __future__ import annotations

import ast
import copy
import importlib.util
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from exportable.verify.demo import statements
from exportable.worker.protocol.demos import Origin, Spelled, Step, Value

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


class CannotSlice(Exception):
    """The statements need something that a script could get only by running the demo."""


class Building(NamedTuple):
    """Statements that leave the model in the variable `model`."""

    imports: list[str]
    lines: list[str]


class _Unit(NamedTuple):
    """A statement that is taken whole or not at all."""

    statement: ast.stmt
    values: Mapping[str, Value]
    builds: bool
    runs_a_model: bool


def sliced(origin: Origin, *, on_cpu: bool) -> Building:
    """With `on_cpu`, what the demo moves to a GPU stays where it is. Raises `CannotSlice`."""
    try:
        module = ast.parse(Path(origin.path).read_bytes())
    except (OSError, SyntaxError, ValueError):  # the demo has written the file, or its Python is newer than this one
        raise CannotSlice from None
    return _Slice(origin, module, on_cpu).building()


class _Slice:
    def __init__(self, origin: Origin, module: ast.Module, on_cpu: bool) -> None:
        self._origin, self._on_cpu = origin, on_cpu
        *self._steps, self._last = origin.steps
        scope = _function_at(module, origin.function_line) if origin.function_line else module
        self._units = list(self._that_ran(scope.body))
        self._parameters = {
            node.arg for node in ast.walk(getattr(scope, "args", ast.Pass())) if isinstance(node, ast.arg)
        }
        self._import_statements = _imports(module, origin.package) if origin.function_line else {}
        for unit in self._units:
            self._import_statements.update(_imports(unit.statement, origin.package))
        self._imports: list[str] = []

    def building(self) -> Building:
        result = ast.parse(f"model = {self._origin.expression}").body[0]
        units = [*self._units, _Unit(result, self._last.values, builds=True, runs_a_model=False)]
        taken: list[tuple[dict[str, str], ast.stmt]] = []
        needed: set[str] = set()
        for at, unit in reversed(list(enumerate(units))):
            if unit.builds or (needed & statements.changes(unit.statement) and not unit.runs_a_model):
                if isinstance(unit.statement, ast.ClassDef):  # a copy of a model's class would get none of the fixes
                    raise CannotSlice
                statement = self._simplified(unit)
                needed -= statements.replaces(statement)
                constants = {}
                for name in statements.reads(statement):
                    if self._is_built_earlier(name, unit.values.get(name), units[:at]):
                        needed.add(name)
                    elif text := self._provided(name, unit.values.get(name)):
                        constants[name] = text
                taken.append((constants, statement))
        return Building(list(dict.fromkeys(self._imports)), list(_lines(reversed(taken))))

    def _that_ran(self, body: list[ast.stmt]) -> Iterator[_Unit]:
        """In a straight line: without the tests that chose them, and without the blocks around the model's call."""
        for statement in body:
            span = range(statement.lineno, (statement.end_lineno or 0) + 1)
            inside = [step for step in self._steps if step.line in span]
            leads_to_call = self._last.line in span
            blocks = _blocks(statement)
            is_on_one_line = bool(blocks) and blocks[0][0].lineno == statement.lineno
            if leads_to_call or (isinstance(statement, ast.If) and not is_on_one_line) or _only_sets_mode(statement):
                if leads_to_call and isinstance(statement, ast.With):
                    yield from _entered(statement, inside)
                for block in blocks:
                    yield from self._that_ran(block)
            elif inside:
                builds, runs_a_model = any(s.builds for s in inside), any(s.runs_a_model for s in inside)
                yield _Unit(statement, inside[0].values, builds, runs_a_model)
            if leads_to_call:
                return

    def _simplified(self, unit: _Unit) -> ast.stmt:
        simplifier = _Simplifier(unit.values, self._on_cpu)
        statement: ast.stmt = simplifier.visit(copy.deepcopy(unit.statement))
        self._imports += simplifier.imports
        return ast.parse(ast.unparse(statement)).body[0]

    def _is_built_earlier(self, name: str, value: Value | None, earlier: list[_Unit]) -> bool:
        """Whether the script repeats the statements that gave the variable its value."""
        if value is None or (value.spelled and (value.is_scalar or value.options)):
            return False
        binders = [unit for unit in earlier if name in statements.binds(unit.statement)]
        if binders and isinstance(binders[-1].statement, (*_FUNCTIONS, ast.ClassDef)):
            return value.spelled is None  # otherwise it is imported from the demo
        return bool(binders)

    def _provided(self, name: str, value: Value | None) -> str:
        """The expression to assign to the variable, or nothing where an import provides it."""
        if name in self._import_statements and name not in self._parameters:
            self._imports += self._import_statements[name]
        elif value is None:  # a builtin, or one that the statement binds itself
            pass
        elif value.spelled:
            self._imports += value.spelled.imports
            return "" if value.spelled.text == name else value.spelled.text
        elif self._origin.module and self._origin.function_line and name not in self._parameters:
            self._imports.append(f"from {self._origin.module} import {name}")
        else:
            raise CannotSlice
        return ""


def _lines(taken: Iterator[tuple[dict[str, str], ast.stmt]]) -> Iterator[str]:
    """Each statement, after the constants that it needs and does not yet have."""
    current: dict[str, str] = {}
    for constants, statement in taken:
        yield from (f"{name} = {text}" for name, text in constants.items() if current.get(name) != text)
        current.update(constants)
        for name in statements.binds(statement):
            current.pop(name, None)
        if not _does_nothing(statement):
            yield ast.unparse(statement)


def _does_nothing(statement: ast.stmt) -> bool:
    """As `model = model`, or what is left of `model.cuda()`."""
    if isinstance(statement, ast.Assign):
        return all(ast.unparse(target) == ast.unparse(statement.value) for target in statement.targets)
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Name | ast.Attribute)


def _function_at(module: ast.Module, line: int) -> ast.FunctionDef | ast.AsyncFunctionDef:
    for node in ast.walk(module):
        if isinstance(node, _FUNCTIONS) and line == min(part.lineno for part in (node, *node.decorator_list)):
            return node
    raise CannotSlice


def _blocks(statement: ast.stmt) -> list[list[ast.stmt]]:
    clauses = [*getattr(statement, "handlers", ()), *getattr(statement, "cases", ())]
    blocks = [getattr(statement, "body", []), *(clause.body for clause in clauses)]
    blocks += [getattr(statement, "orelse", []), getattr(statement, "finalbody", [])]
    return [block for block in blocks if block]


def _only_sets_mode(statement: ast.stmt) -> bool:
    """As `with torch.no_grad():`."""
    return isinstance(statement, ast.With) and all(item.optional_vars is None for item in statement.items)


def _entered(block: ast.With, steps: list[Step]) -> Iterator[_Unit]:
    """`with open(path) as file:` around the model's call gives `file = open(path).__enter__()`."""
    for item in block.items:
        if item.optional_vars and steps:
            text = f"{ast.unparse(item.optional_vars)} = ({ast.unparse(item.context_expr)}).__enter__()"
            yield _Unit(ast.parse(text).body[0], steps[0].values, steps[0].builds, runs_a_model=False)


def _imports(tree: ast.AST, package: str) -> dict[str, list[str]]:
    """For each name that is imported outside functions, the absolute statements that import just that."""
    found: dict[str, list[str]] = {}
    if isinstance(tree, ast.Import):
        for alias in tree.names:
            found.setdefault(alias.asname or alias.name.partition(".")[0], []).append(f"import {ast.unparse(alias)}")
    elif isinstance(tree, ast.ImportFrom) and (package or not tree.level):
        module = importlib.util.resolve_name("." * tree.level + (tree.module or ""), package)
        found = {alias.asname or alias.name: [f"from {module} import {ast.unparse(alias)}"] for alias in tree.names}
    elif not isinstance(tree, (*_FUNCTIONS, ast.ClassDef, ast.expr, ast.ExceptHandler)):
        for child in ast.iter_child_nodes(tree):
            for name, texts in _imports(child, package).items():
                are_plain = all(text.startswith(f"import {name}") for text in (*found.get(name, ()), *texts))
                found[name] = [*found.get(name, ()), *texts] if are_plain else texts
    return found


class _Simplifier(ast.NodeTransformer):
    """Puts in the values of command-line options, and takes out `torch.compile` and a GPU that is not there."""

    def __init__(self, values: Mapping[str, Value], on_cpu: bool) -> None:
        self._values, self._on_cpu = values, on_cpu
        self.imports: list[str] = []

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        value = self._values.get(node.value.id) if isinstance(node.value, ast.Name) else None
        if value and node.attr in value.options and isinstance(node.ctx, ast.Load):
            return self._expression(value.options[node.attr])
        return self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        value = self._values.get(node.id)
        return self._expression(value.spelled) if node.id == "__file__" and value and value.spelled else node

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        is_gpu = isinstance(node.value, str) and node.value.partition(":")[0] == "cuda"
        return ast.Constant("cpu") if is_gpu and self._on_cpu else node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        function = ast.unparse(node.func)
        if function == "torch.compile" and node.args:
            return node.args[0]
        if self._on_cpu and isinstance(node.func, ast.Attribute) and node.func.attr == "cuda":
            return node.func.value
        says_where = len(node.args) > 1 or any(keyword.arg in ("map_location", None) for keyword in node.keywords)
        if self._on_cpu and function == "torch.load" and not says_where:
            node.keywords.append(ast.keyword("map_location", ast.Constant("cpu")))
        return node

    def _expression(self, spelled: Spelled) -> ast.expr:
        self.imports += spelled.imports
        return ast.parse(spelled.text, mode="eval").body
