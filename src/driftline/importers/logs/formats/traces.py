"""Select the spans of a trace that are model calls, so that each call yields one observation in any tracing format."""

from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from driftline.core.text.json_values import JsonObject, as_dict, as_list, as_str, get_first_value
from driftline.importers.logs.formats.base import (
    NOT_A_MODEL_CALL,
    Fragment,
    ParsedCall,
    ParsedItem,
    SkippedRow,
    parse_call,
)
from driftline.importers.logs.formats.fields import decode_structure
from driftline.importers.logs.formats.tool_spans import ToolSpan, attach_tool_spans
from driftline.importers.logs.row_fields import get_latency_field, get_shared_fields
from driftline.providers.dialects.observation import NO_REPLY

# "trace" is a trace's top-level input and output. "" is a fragment whose span gets its kind from another fragment.
SpanKind = Literal["model", "trace", "scorer", "other", ""]
_DOCUMENT_KEYS = ("page_content", "pageContent", "content", "text")


class Span(msgspec.Struct, omit_defaults=True):
    """A span or a fragment of one.

    `turns` are request messages that were logged individually. `details` are keyword arguments of `build_observation`.
    `fields` are the attributes that may hold the case key, tags or context. `documents` are a retriever's results.
    """

    id: str
    parent_id: str = ""
    kind: SpanKind = ""
    label: str = ""
    skip_reason: str = ""
    request: Any = None
    turns: list[Any] = []
    reply: Any = None
    details: dict[str, Any] = {}
    end_time: Any = None
    fields: dict[str, Any] = {}
    documents: list[str] = []
    tool: ToolSpan | None = None


def list_document_texts(output: Any) -> list[str]:
    """Return the texts in a retriever's `output`: a list of documents, bare or under one key."""
    documents = decode_structure(output)
    documents = as_list(get_first_value(as_dict(documents), "documents", "output") or documents)
    texts = (
        as_str(item) or as_str(get_first_value(as_dict(as_dict(item).get("kwargs") or item), *_DOCUMENT_KEYS))
        for item in documents
    )
    return list(filter(None, texts))


def create_fragment(label: str, trace_id: str, span: Span, *, is_partial: bool = False) -> ParsedItem:
    """Return `span` as a fragment of the trace `trace_id`, or parse it immediately if it has no id to join on.

    If `is_partial` is set, other fragments of `span` join the trace even if they lack `trace_id`.
    """
    if key := trace_id or span.id:
        return Fragment(label, key, msgspec.to_builtins(span), span.id if is_partial and span.id != key else "")
    return _resolve_spans(label, [span])[0]


def join_spans(label: str, payloads: list[Any]) -> list[ParsedCall | SkippedRow]:
    """Merge the `payloads` of one trace by span id, and return one result per span."""
    spans: dict[str | int, Span] = {}
    for index, payload in enumerate(payloads):
        span = msgspec.convert(payload, Span)
        existing = spans.setdefault(span.id or index, span)
        if existing is not span:
            _merge_span(existing, span)
    return _resolve_spans(label, list(spans.values()))


def _merge_span(span: Span, update: Span) -> None:
    for field in ("parent_id", "kind", "label", "skip_reason", "request", "reply", "end_time", "documents"):
        if getattr(update, field) or getattr(span, field) is None:
            setattr(span, field, getattr(update, field))
    span.fields |= {name: value for name, value in update.fields.items() if value is not None}
    if (span.kind and update.kind == "" and not span.tool) or (update.kind and not update.tool):
        span.tool = None  # The fragment that names the kind of the span is not a tool's.
    elif span.tool and update.tool:
        values = {name: value for name, value in msgspec.structs.asdict(update.tool).items() if value}
        span.tool = replace(span.tool, **values)
    else:
        span.tool = span.tool or update.tool
    if update.kind and update.turns:
        span.turns = update.turns
    else:
        span.turns += update.turns
    for name, value in update.details.items():
        existing = span.details.get(name)
        span.details[name] = (
            existing | value if isinstance(existing, dict) and isinstance(value, dict) else value or existing
        )


def _resolve_spans(label: str, spans: list[Span]) -> list[ParsedCall | SkippedRow]:
    label = next((span.label for span in spans if span.label), label)
    scorer_ids = _find_scorer_span_ids(spans)
    has_model_span = any(span.kind == "model" for span in spans)
    results: list[ParsedCall | SkippedRow] = []
    for span in spans:
        if span.kind in ("other", "scorer") or (span.kind == "trace" and has_model_span):
            results.append(SkippedRow(label, NOT_A_MODEL_CALL))
        elif span.id in scorer_ids:
            results.append(SkippedRow(label, "a scorer's call"))
        else:
            results.append(_parse_span(span.label or label, span))
    ancestor_ids = _find_ancestor_ids(
        spans, [span for span, result in zip(spans, results, strict=True) if isinstance(result, ParsedCall)]
    )
    results = [
        SkippedRow(label, "repeats an inner call") if span.kind in ("model", "") and span.id in ancestor_ids else result
        for span, result in zip(spans, results, strict=True)
    ]
    calls = {index: result for index, result in enumerate(results) if isinstance(result, ParsedCall)}
    application_spans = [span for span in spans if span.id not in scorer_ids]
    trace_fields = {
        name: value
        for span in reversed(application_spans)
        for name, value in span.fields.items()
        if value or value == 0
    }
    if documents := [*span.documents for span in application_spans]:
        trace_fields.setdefault("context", documents)
    observations = attach_tool_spans([call.observation for call in calls.values()], _list_tool_spans(application_spans))
    for (index, call), observation in zip(calls.items(), observations, strict=True):
        span = spans[index]
        # A span's usage and latency are its own, but tags and context describe the trace.
        shared_fields = get_shared_fields(trace_fields) | get_shared_fields(span.fields)
        metadata: JsonObject = {name: shared_fields[name] for name in ("tags", "context") if name in shared_fields}
        metadata |= get_latency_field(span.details.get("time"), span.end_time) | observation.metadata
        results[index] = ParsedCall(call.format, replace(observation, metadata=metadata), (span.fields, trace_fields))
    return results


def _list_tool_spans(spans: list[Span]) -> list[ToolSpan]:
    """Return the tool executions in `spans`. One inside another counts only if a model call requested it."""
    tools = {span.id: span.tool for span in spans if span.tool and span.kind == "other" and span.tool.is_typed}
    return [
        replace(span.tool, is_typed=False) if span.parent_id and span.parent_id in tools else span.tool
        for span in spans
        if span.tool and span.kind == "other"
    ]


def _parse_span(label: str, span: Span) -> ParsedCall | SkippedRow:
    request = span.request or span.turns
    if span.skip_reason:
        return SkippedRow(label, span.skip_reason)
    if span.reply is None:
        return SkippedRow(label, NO_REPLY if request else "no messages logged (is content capture on?)")
    return parse_call(label, request, span.reply, **span.details)


def _find_ancestor_ids(spans: list[Span], descendants: list[Span]) -> set[str]:
    parent_ids = {span.id: span.parent_id for span in spans}
    ancestor_ids: set[str] = set()
    for span in descendants:
        parent_id = span.parent_id
        while parent_id and parent_id != span.id and parent_id not in ancestor_ids:
            ancestor_ids.add(parent_id)
            parent_id = parent_ids.get(parent_id, "")
    return ancestor_ids


def _find_scorer_span_ids(spans: list[Span]) -> set[str]:
    """Return the ids of the scorer spans and of their descendants."""
    children: dict[str, list[str]] = {}
    for span in spans:
        children.setdefault(span.parent_id, []).append(span.id)
    span_ids = [span.id for span in spans if span.kind == "scorer" and span.id]
    for parent_id in span_ids:
        span_ids += filter(None, children.pop(parent_id, []))
    return set(span_ids)
