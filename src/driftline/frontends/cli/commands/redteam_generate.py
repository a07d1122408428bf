"""The `redteam generate` command."""

from typing import Any

import click

from driftline import api
from driftline.core.config.settings import ResolvedConfig
from driftline.frontends.cli.options import json_option, no_redact_option
from driftline.frontends.cli.output import print_output, print_result
from driftline.frontends.cli.redteam_options import apply_suite_options, redteam_config_option, suite_options
from driftline.reporting.terminal.generate import render_generation


@click.command("generate")
@suite_options
@click.option("--force", is_flag=True, help="Replace the suite if it exists.")
@json_option
@redteam_config_option
@no_redact_option
def generate_command(force: bool, as_json: bool, config: ResolvedConfig, **kwargs: Any) -> None:
    """Write the probes once, into a suite for git. The target is not called."""
    config = apply_suite_options(config, kwargs)
    generated = api.redteam_generate(config, force=force)
    summary = {"path": config.redteam.suite, "cases": len(generated.suite.cases), "generation": generated.suite.redteam}
    print_result(
        summary | {"calls": generated.calls, "warnings": generated.warnings},
        as_json,
        lambda _: render_generation(generated),
    )
    if not as_json:
        print_output(f"Wrote {config.redteam.suite}. Commit it, then run `driftline redteam run`.")
