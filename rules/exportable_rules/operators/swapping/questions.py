"""What a row's conditions can ask about the source or the run, as in `needed="dynamic(shifts)"`.

A question is given the nodes of the arguments that it names; `call` names the whole call. A condition that asks one
only chooses between rows, and never joins the export guard.
"""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Sequence
from typing import Any

from exportable.authoring import Code, Failure
from exportable.facts.branches.speculation import is_selection
from exportable.facts.dependence import Evidence, evidence
from exportable.facts.sizes.traced import has_dynamic_axis, is_dynamic_along
from exportable.facts.torch_layers import is_layer


class NotKnown(Exception):
    """Neither the source nor the run answers a question."""


def known(fact: Any) -> Any:
    """The fact, unless it is None. Raises `NotKnown`."""
    if fact is None:
        raise NotKnown
    return fact


def _tensor(code: Code, node: ast.expr) -> bool:
    """Whether an argument is a tensor, and not a number."""
    value = code.value(node)
    if value.seen:
        return value.seen.types == {"tensor"}
    if value.is_tensor or value.is_number:
        return value.is_tensor
    raise NotKnown


def _sized(code: Code, node: ast.expr) -> bool:
    """Whether a number is worked out from a shape."""
    value = code.value(node)
    return value.sized or bool(value.seen and (value.seen.traced or value.seen.varies))


def _length(code: Code, node: ast.expr, axis: ast.expr | int) -> float:
    """The length of an axis in the run. It is infinite if it varied."""
    sizes = known(known(code.seen(node)).sizes or None)
    axis = axis if isinstance(axis, int) else int(known(code.integer(axis)))
    return math.inf if sizes[axis] is None else float(sizes[axis])


def _shape(code: Code, node: ast.expr) -> tuple[int | None, ...]:
    """A tensor's shape in the run, with None for the sizes that varied."""
    return tuple(known(known(code.seen(node)).sizes))


def _mixed(code: Code, tensors: Sequence[ast.expr] | ast.expr) -> bool:
    """Whether some tensors differed in type."""
    nodes = known(getattr(code.origin(tensors), "elts", None)) if isinstance(tensors, ast.expr) else tensors
    return len({known(code.seen(node)).dtypes for node in nodes}) > 1


def _evidence(code: Code, *numbers: ast.expr) -> Evidence:
    """How sure it is that one of these numbers changes with the input. A default has no position, and never does."""
    return evidence(code, *(node for node in numbers if hasattr(node, "lineno")))


def _dynamic_axis(code: Code, node: ast.expr, axis: ast.expr | int) -> bool:
    """Whether the run showed this axis of a tensor at several sizes."""
    return has_dynamic_axis(code, node, axis) if isinstance(axis, int) else is_dynamic_along(code, node, axis)


def _ran_on_dynamic_length(code: Code, call: ast.expr) -> bool:
    """Whether the layer that a call builds was run on a tensor whose last axis varied."""
    given = known(known(code.seen(call)).called_with)
    return any(rank - 1 in given.dynamic_axes for rank in given.ranks)


def _was_one(code: Code, node: ast.expr) -> bool:
    """Whether a number was 1 at some time in the run."""
    seen = known(code.seen(node))
    return 1 in (seen.minimum, *seen.values)


QUESTIONS: dict[str, Callable[..., Any]] = {
    # About a tensor
    "tensor": _tensor,
    "length": _length,
    "shape": _shape,
    "mixed": _mixed,
    "dynamic_axis": _dynamic_axis,
    "fixed_shape": lambda code, node: code.value(node).dynamic is False,
    "is_weight": lambda code, node: code.value(node).weight,
    "is_selection": is_selection,
    # About a number
    "sized": _sized,
    "dynamic": lambda code, *numbers: _evidence(code, *numbers) is not Evidence.NONE,
    "guessed": lambda code, *numbers: _evidence(code, *numbers).hint,  # dynamic, unless it is a channel count
    "was_one": _was_one,
    "literal": lambda code, node: code.integer(node),  # None unless it is one
    # About any argument
    "kind": lambda code, node: code.value(node).kind.name,
    "is_tuple": lambda code, node: isinstance(node, ast.Tuple),
    "is_layer": is_layer,
    # About the call and the export
    "ran_on_dynamic_length": _ran_on_dynamic_length,
    "scripted": lambda code, call: code.scripted(call),
    "blamed": lambda code, call: code.blamed(call),
    "watched": lambda code: code.watched,
    "failed": lambda code, failure="ANY": code.failed(Failure[failure]),
}
