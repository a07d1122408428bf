"""The `eval` command."""

import click

from driftline import api
from driftline.core.config.settings import Config
from driftline.core.errors import InputError
from driftline.core.models.suite import MAX_BASELINES
from driftline.frontends.cli.gate_output import GateOutput, add_gate_options
from driftline.frontends.cli.options import override_settings, processing_options, suite_argument
from driftline.frontends.cli.output import print_result
from driftline.frontends.cli.parameter_types import create_integer_type
from driftline.frontends.cli.target_options import create_limit_option, target_options
from driftline.reporting.terminal.run import render_baseline_result, render_dry_run


@click.command("eval")
@suite_argument
@click.option(
    "--record-baseline",
    type=create_integer_type(1, MAX_BASELINES),
    metavar="N",
    help="Give each case N fresh baselines, and do not gate.",
)
@click.option(
    "--allow-findings",
    is_flag=True,
    help="With --record-baseline: also record replies that are regressions, suspects or part of a shift.",
)
@processing_options
@target_options
@create_limit_option("max-resamples", create_integer_type(0), "N", "The most extra calls for settling suspects.")
@create_limit_option("max-steps", create_integer_type(1), "N", "The most model calls in one task.")
@add_gate_options
def eval_command(
    suite: str,
    record_baseline: int | None,
    allow_findings: bool,
    dry_run: bool,
    config: Config,
    options: api.RunOptions,
    output: GateOutput,
) -> None:
    """Send each case of SUITE to a target, then gate on its replies. Tool calls are compared, never executed."""
    if allow_findings and not record_baseline:
        raise InputError("--allow-findings applies only to --record-baseline.", "Add --record-baseline N, or drop it.")
    if dry_run:
        if record_baseline:
            config = override_settings(
                config, run=override_settings(config.run, repeat=record_baseline, cache=False, max_resamples=0)
            )
        print_result(api.dry_run(suite, None, options, config=config), output.as_json, render_dry_run)
    elif record_baseline:
        result = api.record_baseline(
            suite, record_baseline, None, options, allow_findings=allow_findings, config=config
        )
        print_result(result, output.as_json, lambda _: render_baseline_result(result, record_baseline))
        raise click.exceptions.Exit(result.exit_code)
    else:
        output.validate_paths(suite)
        output.emit_reports([api.evaluate(suite, None, options, config=config)], config)
