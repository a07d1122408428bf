"""The `check` command."""

import click

from driftline import api
from driftline.core.config.settings import Config
from driftline.core.io.sources import list_log_files
from driftline.frontends.cli.gate_output import GateOutput, add_gate_options
from driftline.frontends.cli.options import case_options, log_options


@click.command("check")
@click.argument("base", type=click.Path(allow_dash=True))
@click.argument("new", type=click.Path(allow_dash=True))
@log_options
@case_options
@add_gate_options
def check_command(base: str, new: str, config: Config, output: GateOutput) -> None:
    """Gate the log NEW against the log BASE, on every request in BASE. No suite file is needed."""
    output.validate_paths(*map(str, list_log_files([base, new])))
    output.emit_reports([api.check(base, new, config=config)], config)
