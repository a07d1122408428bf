"""The `diff` command."""

import click

from driftline import api
from driftline.core.config.settings import Config
from driftline.core.io.sources import list_log_files
from driftline.frontends.cli.gate_output import GateOutput, add_gate_options
from driftline.frontends.cli.options import log_options, suite_argument


@click.command("diff")
@suite_argument
@click.argument("new", nargs=-1, required=True, type=click.Path(allow_dash=True))
@log_options
@add_gate_options
def diff_command(suite: str, new: tuple[str, ...], config: Config, output: GateOutput) -> None:
    """Gate the replies in the log NEW against SUITE."""
    output.validate_paths(suite, *map(str, list_log_files(new)))
    output.emit_reports([api.diff(suite, new, config=config)], config)
