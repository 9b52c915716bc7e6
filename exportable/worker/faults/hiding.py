"""Samples the operands of the operations that can hide an error in them: an argmax, a threshold, a larger scale."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from ..model import trees
from ..probes import compare
from ..protocol.verdicts import Stack
from ..system.frames import current_stack
from ..watch.dataflow import operator_of

SAMPLES = 4096
"""At least this many values of a tensor are compared, evenly spread."""
_DWARFED = 30
_SATURATED = 4.0
_MOST = 0.9


class Family(NamedTuple):
    operators: tuple[str, ...]
    nodes: tuple[str, ...]
    """The ONNX operators that they become."""
    hides: str
    """`always`; where one operand is `dwarfed` by another; where a curve is `flat`; or where most of an operand's
    values are `replaced` by others, or `zeroed`."""


_LIMITING = ("clamp", "clip", "clamp_min", "clamp_max", "relu", "hardtanh", "maximum", "minimum")
_FAMILIES = (
    Family(("argmax", "max"), ("ArgMax",), "always"),
    Family(("argmin", "min"), ("ArgMin",), "always"),
    Family(("topk", "sort", "argsort"), ("TopK",), "always"),
    Family(("gt", "lt", "ge", "le", "greater", "less"), ("Greater", "Less", "GreaterOrEqual", "LessOrEqual"), "always"),
    Family(("round", "floor", "ceil", "sign"), ("Round", "Floor", "Ceil", "Sign"), "always"),
    Family(("long", "int", "to", "type"), ("Cast",), "always"),
    Family(("add", "sub"), ("Add", "Sub"), "dwarfed"),
    Family(("cat", "concat", "concatenate", "stack"), ("Concat",), "dwarfed"),
    Family(("setitem",), ("ScatterND",), "dwarfed"),
    Family(("sigmoid", "tanh"), ("Sigmoid", "Tanh"), "flat"),
    Family(("softmax",), ("Softmax",), "flat"),
    Family(_LIMITING, ("Clip", "Relu", "Max", "Min"), "replaced"),
    Family(("where", "masked_fill"), ("Where",), "replaced"),
    Family(("mul",), ("Mul",), "zeroed"),
)
_BY_OPERATOR = {operator: family for family in _FAMILIES for operator in family.operators}


class Sampled(NamedTuple):
    size: int
    values: Any


class Operation(NamedTuple):
    family: Family
    operator: str
    stack: Stack
    operands: list[Sampled]
    hidden: list[int]
    """The operands in which an error would not show in the result."""
    result: Sampled | None
    """None where that is no float."""


def sampled(tensor: torch.Tensor) -> Sampled:
    """A sample of a tensor's values, at the places that `Graph.with_samples` takes."""
    step = tensor.numel() // (2 * SAMPLES) * 2 + 1
    return Sampled(tensor.numel(), np.array(compare.as_array(tensor.reshape(-1)[::step]), np.float64))


class Operands(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.operations: list[Operation] = []

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, operator = kwargs or {}, operator_of(function)
        if operator in ("max", "min") and len(args) > 1 and torch.is_tensor(args[1]):
            operator += "imum"
        family = _BY_OPERATOR.get(operator)
        operands = [sampled(one) for one in trees.tensors((args, kwargs)) if _is_dense_float(one)] if family else []
        result = function(*args, **kwargs)
        # Those that hide an error always do so by giving whole numbers. `max` and `to` may give none.
        gives_only_floats = all(one.is_floating_point() for one in trees.tensors(result))
        is_harmless = operator in ("max", "min", "to", "type") and gives_only_floats
        if family and operands and not is_harmless and (stack := current_stack()):
            made = args[0] if operator == "setitem" else result
            outcome = sampled(made) if family.hides != "always" and _is_dense_float(made) else None
            hidden = _hidden(family, operands, outcome)
            self.operations.append(Operation(family, operator, stack, operands, hidden, outcome))
        return result

    def like(self, operation: Operation, among: list[Operation]) -> Operation | None:
        """This run's counterpart of an operation of another run."""

        def alike(operations: list[Operation]) -> list[Operation]:
            return [one for one in operations if (one.operator, one.stack) == (operation.operator, operation.stack)]

        turn = [id(one) for one in alike(among)].index(id(operation))
        ours = alike(self.operations)
        return ours[turn] if turn < len(ours) else None


def _is_dense_float(value: Any) -> bool:
    is_dense = torch.is_tensor(value) and value.layout == torch.strided and not value.is_nested
    return bool(is_dense and value.is_floating_point() and value.numel())


def _hidden(family: Family, operands: list[Sampled], result: Sampled | None) -> list[int]:
    sizes = [_magnitude(operand.values) for operand in operands]
    if family.hides == "always":
        return [at for at, size in enumerate(sizes) if size]
    if result is None:
        return []
    if family.hides == "dwarfed":
        largest = max(*sizes, _magnitude(result.values))
        return [at for at, size in enumerate(sizes) if 0 < size * _DWARFED < largest]
    if family.hides == "flat":
        return [0] if sizes[0] > _SATURATED else []
    varied = [at for at, operand in enumerate(operands) if operand.size > 1 and sizes[at]]
    if family.hides == "zeroed":
        return varied if np.mean(result.values == 0) > _MOST else []
    return [at for at in varied if _share_replaced(operands[at], result) > _MOST]


def _share_replaced(operand: Sampled, result: Sampled) -> float:
    if operand.size == result.size:
        return float(np.mean(result.values != operand.values))
    return 1 - float(np.mean(np.isin(result.values, operand.values)))  # it was broadcast


def _magnitude(values: Any) -> float:
    """The mean size of the values, without the infinities and sentinels of a mask."""
    sizes = np.abs(values)
    sizes = sizes[sizes < 1e8]
    return float(sizes.mean()) if sizes.size else 0.0
