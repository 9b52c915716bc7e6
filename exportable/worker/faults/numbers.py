"""After dynamo has stopped for want of a number: where each number comes from, and the answer to its question."""

from __future__ import annotations

import contextlib
import operator
import re
import sys
from types import FrameType
from typing import Any, Iterator

import torch

from ..export.exporting import Attempt
from ..export.fallback import NEEDS_ARRAY
from ..export.open_questions import Question
from ..model.state import Snapshot
from ..protocol.printing import is_portable, with_axis_names
from ..protocol.terms import ZERO, Point, Term
from ..protocol.verdicts import Line, Numbers
from ..system.frames import current_stack, user_path
from ..system.isolation import Crashed, isolated
from ..watch import dataflow
from ..watch.dataflow import Dataflow
from ..watch.tape import SMALL
from .escapes import outputs_under
from .evidence import Evidence

_READS = {*dataflow.TRUTHS, *dataflow.ARRAYS, *dataflow.NUMBERS} - {"data", "tensor"}
_OPPOSITES = {operator.eq: operator.ne, operator.lt: operator.ge, operator.le: operator.gt}
_OPPOSITES.update({opposite: test for test, opposite in _OPPOSITES.items()})


def explain_numbers(evidence: Evidence, attempt: Attempt) -> None:
    if evidence.call.dynamo and (attempt.needs_a_value or re.search(NEEDS_ARRAY, attempt.error)):
        with contextlib.suppress(Crashed):
            evidence.numbers = isolated(lambda: _numbers(evidence, attempt.question))


class _Reads(Dataflow):
    """Notes what Python reads from tensors on each line: the values, or None where the inputs' have a say in them."""

    def __init__(self, inputs: list[torch.Tensor]) -> None:
        super().__init__(inputs)
        self.found: dict[Line, list[Any]] = {}

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if dataflow.name_of(function) in _READS:
            for line in current_stack()[:1]:
                self.found.setdefault(line, []).extend(self._content(one) for one in args if torch.is_tensor(one))
        return super().__torch_function__(function, types, args, kwargs)

    def _content(self, tensor: torch.Tensor) -> Any:
        return None if self.is_from_input(tensor) else (tuple(tensor.shape), tensor.flatten()[:SMALL].tolist())


def _numbers(evidence: Evidence, question: Question | None) -> Numbers:
    reference, snapshot = evidence.reference, Snapshot(evidence.call.model)
    cheap = [number for number in reference.accepted() if not reference.is_costly(number)]
    resized = max(cheap, key=lambda number: sum(evidence.moves(number, name) for name in evidence.call.axes))
    runs = []
    for record in map(reference.record, dict.fromkeys((0, resized))):
        runs.append(_Reads(record.inputs))
        outputs_under(runs[-1], evidence.call, record, snapshot)
    constant_reads = [
        line
        for line, contents in runs[0].found.items()
        if None not in contents and all(run.found.get(line) == contents for run in runs)
    ]
    # The graph drops every check, and some input selects nothing, whether or not a probe did.
    numbers = Numbers(constant_reads, may_select=runs[0].selects)
    if question is None or numbers.may_select or not is_portable(question.test):
        return numbers
    points: list[Point | None] = []
    for number in cheap:
        outputs_under(_noting(question, points), evidence.call, reference.record(number), snapshot)
    answer = _always_true(question.test, points)
    names = [str(variable) for variable in question.variables]
    checks = _as_bounds(answer, points) if answer else []
    return numbers._replace(asked_checks=[(question.line, with_axis_names(check, names)) for check in checks])


@contextlib.contextmanager
def _noting(question: Question, points: list[Point | None]) -> Iterator[None]:
    """Adds the values of the question's variables each time that its line is reached, or None if it has none."""

    def trace(frame: FrameType, event: str, argument: Any) -> Any:
        if user_path(frame.f_code.co_filename) != question.line[0]:
            return None
        if event == "line" and frame.f_lineno == question.line[1]:
            try:
                points.append(question.point(frame.f_locals))
            except (LookupError, AttributeError, TypeError):
                points.append(None)
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(previous)


def _as_bounds(answer: Term, points: list[Point | None]) -> list[Term]:
    """`rows * columns != 0` as `rows > 0` and `columns > 0`. The exporter reasons with bounds, and not with `!=`."""
    if answer.function is not operator.ne or answer.args[1] is not ZERO:
        return [answer]
    bounds = [_is_positive(factor) for factor in _factors(answer.args[0])]
    return bounds if all(_always_true(bound, points) is bound for bound in bounds) else [answer]


def _is_positive(factor: Term) -> Term:
    """`n // 4 > 0` as `n >= 4`."""
    if factor.function is operator.floordiv and (factor.args[1].number or 0) > 0:
        return Term(operator.ge, factor.args)
    return Term(operator.gt, (factor, ZERO))


def _factors(term: Term) -> list[Term]:
    return [factor for arg in term.args for factor in _factors(arg)] if term.function is operator.mul else [term]


def _always_true(test: Term, points: list[Point | None]) -> Term | None:
    """The test or its opposite, if one of them held at every point."""
    known = [point for point in points if point is not None]
    try:
        outcomes = set(map(bool, test.values_at(known)))
    except ArithmeticError:
        return None
    if len(known) < len(points) or len(outcomes) != 1:
        return None
    if True in outcomes:
        return test
    return Term(_OPPOSITES[test.function], test.args) if test.function in _OPPOSITES else None
