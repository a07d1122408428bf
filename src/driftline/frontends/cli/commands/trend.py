"""The `trend` command."""

import click

from driftline import api
from driftline.core.config.settings import Config
from driftline.frontends.cli.options import json_option, redaction_options
from driftline.frontends.cli.output import print_result
from driftline.frontends.cli.report_files import add_report_options, pop_report_paths, write_reports
from driftline.reporting.terminal.trend import render_trend


@click.command("trend")
@click.argument("runs", nargs=-1, metavar="[RUN]...")
@click.option("--plugin", metavar="ID", help="Count one plugin's cases only.")
@click.option("--out-html", metavar="FILE", help="Write a page with the charts, the table and each run's record.")
@add_report_options("svg", "csv")
@json_option
@redaction_options
def trend_command(
    runs: tuple[str, ...], plugin: str | None, as_json: bool, config: Config, **arguments: object
) -> None:
    """Draw a series of runs, broken where the suite or the grader changed.

    RUN is an id, an exported record, a promptfoo result file, or a folder of such files. With none, the stored runs
    are drawn, one line for each suite.
    """
    result = api.trend(runs, config=config)
    if plugin is not None:
        result = result.only(plugin)
    report_paths = pop_report_paths(arguments)
    write_reports(report_paths, [result])
    print_result(result, as_json, lambda _: render_trend(result, list(report_paths.values())))
