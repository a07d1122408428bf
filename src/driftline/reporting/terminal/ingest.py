"""Ingested runs in a terminal."""

from collections.abc import Sequence

from driftline.core.text.formatting import format_count
from driftline.reporting.terminal.buffer import TerminalBuffer
from driftline.reporting.views import run as run_view
lazy from driftline.core.models.results import Ingested


def render_ingested_runs(runs: Sequence[Ingested]) -> TerminalBuffer:
    buffer = TerminalBuffer()
    new_count = sum(run.new for run in runs)
    duplicates = f"; {len(runs) - new_count:,} already in the ledger" if new_count < len(runs) else ""
    buffer.add_line((f"Stored {format_count(new_count, 'run')}{duplicates}.", "bold"))
    for run in runs:
        record = run.record
        deployment = f", deployment {record.target.deployment}" if record.target.deployment else ""
        buffer.add_blank_line()
        buffer.add_paragraph(
            f"{record.series or run_view.format_target_name(record)}{deployment}", label=(f"{record.id}  ", "accent")
        )
        buffer.add_paragraph(run_view.format_counts(record.counts), "plain", 2)
        buffer.add_notes(record.notes if run.new else (), indent=2)
    return buffer
