"""A trend as one SVG image, with the charts of its lines stacked vertically."""

from driftline.reporting.formats.base import BuiltinReportFormat
lazy from driftline.analysis.trend import Trend
lazy from driftline.reporting.charts.trend import build_chart
lazy from driftline.reporting.html.environment import render_template


class SvgFormat:
    option_help = "Write the chart alone, for a slide."
    signature = placeholder = b""

    @property
    def result_types(self) -> tuple[type, ...]:
        return (Trend,)

    def render_result(self, result: Trend) -> str:
        drawings = [build_chart(result, line_index) for line_index in result.line_indexes]
        return render_template("chart.svg", drawings=drawings, role="file")


FORMAT: BuiltinReportFormat = SvgFormat()
