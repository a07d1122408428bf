"""Build and store the gate report and the run record of a session whose trials are graded."""

import time
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from driftline.checks.assessment import FAILING_STATUSES
from driftline.checks.gate import (
    build_case_result,
    build_gate_report,
    build_ungraded_result,
    compute_confirmation_counts,
    truncate_result,
)
from driftline.core.models.gate_report import CaseResult, GateReport, NearestRequest, PairingStats
from driftline.core.models.import_stats import Tally
from driftline.core.models.run import Counts, RunRecord, TokenCounts, TrialOutcome, UngradedReason
from driftline.core.models.suite import Case
from driftline.core.models.trial import TrialResult, build_run_case
from driftline.runner.provenance import build_grader_identity
from driftline.runner.session import RunSession

# The limits on reply text in a report: in total, and for one reply.
_MAX_REPORT_CHARACTERS = 40_000_000
_MIN_REPLY_CHARACTERS = 500
_MAX_REPLY_CHARACTERS = 20_000


def finalize_run(
    session: RunSession,
    *,
    request_count: int = 0,
    control_request_count: int = 0,
    pairing: PairingStats | None = None,
    nearest_requests: Mapping[str, NearestRequest] = frozendict(),
    baseline_log: Tally | None = None,
) -> GateReport:
    """Store the record and the report of `session`, and return the report.

    The keyword arguments are known only to the source of the trials: a live target or a log.
    """
    confirmation_counts = compute_confirmation_counts(session.assessments.values())
    text_count = 3 * sum(bool(assessment.findings) for assessment in session.assessments.values()) + 1
    max_length = min(_MAX_REPLY_CHARACTERS, max(_MIN_REPLY_CHARACTERS, _MAX_REPORT_CHARACTERS // text_count))
    builder, results = _RecordBuilder(session), []
    for case in session.cases:
        trials = session.load_trials(case)
        result = truncate_result(_build_result(session, case, trials, confirmation_counts), max_length)
        if case.id in nearest_requests:
            result = replace(result, nearest_request=nearest_requests[case.id])
        results.append(
            replace(result, known=True) if session.auditor and session.auditor.is_known_failure(case) else result
        )
        builder.add_case(case, trials)
    report = build_gate_report(
        session.suite, results, session.assessments, session.config.gate, session.pipeline.signals
    )
    report = replace(report, unknown_tools=tuple(session.pipeline.tools.find_unknown_names()))
    if session.stop_reason and report.gate == "pass":
        report = replace(report, gate="incomplete")
    record = builder.build_record(report, request_count, control_request_count)
    if session.auditor:
        record, report = session.auditor.finalize_results(record, report)
    report = replace(
        report, counts=record.counts, run=record.get_header(), candidate=pairing, baseline_log=baseline_log
    )
    session.run_store.finish_run(record, report, "stopped" if session.stop_reason else "finished")
    return report


def _build_result(
    session: RunSession, case: Case, trials: list[TrialResult], confirmation_counts: Mapping[str, int]
) -> CaseResult:
    planned_trials = [trial for trial in trials if not trial.resample]
    error = next((f"target error: {trial.error}" for trial in planned_trials if trial.reply is None), "")
    if (assessment := session.assessments.get(case.id)) is None:
        reason = error or session.missing_reasons.get(case.id, "it was not run")
        return build_ungraded_result(case, "error" if error else "missing", reason)
    if not error and session.header.source == "eval" and len(planned_trials) < session.header.suite.repeats:
        error = "not all of its repeats were run"
    worst_reply = [trial.reply for trial in trials if trial.reply][assessment.worst_index]
    return build_case_result(case, assessment, worst_reply, confirmation_counts, error)


class _RecordBuilder:
    """Accumulates outcomes and usage case by case, so that the trials of all cases are never in memory at once."""

    def __init__(self, session: RunSession) -> None:
        self._session = session
        self._is_liveness_known = session.header.runtime.cache is not None
        self._outcomes: list[TrialOutcome] = []
        self._planned_count = self._resample_count = 0
        self._served_models: set[str] = set()
        self._fingerprints: set[str] = set()
        self._served_judges: set[str] = set()
        self._target_tokens = self._grader_tokens = TokenCounts()

    def add_case(self, case: Case, trials: list[TrialResult]) -> None:
        assessment = self._session.assessments.get(case.id)
        statuses = iter(zip(assessment.statuses, assessment.error_messages, strict=True) if assessment else ())
        signals = ", ".join(dict.fromkeys(finding.signal for finding in assessment.findings)) if assessment else ""
        for trial in trials:
            self._add_usage(trial)
            status, error_message = next(statuses) if trial.reply else ("error", trial.error)
            if trial.resample:
                self._resample_count += 1
                continue
            self._outcomes.append(
                TrialOutcome(
                    case=trial.case,
                    result="ungraded" if status == "error" else "failed" if status in FAILING_STATUSES else "passed",
                    replayed=bool(trial.replayed) or (False if self._is_liveness_known else None),
                    repeat=trial.repeat,
                    ungraded=_get_ungraded_reason(trial) if status == "error" else None,
                    reply=trial.reply.compute_id() if trial.reply else "",
                    blocked=bool(trial.reply and trial.reply.blocked),
                    detail=error_message or (signals if status in FAILING_STATUSES else ""),
                )
            )
        if not case.is_retry:
            self._planned_count += max(self._session.header.suite.repeats, sum(not trial.resample for trial in trials))

    def _add_usage(self, trial: TrialResult) -> None:
        self._served_models.add(trial.served_model)
        self._fingerprints.add(trial.fingerprint)
        if trial.tokens and not trial.replayed:
            self._target_tokens += trial.tokens
        if trial.grade:
            self._served_judges.add(trial.grade.served_model)
            self._grader_tokens += trial.grade.tokens or TokenCounts()

    def build_record(self, report: GateReport, request_count: int, control_request_count: int) -> RunRecord:
        session, header, judge = self._session, self._session.header, self._session.judge
        run_cases = tuple(map(build_run_case, session.cases))
        checks = {name: session.redactor.redact_text(text) for name, text in session.pipeline.describe_checks().items()}
        grader = build_grader_identity(
            session.cases, run_cases, judge.name if judge else None, session.grader.rubric, checks
        )
        retry_ids = {case.id for case in run_cases if case.retry}
        counts = Counts.from_outcomes(
            self._planned_count, (outcome for outcome in self._outcomes if outcome.case not in retry_ids)
        )
        return replace(
            header,
            target=replace(
                header.target,
                served_models=_sort_known_values(self._served_models),
                fingerprints=_sort_known_values(self._fingerprints),
            ),
            grader=replace(grader, served_judges=_sort_known_values(self._served_judges)),
            runtime=replace(
                header.runtime,
                live=counts.graded + counts.ungraded - counts.replayed if self._is_liveness_known else None,
                replayed=counts.replayed,
                duration_seconds=round(
                    (header.runtime.duration_seconds or 0) + time.monotonic() - session.start_time, 3
                ),
                requests=request_count,
                control_requests=control_request_count,
                resamples=self._resample_count,
                grader_requests=judge.request_count if judge else 0,
                target_tokens=self._target_tokens if header.source == "eval" else TokenCounts(),
                grader_tokens=self._grader_tokens,
                stopped=session.stop_reason,
            ),
            counts=counts,
            gate=report.gate,
            cases=run_cases,
            outcomes=tuple(self._outcomes),
        )


def _sort_known_values(values: Iterable[str]) -> tuple[str, ...] | None:
    return tuple(sorted(filter(None, values))) or None


def _get_ungraded_reason(trial: TrialResult) -> UngradedReason:
    return "target_error" if trial.reply is None else "empty_reply" if trial.reply.is_empty else "grader_error"
