"""Follows tensors through an eager run: where an input's values go into Python, and which writes an alias reads."""

from __future__ import annotations

import weakref
from dataclasses import dataclass, field
from typing import Any, Callable, Container, NamedTuple, Sequence

import torch
from torch.overrides import TorchFunctionMode

from ..model import scripted, trees
from ..protocol.verdicts import Line, Stack
from ..system.frames import current_stack

TRUTHS = ("__bool__", "__contains__", "is_nonzero", "equal", "allclose")
ARRAYS = ("numpy", "__array__")
UNWARNED = ("__index__", "data", "equal", "allclose")
"""The tracer may say nothing of these."""
NUMBERS = ("item", "tolist", "__int__", "__float__", "__index__", "data", "tensor")
READS_NO_VALUES = (
    *("shape", "size", "dim", "ndim", "numel", "nelement", "__len__", "dtype", "device", "stride", "is_contiguous"),
    *("zeros_like", "ones_like", "empty_like", "full_like", "rand_like", "randn_like", "is_floating_point"),
)
_ARITHMETIC = ("add", "sub", "mul", "div", "truediv", "floordiv", "mod", "pow", "matmul")
_SYNONYMS = {"floordiv": "floor_divide", "rshift": "bitwise_right_shift", "arctan2": "atan2"}
READS_FIRST_ONLY = ("type_as", "to", "expand_as", "view_as", "reshape_as")
DRAWS = ("rand", "randn", "randint", "randperm", "rand_like", "randn_like", "randint_like", "uniform_", "normal_")
"""Noise varies from call to call as an input does."""


def tensors_read(name: str, given: list[torch.Tensor]) -> list[torch.Tensor]:
    """The tensors whose values a call reads, out of those that it is given."""
    if name in READS_NO_VALUES:
        return []
    if name in READS_FIRST_ONLY:
        return given[:1]
    return given[1:] if name.startswith("new") else given


def selecting_masks(operator: str, given: list[Any]) -> list[torch.Tensor]:
    """The masks among a call's arguments whose values decide the size of its result."""
    if operator in ("getitem", "masked_select"):
        given = given[1:]
    elif operator not in ("nonzero", "argwhere") and (operator != "where" or len(given) > 1):
        return []
    return [tensor for tensor in trees.tensors(given) if tensor.dtype == torch.bool]


class Escape(NamedTuple):
    stack: Stack
    how: str
    """The name of the method."""


class _Write(NamedTuple):
    stack: Stack
    through: weakref.ref[torch.Tensor] | None


@dataclass
class _Memory:
    from_input: bool = False
    is_new: bool = False
    """The call made it."""
    is_detached: bool = False
    writes: list[_Write] = field(default_factory=list)


@dataclass
class _Alias:
    tensor: weakref.ref[torch.Tensor]
    memory: _Memory
    writes_known: int = 0


class Dataflow(TorchFunctionMode):
    def __init__(self, inputs: Sequence[torch.Tensor]) -> None:
        super().__init__()
        self.escapes: list[Escape] = []
        self.aliased_writes: list[Escape] = []
        """Made through one tensor and read through another. `how` is `data` where that attribute was involved."""
        self.outside_writes: list[Escape] = []
        """To a tensor that the call did not make and was not given, or through `.data`."""
        self.selects = False
        """The size of some tensor depends on a mask that the inputs decide."""
        self._aliases: dict[int, _Alias] = {}
        for tensor in inputs:
            self._alias(tensor).memory.from_input = True

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, name_of(function)
        if name in READS_NO_VALUES and name not in DRAWS:
            return function(*args, **kwargs)
        given = trees.tensors((args, kwargs))
        if name == "__setitem__" and self._writes_back(args[0], args[-1]):
            self._alias(args[0]).writes_known += 1
        from_input = sum(map(self._read, tensors_read(name, given))) > 0 or name in DRAWS
        self.selects |= from_input and bool(selecting_masks(operator_of(function), [*args, *kwargs.values()]))
        if from_input and name in (*TRUTHS, *ARRAYS, *NUMBERS) and not scripted.depth:
            self._note(self.escapes, Escape(current_stack(), name))
        result, target = run_and_find_write(function, args, kwargs)
        if target is not None:
            alias = self._alias(target)
            if alias.memory.is_detached or not (alias.memory.is_new or alias.memory.from_input):
                self._note(self.outside_writes, Escape(current_stack(), name))
            alias.memory.from_input |= from_input
            alias.memory.is_detached |= name == "data="
            alias.memory.writes.append(_Write(current_stack(), None if name == "data=" else alias.tensor))
            alias.writes_known = len(alias.memory.writes) - (name == "data=")
        for tensor in trees.tensors(result):
            if not any(tensor is one for one in given):
                shared = next((one for one in given if _address(one) == _address(tensor) != 0), None)
                memory = _Memory(from_input, is_new=True) if shared is None else self._alias(shared).memory
                memory.is_detached |= name == "data"
                self._aliases[id(tensor)] = _Alias(weakref.ref(tensor), memory, len(memory.writes))
        return result

    def is_from_input(self, tensor: torch.Tensor) -> bool:
        return self._alias(tensor).memory.from_input

    def _alias(self, tensor: torch.Tensor) -> _Alias:
        alias = self._aliases.get(id(tensor))
        if alias is None or alias.tensor() is not tensor:
            alias = self._aliases[id(tensor)] = _Alias(weakref.ref(tensor), _Memory())
        return alias

    def _writes_back(self, tensor: torch.Tensor, value: Any) -> bool:
        """`x[i] += 1` writes through a view, and then assigns that view."""
        alias = self._alias(tensor)
        unknown = alias.memory.writes[alias.writes_known :]
        return len(unknown) == 1 and unknown[0].through is not None and unknown[0].through() is value

    def _read(self, tensor: torch.Tensor) -> bool:
        """Returns whether the tensor's values come of the inputs'."""
        alias = self._alias(tensor)
        memory = alias.memory
        for write in memory.writes[alias.writes_known :] if memory.from_input or memory.is_new else ():
            self._note(self.aliased_writes, Escape(write.stack, "data" if memory.is_detached else ""))
        alias.writes_known = len(memory.writes)
        return memory.from_input

    @staticmethod
    def _note(found: list[Escape], new: Escape) -> None:
        if new.stack and not any((one.stack[0], one.how) == (new.stack[0], new.how) for one in found):
            found.append(new)


class AlteredWrites(TorchFunctionMode):
    """Makes the writes at some lines change every value, so that any input shows whether they take effect."""

    def __init__(self, lines: Container[Line]) -> None:
        super().__init__()
        self._lines = lines

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, name_of(function)
        if name not in READS_NO_VALUES and args and torch.is_tensor(args[0]) and _is_at(self._lines):
            copy = args[0].clone()
            if name == "data=":
                args = (args[0], _other_values(args[1]))
            elif (target := run_and_find_write(function, (copy, *args[1:]), kwargs)[1]) is not None:
                function, args, kwargs = torch.Tensor.copy_, (kwargs.get("out", args[0]), _other_values(target)), {}
        # The exporter records one write through a slice, and only if both have the same stack. So all is called here.
        return function(*args, **kwargs)


class AlteredEscape(TorchFunctionMode):
    """Gives Python other values than the tensor has, at one line."""

    def __init__(self, escape: Escape, alter: Callable[[torch.Tensor], torch.Tensor] | None) -> None:
        """With no `alter`, an array is made read-only instead."""
        super().__init__()
        self._escape, self._alter = escape, alter

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_hit = name_of(function) == self._escape.how and _is_at(self._escape.stack[:1])
        result = function(*(trees.map_tensors(args, self._alter) if is_hit and self._alter else args), **kwargs or {})
        if is_hit and not self._alter:
            result.flags.writeable = False
        return result


def name_of(function: Any) -> str:
    """An attribute's name for reading it, and `name=` for setting it."""
    name = str(getattr(function, "__name__", ""))
    if name in ("__get__", "__set__"):
        attribute = str(getattr(function.__self__, "__name__", ""))
        return attribute if name == "__get__" else attribute + "="
    return name


def operator_of(function: Any) -> str:
    """One name for all spellings of an operator: `add` for `add_`, `__add__`, `__radd__` and `__iadd__` too."""
    name = name_of(function)
    is_variant = name[:3] in ("__r", "__i") and name[3:-2] in _ARITHMETIC
    name = name[3:-2] if is_variant else name.strip("_")
    return _SYNONYMS.get(name, name)


def run_and_find_write(function: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, torch.Tensor | None]:
    """The function's result, and the tensor that it wrote to."""
    target = kwargs.get("out", next(iter((*args, *kwargs.values())), None))
    if not isinstance(target, torch.Tensor) or target.is_inference():
        return function(*args, **kwargs), None
    version, result = target._version, function(*args, **kwargs)
    only_reshapes = name_of(function) in ("squeeze_", "unsqueeze_", "transpose_", "t_", "detach_")
    is_written = (target._version != version and not only_reshapes) or name_of(function) == "data="
    return result, target if is_written else None


def _other_values(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.dtype == torch.bool:
        return ~tensor
    return 1 - 2 * tensor if tensor.is_floating_point() else (tensor - 1).abs()  # an index stays in range


def _is_at(lines: Container[Line]) -> bool:
    return any(line in lines for line in current_stack()[:1])


def _address(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage().data_ptr() if tensor.layout == torch.strided and not tensor.is_nested else 0
