"""The `redteam init` command."""

import click

from driftline import api
from driftline.core.config.loader import CONFIG_FILE
from driftline.frontends.cli.options import TARGET_HELP, json_option
from driftline.frontends.cli.output import print_result
from driftline.reporting.terminal.plan import render_scaffold


@click.command("init")
@click.option("--purpose", default="", metavar="TEXT", help="What the application is for, and what it must not do.")
@click.option("--target", default="", metavar="TARGET", help=TARGET_HELP)
@click.option(
    "-o", "--out", metavar="FILE", help=f"The config to write or add to.  [default: the nearest {CONFIG_FILE}]"
)
@json_option
def init_command(purpose: str, target: str, out: str | None, as_json: bool) -> None:
    """Write a config that runs with no judge and no generator."""
    print_result(api.redteam_init(out, purpose=purpose, target=target), as_json, render_scaffold)
