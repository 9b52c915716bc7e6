"""Follows the statements that the demo's own functions run, to tell where and how it came by its model."""

from __future__ import annotations

import ast
import collections
import functools
import os
import re
import sys
import types
from dataclasses import dataclass, field
from typing import Any, Iterator

import torch

from ...protocol.demos import Origin, Step, Value
from ...system import overlay
from ...system.frames import is_installed, user_path
from .spelling import Speller, is_name

_MAIN_GUARD = re.compile(rb"if\s*\(?\s*(__name__\s*==\s*.__main__.|.__main__.\s*==\s*__name__)")
_MOST_IDLE_RUNS = 50  # a function that has built no model in so many runs is no longer followed
_MOST_OBJECTS = 20_000
_LONGEST_PATH = 4


@dataclass(eq=False)
class _Statement:
    line: int
    values: dict[str, Value]
    runs_a_model: bool = False


@dataclass(eq=False)
class _Activation:
    """One run of a function, or of a file's top level."""

    frame: types.FrameType
    statements: dict[int, _Statement] = field(default_factory=dict)
    current: _Statement | None = None


class Origins:
    def __init__(self, speller: Speller) -> None:
        self._speller = speller
        self._running: list[_Activation] = []
        self._idle_runs: collections.Counter[tuple[str, int]] = collections.Counter()
        self._constructed: dict[int, list[_Statement]] = {}
        """By the id of a module, the statements that were under way."""
        self._loaded: dict[int, list[_Statement]] = collections.defaultdict(list)

    def follow(self, frame: types.FrameType) -> Any:
        """The trace function for a frame of the project's that has just begun, if it is worth one."""
        code = frame.f_code
        self._idle_runs[_key(frame)] += 1
        is_expression = code.co_name.startswith("<") and code.co_name != "<module>"
        if is_expression or self._idle_runs[_key(frame)] > _MOST_IDLE_RUNS:
            return None
        activation = _Activation(frame)
        self._running.append(activation)
        starts, names = _statements(code.co_filename)

        def trace(frame: types.FrameType, event: str, _: Any) -> Any:
            if event == "line" and (line := starts.get(frame.f_lineno)):
                if line not in activation.statements:
                    activation.statements[line] = _Statement(line, self._values(frame, names[line]))
                activation.current = activation.statements[line]
            elif event == "return":
                self._running.remove(activation)
            return trace

        return trace

    def note_construction(self, module: torch.nn.Module) -> None:
        self._constructed[id(module)] = self._under_way()
        self._loaded.pop(id(module), None)  # of an earlier module at the same address
        for activation in self._running:
            self._idle_runs[_key(activation.frame)] = 0

    def note_loading(self, module: torch.nn.Module) -> None:
        for part in module.modules():
            self._loaded[id(part)] += self._under_way()

    def note_call(self) -> None:
        for statement in self._under_way():
            statement.runs_a_model = True

    def origin_of(self, model: torch.nn.Module) -> Origin | None:
        """While the model is being called. None where no function that saw it built has it in a variable."""
        constructing = self._constructed.get(id(model), [])
        building = {*constructing, *(one for part in model.modules() for one in self._loaded.get(id(part), ()))}
        for activation in reversed(self._running):
            frame, current = activation.frame, activation.current
            if (
                current is None
                or current in constructing
                or set(constructing).isdisjoint(activation.statements.values())
            ):
                continue
            expression = _path_to(model, frame)
            if expression is None:
                continue
            steps = [
                Step(one.line, one.values, one in building, one.runs_a_model)
                for one in activation.statements.values()
                if one is not current
            ]
            steps.append(Step(current.line, self._values(frame, set(re.findall(r"^\w+", expression)))))
            module, code = frame.f_globals.get("__name__", ""), frame.f_code
            return Origin(
                path=user_path(code.co_filename) or "",
                module=self._speller.main_module if module == "__main__" else module,
                package=frame.f_globals.get("__package__") or "",
                function_line=0 if code.co_name == "<module>" else code.co_firstlineno,
                steps=steps,
                expression=expression,
            )
        return None

    def _under_way(self) -> list[_Statement]:
        return [activation.current for activation in self._running if activation.current]

    def _values(self, frame: types.FrameType, names: set[str]) -> dict[str, Value]:
        if frame.f_code.co_name == "<module>" and frame.f_globals.get("__name__") == "__main__":
            self._speller.main_module = _importable_name(frame)
        variables = collections.ChainMap(dict(frame.f_locals), frame.f_globals)
        return {name: self._speller.value(variables[name]) for name in names if name in variables}


def _key(frame: types.FrameType) -> tuple[str, int]:
    return frame.f_code.co_filename, frame.f_code.co_firstlineno


@functools.lru_cache(maxsize=None)
def _statements(filename: str) -> tuple[dict[int, int], dict[int, set[str]]]:
    """For each line, where its innermost statement starts. For each such start, the names in that statement."""
    starts: dict[int, int] = {}
    names: dict[int, set[str]] = collections.defaultdict(set)
    for node in ast.walk(ast.parse(overlay.source_of(filename))):  # the outer statements come first
        if isinstance(node, ast.stmt):
            starts.update(dict.fromkeys(range(node.lineno, (node.end_lineno or 0) + 1), node.lineno))
            names[node.lineno].update(inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name))
    return starts, names


def _importable_name(main: types.FrameType) -> str:
    """Of the demo's file, once it has passed `if __name__ == "__main__"`: an import would not do what follows."""
    lines = overlay.source_of(main.f_code.co_filename).splitlines()[: main.f_lineno]
    spec = main.f_globals.get("__spec__")
    name: str = spec.name if spec else os.path.splitext(os.path.basename(main.f_code.co_filename))[0]
    is_guarded = any(map(_MAIN_GUARD.match, lines))
    return name if is_guarded and all(map(is_name, name.split("."))) else ""


def _path_to(model: torch.nn.Module, frame: types.FrameType) -> str | None:
    """The shortest expression that gives the model in this frame, such as `pipeline.net`."""
    used = {name: frame.f_globals[name] for name in frame.f_code.co_names if name in frame.f_globals}
    level = [(name, value) for name, value in (*frame.f_locals.items(), *used.items()) if not name.startswith("__")]
    seen: set[int] = set()
    for _ in range(_LONGEST_PATH + 1):
        following = []
        for expression, value in level:
            if value is model:
                return expression
            if id(value) not in seen and len(seen) < _MOST_OBJECTS:
                seen.add(id(value))
                following += [(expression + step, part) for step, part in _parts(value)]
        level = following
    return None


def _parts(value: Any) -> Iterator[tuple[str, Any]]:
    """What an object holds, each with the attribute or subscript that gives it."""
    if isinstance(value, torch.nn.Module):
        for name, child in value.named_children():
            yield (f".{name}" if is_name(name) else f".get_submodule({name!r})"), child
    if isinstance(value, (list, tuple)):
        yield from ((f"[{at}]", item) for at, item in enumerate(value[:32]))
    elif isinstance(value, dict) and len(value) <= 64:
        yield from ((f"[{key!r}]", item) for key, item in value.items() if type(key) in (str, int))
    elif not isinstance(value, types.ModuleType) or _is_own_module(value):
        try:
            attributes = dict(object.__getattribute__(value, "__dict__"))
        except (AttributeError, TypeError):
            return
        for name, item in attributes.items():
            if isinstance(name, str) and is_name(name) and not name.startswith("__") and name != "_modules":
                yield f".{name}", item


def _is_own_module(module: types.ModuleType) -> bool:
    path = user_path(vars(module).get("__file__") or "")
    return path is not None and not is_installed(path)


def import_folders(known: list[str], speller: Speller) -> list[str]:
    """The entries that the demo has added to `sys.path`, and that a module was loaded from."""
    files = [(name, vars(module)) for name, module in list(sys.modules.items()) if isinstance(module, types.ModuleType)]
    homes = set()
    for name, attributes in files:
        file = attributes.get("__file__")
        if isinstance(file, str) and not is_installed(file) and (name != "__main__" or speller.main_module):
            levels = name.count(".") + 1 + (os.path.basename(file) == "__init__.py")
            homes.add(os.path.realpath(os.path.join(file, *[os.pardir] * levels)))
    added = dict.fromkeys(os.path.realpath(entry) for entry in sys.path if entry not in known)
    folders = [speller.portable(folder) for folder in added if folder in homes]
    return [folder for folder in folders if folder != os.curdir]
