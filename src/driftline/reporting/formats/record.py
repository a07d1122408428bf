"""A run record as the portable JSON file that `explain` and `trend` read."""

from driftline.core.io.files import encode_pretty_json
from driftline.core.models.run import RunRecord
from driftline.reporting.formats.base import BuiltinReportFormat


class RecordFormat:
    option_help = "Write the run's portable record, for explain and trend."
    result_types = (RunRecord,)
    signature = rb'{\s+"format": "driftline-run"'
    placeholder = b""  # An earlier record may be the only copy of its run, so it must not be overwritten.

    def render_result(self, result: RunRecord) -> str:
        return encode_pretty_json(result).decode()


FORMAT: BuiltinReportFormat = RecordFormat()
