"""Gate on existing replies, and mark or accept them."""

import os
from collections.abc import Callable, Sequence
from typing import Any, Literal

import msgspec

from driftline.api.jobs import build_job, get_suite_name, load_job, save_job_hits
from driftline.api.suites import align_redaction, build_suite, create_suite_redactor
from driftline.core.config.loader import ensure_config, resolve_project_path
from driftline.core.config.settings import Config
from driftline.core.errors import InputError
from driftline.core.io.files import PathLike
from driftline.core.io.sources import LogSource
from driftline.core.io.suite_file import update_suite
from driftline.core.models.gate_report import GateReport
from driftline.core.models.run import RunRecord
from driftline.core.models.suite import Case, Suite
from driftline.runner.job import RunJob, RunOptions
from driftline.runner.offline import grade_log, regrade_run
from driftline.runner.store import RunStore, open_run_store
from driftline.suites.unit import apply_suite_identity
lazy from driftline.api.runs import load_run, split_run_path
lazy from driftline.redteam.grading.imported_runs import load_imported_trials
lazy from driftline.runner.review import Accepted, RunReview, find_run_to_review

type JudgeFunction = Callable[..., Any]


def diff(
    suite: Suite | PathLike, candidate: LogSource, *, judge: JudgeFunction | None = None, config: Config | None = None
) -> GateReport:
    """Gate the replies in the log `candidate` against `suite`, and record the run."""
    job = load_job(suite, config, RunOptions(judge=judge))
    with open_run_store(job.config) as run_store:
        return save_job_hits(job, grade_log(job, candidate, run_store))


def check(
    baseline: LogSource, candidate: LogSource, *, judge: JudgeFunction | None = None, config: Config | None = None
) -> GateReport:
    """Gate the log `candidate` against the log `baseline`, with one case for each distinct baseline request."""
    config = ensure_config(config)
    build_result = build_suite(baseline, all_cases=True, config=config)
    config = apply_suite_identity(build_result.suite, config)
    with open_run_store(config) as run_store:
        return grade_log(
            RunJob(build_result.suite, None, config, RunOptions(judge=judge)), candidate, run_store, build_result.log
        )


def regrade(
    run: PathLike = "latest",
    suite: Suite | PathLike | None = None,
    *,
    judge: JudgeFunction | None = None,
    config: Config | None = None,
) -> GateReport:
    """Grade the replies of `run` again without calling the target.

    `run` is a stored run's id or a promptfoo red-team file. `suite` defaults to the suite file that `run` used.
    """
    config, options = ensure_config(config), RunOptions(judge=judge)
    record = load_run(run, config=config)
    with open_run_store(config) as run_store:
        if record.source == "promptfoo" and (path_and_series := split_run_path(os.fspath(run))):
            imported_suite, load_trials = load_imported_trials(path_and_series[0], record, config)
            return regrade_run(
                record, load_trials, build_job(imported_suite, record.suite.name, config, options), run_store
            )
        if not run_store.load_error_flags(record.id):
            raise InputError(
                f"The ledger has no replies of the run {record.id}.",
                "Give promptfoo's result file." if record.source == "promptfoo" else "Regrade where the run was made.",
            )
        if not (source := suite or (record.suite.name and resolve_project_path(record.suite.name))):
            raise InputError(f"The run {record.id} has no suite file on record.", "Name one with --suite.")
        job = load_job(source, config, options)
        return regrade_run(record, lambda _, case: run_store.load_trials(record.id, case.id), job, run_store)


def _create_review(run_store: RunStore, run: RunRecord, suite: Suite, config: Config) -> RunReview:
    def align_case(case: Case) -> Case:
        return align_redaction(msgspec.structs.replace(suite, cases=(case,)), config)[0].cases[0]

    return RunReview(run_store, run, create_suite_redactor(suite, config), align_case)


def mark(
    path: PathLike,
    case_ids: Sequence[str],
    verdict: Literal["expected", "regression"],
    *,
    note: str = "",
    author: str = "",
    run: str | None = None,
    config: Config | None = None,
) -> Suite:
    """Record `verdict` for the replies to `case_ids` in `run`, by default the latest run of the suite at `path`.

    The verdict applies to those exact replies only.
    Raises `InputError` for a run of another git branch, and for `expected` if a baseline changed after the run.
    """
    config = ensure_config(config)
    with open_run_store(config, create=False) as run_store:
        record = find_run_to_review(run_store, get_suite_name(path), run)
        return update_suite(
            path,
            lambda suite: _create_review(run_store, record, suite, config).mark_replies(
                suite, case_ids, verdict, note, author
            ),
        )


def accept(
    path: PathLike,
    case_ids: Sequence[str] = (),
    *,
    everything: bool = False,
    run: str | None = None,
    config: Config | None = None,
) -> Accepted:
    """Store replies of `run` as baselines: those to `case_ids`, all if `everything`, else those marked as expected.

    A case is `refused` if its baseline changed after the run, or if the run was made on another git branch.
    """
    config, results = ensure_config(config), []
    with open_run_store(config, create=False) as run_store:
        record = find_run_to_review(run_store, get_suite_name(path), run)

        def update_baselines(suite: Suite) -> Suite:
            updated_suite, result = _create_review(run_store, record, suite, config).accept_replies(
                suite, case_ids, everything=everything
            )
            results.append(result)
            return updated_suite

        update_suite(path, update_baselines)
    return results[0]
