"""Takes needless fixes out of a patch.

Fixes are made in batches, so some come along that the export did not need. A fix at whose line a fault or a warning
went away is taken to be needed, at no cost. The others are in doubt, and only an export without them can tell.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from exportable.finding import Finding
from exportable.verify import comparing
from exportable.verify.budget import Stopped
from exportable.verify.trials import Line
from exportable.verify.versions import Patcher, Refuted, Version, lines_of

_SPARE_NODES = {"torchscript": 1_500, "dynamo": 150}
"""How many nodes may be exported, in all, only to make a patch shorter. That takes a few seconds."""
_MOST_SPARE_RUNS = 10
_SPARE_RUNS_WITHOUT_A_GRAPH = 2


def spare_runs(version: Version) -> int:
    """How many more exports may be spent on shortening the patch: as many as fit into the spare nodes."""
    if not version.has_graphs:
        return _SPARE_RUNS_WITHOUT_A_GRAPH
    exports = version.trial.verification.exports
    share = sum(sum(export.operators.values()) / _SPARE_NODES[export.exporter] for export in exports)
    return min(int(1 / share), _MOST_SPARE_RUNS)


class Pruner:
    """Is told of each step of a search, and at its end drops the fixes that those steps show no use for."""

    def __init__(self, patcher: Patcher, start: Version) -> None:
        self._patcher, self._start = patcher, start
        self._versions = [start]
        self._in_doubt: set[Finding] = set()

    def note_step(self, before: Version, after: Version) -> None:
        self._versions.append(after)
        batch = after.fixed[len(before.fixed) :]
        cured = comparing.cured_lines(after.trial, before.trial)
        for finding in batch if len(batch) > 1 else ():
            shares_lines = any(other is not finding and lines_of(other) & lines_of(finding) for other in batch)
            if shares_lines or not lines_of(finding) & cured:
                self._in_doubt.add(finding)

    def pruned(self, version: Version) -> Version:
        """The version without those fixes in doubt that a few more exports show to be needless."""
        # These two kinds are so often needless, and add so many lines, that each is worth an export of any graph.
        for likely_needless in (self._bypassed, self._assumed_without_cause):
            version = self._without_if_as_good(version, likely_needless(version))
        # While a fault is left, it may hide the need for a safe fix, and such a fix does no harm.
        doubted = [each for each in version.fixed if each in self._in_doubt]
        doubted = [each for each in doubted if version.is_right or not version.trusts(each)]
        doubted.sort(key=lambda finding: (version.trusts(finding), finding.rule))
        last_run = self._patcher.runs + spare_runs(version)
        for group in _halvings(doubted):
            if self._patcher.runs < last_run:
                version = self._without_if_as_good(version, group)
        return version

    def minimal(self, version: Version) -> Version:
        """Unlike `pruned`, doubts every fix: it exports once without each, and drops it if the graph stays right."""
        for finding in reversed(self._made(version)):
            shorter = self._without(version, [finding])
            if shorter.is_right:
                version = shorter
        return version

    def _made(self, version: Version) -> Sequence[Finding]:
        """The fixes that this search made."""
        return version.fixed[len(self._start.fixed) :]

    def _bypassed(self, version: Version) -> list[Finding]:
        """The fixes that another may have made needless: one that replaces `helper(x)` bypasses those in `helper`."""
        made, bypassed = self._made(version), self._no_longer_run(version)
        for earlier in self._versions:
            for line, callers in comparing.fault_stacks(earlier.trial):
                for outer in (finding for finding in made if lines_of(finding) & callers):
                    bypassed += [inner for inner in made if inner != outer and _is_near(inner, line, outer)]
        return bypassed

    def _no_longer_run(self, version: Version) -> list[Finding]:
        """The fixes in functions that the export called at first, and that another fix has since led it around."""
        at_first = comparing.as_read(self._start.trial, self._start.called)
        now = comparing.as_read(version.trial, version.called)
        skipped = []
        for finding in self._made(version):
            above = [(path, line) for path, line in at_first if path == finding.path and line <= finding.line]
            if above and max(above) not in now:
                skipped.append(finding)
        return skipped

    def _assumed_without_cause(self, version: Version) -> list[Finding]:
        """The assumed fixes in doubt whose rule has made no fix at a line that a fault pointed to."""
        blamed = {line for each in self._versions for line in comparing.as_read(each.trial, each.blamed)}
        needed_rules = {finding.rule for finding in self._made(version) if lines_of(finding) & blamed}
        assumed = [each for each in self._made(version) if each in self._in_doubt and not version.trusts(each)]
        return [finding for finding in assumed if finding.rule not in needed_rules]

    def _without_if_as_good(self, version: Version, dropped: Sequence[Finding]) -> Version:
        if set(self._made(version)) <= set(dropped):  # that is where the search started
            return version
        shorter = self._without(version, dropped)
        do_they_help = comparing.helps(version.trial, shorter.trial)
        return version if do_they_help else shorter

    def _without(self, version: Version, dropped: Sequence[Finding]) -> Version:
        """The version without these fixes, or the version itself if a probe that was right then goes wrong."""
        self._patcher.trials.runs.outlook = "shortening the patch"
        try:
            return self._patcher.drop_fixes(version, dropped, baseline=version.trial)
        except (Refuted, Stopped):
            return version


def _is_near(inner: Finding, fault: Line, outer: Finding) -> bool:
    """Whether `inner` is at the fault's line, or anywhere in its file where `outer` calls in from another file."""
    path, _ = fault
    return fault in lines_of(inner) or (inner.path == path and outer.path != path)


def _halvings(findings: Sequence[Finding]) -> Iterator[Sequence[Finding]]:
    """All the findings, then each half of them, and so on down to each one alone."""
    groups = [findings]
    for group in groups:
        yield group
        if len(group) > 1:
            groups += [group[: len(group) // 2], group[len(group) // 2 :]]
