"""The importer of the run records that `driftline runs export` writes."""

import re
from contextlib import suppress
from pathlib import Path

import msgspec

from driftline.core.config.settings import Config
from driftline.core.io.versioned_json import decode_versioned_json
from driftline.core.models.run import RECORD_FORMAT, RECORD_VERSION, RunRecord


class _FormatHeader(msgspec.Struct):
    format: str


def has_format(content: bytearray, format_name: str) -> bool:
    """Return whether `content` is a JSON object whose `format` is `format_name`.

    A truncated file matches if `format` is its first key, as driftline writes it.
    """
    quoted_name = f'"{format_name}"'.encode()
    if re.match(rb'\s*{\s*"format": ?' + re.escape(quoted_name), content):
        return True
    with suppress(ValueError, RecursionError):
        return quoted_name in content and msgspec.json.decode(content, type=_FormatHeader).format == format_name
    return False


def read_records(path: Path, content: bytearray, config: Config) -> list[RunRecord] | None:
    """Return the exported record unchanged: it was redacted when it was first stored."""
    if not has_format(content, RECORD_FORMAT):
        return None
    next_step = "Export it again: `driftline runs export`."
    return [decode_versioned_json(path, content, RunRecord, version=RECORD_VERSION, next_step=next_step)]
