"""The `demo` command."""

from contextvars import Context

import click

from driftline.frontends.cli.output import print_output
lazy from driftline.frontends.demo.walkthrough import run_demo


@click.command("demo")
@click.option(
    "-o", "--out", metavar="DIR", help="Keep the demo's files in this new folder, to try the commands on them."
)
def demo_command(out: str | None) -> None:
    """See the whole story on bundled data, with no key and no network."""
    # An empty Context disables input tracking, since one step's input may be a later step's output.
    print_output(Context().run(run_demo, out))
