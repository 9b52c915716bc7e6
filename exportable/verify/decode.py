"""Turns the worker's JSON into results and observations."""

from __future__ import annotations

import contextlib
import importlib.util
from pathlib import Path
from typing import Any

from exportable.facts.observed import FileRun, Observations, Seen
from exportable.project import Project
from exportable.verify.results import Export, Fault, Place, Probe

_SETS = ("types", "ranks", "dtypes", "dynamic_axes")


def decode_export(data: dict[str, Any], project: Project) -> Export:
    return Export(
        call=decode_place([data["call"]], "", project) if data["call"] else None,
        model=data["model"],
        exporter=data["exporter"],
        opset=data["opset"],
        operators=data["operators"],
        limits=data["limits"],
        probes=tuple(Probe(**probe) for probe in data["probes"]),
        faults=tuple(_fault(fault, project) for fault in data["faults"]),
        warnings=tuple(_fault(fault, project) for fault in data["warnings"]),
        notes=tuple(data["notes"]),
        tolerance=data["tolerance"],
    )


def _fault(data: dict[str, Any], project: Project) -> Fault:
    places = tuple(decode_place(place["stack"], place["cause"], project) for place in data["places"])
    return Fault(data["kind"], data["message"], places, data["advice"])


def decode_place(stack: list[Any], cause: str, project: Project) -> Place:
    (path, line), *callers = ((Path(name), int(number)) for name, number in stack)
    text = ""
    with contextlib.suppress(OSError, SyntaxError, UnicodeError, IndexError):
        content = project.content(path) if project.holds(path) else path.read_bytes()
        text = importlib.util.decode_source(content).split("\n")[line - 1]
    column = len(text) - len(text.lstrip()) + 1
    return Place(path, line, column, cause, text.strip()[:200], callers=tuple(callers))


def decode_observations(data: dict[str, Any]) -> Observations:
    blamed: dict[str, set[int]] = {}
    for name, line in data["blamed"]:
        blamed.setdefault(name, set()).add(line)
    files = {
        Path(name): FileRun(
            expressions={tuple(span): _seen(seen) for span, seen in file["expressions"]},
            functions=frozenset(file["functions"]),
            scripted=frozenset(file["scripted"]),
            lines=frozenset(file["lines"]),
            blamed=frozenset(blamed.get(name, ())),
        )
        for name, file in data["files"].items()
    }
    return Observations(data["exporter"], data["asked_opset"], files, data["error"])


def _seen(data: dict[str, Any]) -> Seen:
    fields = {name: frozenset(value) if name in _SETS else _frozen(value) for name, value in data.items()}
    if "called_with" in data:
        fields["called_with"] = _seen(data["called_with"])
    return Seen(**fields)  # type: ignore[arg-type]


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
