"""The `accept` command."""

import click

from driftline import api
from driftline.core.config.settings import Config
from driftline.core.errors import ExitCode
from driftline.frontends.cli.options import json_option, redaction_options, reviewed_run_option, suite_argument
from driftline.frontends.cli.output import print_result
from driftline.reporting.terminal.run import render_accept_result


@click.command("accept")
@suite_argument
@click.argument("ids", nargs=-1, metavar="[ID]...")
@click.option("--all", "everything", is_flag=True, help="Every reply of the run, reviewed or not.")
@reviewed_run_option
@json_option
@redaction_options
def accept_command(
    suite: str, ids: tuple[str, ...], everything: bool, run: str | None, as_json: bool, config: Config
) -> None:
    """Make a run's replies the baselines: those marked as expected, or those to each case ID.

    A reply that fails a requirement, or is marked as a regression, is never accepted. Nor is one to a case whose
    baseline changed after the run, or one from a run on another git branch.
    """
    result = api.accept(suite, ids, everything=everything, run=run, config=config)
    print_result(result, as_json, render_accept_result)
    raise click.exceptions.Exit(ExitCode.FAILED if result.refused else ExitCode.PASSED)
