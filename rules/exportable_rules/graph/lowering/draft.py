"""The copy of the user's statements that the passes work on, and the way from it back to the facts."""

from __future__ import annotations

import ast
import copy
import re
from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any, TypeVar

from exportable.authoring import Code, Helper, Hole, Import, Kind, Template, joined
from exportable.facts.dependence import Dependence, dependence, tests_a_type
from exportable.facts.observed import Seen
from exportable.syntax.nodes import FUNCTIONS, called, children, end, index_parts, last_name, parameters, start, walk
from exportable_rules.graph._joins import Obstacle
from exportable_rules.graph.lowering.variables import read

Root = ast.If | ast.IfExp | ast.For | ast.While | ast.ListComp | ast.GeneratorExp
_Node = TypeVar("_Node", bound=ast.AST)
_Part = ast.expr | str | int | Sequence[ast.expr | str]

_OUTSIDE_NAME = re.compile(r"__outside_(\w+?)__")
_OUTSIDE: dict[str, Hole] = {
    "torch": Import("torch"),
    "cond": Helper("cond", "_cond"),
    "while_loop": Helper("while_loop", "_while_loop"),
    "sym_min": Helper("size_math", "_sym_min"),
    "sym_max": Helper("size_math", "_sym_max"),
    **{
        name: Helper("control_flow", f"_{name}")
        for name in ("branch", "loop", "growing_loop", "scripted_loop", "extended", "tensors")
    },
}
"""What new code may name without a value, as in `{torch}.cat(...)`."""
_KINDS = (Kind.TENSOR, Kind.INT, Kind.FLOAT, Kind.BOOL, Kind.SEQUENCE, Kind.SHAPE, Kind.NONE)
"""Those whose names are also the names of a run's types."""
_ABOUT_TYPES = ("dim", "ndim", "dtype", "device", "is_tensor")


class Helpers(Enum):
    """Which helpers a draft takes where it has a choice. Each is longer than the one before, and allows more."""

    PLAIN = "plain"
    USUAL = "usual"
    GENERAL = "general"


class Draft:
    def __init__(self, code: Code, root: Root, statements: Sequence[ast.stmt], helpers: Helpers) -> None:
        function = code.function(root)
        assert function is not None
        self.code, self.root, self.function, self.helpers = code, root, function, helpers
        self.statements = [copied(statement) for statement in statements]
        self.is_torchscript = code.exporter == "torchscript"
        self.is_method = _can_take_methods(code.parent(function)) and "self" in parameters(function.args)
        """Whether the new functions are methods too. Otherwise they stand in the module."""
        self.other_forms: set[Helpers] = set()
        """The helpers with which a draft would differ from one with the usual helpers."""
        self.is_plain = False
        """Whether it is one branch that `torch.cond` itself records."""
        self.functions: list[ast.FunctionDef] = []
        self.unknown: set[str] = set()
        """The variables whose values only the graph will know: counters, state, and what is made from them."""
        self.rows: set[str] = set()
        """The variables that run through a tensor's rows. Their sizes are known, though their values are not."""
        self.lists: set[str] = set()
        """The lists that have become tensors."""
        self.taken_for_tensors: list[str] = []
        """Parameters that are iterated over. Another caller may pass a list."""
        self.depth = 0
        """The number of subgraphs around the statement that is being lowered."""
        self._words = set(re.findall(r"\w+", code.text(function)))

    def fresh(self, name: str) -> str:
        """A name like this one for a new variable."""
        found = _unused(name, self._words)
        self._words.add(found)
        return found

    def define(self, role: str, names: Sequence[str], body: list[ast.stmt]) -> str:
        """Adds a function, and gives the code that names it."""
        code = self.code
        # Several fixes may be made at once, so each takes its names from its place among the others.
        number = sum(isinstance(node, Root) and start(node) < start(self.root) for node in walk(*self._namesakes()))
        stem = f"{self._prefix()}_{self.function.name.strip('_')}_{role}"
        taken = {*re.findall(r"\w+", code.source.text), *(each.name for each in self.functions)}
        name = _unused(f"{stem}{number + 1}" if number else stem, taken)
        [function] = statements_of(f"def {name}({', '.join(['self', *names] if self.is_method else names)}): pass")
        assert isinstance(function, ast.FunctionDef)
        function.body = body
        self.functions.append(function)
        return f"self.{name}" if self.is_method else name

    def _namesakes(self) -> list[ast.AST]:
        """The functions whose new functions could get the same names in the same scope, as `run` and `_run`."""
        scope = self.code.parent(self.function) if self.is_method else None
        name = self.function.name.strip("_")
        functions = [node for node in walk(scope or self.code.module) if isinstance(node, FUNCTIONS)]
        return [function for function in functions if function.name.strip("_") == name]

    def _prefix(self) -> str:
        """A subclass puts its name before its new methods, or they would override those that its base was given."""
        cls = self.code.parent(self.function)
        if not (self.is_method and isinstance(cls, ast.ClassDef)):
            return ""
        if all((self.code.qualified(base) or "").startswith("torch.") for base in cls.bases):
            return ""
        return f"_{cls.name.strip('_').lower()}"

    def types(self, node: ast.AST) -> frozenset[str]:
        """What an expression was in the run, or else what the source shows. Empty where neither tells."""
        found = original(node)
        if not isinstance(found, ast.expr):
            return frozenset()
        value = self.code.value(found)
        if value.seen:
            return value.seen.types
        return frozenset([value.kind.name.lower()] if value.kind in _KINDS else ())

    def types_of_variable(self, name: str, scope: ast.AST | None = None) -> frozenset[str]:
        """All that a variable was where the original reads it: in a part of the function, or from the root on."""
        reads = [node for node in walk(scope or self.function) if isinstance(node, ast.Name) and node.id == name]
        later = [node for node in reads if isinstance(node.ctx, ast.Load) and node.lineno >= self.root.lineno]
        return frozenset().union(*(self.types(copied(node)) for node in later))

    def first_values(self, name: str) -> list[ast.expr]:
        """What the original assigns to a variable before the root."""
        found = self.code.definitions_at(name, self.code.statement(self.root))
        return [copied(each.expression) for each in found if each.expression]

    def _seen(self, node: ast.AST) -> Seen | None:
        found = original(node)
        return self.code.seen(found) if isinstance(found, ast.expr) else None

    def rank(self, node: ast.AST) -> int | None:
        seen = self._seen(node)
        return min(seen.ranks) if seen and len(seen.ranks) == 1 else None

    def dtypes(self, node: ast.AST) -> frozenset[str]:
        seen = self._seen(node)
        return seen.dtypes if seen else frozenset()

    def saw_length_follow_values(self) -> bool:
        """Whether a tensor that is made after the root had a size which no formula of the input's sizes gives."""
        later = [node for node in walk(self.function) if isinstance(node, ast.expr) and start(node) > end(self.root)]
        tensors = [seen for node in later if (seen := self.code.seen(node)) and seen.types == {"tensor"}]
        return any(None in row for seen in tensors if seen.dynamic_axes for row in seen.terms)

    def is_cell(self, node: ast.AST) -> bool:
        seen = self._seen(node)
        return seen is not None and any(name.endswith((".GRUCell", ".LSTMCell")) for name in seen.classes)

    def is_tensor(self, node: ast.AST) -> bool:
        """Whether an expression of the copy gives a tensor."""
        if getattr(node, "gives_tensor", False) or (isinstance(node, ast.Name) and node.id in self.lists):
            return True
        return self.types(node) == {"tensor"}

    def reads_unknown(self, node: ast.AST) -> bool:
        if isinstance(node, ast.Name):
            return node.id in self.unknown
        if isinstance(node, ast.expr) and (tests_a_type(node) or (called(node) or last_name(node)) in _ABOUT_TYPES):
            return False
        return not self._is_constant_size(node) and any(map(self.reads_unknown, children(node)))

    def _is_constant_size(self, node: ast.AST) -> bool:
        is_size = called(node) in ("size", "len") or (
            isinstance(node, ast.Subscript) and last_name(node.value) == "shape"
        )
        if is_size and set(read(node)) - {"len"} <= self.rows:
            return True
        seen = self._seen(node) if is_size else None
        return seen is not None and len(seen.values) == 1

    def dependence(self, node: ast.AST) -> Dependence:
        found = original(node)
        return dependence(self.code, found) if isinstance(found, ast.expr) else Dependence.NONE

    def obstacle(self, node: ast.AST) -> Obstacle:
        found = original(node)
        text = self.code.text(found) if found else ast.unparse(ast.fix_missing_locations(node))
        return Obstacle("of `" + text.partition("\n")[0][:60] + "`")


def _can_take_methods(holder: ast.AST | None) -> bool:
    """TorchScript compiles every method of a class that has no base, and could not compile the new ones."""
    return isinstance(holder, ast.ClassDef) and any(last_name(base) != "object" for base in holder.bases)


def _unused(name: str, taken: set[str]) -> str:
    return next(each for each in (name, *(f"{name}_{n}" for n in range(2, len(taken) + 3))) if each not in taken)


def mark(node: ast.AST, **marks: object) -> None:
    """Notes something on a node of the copy. The note goes along when the node is copied again."""
    for name, value in marks.items():
        setattr(node, name, value)


def copied(node: _Node) -> _Node:
    """A copy whose nodes know their originals."""
    new = copy.copy(node)
    for field, value in ast.iter_fields(node):
        if isinstance(value, list):
            setattr(new, field, [copied(item) if isinstance(item, ast.AST) else item for item in value])
        elif isinstance(value, ast.AST):
            setattr(new, field, copied(value))
    if not hasattr(new, "original"):
        mark(new, original=node)
    return new


def original(node: ast.AST) -> ast.AST | None:
    """The user's node that a node of the copy stands for. None for new code."""
    return getattr(node, "original", None)


def standing_for(new: _Node, old: ast.AST, gives_tensor: bool = False) -> _Node:
    """The new node, with what is known of the one that it replaces."""
    mark(new, original=original(old), gives_tensor=gives_tensor)
    return new


def statements_of(text: str, **parts: _Part) -> list[ast.stmt]:
    """New code. A part is a node, code as text, or several of those with commas between."""
    nodes: dict[str, ast.expr] = {}

    def spelled(part: _Part) -> str:
        if isinstance(part, ast.expr):
            nodes[name := f"__part_{len(nodes)}__"] = part
            return name
        return str(part) if isinstance(part, (str, int)) else ", ".join(map(spelled, part))

    names = {name: f"__outside_{name}__" for name in _OUTSIDE} | {name: spelled(part) for name, part in parts.items()}
    module = ast.parse(text.format(**names))
    for node in ast.walk(module):
        mark(node, original=None)
    return rewritten(module.body, lambda node: copied(nodes[node.id]) if getattr(node, "id", "") in nodes else node)


def expression_of(text: str, **parts: _Part) -> ast.expr:
    [statement] = statements_of(text, **parts)
    assert isinstance(statement, ast.Expr)
    return statement.value


def rewritten(nodes: list[_Node], change: Callable[[Any], Any]) -> list[_Node]:
    """The nodes, changed in place from the leaves up. For a statement, `change` may give a list of them."""
    found: list[Any] = []
    for node in nodes:
        if isinstance(node, ast.AST):
            for field, value in ast.iter_fields(node):
                if isinstance(value, list):
                    setattr(node, field, rewritten(value, change))
                elif isinstance(value, ast.AST):
                    setattr(node, field, rewritten([value], change)[0])
            node = change(node)
        found += node if isinstance(node, list) else [node]
    return found


def as_template(statements: list[ast.stmt]) -> Template:
    for node in reversed(list(ast.walk(ast.Module(statements, [])))):
        # `unparse` would write `x[..., *index]`, which is a syntax error before Python 3.11.
        if isinstance(node, ast.Subscript) and any(isinstance(part, ast.Starred) for part in index_parts(node)):
            node.slice = ast.Name(ast.unparse(node.slice))
        if isinstance(node, (ast.If, ast.For, ast.While, ast.With)) and not node.body:
            node.body = [ast.Pass()]
    text = ast.unparse(ast.fix_missing_locations(ast.Module(statements, [])))
    pieces = _OUTSIDE_NAME.split(text)
    return joined("", [_OUTSIDE[piece] if at % 2 else piece for at, piece in enumerate(pieces)])
