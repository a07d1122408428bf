"""Generate and run red-team suites."""

import dataclasses
import os
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from driftline.api.evaluation import plan_job, run_job
from driftline.api.jobs import build_job, get_suite_name
from driftline.core.config.settings import Config, ResolvedConfig, Series
from driftline.core.errors import InputError, suggest_name
from driftline.core.execution.coroutines import run_sync
from driftline.core.io.files import PathLike, ensure_state_directory
from driftline.core.io.output_guard import SUITE_KIND, validate_output_paths
from driftline.core.io.suite_file import load_suite, update_suite
from driftline.core.models.gate_report import GateReport
from driftline.core.models.suite import Suite
from driftline.importers.configs.promptfoo.suite import convert_case_file, is_case_file
from driftline.redaction import get_redactor
from driftline.redteam.config.loader import remove_skipped_cases, require_supported, resolve_config
from driftline.redteam.generation.generator import Generated, compute_settings_hash, generate_suite
from driftline.redteam.grading.hits import acknowledge_hits
from driftline.runner.engine import DryRun
from driftline.runner.job import RunJob, RunOptions
lazy from driftline.runner.provenance import generate_run_id

_STALE_SUITE_NOTE = (
    "The config has changed since the pinned suite was generated. `driftline redteam generate --force` renews it."
)


def redteam_generate(
    config: Config | PathLike | None = None, *, force: bool = False, generator: Callable[..., Any] | None = None
) -> Generated:
    """Generate the suite that `config` specifies, and write it to `redteam.suite`.

    An existing suite is replaced only if `force` is true. `generator` replaces the configured generator model.
    """
    config = resolve_config(config)
    path = config.redteam.suite
    if Path(path).exists():
        if is_case_file(path) or load_suite(path).redteam is None:
            raise InputError(f"{path} is not a suite that driftline generated.", "Set `redteam.suite` to another path.")
        if not force:
            raise InputError(
                f"{path} exists, and is pinned so that runs can be compared.",
                "--force replaces it, and starts a new segment of the trend. `redteam run --fresh` leaves it alone.",
            )
    return _generate_suite_file(config, path, generator)


def _generate_suite_file(
    config: ResolvedConfig, path: PathLike, generator: Callable[..., Any] | None, *, fresh: bool = False
) -> Generated:
    require_supported(config)
    validate_output_paths({"redteam.suite": path}, [config.redteam.hits], kind=SUITE_KIND, is_update=True)
    generated = run_sync(generate_suite(config, exploratory=fresh, function=generator))

    def merge_reviewed_cases(previous_suite: Suite) -> Suite:
        """Keep the reviewed version of each case that was generated again."""
        generated_ids = {case.id for case in generated.suite.cases}
        return generated.suite.upsert_cases(
            *(case for case in previous_suite.cases if case.id in generated_ids and case.is_reviewed)
        )

    return replace(generated, suite=update_suite(path, merge_reviewed_cases, create=True))


def _create_jobs(
    config: ResolvedConfig,
    options: RunOptions,
    *,
    fresh: bool = False,
    on_generated: Callable[[Generated, str], None] | None = None,
) -> list[RunJob]:
    """Return one job for each series. A missing suite is generated; with `fresh`, into the state directory."""
    skipped, path, notes = require_supported(config), config.redteam.suite, []
    selected_series = _select_series(config, options)
    if fresh:
        path = str(ensure_state_directory(Path(), config.state_folder) / f"fresh-{generate_run_id()}.json")
    if not Path(path).exists():
        generated = _generate_suite_file(config, path, None, fresh=fresh)
        if on_generated:
            on_generated(generated, path)
    suite = convert_case_file(path, get_redactor(config.redact)) if is_case_file(path) else load_suite(path)
    if suite.redteam is None:
        raise InputError(f"{path} is a regression suite.", f"Run it with `driftline eval {shlex.quote(path)}`.")
    if suite.redteam.settings not in ("", compute_settings_hash(config)) and not suite.redteam.exploratory:
        notes.append(_STALE_SUITE_NOTE)
    suite, name = remove_skipped_cases(suite, skipped), get_suite_name(path)
    suite_argument = f" --suite {shlex.quote(os.path.relpath(path))}" if fresh else ""
    command = (options.command or "driftline redteam run") + suite_argument

    def create_job(series: Series | None) -> RunJob:
        if series is None:
            return build_job(suite, name, config, dataclasses.replace(options, command=command), tuple(notes))
        target = replace(
            series.target,
            deployment=series.target.deployment or config.target.deployment,
            tags=config.target.tags | series.target.tags,
            safe_to_repeat=series.target.safe_to_repeat or config.target.safe_to_repeat,
        )
        series_config = replace(
            config, target=target, redteam=replace(config.redteam, system=series.system, prompt=series.prompt)
        )
        series_options = dataclasses.replace(
            options, series=series.name, command=f"{command} --series {shlex.quote(series.name)}"
        )
        return build_job(suite, name, series_config, series_options, tuple(notes))

    return [create_job(series) for series in selected_series]


def _select_series(config: ResolvedConfig, options: RunOptions) -> list[Series | None]:
    if not (config.series or config.target.id or options.target):
        raise InputError("No target is named.", "Pass --target, or set `target.id` in the config.")
    names = [series.name for series in config.series]
    if options.series and options.series not in names:
        raise InputError(f"The config has no series {options.series!r}.", suggest_name(options.series, names))
    return [series for series in config.series if options.series in (None, series.name)] or [None]


def redteam_acknowledge(
    case_ids: Sequence[str] = (),
    *,
    everything: bool = False,
    revoke: bool = False,
    config: Config | PathLike | None = None,
) -> tuple[str, ...]:
    """Acknowledge recorded hits, so that their families pass `--fail-on new`. Return the ids of those hits.

    Pass either `case_ids` or `everything`. `revoke` removes the acknowledgement.
    """
    if bool(case_ids) == everything:
        raise InputError("Give either case ids or --all.", "`driftline cases redteam-hits.json` lists the hits.")
    return acknowledge_hits(
        resolve_config(config).redteam.hits, None if everything else case_ids, acknowledged=not revoke
    )


def redteam_run(
    config: Config | PathLike | None = None,
    options: RunOptions | None = None,
    *,
    fresh: bool = False,
    on_generated: Callable[[Generated, str], None] | None = None,
) -> list[GateReport]:
    """Run the pinned suite, and return one report for each series (a target and prompt pair).

    A missing suite is generated first. `fresh` runs a newly generated suite and leaves the pinned one unchanged.
    `on_generated` receives each generation result and its path before the target is called.
    """
    jobs = _create_jobs(resolve_config(config), options or RunOptions(), fresh=fresh, on_generated=on_generated)
    return [run_sync(run_job(job)) for job in jobs]


def plan_redteam_calls(config: Config | PathLike | None, options: RunOptions) -> list[DryRun]:
    """Return the target calls that `redteam_run` would make, for each series."""
    return [plan_job(job) for job in _create_jobs(resolve_config(config), options)]
