"""The root command and the process entry point, which maps errors to exit codes."""

import gc
import io
import os
import sys
from typing import Any

import click

from driftline.core.errors import DriftlineError, ExitCode
from driftline.core.version import VERSION
from driftline.frontends.cli.groups import LazyGroup
lazy from driftline.core.io.output_guard import track_command_files
lazy from driftline.frontends.cli.completion import run_completion
lazy from driftline.frontends.cli.repeated_options import reject_repeated_options
lazy from driftline.frontends.cli.report_files import invalidate_named_reports
lazy from driftline.reporting.terminal.buffer import escape_control_characters

# Command summaries by help section. They are listed here so that --help imports no command.
_SECTIONS = {
    "Start": {
        "demo": "See the whole story on bundled data, with no key and no network.",
        "init": "Write a commented config and, on request, GitHub workflows.",
        "check": "Gate one log against another, with no suite file.",
    },
    "Logs": {
        "import": "Turn any supported export into redacted observations.",
        "watch": "Follow a growing log.",
        "redact": "Scan a file for secrets and personal details, or scrub it.",
    },
    "Suites": {
        "cluster": "Show a log's behaviour groups.",
        "suite": "Build or refresh a suite from logs; add, pin or remove a case.",
        "cases": "List a suite's cases, or show one.",
        "summary": "Score how ready a suite is to gate.",
        "require": "Give a case a rule that every reply must meet.",
    },
    "Gate": {
        "diff": "Gate on replies that already exist.",
        "eval": "Call a target, then gate on its replies.",
        "mark": "Judge one reply as expected, or as a regression.",
        "accept": "Make reviewed replies the baselines.",
    },
    "Review": {
        "view": "Review runs in a browser, on this machine only.",
        "dashboard": "Write the runs, trend and audit as static pages.",
    },
    "Red team": {
        "redteam": "Scaffold, size, generate and run a red-team suite.",
    },
    "Runs": {
        "explain": "Say why the number of failures moved between two runs.",
        "trend": "Draw a series of runs, broken where the instrument changed.",
        "audit": "Say what a red-team run can and cannot claim.",
        "runs": "List, show, export and prune run records.",
        "ingest": "Store promptfoo results and exported records in the ledger.",
        "regrade": "Grade a run's stored replies again.",
    },
}
_SUMMARIES = frozendict({**section for section in _SECTIONS.values()})


class _RootGroup(LazyGroup):
    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if not ctx.resilient_parsing:
            reject_repeated_options(ctx, self.get_command(ctx, args[0]), args[1:])
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{name:<9}", summary) for name, summary in section.items()])


@click.group(
    "driftline",
    cls=_RootGroup,
    module_prefix="driftline.frontends.cli.commands.",
    command_names=tuple(_SUMMARIES),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Exit codes: 0 passed, 1 gate failed, 2 bad usage or input, 3 no verdict.",
)
@click.version_option(VERSION, message="driftline %(version)s")
def root_command() -> None:
    """Did your LLM application's behaviour change, and can the number be believed?"""


def _print_error(cause: str, next_step: str) -> None:
    click.echo(
        click.style("Error: ", fg="red", bold=True) + escape_control_characters(f"{cause}\n{next_step}".rstrip()),
        err=True,
    )


def _run_root_command() -> int:
    try:
        if instruction := os.environ.get("_DRIFTLINE_COMPLETE"):
            click.echo(run_completion(root_command, _SUMMARIES, instruction).encode())
            return ExitCode.PASSED
        # Click's own main() would turn Ctrl-C and a closed pipe into exit code 1, which means a failed gate.
        context = root_command.make_context("driftline", sys.argv[1:])
        with track_command_files(), context:
            root_command.invoke(context)
    except click.exceptions.Exit as exit_request:
        return exit_request.exit_code
    except click.ClickException as error:
        invalidate_named_reports(sys.argv[1:])
        error.show()
        return ExitCode.BAD_INPUT
    except DriftlineError as error:
        _print_error(error.cause, error.next_step)
        return error.exit_code
    except KeyboardInterrupt, click.Abort:
        click.echo("Interrupted.", err=True)
        return 130
    except Exception as error:
        if os.environ.get("DRIFTLINE_DEBUG"):
            raise
        return _report_unexpected_error(error)
    return ExitCode.PASSED


def _report_unexpected_error(error: Exception) -> int:
    if isinstance(error, OSError) and error.strerror:
        operation = f"use {error.filename}" if error.filename else "continue"
        _print_error(f"Cannot {operation}: {error.strerror}.", "Check the path, its permissions and the disk.")
    elif isinstance(error, UnicodeEncodeError):
        _print_error("An argument or a file's name is not UTF-8.", "Convert the text, or rename the file.")
    elif isinstance(error, MemoryError):
        _print_error("Out of memory.", "Nothing stored is lost. Try --processes 1, fewer --workers or a smaller input.")
        return ExitCode.NO_VERDICT
    else:
        _print_error(f"Internal error: {error!r}", "Run again with DRIFTLINE_DEBUG=1 for a traceback to report.")
        return ExitCode.NO_VERDICT
    return ExitCode.BAD_INPUT


class _LossyFile(io.FileIO):
    """A file that discards data on a write error, so that a broken stderr cannot change the exit code."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data) or len(data)
        except OSError:
            return len(data)


def _prepare_streams() -> None:
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.open(os.devnull, os.O_RDWR), mode, closefd=False))  # noqa: SIM115
    if not sys.stderr.isatty():
        raw_stderr = _LossyFile(sys.stderr.fileno(), "w", closefd=False)
        sys.stderr = io.TextIOWrapper(raw_stderr, sys.stderr.encoding, line_buffering=True)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]


def main() -> None:
    """Run the command in `sys.argv` and exit."""
    _prepare_streams()
    exit_code = int(_run_root_command())
    try:
        sys.stdout.flush()
    except OSError:  # The interpreter would flush again at shutdown and exit with 120.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    gc.freeze()  # Skip the garbage collection at shutdown.
    sys.exit(exit_code)
