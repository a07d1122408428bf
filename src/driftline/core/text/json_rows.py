"""Decode the rows of a log, within limits on size and depth."""

import json
import re
from typing import Any, NamedTuple

import msgspec

MAX_ROW_BYTES = 64 << 20
MAX_DEPTH = 100
TOO_LARGE = f"larger than {MAX_ROW_BYTES >> 20} MB"
TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"
NOT_UTF8 = "not UTF-8 (save the file as UTF-8)"

_decode = msgspec.json.Decoder().decode
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


class MalformedRow(NamedTuple):
    reason: str


# JSON text, a table row's cells by column name, or the reason why the row is unreadable.
RawRow = bytes | dict[str, str | None] | MalformedRow


def decode_row(row: bytes) -> Any:
    """Return the JSON value of `row`, or a `MalformedRow`. NaN becomes None, and a lone surrogate U+FFFD."""
    try:
        return _decode(row)
    except msgspec.DecodeError, UnicodeDecodeError:
        pass
    try:
        value = json.loads(row.decode().strip("\ufeff \t\r,"), strict=False, parse_constant=lambda _: None)
    except UnicodeDecodeError:
        return MalformedRow(NOT_UTF8)
    except ValueError:
        return MalformedRow("not valid JSON")
    return json.loads(
        _LONE_SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False)), parse_constant=lambda _: None
    )


def is_too_deep(values: list[Any]) -> bool:
    for _ in range(MAX_DEPTH + 1):
        containers = [
            value.values() if isinstance(value, dict) else value for value in values if isinstance(value, dict | list)
        ]
        values = [*container for container in containers]
        if not values:
            return False
    return True
