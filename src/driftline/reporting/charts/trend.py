"""Lay out a trend chart. The image includes its legend, method and warnings, so it can be shared on its own."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

from driftline.analysis.rates import MAX_UNGRADED_FRACTION
from driftline.analysis.trend import Trend, TrendPoint
from driftline.core.text.formatting import format_count, format_percent
from driftline.reporting.charts.shapes import (
    ChartColor,
    Drawing,
    PathShape,
    Shape,
    TextShape,
    TooltipArea,
    estimate_text_width,
    format_line_path,
    format_rectangle_path,
    wrap_text,
)
from driftline.reporting.views import trend as trend_view

type GapLinkBuilder = Callable[[TrendPoint, TrendPoint], str | None]

type _SymbolFactory = Callable[[float, float], Sequence[Shape]]

_WIDTH, _SMALL_WIDTH, _MARGIN = 1040, 380, 32
_MAX_LISTED_CHANGE_COUNT = 8
_DASHES = "6 4"
_MARKER_LABELS = frozendict(
    live="Rate and 95% interval",
    partly_ungraded="Partly ungraded",
    controls_failed="Failed controls",
    replayed="Replayed",
    incomplete="Incomplete",
    regraded="Old replies, regraded",
)


@dataclass(frozen=True)
class _Plot:
    """The plot area, with one column for each point. `max_rate` is the rate at `top`."""

    points: Sequence[TrendPoint]
    left: float
    right: float
    top: float
    bottom: float
    max_rate: float
    font_size: float

    @property
    def column_width(self) -> float:
        return (self.right - self.left) / len(self.points)

    def get_left_edge(self, index: int) -> float:
        return self.left + index * self.column_width

    def get_x(self, index: int) -> float:
        return self.get_left_edge(index) + self.column_width / 2

    def get_y(self, rate: float) -> float:
        return self.bottom - (self.bottom - self.top) * rate / self.max_rate

    def select_label_indexes(self, label_width: float) -> range:
        """Return evenly spaced column indexes, from the last, whose labels of `label_width` do not overlap."""
        return range(len(self.points) - 1, -1, -math.ceil(label_width / self.column_width))


def _compute_ticks(points: Iterable[TrendPoint], max_tick_count: int) -> list[float]:
    max_rate = max((point.rate.upper for point in points if point.rate), default=1)
    step = next(
        step
        for step in (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.25, 0.5)
        if max_rate <= step * max_tick_count
    )
    return [round(step * count, 3) for count in range(max(1, math.ceil(max_rate / step)) + 1)]


def _build_marker(kind: str, x: float, y: float, r: float) -> list[PathShape]:
    """Return a marker of radius `r`. Each `kind` has its own shape, so it is distinguishable without color."""
    r = round(r, 1)
    half = f"M{x:.1f} {y - r:.1f}a{r:.1f} {r:.1f} 0 0 0 0 {2 * r:.1f}"
    disc = f"{half}a{r:.1f} {r:.1f} 0 0 0 0 {-2 * r:.1f}z"
    tip, width = 1.35 * r, min(1.8, r / 2)
    if kind == "live":
        return [PathShape(disc, "accent", width, filled=True)]
    if kind == "partly_ungraded":
        return [
            PathShape(disc, "surface", filled=True),
            PathShape(half + "z", "accent", filled=True),
            PathShape(disc, "accent", width),
        ]
    path_data = {
        "replayed": f"M{x:.1f} {y - tip:.1f}l{tip:.1f} {tip:.1f} {-tip:.1f} {tip:.1f} {-tip:.1f} {-tip:.1f}z",
        "controls_failed": format_line_path(x - r, y - r, x + r, y + r) + format_line_path(x - r, y + r, x + r, y - r),
        "incomplete": format_rectangle_path(x - r, y - r, 2 * r, 2 * r),
        "regraded": f"M{x:.1f} {y - tip:.1f}l{tip:.1f} {tip + r:.1f}h{-2 * tip:.1f}z",
    }[kind]
    return [PathShape(path_data, "surface", filled=True), PathShape(path_data, "foreground", width)]


def _get_marker_kind(point: TrendPoint) -> str:
    return point.marks[0] if point.marks else "live"


def _find_line_segments(points: Sequence[TrendPoint]) -> list[tuple[int, int, bool]]:
    """Return `(start_index, end_index, is_grader_unconfirmed)` for each pair of connected points."""
    joined = [index for index, point in enumerate(points) if point.joined]
    return [
        (start, end, any("grader" in point.unknown for point in points[start + 1 : end + 1]))
        for start, end in pairwise(joined)
        if points[start].segment == points[end].segment
    ]


def _build_change_rule(point: TrendPoint, x: float, top: float, bottom: float, scale: float = 1) -> list[PathShape]:
    """Return a double vertical line for a break, or a dotted line for a deployment. A deployment adds a triangle."""
    shapes = [
        PathShape(format_line_path(x + side * scale, top, x + side * scale, bottom), "warn", 1.2 * scale)
        for side in (-2, 2)
    ]
    if not point.is_break:
        shapes = [PathShape(format_line_path(x, top, x, bottom), "deploy", 1.5 * scale, dashes="2 3")]
    if any(change.check == "target" for change in point.changes):
        shapes.append(PathShape(f"M{x - 6:.1f} {bottom:.1f}h12l-6 -10z", "deploy", filled=True))
    return shapes


def _draw_plot(drawing: Drawing, plot: _Plot, ticks: Sequence[float], change_rule_top: float) -> None:
    points, scale = plot.points, max(0.3, min(plot.font_size / 13, plot.column_width / 18))
    for start, end, is_unconfirmed in _find_line_segments(points):
        heights = plot.get_y(points[start].family_rate), plot.get_y(points[end].family_rate)
        path_data = format_line_path(plot.get_x(start), heights[0], plot.get_x(end), heights[1])
        drawing.add_shapes(
            PathShape(path_data, "accent", max(1, 2.4 * scale), dashes=_DASHES if is_unconfirmed else "")
        )
    # The band covers the line, which must not appear to pass through a point that is not joined.
    band_width, band_top = min(plot.column_width, 84 * scale), plot.top - 1.9 * plot.font_size
    for index in (index for index, point in enumerate(points) if not point.joined):
        drawing.add_shapes(
            PathShape(
                format_rectangle_path(plot.get_x(index) - band_width / 2, band_top, band_width, plot.bottom - band_top),
                "shade",
                filled=True,
            )
        )
    for tick in ticks:
        y = plot.get_y(tick)
        grid_line = PathShape(format_line_path(plot.left, y, plot.right, y), "border" if tick else "muted", 1)
        drawing.shapes.insert(0 if tick else len(drawing.shapes), grid_line)
        drawing.add_shapes(TextShape(plot.left - 8, y + 4, format_percent(tick), plot.font_size - 1, anchor="end"))
    for index, point in enumerate(points):
        if point.changes:
            drawing.add_shapes(
                *_build_change_rule(point, plot.get_left_edge(index), change_rule_top, plot.bottom, max(0.5, scale))
            )
        if point.rate:
            x, low, high, cap_width = (
                plot.get_x(index),
                plot.get_y(point.rate.lower),
                plot.get_y(point.rate.upper),
                5 * scale,
            )
            whisker = format_line_path(x, low, x, high) + "".join(
                format_line_path(x - cap_width, y, x + cap_width, y) for y in (low, high)
            )
            drawing.add_shapes(PathShape(whisker, "accent" if point.joined else "muted", 1.6 * scale, opacity=0.6))
            drawing.add_shapes(*_build_marker(_get_marker_kind(point), x, plot.get_y(point.family_rate), 5.5 * scale))
    drawing.height = plot.bottom


def _draw_counts(drawing: Drawing, plot: _Plot) -> int:
    """Draw counts above the intervals or, in narrow columns, rotated below the axis. Return the label spacing."""
    counts = [trend_view.format_failures(point) for point in plot.points]
    if max(estimate_text_width(text, plot.font_size) for text in counts) + 6 <= plot.column_width:
        for index, (point, text) in enumerate(zip(plot.points, counts, strict=True)):
            y = plot.get_y(point.rate.upper if point.rate else 0) - 0.6 * plot.font_size
            # The background covers the grid lines behind the digits.
            width = estimate_text_width(text, plot.font_size)
            background = format_rectangle_path(
                plot.get_x(index) - width / 2, y - 0.85 * plot.font_size, width, 1.05 * plot.font_size
            )
            if point.joined:
                drawing.add_shapes(PathShape(background, "surface", filled=True))
            drawing.add_shapes(
                TextShape(
                    plot.get_x(index),
                    y,
                    text,
                    plot.font_size,
                    "foreground" if point.joined else "muted",
                    "middle",
                    True,
                )
            )
        return 1
    size = plot.font_size - 2
    label_indexes = plot.select_label_indexes(size * 1.25)
    for index in label_indexes:
        color: ChartColor = "foreground" if plot.points[index].joined else "muted"
        drawing.add_shapes(
            TextShape(plot.get_x(index) + size / 3, plot.bottom + 8, counts[index], size, color, "end", rotated=True),
            PathShape(format_line_path(plot.get_x(index), plot.bottom, plot.get_x(index), plot.bottom + 4), "muted", 1),
        )
    drawing.height += 6 + max(estimate_text_width(counts[index], size) for index in label_indexes)
    return -label_indexes.step


def _draw_dates(drawing: Drawing, plot: _Plot, *, with_marks: bool) -> None:
    size, labels = plot.font_size - 1, trend_view.format_labels(plot.points)
    stacks = [[label] for label in labels]
    if max(estimate_text_width(label, size) for label in labels) + 10 > plot.column_width:
        stacks = [[" ".join(parts[:2]), " ".join(parts[2:])] for parts in map(str.split, labels)]
    label_width = max(estimate_text_width(line, size) for stack in stacks for line in stack) + 10
    marks = [trend_view.format_marks(point) for point in plot.points]
    if with_marks and all(
        estimate_text_width(mark, size) + 6 <= plot.column_width for point_marks in marks for mark in point_marks
    ):
        stacks = [stack + point_marks for stack, point_marks in zip(stacks, marks, strict=True)]
    label_indexes = [
        index
        for index in plot.select_label_indexes(label_width)
        if plot.get_x(index) + label_width / 2 - 5 <= drawing.width
    ]
    for index in label_indexes:
        for row, line in enumerate(stacks[index]):
            y = drawing.height + 6 + 1.3 * size * (row + 1)
            drawing.add_shapes(TextShape(plot.get_x(index), y, line, size, "muted" if row else "foreground", "middle"))
    drawing.height += 8 + 1.3 * size * max((len(stacks[index]) for index in label_indexes), default=0)


def _draw_areas(drawing: Drawing, plot: _Plot, get_link: GapLinkBuilder | None) -> None:
    labels, height = trend_view.format_labels(plot.points), plot.bottom - plot.top
    for index, (before, after) in enumerate(pairwise(plot.points)):
        if get_link and (url := get_link(before, after)):
            title = f"Explain the change from {labels[index]} to {labels[index + 1]}"
            drawing.add_shapes(
                TooltipArea(format_rectangle_path(plot.get_x(index), plot.top, plot.column_width, height), title, url)
            )
    width = min(plot.column_width / 3, 24) if get_link else plot.column_width
    for index, (label, point) in enumerate(zip(labels, plot.points, strict=True)):
        drawing.add_shapes(
            TooltipArea(
                format_rectangle_path(plot.get_x(index) - width / 2, plot.top, width, height),
                trend_view.format_tooltip(label, point),
            )
        )


def _build_inline_reasons(plot: _Plot, top: float) -> list[TextShape] | None:
    """Return each change's reason, positioned beside its line, or None if any reason does not fit."""
    change_indexes = [index for index, point in enumerate(plot.points) if point.changes]
    texts = []
    for index, end in pairwise([*change_indexes, len(plot.points)]):
        x, available_width = plot.get_left_edge(index) + 10, (end - index) * plot.column_width - 16
        if available_width < 110:
            return None
        lines: list[tuple[str, ChartColor]] = []
        for change in plot.points[index].changes:
            lines.append((trend_view.CHANGE_LABELS[change.check], "deploy" if change.check == "target" else "warn"))
            lines += [(line, "muted") for line in wrap_text(change.reason, available_width, 12, 7)]
        if len(lines) > 6:
            return None
        texts += [
            TextShape(x, top + 11 + 15 * row, line, 12, color, bold=color != "muted")
            for row, (line, color) in enumerate(lines)
        ]
    return texts


def _build_numbered_reasons(plot: _Plot, y: float) -> tuple[list[TextShape], list[str]]:
    """Return number labels for the latest changes, and the numbered reasons. Nearby changes share a number."""
    change_indexes = [index for index, point in enumerate(plot.points) if point.changes]
    groups: list[list[int]] = []
    for index in change_indexes[-_MAX_LISTED_CHANGE_COUNT:]:
        if groups and (index - groups[-1][0]) * plot.column_width < 16:
            groups[-1].append(index)
        else:
            groups.append([index])
    labels = trend_view.format_labels(plot.points)
    numbers = [
        TextShape(plot.get_left_edge(group[0]), y, str(number), 12, "foreground", "middle", True)
        for number, group in enumerate(groups, 1)
    ]
    listed_reasons = [
        f"({number}) {labels[index]} · {change}"
        for number, group in enumerate(groups, 1)
        for index in group
        for change in trend_view.format_changes(plot.points[index])
    ]
    if omitted_count := len(change_indexes[:-_MAX_LISTED_CHANGE_COUNT]):
        listed_reasons.append(
            f"The reasons for {format_count(omitted_count, 'earlier change')} are in the trend's table."
        )
    return numbers, listed_reasons


def _build_legend_entries(points: Sequence[TrendPoint]) -> list[tuple[str, _SymbolFactory]]:
    """Return a label and an `(x, y) -> shapes` factory for each symbol that the chart uses."""

    kinds, dash_states = (
        {_get_marker_kind(point) for point in points if point.rate},
        {dashed for *_, dashed in _find_line_segments(points)},
    )
    entries: list[tuple[str, _SymbolFactory]] = [
        (text, partial(_build_marker, kind, r=5)) for kind, text in _MARKER_LABELS.items() if kind in kinds
    ]
    if False in dash_states:
        entries.append(
            ("Same suite and grader", lambda x, y: [PathShape(format_line_path(x - 9, y, x + 9, y), "accent", 2.4)])
        )
    if True in dash_states:
        entries.append(
            (
                "Same suite, grader unconfirmed",
                lambda x, y: [PathShape(format_line_path(x - 8, y, x + 8, y), "accent", 2.4, dashes=_DASHES)],
            )
        )
    if not all(point.joined for point in points):
        entries.append(
            ("Drawn apart", lambda x, y: [PathShape(format_rectangle_path(x - 8, y - 8, 16, 16), "shade", filled=True)])
        )
    if any(point.is_break for point in points):
        entries.append(
            (
                "Break: not comparable",
                lambda x, y: [
                    PathShape(format_line_path(x + offset, y - 8, x + offset, y + 8), "warn", 1.2) for offset in (-2, 2)
                ],
            )
        )
    if any(change.check == "target" for point in points for change in point.changes):
        entries.append(("Deployment", lambda x, y: [PathShape(f"M{x - 6} {y + 5}h12l-6 -10z", "deploy", filled=True)]))
    return entries


def _draw_legend(drawing: Drawing, points: Sequence[TrendPoint]) -> None:
    drawing.height += 14
    drawing.add_shapes(
        PathShape(format_line_path(_MARGIN, drawing.height, drawing.width - _MARGIN, drawing.height), "border", 1)
    )
    x: float = drawing.width
    for text, build_symbol in _build_legend_entries(points):
        if x + (width := 24 + estimate_text_width(text, 11.5)) > drawing.width - _MARGIN:
            x, drawing.height = _MARGIN, drawing.height + 24
        drawing.add_shapes(
            *build_symbol(x + 9, drawing.height - 4), TextShape(x + 24, drawing.height, text, 12, "foreground")
        )
        x += width + 12


def _describe_method(trend: Trend, points: Sequence[TrendPoint], spacing: int) -> str:
    sentences = (
        trend_view.METHOD_NOTE,
        "Runs are evenly spaced; times are UTC.",
        f"A run with over {format_percent(MAX_UNGRADED_FRACTION)} ungraded is drawn apart."
        if any(point.ungraded for point in points)
        else "",
        f"Counts are printed for 1 run in {spacing}; the trend's table has them all." if spacing > 1 else "",
        *trend_view.list_unknowns(points),
        trend_view.describe_exclusions(trend),
    )
    return " ".join(filter(None, sentences))


def build_chart(trend: Trend, line_index: int, get_link: GapLinkBuilder | None = None) -> Drawing:
    """Return the chart of the line at `line_index`. `get_link` returns the URL for two adjacent points."""
    points = trend.get_points(line_index)
    drawing, ticks = Drawing(trend_view.format_title(trend, line_index), _WIDTH), _compute_ticks(points, 7)
    drawing.add_paragraph(TextShape(_MARGIN, 16, drawing.title, 21, "foreground", bold=True), 2)
    drawing.add_paragraph(TextShape(_MARGIN, 5, trend_view.format_headline(points), 14))
    top = drawing.height + 24

    def create_plot(y: float) -> _Plot:
        return _Plot(points, _MARGIN + 60, _WIDTH - _MARGIN, y + 32, y + 302, ticks[-1], 14)

    texts, listed_reasons = _build_inline_reasons(create_plot(top), top), list[str]()
    if texts is None:
        texts, listed_reasons = _build_numbered_reasons(create_plot(top), top + 6)
    plot = create_plot(max((text.y for text in texts), default=top - 8))
    _draw_plot(drawing, plot, ticks, top + 12 if listed_reasons else top)
    axis = TextShape(
        _MARGIN + 9, (plot.top + plot.bottom) / 2, "Failed, of distinct cases", anchor="middle", rotated=True
    )
    drawing.add_shapes(axis, *texts)
    spacing = _draw_counts(drawing, plot)
    _draw_dates(drawing, plot, with_marks=True)
    _draw_areas(drawing, plot, get_link)
    for index, reason in enumerate(listed_reasons):
        drawing.add_paragraph(TextShape(_MARGIN, 0 if index else 10, reason, 12, "foreground"), 2)
    _draw_legend(drawing, points)
    drawing.add_paragraph(TextShape(_MARGIN, 8, _describe_method(trend, points, spacing), 11.5), 5)
    drawing.height = math.ceil(drawing.height + 22)
    return drawing


def build_plugin_charts(plugins: Mapping[str, Sequence[TrendPoint]]) -> list[Drawing]:
    """Return a small chart for each of `plugins`, all with the same y axis."""
    ticks = _compute_ticks((point for points in plugins.values() for point in points), 4)
    drawings = []
    for plugin, points in plugins.items():
        drawing = Drawing(plugin, _SMALL_WIDTH)
        drawing.add_paragraph(TextShape(14, 6, plugin, 14, "foreground", bold=True), 2)
        plot = _Plot(points, 46, _SMALL_WIDTH - 14, drawing.height + 32, drawing.height + 152, ticks[-1], 11)
        _draw_plot(drawing, plot, ticks, plot.top - 1.9 * plot.font_size)
        _draw_counts(drawing, plot)
        _draw_dates(drawing, plot, with_marks=False)
        _draw_areas(drawing, plot, None)
        drawing.height = math.ceil(drawing.height + 10)
        drawings.append(drawing)
    return drawings
