"""The registry of report formats, and the function that renders a result in any of them."""

from driftline.core.errors import InputError
from driftline.core.registry import Registry
from driftline.reporting.formats.base import ReportFormat
lazy from driftline.analysis.explain import Explanation
lazy from driftline.analysis.trend import Trend
lazy from driftline.core.models.audit import Audit
lazy from driftline.core.models.gate_report import GateReport
lazy from driftline.core.models.run import RunRecord

REPORT_FORMATS = Registry[ReportFormat](
    "driftline.report_formats",
    "report format",
    {
        "json": "driftline.reporting.formats.json:FORMAT",
        "md": "driftline.reporting.formats.markdown:FORMAT",
        "html": "driftline.reporting.formats.html:FORMAT",
        "junit": "driftline.reporting.formats.junit:FORMAT",
        "record": "driftline.reporting.formats.record:FORMAT",
        "svg": "driftline.reporting.formats.svg:FORMAT",
        "csv": "driftline.reporting.formats.csv:FORMAT",
    },
)


def load_report_format(name: str, *result_types: type) -> ReportFormat:
    """Return the format called `name`. Raise InputError if `result_types` are given and it accepts none."""
    report_format = REPORT_FORMATS.load_extension(name)
    if result_types and not any(issubclass(result_type, report_format.result_types) for result_type in result_types):
        accepted_names = ", ".join(accepted.__name__ for accepted in report_format.result_types)
        raise InputError(
            f"The report format {name!r} cannot render {result_types[0].__name__}; it accepts {accepted_names}.",
            "Choose another format. `json` accepts every result.",
        )
    return report_format


def render(result: GateReport | Explanation | Audit | Trend | RunRecord, kind: str) -> str:
    """Return `result` as the text that `--out-KIND` or `--out KIND=FILE` writes.

    `kind` is "json", "md", "html", "junit", "record", "svg", "csv" or the name of an installed format.
    """
    content = load_report_format(kind, type(result)).render_result(result)
    return content if isinstance(content, str) else b"".join(content).decode()
