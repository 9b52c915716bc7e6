"""Tries other spellings of the operations on a faulty line, and keeps the shortest that export right."""

from __future__ import annotations

import ast
import contextlib
import importlib.util
import itertools
import os
from typing import Any, Iterator

import torch

from ...model.call import ExportCall
from ...probes.reference import Reference
from ...protocol.respellings import Respelling, Suspect
from ...system import overlay
from ...system.frames import user_path
from ...system.isolation import Crashed, isolated_stream
from ..operands import small_probes
from .decomposition import decompositions
from .family import Spelling, Subject, functional_form, respellings
from .miniature import Miniature, are_equal, evaluate
from .operations import Operation
from .recording import Samples, record

_MOST_PROBES = 6
_MOST_EXPORTS = {"dynamo": 24, "torchscript": 200}
"""For one line. An operation takes the dynamo exporter about a second, and the other a few hundredths."""
_MOST_KEPT = {"dynamo": 1, "torchscript": 2}
"""For one operation. The second is for where the first does not serve in the whole model."""
_MOST_GUESSES = 2


def find_respellings(call: ExportCall, reference: Reference, suspect: Suspect, folder: str) -> list[Respelling]:
    """The better ones first. Where an exporter or the runtime crashes, those that were found until then."""
    found: list[Respelling] = []
    os.makedirs(folder, exist_ok=True)
    search = _Search(call, suspect, os.path.join(folder, "miniature.onnx"))
    with contextlib.suppress(Crashed):
        for respelling in isolated_stream(lambda: search.run(reference)):
            found.append(respelling)
    return found


class _Search:
    def __init__(self, call: ExportCall, suspect: Suspect, path: str) -> None:
        self._call, self._suspect, self._path = call, suspect, path
        self._exporter = "dynamo" if call.dynamo else "torchscript"
        self._exports_left = _MOST_EXPORTS[self._exporter]

    def run(self, reference: Reference) -> Iterator[Respelling]:
        numbers = small_probes(self._call, reference)[:_MOST_PROBES]
        # The example comes twice, so that even with fixed sizes a stored tensor can be told from a computed one.
        probes = [reference.record(number).inputs for number in [*numbers, numbers[0]]]
        innocent: list[_Operation] = []
        has_culprit = False
        for operation, turns in record(self._call, probes, self._suspect.line):
            try:
                one = _Operation(self._call, operation, turns, self._traced_holes(operation))
            except Exception:  # it is not torch's, or it does not run out of its place
                continue
            faulty = next((turn for turn in one.turns if not self._exports_right(turn, one.lines)), None)
            if faulty is None:
                innocent.append(one)
                continue
            has_culprit = True
            right = (each for each in one.equal_spellings(faulty) if self._exports_right(faulty, each.lines))
            for spelling in itertools.islice(right, _MOST_KEPT[self._exporter]):
                yield self._respelling(operation, spelling, is_shown=True)
        if self._suspect.stops_the_export and not has_culprit:
            # The fault needs something that came before, such as a shape that the exporter has lost track of.
            guesses = [(one, each) for one in innocent for each in one.plain_spellings(one.turns[0]) if each.scripts]
            for one, spelling in sorted(guesses, key=lambda guess: guess[1].length)[:_MOST_GUESSES]:
                yield self._respelling(one.operation, spelling, is_shown=False)

    def _exports_right(self, turn: _Turn, lines: tuple[str, ...]) -> bool:
        self._exports_left -= 1
        return self._exports_left >= 0 and turn.miniature.exports_right(lines, turn.expected, self._path)

    def _traced_holes(self, operation: Operation) -> list[int]:
        spans = [(one.lineno, one.col_offset, one.end_lineno, one.end_col_offset) for one in operation.holes]
        return [at for at, span in enumerate(spans) if span in self._suspect.traced]

    def _respelling(self, operation: Operation, spelling: Spelling, is_shown: bool) -> Respelling:
        path = self._suspect.line[0]
        source = importlib.util.decode_source(overlay.source_of(path))
        code, *operands = (ast.get_source_segment(source, node) or "" for node in (operation.node, *operation.holes))
        return Respelling(path, code, operation.is_statement, tuple(operands), *spelling, is_shown)


class _Turn:
    """One of the times that an operation ran, with its results on each probe."""

    def __init__(self, miniature: Miniature, samples: Samples, lines: tuple[str, ...]) -> None:
        self.miniature, self.samples = miniature, samples
        self.expected = miniature.results(lines)
        if not self.expected[0] or not are_equal(miniature.results(lines), self.expected):
            raise ValueError("it gives no tensor, or draws random numbers")

    def gives_the_same(self, spelling: Spelling) -> bool:
        """A spelling whose conditions do not hold leaves this turn as it is."""
        try:
            if not all(evaluate(condition, self.samples[0]) for condition in spelling.conditions):
                return True
            return are_equal(self.miniature.results(spelling.lines), self.expected)
        except Exception:
            return False


class _Operation:
    """An operation of torch's, with all its turns. Raises where it is none, or cannot be repeated."""

    def __init__(self, call: ExportCall, operation: Operation, turns: list[Samples], traced: list[int]) -> None:
        self.operation, self.lines = operation, (operation.form.text,)
        turns = [samples for samples in turns if _is_torchs(operation, samples[0])]
        if not turns:
            raise ValueError("it is no operation of torch's")
        self.turns = [_Turn(Miniature(call, one, traced, operation.is_statement), one, self.lines) for one in turns]

    def plain_spellings(self, turn: _Turn) -> Iterator[Spelling]:
        return filter(self._gives_the_same, respellings(self.operation, turn.samples))

    def equal_spellings(self, turn: _Turn) -> Iterator[Spelling]:
        """Those that give the same results in every turn, the shortest first."""
        subject, conditions = Subject(self.operation, self.operation.form, turn.samples), []
        if functional := functional_form(self.operation, turn.samples):
            subject, conditions = functional[0], [functional[1]]
        found = [one._replace(conditions=(*conditions, *one.conditions)) for one in decompositions(subject)]
        found += respellings(self.operation, turn.samples)
        return filter(self._gives_the_same, sorted(dict.fromkeys(found), key=lambda one: one.length))

    def _gives_the_same(self, spelling: Spelling) -> bool:
        return all(turn.gives_the_same(spelling) for turn in self.turns)


def _is_torchs(operation: Operation, sample: list[Any]) -> bool:
    """Whether no code of the user's runs in it. Such code has lines of its own, and may have side effects."""
    function = operation.form.function
    if not function.startswith("{"):
        return any(map(torch.is_tensor, sample[:1] if function or operation.is_statement else sample))
    callee = sample[0]
    if isinstance(callee, torch.nn.Module):
        return all(type(layer).__module__.startswith("torch.nn.") for layer in callee.modules())
    if torch.is_tensor(getattr(callee, "__self__", None)):
        return False  # it is listed as a method too
    code = getattr(callee, "__code__", None)
    is_users = code is not None and user_path(code.co_filename) is not None
    return not is_users and str(getattr(callee, "__module__", "")).partition(".")[0] == "torch"
