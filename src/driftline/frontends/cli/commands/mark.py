"""The `mark` command."""

from typing import Any

import click

from driftline import api
from driftline.core.text.formatting import format_count
from driftline.frontends.cli.options import redaction_options, reviewed_run_option, suite_argument
from driftline.frontends.cli.output import print_output


@click.command("mark")
@suite_argument
@click.argument("ids", nargs=-1, required=True, metavar="ID...")
@click.option(
    "--as",
    "verdict",
    required=True,
    type=click.Choice(["expected", "regression"], case_sensitive=False),
    help="Expected excuses the reply. A regression blocks whenever it recurs.",
)
@click.option("--note", default="", help="The reason, kept in the suite.")
@click.option("--author", default=api.get_default_author, help="Who judged.  [default: git's user.name]")
@reviewed_run_option
@redaction_options
def mark_command(suite: str, ids: tuple[str, ...], verdict: Any, **kwargs: Any) -> None:
    """Judge the reply that a run got to each of these cases. A later, different reply is not excused."""
    api.mark(suite, ids, verdict, **kwargs)
    advice = " `driftline accept` makes expected replies the baselines." if verdict == "expected" else ""
    print_output(f"Marked {format_count(len(set(ids)), 'reply', 'replies')} as {verdict}.{advice}")
