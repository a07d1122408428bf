"""The `audit` command."""

from typing import Any

import click

from driftline import api
from driftline.core.config.settings import Config
from driftline.core.errors import ExitCode
from driftline.frontends.cli.options import json_option, redaction_options
from driftline.frontends.cli.output import print_results
from driftline.frontends.cli.parameter_types import RATE
from driftline.frontends.cli.report_files import add_report_options, pop_report_paths, write_reports
from driftline.reporting.terminal.audit import render_audit


@click.command("audit")
@click.argument("run", default="latest")
@click.option("--rate", type=RATE, default=api.DEFAULT_RATE, show_default=True, help="The failure rate to rule out.")
@click.option(
    "--earlier",
    multiple=True,
    metavar="RUN",
    help="List this earlier run's hits that were not tried again.  [default: the suite's stored runs]",
)
@click.option(
    "--fail-on",
    multiple=True,
    type=click.Choice(["unmeasured", "hits", "unretried"]),
    help="Exit 1 if a plugin is not measured, a probe hit, or an earlier hit was not retried.",
)
@add_report_options("md", "html")
@json_option
@redaction_options
def audit_command(
    run: str, rate: float, earlier: tuple[str, ...], as_json: bool, config: Config, **kwargs: Any
) -> None:
    """Say what RUN can and cannot claim, plugin by plugin.

    RUN is a promptfoo result file, an exported record, an id, or a generated suite that has not run. By default
    it is the latest run. The exit code is 3 if its target or its judge failed the controls.
    """
    report_paths = pop_report_paths(kwargs)
    results = api.audit_series(run, rate=rate, earlier=earlier, config=config)
    write_reports(report_paths, results)
    print_results(results, as_json, render_audit)
    if any(result.states.intersection(kwargs["fail_on"]) for result in results):
        raise click.exceptions.Exit(ExitCode.FAILED)
    if any(api.has_control_failure(result.run) for result in results):
        raise click.exceptions.Exit(ExitCode.NO_VERDICT)
