"""Values and writes that the exporter lost, where no probe's values showed it.

Each suspect is altered on purpose. If no output then changes, it is cleared.
"""

from __future__ import annotations

import contextlib
import os
import re
from typing import Any, Iterator

import torch

from ..export.exporting import attempt_export
from ..export.runtime import open_runner, run_on
from ..model import scripted, trees
from ..model.call import ExportCall
from ..model.guard import Guard
from ..model.state import Snapshot
from ..probes import compare
from ..probes.draws import replayed
from ..probes.records import Record
from ..probes.terms import numbers_in
from ..protocol.verdicts import Fault, Line, Place, Stack
from ..system import overlay
from ..system.frames import distinct
from ..system.isolation import Crashed, OutOfTime, cpu_limit, isolated
from ..watch import checks, dataflow
from ..watch.dataflow import AlteredEscape, AlteredWrites, Dataflow, Escape
from ..watch.instrument import Site
from ..watch.steps import Alteration
from ..watch.watcher import Watched, Watcher, departs
from .evidence import MOST_PLACES, Evidence
from .value_tests import OtherArms, ValueTest, filled_with

_TIMEOUT = 60  # an altered number may count a loop's turns
_MOST_CONSTANTS, _MOST_EXPRESSIONS = 8, 300
_LITERAL = re.compile(r"(?<![\w.])-?\d+(?:\.\d*)?(?:e-?\d+)?")
_ALTERATIONS: tuple[Alteration, ...] = (
    lambda x: x + 1,
    lambda x: x * 0,
    lambda x: (x.abs() + 1) * (1e12 if x.is_floating_point() else 1000),
    lambda x: (x.abs() + 1) * (-1e12 if x.is_floating_point() else -1000),
    lambda x: x.flatten().roll(1).view(x.shape),
)


def check_escapes(evidence: Evidence, graph_folder: str) -> None:
    call = evidence.call
    if scripted.plain_version(call.model) is not call.model or call.is_compiled:
        return  # TorchScript keeps values and writes in the graph
    watched = evidence.watch([])
    try:
        lost, frozen, tests = isolated(lambda: _Examination(evidence, watched, graph_folder).run())
    except Crashed as crash:
        evidence.add(Fault("untested", f"the model crashed while its values and writes were followed ({crash})"))
        return
    if lost:
        places = distinct(Place.at(stack, "the exporter does not record this write") for stack in lost)
        message = "the graph lacks a write that an output reads, so it is wrong wherever that write changes a value"
        advice = "Compute a new tensor and use that, in place of the write through a view, .data or NumPy."
        evidence.add(Fault("lost-write", message, places, advice))
    if frozen:
        places = distinct(Place.at(stack, "the input's values leave torch here") for stack in frozen)
        message = "an output depends on values that the graph holds as the example's"
        evidence.add(Fault("frozen-value", message, places, "Keep the value a tensor."))
    if tests:
        message = "the graph holds one arm of a test of values, and other values take the other"
        advice = (
            "Compute both arms and pick with torch.where. If your inputs never take the other arm, "
            "say so with `# exportable: ignore[frozen-branch]` on that line."
        )
        evidence.add(Fault("frozen-branch", message, distinct(tests), advice))


def outside_writes(evidence: Evidence) -> list[Stack]:
    """The writes to what the dynamo exporter takes for a constant."""

    def find() -> list[Stack]:
        example = evidence.reference.record(0)
        flow = Dataflow(example.inputs)
        outputs_under(flow, evidence.call, example, Snapshot(evidence.call.model))
        return [write.stack for write in flow.outside_writes]

    try:
        return isolated(find)
    except Crashed:
        return []


def outputs_under(mode: Any, call: ExportCall, record: Record, snapshot: Snapshot) -> list[Any] | None:
    """The outputs of a call as during export, made inside the context `mode`. None where the model raises."""
    try:
        with scripted.transparent(), Guard().installed() as guard, replayed(record.draws), mode:
            guard.on = True
            return call.run(record.inputs)[0]
    except Exception:
        return None
    finally:
        snapshot.restore()


class _Examination:
    def __init__(self, evidence: Evidence, watched: Watched, folder: str) -> None:
        self._evidence, self._call, self._watched, self._folder = evidence, evidence.call, watched, folder
        self._example = evidence.reference.record(0)
        self._inputs = self._example.inputs
        self._snapshot = Snapshot(self._call.model)
        self._usual: list[Any] = []

    def run(self) -> tuple[list[Stack], list[Stack], list[Place]]:
        """The lost writes, the frozen values, and the tests whose other arm the graph needs."""
        flow = Dataflow(self._inputs)
        self._usual = self._outputs(flow) or []
        # The dynamo exporter follows views, and either keeps a value in the graph or fails.
        writes = [one.stack for one in flow.aliased_writes if one.how or not self._call.dynamo]
        lost = self._lost(self._without_bypassed(writes))
        escapes = [] if self._call.dynamo else list(filter(self._is_frozen, flow.escapes))
        tests = [ValueTest(one.stack[0], one) for one in escapes if one.how in dataflow.TRUTHS]
        frozen = []
        for escape in (one for one in escapes if one.how not in dataflow.TRUTHS and one.stack not in lost):
            if escape.how in dataflow.ARRAYS and self._is_written(escape):
                lost.append(escape.stack)
            elif (steered := self._steered_tests(escape)) is None:
                frozen.append(escape.stack)
            else:
                tests += steered
        unreversed = [test for test in tests if not self._watched.went_both_ways(test.line)]
        return lost, frozen, self._other_arms(unreversed, flow.selects)

    def _other_arms(self, tests: list[ValueTest], selects: bool) -> list[Place]:
        # A count of selected items reaches Python only with a warning from the tracer.
        may_count = selects and not self._call.dynamo and not all(map(checks.is_check, self._evidence.frozen))
        if not tests and not may_count:
            return []
        with Watcher(self._call).installed() as watcher:
            try:
                arms = OtherArms(self._evidence, self._watched, watcher)
            except Exception:  # its code for export runs only under a tracer
                return [Place.at([test.line], "this test's other arm could not be run") for test in tests]
            return [*filter(None, map(arms.of_test, tests)), *(arms.of_selections() if may_count else ())]

    def _outputs(self, mode: Any) -> list[Any] | None:
        return outputs_under(mode, self._call, self._example, self._snapshot)

    def _differs(self, outputs: list[Any]) -> bool:
        return compare.difference(outputs, self._usual).error > self._evidence.tolerance

    def _is_frozen(self, escape: Escape) -> bool:
        """A helper may read a value in an eager run, and keep the tensor in a trace."""
        statement = self._watched.statement
        if checks.is_check(escape.stack[0]):
            return False
        if escape.how in dataflow.UNWARNED:
            return statement(escape.stack[0]) in self._watched.traced
        return statement(escape.stack[0]) in set(map(statement, self._evidence.frozen))

    def _without_bypassed(self, writes: list[Stack]) -> list[Stack]:
        """A model may give the tracer a path around a write. That clears it, unless the path has writes of its own."""
        traced = [stack for stack in writes if self._watched.statement(stack[0]) in self._watched.traced]
        if self._call.dynamo or traced == writes:
            return writes
        with contextlib.suppress(Crashed):
            if isolated(lambda: self._export_writes_only_at({stack[0] for stack in traced})):
                return traced
        return writes

    def _export_writes_only_at(self, lines: set[Line]) -> bool:
        call, args = self._call, self._call.fresh_args()
        flow = Dataflow(trees.tensors(args))
        # Returning a tensor is a read too.
        call.model.register_forward_hook(lambda _, given, result: trees.map_tensors(result, torch.clone))
        try:
            with _during_calls(call.model, flow):
                call.export(call.model, args, os.path.join(self._folder, "followed.onnx"), **call.options)
        except Exception:
            return False
        return all(write.stack[0] in lines for write in flow.aliased_writes)

    def _lost(self, writes: list[Stack]) -> list[Stack]:
        if not writes or self._is_recorded({stack[0] for stack in writes}):
            return []
        alone = (stack for stack in writes[: 2 * MOST_PLACES] if len(writes) > 1 and not self._is_recorded({stack[0]}))
        return list(alone) or writes

    def _is_recorded(self, lines: set[Line]) -> bool:
        """Whether the graph has these writes, or no output reads them. It is exported again with them exaggerated."""
        outputs = self._outputs(AlteredWrites(lines))
        if outputs is not None and not self._differs(outputs):
            return True
        path = os.path.join(self._folder, "altered.onnx")
        with _during_calls(self._call.model, AlteredWrites(lines)):
            attempt = attempt_export(self._call, path, self._call.options)
        self._snapshot.restore()
        try:
            altered = self._example._replace(outputs=outputs or [])
            got = run_on(open_runner(self._call, path, altered), altered)
        except Exception:
            got = None
        if attempt.error or got is None or outputs is None:
            return got is None or self._differs(got)  # only a graph that is as before has surely missed them
        moved = compare.difference(self._usual, outputs).error
        return compare.difference(got, outputs).error <= max(self._evidence.tolerance, min(moved, 1.0) / 100)

    def _is_written(self, escape: Escape) -> bool:
        """An array shares its memory with the tensor."""
        return self._outputs(AlteredEscape(escape, None)) is None

    def _steered_tests(self, escape: Escape) -> list[ValueTest] | None:
        """The tests that other values would reverse. None where they change an output in any other way."""
        steered: dict[Line, ValueTest] = {}
        with Watcher(self._call).installed() as watcher:
            first, (first_outputs, _) = watcher.run(self._inputs, values=False)
            usual = first.decisions
            constants = self._numbers_near(escape, watcher)
            trials = [(alter, constants) for alter in _ALTERATIONS]
            trials += [(alter, [number]) for number in constants for alter in filled_with(number)]
            for alter, numbers in trials:
                with contextlib.suppress(Exception, OutOfTime):
                    with cpu_limit(_TIMEOUT), AlteredEscape(escape, _keeping_type(alter)):
                        run, (outputs, _) = watcher.run(self._inputs, values=False)
                    sites = [watcher.sites[n] for n, ways in usual.items() if departs(ways, run.decisions.get(n, ways))]
                    tests = [(site.path, site.statement) for site in sites if site.role == "test"]
                    if compare.difference(outputs, first_outputs).error > self._evidence.tolerance and not tests:
                        return None
                    for line in tests:
                        steered.setdefault(line, ValueTest(line, escape, numbers))
        return list(steered.values())

    def _numbers_near(self, escape: Escape, watcher: Watcher) -> list[float]:
        """The numbers that Python handles from the escape's statement on, but for its own: what it may search for."""
        statement = self._watched.statement(escape.stack[0])
        sites: list[Site] = []
        numbers: list[float] = []
        own: set[float] = set()

        def note(number: int, value: Any) -> Any:
            site = watcher.sites[number]
            if (sites or (site.path, site.statement) == statement) and len(sites) < _MOST_EXPRESSIONS:
                sites.append(site)
                if not isinstance(value, (torch.Tensor, torch.Size, range)):
                    numbers.extend(numbers_in(value))
            return value

        def note_own(tensor: torch.Tensor) -> torch.Tensor:
            own.update(tensor.flatten()[:4096].tolist())
            return tensor

        watcher.intercept = note
        with AlteredEscape(escape, note_own):
            watcher.run(self._inputs, values=False)
        watcher.intercept = None
        tested = [site for site in sites if site.role == "test" or (site.path, site.statement) == statement]
        lines = dict.fromkeys((site.path, site.span[0]) for site in tested if site.span)
        literals = [float(text) for line in lines for text in _LITERAL.findall(overlay.text_at(line))]
        found = dict.fromkeys(number for number in (*literals, *numbers) if number not in own and number == number)
        is_ordinary = {0, 1, -1, 2}.__contains__  # mostly an axis or an index
        return sorted(found, key=is_ordinary)[:_MOST_CONSTANTS]


def _keeping_type(alter: Alteration) -> Alteration:
    return lambda x: ~x if x.dtype == torch.bool else alter(x).to(x.dtype)


@contextlib.contextmanager
def _during_calls(model: torch.nn.Module, mode: Any) -> Iterator[None]:
    """The exporter's own tensor operations must stay as they are."""

    def enter(*_: Any) -> None:
        mode.__enter__()

    hooks = [model.register_forward_pre_hook(enter), model.register_forward_hook(lambda *_: mode.__exit__(*[None] * 3))]
    try:
        yield
    finally:
        for hook in hooks:
            hook.remove()
