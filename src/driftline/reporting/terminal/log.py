"""Import results and log previews in a terminal."""

import shlex

from driftline.core.models.import_stats import Tally
from driftline.core.text.formatting import format_count, truncate_text
from driftline.reporting.terminal.buffer import TerminalBuffer
from driftline.reporting.views.run import join_tool_calls
lazy from driftline.importers.logs.writer import Preview


def _describe_formats(stats: Tally) -> str:
    return ", ".join(f"{name} {count:,}" if len(stats.formats) > 1 else name for name, count in stats.formats.items())


def render_import(stats: Tally, out: str, *, redacted: bool) -> TerminalBuffer:
    buffer = TerminalBuffer()
    buffer.add_paragraph(
        f"{out}: {format_count(stats.observations, 'observation')} from {_describe_formats(stats)}", "bold"
    )
    if redacted:
        buffer.add_paragraph(f"{stats.redacted:,} had values redacted. Patterns cannot find names or street addresses.")
    else:
        buffer.add_paragraph("Nothing was redacted.", "warn")
    buffer.add_notes(stats.skipped)
    buffer.add_line(("Next:", "bold"))
    buffer.add_command(f"driftline suite {shlex.quote(out)} --out suite.json", 2)
    return buffer


def render_preview(preview: Preview) -> TerminalBuffer:
    buffer, stats = TerminalBuffer(), preview.log
    summary = (
        f"{format_count(stats.observations, 'observation')} from {_describe_formats(stats)}"
        if stats.observations
        else "No observations"
    )
    buffer.add_line((f"{summary} at the start of the log", "bold"))
    buffer.add_notes(stats.skipped)
    for row in preview.observations:
        buffer.add_blank_line()
        history = format_count(len(row.history), "earlier turn") if row.history else ""
        parts = {
            "system": row.system,
            "history": history,
            "prompt": row.prompt,
            "response": row.response,
            "calls": join_tool_calls("", row.tool_calls, " "),
        }
        for name, text in parts.items():
            if text or name == "response":
                buffer.add_line((f"{name:<10}", "dim"), truncate_text(text, 200), indent=2)
    buffer.add_heading("Fields of the first row", "for --prompt-field, --response-field and --system-field")
    buffer.add_table((), [[(path, "accent"), sample] for path, sample in preview.fields.items()])
    return buffer
