"""Adds keys to a project's config, and keeps every byte that is there."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from exportable.config.discovery import config_file
from exportable.config.loading import own_table, parsed_toml
from exportable.errors import ExportableError

_HEADER = re.compile(r"^[ \t]*\[[ \t]*tool\.exportable[ \t]*\].*\n", re.MULTILINE)


def with_keys(root: Path, keys: Mapping[str, str | list[str]], unless: Collection[str]) -> tuple[Path, bytes] | None:
    """The config file, and its content with those of the keys that it lacks. None where it has one of `unless`.

    A project with no config gets an exportable.toml, so that its pyproject.toml is not touched.
    """
    path = config_file(root) or root / "exportable.toml"
    content = path.read_bytes() if path.exists() else b""
    mark = codecs.BOM_UTF8 if content.startswith(codecs.BOM_UTF8) else b""
    text = content.decode("utf-8-sig")
    expected = parsed_toml(text)
    if path.name == "pyproject.toml" or set(expected) == {"tool"}:
        expected.setdefault("tool", {}).setdefault("exportable", {})
    table = own_table(expected, path)
    if any(key in table for key in unless):
        return None
    new = {key: value for key, value in keys.items() if key not in table}
    table.update(new)
    # A JSON string or list of strings is TOML too.
    lines = [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in new.items()]
    for candidate in _placements(text, lines):
        try:
            if parsed_toml(candidate) == expected:
                return path, mark + candidate.encode()
        except ExportableError:
            continue
    raise ExportableError(f"cannot add keys to {path}: write its settings under a [tool.exportable] header")


def _placements(text: str, lines: list[str]) -> Iterator[str]:
    """The text with the lines in each place that may be right. Only parsing tells, since a string may hold anything."""
    newline = "\r\n" if "\r\n" in text else "\n"
    block = "".join(line + newline for line in lines)
    if text and not text.endswith("\n"):
        text += newline
    for header in _HEADER.finditer(text):
        yield text[: header.end()] + block + text[header.end() :]
    yield text + block
    yield block + text
    yield f"{text}{newline}[tool.exportable]{newline}{block}"
