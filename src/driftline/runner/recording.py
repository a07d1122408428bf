"""Decide which baselines the replies of a `--record-baseline` run may replace."""

from collections.abc import Mapping

from driftline.checks.assessment import FAILING_STATUSES
from driftline.core.models.gate_report import GateReport
from driftline.core.models.messages import Reply
from driftline.core.models.results import KeepReason
from driftline.core.models.suite import Case, Suite
from driftline.core.text.formatting import truncate_text
from driftline.runner.review import find_baseline_violation
from driftline.runner.session import RunSession
from driftline.runner.staleness import BaselineConflictDetector

_MAX_FINDING_COUNT = 3


def describe_findings(report: GateReport) -> dict[str, str]:
    """Return a description, by case id, of each case that is a regression, a suspect or part of a shift."""
    titles = {case_id: [shift.title] for shift in report.shifts for case_id in shift.cases}
    descriptions = {}
    for result in report.cases:
        details = [
            f"{finding.signal}: {finding.detail}" for finding in result.findings if finding.level in FAILING_STATUSES
        ]
        if details := details or titles.get(result.id, []):
            quote = f'; the reply is "{truncate_text(result.reply.text)}"' if result.reply and result.reply.text else ""
            descriptions[result.id] = "; ".join(details[:_MAX_FINDING_COUNT]) + quote
    return descriptions


def replace_baselines(
    suite: Suite, session: RunSession, fresh_replies: Mapping[str, tuple[Reply, ...]], findings: Mapping[str, str]
) -> tuple[Suite, dict[str, KeepReason]]:
    """Return `suite` with `fresh_replies` as baselines where that is safe, and the reason for each other case.

    `suite` is the file's current content, aligned as for a run. Cases in `findings` keep their baselines.
    """
    current_cases = {case.id: case for case in suite.cases}
    detector = BaselineConflictDetector(session.run_store, session.header, lambda case: case)

    def find_keep_reason(case: Case | None) -> KeepReason | None:
        if case is None:
            return KeepReason("conflict", "it was removed from the suite after the run started")
        if case.id not in fresh_replies:
            return KeepReason("no_reply", "a reply was missing, empty or replayed")
        trial_replies = [(trial, trial.reply) for trial in session.load_trials(case) if trial.reply]
        if conflict := detector.find_conflict(case, trial_replies):
            return KeepReason("conflict", conflict)
        if violation := find_baseline_violation(case, trial_replies):
            return KeepReason("violation", violation)
        return KeepReason("finding", findings[case.id]) if case.id in findings else None

    reasons = {case.id: reason for case in session.cases if (reason := find_keep_reason(current_cases.get(case.id)))}
    updated_cases = (
        current_cases[case_id].replace_baselines(replies)
        for case_id, replies in fresh_replies.items()
        if case_id not in reasons
    )
    return suite.upsert_cases(*updated_cases), reasons
