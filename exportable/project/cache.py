"""Summaries, reach and findings from earlier runs, as JSON. An entry is found by the content of the source."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, fields
from functools import cache
from pathlib import Path
from typing import Any

from exportable.config.settings import Settings
from exportable.finding import Finding, Fix, Harm, Problem
from exportable.index.names import Symbol
from exportable.index.reach import Reach
from exportable.index.summary import Summary, without_places
from exportable.project.temporary import remove_abandoned, temporary_in

FOLDER = ".exportable_cache"
_SETS = Reach._fields[1:]


def _digest(data: bytes) -> str:
    return hashlib.sha1(data, usedforsecurity=False).hexdigest()


@cache
def version_of(package: Path) -> str:
    """Changes with the size or time of any of a package's files, and with the Python that runs it."""
    stamps = [sys.version]
    for folder, inner, names in os.walk(package):
        inner[:] = sorted(set(inner) - {"__pycache__"})
        for name in sorted(names):
            status = os.stat(os.path.join(folder, name))
            stamps.append(f"{name} {status.st_size} {status.st_mtime_ns}")
    return _digest("\n".join(stamps).encode())


class Cache:
    """The project's cache folder.

    Each file starts with a checksum. One that is damaged, or cannot be read or written, counts as empty.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._folder = settings.root / FOLDER
        self._base: dict[str, Any] = {}
        self._index: dict[str, Any] = {}
        """By the digest of a file's content: the digest of its summary, and the summary."""
        self._digests: dict[bytes, str] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(Cache(self.settings))

    def _digest_of(self, content: bytes) -> str:
        if content not in self._digests:
            self._digests[content] = _digest(content)
        return self._digests[content]

    def summaries(self, contents: Mapping[Path, bytes]) -> dict[Path, Summary | Problem]:
        self._base = self._read("index.json", "")
        self._index = {**self._base, **self._read("recent.json", "")}
        entries = (
            {path: self._index.get(self._digest_of(content)) for path, content in contents.items()}
            if self._index
            else {}
        )
        return {
            path: Problem(path, *entry[1]) if isinstance(entry[1], list) else entry[1]
            for path, entry in entries.items()
            if entry
        }

    def store_summaries(self, contents: Mapping[Path, bytes], known: Mapping[Path, Summary | Problem]) -> None:
        """Saves the files' summaries.

        A few edited files go into a small file of their own, so that a hook does not write the whole index.
        """
        if not self.settings.cache:
            return
        entries = {}
        for path, summary in known.items():
            key = self._digest_of(contents[path])
            data = [summary.line, summary.message, summary.fatal] if isinstance(summary, Problem) else summary
            meaning = data if isinstance(data, list) else without_places(data)
            entries[key] = self._index.get(key) or [_digest(json.dumps(meaning).encode()), data]
        self._index = entries
        recent = {key: entry for key, entry in entries.items() if key not in self._base}
        if len(recent) * 10 < len(entries):
            self._write("recent.json", "", recent)
        else:
            self._write("index.json", "", entries)

    def summaries_key(self, contents: Mapping[Path, bytes]) -> str:
        """A key that is the same while no file's summary changes. Call it once the summaries are stored."""
        if not self.settings.cache:
            return ""
        files = sorted(
            f"{str(path)!r} {self._index[self._digest_of(content)][0]}" for path, content in contents.items()
        )
        return _digest(ascii((self.settings.entry_points, files)).encode())

    def reach(self, key: str, paths: Sequence[Path]) -> Reach | None:
        if not (stored := self._read("reach.json", key)):
            return None
        symbols = [Symbol(paths[file], name) for file, name in stored["symbols"]]
        callers = {
            symbols[index]: [symbols[each] for each in callers] for index, callers in enumerate(stored["callers"])
        }
        return Reach(callers, *({symbols[index] for index in stored[name]} for name in _SETS))

    def store_reach(self, key: str, paths: Sequence[Path], reach: Reach) -> None:
        files = {path: index for index, path in enumerate(paths)}
        symbols = dict.fromkeys([*reach.callers, *reach.scripted, *reach.kernel_wrappers, *reach.aside])
        numbers = {symbol: index for index, symbol in enumerate(symbols)}
        entries = {
            "symbols": [[files[symbol.path], symbol.name] for symbol in symbols],
            "callers": [[numbers[caller] for caller in callers] for callers in reach.callers.values()],
            **{name: [numbers[symbol] for symbol in getattr(reach, name)] for name in _SETS},
        }
        self._write("reach.json", key, entries)

    def fingerprint(self, contents: Mapping[Path, bytes], rules: Path) -> str:
        """The key under which findings are kept. One can depend on any file, so it changes with each file and rule."""
        if not self.settings.cache:
            return ""
        settings = self.settings
        relevant = settings.select, settings.ignore, settings.per_file_ignores, settings.target, settings.asserts
        files = sorted(f"{str(path)!r} {self._digest_of(content)}" for path, content in contents.items())
        return _digest(ascii((version_of(rules), settings.entry_points, relevant, files)).encode())

    def findings(self, fingerprint: str) -> dict[Path, tuple[list[Finding], list[Problem]]]:
        found = {}
        for name, (findings, problems) in self._read("findings.json", fingerprint).items():
            path = Path(name)
            found[path] = [_finding(path, entry) for entry in findings], [Problem(path, *entry) for entry in problems]
        return found

    def store_findings(
        self, fingerprint: str, found: Mapping[Path, tuple[Iterable[Finding], Iterable[Problem]]]
    ) -> None:
        if self.settings.cache:
            entries = {
                str(path): [[_entry(each) for each in findings], [astuple(each)[1:] for each in problems]]
                for path, (findings, problems) in found.items()
            }
            self._write("findings.json", fingerprint, entries)

    def _read(self, name: str, key: str) -> dict[str, Any]:
        if not self.settings.cache:
            return {}
        try:
            header, _, body = (self._folder / name).read_bytes().partition(b"\n")
        except OSError:
            return {}
        return json.loads(body) if header == _header(key, body) else {}

    def _write(self, name: str, key: str, entries: Mapping[str, Any]) -> None:
        body = json.dumps(entries, separators=(",", ":")).encode()
        temporary = temporary_in(self._folder)
        remove_abandoned(self._folder)
        try:
            self._folder.mkdir(exist_ok=True)
            if not (self._folder / ".gitignore").exists():
                (self._folder / ".gitignore").write_text("*\n")
            temporary.write_bytes(_header(key, body) + b"\n" + body)
            os.replace(temporary, self._folder / name)
        except OSError:
            with contextlib.suppress(OSError):
                temporary.unlink()


def _header(key: str, body: bytes) -> bytes:
    return json.dumps([version_of(Path(__file__).parents[1]), key, _digest(body)]).encode()


def _entry(finding: Finding) -> dict[str, Any]:
    entry = {field.name: getattr(finding, field.name) for field in fields(finding) if field.name != "path"}
    entry["fix"] = finding.fix and [finding.fix.title, finding.fix.assumes]
    entry["fallbacks"] = [[fix.title, fix.assumes] for fix in finding.fallbacks]
    return entry


def _finding(path: Path, entry: dict[str, Any]) -> Finding:
    entry["harm"] = Harm(entry["harm"])
    entry["exporters"] = tuple(entry["exporters"])
    entry["fix"] = entry["fix"] and Fix(*entry["fix"])
    entry["fallbacks"] = tuple(Fix(*fix) for fix in entry["fallbacks"])
    return Finding(path=path, **entry)
