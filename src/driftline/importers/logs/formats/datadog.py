"""Datadog LLM Observability spans, as exported and as ingested."""

from typing import Any

from driftline.core.text.json_values import JsonObject, as_dict, as_list, as_str, get_first_value, get_nested
from driftline.importers.logs.formats.base import ParsedItem, ParseResult
from driftline.importers.logs.formats.fields import decode_id, decode_mapping, decode_reply_field, decode_request_field
from driftline.importers.logs.formats.tool_spans import ToolSpan
from driftline.importers.logs.formats.traces import Span, create_fragment
from driftline.providers.dialects.observation import PROVIDER_ERROR
from driftline.providers.dialects.usage import parse_amount

FORMAT = "Datadog"


def parse_row(row: JsonObject) -> ParseResult | None:
    if spans := as_list(get_nested(row, "data", "attributes", "spans")):
        return [_parse_span(as_dict(span)) for span in spans]
    if row.get("type") == "span" and "span_kind" in (attributes := decode_mapping(row.get("attributes"))):
        return [_parse_span(attributes)]
    if "start_ns" in row and ("span_kind" in row or "meta" in row):
        return [_parse_span(row)]
    return None


def _parse_span(row: JsonObject) -> ParsedItem:
    fields = row | decode_mapping(row.get("meta"))
    trace_id = decode_id(row.get("trace_id"))
    kind = get_first_value(fields, "span_kind", "kind", "span.kind") or get_nested(fields, "span", "kind")
    span = Span(decode_id(row.get("span_id")), decode_id(row.get("parent_id")), "model" if kind == "llm" else "other")
    input_fields, output_fields = decode_mapping(fields.get("input")), decode_mapping(fields.get("output"))
    settings = decode_mapping(fields.get("metadata"))
    span.fields = dict(tag.split(":", 1) for tag in as_list(row.get("tags")) if ":" in as_str(tag)) | settings
    if kind == "tool":
        arguments, result, is_error = (
            input_fields.get("value"),
            output_fields.get("value"),
            row.get("status") == "error",
        )
        span.tool = ToolSpan(row.get("name"), arguments, result, time=row.get("start_ns"), is_error=is_error)
    if span.kind == "model":
        start_ns, duration_ns = parse_amount(row.get("start_ns")), parse_amount(row.get("duration"))
        span.end_time = start_ns + duration_ns if start_ns and duration_ns else None
        span.skip_reason = PROVIDER_ERROR if row.get("status") == "error" else ""
        span.request = _get_messages(input_fields, "user") or decode_request_field(input_fields.get("value"))
        span.reply = _get_messages(output_fields, "assistant") or decode_reply_field(output_fields.get("value"))
        span.details = {
            "model": fields.get("model_name") or settings.get("model_name"),
            "time": row.get("start_ns"),
            "settings": {"tools": fields.get("tool_definitions")} | settings,
            "usage": decode_mapping(row.get("metrics")),
            "metadata": {"trace_id": trace_id, "tags": as_list(row.get("tags"))},
        }
    return create_fragment(FORMAT, trace_id, span)


def _get_messages(fields: JsonObject, default_role: str) -> list[Any]:
    """Return `fields["messages"]`, with `default_role` where there is none, as in a text completion."""
    return [
        message | {"role": message.get("role") or default_role}
        for message in map(as_dict, as_list(fields.get("messages")))
    ]
