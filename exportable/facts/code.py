"""`Code`: all that a rule can ask about a file. A question is answered only when it is asked."""

import ast
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

from exportable.facts import effects
from exportable.facts.failures import Failure
from exportable.facts.inference.evaluator import Evaluator
from exportable.facts.inference.expressions import evaluate
from exportable.facts.links import Files
from exportable.facts.observed import Observations, Seen
from exportable.facts.values import UNKNOWN, Kind, Value, observed
from exportable.project import Project
from exportable.syntax.guard import during_export
from exportable.syntax.nodes import FUNCTIONS, bind, end, same, start
from exportable.syntax.source import Source
from exportable.syntax.suppression import Suppressions

_MAX_DEPTH = 60
_Node = TypeVar("_Node", bound=ast.AST)
_Fact = TypeVar("_Fact")


class Code(Evaluator):
    """What is known of one file: its `Tree`, definitions (`Flow`), names (`Links`) and calls (`CallGraph`)."""

    def __init__(self, source: Source, session: Files[Any]) -> None:
        super().__init__(source, session)
        observations = session.observations
        self.settings = session.project.settings
        self.target = self.settings.target
        self.exporter = observations.exporter if observations else None
        """`torchscript`, `dynamo`, or None where no run has told."""
        self.opset = observations.opset if observations else None
        self.captured_strictly = bool(observations and observations.captured_strictly)
        self._error = observations.error if observations else ""
        self._facts: defaultdict[object, dict[Any, Any]] = defaultdict(dict)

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

    def seen(self, node: ast.expr) -> Seen | None:
        return self.run.expressions.get((*start(node), *end(node))) if self.watched else None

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

    def operand(self, call: ast.Call) -> ast.expr | None:
        """The `x` of `torch.f(x, ...)` or of `x.f(...)`."""
        if isinstance(call.func, ast.Attribute) and self.meaning(call.func) is None:
            return call.func.value
        return call.args[0] if call.args else None

    def is_torch_call(self, node: ast.AST, *names: str) -> bool:
        """Whether this is `torch.name(...)`, `F.name(...)`, or `x.name(...)` on what is, or may be, a tensor."""
        if not isinstance(node, ast.Call):
            return False
        if isinstance(node.func, ast.Attribute) and node.func.attr not in names:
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

    def during_export(self, test: ast.expr) -> bool | None:
        return during_export(test, self.exporter)

    def ran(self, node: ast.AST) -> bool:
        """Whether the watched run reached a node's statement."""
        return self.statement(node).lineno in self.run.lines

    def may_run(self, node: ast.AST) -> bool:
        """Whether nothing shows that a node's statement is skipped."""
        return not self.watched or self.ran(node)

    def failed(self, failure: Failure = Failure.ANY) -> bool:
        """Whether the watched export failed in this way."""
        return failure.explains(self._error)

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
        if function.lineno in self.run.scripted:
            return True
        # The source also counts `script_if_tracing`, which compiles nothing on dynamo. There the run alone tells.
        return self.exporter != "dynamo" and self.symbol(function) in self.session.project.index.reach.scripted

    @cached_property
    def suppressions(self) -> Suppressions:
        return Suppressions(self.source)

    def silenced(self, rule: str, statement: ast.stmt) -> bool:
        """Whether a comment tells a rule to leave a statement, which a fix of its neighbour must then not take in."""
        return self.suppressions.silences([rule], range(statement.lineno, end(statement)[0] + 1))


class Session(Files[Code]):
    def __init__(self, project: Project, observations: Observations | None = None) -> None:
        super().__init__(project, observations, Code)


def once_per_node(fact: Callable[[Code, _Node], _Fact]) -> Callable[[Code, _Node], _Fact]:
    """Remember a costly fact for each node, until the file is done."""

    def remembered(code: Code, node: _Node) -> _Fact:
        answers: dict[_Node, _Fact] = code._facts[fact]
        if node not in answers:
            answers[node] = fact(code, node)
        return answers[node]

    return remembered
