"""`Code`: all that a rule can ask about a file. A question is answered only when it is asked."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from exportable.facts import effects
from exportable.facts.expressions import evaluate
from exportable.facts.links import Links
from exportable.facts.observed import FileRun, Observations, Seen
from exportable.facts.values import UNKNOWN, Kind, Value, join, observed
from exportable.syntax.liveness import during_export
from exportable.syntax.nodes import (
    FUNCTIONS,
    Function,
    bind,
    end,
    integer,
    last_name,
    parameters,
    same,
    start,
    statements,
    walk,
)
from exportable.syntax.source import Source
from exportable.syntax.suppression import Suppressions

if TYPE_CHECKING:
    from exportable.project import Project

_MAX_DEPTH = 60
_MAX_FUNCTION_HOPS = 4
_NOT_RUN = FileRun()


class Session:
    """The facts worked out while one file is checked. Starting afresh for each keeps results independent of order."""

    def __init__(self, project: Project, observations: Observations | None = None) -> None:
        self.project = project
        self.observations = observations
        self.names = project.names
        self.reach = project.reach
        self.depth = 0
        self.hops = 0
        self.entered: set[Function] = set()
        self._codes: dict[Path, Code] = {}
        self._made: list[Code] = []

    def code(self, path: Path) -> Code:
        if path not in self._codes:
            self._codes[path] = self.private_code(self.project.source(path))
        return self._codes[path]

    def private_code(self, source: Source) -> Code:
        self._made.append(Code(source, self))
        return self._made[-1]

    def close(self) -> None:
        """Lets go of the trees at once: the collector, which would find these cycles, is off."""
        for code in self._made:
            vars(code).clear()
        self._made.clear()
        self._codes.clear()


class Code(Links):
    """See also the bases: `Links` (names), `Flow` (definitions and uses) and `Tree` (parents and blocks)."""

    def __init__(self, source: Source, session: Session) -> None:
        super().__init__(source, session)
        observations = session.observations
        self.settings = session.project.settings
        self.target = self.settings.target
        self.watched = observations is not None
        """Whether a run's observations are at hand."""
        self.exporter = observations.exporter if observations else None
        """`torchscript`, `dynamo`, or None where no run has told."""
        self.opset = observations.opset if observations else None
        self.error = observations.error if observations else ""
        self.run = observations.files.get(self.path, _NOT_RUN) if observations else _NOT_RUN
        self.given: Mapping[Function, Mapping[str, Callable[[], Value]]] = {}
        """The arguments of the one call that this `Code` was made for, if it was."""
        self._values: dict[ast.AST, Value] = {}

    def value(self, node: ast.expr) -> Value:
        """What the source, and a run if there was one, show of an expression."""
        if (known := self._values.get(node)) is not None:
            return known
        session = self.session
        if session.depth > _MAX_DEPTH:
            value = UNKNOWN
        else:
            # A value that depends on itself, as in a loop, is unknown to its own parts.
            self._values[node] = UNKNOWN
            session.depth += 1
            try:
                value = evaluate(self, node)
            finally:
                session.depth -= 1
        if self.watched and (seen := self.seen(node)):
            value = observed(value, seen)
        elif value.seen:
            value = replace(value, seen=None)
        self._values[node] = value
        return value

    def remember(self, key: ast.AST, work_out: Callable[[], Value]) -> Value:
        """A value that takes a look into another function, which is done once and only so far."""
        if key not in self._values:
            if self.session.hops >= _MAX_FUNCTION_HOPS:
                return UNKNOWN
            self._values[key] = UNKNOWN
            self.session.hops += 1
            try:
                self._values[key] = work_out()
            finally:
                self.session.hops -= 1
        return self._values[key]

    def result(self, call: ast.Call, other: Code, function: Function) -> Value:
        """What a function of the project returns to one call."""
        session = self.session
        if session.hops >= _MAX_FUNCTION_HOPS or function in session.entered:
            return UNKNOWN
        names = list(parameters(function.args))
        bound = bind(call, names[1:] if names[:1] in (["self"], ["cls"]) else names) or {}
        # A `Code` of its own, so that what this call passes is not taken for what every call does.
        callee = session.private_code(other.source)
        callee.given = {function: {name: partial(self.value, argument) for name, argument in bound.items()}}
        returns = [statement for statement in statements(function.body) if isinstance(statement, ast.Return)]
        session.hops += 1
        session.entered.add(function)
        try:
            value = join(callee.value(each.value) if each.value else Value(Kind.NONE, True) for each in returns)
        finally:
            session.hops -= 1
            session.entered.discard(function)
        plain = all(last_name(decorator) in ("staticmethod", "script") for decorator in function.decorator_list)
        certain = plain and not other.owner(function) and isinstance(function.body[-1], ast.Return)
        # A size of one of the callee's tensors names nothing that the caller can see.
        return value if certain and value.is_tensor else value.guessed()

    def seen(self, node: ast.expr) -> Seen | None:
        return self.run.expressions.get((*start(node), *end(node))) if self.watched else None

    def integer(self, node: ast.expr) -> int | None:
        """The integer that an expression always is."""
        if (literal := integer(node)) is not None:
            return literal
        return constant if type(constant := self.value(node).constant) is int else None

    def same_value(self, first: ast.expr, second: ast.expr) -> bool:
        """Whether two pure expressions are spelled alike and their names mean the same at both."""
        if first is second:
            return True
        earlier, later = sorted((first, second), key=start)
        return same(first, second) and self.is_pure(first) and self.unchanged(earlier, later)

    def arguments(self, call: ast.Call, *names: str) -> dict[str, ast.expr] | None:
        """A call's arguments by name, for `torch.f(x, ...)` and `x.f(...)` alike: `names` starts with the tensor."""
        is_method = isinstance(call.func, ast.Attribute) and self.meaning(call.func) is None
        return bind(call, names, [call.func.value] if is_method and isinstance(call.func, ast.Attribute) else [])

    def is_torch_call(self, node: ast.AST, *names: str) -> bool:
        """Whether this is `torch.name(...)`, `F.name(...)`, or `x.name(...)` on what is, or may be, a tensor."""
        if not isinstance(node, ast.Call):
            return False
        if qualified := self.qualified(node.func):
            module, _, name = qualified.rpartition(".")
            return name in names and module in ("torch", "torch.nn.functional", "torch.Tensor")
        if not isinstance(node.func, ast.Attribute) or node.func.attr not in names or self.meaning(node.func):
            return False
        return not self.is_self(node.func.value) and self.value(node.func.value).kind in (Kind.TENSOR, Kind.UNKNOWN)

    def is_pure(self, node: ast.AST) -> bool:
        """Whether evaluating an expression twice, or not at all, changes nothing. It may still raise."""
        return effects.is_pure(self, node)

    def can_hoist(self, node: ast.expr) -> bool:
        """Whether an expression can be worked out in a statement of its own, just before the one that it is in."""
        return effects.can_hoist(self, node)

    def during_export(self, test: ast.expr) -> bool | None:
        return during_export(test, self.exporter)

    def ran(self, node: ast.AST) -> bool:
        """Whether the watched run reached a node's statement."""
        return self.statement(node).lineno in self.run.lines

    def blamed(self, node: ast.expr | ast.stmt) -> bool:
        """Whether a fault of the watched export leads to one of a node's lines; of a compound statement, its header."""
        body: Sequence[ast.stmt] = getattr(node, "body", ()) if isinstance(node, ast.stmt) else ()
        last = max(node.lineno, body[0].lineno - 1) if body else node.end_lineno or node.lineno
        return any(line in self.run.blamed for line in range(node.lineno, last + 1))

    def scripted(self, node: ast.AST) -> bool:
        """Whether TorchScript is known to compile the function around a node. The export guard is false there."""
        function = node if isinstance(node, FUNCTIONS) else self.function(node)
        if function is None:
            return False
        return function.lineno in self.run.scripted or self.symbol(function) in self.session.reach.scripted

    def reached(self, node: ast.AST) -> bool:
        """Whether a model reaches the function around a node: in the run if there was one, else by the source."""
        functions = [holder for holder in (node, *self.ancestors(node)) if isinstance(holder, FUNCTIONS)]
        if self.watched:
            return bool(functions) and functions[0].lineno in self.run.functions
        return any(self.symbol(function) in self.session.reach.callers for function in functions)

    @cached_property
    def suppressions(self) -> Suppressions:
        return Suppressions(self.source)

    def silenced(self, rule: str, statement: ast.stmt) -> bool:
        """For a fix that takes in neighbouring statements: whether a comment tells it to leave this one."""
        return self.suppressions.silences([rule], range(statement.lineno, end(statement)[0] + 1))

    def inside_try(self, node: ast.AST) -> bool:
        """Whether a handler in the same function may catch what a node raises."""
        for holder in self.ancestors(node):
            if isinstance(holder, FUNCTIONS):
                break
            if isinstance(holder, ast.Try) and holder.handlers and any(node in walk(inner) for inner in holder.body):
                return True
        return False
