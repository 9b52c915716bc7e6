"""Adds to the worker's results what it leaves to the tool: the text of each line, and the rules' view of a run."""

from __future__ import annotations

import contextlib
import importlib.util
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from exportable.facts.observed import FileRun, Observations, Seen
from exportable.project import Project
from exportable.worker.protocol import verdicts
from exportable.worker.protocol.verdicts import Examined, Export, Fault, Line, Place


def with_code(export: Export, project: Project) -> Export:
    def quoted(fault: Fault) -> Fault:
        return replace(fault, places=tuple(decode_place(one.stack, one.cause, project) for one in fault.places))

    call = export.call and decode_place(export.call.stack, "", project)
    faults, warnings = tuple(map(quoted, export.faults)), tuple(map(quoted, export.warnings))
    return replace(export, call=call, faults=faults, warnings=warnings)


def decode_place(stack: Sequence[Line], cause: str, project: Project) -> Place:
    place, text = Place.at(stack, cause), ""
    with contextlib.suppress(OSError, SyntaxError, UnicodeError, IndexError):
        content = project.content(place.path) if project.holds(place.path) else place.path.read_bytes()
        text = importlib.util.decode_source(content).split("\n")[place.line - 1]
    return replace(place, column=len(text) - len(text.lstrip()) + 1, code=text.strip()[:200])


def observations(examined: Examined) -> Observations:
    numbers = examined.numbers
    files = {
        Path(name): FileRun(
            expressions={span: _seen(seen) for span, seen in file.expressions.items()},
            functions=frozenset(file.functions),
            scripted=frozenset(file.scripted),
            lines=frozenset(file.lines),
            blamed=frozenset(line for path, line in examined.blamed if path == name),
            constant_reads=frozenset(line for path, line in numbers.constant_reads if path == name),
            asked_checks=tuple((line, test) for (path, line), test in numbers.asked_checks if path == name),
            entry_axes=tuple(
                (one.entry[1], one.trouble, one.name, one.arguments)
                for one in examined.entry_axes
                if one.entry[0] == name
            ),
        )
        for name, file in examined.files.items()
    }
    return Observations(
        examined.export.exporter,
        examined.asked_opset,
        files,
        examined.error,
        examined.sets_onnx_flag,
        examined.captured_strictly,
        may_select=numbers.may_select,
        takes_arrays=numbers.takes_arrays,
        has_unprobed_sizes=numbers.has_unprobed_sizes,
    )


def _seen(seen: verdicts.Seen) -> Seen:
    return Seen(**seen._asdict())._replace(called_with=_seen(seen.called_with) if seen.called_with else None)
