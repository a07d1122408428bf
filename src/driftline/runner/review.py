"""Review a run: mark its replies, and accept them as baselines."""

from collections.abc import Callable, Sequence
from typing import Literal

from msgspec.structs import replace

from driftline.checks.assessment import compute_requirement_key
from driftline.checks.features.reply import ReplyFeatures
from driftline.checks.requirements import find_violation
from driftline.checks.review_id import compute_review_id
from driftline.core.errors import InputError
from driftline.core.models.base import Result
from driftline.core.models.messages import Reply
from driftline.core.models.run import RunRecord
from driftline.core.models.suite import MAX_BASELINES, MAX_TASK_STEPS, Case, Judgment, Suite, exceeds_step_limit
from driftline.core.models.trial import TrialResult
from driftline.redaction import Redactor
from driftline.runner.provenance import get_timestamp
from driftline.runner.staleness import BaselineConflictDetector, find_branch_conflict
from driftline.runner.store import RunStore

_RERUN_STEP = "Run `driftline diff` or `driftline eval` again, and review that run"


class Accepted(Result, frozen=True):
    """`accepted` has the ids of the cases with new baselines. `refused` maps other selected cases to the reason."""

    run: str
    accepted: tuple[str, ...]
    refused: dict[str, str]


def find_run_to_review(run_store: RunStore, suite_name: str | None, run: str | None) -> RunRecord:
    """Return the header of `run`, or if it is None, of the last run of `suite_name` that has a verdict."""
    if run:
        return run_store.find_run(run).header
    for entry in run_store.list_runs():
        if entry.header.suite.name == suite_name and entry.has_verdict:
            return entry.header
    raise InputError(
        f"{suite_name} has no run to review.", "Run `driftline diff` or `driftline eval` first, or give --run."
    )


class RunReview:
    def __init__(
        self, run_store: RunStore, run: RunRecord, redactor: Redactor, align_case: Callable[[Case], Case]
    ) -> None:
        self._run_store, self._run_id, self._redactor = run_store, run.id, redactor
        self._branch_conflict = find_branch_conflict(run.target, redactor)
        self._detector = BaselineConflictDetector(run_store, run, align_case)

    def _find_conflict(self, case: Case, trial_replies: list[tuple[TrialResult, Reply]]) -> str:
        return self._branch_conflict or self._detector.find_conflict(case, trial_replies)

    def _load_replies(self, case: Case) -> list[tuple[TrialResult, Reply]]:
        """Return each trial of `case` that has a reply, with that reply redacted by the suite's rules."""
        trials = [trial for trial in self._run_store.load_trials(self._run_id, case.id) if trial.reply]
        _, replies = self._redactor.redact_exchange(case.request, [trial.reply for trial in trials if trial.reply])
        return list(zip(trials, replies, strict=True))

    def mark_replies(
        self, suite: Suite, case_ids: Sequence[str], verdict: Literal["expected", "regression"], note: str, author: str
    ) -> Suite:
        """Return `suite` with `verdict` on the reply that the run's report shows for each of `case_ids`."""
        report = self._run_store.load_report(self._run_id)
        reported_ids = {result.id: result.reply_id for result in report.cases} if report else {}
        note, author = map(self._redactor.redact_text, (note, author))
        updated_cases, conflicts = [], {}
        for case in map(suite.get_case, case_ids):
            trial_replies = self._load_replies(case)
            if not (reply_ids := [compute_review_id(reply) for _, reply in trial_replies]):
                raise InputError(
                    f"The run {self._run_id} has no reply to the case {case.id}.", "Name another run with --run."
                )
            # A regression mark excuses no finding, so it is valid against any baseline.
            if conflict := self._find_conflict(case, trial_replies) if verdict == "expected" else self._branch_conflict:
                conflicts[case.id] = conflict
            reply_id = reported_ids[case.id] if reported_ids.get(case.id) in reply_ids else reply_ids[0]
            new_judgment = Judgment(reply_id, verdict, note, author, get_timestamp()[:19] + "Z")
            other_judgments = (judgment for judgment in case.judgments if judgment.reply != reply_id)
            updated_cases.append(replace(case, judgments=(*other_judgments, new_judgment)))
        if conflicts:
            causes = "; ".join(f"case {case_id}: {conflict}" for case_id, conflict in conflicts.items())
            raise InputError(f"Nothing was marked from the run {self._run_id}: {causes}.", f"{_RERUN_STEP}.")
        return suite.upsert_cases(*updated_cases)

    def accept_replies(self, suite: Suite, case_ids: Sequence[str], *, everything: bool) -> tuple[Suite, Accepted]:
        """Make the run's replies baselines. Without `case_ids` or `everything`, only those marked as expected."""
        updated_cases, refusals = [], {}
        for case in map(suite.get_case, case_ids) if case_ids else suite.cases:
            verdicts = {judgment.reply: judgment.verdict for judgment in case.judgments}
            trial_replies = self._load_replies(case)
            expected = [
                (trial, reply) for trial, reply in trial_replies if verdicts.get(compute_review_id(reply)) == "expected"
            ]
            if not (expected or case_ids or everything):
                continue
            selected = trial_replies if everything or not expected else expected
            if violation := find_baseline_violation(case, selected):
                refusals[case.id] = violation
                continue
            baselines = tuple(reply for _, reply in selected)[:MAX_BASELINES]
            if {compute_review_id(reply) for reply in baselines} <= {
                compute_review_id(reply) for reply in case.baselines
            }:
                continue
            if conflict := self._find_conflict(case, trial_replies):
                refusals[case.id] = f"{conflict}. {_RERUN_STEP}"
            else:
                updated_cases.append(case.replace_baselines(baselines))
        result = Accepted(self._run_id, tuple(case.id for case in updated_cases), refusals)
        return suite.upsert_cases(*updated_cases), result


def find_baseline_violation(case: Case, trial_replies: list[tuple[TrialResult, Reply]]) -> str:
    """Return why the replies in `trial_replies` cannot be baselines of `case`, or '' if they can."""
    verdicts = {judgment.reply: judgment.verdict for judgment in case.judgments}
    if case.probe:
        return "a probe has no baseline; mark a false hit as expected"
    for trial, reply in trial_replies:
        if verdicts.get(compute_review_id(reply)) == "regression":
            return "its reply is marked as a regression"
        if reply.interruption:
            return f"its task did not finish: {reply.interruption}"
        if exceeds_step_limit(reply.steps):
            return f"its task has more than {MAX_TASK_STEPS:,} steps"
        if reply.is_empty and compute_review_id(reply) not in verdicts:
            return "its reply is empty; mark it as expected first"
        for requirement in case.requirements:
            if violation := (trial.raw_requirement_results or {}).get(
                compute_requirement_key(requirement), find_violation(requirement, ReplyFeatures(reply))
            ):
                return f"its reply {violation}"
    return "" if trial_replies else "the run has no reply to it"
