"""OpenInference's span attributes, flat or partly nested."""

from typing import Any

from driftline.core.text.json_values import JsonObject, as_dict, as_str, get_first_value, get_nested
from driftline.importers.logs.formats.attributes import get_indexed_entries
from driftline.importers.logs.formats.fields import (
    decode_mapping,
    decode_reply_field,
    decode_request_field,
    decode_structure,
)
from driftline.importers.logs.formats.traces import Span

FORMAT = "OpenInference"
_KINDS = set("LLM CHAIN TOOL AGENT RETRIEVER RERANKER EMBEDDING GUARDRAIL EVALUATOR PROMPT".split())


def get_span_kind(row: JsonObject) -> str:
    """Return Phoenix's `span_kind` field, or "" where other tools write a kind such as CLIENT or INTERNAL."""
    kind = as_str(row.get("span_kind"))
    return kind if kind in _KINDS else ""


def populate_span(span: Span, kind: str, tree: JsonObject) -> None:
    """Set the request, reply and details of `span` from the nested attributes in `tree`, if `kind` is LLM."""
    span.label = FORMAT
    if kind.upper() != "LLM":
        return
    call = as_dict(tree.get("llm"))
    settings = decode_mapping(call.get("invocation_parameters"))
    if tools := [tool.get("json_schema") for tool in get_indexed_entries(call.get("tools"), "tool")]:
        settings = settings | {"tools": tools}
    replies = _build_messages(call.get("output_messages"), "assistant")
    span.kind = "model"
    span.request = (
        _build_messages(call.get("input_messages"), "user")
        or decode_structure(call.get("prompts"))
        or decode_request_field(get_nested(tree, "input", "value"))
    )
    span.reply = (replies if settings.get("n") in (None, 1) else replies[:1]) or decode_reply_field(
        get_nested(tree, "output", "value")
    )
    span.details = {
        "model": call.get("model_name"),
        "settings": settings,
        "finish_reason": call.get("finish_reason"),
        "usage": {
            "input": get_nested(call, "token_count", "prompt"),
            "output": get_nested(call, "token_count", "completion"),
        },
    }


def _build_messages(node: Any, role: str) -> list[JsonObject]:
    return [_build_message(message, role) for message in get_indexed_entries(node, "message")]


def _build_message(message: JsonObject, role: str) -> JsonObject:
    parts = [_build_content_part(part) for part in get_indexed_entries(message.get("contents"), "message_content")]
    function_call = {
        "name": message.get("function_call_name"),
        "arguments": message.get("function_call_arguments_json"),
    }
    return {
        "role": message.get("role") or role,
        "content": get_first_value(message, "content") or parts,
        "tool_calls": get_indexed_entries(message.get("tool_calls"), "tool_call")
        or (function_call if function_call["name"] else None),
        "tool_call_id": message.get("tool_call_id"),
        "name": message.get("name"),
    }


def _build_content_part(part: JsonObject) -> JsonObject:
    if image := as_dict(part.get("image")):
        return {"type": "image", "url": get_nested(image, "image", "url") or get_first_value(image, "image.url", "url")}
    return {"type": "text"} | part
