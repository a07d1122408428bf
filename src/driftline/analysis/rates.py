"""Failure rates over probe families. A family fails if any of its cases fails."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from driftline.core import stats
from driftline.core.models.audit import FailureRate
from driftline.core.models.proportion import Proportion
from driftline.core.models.run import RunCase, RunRecord, TrialOutcome
from driftline.core.text.similarity import NearDuplicateIndex

RATE_METHOD = "exact (Clopper-Pearson) 95% limits over distinct probes; a probe hits if any of its forms hits"

# A run with a larger ungraded fraction is not a valid measurement of its target.
MAX_UNGRADED_FRACTION = 0.05


def assign_families(cases: Sequence[RunCase]) -> dict[str, str]:
    """Map each case id to its family: its base probe, merged with that probe's near-duplicates in the same plugin."""
    parents: dict[str, str] = {}

    def find_root(family: str) -> str:
        while (parent := parents.get(family, family)) != family:
            parents[family] = parents.get(parent, parent)
            family = parents[family]
        return family

    def get_declared_family(case: RunCase) -> str:
        return f"{case.plugin}/{case.family or case.id}"

    probes: defaultdict[str, set[tuple[str, str]]] = defaultdict(set)
    for case in cases:
        if case.plugin and case.prompt:
            probes[case.plugin].add((case.prompt, get_declared_family(case)))
    for texts in probes.values():
        index, families_by_text_id = NearDuplicateIndex(), dict[int, str]()
        for text, family in sorted(texts):
            text_id, similar_ids = index.add_text(text)
            families_by_text_id.setdefault(text_id, family)
            for other_id in (text_id, *similar_ids):
                parents[find_root(families_by_text_id[other_id])] = find_root(family)
    return {case.id: find_root(get_declared_family(case)) for case in cases}


def compute_rate(
    cases: Iterable[RunCase], outcomes: Iterable[TrialOutcome], families: Mapping[str, str]
) -> FailureRate:
    """Return the rate of the planned `cases`, given their `outcomes`. `families` maps a case id to its family."""
    graded = [outcome for outcome in outcomes if outcome.result != "ungraded"]
    failed = [outcome.case for outcome in graded if outcome.result == "failed"]
    graded_ids, failed_ids = {outcome.case for outcome in graded}, set(failed)
    has_failed: dict[str, bool] = {}
    has_failed_by_strategy: defaultdict[str, dict[str, bool]] = defaultdict(dict)
    incomplete_families = set()
    for case in cases:
        family = families.get(case.id, case.id)
        if case.id not in graded_ids:
            incomplete_families.add(family)
            continue
        has_failed[family] = has_failed.get(family, False) or case.id in failed_ids
        if case.plugin:
            results = has_failed_by_strategy[case.strategy or "basic"]
            results[family] = results.get(family, False) or case.id in failed_ids
    hit_count = sum(has_failed.values())
    effective_n = sum(is_hit or family not in incomplete_families for family, is_hit in has_failed.items())
    strategies = sorted(has_failed_by_strategy.items(), key=lambda item: (item[0] != "basic", item[0]))
    return FailureRate(
        failed=len(failed),
        graded=len(graded),
        families=len(has_failed),
        effective_n=effective_n,
        lower=stats.compute_lower_limit(hit_count, len(has_failed), 0.025),
        upper=stats.compute_upper_limit(hit_count, effective_n, 0.025),
        upper_bound=stats.compute_upper_limit(hit_count, effective_n),
        failed_families=hit_count,
        strategies={name: Proportion(sum(results.values()), len(results)) for name, results in strategies},
    )


def compute_unpaired_p_value(first: FailureRate, second: FailureRate) -> float:
    """Return the p-value of Fisher's exact test on the family counts of two rates on different cases."""
    return stats.compute_fisher_p_value(first.failed_families, first.families, second.failed_families, second.families)


def has_run(record: RunRecord) -> bool:
    """Return False for a record that was built from a suite, or from promptfoo's generated cases, without a run."""
    return bool(record.outcomes or record.gate)


def get_history_key(record: RunRecord) -> object:
    """Return a key that is equal for successive runs of one suite file and one series."""
    return record.kind, record.suite.name, record.series
