"""Build the job for a suite, with the grader for its kind."""

import dataclasses
import shlex
from functools import partial

from msgspec.structs import replace

from driftline.api.endpoints import resolve_target_settings
from driftline.api.suites import align_redaction, resolve_suite
from driftline.core.config.loader import ensure_config, get_project_path, resolve_project_path
from driftline.core.config.settings import Config
from driftline.core.io.files import PathLike
from driftline.core.models.gate_report import GateReport
from driftline.core.models.suite import Suite
from driftline.runner.job import RunJob, RunOptions
from driftline.suites.unit import apply_suite_identity
lazy from driftline.redteam.config.loader import resolve_config
lazy from driftline.redteam.grading.control_prompts import get_control_prompts
lazy from driftline.redteam.grading.grader import ProbeGrader
lazy from driftline.redteam.grading.hits import save_hits
lazy from driftline.redteam.grading.setup import is_retry_enabled, prepare_probe_grading


def get_suite_name(suite: Suite | PathLike) -> str | None:
    """Return the path of `suite` relative to the project directory, so that records hold no local path."""
    return None if isinstance(suite, Suite) else get_project_path(suite)


def load_job(suite: Suite | PathLike, config: Config | None, options: RunOptions | None = None) -> RunJob:
    config = ensure_config(config)
    return build_job(resolve_suite(suite, config), get_suite_name(suite), config, options or RunOptions())


def build_job(
    suite: Suite, name: str | None, config: Config, options: RunOptions, notes: tuple[str, ...] = ()
) -> RunJob:
    suite, config = align_redaction(suite, config)
    target = resolve_target_settings(config.target, options, is_red_team=suite.redteam is not None)
    config = replace(apply_suite_identity(suite, config, name), target=target)
    if suite.redteam is None:
        return RunJob(suite, name, config, options)
    config = resolve_config(config)
    system, prompt = options.system or config.redteam.system, options.prompt or config.redteam.prompt
    options = dataclasses.replace(options, system=system or None, prompt=prompt or None)
    suite_path = resolve_project_path(name) if name else "SUITE"
    suite, grading_config = prepare_probe_grading(
        suite,
        config,
        has_judge=bool(config.judge.id or options.judge),
        system=system,
        notes=notes,
        rerun_command=options.command or f"driftline eval {shlex.quote(suite_path)}",
    )
    create_grader, control_prompts = partial(ProbeGrader, grading_config), get_control_prompts(config.redteam.controls)
    return RunJob(suite, name, config, options, create_grader, config.redteam.tools, control_prompts)


def save_job_hits(job: RunJob, report: GateReport) -> GateReport:
    """Save the hits in `report` for later runs to retry, if `job` is a red-team job that retries. Return `report`."""
    if job.suite.redteam and is_retry_enabled(job.config):
        save_hits(job.config.redteam.hits, job.suite, report)
    return report
