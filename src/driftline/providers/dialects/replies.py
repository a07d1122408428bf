"""Parse a reply in any dialect."""

from typing import Any

from driftline.core.models.messages import Reply
from driftline.core.text.json_values import JsonObject, as_dict, as_list, as_str, get_first_value, get_nested
from driftline.providers.dialects.messages import get_role, parse_content, unwrap_message
from driftline.providers.dialects.parts import MessageContent, is_part, parse_tool_calls
from driftline.providers.dialects.streams import join_stream

_FINISH_REASON_KEYS = ("finish_reason", "stop_reason", "finishReason", "stopReason", "completionReason", "done_reason")
_BLOCKED_FINISH_REASONS = frozenset(
    """content_filter content-filter content_filtered refusal guardrail_intervened safety recitation blocklist
    prohibited_content spii image_safety error_toxic""".split()
)
_TEXT_KEYS = ("generation", "completion", "outputText", "output_text", "text", "content")
_VENDOR_KEYS = {
    *_FINISH_REASON_KEYS,
    "generation_id",
    "generation_token_count",
    "generation_info",
    "tool_calls",
    "toolCalls",
}


def parse_reply(value: Any) -> Reply | None:
    """Parse a response body, stream, choices array, message, block list or string. Return None for anything else."""
    value = join_stream(value)
    if isinstance(value, str):
        return Reply(value)
    reply = parse_provider_reply(value)
    return _parse_vendor_text(value) if reply is None and isinstance(value, dict) else reply


def parse_provider_reply(value: Any) -> Reply | None:
    """Parse `value` only if it has a dialect's distinctive fields, so that a JSON answer is not taken for a body."""
    value = join_stream(value)
    if isinstance(value, list):
        return _parse_list(value)
    if not isinstance(value, dict):
        return None
    if "choices" in value:
        choice = as_dict(get_nested(value, "choices", 0))
        return _parse_choice(choice) or (_parse_vendor_text(choice) if "model" in value else None)
    if get_role(message := unwrap_message(value)) == "assistant":
        return _parse_message(message)
    for parse_body in (_parse_responses_body, _parse_gemini_body, _parse_wrapped_body, _parse_vendor_body):
        if (reply := parse_body(value)) is not None:
            return reply
    return None


def apply_finish_reason(reply: Reply, finish_reason: str) -> Reply:
    """Return `reply` with `finish_reason`, unless it already has one."""
    if reply.finish_reason or not finish_reason:
        return reply
    return Reply(
        reply.text, reply.tool_calls, finish_reason, reply.blocked or finish_reason.lower() in _BLOCKED_FINISH_REASONS
    )


def _build_reply(content: MessageContent, finish_reason: str) -> Reply:
    return Reply(
        content.text,
        tuple(content.calls),
        finish_reason,
        content.is_refusal or finish_reason.lower() in _BLOCKED_FINISH_REASONS,
    )


def _get_finish_reason(fields: Any) -> str:
    return as_str(get_first_value(fields, *_FINISH_REASON_KEYS)) if isinstance(fields, dict) else ""


def _parse_message(message: JsonObject, finish_reason: str = "") -> Reply:
    return _build_reply(
        parse_content(message, "assistant"),
        finish_reason or _get_finish_reason(message) or _get_finish_reason(message.get("response_metadata")),
    )


def _parse_choice(choice: JsonObject) -> Reply | None:
    """Parse an OpenAI choice or a LangChain generation."""
    finish_reason = _get_finish_reason(choice) or _get_finish_reason(choice.get("generation_info"))
    if isinstance(message := choice.get("message") or choice.get("delta"), dict):
        reply = _parse_message(unwrap_message(message), finish_reason)
        return (
            _build_reply(MessageContent(choice["text"]), finish_reason)
            if reply.is_empty and as_str(choice.get("text"))
            else reply
        )
    if finish_reason or (isinstance(choice.get("text"), str) and "index" in choice):
        return _build_reply(MessageContent(get_first_value(choice, "text", "message")), finish_reason)
    return None


def _parse_responses_body(body: JsonObject) -> Reply | None:
    items = body.get("output")
    if body.get("object") != "response" and not (isinstance(items, list) and _has_assistant_item(items)):
        return None
    reply = _parse_items(as_list(items)) if items else Reply(as_str(body.get("output_text")))
    return apply_finish_reason(reply, as_str(get_nested(body, "incomplete_details", "reason") or body.get("status")))


def _parse_gemini_body(body: JsonObject) -> Reply | None:
    feedback = as_dict(get_first_value(body, "promptFeedback", "prompt_feedback"))
    candidate = as_dict(get_nested(body, "candidates", 0))
    if not candidate and (reason := as_str(get_first_value(feedback, "blockReason", "block_reason"))):
        return Reply(finish_reason=reason, blocked=True)
    if not (_get_finish_reason(candidate) or get_nested(candidate, "content", "parts")):
        return None
    return _parse_message(as_dict(candidate.get("content")), _get_finish_reason(candidate))


def _parse_wrapped_body(body: JsonObject) -> Reply | None:
    """Parse LangChain generations, or a `body` that contains a message or a list of messages."""
    if generation := get_nested(body, "generations", 0):
        generation = as_dict(get_nested(generation, 0) or generation)
        return _parse_choice(generation) or _parse_vendor_text(generation)
    message = unwrap_message(
        get_nested(body, "output", "message") or get_first_value(body, "message", "output", "content")
    )
    if get_role(message) == "assistant" or any(map(is_part, as_list(message.get("content")))):
        return _parse_message(message, _get_finish_reason(body))
    if _has_assistant_item(messages := as_list(body.get("messages"))):
        return _parse_items(messages)
    if any(map(_is_typed_part, as_list(body.get("content")))) or body.get("type") == "message":
        return _parse_message(body)
    return None


def _parse_vendor_body(body: JsonObject) -> Reply | None:
    """Parse a body from Titan, Llama, Mistral, Cohere or the Vercel AI SDK."""
    result = as_dict(get_nested(body, "results", 0) or get_nested(body, "outputs", 0)) or body
    if "outputText" not in result and _VENDOR_KEYS.isdisjoint(result):
        return None
    if parse_tool_calls(get_first_value(result, "tool_calls", "toolCalls")):
        return _parse_message(result)
    return _parse_vendor_text(body) or (_parse_choice(body) if "message" in body else None)


def _parse_vendor_text(body: JsonObject) -> Reply | None:
    result = as_dict(get_nested(body, "results", 0) or get_nested(body, "outputs", 0)) or body
    text = next((result[key] for key in _TEXT_KEYS if isinstance(result.get(key), str)), None)
    return None if text is None else _build_reply(MessageContent(text), _get_finish_reason(result))


def _parse_list(items: list[Any]) -> Reply | None:
    first_item = get_nested(items, 0)
    if isinstance(first_item, list):
        return _parse_list(first_item)
    if not isinstance(first_item, dict):
        return None
    if _has_assistant_item(items):
        return _parse_items(items)
    if isinstance(first_item.get("message"), dict) or "finish_reason" in first_item:
        return (
            _parse_choice(first_item)
            if _get_finish_reason(first_item)
            or "index" in first_item
            or get_role(unwrap_message(first_item["message"]))
            else None
        )
    if "toolCallId" in first_item or get_nested(first_item, "function", "arguments") is not None:
        return Reply(tool_calls=tuple(parse_tool_calls(items)))
    return _build_reply(MessageContent(items), "") if any(map(_is_typed_part, items)) else None


def _is_typed_part(value: Any) -> bool:
    return is_part(value) and list(value) != ["text"]


def _has_assistant_item(items: list[Any]) -> bool:
    return any(get_role(unwrap_message(item)) == "assistant" or get_nested(item, "type") == "message" for item in items)


def _parse_items(items: list[Any]) -> Reply:
    """Return the last assistant turn in a list of messages, blocks or Responses items."""
    turn, finish_reason = MessageContent(), ""
    is_turn_closed = False
    for item in map(unwrap_message, items):
        role = get_role(item) or ("assistant" if item.get("type") == "message" else "")
        if role not in ("", "assistant"):
            is_turn_closed = True
            continue
        if finish_reason and not is_turn_closed:
            # Messages that each have a finish reason are alternative choices.
            continue
        if is_turn_closed:
            turn, is_turn_closed = MessageContent(), False
        content = parse_content(item, role) if role else MessageContent(item if is_part(item) else None)
        turn.texts += content.texts
        turn.calls += content.calls
        turn.is_refusal |= content.is_refusal
        if role:
            finish_reason = _get_finish_reason(item) or _get_finish_reason(item.get("response_metadata"))
    return _build_reply(turn, finish_reason)
