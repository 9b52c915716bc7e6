"""Works out a project's index, taking what it can from an earlier one and from the cache."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from exportable.config.paths import in_order
from exportable.finding import Problem
from exportable.index.callers import Callers
from exportable.index.names import Names
from exportable.index.reach import Reach, find_reach
from exportable.index.summary import Summary, same_meanings, summarise
from exportable.project.cache import Cache
from exportable.project.parallel import spread
from exportable.project.skipping import skipped
from exportable.project.trees import KEPT_BYTES, RecentSources
from exportable.syntax.source import Source, Unreadable


@dataclass(frozen=True)
class Index:
    contents: Mapping[Path, bytes]
    """What was indexed."""
    summaries: Mapping[Path, Summary]
    problems: Mapping[Path, Problem]
    """Why the other files cannot be analysed."""
    names: Names
    reach: Reach
    callers: Callers
    reached: Mapping[Path, list[str]]
    """By file, the qualified names of the functions that a model reaches."""

    def for_another_thread(self) -> Index:
        """A copy with tables of its own for the answers that it remembers, so that another thread can use it."""
        names = Names(self.summaries)
        return replace(self, names=names, callers=Callers(names, self.reach))


def build_index(contents: Mapping[Path, bytes], sources: RecentSources, cache: Cache, earlier: Index | None) -> Index:
    if earlier:
        kept: dict[Path, Summary | Problem] = {**earlier.summaries, **earlier.problems}
        known = {path: each for path, each in kept.items() if earlier.contents[path] == contents.get(path)}
    else:
        known = cache.summaries(contents)
    missing = [(path, content) for path, content in contents.items() if path not in known]
    size = sum(len(content) for _, content in missing)
    fresh = spread(partial(_summary, sources if size <= KEPT_BYTES else None), missing, size)
    known.update(zip((path for path, _ in missing), fresh, strict=True))
    if missing and not earlier:
        cache.store_summaries(contents, known)
    summaries = {path: each for path in in_order(known) if not isinstance(each := known[path], Problem)}
    problems = {path: each for path, each in known.items() if isinstance(each, Problem)}

    # Most edits leave a file's summary as it was, and then so are the names and what is reached.
    if earlier and same_meanings(earlier.names.summaries, summaries):
        return replace(earlier, contents=contents, summaries=summaries, problems=problems)
    names = Names(summaries)
    key = "" if earlier else cache.summaries_key(contents)
    if not key or (reach := cache.reach(key, list(summaries))) is None:
        reach = find_reach(names, cache.settings.root, cache.settings.entry_points)
        if key:
            cache.store_reach(key, list(summaries), reach)
    reached: dict[Path, list[str]] = {}
    for symbol in sorted(reach.callers, key=lambda symbol: symbol.name):
        reached.setdefault(symbol.path, []).append(symbol.name)
    return Index(contents, summaries, problems, names, reach, Callers(names, reach), reached)


def _summary(sources: RecentSources | None, file: tuple[Path, bytes]) -> Summary | Problem:
    """A file's summary, or why it has none. `sources` keeps the tree, for the rules to use."""
    try:
        return summarise((sources.get(*file) if sources else Source(*file)).tree)
    except Unreadable as error:
        return skipped(*file, error)
