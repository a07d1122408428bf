"""The registry of log formats, and the dispatch of a row to the first format that recognises it."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import msgspec

from driftline.core.models.messages import Observation
from driftline.core.registry import Registry
from driftline.core.text.json_values import JsonObject, as_dict, decode_embedded_json
from driftline.importers.logs.formats import batch, exchange, traces
from driftline.importers.logs.formats.base import (
    NOT_A_MODEL_CALL,
    TOO_DEEP,
    LogFormat,
    ParsedCall,
    ParsedItem,
    ParseResult,
    SkippedRow,
)

# Module names in priority order. A product's export has marker keys. A generic format is recognised by its structure,
# so it is tried only after envelopes are unwrapped.
_PRODUCT_FORMATS = ("batch", "bedrock", "litellm", "helicone", "langfuse", "langsmith", "braintrust", "datadog", "otel")
_GENERIC_FORMATS = ("exchange", "training")
_ENVELOPE_KEYS = ("data", "events", "logEvents", "observations", "traces", "runs", "spans", "requests")
_MAX_ENVELOPE_DEPTH = 6

LOG_FORMATS = Registry[LogFormat[Any]](
    "driftline.log_formats",
    "log format",
    {name: f"driftline.importers.logs.formats.{name}" for name in (*_PRODUCT_FORMATS, *_GENERIC_FORMATS)},
)


def parse_builtin_row(row: Any) -> ParseResult | None:
    """Return the items in `row`, a decoded JSON value or a CSV row, or None if no built-in format recognises it."""
    try:
        return _parse_value(row, 0)
    except RecursionError:
        return [SkippedRow(exchange.FORMAT, TOO_DEEP)]


def parse_installed_row(row: JsonObject) -> ParseResult | None:
    """Return the items from the first installed format, by name, that recognises `row`, or None.

    If a format raises and no other recognises `row`, the row is skipped. The reason names only the exception's type,
    because its message may quote unredacted text.
    """
    failure: ParseResult | None = None
    for name in LOG_FORMATS.installed_names:
        LOG_FORMATS.load_extension(name)  # An import error is reported, not counted once per row.
        try:
            if (result := _instantiate_format(name).parse_row(row)) is None:
                continue
            # The round trip validates field types and leaves only JSON values, which redaction can traverse.
            observations = msgspec.json.decode(msgspec.json.encode(list(result)), type=list[Observation])
        except Exception as error:  # noqa: BLE001
            failure = failure or [SkippedRow(name, f"{type(error).__name__} in the log format")]
            continue
        return [
            ParsedCall(name, observation) if observation.prompt.strip() else SkippedRow(name, "no prompt")
            for observation in observations
        ] or [SkippedRow(name, NOT_A_MODEL_CALL)]
    return failure


def join_fragments(label: str, payloads: list[Any]) -> list[ParsedCall | SkippedRow]:
    """Parse the `payloads`, in file order, of all fragments with the format `label` and one key."""
    return batch.join_records(label, payloads) if label in batch.FORMATS else traces.join_spans(label, payloads)


@cache
def _instantiate_format(name: str) -> LogFormat:
    extension = LOG_FORMATS.load_extension(name)
    return extension() if isinstance(extension, type) else extension


@cache
def _load_parsers(names: tuple[str, ...]) -> list[Callable[[JsonObject], Sequence[ParsedItem] | None]]:
    return [LOG_FORMATS.load_extension(name).parse_row for name in names]


def _apply_formats(names: tuple[str, ...], row: JsonObject) -> ParseResult | None:
    for parse_row in _load_parsers(names):
        if (items := parse_row(row)) is not None:
            return list(items)
    return None


def _parse_value(value: Any, depth: int) -> ParseResult | None:
    if depth > _MAX_ENVELOPE_DEPTH:
        return None
    if not isinstance(value, dict):
        return _parse_list(value, depth) if isinstance(value, list) else None
    if (items := _apply_formats(_PRODUCT_FORMATS, value)) is not None:
        return items
    for key in _ENVELOPE_KEYS:
        if isinstance(value.get(key), list) and (items := _parse_list(value[key], depth)):
            return items
    # A CloudWatch event, or another log line whose `message` is the record.
    record = as_dict(decode_embedded_json(value["message"])) if "message" in value else None
    return (_parse_value(record, depth + 1) if record else None) or _apply_formats(_GENERIC_FORMATS, value)


def _parse_list(values: list[Any], depth: int) -> ParseResult | None:
    results = [_parse_value(value, depth + 1) for value in values]
    if (first_result := next(filter(None, results), None)) is None:
        return None
    unrecognised: ParseResult = [SkippedRow(first_result[0].format, "unrecognised entry")]
    return [*(unrecognised if items is None else items) for items in results]
