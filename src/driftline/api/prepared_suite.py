"""A suite that is loaded before its cases are selected, as test runners require."""

import dataclasses
from collections.abc import Set

from driftline.api.evaluation import run_job
from driftline.api.jobs import build_job, get_suite_name
from driftline.api.suites import align_redaction, resolve_suite
from driftline.core.config.settings import Config
from driftline.core.execution.coroutines import run_sync
from driftline.core.io.files import PathLike
from driftline.core.models.gate_report import GateReport
from driftline.runner.job import RunOptions


class PreparedSuite:
    """The suite at `path`, with its redacted `cases` and the effective `config` for running them."""

    def __init__(self, path: PathLike, config: Config) -> None:
        suite, config = align_redaction(resolve_suite(path, config), config)
        self._job = build_job(suite, get_suite_name(path), config, RunOptions())
        # The job's suite adds earlier hits and omits the probes that no grader supports.
        self.cases, self.config = suite.upsert_cases(*self._job.suite.cases).cases, self._job.config

    def run_cases(self, case_ids: Set[str] = frozenset()) -> GateReport | None:
        """Evaluate `case_ids`, or every case if it is empty. Return None if none of `case_ids` can be graded."""
        gradable_ids = tuple(case.id for case in self._job.suite.cases if case.id in case_ids)
        if case_ids and not gradable_ids:
            return None
        options = dataclasses.replace(self._job.options, cases=gradable_ids)
        return run_sync(run_job(self._job._replace(options=options)))
