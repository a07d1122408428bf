"""The three versions of OpenTelemetry's GenAI conventions: indexed attributes, events, and message lists."""

from typing import Any, NamedTuple

from driftline.core.text.json_values import JsonObject, as_dict, as_list, as_str, get_first_value, get_nested
from driftline.importers.logs.formats.attributes import decode_content, get_indexed_entries, nest_dotted_keys
from driftline.importers.logs.formats.fields import decode_reply_field, decode_request_field, decode_structure
from driftline.importers.logs.formats.traces import Span

FORMAT = "OpenTelemetry GenAI"
_OPERATIONS = ("chat", "text_completion", "generate_content", "completion", "chat.completions")
_EVENT_ROLES = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}


class SpanEvent(NamedTuple):
    """A span event or log record, with its attributes and body in one mapping."""

    name: str
    fields: JsonObject


def is_model_call(tree: JsonObject) -> bool:
    """Return whether the nested attributes in `tree` describe a model call.

    Without an operation name, only a model or messages distinguish a call from a span that inherited `gen_ai` keys.
    """
    if operation := get_nested(tree, "gen_ai", "operation", "name") or get_nested(tree, "llm", "request", "type"):
        return operation in _OPERATIONS
    if get_nested(tree, "traceloop", "span", "kind") or get_nested(tree, "gen_ai", "tool", "name"):
        return False
    return any(get_nested(tree, "gen_ai", *path) for path in (("prompt",), ("input", "messages"), ("request", "model")))


def populate_span(span: Span, attributes: JsonObject, events: list[SpanEvent]) -> None:
    """Set the request, reply and details of `span` from `attributes` and `events`."""
    # Logfire keeps the events in an attribute.
    embedded_events = map(as_dict, as_list(decode_structure(attributes.get("events"))))
    attributes = dict(attributes)
    for name, fields in [*events, *(SpanEvent(as_str(item.get("event.name")), item) for item in embedded_events)]:
        if name in _EVENT_ROLES:
            span.turns.append(_build_message(fields, _EVENT_ROLES[name]))
        elif name == "gen_ai.choice" and fields.get("index") in (None, 0, "0"):
            span.reply = _build_choice_message(fields)
        elif name.startswith("gen_ai."):
            attributes |= fields
    tree = nest_dotted_keys(attributes)
    call = as_dict(tree.get("gen_ai"))
    span.label = FORMAT
    span.request = decode_structure(get_nested(call, "input", "messages")) or _parse_legacy_messages(
        call.get("prompt"), "user"
    )
    reply = decode_structure(get_nested(call, "output", "messages")) or _parse_legacy_messages(
        call.get("completion"), "assistant"
    )
    span.reply = span.reply if reply is None else reply
    finish_reasons = decode_structure(get_nested(call, "response", "finish_reasons"))
    settings = {
        "system": decode_content(call.get("system_instructions")),
        "tools": get_nested(call, "tool", "definitions")
        or get_indexed_entries(get_nested(tree, "llm", "request", "functions")),
    }
    span.details = {
        "model": get_nested(call, "response", "model") or get_nested(call, "request", "model"),
        "settings": as_dict(call.get("request")) | {name: value for name, value in settings.items() if value},
        "finish_reason": get_nested(finish_reasons, 0) or finish_reasons,
        "usage": call.get("usage"),
    }


def _parse_legacy_messages(node: Any, role: str) -> Any:
    """Parse `node`, which holds indexed messages, or the whole request or reply as one string."""
    if isinstance(node, dict):
        return [_build_message(entry, role) for entry in get_indexed_entries(node)] or None
    return decode_request_field(node) if role == "user" else decode_reply_field(node)


def _build_message(fields: JsonObject, role: str) -> JsonObject:
    return {
        "role": fields.get("role") or role,
        "content": decode_content(fields.get("content")),
        "tool_calls": get_indexed_entries(fields.get("tool_calls")),
        "tool_call_id": get_first_value(fields, "tool_call_id", "id"),
        **{key: fields[key] for key in ("function_call", "refusal", "finish_reason") if key in fields},
    }


def _build_choice_message(fields: JsonObject) -> JsonObject:
    message = decode_structure(fields.get("message"))
    if not (isinstance(message, dict) and message.keys() & {"role", "content", "tool_calls"}):
        message = {"content": fields.get("message") or None}
    return _build_message(fields | message, "assistant")
