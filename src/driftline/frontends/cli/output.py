"""Print command results to standard output, as text or JSON."""

import os
import sys
from collections.abc import Callable, Sequence

import click

from driftline.core.errors import InputError
from driftline.core.io.files import encode_pretty_json
from driftline.frontends.cli.progress_line import PROGRESS_LINE
from driftline.reporting.terminal.buffer import TerminalBuffer, escape_ci_commands

# Gating commands redirect `sys.stdout` to stderr for Python targets and judges, so import this module eagerly.
_STDOUT = sys.stdout


def print_output(output: TerminalBuffer | str | bytes) -> None:
    """Print `output`, which is JSON if it is bytes. A broken pipe does not change the exit code."""
    PROGRESS_LINE.clear()
    try:
        if isinstance(output, bytes):
            click.echo(output.replace(b"##[", rb"#\u0023["), _STDOUT, nl=False)
        else:
            click.echo(escape_ci_commands(str(output)), _STDOUT)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), _STDOUT.fileno())
        if not isinstance(error, BrokenPipeError):
            raise InputError(
                f"Cannot write the output: {error.strerror}.", "Check the redirection of standard output."
            ) from None


def print_result[Item](result: Item, as_json: bool, render_text: Callable[[Item], TerminalBuffer | str]) -> None:
    print_output(encode_pretty_json(result) if as_json else render_text(result))


def print_results[Item](results: Sequence[Item], as_json: bool, render_text: Callable[[Item], TerminalBuffer]) -> None:
    """Print one result for each series. In JSON, several results are wrapped in a `series` key."""
    document = results[0] if len(results) == 1 else {"series": results}
    print_result(document, as_json, lambda _: "\n\n".join(str(render_text(result)) for result in results))
