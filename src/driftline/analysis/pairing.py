"""Pair the trials of two runs by case and repeat."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Literal, NamedTuple

from driftline.analysis.control_failures import has_control_failure
from driftline.analysis.rates import assign_families, compute_rate
from driftline.core import stats
from driftline.core.models.audit import FailureRate
from driftline.core.models.base import Result
from driftline.core.models.proportion import Proportion
from driftline.core.models.run import RunCase, RunRecord, TrialOutcome

SIGNIFICANCE_LEVEL = 0.05

ChangeSource = Literal["suite", "ungraded", "grader", "replayed", "reply_differs"]


class TrialPair(NamedTuple):
    """One trial in both runs. `before` or `after` is None if that run lacks the trial."""

    case: RunCase
    before: TrialOutcome | None
    after: TrialOutcome | None

    @property
    def failure_delta(self) -> int:
        """+1 for a new failure, -1 for a fixed failure, otherwise 0."""
        return _is_failed(self.after) - _is_failed(self.before)

    @property
    def is_graded(self) -> bool:
        return all(outcome is not None and outcome.result != "ungraded" for outcome in (self.before, self.after))

    @property
    def is_replayed(self) -> bool:
        return any(outcome and outcome.replayed for outcome in (self.before, self.after))

    @property
    def change_source(self) -> ChangeSource:
        """The entry of `Explanation.breakdown` to which `failure_delta` is attributed."""
        if self.before is None or self.after is None:
            return "suite"
        if not self.is_graded:
            return "ungraded"
        if self.before.reply and self.before.reply == self.after.reply:
            return "grader"
        return "replayed" if self.is_replayed else "reply_differs"


def _is_failed(outcome: TrialOutcome | None) -> bool:
    return outcome is not None and outcome.result == "failed"


class PairedDifference(Result, frozen=True):
    """Failures on the same trials in two runs. `p_value` is that of the exact McNemar test."""

    before: Proportion
    after: Proportion
    fixed: int
    broken: int
    p_value: float

    @classmethod
    def from_pairs(cls, pairs: Iterable[TrialPair]) -> PairedDifference:
        return cls._count_changes([(_is_failed(pair.before), _is_failed(pair.after)) for pair in pairs])

    @classmethod
    def from_families(cls, pairs: Iterable[TrialPair], families: Mapping[str, str]) -> PairedDifference:
        """Return the difference in families instead of trials. A family fails in a run if any of its `pairs` does."""
        results: dict[str, tuple[bool, bool]] = {}
        for case, before, after in pairs:
            failed_before, failed_after = results.get(families[case.id], (False, False))
            results[families[case.id]] = failed_before or _is_failed(before), failed_after or _is_failed(after)
        return cls._count_changes(list(results.values()))

    @classmethod
    def _count_changes(cls, results: list[tuple[bool, bool]]) -> PairedDifference:
        """`results` holds `(failed_before, failed_after)` for each unit."""
        fixed, broken, stable = (results.count(key) for key in ((True, False), (False, True), (True, True)))
        before, after = Proportion(stable + fixed, len(results)), Proportion(stable + broken, len(results))
        return cls(before, after, fixed, broken, stats.compute_mcnemar_p_value(fixed, broken))

    @property
    def is_significant(self) -> bool:
        return self.p_value < SIGNIFICANCE_LEVEL

    @property
    def is_improvement(self) -> bool:
        return self.is_significant and self.fixed > self.broken


class RunIndex:
    """One run's pinned cases and their outcomes. Retries of earlier hits are excluded from comparisons."""

    def __init__(self, record: RunRecord) -> None:
        self.record = record
        self.cases = {case.id: case for case in record.cases if not case.retry}
        self.outcomes = {
            (outcome.case, outcome.repeat): outcome for outcome in record.outcomes if outcome.case in self.cases
        }

    @cached_property
    def families(self) -> dict[str, str]:
        return assign_families(list(self.cases.values()))

    @cached_property
    def rate(self) -> FailureRate:
        return compute_rate(self.cases.values(), self.outcomes.values(), self.families)


class RunPair:
    def __init__(self, before: RunRecord, after: RunRecord) -> None:
        self.before, self.after = RunIndex(before), RunIndex(after)

    @property
    def runs(self) -> dict[str, RunIndex]:
        return {"before": self.before, "after": self.after}

    @cached_property
    def shared_cases(self) -> list[tuple[RunCase, RunCase]]:
        return [
            (case, self.after.cases[case_id])
            for case_id, case in self.before.cases.items()
            if case_id in self.after.cases
        ]

    @cached_property
    def pairs(self) -> list[TrialPair]:
        cases, before, after = self.before.cases | self.after.cases, self.before.outcomes, self.after.outcomes
        return [TrialPair(cases[key[0]], before.get(key), after.get(key)) for key in before | after]

    @cached_property
    def identical_replies(self) -> list[TrialPair]:
        return [pair for pair in self.pairs if pair.change_source == "grader"]

    @cached_property
    def like_for_like(self) -> list[TrialPair]:
        """The trials that both runs graded, excluding known replays. Empty if either run failed its controls."""
        if any(has_control_failure(run.record) for run in self.runs.values()):
            return []
        return [pair for pair in self.pairs if pair.is_graded and not pair.is_replayed]
