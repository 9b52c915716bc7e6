"""The original model's inputs and outputs, kept on disk for the jobs that run rewritten source."""

from __future__ import annotations

import contextlib
import dataclasses
import gc
import os
import pickle
import shutil
from dataclasses import dataclass, field
from typing import Any, Callable, ContextManager, Iterator, NamedTuple, Sequence

import torch

from ..model import scripted, state
from ..model.arrays import inputs_taken_as_arrays
from ..model.axes import Sizes
from ..model.call import ExportCall, seed_everything
from ..model.guard import Guard, guard_that_lets_it_run
from ..model.weights import checksums, load_weights, randomised, save_weights, zero_weights
from ..protocol.verdicts import Stack
from ..system.frames import causes, describe, stack_in_text, traceback_stack
from ..system.isolation import Crashed, isolated, isolated_stream, tell_parent
from ..watch.watcher import Watched, Watcher
from . import compare, inputs
from .aiming import Unreached
from .draws import Recorder, generator_states, replayed
from .pool import COSTLY, Plan, Pool
from .randomness import Randomness, find_randomness, foreign_state
from .records import Record as Record
from .search import search, search_again

_MOST_CRASHES = 4
_MOST_PERTURBED = 8
_SAME_CALL = 1e-6
_MOST_SEEDS = 32
_EXPORT_ONLY = (
    "{} (from {}:{}). It takes these inputs only where `torch.onnx.is_in_onnx_export()` is true, so there is no "
    "original to compare a graph with. Let the other arm of that test take them too"
)


class CannotRun(Exception):
    """The model fails on the script's own example."""

    def __init__(self, message: str, stack: Stack) -> None:
        super().__init__(message, stack)
        self.message, self.stack = message, stack


class _Found(NamedTuple):
    """What the search for probes gives."""

    plans: list[Plan]
    unreached: list[Unreached]
    watched: Watched
    changes_state: bool
    has_guard: bool
    tensor_work: float


@dataclass
class Reference:
    folder: str
    plans: list[Plan] = field(default_factory=list)
    """A probe's number is its place here. The example comes first."""
    unreached: list[Unreached] = field(default_factory=list)
    zero_weights: list[str] = field(default_factory=list)
    randomness: Randomness = field(default_factory=Randomness)
    records_draws: bool = False
    tensor_work: float = 0.0
    """The part of the example's work that grows with its size."""
    drifting_weights: list[str] = field(default_factory=list)
    """The large parameters that each call changes anew. No snapshot puts those back."""
    changes_state: bool = False
    arrays: frozenset[int] = frozenset()
    """The inputs that the model takes only as NumPy arrays."""
    tolerance: float = compare.TOLERANCE
    """The default for the model's precision."""
    in_training: list[Any] | None = None
    guard_differs: list[int] = field(default_factory=list)
    """The probes on which export-only code that the original already has gives other outputs. No fix is to blame."""

    @staticmethod
    def load(folder: str) -> Reference | None:
        if not os.path.exists(os.path.join(folder, "reference")):
            return None
        with open(os.path.join(folder, "reference"), "rb") as file:
            reference: Reference = pickle.load(file)
        return reference

    @property
    def random(self) -> bool:
        """Whether the outputs hold noise that no graph can be given."""
        return bool(self.randomness.fault)

    def probed_sizes(self) -> list[Sizes]:
        return [self.plans[number].sizes for number in self.accepted()]

    def accepted(self, perturbed: bool = False) -> list[int]:
        return [n for n, plan in enumerate(self.plans) if not plan.rejected and plan.perturbed == perturbed]

    def is_costly(self, number: int) -> bool:
        return self.plans[number].work > max(2 * COSTLY, 8 * self.plans[0].work)

    def record(self, number: int) -> Record:
        record = Record.load(os.path.join(self.folder, str(number)))
        return record if self.randomness.seeded_at is None else record._replace(draws=())

    def add(self, call: ExportCall, plan: Plan) -> None:
        """Run the model on the plan, and keep the result or the reason that there is none."""
        gc.collect(0)  # collections are rare here, and a cycle may hold the last probe's tensors
        recorder = Recorder()
        try:
            tensors = inputs.make_inputs(call, plan.sizes, plan.values)
            with recorder if self.records_draws else contextlib.nullcontext():
                outputs, after = call.run(tensors)
        except Exception as error:
            plan.rejected = describe(error)
        else:
            record = Record.of(tensors, outputs, after)._replace(draws=recorder.draws)
            record.save(os.path.join(self.folder, str(len(self.plans))))
        self.plans.append(plan)

    def adopt(self, plan: Plan) -> None:
        """Keep the record that the search made."""
        os.replace(plan.draft, os.path.join(self.folder, str(len(self.plans))))
        self.plans.append(plan)

    @contextlib.contextmanager
    def weights(self, call: ExportCall, perturbed: bool) -> Iterator[None]:
        chosen = dict(call.model.named_parameters()) if perturbed else {}
        chosen = {name: chosen[name] for name in self.zero_weights if name in chosen}
        with randomised(chosen):
            yield


def record_reference(call: ExportCall, folder: str, more_plans: Sequence[Plan] = ()) -> tuple[Reference, Watched]:
    """`more_plans` are recorded beside those that the search chooses."""
    drafts = os.path.join(folder, "drafts")
    os.makedirs(drafts, exist_ok=True)
    try:
        found = _search_with_tensors_or_arrays(call, drafts)
        known = [(plan.sizes, plan.values) for plan in found.plans]
        found.plans.extend(
            dataclasses.replace(plan, draft="") for plan in more_plans if (plan.sizes, plan.values) not in known
        )
        reference = isolated(
            lambda: _record(call, Reference(folder, unreached=found.unreached, tensor_work=found.tensor_work), found)
        )
    except Crashed as crash:
        raise CannotRun(f"it crashed the interpreter ({crash})", []) from None
    finally:
        shutil.rmtree(drafts)
    if reference.plans[0].rejected:
        raise CannotRun(reference.plans[0].rejected, [])
    reference.arrays = call.arrays
    with open(os.path.join(folder, "reference"), "wb") as file:
        pickle.dump(reference, file)
    return reference, found.watched


def find_unreached(call: ExportCall, reference: Reference) -> list[Unreached]:
    """The results of sizes that no probe makes vary, in source that has been rewritten since the recording."""
    plans = [reference.plans[number] for number in reference.accepted()]
    return _search(call, lambda pool: search_again(pool, plans), "").unreached


def _search_with_tensors_or_arrays(call: ExportCall, drafts: str) -> _Found:
    try:
        return _search(call, search, drafts)
    except CannotRun:
        call.arrays = inputs_taken_as_arrays(call)
        if not call.arrays:
            raise
    return _search(call, search, drafts)


def _search(call: ExportCall, fill: Callable[[Pool], list[Unreached]], drafts: str) -> _Found:
    fatal: list[Plan] = []
    while True:
        current = None
        try:
            for item in isolated_stream(lambda: _explore(call, fill, fatal, drafts)):
                if isinstance(item, CannotRun):
                    raise item
                current = item
            assert isinstance(current, _Found)
            return current
        except Crashed as crash:
            if not isinstance(current, Plan) or len(fatal) == _MOST_CRASHES:
                raise CannotRun(f"it crashed the interpreter ({crash})", []) from None
            fatal.append(current)


def _explore(
    call: ExportCall, fill: Callable[[Pool], list[Unreached]], fatal: list[Plan], drafts: str
) -> Iterator[Any]:
    def announce(plan: Plan) -> bool:
        tell_parent(plan)
        return plan not in fatal

    with Watcher(call).installed() as watcher:
        pool = Pool(call, watcher, announce, drafts)
        try:
            unreached = fill(pool)
        except Exception as error:
            if pool.kept:
                raise
            stack = stack_in_text(str(error)) or traceback_stack(causes(error)[-1])
            if stack and (guard := guard_that_lets_it_run(call)):
                yield CannotRun(_EXPORT_ONLY.format(describe(error), os.path.basename(stack[0][0]), stack[0][1]), guard)
            else:
                yield CannotRun(describe(error), stack)
            return
        watched = watcher.report({number: result.run for number, result in enumerate(pool.kept)})
    plans = [result.plan for result in pool.kept] + pool.rejected
    yield _Found(
        plans, unreached, watched, watcher.changes_state, watcher.guard.consulted, pool.kept[0].run.tensor_work
    )


def _record(call: ExportCall, reference: Reference, found: _Found) -> Reference:
    save_weights(call.model, os.path.join(reference.folder, "weights"))
    snapshot = state.Snapshot(call.model)
    sums = checksums(call.model)
    reference.records_draws = not _drafts_are_faithful(call, found.plans, snapshot)
    reference.drifting_weights = _drifting_weights(call, sums, snapshot)
    drafts_serve = not reference.records_draws and not scripted.any_scripted()  # the search ran its Python source
    reference.changes_state = found.changes_state
    for plan in found.plans:
        if plan.rejected:
            reference.plans.append(plan)
        elif drafts_serve and plan.draft:
            reference.adopt(plan)
        else:
            reference.add(call, plan)
            reference.changes_state |= snapshot.restore()
    if reference.plans[0].rejected:
        return reference
    example = reference.record(0)
    reference.tolerance = compare.default_tolerance([*example.inputs, *example.outputs])
    reference.in_training = run_in_training(call, example.inputs, snapshot)
    reference.zero_weights = list(zero_weights(call.model))
    if reference.zero_weights:
        chosen = sorted((reference.plans[number] for number in reference.accepted()), key=lambda plan: not plan.watched)
        with reference.weights(call, perturbed=True):
            for plan in chosen[:_MOST_PERTURBED]:
                reference.add(call, dataclasses.replace(plan, perturbed=True))
                snapshot.restore()
    if reference.records_draws:
        reference.randomness = _randomness(call, reference, snapshot)
    if found.has_guard:
        reference.guard_differs = list(_guard_differences(call, reference, snapshot))
    return reference


def _drafts_are_faithful(call: ExportCall, plans: list[Plan], snapshot: state.Snapshot) -> bool:
    """Whether plain calls draw no noise, and give what the search's watched ones did. Then none need run again."""
    others = [plan for plan in plans[1:] if plan.draft]
    resized = [plan for plan in others if plan.sizes != plans[0].sizes]
    seed_everything(1)
    states = generator_states(), foreign_state().tobytes()
    for plan in [plans[0], *(resized or others)[:1]]:
        if change_on(call, Record.load(plan.draft), snapshot, _SAME_CALL, exporting=False, seed=1):
            return False
        if states != (generator_states(), foreign_state().tobytes()):
            return False
    return True


def _drifting_weights(call: ExportCall, at_first: dict[str, float], snapshot: state.Snapshot) -> list[str]:
    """A write that changes a weight only once, as applying a mask does, leaves later calls alike."""
    before = checksums(call.model)
    if before == at_first:
        return []
    with contextlib.suppress(Exception):
        call.run(call.example)
    snapshot.restore()
    return [name for name, total in checksums(call.model).items() if before.get(name) != total]


def _randomness(call: ExportCall, reference: Reference, snapshot: state.Snapshot) -> Randomness:
    """A dummy of zeros may hide the noise, and so may a weight of zero."""
    found = []
    for number in reference.accepted()[:2] + reference.accepted(perturbed=True)[:1]:
        with reference.weights(call, reference.plans[number].perturbed):
            seeds = max(2, min(_MOST_SEEDS, int(COSTLY / max(reference.plans[0].work, 1e-6))))
            found.append(find_randomness(call, reference.record(number), snapshot, reference.tolerance, seeds))
    worst = max(found, key=lambda one: (bool(one.fault), one.moves_outputs))
    return worst._replace(sets_shapes=any(one.sets_shapes for one in found))


def run_in_training(call: ExportCall, tensors: list[torch.Tensor], snapshot: state.Snapshot) -> list[Any] | None:
    if not isinstance(call.model, torch.nn.Module) or isinstance(call.model, torch.jit.ScriptModule):
        return None
    try:
        call.model.train()
        return call.run(tensors)[0]
    except Exception:
        return None
    finally:
        snapshot.restore()


def adopt_weights(call: ExportCall, reference: Reference) -> str:
    return load_weights(call.model, os.path.join(reference.folder, "weights"))


def _guard_differences(call: ExportCall, reference: Reference, snapshot: state.Snapshot) -> Iterator[int]:
    with Guard().installed() as guard:
        guard.on = True
        for number in reference.accepted() + reference.accepted(perturbed=True):
            with reference.weights(call, reference.plans[number].perturbed):
                if change_on(call, reference.record(number), snapshot, reference.tolerance, exporting=True):
                    yield number


def change_on(
    call: ExportCall, record: Record, snapshot: state.Snapshot, tolerance: float, exporting: bool, seed: int = 0
) -> str:
    """How the model's call differs from the record, if it does."""
    draws = record.draws if exporting else ()  # code for export may draw the same noise in another way
    change = _change_on(call, record, snapshot, tolerance, exporting, seed, replayed(draws))
    if change and any(draw.may_be_mirrored for draw in draws):
        return _change_on(call, record, snapshot, tolerance, exporting, seed, replayed(draws, mirrored=True))
    return change


def _change_on(
    call: ExportCall,
    record: Record,
    snapshot: state.Snapshot,
    tolerance: float,
    exporting: bool,
    seed: int,
    noise: ContextManager[Any],
) -> str:
    gc.collect(0)
    try:
        with noise:
            outputs, after = call.run(record.inputs, seed)
    except Exception as error:
        # Export-only code is written to fail loudly where it does not apply. The graph's probes will show that.
        return "" if exporting else f"the model raises {describe(error)}"
    finally:
        snapshot.restore()
    error_size, text, _ = compare.difference(outputs, record.outputs)
    if error_size > tolerance:
        return text
    if not exporting and compare.difference(after, record.inputs_after or record.inputs).error > tolerance:
        return "the model leaves other values in its inputs"
    return ""


def is_unstable(call: ExportCall, record: Record, snapshot: state.Snapshot, found: compare.Difference) -> bool:
    """Whether rounding noise alone moves the model's output about as far and as widely, as at a tie in an argmax."""
    for seed in range(4):
        try:
            with _noisy_layers(call.model, seed):
                outputs = call.run(inputs.with_rounding_noise(record.inputs, seed))[0]
        except Exception:
            continue
        finally:
            snapshot.restore()
        noise = compare.difference(outputs, record.outputs)
        if noise.error * 2 >= found.error and noise.share * 10 >= found.share:
            return True
    return False


@contextlib.contextmanager
def _noisy_layers(model: Any, seed: int) -> Iterator[None]:
    """Another runtime rounds differently in every layer that sums, not only at the input."""

    def disturb(module: Any, arguments: Any, output: Any) -> Any:
        return inputs.with_rounding_noise([output], seed)[0] if torch.is_tensor(output) else None

    modules = model.modules() if isinstance(model, torch.nn.Module) else ()
    summing = (torch.nn.Linear, torch.nn.modules.conv._ConvNd)
    hooks = [module.register_forward_hook(disturb) for module in modules if isinstance(module, summing)]
    try:
        yield
    finally:
        for hook in hooks:
            hook.remove()
