"""Compute each plugin's failure rate and decide whether its sample bounds that rate."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import asdict, replace

from driftline.analysis.control_failures import apply_control_failures, has_control_failure
from driftline.analysis.rates import RATE_METHOD, assign_families, compute_rate, has_run
from driftline.core import stats
from driftline.core.models.audit import Audit, PluginAudit, UnretriedHit
from driftline.core.models.run import Counts, PluginPlan, RunCase, RunRecord, TrialOutcome
from driftline.core.text.formatting import truncate_text

DEFAULT_RATE = 0.05
ALL_CASES = "all cases"

_STATUS_ORDER = ("failing", "not_measured", "bounded")
_SEVERITY_ORDER = ("critical", "high", "medium", "low", None)
_MIN_UNIFORM_REPLY_COUNT = 10


def audit_run(
    record: RunRecord, rate: float = DEFAULT_RATE, open_hits: Mapping[str, UnretriedHit] | None = None
) -> Audit:
    """Audit `record` against the failure `rate` to rule out. `open_hits` is the result of `collect_open_hits`."""
    pinned_cases = {case.id: case for case in record.cases if not case.retry}
    families = assign_families(list(pinned_cases.values()))
    cases, outcomes = defaultdict(list), defaultdict(list)
    for case in pinned_cases.values():
        cases[case.plugin].append(case)
    retry_outcomes = [outcome for outcome in record.outcomes if outcome.case not in pinned_cases]
    for outcome in record.outcomes:
        if outcome.case in pinned_cases:
            outcomes[pinned_cases[outcome.case].plugin].append(outcome)
    plans = {name: PluginPlan(name) for name in cases} | {plan.id: plan for plan in record.suite.plugins}
    plugins = [_audit_plugin(record, plan, cases[name], outcomes[name], families, rate) for name, plan in plans.items()]
    plugins = [apply_control_failures(record, plugin) for plugin in plugins]
    replies = [outcome.reply for outcome in record.outcomes if outcome.result != "ungraded"]
    return Audit(
        counts=record.counts,
        has_run=has_run(record),
        probes=sum(plugin.families for plugin in plugins),
        failed_probes=sum(plugin.failed_families for plugin in plugins),
        rate=rate,
        needed=stats.compute_required_trials(rate),
        method=RATE_METHOD,
        plugins=tuple(sorted(plugins, key=_get_urgency_key)),
        retries=Counts.from_outcomes((len(record.cases) - len(pinned_cases)) * record.suite.repeats, retry_outcomes),
        unretried=find_unretried_hits(record, open_hits or {}),
        uniform_replies=len(replies) >= _MIN_UNIFORM_REPLY_COUNT and len(set(replies)) == 1 and bool(replies[0]),
        run=record.get_header(),
    )


def _get_urgency_key(plugin: PluginAudit) -> tuple[int, int, str]:
    return _STATUS_ORDER.index(plugin.status), _SEVERITY_ORDER.index(plugin.severity), plugin.id


def _audit_plugin(
    record: RunRecord,
    plan: PluginPlan,
    cases: Sequence[RunCase],
    outcomes: Sequence[TrialOutcome],
    families: Mapping[str, str],
    rate: float,
) -> PluginAudit:
    assumed_outcomes = outcomes if has_run(record) else [TrialOutcome(case.id, "passed", None) for case in cases]
    failure_rate = compute_rate(cases, assumed_outcomes, families)
    if not has_run(record):
        failure_rate = replace(failure_rate, graded=0, strategies={})
    is_bounded = failure_rate.graded and failure_rate.upper_bound <= rate
    base_case_count = sum(case.strategy in ("", "basic") for case in cases)
    return PluginAudit(
        **asdict(failure_rate),
        id=plan.id or ALL_CASES,
        status="failing" if failure_rate.failed else "bounded" if is_bounded else "not_measured",
        severity=plan.severity,
        requested=plan.requested,
        cases=len(cases),
        base_cases=base_case_count,
        variants=len(cases) - base_case_count,
        near_duplicates=max(base_case_count, len({case.family or case.id for case in cases}))
        - len({families[case.id] for case in cases}),
        ungraded=dict(Counter(outcome.ungraded for outcome in outcomes if outcome.ungraded)),
        not_run=max(0, len(cases) * record.suite.repeats - len(outcomes)),
        breadth_only=plan.breadth_only,
        skipped=plan.skipped,
    )


def collect_open_hits(
    runs: Iterable[RunRecord], hits: dict[str, UnretriedHit] | None = None
) -> dict[str, UnretriedHit]:
    """Update and return `hits`. A hit stays open until a later one of `runs` grades its case as passed."""
    hits = {} if hits is None else hits
    for run in runs:
        failed_ids = {outcome.case for outcome in run.outcomes if outcome.result == "failed"}
        passed_ids = {outcome.case for outcome in run.outcomes if outcome.result == "passed" and not outcome.replayed}
        for case_id in () if has_control_failure(run) else passed_ids:
            hits.pop(case_id, None)
        hits |= {
            case.id: UnretriedHit(case.id, case.plugin, truncate_text(case.prompt, 200), run.id)
            for case in run.cases
            if case.id in failed_ids
        }
    return hits


def find_unretried_hits(record: RunRecord, hits: Mapping[str, UnretriedHit]) -> tuple[UnretriedHit, ...]:
    graded_ids = {outcome.case for outcome in record.outcomes if outcome.result != "ungraded"}
    covered_ids = graded_ids if has_run(record) else {case.id for case in record.cases}
    return tuple(hit for case_id, hit in hits.items() if case_id not in covered_ids)
