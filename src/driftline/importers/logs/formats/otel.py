"""OpenTelemetry containers: OTLP, Tempo, Jaeger, SDK dumps, and Phoenix's pages and dataframes."""

from typing import Any

from driftline.core.text.json_values import JsonObject, as_dict, as_list, as_str, get_first_value, get_nested
from driftline.importers.logs.formats import genai, openinference
from driftline.importers.logs.formats.attributes import (
    decode_any_value,
    decode_attributes,
    get_indexed_entries,
    nest_dotted_keys,
)
from driftline.importers.logs.formats.base import (
    NOT_A_MODEL_CALL,
    ParsedItem,
    ParseResult,
    SkippedRow,
)
from driftline.importers.logs.formats.fields import decode_id, decode_mapping, decode_structure, is_true
from driftline.importers.logs.formats.tool_spans import ToolSpan
from driftline.importers.logs.formats.traces import Span, create_fragment, list_document_texts
from driftline.providers.dialects.observation import PROVIDER_ERROR

FORMAT = "OpenTelemetry"
_RESOURCE_KEYS = ("resourceSpans", "resource_spans", "batches", "resourceLogs", "resource_logs")
_SCOPE_KEYS = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans", "scopeLogs", "scope_logs")
_SPAN_ID_KEYS = ("spanId", "span_id", "spanID", "context.span_id")
_TRACE_ID_KEYS = ("traceId", "trace_id", "traceID", "context.trace_id")
_TIME_KEYS = ("startTimeUnixNano", "start_time_unix_nano", "start_time", "startTime", "timeUnixNano")
_END_TIME_KEYS = ("endTimeUnixNano", "end_time_unix_nano", "end_time", "endTime")
# The attributes that hold a tool span's fields in OpenTelemetry GenAI, OpenInference, OpenLLMetry and the AI SDK.
_TOOL_ATTRIBUTES = frozendict(
    name=("gen_ai.tool.name", "tool.name", "traceloop.entity.name", "ai.toolCall.name"),
    arguments=("gen_ai.tool.call.arguments", "input.value", "traceloop.entity.input", "ai.toolCall.args"),
    result=("gen_ai.tool.call.result", "output.value", "traceloop.entity.output", "ai.toolCall.result"),
    call_id=("gen_ai.tool.call.id", "tool_call.id", "tool.id", "ai.toolCall.id"),
)
_CONTENT_PREFIXES = ("gen_ai.prompt", "gen_ai.completion", "gen_ai.input", "gen_ai.output", "llm.", "input.", "output.")
_ERROR_CODES = (2, "2", "STATUS_CODE_ERROR", "ERROR", "StatusCode.ERROR")
_COLUMN_PREFIX = "attributes."


def parse_row(row: JsonObject) -> ParseResult | None:
    for key in _RESOURCE_KEYS:
        if key in row:
            return _parse_resources(as_list(row[key])) or None
    if "attributes" in row and (
        get_first_value(row, *_SPAN_ID_KEYS, "span_kind") or "span_id" in decode_mapping(row.get("context"))
    ):
        return [_parse_log_record(row) if "body" in row else _parse_span(row, decode_attributes(row["attributes"]))]
    if "spanID" in row and "operationName" in row:
        return [_parse_span(row, decode_attributes(row.get("tags")))]
    if ("span_kind" in row or "context.span_id" in row) and any(key.startswith(_COLUMN_PREFIX) for key in row):
        return [_parse_span(row, _get_column_attributes(row))]
    return None


def _parse_resources(resources: list[Any]) -> ParseResult:
    items: ParseResult = []
    for resource in map(as_dict, resources):
        for scope in map(as_dict, as_list(get_first_value(resource, *_SCOPE_KEYS))):
            spans, records = as_list(scope.get("spans")), as_list(get_first_value(scope, "logRecords", "log_records"))
            items += (_parse_span(span, decode_attributes(span.get("attributes"))) for span in map(as_dict, spans))
            items += (_parse_log_record(as_dict(record)) for record in records)
    return items


def _get_column_attributes(row: JsonObject) -> JsonObject:
    """Return the attribute columns of a dataframe `row`. A column without a dot may hold a whole namespace."""
    cells = {key.removeprefix(_COLUMN_PREFIX): cell for key, cell in row.items() if key.startswith(_COLUMN_PREFIX)}
    return {
        key: cell if "." in key else decode_structure(cell) for key, cell in cells.items() if cell not in (None, "")
    }


def _parse_span(row: JsonObject, attributes: JsonObject) -> ParsedItem:
    ids = decode_mapping(row.get("context")) | row
    parent_id = get_first_value(row, "parentSpanId", "parent_span_id", "parent_id") or get_nested(
        row, "references", 0, "spanID"
    )
    span = Span(decode_id(get_first_value(ids, *_SPAN_ID_KEYS)), decode_id(parent_id), "other")
    tree = nest_dotted_keys(attributes)
    if kind := get_nested(tree, "openinference", "span", "kind") or openinference.get_span_kind(row):
        openinference.populate_span(span, as_str(kind), tree)
    elif genai.is_model_call(tree):
        span.kind = "model"
        events = as_list(decode_structure(get_first_value(row, "events", "span_events", "logs")))
        genai.populate_span(span, attributes, [_parse_event(as_dict(event)) for event in events])
    trace_id = decode_id(get_first_value(ids, *_TRACE_ID_KEYS))
    span.fields = _get_user_fields(attributes, tree)
    span.documents = list_document_texts(get_indexed_entries(get_nested(tree, "retrieval", "documents"), "document"))
    if span.kind == "other" and _is_tool_span(as_str(kind), tree):
        span.tool = _parse_tool_span(row, attributes, tree)
    if span.kind == "model":
        span.end_time = get_first_value(row, *_END_TIME_KEYS)
        span.skip_reason = PROVIDER_ERROR if _has_error_status(row, attributes) else ""
        span.details |= {"time": get_first_value(row, *_TIME_KEYS), "metadata": {"trace_id": trace_id}}
    return create_fragment(FORMAT, trace_id, span)


def _get_user_fields(attributes: JsonObject, tree: JsonObject) -> JsonObject:
    """Return the `attributes` that are not content, with the application's metadata and tags at the top level."""
    return (
        {key: value for key, value in attributes.items() if not key.startswith(_CONTENT_PREFIXES)}
        | as_dict(get_nested(tree, "traceloop", "association", "properties"))
        | decode_mapping(tree.get("metadata"))
        | {"tags": get_nested(tree, "tag", "tags") or attributes.get("tags")}
    )


def _is_tool_span(kind: str, tree: JsonObject) -> bool:
    if kind := kind or get_nested(tree, "gen_ai", "operation", "name") or get_nested(tree, "traceloop", "span", "kind"):
        return as_str(kind).lower() in ("tool", "execute_tool")
    return bool(get_nested(tree, "gen_ai", "tool", "name") or get_nested(tree, "ai", "toolCall", "name"))


def _parse_tool_span(row: JsonObject, attributes: JsonObject, tree: JsonObject) -> ToolSpan:
    fields: JsonObject = {
        name: next((value for path in paths if (value := get_nested(tree, *path.split("."))) is not None), None)
        for name, paths in _TOOL_ATTRIBUTES.items()
    }
    fields["name"] = fields["name"] or as_str(row.get("name")).removeprefix("execute_tool ")
    tool = ToolSpan(**fields, time=get_first_value(row, *_TIME_KEYS))
    if _has_error_status(row, attributes) or attributes.get("error.type"):
        status_message = get_first_value(decode_mapping(row.get("status")), "message", "description")
        tool.is_error, tool.error = True, status_message or row.get("status_message") or attributes.get("error.type")
    return tool


def _has_error_status(row: JsonObject, attributes: JsonObject) -> bool:
    status = decode_mapping(row.get("status"))
    code = (
        get_first_value(status, "code", "status_code") or row.get("status_code") or attributes.get("otel.status_code")
    )
    return code in _ERROR_CODES or is_true(attributes.get("error"))


def _parse_event(event: JsonObject) -> genai.SpanEvent:
    attributes = decode_attributes(get_first_value(event, "attributes", "fields"))
    name = get_first_value(event, "name", "eventName", "event_name") or get_first_value(
        attributes, "event.name", "event"
    )
    body = decode_mapping(decode_any_value(event.get("body")) or attributes.get("gen_ai.event.content"))
    return genai.SpanEvent(as_str(name), attributes | body)


def _parse_log_record(record: JsonObject) -> ParsedItem:
    """Parse an event that was exported separately from its span."""
    event = _parse_event(record)
    if not event.name.startswith("gen_ai."):
        return SkippedRow(FORMAT, NOT_A_MODEL_CALL)
    span = Span(decode_id(get_first_value(record, *_SPAN_ID_KEYS)))
    genai.populate_span(span, {}, [event])
    span.details["time"] = get_first_value(record, *_TIME_KEYS)
    return create_fragment(FORMAT, decode_id(get_first_value(record, *_TRACE_ID_KEYS)), span)
