"""The `redteam run` command."""

import dataclasses
import shlex
from pathlib import Path
from typing import Any

import click

from driftline import api
from driftline.core.config.settings import ResolvedConfig
from driftline.core.errors import InputError
from driftline.frontends.cli.gate_output import GateOutput, add_gate_options
from driftline.frontends.cli.options import no_redact_option, parallel_options
from driftline.frontends.cli.output import print_result
from driftline.frontends.cli.redteam_options import apply_suite_options, redteam_config_option, suite_options
from driftline.frontends.cli.report_files import invalidate_series_reports
from driftline.frontends.cli.target_options import target_options
from driftline.reporting.terminal.buffer import escape_control_characters
from driftline.reporting.terminal.generate import render_generation
from driftline.reporting.terminal.run import render_dry_run

# The options that select the target and the grader, by parameter name. A report's rerun command repeats them.
_REPRODUCED_FLAGS = frozendict(
    config_path="-c",
    suite="--suite",
    target="--target",
    system="--system",
    prompt="--prompt",
    judge="--judge",
    skip="--skip",
)


def _build_reproduce_command() -> str:
    params, parts = click.get_current_context().params, ["driftline", "redteam", "run"]
    for name, flag in _REPRODUCED_FLAGS.items():
        for value in params[name] if isinstance(params[name], tuple) else filter(None, [params[name]]):
            parts += [flag, value]
    return shlex.join(parts)


@click.command("run")
@suite_options
@click.option("--fresh", is_flag=True, help="Run newly generated probes, apart from the pinned suite and its trend.")
@click.option("--series", metavar="NAME", help="Of a config with several targets or prompts, run only this pair.")
@redteam_config_option
@no_redact_option
@parallel_options
@target_options
@add_gate_options
def run_command(
    fresh: bool, dry_run: bool, config: ResolvedConfig, options: api.RunOptions, output: GateOutput, **kwargs: Any
) -> None:
    """Send the pinned probes to the target, and audit the result. The suite is generated only if there is none.

    Any hit fails the gate; with `--fail-on new`, only a hit that `redteam acknowledge` has not made known.
    """
    config = apply_suite_options(config, kwargs)
    if click.get_current_context().params["target"] and config.series:
        raise InputError("The config has several targets or prompts.", "Pick one with --series, not --target.")
    if (dry_run or options.resume or options.rerun) and (fresh or not Path(config.redteam.suite).exists()):
        raise InputError(
            "--dry-run, --resume and --rerun need a suite that exists, and exclude --fresh.",
            "Name one with --suite. `redteam plan` counts the calls.",
        )
    invalidate_series_reports(output.report_paths, 0 if dry_run or kwargs["series"] else len(config.series))
    output.validate_paths(config.redteam.suite, config.redteam.hits, config.path)

    def print_generation(generated: api.Generated, path: str) -> None:
        click.echo(f"{render_generation(generated)}\nWrote {escape_control_characters(path)}.\n", err=True)

    options = dataclasses.replace(options, series=kwargs["series"], command=_build_reproduce_command())
    if dry_run:
        for plan in api.plan_redteam_calls(config, options):
            print_result(plan, output.as_json, render_dry_run)
    else:
        output.emit_reports(api.redteam_run(config, options, fresh=fresh, on_generated=print_generation), config)
