"""Look up a value in decoded JSON by a path such as `choices[0].text`."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec

PATH_SEGMENT = re.compile(r"[^.\[\]]+")
MISSING = sentinel("MISSING")


@lru_cache(maxsize=1024)
def normalize_column_name(name: str) -> str:
    return name.strip().lower().replace(" ", "_")


def get_field(row: Any, path: str) -> Any:
    """Return the value at `path`, such as `choices[0].text` or `turns.-1`, or `MISSING`.

    Strings that contain JSON are decoded along the path, and a key also matches by its normalized column name.
    """
    steps = (
        [path]
        if isinstance(row, dict) and normalize_column_name(path) in map(normalize_column_name, row)
        else PATH_SEGMENT.findall(path.removeprefix("$."))
    )
    for step in steps:
        row = decode_json_container(row)
        if isinstance(row, dict):
            normalized_matches = (
                value for key, value in row.items() if normalize_column_name(key) == normalize_column_name(step)
            )
            row = row[step] if step in row else next(normalized_matches, MISSING)
        elif isinstance(row, list) and re.fullmatch(r"-?\d{1,9}", step) and -len(row) <= int(step) < len(row):
            row = row[int(step)]
        else:
            return MISSING
    return row


def decode_json_container(value: Any) -> Any:
    """Decode `value` if it is a string that contains a JSON object or array, else return it unchanged."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(value)
    return value
