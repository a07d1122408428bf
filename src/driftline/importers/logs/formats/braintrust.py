"""Braintrust spans, from the UI, the API or a cloud export."""

from driftline.core.text.json_values import JsonObject, as_dict, as_str, get_first_value, get_nested
from driftline.importers.logs.formats.base import ParseResult
from driftline.importers.logs.formats.fields import (
    decode_id,
    decode_mapping,
    decode_null,
    decode_null_cells,
    decode_reply_field,
    decode_request_field,
    decode_structure,
    is_true,
)
from driftline.importers.logs.formats.tool_spans import ToolSpan
from driftline.importers.logs.formats.traces import Span, SpanKind, create_fragment
from driftline.importers.logs.row_fields import get_latency_field
from driftline.providers.dialects.observation import PROVIDER_ERROR

FORMAT = "Braintrust"


def parse_row(row: JsonObject) -> ParseResult | None:
    if "span_attributes" not in row and not ("root_span_id" in row and ("input" in row or "output" in row)):
        return None
    row = decode_null_cells(row)
    trace_id = decode_id(row.get("root_span_id"))
    parent_id = decode_id(get_nested(decode_structure(row.get("span_parents")), 0))
    span = Span(decode_id(get_first_value(row, "span_id", "id")), parent_id, _get_span_kind(row, parent_id))
    metadata, metrics = decode_mapping(row.get("metadata")), decode_mapping(row.get("metrics"))
    span.fields = metadata | {"tags": decode_structure(row.get("tags"))}
    if (attributes := decode_mapping(row.get("span_attributes"))).get("type") == "tool":
        start_time, error = row.get("created") or metrics.get("start"), decode_null(row.get("error"))
        span.tool = ToolSpan(attributes.get("name"), row.get("input"), row.get("output"), time=start_time, error=error)
    if span.kind not in ("other", "scorer"):
        span.skip_reason = PROVIDER_ERROR if decode_null(row.get("error")) else ""
        span.request, span.reply = decode_request_field(row.get("input")), decode_reply_field(row.get("output"))
        span.details = {
            "model": metadata.get("model") or row.get("model"),
            "time": row.get("created") or metrics.get("start"),
            "settings": metadata | as_dict(metadata.get("invocation_params")),
            "cached": is_true(metrics.get("cached")),
            "usage": metrics,
            "metadata": {"trace_id": trace_id, "tags": decode_structure(row.get("tags"))}
            | get_latency_field(metrics.get("start"), metrics.get("end")),
        }
    return [create_fragment(FORMAT, trace_id, span)]


def _get_span_kind(row: JsonObject, parent_id: str) -> SpanKind:
    attributes = decode_mapping(row.get("span_attributes"))
    kind = as_str(attributes.get("type") or row.get("span_attributes.type"))
    if kind == "score" or attributes.get("purpose") == "scorer":
        return "scorer"
    if kind:
        return "model" if kind == "llm" else "other"
    return "" if row.get("_is_merge") else "other" if parent_id else "trace"
