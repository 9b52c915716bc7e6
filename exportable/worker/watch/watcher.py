"""Runs the model with probes in its bytecode, and records what each expression was and which way each branch went."""

from __future__ import annotations

import builtins
import collections
import contextlib
import math
import weakref
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Callable, Iterator

import torch

from ..model import builders, scripted
from ..model.call import ExportCall
from ..model.guard import Guard
from ..model.state import Snapshot
from ..protocol.terms import Point
from ..protocol.verdicts import FileRun, Line, Seen, Span
from ..system.frames import is_installed
from ..system.isolation import patched
from . import following
from .file_finder import FileFinder
from .instrument import CALLEE, OPERATE, PROBE, Instrumenter, Site
from .seen import Sample, is_finite, sample, summarise, with_terms
from .tape import Tape, plain
from .trace import Trace, watch_trace

_MOST_SAMPLES = 200
# Seconds on a typical core. Work is counted, not timed, so that the machine's load cannot change the probes.
_CALL, _EXPRESSION, _ELEMENT, _MULTIPLICATION = 1e-3, 5e-6, 1e-9, 3e-11


@dataclass
class Run:
    """One call of the model. Keys are the numbers of sites."""

    exporting: bool = True
    point: Point = ()
    """The size of each dynamic axis."""
    samples: dict[int, list[Sample]] = field(default_factory=dict)
    decisions: dict[int, list[Any]] = field(default_factory=dict)
    tape: Tape = field(default_factory=Tape)
    not_finite: set[int] = field(default_factory=set)
    scripted: set[int] = field(default_factory=set)
    first_arguments: dict[torch.nn.Module, list[Sample]] = field(default_factory=dict)
    reads_values: bool = False
    """Python may have read a tensor's values, or a size that depends on them."""
    largest: int = 0
    """The number of elements in the largest tensor."""
    tensor_work: float = 0.0
    """The part of the run's work that grows with the tensors."""


@dataclass
class Path:
    """A run by statement, for comparing a failing probe with the example."""

    decisions: dict[Line, tuple[str, list[Any]]]
    numbers: dict[Line, int]
    """A hash of the Python numbers that the statement handled."""
    tests: dict[Line, list[Any]]
    """The decisions of tests alone, without those of a loop in the same statement."""


@dataclass
class Watched:
    files: dict[str, FileRun]
    paths: dict[int, Path]
    """By the number of the probe."""
    statement_of: dict[Line, int]
    unguarded: set[int]
    """The probes that ran only with the export guard off. Their paths differ at every use of the guard."""
    traced: set[Line]
    """The statements that the TorchScript exporter ran."""
    traced_sites: dict[tuple[str, Span | None], bool]
    """For each expression that it ran, whether that never held a tensor. The graph then has it as a constant."""

    def is_constant(self, site: Site) -> bool:
        return self.traced_sites.get((site.path, site.span), False)

    def statement(self, line: Line) -> Line:
        return line[0], self.statement_of.get(line, line[1])

    def like_the_example(self) -> dict[int, Path]:
        """The paths of the probes that ran with the export guard as the example did. Only those can be compared."""
        return {n: path for n, path in self.paths.items() if (n in self.unguarded) == (0 in self.unguarded)}

    def may_have_been_exported(self, line: Line) -> bool:
        """False for a statement that the tracer is known not to have run."""
        return not self.traced or self.statement(line) in self.traced

    def went_both_ways(self, line: Line) -> bool:
        """Whether some probe reversed a test. One that only ran more or less often is the doing of a loop."""
        found = (path.tests.get(self.statement(line)) for path in self.like_the_example().values())
        ways = list(filter(None, found))
        return any(departs(ways[0], others) for others in ways[1:])

    def only_the_guard_stops(self, probes: Iterable[int]) -> bool:
        """Whether the example runs with the export guard on, and those of these that ran did so only with it off."""
        ran = self.paths.keys() & set(probes)
        return bool(ran) and ran <= self.unguarded and 0 not in self.unguarded


def departs(ways: list[Any], others: list[Any]) -> bool:
    """Whether two runs decided otherwise, as far as both got."""
    return any(one != other for one, other in zip(ways, others))


class Watcher:
    def __init__(self, call: ExportCall) -> None:
        self._call = call
        self._instrumenter = Instrumenter()
        self._snapshot = Snapshot(call.model)
        self.guard = Guard()
        self.work = 0.0
        """An estimate of the seconds that all runs so far have cost."""
        self.changes_state = False
        """Some call with the export guard off left the model other than it was."""
        self.sites = self._instrumenter.sites
        self.intercept: Callable[[int, Any], Any] | None = None
        """Is given each expression's site and value, and returns the value for the model to go on with."""
        self._run = Run()
        self._latest: dict[int, Any] = {}
        self._checked: dict[int, tuple[weakref.ref[torch.Tensor], bool]] = {}
        self._check_finite = True
        self._files = FileFinder()
        self._weights: dict[tuple[torch.nn.Module, bool], tuple[int, int]] = {}
        self._read_weights = [0]
        """For each module that is running, the most products per output of a weight that it hands to a function."""
        self._trace: tuple[int, Trace] | None = None

    @contextlib.contextmanager
    def installed(self) -> Iterator[Watcher]:
        vars(builtins).update({PROBE: self._see, OPERATE: following.operate, CALLEE: following.callee})
        with scripted.transparent(), self.guard.installed():
            try:
                yield self
            finally:
                self._instrumenter.undo()
                self._snapshot.restore()

    def run(
        self, tensors: list[torch.Tensor], exporting: bool = True, values: bool = True, follow: bool = False
    ) -> tuple[Run, Any]:
        """The record and the result of one call. `values` checks tensors for NaN, and `follow` fills the tape."""
        self._check_finite, self.guard.on = values, exporting
        self.work += _CALL + _ELEMENT * sum(tensor.numel() for tensor in tensors)
        while True:
            self._run = Run(exporting, self._point(tensors), tape=Tape(exporting))
            self._checked.clear()
            try:
                followed = following.following(self._run.tape) if follow else contextlib.nullcontext()
                noting = patched(torch.nn.Module, "__call__", self._noting_first_argument)
                with self._files.looking(), noting, builders.resumed(), followed:
                    result = plain(self._call.run(tensors))
            finally:
                has_changed = self._snapshot.restore()
            self.changes_state |= has_changed and not exporting
            new = self._files.paths() - self._instrumenter.done
            if not new:
                return self._run, result
            self._instrumenter.instrument(new)

    def _point(self, tensors: list[torch.Tensor]) -> Point:
        uses = (axis.uses[0] for axis in self._call.axes.values())
        return tuple((tensors[use.tensor].shape[use.dim] - use.offset) // use.scale for use in uses)

    def report(self, runs: dict[int, Run]) -> Watched:
        traced = self.trace().tensors
        files: dict[str, FileRun] = collections.defaultdict(lambda: FileRun({}, [], [], []))
        for number in sorted({number for run in runs.values() for number in run.samples}):
            site = self.sites[number]
            if site.span is not None:
                samples = [run.samples[number] for run in runs.values() if number in run.samples]
                finite = not any(number in run.not_finite for run in runs.values())
                points = tuple(run.point for run in runs.values() if number in run.samples)
                seen = summarise(samples, number in traced, finite)
                files[site.path].expressions[site.span] = with_terms(seen, samples, points)
            elif site.role == "function":
                files[site.path].functions.append(site.statement)
                if any(number in run.scripted for run in runs.values()):
                    files[site.path].scripted.append(site.statement)
            else:
                files[site.path].lines.append(site.statement)
        for (path, span), seen in self._built_modules(list(runs.values())):
            files[path].expressions[span] = seen
        paths = {number: self._path(run) for number, run in runs.items()}
        unguarded = {number for number, run in runs.items() if not run.exporting}
        statements = {statement for statement, _ in self.trace().statements}
        unsure = self._traced_otherwise(runs.get(0), statements)
        sites = {
            (self.sites[n].path, self.sites[n].span): n not in traced and n not in unsure for n, _ in self.trace().sites
        }
        return Watched(dict(files), paths, self._instrumenter.statement_of, unguarded, statements, sites)

    def _traced_otherwise(self, example: Run | None, traced: set[Line]) -> set[int]:
        """The sites in those functions of installed packages that take another path under the tracer.

        What an eager run does with a number there says nothing about the graph.
        """
        functions, current = [], 0
        for number, site in enumerate(self.sites):  # a function's own mark comes after the sites in it
            if site.role == "function":
                functions.append(range(current, number + 1))
                current = number + 1
        ran = [n for n in (example.samples if example else ()) if is_installed(self.sites[n].path)]
        eager_only = {n for n in ran if (self.sites[n].path, self.sites[n].statement) not in traced}
        return {number for sites in functions if not eager_only.isdisjoint(sites) for number in sites}

    def statement(self, line: Line) -> Line:
        return line[0], self._instrumenter.statement_of.get(line, line[1])

    def trace(self) -> Trace:
        if self._trace is None or self._trace[0] < len(self.sites):
            self._trace = len(self.sites), watch_trace(self._call, self._instrumenter)
            self._snapshot.restore()
        return self._trace[1]

    def _noting_first_argument(self, unwatched: Any) -> Any:
        def call(module: torch.nn.Module, *args: Any, **kwargs: Any) -> Any:
            self._files.meet(type(module))
            first = next(iter((*args, *kwargs.values())), None)
            self._run.first_arguments.setdefault(module, []).append(sample(plain(first)))
            self._read_weights.append(0)
            try:
                before, result = self.work, unwatched(module, *args, **kwargs)
            finally:
                read_weight = self._read_weights.pop()
            work = self._layer_work(module, result, read_weight, is_opaque=self.work == before)
            self.work += 10 * _EXPRESSION + work
            self._run.tensor_work += work
            return result

        return call

    def _layer_work(self, module: torch.nn.Module, result: Any, read_weight: int, is_opaque: bool) -> float:
        """A fused or compiled module hides what runs inside it, so its children's weights count as its own."""
        if (module, is_opaque) not in self._weights:
            is_lookup = isinstance(module, torch.nn.Embedding)
            weights = [weight for weight in module.parameters(recurse=is_opaque) if weight.dim() > 1 and not is_lookup]
            per_output = sum(math.prod(weight.shape[1:]) for weight in weights)
            self._weights[module, is_opaque] = sum(map(torch.numel, weights)), per_output
        count, per_output = self._weights[module, is_opaque]
        output = result[0] if type(result) is tuple and result else result
        size = torch.numel(output) if isinstance(output, torch.Tensor) else 0
        return _ELEMENT * (size + count) + _MULTIPLICATION * size * max(per_output, read_weight)

    def _see(self, number: int, given: Any) -> Any:
        run, site = self._run, self.sites[number]
        if self.intercept and site.span is not None and not scripted.depth:
            with torch._C.DisableTorchFunction():  # what it does with tensors is none of the model's doing
                given = self.intercept(number, given)
        if self._call.arrays and not run.exporting:
            given = following.array_sizes(site.name, given)
        samples = run.samples.get(number)
        if samples is None:
            samples = run.samples[number] = []
            self._files.meet(number)
        self.work += _EXPRESSION
        if scripted.depth:
            run.scripted.add(number)
        if site.span is None:
            return given
        value = plain(given)
        one = sample(value)
        if one.cls is not None:
            self._files.meet_object(number, value)
        if len(samples) < _MOST_SAMPLES or one not in samples[-8:]:
            samples.append(one)
        self._latest[number] = one.value
        run.reads_values |= one.kind == "array" or site.leaves_torch
        if one.kind == "tensor":
            count = value.numel() if one.shape is None else math.prod(one.shape)
            if count == 1 and not scripted.depth:
                run.reads_values = True
                self._latest[number] = value
            if site.name == "weight" and one.shape:
                self._read_weights[-1] = max(self._read_weights[-1], math.prod(one.shape[1:]))
            run.largest = max(run.largest, count)
            self.work += _ELEMENT * count
            run.tensor_work += _ELEMENT * count
            if self._check_finite and not self._is_finite(value):
                run.not_finite.add(number)
        if site.pair:
            self._note_choice(number, site)
        if site.role in ("test", "loop"):
            run.decisions.setdefault(number, []).append(decision(site.role, value))
        return given

    def _is_finite(self, tensor: torch.Tensor) -> bool:
        known = self._checked.get(id(tensor))
        if known is None or known[0]() is not tensor or not known[1]:
            known = self._checked[id(tensor)] = (weakref.ref(tensor), is_finite(tensor))
        return known[1]

    def operands(self, site: Site) -> list[Any]:
        """What a `min` or `max` has just chosen between."""
        return [self._latest.get(one[0]) if isinstance(one, list) else one for one in site.pair or ()]

    def _note_choice(self, number: int, site: Site) -> None:
        first, second = self.operands(site)
        if site.role == "choice" and first is not None and second is not None:
            with contextlib.suppress(TypeError, RuntimeError):
                self._run.decisions.setdefault(number, []).append(bool(first < second))

    def _path(self, run: Run) -> Path:
        path = Path({}, {}, {})
        for number, outcomes in run.decisions.items():
            site = self.sites[number]
            if number not in run.scripted:  # TorchScript keeps branches and loops in the graph
                path.decisions.setdefault((site.path, site.statement), (site.role, []))[1].extend(outcomes)
                if site.role == "test":
                    path.tests.setdefault((site.path, site.statement), []).extend(outcomes)
        for number, samples in run.samples.items():
            site = self.sites[number]
            values = frozenset(one.shape if one.kind == "array" else one.value for one in samples) - {None}
            if values:
                line = (site.path, site.statement)
                path.numbers[line] = path.numbers.get(line, 0) ^ hash((number, values))
        return path

    def _built_modules(self, runs: list[Run]) -> Iterator[tuple[tuple[str, Span], Seen]]:
        model = scripted.plain_version(self._call.model)
        members = list(model.modules()) if isinstance(model, torch.nn.Module) else []
        built: dict[tuple[str, Span], list[torch.nn.Module]] = {}
        for module in dict.fromkeys([*members, *(module for run in runs for module in run.first_arguments)]):
            builder = builders.builder_of(module)
            if builder:
                built.setdefault(builder, []).append(module)
        for builder, modules in built.items():
            seen = summarise([[sample(module) for module in modules]], False, True)
            arguments = [[one for module in modules for one in run.first_arguments.get(module, ())] for run in runs]
            if any(arguments):
                seen = seen._replace(called_with=summarise([run for run in arguments if run], False, True))
            yield builder, seen


def decision(role: str, value: Any) -> Any:
    """The truth of a test, or the number of a loop's turns. None where finding out might change something."""
    if role == "test":
        if isinstance(value, torch.Tensor):
            return bool(value) if value.numel() == 1 else None
        return bool(value) if value is None or isinstance(value, (int, float, list, tuple, dict)) else _numpy(value)
    if isinstance(value, (zip, enumerate)):  # the length is hidden in the iterators that they hold
        inner = value.__reduce__()[1][0]
        return inner.__length_hint__() if hasattr(inner, "__length_hint__") else None
    return len(value) if isinstance(value, (range, list, tuple)) or getattr(value, "ndim", 0) > 0 else None


def _numpy(value: Any) -> bool | None:
    return bool(value) if type(value).__module__ == "numpy" and value.size == 1 else None
