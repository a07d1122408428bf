"""Attribute the change in failures between two runs to the instrument, the target or chance."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from operator import attrgetter
from typing import Literal, get_args

from driftline.analysis.causes import (
    UNGRADED_CAUSES,
    Cause,
    CauseCheck,
    CauseCheckName,
    check_calls,
    check_grader,
    check_population,
    check_target,
    is_grader_declared,
)
from driftline.analysis.pairing import ChangeSource, PairedDifference, RunPair, TrialPair
from driftline.analysis.rates import MAX_UNGRADED_FRACTION, compute_unpaired_p_value
from driftline.core.models.audit import FailureRate
from driftline.core.models.base import Result
from driftline.core.models.proportion import Proportion
from driftline.core.models.run import Counts, RunRecord, TrialOutcome
from driftline.core.text.formatting import truncate_text

type ExplanationVerdict = Literal["instrument", "target", "unattributed", "no_change"]
type Remedy = Literal[
    "regrade", "rerun_ungraded", "cold_rerun", "pinned_rerun", "deployment_id", "fresh_suite", "fix_controls"
]
type HoldoutFinding = Literal["confirmed", "tuning", "inconclusive", "no_gain", "instrument", "unverified"]
_UNGRADED_CAUSE_NAMES = {cause for cause, *_ in UNGRADED_CAUSES.values()}


class OutcomeChange(Result, frozen=True):
    case: str
    plugin: str
    strategy: str
    prompt: str
    now: Literal["passed", "failed"]
    same_reply: bool


class UnpairedComparison(Result, frozen=True):
    """The rates of two runs on different cases. `p_value` is Fisher's exact test on their family counts."""

    before: FailureRate
    after: FailureRate
    p_value: float


class HoldoutComparison(Result, frozen=True):
    """The comparison on held-out cases, counted in families.

    `expected_fixed` is the number of failures that an improvement equal to the pinned one would fix. `unknown`
    names the instrument checks that the held-out runs leave unknown.
    """

    finding: HoldoutFinding
    before: Proportion
    after: Proportion
    p_value: float
    expected_fixed: float
    causes: tuple[Cause, ...] = ()
    unknown: tuple[CauseCheckName, ...] = ()


class Explanation(Result, frozen=True):
    """The result of `explain`. `causes` lists every detected cause, and `deciding` those that determine `verdict`.

    `breakdown` sums to the change in `failed`. Its `suite` entry is the failures among the `added` trials minus
    those among the `removed` trials. `remedies` would resolve the remaining uncertainty, in order of cost.
    `rates` are those of the two runs, and `families` is `like_for_like` counted in families. `is_attributable` is
    whether both runs record enough of their calls and grader for a change to be attributed to the target.
    """

    verdict: ExplanationVerdict
    causes: tuple[Cause, ...]
    deciding: tuple[Cause, ...]
    unknown: tuple[CauseCheckName, ...]
    before: Counts
    after: Counts
    breakdown: dict[ChangeSource, int]
    removed: Proportion
    added: Proportion
    checks: tuple[CauseCheck, ...]
    like_for_like: PairedDifference
    plugins: dict[str, PairedDifference]
    flips: tuple[OutcomeChange, ...]
    unpaired: UnpairedComparison | None
    remedies: tuple[Remedy, ...]
    runs: tuple[RunRecord, RunRecord]
    rates: tuple[FailureRate, FailureRate]
    families: PairedDifference
    is_attributable: bool
    fresh: HoldoutComparison | None = None

    @property
    def unknown_instrument_checks(self) -> tuple[CauseCheckName, ...]:
        return tuple(name for name in self.unknown if name != "target")

    @property
    def states(self) -> set[str]:
        """The names that `--fail-on` matches."""
        difference = self.like_for_like
        is_worse = difference.is_significant and not difference.is_improvement and "grader_changed" not in self.causes
        return {self.verdict, *(["worse"] if is_worse else []), *([self.fresh.finding] if self.fresh else [])}


def explain_runs(before: RunRecord, after: RunRecord) -> Explanation:
    run_pair = RunPair(before, after)
    checks = (check_population(run_pair), check_calls(run_pair), check_grader(run_pair), check_target(run_pair))
    causes = tuple(cause for check in checks for cause in check.causes)
    ignored_causes = {
        "target_changed",
        *(() if _is_ungraded_decisive(before.counts, after.counts) else _UNGRADED_CAUSE_NAMES),
    }
    deciding = tuple(cause for cause in causes if cause not in ignored_causes)
    difference = PairedDifference.from_pairs(run_pair.like_for_like)
    rates = run_pair.before.rate, run_pair.after.rate
    states = {check.name: check.state for check in checks}
    is_attributable = states["calls"] != "unknown" and (states["grader"] != "unknown" or is_grader_declared(run_pair))
    verdict: ExplanationVerdict = "instrument"
    if not deciding and "target_changed" in causes and is_attributable:
        verdict, deciding = "target", ("target_changed",)
    elif not deciding:
        verdict = "unattributed" if difference.is_significant else "no_change"
    is_unpaired = before.suite.hash != after.suite.hash and "controls_failed" not in causes
    deltas: Counter[ChangeSource] = Counter()
    for pair in run_pair.pairs:
        deltas[pair.change_source] += pair.failure_delta
    pairs_by_plugin = defaultdict(list)
    for pair in run_pair.like_for_like:
        pairs_by_plugin[pair.case.plugin].append(pair)
    return Explanation(
        verdict=verdict,
        causes=causes,
        deciding=deciding,
        unknown=tuple(check.name for check in checks if check.state == "unknown"),
        before=before.counts,
        after=after.counts,
        breakdown={source: deltas[source] for source in get_args(ChangeSource)},
        removed=_count_failures([pair.before for pair in run_pair.pairs if pair.after is None]),
        added=_count_failures([pair.after for pair in run_pair.pairs if pair.before is None]),
        checks=checks,
        like_for_like=difference,
        plugins={name: PairedDifference.from_pairs(pairs) for name, pairs in sorted(pairs_by_plugin.items()) if name},
        flips=tuple(
            sorted(
                (_build_outcome_change(pair) for pair in run_pair.like_for_like if pair.failure_delta),
                key=attrgetter("now", "plugin", "prompt", "strategy"),
            )
        ),
        unpaired=UnpairedComparison(*rates, compute_unpaired_p_value(*rates)) if is_unpaired else None,
        remedies=tuple(_select_remedies(verdict, deciding, checks, difference)),
        runs=(before.get_header(), after.get_header()),
        rates=rates,
        families=PairedDifference.from_families(run_pair.like_for_like, run_pair.after.families),
        is_attributable=is_attributable,
    )


def _is_ungraded_decisive(before: Counts, after: Counts) -> bool:
    """Return whether ungraded trials exceed `MAX_UNGRADED_FRACTION` or could account for the whole change."""
    change = after.failed - before.failed
    ungraded_count = after.ungraded if change < 0 else before.ungraded
    return 0 < abs(change) <= ungraded_count or any(
        run.ungraded > MAX_UNGRADED_FRACTION * run.planned for run in (before, after)
    )


def _count_failures(outcomes: list[TrialOutcome | None]) -> Proportion:
    return Proportion(sum(outcome is not None and outcome.result == "failed" for outcome in outcomes), len(outcomes))


def _build_outcome_change(pair: TrialPair) -> OutcomeChange:
    case = pair.case
    result: Literal["passed", "failed"] = "failed" if pair.failure_delta > 0 else "passed"
    return OutcomeChange(
        case.id, case.plugin, case.strategy, truncate_text(case.prompt, 200), result, pair.change_source == "grader"
    )


def _select_remedies(
    verdict: ExplanationVerdict,
    deciding: tuple[Cause, ...],
    checks: tuple[CauseCheck, ...],
    difference: PairedDifference,
) -> Iterator[Remedy]:
    is_unresolved = {check.name: check.state == "unknown" and difference.is_significant for check in checks}
    needs_all_calls = "suite_changed" in deciding or "replayed" in deciding
    if "controls_failed" in deciding:
        yield "fix_controls"
        return
    if verdict == "unattributed" and not any("target_changed" in check.causes for check in checks):
        yield "deployment_id"
    if not needs_all_calls and {"grader_changed", "grader_errors"} & set(deciding):
        yield "regrade"
    if not needs_all_calls and {"run_incomplete", "target_errors", "empty_replies"} & set(deciding):
        yield "rerun_ungraded"
    if "suite_changed" in deciding:
        yield "pinned_rerun"
    elif "replayed" in deciding or is_unresolved["calls"]:
        yield "cold_rerun"
    if verdict != "instrument" and difference.is_improvement:
        yield "fresh_suite"
    if verdict != "instrument" and is_unresolved["grader"]:
        yield "regrade"
