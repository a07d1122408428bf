"""The state of one run, whatever the source of its replies: its trials, their assessments and their grades."""

import time
from collections.abc import Iterable

from msgspec.structs import replace

from driftline.checks.assessment import (
    Assessment,
    Candidate,
    assess_cases,
    compute_requirement_key,
    evaluate_requirements,
)
from driftline.checks.gate import assess_in_parallel
from driftline.checks.owners import assign_owners
from driftline.checks.pipeline import CheckPipeline
from driftline.core.execution import progress
from driftline.core.models.findings import Finding, Status
from driftline.core.models.messages import Reply
from driftline.core.models.run import RunRecord
from driftline.core.models.suite import Case
from driftline.core.models.trial import TrialResult
from driftline.core.protocols import RawReplyGrader, RunAuditor
from driftline.redaction import get_redactor
from driftline.runner.job import RunJob
from driftline.runner.store import RunStore
from driftline.runner.trial_store import TrialStore
lazy from driftline.core.execution.coroutines import run_concurrently
lazy from driftline.providers.judges import Judge

_MAX_REASON_CHARACTERS = 2000


class RunSession:
    """Stores and assesses the trials of `job.suite`, and is the `GradingContext` of the job's grader.

    `missing_reasons` says by case id why a case has no trial. `stop_reason` is set if the run was aborted.
    """

    def __init__(self, job: RunJob, header: RunRecord, run_store: RunStore, judge: Judge | None) -> None:
        self.suite, self.config, self.header, self.run_store = job.suite, job.config, header, run_store
        self.cases = assign_owners(job.suite.cases, job.config.owners)
        self.redactor = get_redactor(job.config.redact)
        # A regrade copies older replies, which must not be attributed to the current baselines.
        self.trial_store = TrialStore(run_store, header.id, () if header.source == "regrade" else self.cases)
        self.assessments: dict[str, Assessment] = {}
        self.missing_reasons: dict[str, str] = {}
        self.stop_reason: str | None = None
        self.start_time = time.monotonic()
        self.pipeline = (
            CheckPipeline(self.cases)
            if job.suite.redteam
            else CheckPipeline(self.cases, job.config.checks, job.config.tools)
        )
        self.grader = job.create_grader(self, judge)
        self.judge = judge if self.grader.uses_judge else None
        self.auditor = self.grader if isinstance(self.grader, RunAuditor) else None
        self._raw_grader = self.grader if isinstance(self.grader, RawReplyGrader) else None

    def load_trials(self, case: Case) -> list[TrialResult]:
        return self.trial_store.load_trials(case.id)

    def save_trial(self, trial: TrialResult) -> None:
        self.trial_store.save_trials((trial,))

    def evaluate_raw_reply(self, case: Case, trial: TrialResult, raw_reply: Reply) -> TrialResult:
        """Return `trial` with the results of `case.requirements` on `raw_reply`, if redaction changed it."""
        if trial.reply is None or raw_reply == trial.reply:
            return trial
        results = evaluate_requirements(case, trial.reply, raw_reply, self.redactor.redact_text, trial.resolved)
        return replace(trial, raw_requirement_results=results)

    def screen_reply(self, case: Case, trial: TrialResult, raw_reply: Reply) -> TrialResult:
        """Return `trial` with any grade that needs `raw_reply` and no judge."""
        return self._raw_grader.screen_reply(case, trial, raw_reply) if self._raw_grader else trial

    async def receive_trial(self, case: Case, trial: TrialResult, raw_reply: Reply | None) -> TrialResult:
        """Store a live `trial`, and return it with any grade that needs `raw_reply`, which is never stored."""
        trial = self.screen_reply(case, trial, raw_reply) if raw_reply else trial
        self.save_trial(trial)
        if raw_reply and self._raw_grader and self.judge and trial.grade is None:
            return await self._judge_trial(case, trial, raw_reply)
        return trial

    def can_replay(self, case: Case, trial: TrialResult) -> bool:
        """Return whether the cached `trial` is usable: if it was redacted, every check must have seen it raw."""
        results = trial.raw_requirement_results
        if results is not None and not results.keys() >= set(map(compute_requirement_key, case.requirements)):
            return False
        return self._raw_grader is None or self._raw_grader.can_replay(case, trial)

    def assess_cases(self, cases: Iterable[Case]) -> None:
        """Run the checks on the stored replies of `cases`, and update `assessments`."""
        work = ((case, candidates) for case in cases if (candidates := self._load_candidates(case)))
        for case_id, assessment in assess_in_parallel(work, self.pipeline):
            self.assessments[case_id] = assessment
            progress.report_progress(lambda: f"{len(self.assessments):,} of {len(self.cases):,} cases checked")

    def _load_candidates(self, case: Case) -> list[Candidate]:
        """Return a candidate for each trial of `case` that has a reply. Stale grades are reset in the store."""
        return [_build_candidate(self._refresh_grade(case, trial)) for trial in self.load_trials(case) if trial.reply]

    def _refresh_grade(self, case: Case, trial: TrialResult) -> TrialResult:
        if trial.grade and not self.grader.is_grade_current(case, trial.grade):
            self.save_trial(trial := self.grader.reset_grade(case, trial))
        return trial

    def get_statuses(self, case: Case) -> tuple[Status, ...]:
        return self.assessments[case.id].statuses if case.id in self.assessments else ()

    def assess_trial(self, case: Case, trial: TrialResult) -> tuple[Finding, ...]:
        assessment = self.assessments[case.id]
        if assessment.reply_count > 1:  # A case's findings describe only its worst reply.
            (assessment,) = assess_cases([(case, [_build_candidate(trial)])], self.pipeline)
        return assessment.findings

    def discard_grader_errors(self) -> None:
        for case in self.cases:
            trials = [trial for trial in self.load_trials(case) if trial.grade and trial.grade.passed is None]
            self.trial_store.save_trials(replace(trial, grade=None) for trial in trials)

    async def judge_trials(self) -> None:
        """Have the judge, which must be open, grade the trials that the grader selects. Assess their cases again."""
        if self.judge is None:
            return
        judged_cases = {}

        async def judge_selected_trial(selection: tuple[Case, TrialResult]) -> None:
            case, trial = selection
            await self._judge_trial(case, trial, trial.reply or Reply())
            judged_cases[case.id] = case
            progress.report_progress(lambda: f"{len(judged_cases):,} cases judged")

        selections = ((case, trial) for case in self.cases for trial in self.grader.select_trials(case))
        try:
            await run_concurrently(selections, judge_selected_trial, self.config.run.workers)
            if self.auditor:
                await self.auditor.run_controls()
        finally:
            self.assess_cases(judged_cases.values())

    async def _judge_trial(self, case: Case, trial: TrialResult, reply: Reply) -> TrialResult:
        grade = await self.grader.grade_trial(case, trial, reply)
        reason = self.redactor.redact_text(grade.reason)[:_MAX_REASON_CHARACTERS]
        self.save_trial(trial := replace(trial, grade=replace(grade, reason=reason)))
        return trial


def _build_candidate(trial: TrialResult) -> Candidate:
    return Candidate(trial.reply or Reply(), trial.raw_requirement_results, trial.grade, trial.resolved)
