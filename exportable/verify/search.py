"""Chooses which fixes to try, and which to keep. docs/search.md tells the same in prose.

A *finding* is what a rule reports in the source, with its fixes. A *fault* is what went wrong in a run.
A `Trial` is one run of the export. A `Version` is the source with some fixes made, and its trial; the `Patcher` makes
one version from another. A version *is right* if all its graphs match the model. A fix is *trusted* if it needs no
evidence from a run: it is safe, or the user allows assumed fixes.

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
"""How often a batch may be extended by the fixes that it makes necessary, before it is judged."""
_MOST_REPEATS = 3
"""How often one finding is fixed. Without a limit, one that comes back after its fix would be fixed for ever."""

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
        self._run_limit = patcher.runs + _MOST_RUNS
        self._refuted: dict[Choice, Withdrawn] = {}
        """Fixes that did harm."""
        self._unhelpful: dict[Choice, Withdrawn] = {}
        """Fixes that did not help. They get another chance once something else has."""

    def repair(self) -> None:
        """Makes fixes until the graph is right, or none is left that helps."""
        self.best = self._with_fallbacks(self._after_rounds(self.start, self._repairing_batches))
        # The rules' own fixes are shorter, and cost no search. So other spellings are tried only on what those leave.
        with suppress(Stopped):
            while not self.best.is_right and self._runs_left > 0:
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
        reasons = {one.finding.key: one for one in (*self._unhelpful.values(), *self._refuted.values())}
        fixed = {finding.key for finding in version.fixed}
        return tuple(one for key, one in reasons.items() if key not in fixed)

    def without_failed_fixes(self, findings: Iterable[Finding]) -> list[Finding]:
        """The findings, none of which offers a fix that was tried and taken back."""
        return [self._with_next_fix(finding) or replace(finding, fix=None, fallbacks=()) for finding in findings]

    @property
    def _runs_left(self) -> int:
        return self._run_limit - self._patcher.runs

    # What to try

    def _repairing_batches(self, version: Version) -> list[list[Finding]]:
        """A narrow batch of the fixes that the faults point to, and then a wide one of every fix for code that ran."""
        if version.is_right:
            return []
        offered = self._offered(version)
        blamed = [finding for finding in offered if lines_of(finding) & version.blamed]
        # Where a line has a trusted fix, its assumed ones are held back.
        trusted_lines = {line for finding in blamed if version.trusts(finding) for line in lines_of(finding)}
        narrow = [each for each in blamed if version.trusts(each) or not lines_of(each) & trusted_lines]
        if not version.has_graphs:
            narrow = _with_alike(narrow, offered)
        # With half the runs spent, too few are left to go fault by fault. So every trusted fix is added.
        if self._runs_left < _MOST_RUNS // 2:
            narrow += [finding for finding in offered if version.trusts(finding) and finding not in narrow]
        # The tidying fixes go along now, which saves an export later.
        if narrow and not self._minimal:
            taken = {line for finding in blamed for line in lines_of(finding)}
            tidying = [each for each in self._tidying_fixes(version) if not lines_of(each) & taken]
            narrow += [each for each in tidying if each not in narrow]
        return [narrow] if narrow == offered else [narrow, offered]

    def _tidying_fixes(self, version: Version) -> list[Finding]:
        """The fixes at lines where the tracer warns, or which put an If or a ScatterND into the graph."""
        fixes = []
        for finding in self._offered(version):
            # A warning alone is no reason to rest a right model on an assumption.
            may_be_made = version.trusts(finding) or not self.start.is_right
            if (may_be_made and lines_of(finding) & version.trial.frozen) or _may_cause_if_or_scatter(finding, version):
                fixes.append(finding)
        return fixes

    def _offered(self, version: Version) -> list[Finding]:
        """The version's findings, each with the first of its fixes that has not failed."""
        offered = []
        for finding in version.checked.findings:
            repeats = sum(done.key == finding.key for done in version.fixed)
            if finding.fix and repeats < _MOST_REPEATS and (chosen := self._with_next_fix(finding)):
                offered.append(chosen)
        return [finding for finding in offered if not finding.last_resort] or offered

    def _with_next_fix(self, finding: Finding) -> Finding | None:
        """The finding with the first of its fixes that has not failed. None if all have."""
        failed = self._refuted.keys() | self._unhelpful.keys()
        return next((each for each in finding.choices() if choice(each) not in failed), None)

    # Trying it

    def _after_rounds(self, version: Version, batches_of: Batches) -> Version:
        """Each round takes a batch that helps, or rules out a fix. One fault hides the next, so rounds repeat."""
        with suppress(Stopped):
            while self._runs_left > 0:
                batches = [batch for batch in batches_of(version) if batch]
                if not batches:
                    break
                self._patcher.trials.runs.outlook = _outlook(version, max(map(len, batches)))
                version = self._after_round(version, batches)
                # A search that has gone back to an earlier version must catch up before it replaces the best one.
                if not comparing.why_worse(version.trial, self.best.trial):
                    self.best = version
        return version

    def _after_round(self, version: Version, batches: list[list[Finding]]) -> Version:
        """The version with the first batch that helps. Otherwise it is unchanged, and some fixes are ruled out."""
        refuted_before = len(self._refuted)
        for batch in batches:
            if better := self._with_what_helps(version, batch):
                self._unhelpful = {}
                return better
            # A fix was just refuted. The next round tries that finding's next fix before the wider batch.
            if len(self._refuted) > refuted_before:
                return version
        for finding in batches[-1]:
            self._unhelpful[choice(finding)] = Withdrawn(version.as_read(finding), "it did not help the export")
        return version

    def _with_what_helps(self, version: Version, batch: Sequence[Finding]) -> Version | None:
        """The version with the batch, or with a half of it where the whole does harm. None if nothing helps."""
        try:
            result = self._with_follow_ups(version, batch)
        except Refuted as reason:
            if len(batch) == 1:
                self._refuted[choice(batch[0])] = Withdrawn(version.as_read(batch[0]), str(reason))
            elif self._runs_left > 0:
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
        version = self._patcher.apply_fixes(start, batch)
        for _ in range(_MOST_FOLLOW_UPS):
            is_harmed = bool(comparing.why_worse(version.trial, start.trial))
            if not is_harmed and comparing.helps(version.trial, start.trial):
                break
            if not (follow_ups := self._follow_ups(start, version, is_harmed)):
                break
            try:
                version = self._patcher.apply_fixes(version, follow_ups)
            except Refuted:
                break
            except Stopped:
                if is_harmed:
                    raise
                break
        if harm := comparing.why_worse(version.trial, start.trial):
            raise Refuted(harm)
        return replace(version, parent=start)

    def _follow_ups(self, start: Version, version: Version, is_harmed: bool) -> list[Finding]:
        """The trusted fixes that `start` did not offer. After harm, also those for the fault that has come up."""
        offered, known = self._offered(version), {finding.key for finding in start.checked.findings}
        new = [finding for finding in offered if finding.key not in known]
        chosen = [finding for finding in new if version.trusts(finding)]
        if is_harmed:
            blamed = [finding for finding in offered if lines_of(finding) & version.blamed]
            chosen += blamed if version.has_graphs else _with_alike(blamed, offered)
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
            tried.add(choice(suspects[0]))
            version = self._retried_without(suspects[0], version)
        return version

    def _retried_without(self, suspect: Finding, version: Version) -> Version:
        """Goes back to before a fix, bans it, and searches again. If that is no better, the ban is lifted."""
        before_suspect = next((each for each in version.history() if suspect not in each.fixed), None)
        if before_suspect is None:
            return version
        refuted, unhelpful = dict(self._refuted), self._unhelpful
        self._refuted[choice(suspect)] = Withdrawn(suspect, "another fix did better")  # it stays only if that is so
        self._unhelpful = {}
        retried = self._after_rounds(before_suspect, self._repairing_batches)
        if comparing.is_better(retried.trial, version.trial):
            return retried
        self._refuted, self._unhelpful = refuted, unhelpful
        return version

    # Finishing

    def _tidy(self) -> None:
        """Makes the tidying fixes that no repairing batch took along. A large graph gets one export for that."""
        self._run_limit = self._patcher.runs + max(spare_runs(self.best), 1)
        self.best = self._after_rounds(self.best, lambda version: [self._tidying_fixes(version)])
        self._unhelpful = {}  # that an extra did not help is not worth a line in the report

    def _withdraw_false_assumptions(self) -> None:
        """Takes back each assumed fix in whose own code the graph goes wrong. All other fixes stay."""
        version = self.best
        if version.trial.project.settings.unsafe_fixes:
            return
        # A graph that misses only a size of 1 serves far more than one that did not even run on the example.
        if comparing.fails_only_at_one(version.trial) and not comparing.is_of_some_use(self.start.trial):
            return
        assumed = [each for each in version.fixed[len(self.start.fixed) :] if each.fix and not each.fix.safe]
        false = [finding for finding in assumed if comparing.fails_in(version.trial, finding)]
        with suppress(Refuted, Stopped):
            self.best = self._patcher.drop_fixes(version, false)
            for finding in false:
                self._refuted[choice(finding)] = Withdrawn(finding, "the graph goes wrong in the code that it adds")


def _with_alike(chosen: list[Finding], offered: list[Finding]) -> list[Finding]:
    """Adds the findings that have the same rule or fix as a chosen one. A failing export would stop at each in turn.

    Fixes of one title in several files may also work only together, as where one file hands a value to the next.
    """
    failing = [finding for finding in chosen if finding.harm is Harm.FAILS]
    rules, titles = {finding.rule for finding in failing}, {finding.fix.title for finding in failing if finding.fix}

    def is_alike(finding: Finding) -> bool:
        has_same_title = finding.fix is not None and finding.fix.title in titles
        return (finding.rule in rules or has_same_title) and finding.harm is Harm.FAILS and not finding.hint

    return [finding for finding in offered if finding in chosen or is_alike(finding)]


def _may_cause_if_or_scatter(finding: Finding, version: Version) -> bool:
    """Whether a finding about portability may be where the graph gets an If or a ScatterND from."""
    stacks = version.trial.awkward_nodes
    if finding.harm is not Harm.NOT_PORTABLE or not stacks:
        return False
    # It cannot be ruled out where a node's line is unknown, or where the finding is at the place that builds a layer.
    if not all(stacks) or not lines_of(finding) & version.ran:
        return True
    if any(lines_of(finding).intersection(stack) for stack in stacks):
        return True
    # `out = torch.zeros(...)` is reported, but the ScatterND comes from the later `out[:, :n] = x`.
    end = _end_of_enclosing_function(finding, version)
    innermost_lines = [stack[0] for stack in stacks]
    return any(path == finding.path and finding.line <= line <= end for path, line in innermost_lines)


def _end_of_enclosing_function(finding: Finding, version: Version) -> int:
    """The last line of the innermost function around a finding, or 0 if there is none."""
    tree = version.trial.project.source(finding.path).tree
    spans = [(node.lineno, node.end_lineno or 0) for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    return min((last for first, last in spans if first <= finding.line <= last), default=0)


def _outlook(version: Version, fixes: int) -> str:
    faults = len(version.trial.verification.faults)
    state = {0: "the graph is right", 1: "1 fault left"}.get(faults, f"{faults} faults left")
    return f"{state}, {fixes} {'fix' if fixes == 1 else 'fixes'} to try"
