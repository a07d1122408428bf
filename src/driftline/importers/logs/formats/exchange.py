"""An application's own log, with a provider's request and response bodies under arbitrary keys."""

from typing import Any

from driftline.core.text.json_values import (
    JsonObject,
    as_dict,
    as_list,
    as_str,
    decode_embedded_json,
    get_first_value,
    get_nested,
)
from driftline.importers.logs.formats.base import ParseResult, SkippedRow, parse_call
from driftline.importers.logs.formats.fields import (
    decode_mapping,
    decode_null,
    decode_reply_field,
    decode_structure,
    get_other_fields,
    is_error_status,
)
from driftline.providers.dialects.messages import get_role, unwrap_message
from driftline.providers.dialects.observation import NO_REPLY, PROVIDER_ERROR
from driftline.providers.dialects.replies import parse_provider_reply
from driftline.providers.dialects.streams import join_stream

FORMAT = "Requests and responses"
_REQUEST_KEYS = ("request", "messages", "contents", "input", "prompt")
_REPLY_KEYS = ("response", "output", "completion", "reply", "answer")
_TIME_KEYS = ("timestamp", "time", "created_at", "created", "ts")
_BODY_PREFIXES = ("{", "[", '"{', '"[', "data:", "event:")


def parse_row(row: JsonObject) -> ParseResult | None:
    bodies = {key: _unwrap_body(value) for key, value in row.items() if _is_structured(value)}
    if not bodies or "preferred_output" in row or "instruction" in row:
        return None
    request_key = _select_key([key for key, body in bodies.items() if _is_request(body)], _REQUEST_KEYS)
    reply_key = _select_key(
        [key for key, body in bodies.items() if key != request_key and _is_reply(key, body)], _REPLY_KEYS
    )
    if request_key is None and reply_key is not None:
        request_key = next((key for key in _REQUEST_KEYS if key != reply_key and row.get(key)), None)
    if request_key is None:
        return None
    request = bodies.get(request_key, row[request_key])
    if reply_key is not None:
        reply = (
            {"choices": bodies[reply_key]} | {key: row.get(key) for key in ("id", "model", "usage")}
            if reply_key == "choices"
            else bodies[reply_key]
        )
    elif text_key := next((key for key in _REPLY_KEYS if key in row and key != request_key), None):
        reply = decode_reply_field(row[text_key])
    elif isinstance(request, dict):
        reply = None
    else:
        return None
    status = get_first_value(decode_mapping(row.get(reply_key or "response")) | row, "status_code", "statusCode")
    if is_error_status(status) or (not reply and decode_null(row.get("error"))):
        return [SkippedRow(FORMAT, PROVIDER_ERROR)]
    if reply is None:
        return (
            [SkippedRow(FORMAT, NO_REPLY)]
            if request_key == "request" or not row.keys().isdisjoint(_REPLY_KEYS)
            else None
        )
    metadata = get_other_fields(row, request_key, reply_key, *_REPLY_KEYS, *_TIME_KEYS)
    details = {"time": get_first_value(row, *_TIME_KEYS), "metadata": metadata}
    settings = {"model": row.get("model")} if isinstance(request, dict) else row
    return [parse_call(_get_provider_label(reply), request, reply, settings=settings, **details)]


def _is_structured(value: Any) -> bool:
    return value.startswith(_BODY_PREFIXES) if isinstance(value, str) else isinstance(value, dict | list)


def _unwrap_body(value: Any) -> Any:
    """Return the body in `value`, which may also hold the HTTP status and headers."""
    value = decode_structure(value)
    return join_stream(decode_embedded_json(value["body"]) if isinstance(value, dict) and "body" in value else value)


def _select_key(keys: list[str], preferred_keys: tuple[str, ...]) -> str | None:
    """Return the only item of `keys`, or else the first of `preferred_keys` that is in `keys`."""
    return keys[0] if len(keys) == 1 else next((key for key in preferred_keys if key in keys), None)


def _is_request(body: Any) -> bool:
    if isinstance(body, list):
        return any(get_role(unwrap_message(turn)) in ("user", "system") for turn in body)
    body = as_dict(body)
    if "choices" in body or "output" in body:
        return False
    return bool(as_list(body.get("messages")) or body.get("contents")) or (
        "model" in body and ("input" in body or "prompt" in body)
    )


def _is_reply(key: str, body: Any) -> bool:
    if key in _REQUEST_KEYS or key == "history" or _is_request(body):
        return False
    if get_nested(body, "object") == "list" or get_nested(body, "error", "message"):
        return True
    return parse_provider_reply(body) is not None


def _get_provider_label(reply: Any) -> str:
    body = as_dict(reply)
    if "choices" in body:
        return "OpenAI chat"
    if "candidates" in body or "promptFeedback" in body:
        return "Gemini"
    labels = {"response": "OpenAI Responses", "message": "Anthropic messages"}
    return labels.get(as_str(get_first_value(body, "object", "type")), FORMAT)
