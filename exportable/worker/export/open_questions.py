"""The question about sizes at which torch.export stopped, in the names of the user's own variables."""

from __future__ import annotations

import contextlib
import traceback
from typing import Any, Iterator, Mapping, NamedTuple

import torch

from ..protocol.terms import Point, Term, axis
from ..protocol.verdicts import Line
from ..system.frames import causes, user_lines
from .sympy_terms import as_term

_LONGEST_SEQUENCE = 8


class Variable(NamedTuple):
    """A local integer, an item of a local sequence, or a dimension of a local tensor."""

    name: str
    item: int | None = None
    is_dimension: bool = False

    def __str__(self) -> str:
        if self.item is None:
            return self.name
        return f"{self.name}.shape[{self.item}]" if self.is_dimension else f"{self.name}[{self.item}]"

    def value(self, local: Mapping[str, Any]) -> Any:
        whole = local[self.name].shape if self.is_dimension else local[self.name]
        return whole if self.item is None else whole[self.item]


class Question(NamedTuple):
    """A test that one of torch's operators made, and that the exporter could not decide."""

    line: Line
    test: Term
    """Its axes are the `variables`."""
    variables: list[Variable]

    def point(self, local: Mapping[str, Any]) -> Point:
        """The values of the variables, with 0 for those that the test does not need."""
        return tuple(one.value(local) if at in self.test.axes else 0 for at, one in enumerate(self.variables))


def open_question(error: BaseException) -> Question | None:
    """None for a test of the user's own: to settle that one would drop an arm of their code."""
    cause = next((one for one in causes(error) if type(one).__name__ == "GuardOnDataDependentSymNode"), None)
    if cause is None:
        return None
    frames = list(traceback.walk_tb(cause.__traceback__))
    # The error's own `cond` has the example's sizes in place of the inputs'. This name is private, and may go.
    test: Any = frames[-1][0].f_locals.get("expr")
    if not getattr(test, "is_Relational", False) and not getattr(test, "is_Boolean", False):
        return None
    users = [at for at, (frame, line) in enumerate(frames) if user_lines([(frame.f_code.co_filename, line)])]
    if not users or users[-1] + 1 == len(frames) or frames[users[-1] + 1][0].f_code.co_name == "__bool__":
        return None
    if getattr(test, "rel_op", "") in ("==", "!=") and test.rhs == 0 and test.lhs.is_Mul:
        test = test.func(test.lhs.as_coeff_Mul()[1], 0, evaluate=False)  # `6 * n != 0` is `n != 0`
    for frame, line in (frames[at] for at in reversed(users)):
        variables = list(_symbolic_variables(frame.f_locals))
        variables.sort(key=lambda one: (one.is_dimension, one.item is not None))  # the plainest name first
        known = {str(one.value(frame.f_locals)): axis(at) for at, one in reversed(list(enumerate(variables)))}
        with contextlib.suppress(LookupError):
            return Question(user_lines([(frame.f_code.co_filename, line)])[0], as_term(test, known), variables)
    return None


def _symbolic_variables(local: Mapping[str, Any]) -> Iterator[Variable]:
    for name, value in local.items():
        if isinstance(value, torch.SymInt):
            yield Variable(name)
        elif isinstance(value, torch.Tensor) and not value.is_nested:
            dynamic = [at for at, size in enumerate(value.shape) if isinstance(size, torch.SymInt)]
            yield from (Variable(name, at, is_dimension=True) for at in dynamic)
        elif isinstance(value, (list, tuple)) and len(value) <= _LONGEST_SEQUENCE:
            yield from (Variable(name, at) for at, item in enumerate(value) if isinstance(item, torch.SymInt))
