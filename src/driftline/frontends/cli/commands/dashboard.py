"""The `dashboard` command."""

import click

from driftline.core.config.settings import Config
from driftline.core.text.formatting import format_count
from driftline.frontends.cli.options import json_option, last_option, redaction_options
from driftline.frontends.cli.output import print_result
lazy from driftline.frontends.web.dashboard import write_dashboard


@click.command("dashboard")
@click.argument("runs", nargs=-1, metavar="[RUN]...")
@click.option(
    "-o", "--out", required=True, type=click.Path(file_okay=False), metavar="DIR", help="The folder for the pages."
)
@click.option("--suite", metavar="FILE", help="Start on this suite.  [default: that of the latest run]")
@last_option
@json_option
@redaction_options
def dashboard_command(
    runs: tuple[str, ...], out: str, suite: str | None, last: int, as_json: bool, config: Config
) -> None:
    """Write the read-only pages of `view` as files: runs, reports, trend, explanations, audits and readiness.

    It shows the stored runs, and each RUN: an exported record, a promptfoo result file, or a folder of such files.
    """
    result = write_dashboard(out, suite, runs, config, last)
    omission_note = f" Left out: {format_count(result.left_out, 'older run')}; --last N shows more."
    message = f"{result.index}: {format_count(len(result.pages), 'page')} on {format_count(result.runs, 'run')}."
    print_result(result, as_json, lambda _: message + omission_note if result.left_out else message)
