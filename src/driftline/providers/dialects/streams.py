"""Join a stream's events into the body that the same call returns without streaming."""

from collections import defaultdict
from typing import Any

from driftline.core.text.json_values import (
    JsonObject,
    as_dict,
    as_list,
    as_str,
    as_text,
    decode_embedded_json,
    get_first_value,
    get_nested,
)

_VENDOR_TEXT_PATHS = (("outputText",), ("generation",), ("outputs", 0, "text"), ("completion",), ("text",))
_VENDOR_FINISH_KEYS = ("completionReason", "stop_reason", "finish_reason")
UNFINISHED_BODY = {"object": "response", "status": "in_progress"}


def join_stream(value: Any) -> Any:
    """Return the joined body if `value` is a list of events or server-sent event text, or else `value`.

    A stream with no finish reason and no end event gives `UNFINISHED_BODY`.
    """
    if isinstance(value, str) and value.startswith(("data: {", "data:{", "event: ")):
        events = [decode_embedded_json(line[5:]) for line in value.split("\n") if line.startswith("data:")]
    elif isinstance(value, list):
        events = value
    else:
        return value
    has_end_marker = any(as_str(event).strip() == "[DONE]" for event in events)
    objects = [event for event in events if isinstance(event, dict)]
    return _join_events(objects, has_end_marker, is_single_body=isinstance(value, list) and len(value) == 1) or value


def is_unfinished(value: Any) -> bool:
    """Return whether `value` is a stream that ended early, or a response that is still being generated."""
    return UNFINISHED_BODY.items() <= as_dict(join_stream(value)).items()


def _join_events(events: list[JsonObject], has_end_marker: bool, is_single_body: bool) -> JsonObject | None:
    event_types = {as_str(event.get("type")) for event in events}
    keys = {key for event in events for key in event}
    if "message_start" in event_types or "content_block_delta" in event_types:
        body = _join_anthropic_events(events)
        is_finished = bool("message_stop" in event_types or body.get("stop_reason"))
    elif any(event_type.startswith("response.") for event_type in event_types):
        body = next(
            (event["response"] for event in reversed(events) if get_nested(event, "response", "status")),
            UNFINISHED_BODY,
        )
        is_finished = True  # The caller reads the body's `status`.
    elif "choices" in keys:
        body = _join_openai_chunks(events)
        has_complete_message = is_single_body and get_nested(events, 0, "choices", 0, "delta") is None
        is_finished = bool(has_complete_message or get_nested(body, "choices", 0, "finish_reason"))
    elif "candidates" in keys or "promptFeedback" in keys:
        body = _join_gemini_chunks(events)
        candidate = as_dict(get_nested(body, "candidates", 0))
        is_finished = bool(
            get_first_value(candidate, "finishReason", "finish_reason")
            or get_nested(body, "promptFeedback", "blockReason")
        )
    elif "contentBlockDelta" in keys or "messageStart" in keys:
        body = _join_converse_events(events)
        is_finished = "messageStop" in keys
    elif "amazon-bedrock-invocationMetrics" in keys or keys & {"outputText", "generation", "is_finished"}:
        body = _join_vendor_chunks(events)
        has_end_event = any(event.get("is_finished") or "amazon-bedrock-invocationMetrics" in event for event in events)
        is_finished = bool(has_end_event or body["stop_reason"] or (is_single_body and "is_finished" not in keys))
    else:
        return None
    return next(
        (event for event in events if event.get("error")), body if is_finished or has_end_marker else UNFINISHED_BODY
    )


def _join_openai_chunks(chunks: list[JsonObject]) -> JsonObject:
    texts: dict[str, list[str]] = {"content": [], "refusal": []}
    calls: dict[str, JsonObject] = defaultdict(lambda: {"arguments": []})
    body: JsonObject = {}
    finish_reason = None
    for chunk in chunks:
        body |= {key: value for key, value in chunk.items() if value}
        for choice in map(as_dict, as_list(chunk.get("choices"))):
            if choice.get("index"):
                continue
            finish_reason = choice.get("finish_reason") or finish_reason
            delta = as_dict(get_first_value(choice, "delta", "message")) or {"content": choice.get("text")}
            for field, fragments in texts.items():
                fragments.append(as_str(delta.get(field)))
            legacy_calls = [{"function": delta["function_call"]}] if delta.get("function_call") else []
            for fragment in map(as_dict, as_list(delta.get("tool_calls")) or legacy_calls):
                call = calls[str(fragment.get("index", fragment.get("id") or next(reversed(calls), "")))]
                call["id"] = fragment.get("id") or call.get("id")
                call["name"] = get_nested(fragment, "function", "name") or call.get("name")
                call["arguments"].append(as_text(get_nested(fragment, "function", "arguments")))
    message: JsonObject = {field: "".join(fragments) for field, fragments in texts.items()}
    message["tool_calls"] = [call | {"arguments": "".join(call["arguments"])} for call in calls.values()]
    return body | {"choices": [{"message": message, "finish_reason": finish_reason}]}


def _join_anthropic_events(events: list[JsonObject]) -> JsonObject:
    body: JsonObject = {"role": "assistant"}
    blocks: dict[str, JsonObject] = {}
    fragments: dict[str, list[str]] = defaultdict(list)
    for event in events:
        index, delta = str(event.get("index")), as_dict(event.get("delta"))
        if event.get("type") == "message_start":
            body |= as_dict(event.get("message"))
        elif event.get("type") == "content_block_start":
            blocks[index] = as_dict(event.get("content_block"))
        elif event.get("type") == "message_delta":
            body |= delta | {"usage": as_dict(body.get("usage")) | as_dict(event.get("usage"))}
        elif fragment := as_str(get_first_value(delta, "text", "partial_json")):
            blocks.setdefault(index, {"type": "text"})
            fragments[index].append(fragment)
    return body | {"content": [_complete_block(block, fragments[index]) for index, block in blocks.items()]}


def _complete_block(block: JsonObject, fragments: list[str]) -> JsonObject:
    if block.get("type") == "text":
        return block | {"text": as_str(block.get("text")) + "".join(fragments)}
    return block | {"input": "".join(fragments) or block.get("input")}


def _join_converse_events(events: list[JsonObject]) -> JsonObject:
    body: JsonObject = {}
    blocks: dict[str, JsonObject] = {}
    fragments: dict[str, list[str]] = defaultdict(list)
    for event in events:
        body |= as_dict(event.get("messageStop")) | as_dict(event.get("metadata"))
        block_event = as_dict(get_first_value(event, "contentBlockStart", "contentBlockDelta"))
        index = str(block_event.get("contentBlockIndex"))
        if call := as_dict(get_nested(block_event, "start", "toolUse")):
            blocks[index] = call | {"type": "tool_use"}
        elif fragment := as_str(
            get_nested(block_event, "delta", "text") or get_nested(block_event, "delta", "toolUse", "input")
        ):
            blocks.setdefault(index, {"type": "text"})
            fragments[index].append(fragment)
    return body | {
        "output": {
            "message": {"content": [_complete_block(block, fragments[index]) for index, block in blocks.items()]}
        }
    }


def _join_gemini_chunks(chunks: list[JsonObject]) -> JsonObject:
    body: JsonObject = {}
    candidate: JsonObject = {}
    parts: list[Any] = []
    for chunk in chunks:
        body |= chunk
        candidate |= as_dict(get_nested(chunk, "candidates", 0))
        parts += as_list(get_nested(chunk, "candidates", 0, "content", "parts"))
    return body | {"candidates": [candidate | {"content": {"parts": parts}}] if candidate else []}


def _join_vendor_chunks(chunks: list[JsonObject]) -> JsonObject:
    text = "".join(as_str(get_nested(chunk, *path)) for chunk in chunks for path in _VENDOR_TEXT_PATHS)
    finish_reasons = (
        get_first_value(as_dict(get_nested(chunk, "outputs", 0)) or chunk, *_VENDOR_FINISH_KEYS)
        for chunk in reversed(chunks)
    )
    return {"generation": text, "stop_reason": next(filter(None, finish_reasons), "")}
