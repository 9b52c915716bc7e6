"""Compiles a source file again with a probe around each expression, and swaps that code into its live functions.

The source text stays as it is, so TorchScript and tracebacks see no change.
"""

from __future__ import annotations

import ast
import marshal
import pickle
from dataclasses import dataclass
from functools import partial
from types import CodeType, FunctionType
from typing import Any

from ..protocol.verdicts import Span
from ..system import overlay
from ..system.frames import user_path
from ..system.swapping import live_functions, paired
from .checks import is_check
from .following import OPERATORS

PROBE, OPERATE, CALLEE = "__exportable_see__", "__exportable_operate__", "__exportable_callee__"

# A field of a t-string (Python 3.14) must stay a direct part of its string, as that of an f-string must.
_FIELDS = (ast.FormattedValue, getattr(ast, "Interpolation", ast.FormattedValue))
_UNWRAPPED = (ast.Constant, ast.Starred, ast.Slice, *_FIELDS, ast.Lambda, ast.GeneratorExp)
_READERS = ("item", "tolist", "numpy", "equal", "allclose", "nonzero", "unique", "where", "masked_select", "numel")
_SKIPPED_FIELDS = ("annotation", "returns", "decorator_list", "pattern", "format_spec", "type_params", "args")


@dataclass
class Site:
    path: str
    statement: int
    """The first line of the statement."""
    span: Span | None
    """None for the mark that a statement or function has begun."""
    role: str = ""
    """`function`; `test` (its truth picks a branch); `check` (a test whose other arm only raises or prints);
    `loop` (its length counts the turns); or `choice` (min, max)."""
    name: str = ""
    """Of the function that it calls, or the attribute that it reads."""
    pair: tuple[Any, Any] | None = None
    """The operands of a choice: each a constant, or a list that holds a site's number."""
    leaves_torch: bool = False
    """It gives Python a tensor's values, or a tensor whose size depends on them."""


class Instrumenter:
    def __init__(self) -> None:
        self.sites: list[Site] = []
        self.done: set[str] = set()
        self.statement_of: dict[tuple[str, int], int] = {}
        self._swapped: list[tuple[FunctionType, CodeType]] = []

    def instrument(self, paths: set[str]) -> None:
        self.done |= paths
        for filename, found in sorted(live_functions(paths).items()):
            first = len(self.sites)
            try:
                kept = overlay.cached(filename, f"sites from {first}", partial(_compile_twice, filename, first))
            except (OSError, SyntaxError, ValueError, RecursionError):
                continue  # the file runs unwatched
            code, sites, statement_of = pickle.loads(kept)
            self.sites += sites
            self.statement_of.update(statement_of)
            probed = {old: new for old, new in paired(*marshal.loads(code)) if old.co_freevars == new.co_freevars}
            for function in found:
                if function.__code__ in probed:
                    self._swapped.append((function, function.__code__))
                    function.__code__ = probed[function.__code__]

    def undo(self) -> None:
        for function, code in self._swapped:
            function.__code__ = code


def _compile_twice(filename: str, first_site: int) -> bytes:
    """A pickle of the file's code without and with probes, its sites, and the statement of each line."""
    tree = ast.parse(overlay.source_of(filename), filename)
    plain = compile(tree, filename, "exec", dont_inherit=True)
    prober = _Prober(user_path(filename) or filename, first_site)
    prober.descend(tree)
    probed = compile(tree, filename, "exec", dont_inherit=True)
    return pickle.dumps((marshal.dumps((plain, probed)), prober.sites, prober.statement_of))


class _Prober:
    def __init__(self, path: str, first_site: int) -> None:
        self._path, self._first_site = path, first_site
        self.sites: list[Site] = []
        self.statement_of: dict[tuple[str, int], int] = {}
        self._statement = 0
        self._in_assert = False

    def descend(self, node: ast.AST) -> None:
        for name, value in ast.iter_fields(node):
            if name in _SKIPPED_FIELDS and not isinstance(node, ast.Call):
                continue
            role = _role(node, name)
            if self._in_assert:
                role = "check" if name == "test" and isinstance(node, ast.stmt) else ""
            if isinstance(value, ast.AST):
                setattr(node, name, self._child(value, role))
            elif isinstance(value, list) and value and isinstance(value[0], ast.stmt):
                setattr(node, name, self._block(node, value))
            elif isinstance(value, list):
                setattr(node, name, [self._child(item, role) if isinstance(item, ast.AST) else item for item in value])

    def _block(self, parent: ast.AST, statements: list[ast.stmt]) -> list[ast.stmt]:
        block = []
        for statement in statements:
            self._statement, self._in_assert = statement.lineno, is_check((self._path, statement.lineno))
            for line in range(statement.lineno, (statement.end_lineno or 0) + 1):
                self.statement_of[self._path, line] = statement.lineno
            if not isinstance(parent, (ast.Module, ast.ClassDef)):
                block.append(self._mark(statement, ""))
            if not isinstance(parent, (ast.Module, ast.ClassDef)) or hasattr(statement, "body"):
                self.descend(statement)
            block.append(_followed_update(statement))
        self._in_assert = False
        if isinstance(parent, (ast.FunctionDef, ast.AsyncFunctionDef)):
            block.insert(0, self._mark(parent, "function"))
        return block

    def _mark(self, statement: ast.stmt, role: str) -> ast.stmt:
        nothing = ast.copy_location(ast.Constant(None), statement)
        call = self._probe(Site(self._path, statement.lineno, None, role), nothing)
        return ast.copy_location(ast.Expr(call), statement)

    def _child(self, node: ast.AST, role: str) -> ast.AST:
        self.descend(node)
        if not isinstance(node, ast.expr) or isinstance(node, _UNWRAPPED):
            return node
        if not isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
            return node
        if isinstance(node, ast.Tuple) and any(isinstance(item, ast.Slice) for item in node.elts):
            return node
        span = (node.lineno, node.col_offset, node.end_lineno or 0, node.end_col_offset or 0)
        site = Site(self._path, self._statement, span, role, _last_name(node))
        if not self._in_assert:
            site.leaves_torch = isinstance(node, ast.Attribute) and node.attr in _READERS
            _find_choice(node, site)
        return self._probe(site, _followed(node, self._first_site + len(self.sites)))

    def _probe(self, site: Site, node: ast.expr) -> ast.expr:
        self.sites.append(site)
        return _hook(PROBE, node, self._first_site + len(self.sites) - 1, node)


def _followed_update(statement: ast.stmt) -> ast.stmt:
    """`scale *= n` would drop a size where `scale` is an ordinary float."""
    if not isinstance(statement, ast.AugAssign) or not isinstance(statement.target, ast.Name):
        return statement
    old = ast.copy_location(ast.Name(statement.target.id, ast.Load()), statement.target)
    new = _hook(OPERATE, statement, -1, f"Aug{type(statement.op).__name__}", old, statement.value)
    is_followed = f"Aug{type(statement.op).__name__}" in OPERATORS
    return ast.copy_location(ast.Assign([statement.target], new), statement) if is_followed else statement


def _hook(name: str, place: ast.expr | ast.stmt, *arguments: Any) -> ast.expr:
    nodes = [one if isinstance(one, ast.expr) else ast.copy_location(ast.Constant(one), place) for one in arguments]
    return ast.copy_location(ast.Call(ast.copy_location(ast.Name(name, ast.Load()), place), nodes, []), place)


def _followed(node: ast.expr, site: int) -> ast.expr:
    """The expression, with its operator or function behind the hook that follows sizes through it."""
    if isinstance(node, ast.Call):
        node.func = _hook(CALLEE, node.func, site, node.func, bool(node.args or node.keywords))
        return node
    kind: ast.AST = getattr(node, "op", node)
    operands: list[ast.expr] = []
    if isinstance(node, ast.BinOp):
        operands = [node.left, node.right]
    elif isinstance(node, ast.UnaryOp):
        operands = [node.operand]
    elif isinstance(node, ast.Compare) and len(node.ops) == 1:
        kind, operands = node.ops[0], [node.left, *node.comparators]
    elif isinstance(node, ast.Subscript):
        operands = [node.value, _as_value(node.slice)]
    elif isinstance(node, ast.JoinedStr):
        fields = [part for part in node.values if isinstance(part, ast.FormattedValue)]
        if all(part.conversion < 0 and part.format_spec is None for part in fields):
            operands = [part.value if isinstance(part, ast.FormattedValue) else part for part in node.values]
    name = type(kind).__name__
    return _hook(OPERATE, node, site, name, *operands) if operands and name in OPERATORS else node


def _as_value(index: ast.expr) -> ast.expr:
    if type(index).__name__ in ("Index", "ExtSlice"):  # before Python 3.9
        inner = getattr(index, "value", None) or ast.Tuple(getattr(index, "dims", []), ast.Load())
        return _as_value(inner)
    if isinstance(index, ast.Slice):
        return _hook(OPERATE, index, -1, "Slice", index.lower, index.upper, index.step)
    if isinstance(index, ast.Tuple):
        return ast.copy_location(ast.Tuple([_as_value(item) for item in index.elts], ast.Load()), index)
    return index


def _role(parent: ast.AST, field: str) -> str:
    if field in ("test", "ifs"):
        return "test"
    return "loop" if field == "iter" else ""


def _last_name(node: ast.expr) -> str:
    if isinstance(node, ast.Call):
        function = _unwrapped(node.func)
        return str(getattr(function, "attr", None) or getattr(function, "id", ""))
    return node.attr if isinstance(node, ast.Attribute) else ""


def _find_choice(node: ast.expr, site: Site) -> None:
    if (
        isinstance(node, ast.Call)
        and len(node.args) == 2
        and getattr(_unwrapped(node.func), "id", "") in ("min", "max")
    ):
        site.role, site.pair = site.role or "choice", (_operand(node.args[0]), _operand(node.args[1]))


def _unwrapped(node: ast.expr) -> ast.expr:
    return node.args[1] if isinstance(node, ast.Call) and getattr(node.func, "id", "") == PROBE else node


def _operand(node: Any) -> Any:
    return getattr(node, "value", None) if _unwrapped(node) is node else [node.args[0].value]
