"""The `init` command."""

from typing import Any, get_args

import click

from driftline import api
from driftline.core.models.results import Workflow
from driftline.frontends.cli.options import TARGET_HELP, json_option
from driftline.frontends.cli.output import print_result
from driftline.reporting.terminal.init import render_init_result


@click.command(
    "init",
    epilog='Shell completion: eval "$(_DRIFTLINE_COMPLETE=bash_source driftline)"; also zsh_source, fish_source.',
)
@click.option("--target", default="", metavar="TARGET", help=TARGET_HELP)
@click.option(
    "--suite", default=api.DEFAULT_SUITE_FILE, show_default=True, metavar="FILE", help="The suite to gate on."
)
@click.option(
    "--github",
    multiple=True,
    type=click.Choice(get_args(Workflow)),
    help="Add a workflow: a pull-request gate, or a scheduled red-team job. Repeatable.",
)
@click.option(
    "--install",
    default="",
    metavar="SPEC",
    help="Where a workflow's pip gets driftline.  [default: the git commit that this copy came from]",
)
@click.option("--force", is_flag=True, help="Replace the workflows named by --github or, with none, the config.")
@json_option
def init_command(as_json: bool, **kwargs: Any) -> None:
    """Write a commented driftline.yaml, its JSON Schema and, on request, GitHub workflows."""
    print_result(api.init_project(**kwargs), as_json, render_init_result)
