"""Runs the model as its graph would: at chosen statements, Python gets the example's results whatever the input."""

from __future__ import annotations

import collections
import contextlib
import copy
import itertools
import sys
from types import FrameType
from typing import Any, Container, ContextManager, NamedTuple

import numpy as np
import torch

from ..probes.terms import change
from ..protocol.verdicts import Line, Stack
from ..system.frames import current_stack, is_workers, user_path
from ..system.isolation import OutOfTime, cpu_limit
from ..watch.checks import is_check
from ..watch.instrument import Site
from ..watch.trace import CONSTANT_MAKERS
from ..watch.watcher import Watched, Watcher, decision

_TIMEOUT = 60  # a number that is held or altered may count a loop's turns
_PLAIN = (bool, int, float, str, np.generic)


class Departure(NamedTuple):
    """A result that is not the example's."""

    stack: Stack
    role: str
    """`test`, `loop`, `choice`, `number` or `tensor`."""


class HeldRun(NamedTuple):
    outputs: list[Any]
    error: BaseException | None
    departures: dict[Line, Departure]
    """By statement, in the order in which they came. Held ones are among them."""
    reversed_tests: set[Line]


class Holding:
    def __init__(self, watcher: Watcher, watched: Watched, guarded: Container[Line] | None = None) -> None:
        """`guarded` are the statements at which dynamo assumed something. None stands for the tracer."""
        self._watcher, self._watched, self._guarded = watcher, watched, guarded
        self._roles: dict[int, str] = {}
        self._usual: dict[Any, list[Any]] = {}
        self._turns: collections.Counter[Any] = collections.Counter()
        self._held: Container[Line] = ()
        self._departures: dict[Line, Departure] = {}
        self._reversed: set[Line] = set()

    def learn(self, example: list[torch.Tensor], mode: ContextManager[Any] | None = None) -> list[Any]:
        """Keep the example's results, and return its outputs. Raises the model's error."""
        self._watcher.run(example, values=False)  # which finds the files to watch
        self._watcher.intercept = self._remember
        try:
            with mode or contextlib.nullcontext():
                return list(self._watcher.run(example, values=False)[1][0])
        finally:
            self._watcher.intercept = None

    def run(self, inputs: list[torch.Tensor], held: Container[Line] = (), *modes: ContextManager[Any]) -> HeldRun:
        """Where anything is held the model's own checks pass, since a graph has none."""
        self._held, self._departures, self._reversed = held, {}, set()
        self._turns.clear()
        self._watcher.intercept = self._compare
        try:
            with contextlib.ExitStack() as stack:
                for mode in (cpu_limit(_TIMEOUT), *modes):
                    stack.enter_context(mode)
                outputs = self._watcher.run(inputs, values=False)[1][0]
        except (Exception, OutOfTime, SystemExit) as error:
            return HeldRun([], error, self._departures, self._reversed)
        finally:
            self._watcher.intercept = None
        return HeldRun(outputs, None, self._departures, self._reversed)

    def _remember(self, number: int, value: Any) -> Any:
        if role := self._role(number):
            self._usual.setdefault((number, _caller()), []).append(self._result(number, role, value))
        return value

    def _compare(self, number: int, value: Any) -> Any:
        role = self._role(number)
        if not role:
            return value
        site, key = self._watcher.sites[number], (number, _caller())
        turn, results = self._turns[key], self._usual.get(key, [])
        self._turns[key] += 1
        usual = results[turn] if turn < len(results) else None
        if usual is None:
            return value
        result = self._result(number, role, value)
        if result is None or not change(result, usual):
            return value
        if role == "check":
            return usual if self._held else value
        statement = site.path, site.statement
        if role == "test":
            self._reversed.add(statement)
        if statement not in self._departures:
            self._departures[statement] = Departure(current_stack(), "choice" if site.role == "choice" else role)
        elif role == "test":  # which says more than the numbers on the way to it
            self._departures[statement] = self._departures[statement]._replace(role=role)
        if statement not in self._held:
            return value
        if role == "choice":
            return self._watcher.operands(site)[usual]
        return _same_turns(value, result, usual) if role == "loop" else _copied(usual)

    def _result(self, number: int, role: str, value: Any) -> Any:
        """What the graph would hold of this value. None where that cannot be held."""
        site = self._watcher.sites[number]
        if role in ("test", "check"):
            return decision("test", value)
        if role == "loop":
            return value if isinstance(value, range) else decision("loop", value)
        if role == "choice":
            first, second = self._watcher.operands(site)
            return None if first is None or second is None else int(change(value, first) > 0)
        if role == "tensor":
            return _copied(value) if type(value) is torch.Tensor else None
        if isinstance(value, _PLAIN) or (isinstance(value, tuple) and all(isinstance(one, _PLAIN) for one in value)):
            return value
        # A variable's list or array may be written to next, so only a fresh one is swapped.
        is_array = isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
        return _copied(value) if site.name and (is_array or site.name == "tolist") else None

    def _role(self, number: int) -> str:
        if number not in self._roles:
            self._roles[number] = self._find_role(self._watcher.sites[number])
        return self._roles[number]

    def _find_role(self, site: Site) -> str:
        """What kind of Python result a site gives, such as a test or a number.

        Empty for an expression that the graph computes, or that the export did not run.
        """
        if site.role == "check":
            return "check"
        if self._guarded is not None:
            if site.role in ("test", "loop"):
                return site.role
            is_guarded = (site.path, site.statement) in self._guarded
            return "number" if is_guarded and site.name in ("int", "float", "len", "sqrt", "log") else ""
        if (site.path, site.span) not in self._watched.traced_sites or is_check((site.path, site.statement)):
            return ""
        if site.role in ("test", "loop"):
            return site.role
        if self._watched.is_constant(site):
            return "number"
        if site.role == "choice":
            return "choice"
        return "tensor" if site.name in (*CONSTANT_MAKERS, "data") else ""


def _caller() -> Line | None:
    """The user's line that called the function under way: a shared helper has results of its own for each."""
    frame: FrameType | None = sys._getframe(1)
    while frame and is_workers(frame.f_code.co_filename):
        frame = frame.f_back
    frame = frame.f_back if frame else None
    while frame and not user_path(frame.f_code.co_filename):
        frame = frame.f_back
    return (frame.f_code.co_filename, frame.f_lineno) if frame else None


def _same_turns(items: Any, count: Any, usual: Any) -> Any:
    if isinstance(usual, range):
        return usual
    if isinstance(count, range) or count > usual:
        return list(itertools.islice(items, usual))
    raise IndexError("the loop has fewer items than the graph has turns")


def _copied(value: Any) -> Any:
    return value.detach().clone() if torch.is_tensor(value) else copy.copy(value)
