"""Lenient accessors for decoded JSON of unknown shape."""

import json
from datetime import UTC, datetime
from typing import Any

import msgspec

JsonObject = dict[str, Any]

# Timestamps lie between the years 1973 and 5138, so the magnitude of an epoch time determines its unit.
_EPOCH_SECONDS_RANGE = (1e8, 1e11)


class InvalidObservationError(Exception):
    """A logged call cannot be converted to an observation. The message is a constant that never quotes the log."""


def as_dict(value: Any) -> JsonObject:
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def as_str(value: Any) -> str:
    return value if isinstance(value, str) else ""


def as_text(value: Any) -> str:
    """Return a string unchanged, None as "", and any other `value` as JSON."""
    if isinstance(value, str):
        return value
    return "" if value is None else json.dumps(value, ensure_ascii=False, default=str)


def get_first_value(mapping: JsonObject, *keys: str) -> Any:
    """Return the value of the first of `keys` that is neither None nor "" in `mapping`, else None."""
    for key in keys:
        value = mapping.get(key)
        if value is not None and value != "":
            return value
    return None


def get_nested(value: Any, *path: str | int) -> Any:
    """Return the item of `value` at `path`, a sequence of keys and indexes, or None."""
    for step in path:
        if isinstance(step, str):
            value = value.get(step) if isinstance(value, dict) else None
        else:
            value = value[step] if isinstance(value, list) and -len(value) <= step < len(value) else None
    return value


def decode_embedded_json(value: Any) -> Any:
    """Decode a string that contains a JSON object, array or string, at most twice. Return other values unchanged."""
    for _ in range(2):
        if not isinstance(value, str) or not value.lstrip().startswith(("{", "[", '"')):
            break
        try:
            value = msgspec.json.decode(value)
        except ValueError, RecursionError:
            break
    return value


def parse_timestamp(value: Any) -> str:
    """Convert ISO 8601, or an epoch time in any unit, to ISO 8601 in UTC. Return "" if `value` is invalid.

    A time without a zone is taken as UTC.
    """
    try:
        if isinstance(value, str) and not value.replace(".", "", 1).isdigit():
            timestamp = datetime.fromisoformat(value.strip().removesuffix(" UTC"))
            timestamp = timestamp.astimezone(UTC) if timestamp.tzinfo else timestamp
        else:
            timestamp = _parse_epoch_time(float(value))
    except TypeError, ValueError, OverflowError:
        return ""
    return timestamp.replace(tzinfo=None).isoformat() + "Z"


def _parse_epoch_time(count: float) -> datetime:
    for units_per_second in (1, 1e3, 1e6, 1e9):
        if _EPOCH_SECONDS_RANGE[0] <= count / units_per_second < _EPOCH_SECONDS_RANGE[1]:
            return datetime.fromtimestamp(count / units_per_second, UTC)
    raise ValueError(f"`count` is outside the range of epoch times; got {count}.")
