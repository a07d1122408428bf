"""The `cluster` command."""

import click

from driftline import api
from driftline.core.config.settings import Config
from driftline.frontends.cli.options import json_option, log_options, logs_argument
from driftline.frontends.cli.output import print_result
from driftline.reporting.terminal import suite as terminal


@click.command("cluster")
@logs_argument
@click.option("--all", "show_all", is_flag=True, help="Print the small groups too.")
@json_option
@log_options
def cluster_command(logs: tuple[str, ...], show_all: bool, as_json: bool, config: Config) -> None:
    """Show the behaviour groups in a log, and why each is one."""
    clusters = api.cluster(logs, config=config)
    print_result(clusters, as_json, lambda _: terminal.render_clusters(clusters, show_all=show_all))
