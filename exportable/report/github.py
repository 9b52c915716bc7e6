"""Workflow commands, which GitHub Actions shows beside the code."""

from __future__ import annotations

import os
from pathlib import Path

from exportable.config.discovery import resolved
from exportable.config.paths import checkout_of
from exportable.report.annotations import Annotation
from exportable.report.text import printable, shown_place


def command(annotation: Annotation) -> str:
    properties: dict[str, object] = {"title": f"exportable ({annotation.code})"}
    message = annotation.message
    if annotation.path:
        properties |= {"file": _in_workspace(annotation.path), "line": annotation.line_in_notebook or annotation.line}
        end = None if annotation.cell else annotation.finding
        if end:
            properties["endLine"] = end.end_line
        # GitHub takes columns only within one line.
        if end and end.end_line == end.line:
            properties |= {"col": end.column, "endColumn": end.end_column}
        # The log shows only the message.
        place = shown_place(annotation.path, annotation.cell, annotation.line, annotation.column)
        message = f"{printable(place)}: {message}"
    level = "notice" if annotation.level == "note" else annotation.level
    listed = ",".join(f"{name}={_property(str(value))}" for name, value in properties.items())
    return f"::{level} {listed}::{_data(message)}"


def _in_workspace(path: Path) -> str:
    here = resolved(Path(os.curdir))
    workspace = resolved(Path(os.environ.get("GITHUB_WORKSPACE") or checkout_of(here) or here))
    return (path.relative_to(workspace) if path.is_relative_to(workspace) else path).as_posix()


def _data(text: str) -> str:
    return "%0A".join(map(printable, text.replace("%", "%25").replace("\r", "%0D").split("\n")))


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")
