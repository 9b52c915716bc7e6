"""Chooses which fixes to try, and which to keep. docs/search.md tells the same in prose.

The search goes in rounds. A round makes a batch of fixes and exports again. If that helps, the next round starts from
the result. If it does harm, the batch is halved until the harmful fix is found, and that fix is withdrawn.

An export costs about as much as the user's whole script, so a batch holds all that is likely to be needed. Runs and
nodes are counted, never seconds, so the same input gives the same patch.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from exportable.finding import Finding, Harm
from exportable.verify import comparing
from exportable.verify.budget import Stopped
from exportable.verify.pruning import Pruner, spare_runs
from exportable.verify.results import Withdrawn
from exportable.verify.versions import Choice, Patcher, Refuted, Version, choice, lines_of

_MOST_RUNS = 40
_MOST_FOLLOW_UPS = 5
_MOST_REPEATS = 3
"""A finding that comes back after its fix would be fixed for ever."""

Batches = Callable[[Version], list[list[Finding]]]
"""Gives the sets of fixes to try on a version, in order."""


class Search:
    """The fixes in the model, for one version of the export script. Call `repair`, and then `finish`."""

    def __init__(self, patcher: Patcher, start: Version, minimal: bool) -> None:
        """With `minimal`, the patch is to hold only what the verdict needs."""
        self._patcher, self.start, self._minimal = patcher, start, minimal
        self.best = start
        """The best version so far. It is there to fall back on whatever stops the search."""
        self._pruner = Pruner(patcher, start)
        self._last_run = patcher.runs + _MOST_RUNS
        self._refuted: dict[Choice, Withdrawn] = {}
        """Fixes that did harm."""
        self._idle: dict[Choice, Withdrawn] = {}
        """Fixes that did not help. They get another chance once something else has."""

    def repair(self) -> None:
        """Makes fixes until the graph is right, or none is left that helps."""
        self.best = self._with_fallbacks(self._after_rounds(self.start, self._repairing_batches))
        # The rules' own fixes are shorter, and cost no search. So other spellings are tried only on what those leave.
        with suppress(Stopped):
            while not self.best.is_right and self._patcher.runs < self._last_run:
                respelled = self._patcher.with_respellings(self.best)
                if respelled is None:
                    break
                self.best = self._with_fallbacks(self._after_rounds(respelled, self._repairing_batches))

    def finish(self) -> Version:
        """Gives the best version without its needless fixes and, if its graph is right, without its warnings."""
        if not self.best.is_right:
            self._withdraw_false_assumptions()
        elif not self._minimal:
            self._tidy()
        is_minimal = self._minimal and self.best.is_right
        self.best = self._pruner.minimal(self.best) if is_minimal else self._pruner.pruned(self.best)
        return self.best

    def withdrawn(self, version: Version) -> tuple[Withdrawn, ...]:
        """For each finding that is not fixed in `version`, why the last fix that was tried for it was taken back."""
        reasons = {one.finding.key: one for one in (*self._idle.values(), *self._refuted.values())}
        fixed = {finding.key for finding in version.fixed}
        return tuple(one for key, one in reasons.items() if key not in fixed)

    def without_failed_fixes(self, findings: Iterable[Finding]) -> list[Finding]:
        """The findings, none of which offers a fix that was tried and taken back."""
        return [self._open_choice(finding) or replace(finding, fix=None, fallbacks=()) for finding in findings]

    # What to try

    def _repairing_batches(self, version: Version) -> list[list[Finding]]:
        """First the fixes at the lines that a fault leads to. If they do not help, every fix for code that ran."""
        if version.is_right:
            return []
        offered = self._offered(version)
        blamed = [finding for finding in offered if lines_of(finding) & version.blamed]
        lines_with_sure_fix = {line for finding in blamed if version.trusts(finding) for line in lines_of(finding)}
        first = [each for each in blamed if version.trusts(each) or not lines_of(each) & lines_with_sure_fix]
        if not version.has_graphs:
            first = _with_same_rules(first, offered)
        if self._last_run - self._patcher.runs < _MOST_RUNS // 2:  # at one fault for each run, the rest will not do
            first += [finding for finding in offered if version.trusts(finding) and finding not in first]
        if first and not self._minimal:  # here they cost no export of their own
            taken = {line for finding in blamed for line in lines_of(finding)}
            first += [each for each in self._tidying_fixes(version) if each not in first and not lines_of(each) & taken]
        return [first] if first == offered else [first, offered]

    def _tidying_fixes(self, version: Version) -> list[Finding]:
        """The fixes at lines where the tracer warns, or which put an If or a ScatterND into the graph."""
        fixes = []
        for finding in self._offered(version):
            # A warning alone is no reason to rest a right model on an assumption.
            may_be_made = version.trusts(finding) or not self.start.is_right
            if (may_be_made and lines_of(finding) & version.trial.frozen) or _makes_awkward_node(finding, version):
                fixes.append(finding)
        return fixes

    def _offered(self, version: Version) -> list[Finding]:
        """The version's findings, each with the first of its fixes that has not failed."""
        offered = []
        for finding in version.checked.findings:
            repeats = sum(done.key == finding.key for done in version.fixed)
            if finding.fix and repeats < _MOST_REPEATS and (chosen := self._open_choice(finding)):
                offered.append(chosen)
        return [finding for finding in offered if not finding.last_resort] or offered

    def _open_choice(self, finding: Finding) -> Finding | None:
        failed = self._refuted.keys() | self._idle.keys()
        return next((each for each in finding.choices() if choice(each) not in failed), None)

    # Trying it

    def _after_rounds(self, version: Version, batches_of: Batches) -> Version:
        """Each round takes a batch that helps, or rules out a fix. One fault hides the next, so rounds repeat."""
        with suppress(Stopped):
            while self._patcher.runs < self._last_run:
                batches = [batch for batch in batches_of(version) if batch]
                if not batches:
                    break
                self._patcher.trials.runs.outlook = _outlook(version, max(map(len, batches)))
                version = self._after_round(version, batches)
                if not comparing.harm(version.trial, self.best.trial):
                    self.best = version
        return version

    def _after_round(self, version: Version, batches: list[list[Finding]]) -> Version:
        refuted_before = len(self._refuted)
        for batch in batches:
            if better := self._with_what_helps(version, batch):
                self._idle = {}
                return better
            if len(self._refuted) > refuted_before:  # its fallback comes before a wider batch
                return version
        for finding in batches[-1]:
            self._idle[choice(finding)] = Withdrawn(version.as_read(finding), "it did not help the export")
        return version

    def _with_what_helps(self, version: Version, batch: Sequence[Finding]) -> Version | None:
        """The version with the batch, or with a half of it where the whole does harm. None if nothing helps."""
        try:
            result = self._with_follow_ups(version, batch)
        except Refuted as reason:
            if len(batch) == 1:
                self._refuted[choice(batch[0])] = Withdrawn(version.as_read(batch[0]), str(reason))
            elif self._patcher.runs < self._last_run:
                middle = len(batch) // 2
                return self._with_what_helps(version, batch[:middle]) or self._with_what_helps(version, batch[middle:])
            return None
        if not comparing.helps(result.trial, version.trial):
            return None
        self._pruner.note_step(version, result)
        return result

    def _with_follow_ups(self, start: Version, batch: Sequence[Finding]) -> Version:
        """The version with the batch, and with the fixes that the batch makes necessary. Raises `Refuted`.

        One fix can hand a dynamic size to a line that then needs a fix of its own, and only the two together help.
        """
        version = self._patcher.fixed(start, batch)
        for _ in range(_MOST_FOLLOW_UPS):
            is_harmed = bool(comparing.harm(version.trial, start.trial))
            if not is_harmed and comparing.helps(version.trial, start.trial):
                break
            if not (follow_ups := self._follow_ups(start, version, is_harmed)):
                break
            try:
                version = self._patcher.fixed(version, follow_ups)
            except Refuted:
                break
            except Stopped:
                if is_harmed:
                    raise
                break
        if harm := comparing.harm(version.trial, start.trial):
            raise Refuted(harm)
        return replace(version, parent=start)

    def _follow_ups(self, start: Version, version: Version, is_harmed: bool) -> list[Finding]:
        """The sure fixes that `start` did not offer. After harm, also those for the fault that has come up."""
        offered, known = self._offered(version), {finding.key for finding in start.checked.findings}
        new = [finding for finding in offered if finding.key not in known]
        chosen = [finding for finding in new if version.trusts(finding)]
        if is_harmed:
            blamed = [finding for finding in offered if lines_of(finding) & version.blamed]
            chosen += blamed if version.has_graphs else _with_same_rules(blamed, offered)
            chosen += [finding for finding in new if finding.harm is Harm.FAILS and not finding.hint]
        return [finding for finding in offered if finding in chosen]

    def _with_fallbacks(self, version: Version) -> Version:
        """A fix can help and still leave a fault at or after its own lines. Then its finding's next fix gets a turn."""
        tried: set[Choice] = set()
        while not version.is_right:
            untried = [finding for finding in version.fixed if finding.fallbacks and choice(finding) not in tried]
            suspects = [finding for finding in untried if comparing.fails_through(version.trial, finding)]
            suspects += [finding for finding in untried if comparing.fails_after(version.trial, finding)]
            if not suspects:
                break
            suspect = suspects[0]
            tried.add(choice(suspect))
            refuted, idle = dict(self._refuted), self._idle
            self._refuted[choice(suspect)], self._idle = Withdrawn(suspect, "another fix did better"), {}
            earlier = next((each for each in version.history() if suspect not in each.fixed), None)
            other = earlier and self._after_rounds(earlier, self._repairing_batches)
            if other and comparing.is_better(other.trial, version.trial):
                version = other
            else:
                self._refuted, self._idle = refuted, idle
        return version

    # Finishing

    def _tidy(self) -> None:
        """Makes the tidying fixes that no repairing batch took along. A large graph gets one export for that."""
        self._last_run = self._patcher.runs + max(spare_runs(self.best), 1)
        self.best = self._after_rounds(self.best, lambda version: [self._tidying_fixes(version)])
        self._idle = {}  # that an extra did not help is not worth a line in the report

    def _withdraw_false_assumptions(self) -> None:
        """Takes back each assumed fix in whose own code the graph goes wrong. All other fixes stay."""
        version = self.best
        if version.trial.project.settings.unsafe_fixes:
            return
        assumed = [each for each in version.fixed[len(self.start.fixed) :] if each.fix and not each.fix.safe]
        false = [finding for finding in assumed if comparing.fails_in(version.trial, finding)]
        with suppress(Refuted, Stopped):
            self.best = self._patcher.without(version, false)
            for finding in false:
                self._refuted[choice(finding)] = Withdrawn(finding, "the graph goes wrong in the code that it adds")


def _with_same_rules(chosen: list[Finding], offered: list[Finding]) -> list[Finding]:
    """Adds the other findings of the rules in `chosen`: an export that fails would stop at each of them in turn."""
    rules = {finding.rule for finding in chosen if finding.harm is Harm.FAILS}
    return [
        finding
        for finding in offered
        if finding in chosen or (finding.rule in rules and finding.harm is Harm.FAILS and not finding.hint)
    ]


def _makes_awkward_node(finding: Finding, version: Version) -> bool:
    """Whether a finding about portability is where the graph gets an If or a ScatterND from."""
    stacks = version.trial.awkward_nodes
    if finding.harm is not Harm.NOT_PORTABLE or not stacks:
        return False
    if not all(stacks) or not lines_of(finding) & version.ran:
        return True  # a node whose line is unknown, or a layer that makes its nodes where it is called
    if any(lines_of(finding).intersection(stack) for stack in stacks):
        return True
    # A finding about a canvas is where that is made. The writes to it come later in the same function.
    tree = version.trial.project.source(finding.path).tree
    functions = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))
    end = min(
        (one.end_lineno or 0 for one in functions if one.lineno <= finding.line <= (one.end_lineno or 0)), default=0
    )
    return any(path == finding.path and finding.line <= line <= end for (path, line), *_ in stacks)


def _outlook(version: Version, fixes: int) -> str:
    faults = len(version.trial.verification.faults)
    state = {0: "the graph is right", 1: "1 fault left"}.get(faults, f"{faults} faults left")
    return f"{state}, {fixes} {'fix' if fixes == 1 else 'fixes'} to try"
