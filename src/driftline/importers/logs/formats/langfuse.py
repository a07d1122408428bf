"""Langfuse trace downloads, table exports, API pages and blob exports."""

from functools import lru_cache
from typing import Any

import msgspec

from driftline.core.text.json_values import JsonObject, as_dict, as_list, as_str, decode_embedded_json, get_first_value
from driftline.importers.logs.formats.base import ParsedItem, ParseResult
from driftline.importers.logs.formats.fields import (
    decode_id,
    decode_mapping,
    decode_null_cells,
    decode_reply_field,
    decode_structure,
    filter_user_metadata,
)
from driftline.importers.logs.formats.tool_spans import ToolSpan
from driftline.importers.logs.formats.traces import Span, create_fragment, list_document_texts
from driftline.providers.dialects.observation import PROVIDER_ERROR

FORMAT = "Langfuse"
_OBSERVATION_TYPES = set("GENERATION SPAN EVENT AGENT TOOL CHAIN RETRIEVER EVALUATOR EMBEDDING GUARDRAIL".split())
_TRACE_MARKER_KEYS = (
    "projectId",
    "project_id",
    "htmlPath",
    "bookmarked",
    "observations",
    "sessionId",
    "userId",
    "release",
)


def parse_row(row: JsonObject) -> ParseResult | None:
    if as_str(get_first_value(row, "type", "Type", "TYPE")) in _OBSERVATION_TYPES:
        fields = _normalize_keys(decode_null_cells(row))
        if "traceid" in fields or "starttime" in fields:
            return [_parse_observation(fields, "")]
    if "observations" in row and isinstance(row.get("trace"), dict):
        return _parse_trace(row["trace"], row["observations"] or row["trace"].get("observations"))
    if "timestamp" in row and "id" in row and "input" in row and any(key in row for key in _TRACE_MARKER_KEYS):
        return _parse_trace(decode_null_cells(row), row.get("observations"))
    return None


def _normalize_keys(row: JsonObject) -> JsonObject:
    return {_normalize_key(key): value for key, value in row.items()}


@lru_cache(maxsize=1024)
def _normalize_key(key: str) -> str:
    """Map `traceId`, the blob export's `trace_id` and a spreadsheet's `Trace Id` to one key."""
    return key.lower().replace("_", "").replace(" ", "")


def _parse_trace(trace: JsonObject, observations: Any) -> ParseResult:
    trace_id = decode_id(trace.get("id"))
    metadata = filter_user_metadata(trace.get("metadata")) | {
        "trace_id": trace_id,
        "tags": decode_structure(trace.get("tags")),
    }
    trace_span = Span(
        trace_id and f"trace {trace_id}",
        kind="trace",
        request=decode_embedded_json(trace.get("input")),
        reply=_decode_output(trace),
        details={"time": trace.get("timestamp"), "metadata": metadata},
        fields=decode_mapping(trace.get("metadata")) | {"tags": metadata["tags"]},
    )
    children = [
        _parse_observation(_normalize_keys(row), trace_id) for row in map(as_dict, as_list(observations)) if row
    ]
    return [create_fragment(FORMAT, trace_id, trace_span), *children]


def _parse_observation(row: JsonObject, trace_id: str) -> ParsedItem:
    trace_id = trace_id or decode_id(row.get("traceid"))
    span = Span(
        decode_id(row.get("id")),
        decode_id(row.get("parentobservationid")),
        "model" if row.get("type") == "GENERATION" else "other",
    )
    span.fields = decode_mapping(row.get("metadata")) | {"tags": get_first_value(row, "tags", "tracetags")}
    if row.get("type") == "RETRIEVER":
        span.documents = list_document_texts(row.get("output"))
    elif row.get("type") in ("TOOL", "SPAN"):
        # Before the type TOOL existed, a tool was logged as a span with its name.
        is_error = row.get("level") == "ERROR"
        span.tool = ToolSpan(
            *(row.get("name"), row.get("input"), row.get("output")),
            call_id=get_first_value(span.fields, "tool_call_id", "toolCallId"),
            time=row.get("starttime"),
            error=row.get("statusmessage") if is_error else None,
            is_error=is_error,
            is_typed=row["type"] == "TOOL",
        )
    elif span.kind == "model":
        span.end_time = row.get("endtime")
        span.skip_reason = PROVIDER_ERROR if row.get("level") == "ERROR" else ""
        span.request, span.reply = decode_embedded_json(row.get("input")), _decode_output(row)
        span.details = {
            "model": get_first_value(row, "model", "providedmodelname"),
            "time": row.get("starttime"),
            "settings": decode_mapping(row.get("modelparameters")),
            "usage": decode_mapping(get_first_value(row, "usagedetails", "usage")),
            "metadata": filter_user_metadata(row.get("metadata")) | {"trace_id": trace_id},
        }
    return create_fragment(FORMAT, trace_id, span)


def _decode_output(row: JsonObject) -> Any:
    """Decode `row["output"]`. A download JSON-encodes text once, and a trace's fields twice."""
    output: Any = row.get("output")
    for _ in range(2):
        if as_str(output).startswith('"'):
            try:
                output = msgspec.json.decode(output, type=str)
            except ValueError:
                break
    return None if output == "null" else decode_reply_field(output)
