"""Build an `Observation` from a logged request and reply."""

from typing import Any

from driftline.core.models.messages import Observation
from driftline.core.text.json_values import (
    InvalidObservationError,
    JsonObject,
    as_dict,
    as_str,
    get_first_value,
    get_nested,
    parse_timestamp,
)
from driftline.providers.dialects.replies import apply_finish_reason, parse_reply
from driftline.providers.dialects.requests import normalize_request_body, parse_request
from driftline.providers.dialects.streams import join_stream
from driftline.providers.dialects.usage import USAGE_KEYS, normalize_usage

PROVIDER_ERROR = "provider error"
EMBEDDING = "embedding"
UNFINISHED = "unfinished call"
NO_REPLY = "no reply logged"
NO_USER_TEXT = "no user text"
MASKED = "text masked by the exporter"
SERVER_SIDE_HISTORY = "history stored by the provider (previous_response_id or conversation)"

MASKS = ("redacted-by-litellm", "__REDACTED__")
_FAILED_STATES = frozendict(
    {"failed": PROVIDER_ERROR, **dict.fromkeys(("cancelled", "queued", "in_progress"), UNFINISHED)}
)
# The request fields that a Responses body repeats, for logs that keep only the input items.
_ECHOED_REQUEST_KEYS = ("instructions", "tools", "tool_choice", "text")


def build_observation(
    request: Any,
    reply: Any,
    *,
    model: Any = "",
    time: Any = None,
    settings: Any = None,
    finish_reason: Any = "",
    cached: bool = False,
    usage: Any = None,
    metadata: JsonObject | None = None,
) -> Observation:
    """Parse `request` and `reply` in any dialect. Raise InvalidObservationError if the call must be skipped.

    The keyword arguments are values that the log stores outside the bodies. `model`, `time` and `usage` default to
    the values in the bodies.
    """
    reply = join_stream(reply)
    reply_body, request_body = as_dict(reply), normalize_request_body(request)
    _validate_reply_body(reply_body)
    parsed_reply = parse_reply(reply)
    if parsed_reply is None:
        raise InvalidObservationError("reply in an unknown shape" if reply else NO_REPLY)
    if reply_body.get("object") == "response" and "model" not in request_body:
        settings = {key: reply_body.get(key) for key in _ECHOED_REQUEST_KEYS} | as_dict(settings)
    if any(map(has_server_side_history, (request_body, reply_body, as_dict(settings)))):
        raise InvalidObservationError(SERVER_SIDE_HISTORY)
    parsed_request = parse_request(request_body, settings)
    if parsed_reply.text in MASKS or (parsed_request and parsed_request.prompt in MASKS):
        raise InvalidObservationError(MASKED)
    if parsed_request is None:
        raise InvalidObservationError(NO_USER_TEXT)
    parsed_reply = apply_finish_reason(parsed_reply, as_str(finish_reason))
    response_metadata = {
        "response_id": as_str(get_first_value(reply_body, "id", "responseId")),
        "usage": normalize_usage(usage) or normalize_usage(get_first_value(reply_body, *USAGE_KEYS)),
    }
    return Observation(
        parsed_request.prompt,
        parsed_reply.text,
        parsed_reply.tool_calls,
        parsed_request.system,
        parsed_request.history,
        parsed_request.steps,
        parsed_request.attachments,
        parsed_request.tools,
        parsed_request.parameters,
        parsed_reply.finish_reason,
        parsed_reply.blocked,
        cached,
        as_str(model)
        or _get_model_name(reply_body, request_body)
        or as_str(get_first_value(as_dict(settings), "model", "model_name")),
        parse_timestamp(time)
        or parse_timestamp(get_first_value(reply_body, "created", "created_at", "createTime", "create_time")),
        {
            key: value
            for key, value in (as_dict(request_body.get("metadata")) | response_metadata | (metadata or {})).items()
            if value or isinstance(value, int | float)
        },
    )


def has_server_side_history(fields: JsonObject) -> bool:
    """Return whether `fields` refer to earlier turns by a Responses API id instead of containing them."""
    conversation_id = as_str(get_nested(fields, "conversation", "id") or fields.get("conversation"))
    return bool(as_str(fields.get("previous_response_id"))) or conversation_id.startswith("conv_")


def _validate_reply_body(reply_body: JsonObject) -> None:
    if reply_body.get("error") or reply_body.get("type") == "error" or reply_body.get("object") == "error":
        raise InvalidObservationError(PROVIDER_ERROR)
    if (
        "embedding" in reply_body
        or "embeddings" in reply_body
        or get_nested(reply_body, "data", 0, "embedding") is not None
    ):
        raise InvalidObservationError(EMBEDDING)
    if reason := _FAILED_STATES.get(as_str(reply_body.get("status"))):
        raise InvalidObservationError(reason)


def _get_model_name(reply: JsonObject, request: JsonObject) -> str:
    return as_str(
        get_first_value(reply, "model", "modelVersion", "model_version")
        or get_nested(reply, "llm_output", "model_name")
        or get_nested(reply, "response_metadata", "model_name")
        or get_first_value(request, "model", "modelId")
    )
