"""The text of a gate report, and the order of its cases."""

import shlex
from collections import Counter

from driftline.core.config.loader import resolve_project_path
from driftline.core.models.findings import Finding, Status
from driftline.core.models.gate_report import CaseResult, GateReport
from driftline.core.text.formatting import format_count, truncate_text
from driftline.reporting.views import pairing as pairing_view
from driftline.reporting.views.run import NextStep, list_record_notes
lazy from driftline.checks.registry import get_signal_title
lazy from driftline.reporting.views import audit as audit_view
lazy from driftline.reporting.views import probe as probe_view

VERDICT_LABELS = frozendict({"pass": "PASS", "fail": "FAIL", "incomplete": "NO VERDICT"})


def format_status_count(status: Status, count: int) -> str:
    return format_count(count, status) if status in ("regression", "suspect", "error") else f"{count:,} {status}"


def format_headline(report: GateReport) -> str:
    if report.audit:
        return probe_view.format_headline(report, report.audit)
    counts, cases = report.statuses, format_count(len(report.cases), "case")
    ungraded_count = counts["missing"] + counts["error"]
    if report.gate == "fail":
        causes = [
            format_count(len(report.shifts), "shift")
            if blocker == "shift"
            else format_status_count(blocker, counts[blocker])
            for blocker in dict.fromkeys("regression" if name == "new" else name for name in report.blocked_by)
            if blocker != "none"
        ]
        return f"{' and '.join(causes)} in {cases}" + (
            f"; {ungraded_count:,} could not be judged" if ungraded_count else ""
        )
    if report.gate == "incomplete" and report.cases and not ungraded_count:
        return f"the run stopped before its {cases} were settled"
    if report.gate == "incomplete":
        return f"{ungraded_count:,} of {cases} could not be judged" if report.cases else "there are no cases to judge"
    non_blocking = [format_status_count("regression", counts["regression"])] if counts["regression"] else []
    non_blocking += [format_count(len(report.shifts), "shift")] if report.shifts else []
    if non_blocking:
        return f"{' and '.join(non_blocking)} in {cases}, which these settings do not block"
    suspects = f"; {format_status_count('suspect', counts['suspect'])} within chance" if counts["suspect"] else ""
    return f"no regression or shift in {cases}{suspects}"


def format_shift_lines(report: GateReport) -> list[str]:
    return [f"{shift.title}: {shift.detail}" for shift in report.shifts]


def rank_cases(report: GateReport) -> list[CaseResult]:
    """Return regressions, then the cases of each shift, then the rest. Each group is interleaved by signal."""
    shift_ranks: dict[str, int] = {}
    for rank, shift in enumerate(report.shifts):
        for case_id in shift.cases:
            shift_ranks.setdefault(case_id, rank)
    signal_counts: Counter[tuple[Status, str]] = Counter()

    def get_sort_key(case: CaseResult) -> tuple[bool, bool, bool, int, int]:
        kind = (case.status, case.findings[0].signal)
        signal_counts[kind] += 1
        is_minor = case.status == "changed"
        return (
            case.status != "regression",
            case.id not in shift_ranks,
            is_minor,
            signal_counts[kind],
            shift_ranks.get(case.id, 0),
        )

    return sorted(
        sorted(report.with_status("regression", "suspect", "changed"), key=_compute_length_ratio), key=get_sort_key
    )


def select_notable_cases(report: GateReport) -> list[CaseResult]:
    """Return `rank_cases(report)` without the changed cases that neither block nor belong to a shift."""
    shift_case_ids = {case for shift in report.shifts for case in shift.cases}
    return [
        case
        for case in rank_cases(report)
        if case.status != "changed" or case.id in shift_case_ids or report.is_blocking(case)
    ]


def format_finding_lines(case: CaseResult, *, include_details: bool = False) -> list[str]:
    """Return a line for each finding. A probe's detail may quote leaked data, so it requires `include_details`."""

    def describe_finding(finding: Finding) -> str:
        if include_details:
            return f"{truncate_text(finding.detail, 500)}. {finding.why}".strip()
        return finding.why if case.probe else finding.detail

    return [f"{get_signal_title(finding)}: {describe_finding(finding)}" for finding in case.findings]


def format_error(case: CaseResult) -> str:
    """Return why `case` was not graded. For a probe, return only the error's kind: the rest may quote the reply."""
    return case.problem.partition(":")[0] if case.probe else case.problem


def count_errors(report: GateReport) -> Counter[str]:
    return Counter(map(format_error, report.with_status("error", "missing")))


def _compute_length_ratio(case: CaseResult) -> float:
    """Return the reply's length relative to the baseline's. The lowest ratio gives the clearest example."""
    return len(case.reply.text) / (len(case.baseline.text) + 1) if case.reply and case.baseline else 0.0


def format_signal_counts(report: GateReport, *statuses: Status) -> str:
    counts = Counter(
        signal
        for case in report.with_status(*statuses)
        for signal in {
            (finding.signal, get_signal_title(finding)) for finding in case.findings if finding.level == case.status
        }
    )
    ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    return ", ".join(f"{title} {count:,}" for (_, title), count in ranked)


def list_warnings(report: GateReport) -> list[str]:
    """Return the run's notes, and the rows and cases that were skipped, unmatched or unstable."""
    notes = audit_view.list_notes(report.audit) if report.audit else list_record_notes(report.run) if report.run else []
    notes += [f"Baseline: {skip}" for skip in report.baseline_log.skipped] if report.baseline_log else []
    if pairing := report.candidate:
        notes += [f"Candidate: {skip}" for skip in pairing.log.skipped]
        if pairing.unmatched:
            notes.append(f"{format_count(pairing.unmatched, 'candidate row')} matched no case, and went unchecked.")
    if report.unknown_tools:
        names = ", ".join(report.unknown_tools)
        notes.append(f"`tools` in the config names {names}, which no case offers or calls. Check the spelling.")
    if report.grounding_abstained:
        notes.append(
            f"{format_count(report.grounding_abstained, 'case')} not checked for unsupported claims: the replies share "
            "too few words with the source, as a translation does."
        )
    if unstable := [case.id[:8] for case in report.cases if case.unstable]:
        case_ids = ", ".join(unstable[:5]) + (", …" if len(unstable) > 5 else "")
        notes.append(f"{format_count(len(unstable), 'case')} unstable, failing in some replies only: {case_ids}")
    return notes


def list_next_steps(report: GateReport) -> list[NextStep]:
    if report.audit:
        return probe_view.list_next_steps(report, report.audit)
    run, counts, steps = report.run, report.statuses, []
    suite = shlex.quote(resolve_project_path(run.suite.name)) if run and run.suite.name else None
    is_live = run is not None and run.source == "eval"
    if run and run.runtime.stopped:
        steps.append(
            NextStep("Mend the cause, then run the same command with --resume to make only the missing calls.")
        )
    elif counts["missing"]:
        steps.append(pairing_view.suggest_pairing_step(report))
    if counts["error"]:
        steps.append(NextStep("Run the same command with --rerun errored." if is_live else "Try `driftline regrade`."))
    if report.gate == "fail" and suite and (ranked_cases := rank_cases(report)):
        advice = "Fix what broke. Where a change is intended, make the new reply the baseline (--all for every case):"
        steps.append(NextStep(advice, f"driftline accept {suite} {ranked_cases[0].id[:8]}"))
    elif report.gate == "fail":
        advice = "Fix what broke. To gate every change from now on, and to accept intended ones, keep a suite:"
        steps.append(NextStep(advice, "driftline suite BASE --out suite.json"))
    elif counts["suspect"] and suite:
        case_id = report.with_status("suspect")[0].id[:8]
        advice = "give the cases more baselines with `eval --record-baseline 3`" if is_live else "re-sample with `eval`"
        steps.append(
            NextStep(f"To settle suspects, {advice}, or judge each:", f"driftline mark {suite} {case_id} --as expected")
        )
    elif counts["suspect"]:
        steps.append(NextStep("To settle a suspect, log three replies to its request: a loss in all of them blocks."))
    return steps


def format_method(report: GateReport) -> str:
    return f"Method: {report.methodology.version}, {report.checks_version}. {report.methodology.limits}"
