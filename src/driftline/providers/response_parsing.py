"""Extract the reply and its metadata from the body or value that a target returned."""

import zlib
from collections.abc import Iterator
from itertools import islice
from typing import Any

from msgspec.structs import replace

from driftline.core.config.settings import TargetSettings
from driftline.core.models.messages import Reply
from driftline.core.text.field_paths import get_field
from driftline.core.text.formatting import truncate_text
from driftline.core.text.json_values import JsonObject, as_dict, as_str, as_text, get_first_value
from driftline.providers.cache_detection import get_cache_hit_reason
from driftline.providers.dialects.replies import apply_finish_reason, parse_provider_reply
from driftline.providers.dialects.streams import is_unfinished, join_stream
from driftline.providers.dialects.usage import USAGE_KEYS, parse_usage
from driftline.providers.error_classification import extract_error
from driftline.providers.steps import find_steps
from driftline.providers.targets.base import ANY_PATH, RetryableError, TargetConfigError, TargetError, TargetResponse
from driftline.providers.tool_calls import find_tool_calls, mark_call_path
from driftline.providers.transport import HttpResponse, parse_json

_REPLY_KEYS = ("response", "reply", "output", "text", "answer", "content", "completion", "result", "message")
_ENVELOPE_KEYS = {*_REPLY_KEYS, *"tool_calls finish_reason blocked model system_fingerprint usage error".split()}
_MAX_LISTED_PATH_COUNT = 12


def join_response_stream(response: HttpResponse) -> HttpResponse:
    """Return `response` with an event stream joined into `json`. Raise RetryableError if it is incomplete."""
    if response.json is None and isinstance(body := join_stream(_strip_stream_comments(response.text)), dict):
        response = replace(response, json=body)
    if response.status < 300:
        _reject_unfinished(response.json)
    return response


def _reject_unfinished(body: Any) -> None:
    if is_unfinished(body):
        raise RetryableError("The stream ended with no finish reason and no [DONE], so the reply is incomplete.")


def _strip_stream_comments(text: str) -> str:
    # A stream may open with comments that keep the connection alive.
    return text[text.find("\ndata:") + 1 :] if text.startswith(":") else text


def find_reply(body: Any, settings: TargetSettings) -> Reply | None:
    """Return the reply at the configured paths, in a provider's body, or in the only one of `_REPLY_KEYS`."""
    fields = as_dict(body)
    calls = find_tool_calls(body, settings.tool_calls_path)
    if settings.reply_path:
        value = _get_json_value(body, settings.reply_path)
    elif len(reply_keys := [name for name in _REPLY_KEYS if fields.get(name) not in (None, "")]) > 1:
        value = body if parse_provider_reply(body) else None
    elif (provider_reply := parse_provider_reply(body)) and (
        provider_reply.text or not reply_keys or not isinstance(fields[reply_keys[0]], str)
    ):
        value = body
    elif reply_keys:
        value = fields[reply_keys[0]]
    else:
        value = "" if any(fields.get(name) == "" for name in _REPLY_KEYS) else None
    blocked = fields.get("blocked") is True
    # A body with calls has no text only if none of its other fields could be the text.
    if value is None and not (blocked or (calls and (settings.tool_calls_path != ANY_PATH or _has_only_calls(fields)))):
        return None
    _reject_unfinished(value)
    reply = parse_provider_reply(value) or Reply(as_text(value))
    if settings.reply_path and (provider_reply := parse_provider_reply(body)):
        reply = replace(provider_reply, text=reply.text, tool_calls=reply.tool_calls or provider_reply.tool_calls)
    reply = replace(reply, tool_calls=calls or reply.tool_calls, blocked=blocked or reply.blocked)
    return apply_finish_reason(reply, as_str(get_first_value(fields, "finish_reason", "stop_reason", "done_reason")))


def _has_only_calls(fields: JsonObject) -> bool:
    return "tool_calls" in fields or not any(map(as_str, fields.values()))


def create_missing_reply_error(body: Any, settings: TargetSettings) -> TargetError:
    """Return the error for a `body` without a reply. It lists field paths, never values."""
    paths = ", ".join(truncate_text(path, 60) for path in islice(_iter_leaf_paths(body, ""), _MAX_LISTED_PATH_COUNT))
    location = f"at {settings.reply_path!r}" if settings.reply_path else "in exactly one standard field"
    description = f"The response has: {paths}." if paths else "The response has no fields."
    return TargetConfigError(f"No reply {location}. {description}", "Set reply_path to the field that holds the reply.")


def parse_program_data(value: Any, settings: TargetSettings, raw_text: str = "") -> TargetResponse:
    """Parse the `value` that a command or function returned.

    A value that is not a response envelope is the application's own JSON. `raw_text`, if any, is its reply text.
    """
    _reject_unfinished(value)
    fields = as_dict(value)
    is_envelope = "cached" in fields or (fields and fields.keys() <= _ENVELOPE_KEYS) or parse_provider_reply(value)
    steps = find_steps(value, settings.steps_path)
    reply = find_reply(value, settings) if is_envelope or steps or settings.reply_path else None
    if is_envelope and (error := extract_error(value)) and (reply is None or reply.is_empty):
        raise TargetError(f"The target reported an error: {truncate_text(as_text(error.get('message', error)), 200)}")
    if reply is not None:
        response = replace(build_target_response(reply, fields, settings), steps=steps)
        return mark_call_path(response, value, settings.tool_calls_path)
    if settings.reply_path or "cached" in fields:
        raise create_missing_reply_error(value, settings)
    path = settings.tool_calls_path
    response = TargetResponse(
        Reply(raw_text or as_text(value), find_tool_calls(value, path) if path else ()), steps=steps
    )
    return mark_call_path(response, value, path)


def parse_program_text(text: str, settings: TargetSettings) -> TargetResponse:
    """Parse the `text` that a command or function returned. JSON text is read only if a path is configured."""
    path = settings.tool_calls_path
    if settings.steps_path and isinstance(data := parse_json(text), dict | list):
        return parse_program_data(data, settings, text)
    if not path:
        return TargetResponse(Reply(text))
    body = parse_json(text)
    return mark_call_path(TargetResponse(Reply(text, find_tool_calls(body, path))), body, path)


def build_target_response(
    reply: Reply, body: JsonObject, settings: TargetSettings, response: HttpResponse | None = None
) -> TargetResponse:
    """Return `reply` with the model, usage and cache evidence from `body` and the headers of `response`."""
    headers = response.headers if response else {}
    # LiteLLM writes the requested alias into the body.
    model = _get_json_value(body, settings.model_path) or headers.get("x-litellm-model-name") or body.get("model")
    response_id = as_str(body.get("id")) if response else ""
    return TargetResponse(
        reply,
        as_str(model),
        as_str(body.get("system_fingerprint")) or headers.get("x-litellm-model-id", ""),
        parse_usage(get_first_value(body, *USAGE_KEYS)),
        "the target's cached flag" if body.get("cached") is True else get_cache_hit_reason(headers),
        response_id,
        zlib.crc32(response.body) if response and response_id else 0,
    )


def _get_json_value(body: Any, path: str) -> Any:
    value = get_field(body, path) if path else None
    return value if isinstance(value, str | int | float | list | dict) else None


def _iter_leaf_paths(value: Any, path: str) -> Iterator[str]:
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from _iter_leaf_paths(item, f"{path}.{key}" if path else str(key))
    elif isinstance(value, list) and value:
        yield from _iter_leaf_paths(value[0], f"{path}[0]")
    elif path:
        yield path
