"""The `view` command."""

import sys
lazy import threading
lazy import webbrowser

import click

from driftline import api
from driftline.core.config.settings import Config
from driftline.frontends.cli.options import last_option, redaction_options
from driftline.frontends.cli.output import print_output
from driftline.frontends.cli.parameter_types import create_integer_type
lazy from driftline.frontends.web.server import create_listener, serve_site


@click.command("view")
@click.argument("paths", nargs=-1, metavar="[SUITE] [RUN]...")
@click.option(
    "--port",
    default=0,
    type=create_integer_type(0, 65535),
    metavar="PORT",
    help="The port on 127.0.0.1.  [default: a free one]",
)
@click.option("--no-open", is_flag=True, help="Print the address, and open no browser.")
@last_option
@redaction_options
def view_command(paths: tuple[str, ...], port: int, no_open: bool, last: int, config: Config) -> None:
    """Review runs in a browser, on this machine only. Marks, baselines, pins and requirements go to the suite.

    It shows the stored runs, and each RUN: an exported record, a promptfoo result file, or a folder of such files.
    """

    def print_url(url: str) -> None:
        print_output(f"{url}\nOpen that address in a browser on this machine. Ctrl-C stops.")
        if sys.stdout.isatty() and not no_open:
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()

    suite = paths[0] if paths and api.is_suite_file(paths[0]) else None
    with create_listener(port) as listener:
        serve_site(api.CatalogSources(suite, paths[1:] if suite else paths, config, last), listener, print_url)
