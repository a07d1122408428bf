"""The `regrade` command."""

import click

from driftline import api
from driftline.core.config.settings import Config
from driftline.frontends.cli.gate_output import GateOutput, add_gate_options
from driftline.frontends.cli.options import processing_options


@click.command("regrade")
@click.argument("run", default="latest")
@click.option("--suite", metavar="FILE", help="[default: the suite that the run used]")
@processing_options
@add_gate_options
def regrade_command(run: str, suite: str | None, config: Config, output: GateOutput) -> None:
    """Grade the replies of RUN again, with today's suite and judge. The target is not called.

    RUN is an id, or a promptfoo red-team result file.
    """
    output.emit_reports([api.regrade(run, suite, config=config)], config)
