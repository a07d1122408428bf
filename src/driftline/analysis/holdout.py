"""Test whether an improvement on the pinned cases also holds on held-out cases."""

from msgspec.structs import replace

from driftline.analysis.explain import Explanation, HoldoutComparison, HoldoutFinding, explain_runs
from driftline.analysis.pairing import SIGNIFICANCE_LEVEL
from driftline.analysis.rates import assign_families
from driftline.core import stats
from driftline.core.errors import InputError
from driftline.core.models.run import Counts, RunCase, RunRecord, compute_suite_hash


def add_holdout_comparison(
    pinned: Explanation, pinned_cases: tuple[RunCase, ...], before: RunRecord, after: RunRecord
) -> Explanation:
    """Return `pinned` with `fresh` set. `before` and `after` are runs of new cases on the two deployments."""
    holdout = explain_runs(
        _exclude_pinned_families(before, pinned_cases), _exclude_pinned_families(after, pinned_cases)
    )
    difference = pinned.like_for_like
    fixed_fraction = (
        (pinned.families.fixed - pinned.families.broken) / pinned.families.before.count
        if difference.is_improvement
        else 0.0
    )
    if rates := holdout.unpaired:
        rate_before, rate_after, p_value = rates.before.proportion, rates.after.proportion, rates.p_value
    else:
        rate_before, rate_after, p_value = holdout.families.before, holdout.families.after, holdout.families.p_value
    is_ruled_out = _is_improvement_ruled_out(
        rate_before.count, 1 - rate_after.rate / (rate_before.rate or 1), fixed_fraction
    )
    instrument_causes = tuple(cause for cause in holdout.deciding if cause not in ("suite_changed", "target_changed"))
    finding: HoldoutFinding
    if pinned.verdict == "instrument" or not difference.is_improvement:
        finding = "no_gain"
    elif instrument_causes:
        finding = "instrument"
    elif not holdout.is_attributable:
        finding = "unverified"
    elif p_value < SIGNIFICANCE_LEVEL and rate_after.rate < rate_before.rate:
        finding = "confirmed"
    else:
        finding = "tuning" if is_ruled_out else "inconclusive"
    remedies = tuple(remedy for remedy in pinned.remedies if remedy != "fresh_suite")
    result = HoldoutComparison(
        finding,
        rate_before,
        rate_after,
        p_value,
        rate_before.count * fixed_fraction,
        instrument_causes,
        holdout.unknown_instrument_checks,
    )
    return replace(pinned, fresh=result, remedies=remedies)


def _is_improvement_ruled_out(failure_count: int, fixed_fraction: float, expected_fraction: float) -> bool:
    """Return whether `fixed_fraction` of `failure_count` is significantly below `expected_fraction`."""
    fixed_count = max(0, round(failure_count * fixed_fraction))
    return 1 - stats.compute_binomial_tail(fixed_count + 1, failure_count, expected_fraction) < SIGNIFICANCE_LEVEL


def _exclude_pinned_families(record: RunRecord, pinned_cases: tuple[RunCase, ...]) -> RunRecord:
    """Return `record` without `pinned_cases` and their near-duplicates, to which the target may be overfitted."""
    families = assign_families((*pinned_cases, *record.cases))
    pinned_families = {families[case.id] for case in pinned_cases}
    cases = {case.id: case for case in record.cases if not case.retry and families[case.id] not in pinned_families}
    if not cases:
        raise InputError(
            f"The run {record.id} has no case that is new: each repeats or rewords a pinned one.",
            "Give --fresh two runs of a newly generated suite, one on each deployment.",
        )
    outcomes = tuple(outcome for outcome in record.outcomes if outcome.case in cases)
    return replace(
        record,
        suite=replace(record.suite, hash=compute_suite_hash(cases), count=len(cases)),
        counts=Counts.from_outcomes(len(cases) * record.suite.repeats, outcomes),
        cases=tuple(cases.values()),
        outcomes=outcomes,
    )
