"""Chooses which edits of the script to try, with the model's fixes before and after each."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from exportable.codemod import CannotEdit
from exportable.finding import Finding
from exportable.project import Project
from exportable.verify import comparing
from exportable.verify.budget import Stopped
from exportable.verify.conclusion import has_known_cure
from exportable.verify.installed import installed
from exportable.verify.script import modules, spelling
from exportable.verify.script.sites import RULE, WITH_STATE, Site, find_site
from exportable.verify.search import Search
from exportable.verify.trials import Line
from exportable.verify.versions import Patcher, Refuted, Version
from exportable.worker.protocol.verdicts import CallEdit

_MOST_TRIES = 12
_DYNAMO_SECONDS = 25
"""For an export that the user has not asked for, and that only yields advice."""
_NEEDED = ("unwrap", "file", "written-opset", "bounds")
"""No fix in the model can stand in for these, so they come first."""
_MODULES = ("dependencies", "state")

Made = frozenset[tuple[str, Line]]
"""The kinds of edit that a version has, with their lines."""


class ScriptSearch:
    """Holds a `Search` for the script as it is, and one for each edit of the script that is tried."""

    def __init__(self, patcher: Patcher, first: Version, is_asked: bool, minimal: bool) -> None:
        """Unless it `is_asked` for, an edit is only advice: then each try is one edit of the call and one run."""
        self._patcher, self._first, self._is_asked, self._minimal = patcher, first, is_asked, minimal
        self._searches: dict[Version, Search] = {}
        self._tries = 0
        self.has_tried = False
        """Whether it has got as far as the other exporter."""

    def repaired(self, start: Version) -> Search:
        """The search for fixes in the model that starts from this version, after its repair. Each is made once."""
        if start not in self._searches:
            # What is copied out of an installed package is kept to the least.
            search = self._searches[start] = Search(self._patcher, start, self._minimal or bool(start.borrowed))
            if self._is_asked or start is self._first:
                search.repair()
        return self._searches[start]

    def with_edits(self) -> Search | None:
        """The search that reached a right graph, with whatever edits of the script that took."""
        with suppress(Stopped):
            start = self._first if self._is_asked else self.repaired(self._first).best
            return self._solved(start, frozenset())
        return None

    def best_so_far(self) -> Search:
        """The search whose result may be kept, where an error cuts the whole short. It makes no run."""
        own = self._searches.get(self._first) or Search(self._patcher, self._first, self._minimal)
        others = [search for search in self._searches.values() if self._is_asked and not search.start.borrowed]
        return next((search for search in [own, *others] if search.best.confirmed), own)

    def closest(self, unedited: Version) -> Version | None:
        """The edited version that got furthest, if what stopped it tells more than the unedited one's faults."""
        best = unedited
        for version in (search.best for search in self._searches.values() if not search.start.borrowed):
            if version.trial.verification.faults and any(each.rule == RULE for each in version.fixed):
                new, old = version.trial, best.trial
                is_no_worse = comparing.is_better(new, old) or not comparing.why_worse(new, old)
                adds_module = not all(map(new.project.original, new.project.changes))
                if (is_no_worse and comparing.helps(new, old)) or (adds_module and best is unedited):
                    best = version
        return None if best is unedited else best

    def _solved(self, start: Version, made: Made) -> Search | None:
        """Depth first: the model's fixes, then each edit that the faults suggest, and from there the same again."""
        furthest = start
        if not _proposed(start, made, _NEEDED):
            search = self.repaired(start)
            furthest = search.best
            # A wrapper for state gives the graph new inputs, which later steps of the script must be given by hand.
            is_wrapped = any(kind == "state" for kind, _ in made)
            if (furthest.is_right if is_wrapped else furthest.confirmed) and not _proposed(furthest, made, _NEEDED):
                return search
        needed = _proposed(furthest, made, _NEEDED)
        steps = [(furthest, needed)] if needed else [(furthest, group) for group in self._groups(furthest, made)]
        if self._is_asked or not has_known_cure(furthest.trial.verification.faults, furthest.checked.findings):
            # The other exporter starts afresh: what this one needed says nothing about it.
            edited = {line for kind, line in made if kind != "state"}
            others = _proposed(start, made, ("exporter",))
            steps += [(start, [one]) for one in others if _line(one, start) not in edited]
        for base, edits in steps:
            if self._tries < _MOST_TRIES and (version := self._edited(base, edits)):
                opens_a_way = edits is needed or edits[0].kind in ("exporter", "state")
                gained = version.confirmed or opens_a_way or comparing.helps(version.trial, base.trial)
                if gained and (found := self._solved(version, made | {(one.kind, _line(one, base)) for one in edits})):
                    return found
        return None

    def _groups(self, version: Version, made: Made) -> list[list[CallEdit]]:
        """Several exports that call for the same edit get it in one try."""
        kinds = [edit.kind for edit in version.trial.edits if edit.kind not in (*_NEEDED, "exporter")]
        kinds = sorted(dict.fromkeys(kinds), key=lambda kind: _MODULES.index(kind) if kind in _MODULES else -1)
        groups = [_proposed(version, made, (kind,)) for kind in kinds if self._is_asked or kind not in _MODULES]
        return [group for group in groups if group]

    def _edited(self, base: Version, edits: list[CallEdit]) -> Version | None:
        """The version with these edits, in the first spelling that takes effect. None if no spelling does."""
        if edits[0].kind == "dependencies":
            return self._with_patches(base)
        is_costly = not self._is_asked and edits[0].details.get("dynamo", (None, False))[1]
        self._patcher.trials.limit_exports(_DYNAMO_SECONDS if is_costly else None)
        try:
            for project, findings in _spelled(base.trial.project, edits):
                self.has_tried |= edits[0].kind == "exporter"
                version = self._run(base, project, findings, edits[0].title)
                if version and any(_count(one, version) < _count(one, base) for one in edits):
                    is_harmless = edits[0].kind == "state" or _script_fails(version) <= _script_fails(self._first)
                    return version if is_harmless or not self._first.has_graphs else None
        finally:
            self._patcher.trials.limit_exports(None)
        return None

    def _run(self, base: Version, project: Project, findings: Sequence[Finding], title: str) -> Version | None:
        self._tries += 1
        try:
            return self._patcher.edit_script(base, project, findings, f"with {title}")
        except Refuted:
            return None

    def _with_patches(self, base: Version) -> Version | None:
        """Fixes the installed files in memory, as if they were the project's, and moves the result to a module."""
        own = base.trial.project
        origins = installed(path for path, _ in base.blamed if not own.covers(path))
        if not origins:
            return None
        ran = {path for seen in base.trial.observations for path in seen.files if not own.covers(path)}
        packages = {origin.package for origin in origins.values()}
        origins = {path: one for path, one in installed(ran).items() if one.package in packages}
        adopted = own
        for path in origins:
            adopted = adopted.with_content(path, path.read_bytes())
        adopted = replace(adopted, files=sorted({*own.files, *origins}))
        search = self.repaired(Version(replace(base.trial, project=adopted), base.fixed, borrowed=frozenset(origins)))
        version = search.finish() if search.best.is_right else search.best
        changes = version.trial.project.changes
        origins = {path: origin for path, origin in origins.items() if path in changes}
        project = own.changed({path: content for path, content in changes.items() if path not in origins})
        sites = _sites(project, [edit for edit in version.trial.edits if edit.kind == "dependencies"])
        if not origins or not sites:
            return None
        path, name = sites[0].new_module("patches")
        try:
            project = sites[-1].project.changed({path: modules.patches_module(version.trial.project, origins)})
        except CannotEdit:
            return None
        releases = ", ".join(sorted({f"{origin.package} {origin.version}" for origin in origins.values()}))
        title = f"fixes to {releases} from {path.name}"
        findings = [site.finding(title, *spelling.inside(site, f"{name}.patched")) for site in sites]
        return self._run(version, project, findings, title)


def _proposed(version: Version, made: Made, kinds: Sequence[str]) -> list[CallEdit]:
    """The edits of these kinds that the run suggests: one for each line, unless it has been made there."""
    found = {(edit.kind, _line(edit, version)): edit for edit in version.trial.edits if edit.kind in kinds}
    return [edit for key, edit in found.items() if key not in made]


def _line(edit: CallEdit, version: Version) -> Line:
    """The export call's line in the original. A module that an edit added may lie between it and the exporter."""
    project = version.trial.project
    lines = [(Path(name), line) for name, line in edit.stack]
    path, line = next((one for one in lines if one[0] not in project.changes or project.original(one[0])), lines[0])
    return path, project.original_line(path, line)


def _sites(project: Project, edits: Sequence[CallEdit]) -> list[Site]:
    sites: dict[tuple[Path, int], Site] = {}
    for edit in edits:
        if site := find_site(project, edit):
            sites[site.code.path, site.node.lineno], project = site, site.project
    return list(sites.values())


def _spelled(project: Project, edits: Sequence[CallEdit]) -> Iterator[tuple[Project, list[Finding]]]:
    """Each way to make the edits together. The project holds the modules that they need."""
    choices: list[list[Finding]] = []
    for edit in edits:
        if not (site := find_site(project, edit)):
            continue
        project = site.project
        if edit.kind == "state" and site.is_export and not site.capture:
            path, name = site.new_module("state")
            project = project.changed({path: modules.state_module(**edit.details)})
            ways = [spelling.through(site, f"{name}.{WITH_STATE}")]
        else:
            ways = spelling.spellings(site, edit.kind, edit.details) if edit.kind != "state" else []
        if ways:
            choices.append([site.finding(edit.title, *way) for way in ways])
    for turn in range(max(map(len, choices), default=0)):
        yield project, [ways[min(turn, len(ways) - 1)] for ways in choices]


def _count(edit: CallEdit, version: Version) -> int:
    """How often the version's run suggests this edit. One that took effect is not suggested again."""
    return sum((one.kind, one.title) == (edit.kind, edit.title) for one in version.trial.edits)


def _script_fails(version: Version) -> bool:
    return any(fault.kind == "script-fails" for fault in version.trial.verification.faults)
