"""The `explain` command."""

from typing import Any

import click

from driftline import api
from driftline.core.config.settings import Config
from driftline.core.errors import ExitCode
from driftline.frontends.cli.options import json_option, redaction_options
from driftline.frontends.cli.output import print_results
from driftline.frontends.cli.report_files import add_report_options, pop_report_paths, write_reports
from driftline.reporting.terminal.explain import render_explanation


@click.command("explain")
@click.argument("before", required=False)
@click.argument("after", default="latest")
@click.option(
    "--fresh",
    nargs=2,
    metavar="RUN RUN",
    help="Check a gain against two runs of a new suite: on the earlier deployment, then the later.",
)
@click.option(
    "--fail-on",
    multiple=True,
    type=click.Choice(["instrument", "unattributed", "worse", "tuning"]),
    help="Exit 1 on this verdict, on more failures beyond chance, or on a gain that is tuning.",
)
@click.option("--all", "show_all", is_flag=True, help="Print every plugin, flipped case and changed line.")
@add_report_options("md", "html")
@json_option
@redaction_options
def explain_command(
    before: str | None, after: str, show_all: bool, as_json: bool, config: Config, **kwargs: Any
) -> None:
    """Say why the number of failures moved from the run BEFORE to the run AFTER.

    A run is a promptfoo result file, an exported record or an id. By default, AFTER is the latest run, and BEFORE
    the one before it on the same suite.
    """
    before = before or api.find_previous_run_id(config)
    report_paths = pop_report_paths(kwargs)
    results = api.explain_series(before, after, fresh=kwargs["fresh"], config=config)
    write_reports(report_paths, results)
    print_results(results, as_json, lambda result: render_explanation(result, (before, after), show_all=show_all))
    if any(result.states.intersection(kwargs["fail_on"]) for result in results):
        raise click.exceptions.Exit(ExitCode.FAILED)
