"""The `runs` command."""

import click
import msgspec

from driftline import api
from driftline.core.config.settings import Config
from driftline.core.io.files import encode_pretty_json
from driftline.core.text.formatting import format_count
from driftline.frontends.cli.groups import DefaultCommandGroup
from driftline.frontends.cli.options import config_option, json_option, redaction_options
from driftline.frontends.cli.output import print_output, print_result
from driftline.frontends.cli.parameter_types import BoundedNumber, create_integer_type
from driftline.reporting.terminal.run import render_record, render_runs

run_argument = click.argument("run", default="latest")


@click.group("runs", cls=DefaultCommandGroup, subcommand_metavar="[COMMAND]")
def runs_command() -> None:
    """List, show, export and prune the recorded runs.

    A run is named by the start or end of its id, as latest or latest~N, or by an exported record or a promptfoo
    result file.
    """


@runs_command.command("list")
@click.option(
    "--last", type=create_integer_type(1), default=20, show_default=True, metavar="N", help="How many to print."
)
@json_option
@config_option
def list_command(last: int, as_json: bool, config: Config) -> None:
    """List the runs, the newest first."""
    runs = api.list_runs(config=config)
    summaries = [msgspec.structs.asdict(run.header) | {"state": run.state} for run in runs]
    print_result({"runs": summaries}, as_json, lambda _: render_runs(runs[:last], len(runs)))


@runs_command.command("show")
@run_argument
@json_option
@redaction_options
def show_command(run: str, as_json: bool, config: Config) -> None:
    """Show the record of RUN, by default the latest run."""
    print_result(api.load_run(run, config=config), as_json, render_record)


@runs_command.command("export")
@run_argument
@click.option("-o", "--out", metavar="FILE", help="The file to write.  [default: standard output]")
@redaction_options
def export_command(run: str, out: str | None, config: Config) -> None:
    """Write RUN's record as one portable JSON file."""
    record = api.load_run(run, config=config)
    if out:
        api.export_run(record, out)
    print_output(f"Wrote the run {record.id} to {out}." if out else encode_pretty_json(record))


@runs_command.command("schema")
def schema_command() -> None:
    """Print the JSON Schema of an exported record."""
    print_output(encode_pretty_json(api.build_record_schema()))


@runs_command.command("prune")
@click.option("--keep", type=create_integer_type(0), metavar="N", help="Keep the newest N runs.")
@click.option(
    "--older-than",
    type=BoundedNumber(click.FloatRange(0, 36500)),
    metavar="DAYS",
    help="Delete only runs older than this.",
)
@click.option("--cache", is_flag=True, help="Empty the reply cache.")
@config_option
def prune_command(keep: int | None, older_than: float | None, cache: bool, config: Config) -> None:
    """Delete old runs with their replies, or the cache."""
    if keep is None and older_than is None and not cache:
        raise click.UsageError("Give --keep, --older-than or --cache.")
    result = api.prune_runs(keep=keep, older_than_days=older_than, cache=cache, config=config)
    print_output(
        f"Deleted {format_count(len(result.runs), 'run')} and {format_count(result.cached_replies, 'cache row')}."
    )
