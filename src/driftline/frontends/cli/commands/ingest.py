"""The `ingest` command."""

import click
import msgspec

from driftline import api
from driftline.core.config.settings import Config
from driftline.frontends.cli.options import json_option, redaction_options
from driftline.frontends.cli.output import print_result
from driftline.reporting.terminal.ingest import render_ingested_runs


@click.command("ingest")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option("--deployment", metavar="ID", help="What was deployed when these runs were made, such as an image tag.")
@json_option
@redaction_options
def ingest_command(files: tuple[str, ...], deployment: str | None, as_json: bool, config: Config) -> None:
    """Store promptfoo results and exported records in the ledger, each run once. FILE may be a folder."""
    runs = api.ingest(files, deployment=deployment, config=config)
    summaries = [msgspec.structs.asdict(run.record.get_header()) | {"new": run.new} for run in runs]
    print_result({"runs": summaries}, as_json, lambda _: render_ingested_runs(runs))
