"""The interfaces between a run session and its grader, which are in packages that do not import each other."""

from collections.abc import Iterable
from typing import Protocol, runtime_checkable

lazy from driftline.core.config.settings import Config
lazy from driftline.core.models.findings import Finding, Status
lazy from driftline.core.models.gate_report import GateReport
lazy from driftline.core.models.messages import Reply
lazy from driftline.core.models.run import Grade, RunRecord
lazy from driftline.core.models.suite import Case, Suite
lazy from driftline.core.models.trial import TrialResult


class GradingContext(Protocol):
    """What a grader can read of the run that it grades."""

    suite: Suite
    header: RunRecord
    config: Config

    def load_trials(self, case: Case) -> list[TrialResult]:
        """Return the stored trials of `case`, ordered by repeat."""

    def get_statuses(self, case: Case) -> tuple[Status, ...]:
        """Return the last assessed status of each trial of `case` that has a reply."""

    def assess_trial(self, case: Case, trial: TrialResult) -> tuple[Finding, ...]:
        """Return the findings of the checks on the reply of `trial` alone."""


class Grader(Protocol):
    """Decides which trials of one run the judge grades, and what it is asked.

    If `uses_judge` is false, the judge is neither opened nor recorded. `rubric` goes into the run's grader identity,
    and is empty unless one rubric applies to all cases. A grader may also be a `RawReplyGrader` and a `RunAuditor`.
    """

    uses_judge: bool
    rubric: str

    def select_trials(self, case: Case) -> Iterable[TrialResult]:
        """Return the stored trials of `case` that have a reply and still need a grade from the judge."""

    async def grade_trial(self, case: Case, trial: TrialResult, reply: Reply) -> Grade:
        """Return the judge's grade of `reply`, which is the raw or redacted reply of `trial`."""

    def is_grade_current(self, case: Case, grade: Grade) -> bool:
        """Return whether `grade` was produced under the settings that now apply to `case`."""

    def reset_grade(self, case: Case, trial: TrialResult) -> TrialResult:
        """Return `trial`, which is cached, copied from another run or stale, prepared for grading in this run."""


@runtime_checkable
class RawReplyGrader(Protocol):
    """A grader that must see replies before redaction. A live reply that it leaves ungraded is judged on arrival."""

    def screen_reply(self, case: Case, trial: TrialResult, raw_reply: Reply) -> TrialResult:
        """Return `trial`, with a grade if `raw_reply` can be graded without the judge."""

    def can_replay(self, case: Case, trial: TrialResult) -> bool:
        """Return whether the cached `trial` can be graded although its raw reply is no longer available."""


@runtime_checkable
class RunAuditor(Protocol):
    """A grader that also tests its judge and adds run-level evidence to the record and the report."""

    async def run_controls(self) -> None:
        """Send control questions to the judge. Called after each pass over the selected trials."""

    def is_known_failure(self, case: Case) -> bool:
        """Return whether a failure of `case` was acknowledged, so that `--fail-on new` ignores it."""

    def finalize_results(self, record: RunRecord, report: GateReport) -> tuple[RunRecord, GateReport]:
        """Return `record` and `report` as they are to be stored."""
