"""The variables of `trend.html`."""

from collections.abc import Iterable

from driftline.analysis.trend import Trend, list_plugins, restrict_to_plugin
from driftline.reporting.charts.trend import GapLinkBuilder, build_chart, build_plugin_charts
from driftline.reporting.html.environment import render_template
from driftline.reporting.views import trend as trend_view


def build_trend_context(
    trend: Trend, line_indexes: Iterable[int], get_link: GapLinkBuilder | None = None
) -> dict[str, object]:
    """Return the variables for the lines at `line_indexes`. `get_link` returns the URL for two adjacent points."""
    lines = [_build_line_context(trend, line_index, get_link) for line_index in line_indexes]
    return {"lines": lines, "notes": trend_view.list_notes(trend), "trend_view": trend_view}


def _build_line_context(trend: Trend, line_index: int, get_link: GapLinkBuilder | None) -> dict[str, object]:
    points = trend.get_points(line_index)
    plugin_charts = build_plugin_charts(
        {plugin: [restrict_to_plugin(point, plugin) for point in points] for plugin in list_plugins(points)}
    )
    return {
        "title": trend_view.format_title(trend, line_index),
        "chart": render_template("chart.svg", drawings=[build_chart(trend, line_index, get_link)], role="full"),
        "plugins": [render_template("chart.svg", drawings=[chart], role="small") for chart in plugin_charts],
        "has_strategies": any(map(trend_view.describe_strategies, points)),
        "runs": list(zip(trend_view.format_labels(points), points, strict=True)),
    }
