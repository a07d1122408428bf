"""The `summary` command."""

import click

from driftline import api
from driftline.core.config.settings import Config
from driftline.frontends.cli.options import config_option, json_option, suite_argument
from driftline.frontends.cli.output import print_result
from driftline.reporting.terminal import suite as terminal


@click.command("summary")
@suite_argument
@json_option
@config_option
def summary_command(suite: str, as_json: bool, config: Config) -> None:
    """Score how ready SUITE is to gate, from 0 to 100, with the next step for each part."""
    print_result(api.summary(suite, config=config), as_json, terminal.render_readiness)
