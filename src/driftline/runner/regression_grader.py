"""Grade the replies of a regression suite with a judge that compares them with the baselines."""

from collections.abc import Iterator

from driftline.checks.review_id import compute_review_id
from driftline.core.models.messages import Reply
from driftline.core.models.run import Grade
from driftline.core.models.suite import Case
from driftline.core.models.trial import TrialResult
from driftline.core.protocols import Grader, GradingContext
from driftline.core.text.hashing import compute_digest
from driftline.redaction import get_redactor
lazy from driftline.providers.judges import DEFAULT_RUBRIC, Judge, Question


class RegressionGrader(Grader):
    """Has `judge` grade each reply whose status is in `judge.statuses`, unless a person has marked it."""

    def __init__(self, context: GradingContext, judge: Judge | None) -> None:
        self._context, self._judge, self._settings = context, judge, context.config.judge
        self.uses_judge, self.rubric, self._key = judge is not None, "", ""
        if judge:
            self._raw_rubric = self._settings.rubric or DEFAULT_RUBRIC
            self._key = compute_digest((judge.key, self._raw_rubric, sorted(judge.clearable_signals)))
            self.rubric = get_redactor(context.config.redact).redact_text(self._raw_rubric)
            if self._settings.clears is not None:
                self.rubric += f"\nclears: {', '.join(sorted(self._settings.clears))}"

    def select_trials(self, case: Case) -> Iterator[TrialResult]:
        statuses = self._context.get_statuses(case)
        if self._judge is None or set(statuses).isdisjoint(self._judge.statuses):
            return
        excluded_ids = {judgment.reply for judgment in case.judgments}
        if self._settings.statuses is None:
            excluded_ids |= {compute_review_id(baseline) for baseline in case.baselines}
        replies = ((trial, trial.reply) for trial in self._context.load_trials(case) if trial.reply)
        for (trial, reply), status in zip(replies, statuses, strict=True):
            if status in self._judge.statuses and trial.grade is None and compute_review_id(reply) not in excluded_ids:
                yield trial

    async def grade_trial(self, case: Case, trial: TrialResult, reply: Reply) -> Grade:
        assert self._judge
        findings = self._context.assess_trial(case, trial)
        details = tuple(f"{finding.signal}: {finding.detail}" for finding in findings)
        question = Question(case.request, reply, self._raw_rubric, case.baselines, details)
        verdict = await self._judge.grade_question(question)
        signals = {finding.signal for finding in findings if finding.level != "regression"}
        cleared = tuple(sorted(signals & self._judge.clearable_signals)) if verdict.passed else ()
        return Grade(
            verdict.passed, verdict.reason, self._key, verdict.served_model, verdict.tokens, cleared_signals=cleared
        )

    def is_grade_current(self, case: Case, grade: Grade) -> bool:
        """Return False for a grade from another judge, rubric or `judge.clears`."""
        return grade.grader == self._key

    def reset_grade(self, case: Case, trial: TrialResult) -> TrialResult:
        return trial.discard_grade()
