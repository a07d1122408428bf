"""Write a log as redacted observations, or preview the result."""

from itertools import islice

import msgspec

from driftline.core.config.loader import ensure_config
from driftline.core.config.settings import Config
from driftline.core.io.files import PathLike, open_atomic_output
from driftline.core.io.output_guard import validate_output_paths
from driftline.core.io.sources import LogSource, list_log_files
from driftline.core.models.base import Result
from driftline.core.models.import_stats import Tally
from driftline.core.models.messages import Observation
from driftline.core.text.formatting import truncate_text
from driftline.core.text.json_extraction import iter_leaves
from driftline.core.text.json_rows import MalformedRow, decode_row
from driftline.importers.logs.containers import read_batches
from driftline.importers.logs.extractor import LogEntry
from driftline.importers.logs.reader import extract_in_process, map_log
from driftline.redaction import get_redactor

PREVIEW_ROW_COUNT = 3
_PREVIEW_FIELD_COUNT = 40
_encode_lines = msgspec.json.Encoder().encode_lines


class Preview(Result, frozen=True):
    """The first `observations` of a log and its counts. `fields` maps the first row's paths to sample values."""

    log: Tally
    observations: tuple[Observation, ...]
    fields: dict[str, str]


def _encode_entries(entries: list[LogEntry]) -> bytes:
    return _encode_lines([entry.observation for entry in entries])


def import_logs(log: LogSource, out: PathLike, *, config: Config | None = None) -> Tally:
    """Write `log` to `out` as JSONL of redacted calls, gzipped if `out` ends in .gz. Return the counts."""
    validate_output_paths({"--out": out}, list_log_files(log))
    stats = Tally()
    with open_atomic_output(out) as file:
        file.writelines(
            map_log(log, msgspec.structs.replace(ensure_config(config), unit="call"), stats, _encode_entries)
        )
    return stats


def preview(log: LogSource, *, config: Config | None = None) -> Preview:
    """Import about the first megabyte of each file in `log`, without writing anything."""
    config = ensure_config(config)
    first_batches = [
        batch for path in list_log_files(log)[:10] for batch in islice(read_batches(path, config.fields), 1)
    ]
    entries, stats = extract_in_process(first_batches, config)
    rows = (
        decode_row(row) if isinstance(row, bytes) else row for batch in first_batches for _, row in batch.iter_rows()
    )
    first_row = get_redactor(config.redact).redact_value(
        next((row for row in rows if not isinstance(row, MalformedRow)), {})
    )
    fields = {
        path.removeprefix("$").lstrip("."): truncate_text(str(value))
        for path, value in islice(iter_leaves(first_row), _PREVIEW_FIELD_COUNT)
    }
    return Preview(stats, tuple(entry.observation for entry in entries[:PREVIEW_ROW_COUNT]), fields)
