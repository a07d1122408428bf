"""Run a suite against a live target."""

from msgspec.structs import replace

from driftline.api.endpoints import override_target
from driftline.api.jobs import load_job, save_job_hits
from driftline.api.suites import align_redaction
from driftline.core.config.settings import Config
from driftline.core.errors import InputError
from driftline.core.execution.coroutines import run_sync
from driftline.core.io.files import PathLike
from driftline.core.io.suite_file import update_suite
from driftline.core.models.gate_report import GateReport
from driftline.core.models.results import KeepReason, Recorded
from driftline.core.models.suite import MAX_BASELINES, Suite
from driftline.runner.engine import DryRun, RunEngine
from driftline.runner.job import RunJob, RunOptions
from driftline.runner.recording import describe_findings, replace_baselines
from driftline.runner.store import open_run_store


async def run_job(job: RunJob) -> GateReport:
    with open_run_store(job.config) as run_store:
        return save_job_hits(job, await RunEngine(job, run_store).execute_run())


def plan_job(job: RunJob) -> DryRun:
    with open_run_store(job.config, create=False) as run_store:
        return RunEngine(job, run_store).plan_calls()


async def evaluate_async(
    suite: Suite | PathLike,
    target: str | None = None,
    options: RunOptions | None = None,
    *,
    config: Config | None = None,
) -> GateReport:
    """Run `evaluate` on the current event loop."""
    return await run_job(load_job(suite, override_target(config, target), options))


def evaluate(
    suite: Suite | PathLike,
    target: str | None = None,
    options: RunOptions | None = None,
    *,
    config: Config | None = None,
) -> GateReport:
    """Call the target for each case, gate on its replies, and record the run."""
    return run_sync(evaluate_async(suite, target, options, config=config))


def dry_run(
    suite: Suite | PathLike,
    target: str | None = None,
    options: RunOptions | None = None,
    *,
    config: Config | None = None,
) -> DryRun:
    """Return the calls that `evaluate` would make, with their reasons. Nothing is called or written."""
    return plan_job(load_job(suite, override_target(config, target), options))


def record_baseline(
    path: PathLike,
    samples: int,
    target: str | None = None,
    options: RunOptions | None = None,
    *,
    allow_findings: bool = False,
    config: Config | None = None,
) -> Recorded:
    """Replace each case's baselines with `samples` fresh replies from the target.

    Without `allow_findings`, a case keeps its baselines if a reply is a regression, a suspect or part of a shift.
    It always keeps them if they changed during the run, or if a reply fails a requirement or is marked as a regression.
    """
    if not 1 <= samples <= MAX_BASELINES:
        raise InputError(f"`samples` must be 1 to {MAX_BASELINES}; got {samples}.", "Three are usually enough.")
    job = load_job(path, override_target(config, target), options)
    if job.suite.redteam:
        raise InputError(f"{path} is a red-team suite, and probes have no baselines.", "Drop --record-baseline.")
    settings = replace(job.config, run=replace(job.config.run, repeat=samples, cache=False))

    async def record_replies() -> Recorded:
        with open_run_store(settings) as run_store:
            engine = RunEngine(job._replace(config=settings), run_store, "baseline")
            report = await engine.execute_run()
            findings = {} if allow_findings else describe_findings(report)
            fresh_replies, session = engine.collect_fresh_replies(), engine.session
            reasons: dict[str, KeepReason] = {}

            def update_baselines(stored_suite: Suite) -> Suite:
                nonlocal reasons
                suite, reasons = replace_baselines(
                    align_redaction(stored_suite, settings)[0], session, fresh_replies, findings
                )
                return suite

            update_suite(path, update_baselines)
        return Recorded(
            session.header.id, len(session.cases) - len(reasons), tuple(reasons), session.stop_reason, reasons
        )

    return run_sync(record_replies())
