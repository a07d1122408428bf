"""The `watch` command."""

import signal
from pathlib import Path

import click

from driftline import api
from driftline.core.config.settings import Config
from driftline.core.text.formatting import format_count
from driftline.frontends.cli.options import field_options, json_option, redaction_options
from driftline.frontends.cli.output import print_result
from driftline.reporting.terminal.buffer import TerminalBuffer, escape_control_characters

_GAP_WARNING = (
    "The log was cut or replaced, and its earlier file is not beside it. Any rows still unread there are missing."
)
_SPLIT_TRACE_WARNING = (
    "had rows after the earlier ones were written, so a call may be repeated or skipped. `import` joins them."
)


class _WatchProgress:
    """Keeps the latest report and, unless `quiet`, prints new notes and counts to stderr."""

    def __init__(self, start_message: str, quiet: bool) -> None:
        self.report = api.WatchReport()
        self._start_message, self._quiet = start_message, quiet
        self._printed_notes: set[str] = set()
        self._observation_count = 0

    def __call__(self, report: api.WatchReport) -> None:
        self.report = report
        if self._quiet:
            return
        notes = [self._start_message, *(f"Skipping {skip.places[0]}: {skip.reason}." for skip in report.skipped)]
        if report.split_traces:
            notes.append(f"A trace {_SPLIT_TRACE_WARNING}")
        for note in [*notes, _GAP_WARNING] if report.gaps else notes:
            if note not in self._printed_notes:
                self._printed_notes.add(note)
                click.echo(escape_control_characters(note), err=True)
        if added_count := report.observations - self._observation_count:
            self._observation_count = report.observations
            click.echo(
                f"Added {format_count(added_count, 'observation')}, {self._observation_count:,} so far.", err=True
            )


def _render_report(report: api.WatchReport, out: str) -> TerminalBuffer:
    buffer = TerminalBuffer()
    buffer.add_paragraph(f"Added {format_count(report.observations, 'observation')} to {out}.")
    buffer.add_paragraphs(map(str, report.skipped), "warn")
    if report.gaps:
        buffer.add_paragraph(_GAP_WARNING, "warn")
    if report.split_traces:
        buffer.add_paragraph(f"{format_count(report.split_traces, 'trace')} {_SPLIT_TRACE_WARNING}", "warn")
    return buffer


@click.command("watch")
@click.argument("log", type=click.Path())
@click.option("-o", "--out", required=True, metavar="FILE", help="The file of observations to add to.")
@click.option("--once", is_flag=True, help="Read what is new, then stop.")
@click.option("--interval", default=1.0, show_default=True, metavar="SECONDS", help="How often to look.")
@click.option("--from-end", is_flag=True, help="On the first run, leave out the rows already in LOG.")
@json_option
@redaction_options
@field_options
def watch_command(
    log: str, out: str, once: bool, interval: float, from_end: bool, as_json: bool, config: Config
) -> None:
    """Follow the JSONL file LOG as it grows and rotates. A restart neither loses nor repeats a row."""
    progress = _WatchProgress(f"{'Watching' if Path(log).exists() else 'Waiting for'} {log}. Ctrl-C stops.", quiet=once)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        api.watch(log, out, once=once, interval=interval, from_end=from_end, config=config, progress=progress)
    except KeyboardInterrupt:
        if once:
            raise
    print_result(progress.report, as_json, lambda _: _render_report(progress.report, out))
