"""Concolic execution for sizes: numbers that behave as usual, and record on a tape how they were worked out."""

from __future__ import annotations

import math
import operator
import sys
from types import FrameType
from typing import Any, NamedTuple, Sequence

import numpy as np
import torch

from ..model import scripted
from ..protocol.verdicts import Line, Stack
from ..system.frames import is_workers, user_path

SMALL = 16
"""An array or tensor of up to this many elements is followed like a number."""
_MOST_NODES, _MOST_TURNS, _DEEPEST, _LONGEST = 50_000, 200, 60, 64
_USER_FRAMES = 3
_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lshift", "rshift", "and_", "or_", "xor")
COMPARISONS = (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)
_DIVISIONS = (operator.mod, operator.floordiv, operator.truediv)
_TRACEABLE = {*(getattr(operator, name) for name in (*_ARITHMETIC, "neg", "pos")), *COMPARISONS}


class Position(NamedTuple):
    line: Line
    """It may lie inside torch."""
    stack: Stack


class Node:
    """One result. Without a function it is the size of a tensor."""

    __slots__ = ("aids", "args", "decides", "depth", "escaped", "function", "key", "position", "site", "value")

    def __init__(self, function: Any, args: Sequence[Any], value: Any, key: Any, position: Position) -> None:
        self.function, self.args, self.value, self.position = function, args, value, position
        self.key = key
        """The same in each run for the same step."""
        inner = [arg for arg in args if type(arg) is Node]
        self.depth: int = 1 + max((arg.depth for arg in inner), default=0)
        self.escaped: bool = any(arg.escaped for arg in inner)
        """It went through something that no tracer records."""
        self.site: int | None = None
        self.decides = False
        self.aids = False
        """It only suggests a probe: the model did not compute it, or TorchScript compiles it."""


class Followed:
    """A number with its node."""

    node: Node
    tape: Tape

    def __reduce_ex__(self, protocol: Any) -> Any:
        return type(self.node.value), (self.node.value,)


class _Int(Followed, int):
    pass


class _Float(Followed, float):
    pass


class _Text(Followed, str):
    pass


class Flag(_Int):
    """Stands for a bool, which has no subclasses."""

    def __repr__(self) -> str:
        return repr(self.node.value)


_CLASSES: dict[type, Any] = {int: _Int, float: _Float, bool: Flag, str: _Text}
_SEQUENCES = (tuple, list, torch.Size)
_positions: dict[tuple[Any, ...], tuple[int, Position]] = {}


def plain(value: Any, kind: type = Followed) -> Any:
    """The value with ordinary numbers in it. The same object where it holds none of that kind."""
    if isinstance(value, kind):
        return value.node.value  # type: ignore[attr-defined]
    if type(value) in _SEQUENCES and len(value) <= _LONGEST:
        items = [plain(item, kind) for item in value]
        return value if all(map(operator.is_, items, value)) else type(value)(items)
    return value


def pack(*items: Any) -> tuple[Any, ...]:
    return items


def _listed(*items: Any) -> list[Any]:
    return list(items)


def _divides(first: Any, second: Any) -> Any:
    return first % second == 0


class Tape:
    """What one call of the model did with sizes, in order."""

    current: Tape | None = None

    def __init__(self, exporting: bool = False) -> None:
        self._exporting = exporting
        self.nodes: list[Node] = []
        self.sizes: dict[Any, int] = {}
        """Each size that was read, by the key of its node."""
        self._turns: dict[int, int] = {}
        self._arrays: dict[int, tuple[Any, Node]] = {}

    def read(self, shape: Sequence[int]) -> Any:
        """A shape whose sizes are followed."""
        key, position = self._step()
        if key is None or any(type(size) is not int for size in shape):
            return shape
        sizes = []
        for dim, size in enumerate(shape):
            self.sizes[key, dim] = size
            sizes.append(self._lift(Node(None, (), size, (key, dim), position)))
        return torch.Size(sizes)

    def node_of(self, value: Any) -> Node | None:
        """The node that a number follows. None for a constant, and for what an earlier call left in a cache."""
        if isinstance(value, Followed):
            return value.node if value.tape is self else None
        if type(value) in _SEQUENCES and len(value) <= _LONGEST:
            nodes = [self.node_of(item) for item in value]
            if first := next(filter(None, nodes), None):
                args = [node or plain(item) for node, item in zip(nodes, value)]
                return Node(_listed if type(value) is list else pack, args, plain(value), None, first.position)
        elif type(value) is slice:
            if ends := self.node_of((value.start, value.stop, value.step)):
                return Node(slice, ends.args, slice(*ends.value), None, ends.position)
        elif id(value) in self._arrays:
            array, node = self._arrays[id(value)]
            return node if _same(array, node.value) else None  # it may have been written to
        return None

    def apply(self, function: Any, args: Sequence[Any], site: int | None = None, decides: bool = False) -> Any:
        """Call a function that has no side effects, and follow its result."""
        result = function(*map(plain, args))
        node = self.note(function, args, result, site, decides)
        return self._lift(node, result) if node else result

    def note(
        self, function: Any, args: Sequence[Any], result: Any, site: int | None = None, decides: bool = False
    ) -> Node | None:
        """Record a result, if it comes of a size."""
        nodes = [self.node_of(arg) for arg in args]
        if not any(nodes) or (isinstance(result, np.ndarray) and not is_small_array(result)):
            return None
        key, position = self._step()
        recorded = [node or _frozen(arg) for node, arg in zip(nodes, args)]
        node = Node(function, recorded, _frozen(result) if is_small_array(result) else result, key, position)
        if key is None or node.depth > _DEEPEST:
            return None
        node.site, node.decides, node.aids = site, decides, scripted.depth > 0
        node.escaped |= decides or function not in _TRACEABLE
        self.nodes.append(node)
        if all(type(plain(arg)) in (int, float) for arg in args):
            if function in COMPARISONS[2:]:  # a fix must also be right at the very threshold
                self.suggest(operator.eq, args)
            elif function in _DIVISIONS:
                self.suggest(_divides, args)
        return node

    def suggest(self, test: Any, args: Sequence[Any]) -> None:
        """Record a test whose other answer is worth a probe."""
        if node := self.note(test, args, test(*map(plain, args))):
            node.aids = True

    def _lift(self, node: Node, result: Any = None) -> Any:
        result = node.value if result is None else result
        if type(result) in _CLASSES:
            followed = _CLASSES[type(result)](result)
            followed.node, followed.tape = node, self
            return followed
        if is_small_array(result) and not isinstance(result, np.bool_):  # of which there are only two
            self._arrays[id(result)] = (result, node)
        return result

    def _step(self) -> tuple[Any, Position]:
        """The key is None once the tape is full."""
        frames: list[tuple[str, int, int]] = []
        frame: FrameType | None = sys._getframe(2)
        while frame and len(frames) < _USER_FRAMES:
            name = frame.f_code.co_filename
            if is_workers(name):
                if frames and frame.f_code.co_name == "run":  # here the model was called
                    break
            elif not frames or user_path(name):
                frames.append((name, frame.f_lineno, frame.f_lasti))
            frame = frame.f_back
        known = _positions.get(tuple(frames))
        if known is None:
            stack = [(path, line) for name, line, _ in frames if (path := user_path(name))]
            line = (user_path(frames[0][0]) or frames[0][0], frames[0][1])
            known = _positions[tuple(frames)] = (len(_positions), Position(line, stack))
        number, position = known
        turn = self._turns[number] = self._turns.get(number, 0) + 1
        is_full = turn > _MOST_TURNS or len(self.nodes) > _MOST_NODES
        return None if is_full else (number, turn, self._exporting), position


def is_small_array(value: Any) -> bool:
    if isinstance(value, (np.ndarray, np.generic)):
        return bool(value.size <= SMALL and value.dtype.kind in "biuf")
    return type(value) is torch.Tensor and value.layout == torch.strided and value.is_cpu and value.numel() <= SMALL


def _same(one: Any, other: Any) -> bool:
    return bool(one.tolist() == other.tolist())


def _frozen(value: Any) -> Any:
    """A copy that the model's later writes leave alone."""
    if type(value) is torch.Tensor:
        return value.detach().clone()
    return value.copy() if type(value) in (list, dict, set, np.ndarray) else plain(value)


def _overload(name: str, function: Any, reflected: bool = False) -> None:
    """Makes an operator record itself, for code with no probes in it, such as torch.nn. That is given true bools."""

    def method(self: Any, *others: Any) -> Any:
        if not all(isinstance(other, (int, float)) for other in others):
            return NotImplemented
        args = (*others, self) if reflected else (self, *others)
        if Tape.current is None:
            return function(*map(plain, args))
        decides = function is bool or function in COMPARISONS
        return plain(Tape.current.apply(function, args, decides=decides), Flag)

    for cls in (_Int, _Float):
        if hasattr(cls, name):
            setattr(cls, name, method)


for _name in _ARITHMETIC:
    _overload(f"__{_name.rstrip('_')}__", getattr(operator, _name))
    _overload(f"__r{_name.rstrip('_')}__", getattr(operator, _name), reflected=True)
for _function in (*COMPARISONS, operator.neg, operator.pos, abs, bool, round, math.floor, math.ceil, math.trunc):
    _overload(f"__{_function.__name__}__", _function)
