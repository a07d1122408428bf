"""Any result as JSON."""

from collections.abc import Iterator

from driftline.core.io.files import encode_pretty_json, iter_pretty_json
from driftline.reporting.formats.base import PLACEHOLDER_MESSAGE, BuiltinReportFormat
lazy from driftline.core.models.gate_report import GateReport


class JsonFormat:
    option_help = "Write the full report as JSON."
    result_types = (object,)
    signature = rb'{\s+"gate": "'
    placeholder = encode_pretty_json({"gate": "incomplete", "error": PLACEHOLDER_MESSAGE, "shifts": [], "cases": []})

    def render_result(self, result: object) -> str | Iterator[bytes]:
        if isinstance(result, GateReport):
            return iter_pretty_json(result, "cases")
        return encode_pretty_json(result).decode()


FORMAT: BuiltinReportFormat = JsonFormat()
