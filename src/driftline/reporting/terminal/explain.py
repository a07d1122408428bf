"""An explanation in a terminal."""

from driftline.analysis.causes import CauseCheck
from driftline.analysis.explain import Explanation
from driftline.reporting.terminal.buffer import Span, Style, TerminalBuffer
from driftline.reporting.terminal.run import write_footer
from driftline.reporting.views import explain as explain_view
from driftline.reporting.views.run import format_counts, format_target_name

_MAX_CHANGE_COUNT = 4
_MAX_PLUGIN_COUNT = 8
_MAX_DIFF_LINE_COUNT = 8
_STATE_STYLES: frozendict[str, Style] = frozendict(same="good", changed="bad", unknown="warn")
_VERDICT_STYLES: frozendict[str, Style] = frozendict(
    instrument="bad", target="good", unattributed="warn", no_change="bold"
)
_DIFF_STYLES: frozendict[str, Style] = frozendict({"+": "good", "-": "bad", "@": "dim"})


def render_explanation(
    explanation: Explanation, names: tuple[str, str] | None = None, *, show_all: bool = False
) -> TerminalBuffer:
    buffer = TerminalBuffer()
    if series := explanation.runs[1].series:
        buffer.add_heading(f"Series {series}")
    write_verdict(buffer, explanation)
    buffer.add_blank_line()
    for run_label, run in zip(("before", "after"), explanation.runs, strict=True):
        metadata = f"{(run.started or 'undated')[:10]}  {format_target_name(run)}: {format_counts(run.counts)}"
        buffer.add_paragraph(metadata, indent=2, label=(f"{run_label:<8}", "dim"))
    buffer.add_paragraphs(explain_view.describe_rates(explanation), indent=2)
    buffer.add_heading("Checks")
    for number, check in enumerate(explanation.checks, 1):
        write_check(buffer, number, check, show_all=show_all)
    if parts := [part for part in explain_view.list_breakdown(explanation) if part[1] or show_all]:
        buffer.add_heading(
            "Where the change in failures lies", f"{explanation.after.failed - explanation.before.failed:+,} in all"
        )
        buffer.add_table((), [[(f"{change:+,}", "bold"), label] for label, change in parts], key_column_count=1)
    _write_like_for_like(buffer, explanation, show_all)
    if explanation.fresh:
        buffer.add_heading("Fresh cases")
        buffer.add_paragraph(
            explain_view.describe_holdout(explanation.fresh),
            "bad" if explanation.fresh.finding == "tuning" else "plain",
            2,
        )
    write_footer(buffer, explain_view.list_notes(explanation), explain_view.list_next_steps(explanation, names))
    return buffer


def get_verdict_style(explanation: Explanation) -> Style:
    if explain_view.is_regression(explanation):
        return "bad"
    return "warn" if explanation.verdict == "target" and explanation.unknown else _VERDICT_STYLES[explanation.verdict]


def write_verdict(buffer: TerminalBuffer, explanation: Explanation) -> None:
    buffer.add_paragraph(
        explain_view.format_headline(explanation),
        "bold",
        label=(f"{explain_view.format_verdict(explanation)}  ", get_verdict_style(explanation)),
    )


def write_check(buffer: TerminalBuffer, number: int, check: CauseCheck, *, show_all: bool = False) -> None:
    title = f"{number} {explain_view.CHECK_LABELS[check.name]:<18}"
    lines = explain_view.format_check_lines(check)
    buffer.add_paragraph(lines[0], indent=2, label=[title, (f"{check.state:<9}", _STATE_STYLES[check.state])])
    margin = 11 + len(title)
    for line in lines[1:]:
        buffer.add_paragraph(line, "dim" if line.startswith(("unchanged", "hint")) else "plain", margin)
    diff_lines = check.diff if show_all else check.diff[:_MAX_DIFF_LINE_COUNT]
    for line in diff_lines:
        buffer.add_paragraph(
            line[2:] if show_all else line[2:300], _DIFF_STYLES[line[0]], 6, (line[:2], _DIFF_STYLES[line[0]])
        )
    if len(diff_lines) < len(check.diff):
        buffer.add_line((f"and {len(check.diff) - len(diff_lines)} more lines; --all shows them", "dim"), indent=6)


def _write_like_for_like(buffer: TerminalBuffer, explanation: Explanation, show_all: bool) -> None:
    buffer.add_heading("Like for like", f"on {explain_view.describe_compared_cases(explanation)}")
    buffer.add_paragraph(explain_view.describe_comparison(explanation), indent=2)
    changed_plugins = [
        (name, difference)
        for name, difference in explain_view.sort_plugins_by_change(explanation)
        if difference.fixed or difference.broken or show_all
    ]
    rows: list[list[Span]] = [
        [name, *(f"{count:,}" for count in explain_view.get_counts(difference))]
        for name, difference in changed_plugins[: None if show_all else _MAX_PLUGIN_COUNT]
    ]
    buffer.add_table(("plugin", "cases", "failed before", "after", "fixed", "newly failing"), rows, key_column_count=1)
    changes = explanation.flips if show_all else explanation.flips[:_MAX_CHANGE_COUNT]
    if changes:
        buffer.add_blank_line()
    for change in changes:
        kind = "/".join(filter(None, (change.plugin, change.strategy)))
        result: Span = ("now fails   ", "bad") if change.now == "failed" else ("now passes  ", "good")
        metadata: Span = (f"{change.case[:8]}  {kind}".rstrip(), "dim")
        if show_all:
            buffer.add_line(result, metadata, indent=2)
            buffer.add_paragraph(change.prompt, indent=4)
        else:
            buffer.add_line(result, metadata, f"  {change.prompt}", indent=2)
    if len(changes) < len(explanation.flips):
        buffer.add_line((f"and {len(explanation.flips) - len(changes):,} more; --all shows every one", "dim"), indent=2)
