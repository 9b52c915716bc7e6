"""What the inference may ask of a file, and how far it follows calls."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from exportable.facts.callgraph import CallGraph
from exportable.facts.links import Files
from exportable.facts.observed import FileRun
from exportable.facts.values import UNKNOWN, Kind, Value, join
from exportable.syntax.nodes import FUNCTIONS, Function, bind, integer, last_name, parameters, statements
from exportable.syntax.source import Source

_MAX_FUNCTION_HOPS = 4
_NOT_RUN = FileRun()


class Evaluator(CallGraph):
    def __init__(self, source: Source, session: Files[Any]) -> None:
        super().__init__(source, session)
        observations = session.observations
        self.watched = observations is not None
        """Whether a run's observations are at hand."""
        self.run = observations.files.get(self.path, _NOT_RUN) if observations else _NOT_RUN
        self.given: Mapping[Function, Mapping[str, Callable[[], Value]]] = {}
        """The arguments of the one call that this copy of the file was made for, if it was."""
        self._values: dict[ast.AST, Value] = {}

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

    def result(self, call: ast.Call, other: Evaluator, function: Function) -> Value:
        """What a function of the project returns to one call."""
        session = self.session
        if session.hops >= _MAX_FUNCTION_HOPS or function in session.entered:
            return UNKNOWN
        names = list(parameters(function.args))
        bound = bind(call, names[1:] if names[:1] in (["self"], ["cls"]) else names) or {}
        # A copy of its own, so that what this call passes is not taken for what every call does.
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

    def integer(self, node: ast.expr) -> int | None:
        """The integer that an expression always is."""
        if (literal := integer(node)) is not None:
            return literal
        return constant if type(constant := self.value(node).constant) is int else None

    def reached(self, node: ast.AST) -> bool:
        """Whether a model reaches the function around a node: in the run if there was one, else by the source."""
        functions = [holder for holder in (node, *self.ancestors(node)) if isinstance(holder, FUNCTIONS)]
        if self.watched:
            return bool(functions) and functions[0].lineno in self.run.functions
        return any(self.symbol(function) in self.session.project.index.reach.callers for function in functions)
