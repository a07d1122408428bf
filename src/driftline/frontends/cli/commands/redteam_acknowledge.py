"""The `redteam acknowledge` command."""

import click

from driftline import api
from driftline.core.config.settings import ResolvedConfig
from driftline.core.text.formatting import format_count
from driftline.frontends.cli.output import print_output
from driftline.frontends.cli.redteam_options import redteam_config_option


@click.command("acknowledge")
@click.argument("case_ids", metavar="[ID]...", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Every hit in the file of hits.")
@click.option("--revoke", is_flag=True, help="Make them new again.")
@redteam_config_option
def acknowledge_command(case_ids: tuple[str, ...], everything: bool, revoke: bool, config: ResolvedConfig) -> None:
    """Make recorded hits known, so that they do not fail `--fail-on new`. They are still retried and reported."""
    updated_ids = api.redteam_acknowledge(case_ids, everything=everything, revoke=revoke, config=config)
    state = "new" if revoke else "known"
    print_output(f"Marked {format_count(len(updated_ids), 'hit')} as {state}. Commit {config.redteam.hits}.")
