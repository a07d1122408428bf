"""A trend in a terminal."""

from collections.abc import Sequence

from driftline.analysis.trend import Trend, TrendPoint, list_plugins, restrict_to_plugin
from driftline.reporting.terminal.buffer import Span, TerminalBuffer
from driftline.reporting.views import trend as trend_view

_BAR_WIDTH = 20


def _build_bar(point: TrendPoint, max_rate: float) -> Span:
    """Return the rate and its interval as a bar on a scale from 0 to `max_rate`."""
    if not point.rate:
        return ""
    low, center, high = (
        round(value / max_rate * _BAR_WIDTH)
        for value in (point.rate.lower, point.rate.proportion.rate, point.rate.upper)
    )
    bar = " " * low + "─" * (center - low) + ("●" if point.joined else "◇") + "─" * (high - center)
    return bar, "accent" if point.joined else "dim"


def _write_runs(buffer: TerminalBuffer, points: Sequence[TrendPoint]) -> None:
    max_rate = max((point.rate.upper for point in points if point.rate), default=1)
    labels = trend_view.format_labels(points)
    rows: list[list[Span]] = []
    for label, point in zip(labels, points, strict=True):
        cells: list[Span] = [
            label,
            (trend_view.format_failures(point), "bold"),
            trend_view.format_rate(point),
            trend_view.format_interval(point),
        ]
        cells += [_build_bar(point, max_rate)] if buffer.width >= 100 else []
        deployments = ["deployment" for change in point.changes if change.check == "target"]
        if point.is_break:
            changed_parts = " and ".join(change.check for change in point.changes if change.check != "target")
            separator: list[Span] = [("╌" * len(label), "warn"), "", "", ""]
            rows.append([*separator, *[""] * (len(cells) - 4), (f"{changed_parts} changed", "warn")])
        rows.append([*cells, (", ".join(deployments + trend_view.format_marks(point)), "plain")])
    buffer.add_table(
        ("run", "failed", "rate", "95% interval", *[""] * (len(rows[0]) - 4)), rows, key_column_count=len(rows[0]) - 1
    )
    buffer.add_blank_line()
    for label, point in zip(labels, points, strict=True):
        for change, description in zip(point.changes, trend_view.format_changes(point), strict=True):
            buffer.add_paragraph(description, "good" if change.check == "target" else "warn", 2, (f"{label}  ", "dim"))


def _write_plugins(buffer: TerminalBuffer, points: Sequence[TrendPoint]) -> None:
    if not (plugins := list_plugins(points)):
        return
    max_cell_width = max(
        len(trend_view.format_failures(measurement)) for point in points for measurement in point.plugins.values()
    )
    column_count = max(1, (buffer.width - 2 - max(map(len, plugins))) // (max(max_cell_width, 8) + 6))
    labeled_points = list(zip(trend_view.format_labels(points), points, strict=True))[-column_count:]
    note = f"the last {column_count} of {len(points):,} runs; " if column_count < len(points) else ""
    buffer.add_heading("By plugin", f"{note}| a break, ◇ drawn apart; --plugin ID adds intervals")

    def build_cell(point: TrendPoint) -> Span:
        text = ("| " if point.is_break else "") + trend_view.format_failures(point)
        return text if point.joined else (f"{text} ◇", "dim")

    header = [
        ("| " if point.is_break else "") + " ".join(label.split()[:2] + label.split()[3:][-1:])
        for label, point in labeled_points
    ]
    rows: list[list[Span]] = [
        [plugin, *(build_cell(restrict_to_plugin(point, plugin)) for _, point in labeled_points)] for plugin in plugins
    ]
    buffer.add_table(("", *header), rows, key_column_count=1)


def _write_strategies(buffer: TerminalBuffer, points: Sequence[TrendPoint]) -> None:
    descriptions = [trend_view.describe_strategies(point) for point in points]
    if any(descriptions):
        buffer.add_heading("By strategy")
    for label, description in zip(trend_view.format_labels(points), descriptions, strict=True):
        if description:
            buffer.add_paragraph(description, indent=2, label=(f"{label}  ", "dim"))


def render_trend(trend: Trend, written_paths: Sequence[str] = ()) -> TerminalBuffer:
    buffer = TerminalBuffer()
    for line_index in trend.line_indexes:
        points = trend.get_points(line_index)
        buffer.add_heading(trend_view.format_title(trend, line_index))
        buffer.add_paragraph(trend_view.format_headline(points))
        buffer.add_blank_line()
        _write_runs(buffer, points)
        buffer.add_paragraphs(trend_view.list_unknowns(points), "dim", 2)
        _write_strategies(buffer, points)
        _write_plugins(buffer, points)
    buffer.add_blank_line()
    buffer.add_paragraph(trend_view.METHOD_NOTE, "dim")
    buffer.add_notes(trend_view.list_notes(trend))
    if written_paths:
        buffer.add_paragraph(f"Wrote {', '.join(written_paths)}.")
    return buffer
