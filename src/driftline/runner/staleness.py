"""Detect when the replies of a stored run no longer apply to the current suite or git checkout."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import product

import msgspec

from driftline.core.models.messages import Reply
from driftline.core.models.run import RunRecord, TargetIdentity
from driftline.core.models.suite import Case
from driftline.core.models.trial import TrialResult, build_run_case, compute_baseline_hash
from driftline.redaction import Redactor
from driftline.runner.provenance import get_git_branch, get_git_commit, is_in_git_history
from driftline.runner.store import RunStore

_BASELINE_CHANGED = "its baseline changed after the run started"
_BASELINE_UNKNOWN = "the case changed after the run, and the run does not record which baseline it had"


def find_branch_conflict(target: TargetIdentity, redactor: Redactor) -> str:
    """Return why the run of `target` belongs to another git branch, or '' if it does not.

    Branch names decide if both are known. Otherwise `target.git_commit` must be HEAD or an ancestor of it.
    """
    if target.git_branch and (branch := get_git_branch()):
        if target.git_branch in (branch, redactor.redact_text(branch)):
            return ""
        return f"the run was made on git branch {target.git_branch!r}, and this is {branch!r}"
    if target.git_commit and get_git_commit() and not is_in_git_history(target.git_commit):
        return f"the run was made at git commit {target.git_commit[:10]}, which is not in the history of HEAD"
    return ""


class BaselineConflictDetector:
    """Compares current baselines with those that a case had when `run` stored its replies.

    `align_case` returns a stored case as a run sees it, which is redacted even if the suite is not.
    """

    def __init__(self, run_store: RunStore, run: RunRecord, align_case: Callable[[Case], Case]) -> None:
        self._run_store, self._run, self._align_case = run_store, run, align_case

    def find_conflict(self, case: Case, trial_replies: Sequence[tuple[TrialResult, Reply]]) -> str:
        """Return why the replies in `trial_replies` must not replace `case.baselines`, or '' if they may."""
        reply_ids = {reply.compute_id() for _, reply in trial_replies}
        # Baselines that came from this run, as after an earlier `accept`, are not someone else's change.
        if case.probe or (case.baselines and all(baseline.compute_id() in reply_ids for baseline in case.baselines)):
            return ""
        if stored_hashes := {trial.baseline_hash for trial, _ in trial_replies}.difference([""]):
            is_unchanged = any(
                {compute_baseline_hash(variant)} == stored_hashes for variant in self._iter_variants(case)
            )
            return "" if is_unchanged else _BASELINE_CHANGED
        return "" if self._matches_grader_hash(case) else _BASELINE_UNKNOWN

    def _iter_variants(self, case: Case) -> Iterator[Case]:
        yield case
        yield self._align_case(case)

    def _matches_grader_hash(self, case: Case) -> bool:
        """Compare `case` with `RunCase.grader`, for trials that have no `baseline_hash`.

        That hash also covers the requirements, judgments and pin. Reviews append to the lists or toggle the pin, so
        each earlier state of those fields is tried.
        """
        return any(
            self._grader_hashes.get(case.id)
            == build_run_case(
                msgspec.structs.replace(
                    variant,
                    requirements=variant.requirements[:requirement_count],
                    judgments=variant.judgments[:judgment_count],
                    pinned=pinned,
                )
            ).grader
            for variant in self._iter_variants(case)
            for requirement_count, judgment_count, pinned in product(
                range(len(variant.requirements) + 1), range(len(variant.judgments) + 1), (False, True)
            )
        )

    @cached_property
    def _grader_hashes(self) -> dict[str, str]:
        """`RunCase.grader` by case id, in the run that got the replies. Empty if that run was pruned."""
        run: RunRecord | None = self._run
        while run and run.source == "regrade":
            # Only its notes name the run that a regrade copied.
            notes, regrade_id = " ".join(run.notes), run.id
            headers = (entry.header for entry in self._run_store.list_runs() if entry.has_verdict)
            run = next((header for header in headers if header.id != regrade_id and header.id in notes), None)
        return {case.id: case.grader for case in self._run_store.load_record(run.id).cases} if run else {}
