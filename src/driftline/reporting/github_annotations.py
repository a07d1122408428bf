"""A gate report as GitHub Actions annotations."""

from collections.abc import Iterator
from contextlib import suppress

from driftline.core.config.loader import resolve_project_path
from driftline.core.errors import InputError
from driftline.core.io.files import read_bytes
from driftline.core.models.gate_report import GateReport
from driftline.reporting.terminal.buffer import escape_control_characters
from driftline.reporting.views import gate as gate_view
from driftline.reporting.views.run import format_counts

# GitHub displays ten annotations of each level per step, and the verdict uses one.
_MAX_CASE_COUNT = 9
_MESSAGE_ESCAPES = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_PROPERTY_ESCAPES = _MESSAGE_ESCAPES | str.maketrans({":": "%3A", ",": "%2C"})


def _format_command(level: str, message: str, **properties: str) -> str:
    encoded_properties = ",".join(
        f"{name}={escape_control_characters(value).translate(_PROPERTY_ESCAPES)}" for name, value in properties.items()
    )
    return f"::{level} {encoded_properties}::{escape_control_characters(message).translate(_MESSAGE_ESCAPES)}"


def format_annotations(report: GateReport) -> Iterator[str]:
    """Yield a workflow command for the verdict, then one for each top-ranked case at its line in the suite file."""
    lines = [gate_view.format_headline(report), *gate_view.format_shift_lines(report)]
    lines += [
        f"Run {report.run.id if report.run else ''}: {format_counts(report.counts)}",
        gate_view.format_method(report),
    ]
    level = "notice" if report.gate == "pass" else "error"
    yield _format_command(level, "\n".join(lines), title=f"driftline {gate_view.VERDICT_LABELS[report.gate]}")
    suite_name, content = report.run.suite.name if report.run else None, bytearray()
    with suppress(InputError):
        content = read_bytes(resolve_project_path(suite_name)) if suite_name else content
    for case in gate_view.select_notable_cases(report)[:_MAX_CASE_COUNT]:
        offset = content.find(f'"id": "{case.id}"'.encode())
        location = (
            {"file": suite_name, "line": str(content.count(b"\n", 0, offset) + 1)} if suite_name and offset >= 0 else {}
        )
        title = f"{case.probe.plugin} hit" if case.probe else case.status
        message = "\n".join([case.prompt, *gate_view.format_finding_lines(case)[:3]])
        yield _format_command(
            "error" if report.is_blocking(case) else "warning", message, **location, title=f"{title} {case.id[:8]}"
        )
