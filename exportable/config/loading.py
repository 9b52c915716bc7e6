"""Make a run's settings from `[tool.exportable]` or exportable.toml, and from the caller's options."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict

from exportable.config.discovery import config_file, resolved
from exportable.config.settings import ASSERTS, Settings
from exportable.config.targets import TARGETS, is_newer_tensorrt, tensorrt_names
from exportable.errors import ExportableError

Selectors = Callable[[Iterable[str]], tuple[str, ...]]
"""Gives back names of rules and families, or raises for one that it does not know."""


class Options(TypedDict, total=False):
    """The command line's flags of the same names. They override the config, and None leaves it in force."""

    select: Sequence[str] | None
    extend_select: Sequence[str] | None
    ignore: Sequence[str] | None
    exclude: Sequence[str] | None
    entry_points: Sequence[str] | None
    target: str | None
    asserts: str | None
    unsafe_fixes: bool | None
    cache: bool | None
    isolated: bool | None


def settings_for(root: Path, options: Options, selectors: Selectors) -> Settings:
    for name, value in options.items():
        one_of(name, Options.__annotations__, "option")
        if isinstance(value, str) and name not in ("target", "asserts"):
            raise ExportableError(f"`{name}` does not take a string, such as {value!r}")
    settings = Settings(root=root, isolated=True) if options.get("isolated") else read_settings(root, selectors)
    select, ignore = settings.select, settings.ignore
    if (chosen := options.get("select")) is not None:  # As in ruff, a new selection starts afresh.
        select, ignore = selectors(chosen), ()
    added = selectors(options.get("extend_select") or ())
    plain: dict[str, Any] = {
        name: _readers(selectors)[name.replace("_", "-")](value)
        for name, value in options.items()
        if name in ("target", "asserts", "unsafe_fixes", "cache") and value is not None
    }
    return replace(
        settings,
        select=(*select, *added),
        ignore=(*(name for name in ignore if name not in added), *selectors(options.get("ignore") or ())),
        exclude=(*settings.exclude, *(_from_root(pattern, root) for pattern in options.get("exclude") or ())),
        entry_points=tuple(options.get("entry_points") or settings.entry_points),
        **plain,
    )


def _from_root(pattern: str, root: Path) -> str:
    """A path that is typed starts at the working folder, but the settings' patterns start at the root."""
    pattern = pattern.replace(os.sep, "/")
    if "/" in pattern.rstrip("/") and (path := resolved(Path(pattern))).is_relative_to(root):
        return "/" + path.relative_to(root).as_posix()
    return pattern


def read_settings(root: Path, selectors: Selectors) -> Settings:
    """The settings of the project at `root`: its config file over the defaults."""
    path = config_file(root)
    if path is None:
        return Settings(root=root)
    values: dict[str, Any] = {}
    readers = _readers(selectors)
    try:
        for key, value in _table(path).items():
            one_of(key, readers, "key")
            try:
                values[key.replace("-", "_")] = readers[key](value)
            except ExportableError as error:
                raise ExportableError(f"`{key}`: {error}") from None
        if "script" in values and "model" in values:
            raise ExportableError("give `script` or `model`, not both")
    except ExportableError as error:
        raise ExportableError(f"{path}: {error}") from None
    return Settings(root=root, **values)


def one_of(name: str, known: Collection[str], kind: str) -> str:
    """`name`, or an error that offers what was probably meant."""
    if name in known:
        return name
    import difflib

    by_lower_case = {option.lower(): option for option in known}
    close = difflib.get_close_matches(name.lower(), by_lower_case, n=1)
    close = close or [option for option in by_lower_case if name and name.lower() in option]
    if close:
        raise ExportableError(f"unknown {kind} `{name}`; did you mean `{by_lower_case[close[0]]}`?")
    raise ExportableError(f"unknown {kind} `{name}`; choose from {', '.join(sorted(known))}")


def target_named(name: str) -> str:
    """The shortest name of that target. An old version is not guessed at: its neighbour refuses other graphs."""
    if is_newer_tensorrt(name):
        return name
    versions = tensorrt_names()
    if name not in (*versions, *TARGETS) and re.fullmatch(r"tensorrt-\d+\.[\d.]+", name):
        known = ", ".join(known.removeprefix("tensorrt-") for known in versions)
        raise ExportableError(f"unknown target `{name}`; the known versions of TensorRT are {known}")
    return versions.get(name) or one_of(name, TARGETS, "target")


def _table(path: Path) -> dict[str, Any]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, ValueError) as error:
        raise ExportableError(f"cannot be read as TOML: {error}") from None
    return own_table(parsed_toml(text), path)


def parsed_toml(text: str) -> dict[str, Any]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    try:
        document: dict[str, Any] = tomllib.loads(text)
    except ValueError as error:
        raise ExportableError(f"cannot be read as TOML: {error}") from None
    return document


def own_table(document: dict[str, Any], path: Path) -> dict[str, Any]:
    """The part of a config file that holds this tool's settings."""
    # exportable.toml needs no header, but a table that was moved there with its header still counts.
    if path.name == "pyproject.toml" or set(document) == {"tool"}:
        return _mapping(_mapping(document.get("tool", {})).get("exportable", {}))
    return document


def _mapping(value: object) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ExportableError(f"expected a table, not {value!r}")
    return value


def _string(value: object) -> str:
    if not isinstance(value, str):
        raise ExportableError(f"expected a string, not {value!r}")
    return value


def _strings(value: object) -> tuple[str, ...]:
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise ExportableError(f"expected a list of strings, not {value!r}")
    return tuple(value)


def _switch(value: object) -> bool:
    if not isinstance(value, bool):
        raise ExportableError(f"expected true or false, not {value!r}")
    return value


def _readers(selectors: Selectors) -> dict[str, Callable[[object], object]]:
    """For each key, what checks its value."""

    def rules(value: object) -> tuple[str, ...]:
        return selectors(_strings(value))

    return {
        "select": rules,
        "ignore": rules,
        "exclude": _strings,
        "per-file-ignores": lambda value: {pattern: rules(names) for pattern, names in _mapping(value).items()},
        "entry-points": _strings,
        "respect-gitignore": _switch,
        "target": lambda value: target_named(_string(value)),
        "asserts": lambda value: one_of(_string(value), ASSERTS, "value"),
        "unsafe-fixes": _switch,
        "cache": _switch,
        "script": _string,
        "model": _string,
        "inputs": _strings,
        "axes": _strings,
        "samples": _strings,
        "python": _string,
        "against": _string,
    }
