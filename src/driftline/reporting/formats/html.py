"""Results as self-contained HTML pages."""

from driftline.reporting.formats.base import PLACEHOLDER_MESSAGE, BuiltinReportFormat
lazy from driftline.analysis.explain import Explanation
lazy from driftline.analysis.trend import Trend
lazy from driftline.core.models.audit import Audit
lazy from driftline.core.models.gate_report import GateReport
lazy from driftline.reporting.html.environment import render_template
lazy from driftline.reporting.html.explain import build_explanation_context
lazy from driftline.reporting.html.gate import build_gate_context
lazy from driftline.reporting.html.trend import build_trend_context


class HtmlFormat:
    option_help = "Write a self-contained page."
    signature = rb"(?is)<!doctype html>.*driftline"
    placeholder = f"<!doctype html><title>driftline</title><h1>No verdict</h1><p>{PLACEHOLDER_MESSAGE}</p>\n".encode()

    @property
    def result_types(self) -> tuple[type, ...]:
        return GateReport, Audit, Explanation, Trend

    def render_result(self, result: GateReport | Audit | Explanation | Trend) -> str:
        match result:
            case GateReport():
                return render_template("gate.html", **build_gate_context(result))
            case Audit():
                return render_template("audit_page.html", audit=result)
            case Explanation():
                return render_template("explain.html", **build_explanation_context(result))
            case Trend():
                return render_template("trend.html", **build_trend_context(result, result.line_indexes))


FORMAT: BuiltinReportFormat = HtmlFormat()
