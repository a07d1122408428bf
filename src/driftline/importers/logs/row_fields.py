"""Read the fields that any row may have beside its request and reply: case key, trace id, usage and latency."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any

from msgspec.structs import replace

from driftline.core.models.usage import Usage
from driftline.core.text.field_paths import MISSING, decode_json_container, get_field
from driftline.core.text.hashing import encode_canonical_json
from driftline.core.text.json_values import JsonObject, as_dict, get_first_value, parse_timestamp
from driftline.core.text.passages import CONTEXT_FIELDS
from driftline.providers.dialects.usage import normalize_usage, parse_amount, parse_usage

DEFAULT_KEY_FIELDS = ("case_id", "test_id", "example_id", "task_id")
_TRACE_ID_FIELDS = ("trace_id", "traceId", "traceID", "Trace ID", "Trace Id")
_LATENCY_FIELDS = ("latency_ms", "latencyMs", "duration_ms", "durationMs", "response_time_ms", "delay_ms")
_SHARED_FIELDS = frozenset((*_TRACE_ID_FIELDS, *_LATENCY_FIELDS, *CONTEXT_FIELDS, "usage", "tags"))
_UNKNOWN_USAGE = Usage()


def find_case_key(sources: Iterable[Any], key_field: str) -> tuple[str, str] | None:
    """Return the name and value of `key_field`, or else of a default key field, in the first source that has it."""
    mappings = [source for source in sources if source and isinstance(source, dict)]
    for name in (key_field,) if key_field else DEFAULT_KEY_FIELDS:
        for mapping in mappings:
            value = get_field(mapping, name) if key_field else mapping.get(name)
            if value is MISSING and name.startswith("metadata."):
                value = get_field(mapping, name.removeprefix("metadata."))
            if value is not MISSING and value is not None and value != "":
                return name, value if isinstance(value, str) else encode_canonical_json(value)
    return None


def get_shared_fields(row: Any) -> JsonObject:
    """Return the `trace_id`, `usage`, `latency_ms`, `tags` and `context` that `row` has, under those names."""
    if not isinstance(row, dict) or _SHARED_FIELDS.isdisjoint(row):
        return {}
    fields = {
        "trace_id": get_trace_id(row),
        "usage": normalize_usage(decode_json_container(row.get("usage"))),
        "latency_ms": parse_amount(get_first_value(row, *_LATENCY_FIELDS)),
        "tags": decode_json_container(row.get("tags")),
        "context": get_first_value(row, *CONTEXT_FIELDS),
    }
    return {name: value for name, value in fields.items() if value or value == 0}


def get_latency_field(start_time: Any, end_time: Any) -> JsonObject:
    """Return `{"latency_ms": ...}` for two timestamps in any format, or {} if either is invalid."""
    if not (end_time and (end := parse_timestamp(end_time)) and (start := parse_timestamp(start_time))):
        return {}
    latency_ms = (datetime.fromisoformat(end) - datetime.fromisoformat(start)) / timedelta(milliseconds=1)
    return {"latency_ms": latency_ms} if latency_ms >= 0 else {}


def get_trace_id(fields: JsonObject) -> str:
    """Return the trace id in `fields`, or "". OpenTelemetry writes zeros for a span outside any trace."""
    value = get_first_value(fields, *_TRACE_ID_FIELDS)
    if type(value) is int:
        return str(value)
    is_zeros = isinstance(value, str) and len(value) >= 16 and not value.strip("0x-")
    return value if isinstance(value, str) and not is_zeros and value not in ("None", "null") else ""


def get_usage(metadata: JsonObject) -> Usage | None:
    """Return the usage in an observation's `metadata`, or None if it records none."""
    if not metadata:
        return None
    fields = as_dict(decode_json_container(metadata.get("usage")))
    latency_ms = parse_amount(get_first_value(metadata, *_LATENCY_FIELDS))
    usage = replace(
        parse_usage(fields or metadata),
        latency_seconds=None if latency_ms is None else latency_ms / 1000,
        cost=parse_amount(fields.get("cost")),
    )
    return None if usage == _UNKNOWN_USAGE else usage
