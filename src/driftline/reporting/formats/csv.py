"""A trend as CSV: a row for each run, followed by a row for each of its plugins."""

import io
lazy import csv

from driftline.reporting.formats.base import BuiltinReportFormat
lazy from driftline.analysis.trend import Trend, TrendPoint, restrict_to_plugin
lazy from driftline.reporting.terminal.buffer import escape_control_characters
lazy from driftline.reporting.views import trend as trend_view
lazy from driftline.reporting.views.run import format_target_name


class CsvFormat:
    option_help = "Write a row for each run, and for each of its plugins."
    signature = placeholder = b""

    @property
    def result_types(self) -> tuple[type, ...]:
        return (Trend,)

    def render_result(self, result: Trend) -> str:
        rows = []
        for point in result.points:
            line_name = result.lines[point.line]
            rows.append(_build_row(point, line_name, result.plugin))
            rows += [_build_row(restrict_to_plugin(point, plugin), line_name, plugin) for plugin in point.plugins]
        output = io.StringIO()
        writer = csv.DictWriter(output, rows[0])
        writer.writeheader()
        writer.writerows(rows)
        return "\ufeff" + output.getvalue()  # Excel needs the byte-order mark to detect UTF-8.


FORMAT: BuiltinReportFormat = CsvFormat()


def _build_row(point: TrendPoint, line_name: str, plugin: str | None) -> dict[str, object]:
    rate, reasons = point.rate, {change.check: change.reason for change in point.changes}
    row = {
        "line": line_name,
        "run": point.run,
        "started": point.started,
        "plugin": plugin,
        "segment": point.segment,
        **{name: getattr(point, name) for name in ("planned", "passed", "failed", "ungraded", "replayed", "graded")},
        "rate": rate and round(point.family_rate, 6),
        **{name: rate and round(getattr(rate, name), 6) for name in ("lower", "upper", "effective_n")},
        "joined": point.joined,
        "marks": " ".join(point.marks),
        **{f"{check}_change": reasons.get(check) for check in ("suite", "grader", "target")},
        "unknown": " ".join(point.unknown),
        "unflagged": point.unflagged,
        "target": format_target_name(point.record),
        "deployment": point.record.target.deployment,
        **{name: rate and getattr(rate, name) for name in ("failed_families", "families")},
        "strategies": trend_view.describe_strategies(point),
    }
    return {name: _escape_cell(value) for name, value in row.items()}


def _escape_cell(value: object) -> object:
    """Return `value` on one line, with a leading apostrophe if a spreadsheet would evaluate it as a formula."""
    if not isinstance(value, str):
        return value
    text = escape_control_characters(" ".join(value.split()))
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text
