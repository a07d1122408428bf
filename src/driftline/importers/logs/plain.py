"""Parse rows without an envelope: driftline's own, common column names, and configured field paths."""

from contextlib import suppress
from typing import Any, TypeGuard

import msgspec

from driftline.core.config.settings import Fields
from driftline.core.models.messages import Message, Observation, Reply, Request, Step
from driftline.core.models.usage import Usage
from driftline.core.text.field_paths import (
    MISSING,
    PATH_SEGMENT,
    decode_json_container,
    get_field,
    normalize_column_name,
)
from driftline.core.text.hashing import encode_canonical_json
from driftline.core.text.json_values import as_dict
from driftline.providers.dialects import InvalidObservationError, parse_reply, parse_request, parse_timestamp
from driftline.providers.dialects.observation import SERVER_SIDE_HISTORY, UNFINISHED, has_server_side_history
from driftline.providers.dialects.streams import is_unfinished

_COLUMN_PAIRS = (
    ("prompt", "response"),
    ("prompt", "completion"),
    ("messages", "response"),
    ("request", "response"),
    ("input", "output"),
    ("question", "answer"),
)
_SYSTEM_COLUMNS = ("system", "system_prompt")
_TIME_COLUMNS = ("time", "timestamp")
_IMPORTED_FIELDS = frozenset(Observation.__struct_fields__)
# In an application's own row, a column with one of these names is metadata.
_DERIVED_FIELD_TYPES = {
    "key": str,
    "earlier_steps": tuple[Step, ...],
    "next_messages": tuple[Message, ...],
    "reply_results": tuple[Message, ...],
    "reply_usage": Usage,
}
_OBSERVATION_FIELDS = _IMPORTED_FIELDS - _DERIVED_FIELD_TYPES.keys()
_STRUCTURED_FIELDS = ("tool_calls", "history", "steps", "attachments", "tools", "parameters", "metadata")
PLAIN_COLUMNS = {name for pair in _COLUMN_PAIRS for name in pair} | set(_SYSTEM_COLUMNS)
_MESSAGE_KEYS = frozenset(("choices", "role", "candidates", "object", "generations", "stopReason", "tool_calls"))


def is_native_row(row: Any) -> bool:
    return isinstance(row, dict) and isinstance(row.get("prompt"), str) and isinstance(row.get("response"), str)


def is_imported_row(row: dict[str, Any]) -> bool:
    """Return whether `row` has the shape that `import` writes, so that its texts need no decoding."""
    return isinstance(row.get("tool_calls"), list) and row.keys() <= _IMPORTED_FIELDS


def parse_mapped_row(row: Any, fields: Fields) -> Observation:
    """Parse `row` by the paths in `fields`. A field without a path is looked up by its standard name."""
    paths = {"prompt": fields.prompt or "prompt", "response": fields.response or "response", "system": fields.system}
    values = {name: get_field(row, path) for name, path in paths.items() if path}
    for name in ("prompt", "response"):
        if values[name] is MISSING:
            raise InvalidObservationError(f"no field {paths[name]!r}")
    _validate_history(as_dict(row))
    mapped_columns = {
        normalize_column_name(root) for path in paths.values() for root in (path, *PATH_SEGMENT.findall(path)[:1])
    }
    other_fields = (
        {key: value for key, value in row.items() if normalize_column_name(key) not in mapped_columns}
        if isinstance(row, dict)
        else {}
    )
    return _build_observation(other_fields | {name: value for name, value in values.items() if value is not MISSING})


def parse_native_row(row: dict[str, Any]) -> Observation | None:
    """Parse a `row` for which `is_native_row` holds, with a fast path for a bare prompt and response."""
    prompt = row["prompt"]
    if len(row) == 2 and prompt.strip():
        return Observation(prompt, row["response"])
    return parse_plain_row(row)


def parse_plain_row(row: Any) -> Observation | None:
    """Parse `row` by the first of `_COLUMN_PAIRS` that it has, ignoring case. Return None if it has none."""
    if not isinstance(row, dict):
        return None
    keys = {normalize_column_name(key): key for key in row}
    if "prompt" in keys and "tool_calls" in keys and "response" not in keys:
        return _build_observation(row | {"response": ""})
    for prompt_key, reply_key in _COLUMN_PAIRS:
        if prompt_key in keys and reply_key in keys:
            other_fields = {key: value for key, value in row.items() if key not in (keys[prompt_key], keys[reply_key])}
            return _build_observation(
                other_fields | {"prompt": row[keys[prompt_key]], "response": row[keys[reply_key]]}
            )
    return None


def _validate_history(row: dict[str, Any]) -> None:
    """Raise `InvalidObservationError` if `row`, or a body or metadata object in it, refers to server-side history."""
    objects = (row, decode_json_container(row.get("metadata")), *row.values())
    if any(has_server_side_history(fields) for fields in objects if isinstance(fields, dict)):
        raise InvalidObservationError(SERVER_SIDE_HISTORY)


def _build_observation(row: dict[str, Any]) -> Observation:
    _validate_history(row)
    fields: dict[str, Any] = {}
    extra_fields: dict[str, Any] = {}
    for key, value in row.items():
        name = normalize_column_name(key)
        name = "system" if name in _SYSTEM_COLUMNS else "time" if name in _TIME_COLUMNS else name
        if value is not None and (value != "" or name == "response"):
            (fields if name in _OBSERVATION_FIELDS else extra_fields)[name if name in _OBSERVATION_FIELDS else key] = (
                decode_json_container(value) if name in _STRUCTURED_FIELDS else value
            )
    if extra_fields.get("error") and not (fields.get("response") or fields.get("tool_calls")):
        raise InvalidObservationError("the call ended in an error")
    is_imported = is_imported_row(row)
    request, reply = _build_request(fields, as_text=is_imported), _build_reply(fields)
    derived_fields = _pop_derived_fields(extra_fields) if is_imported and extra_fields else None
    metadata = fields.get("metadata", {})
    observation = Observation.from_exchange(
        request,
        reply,
        cached=_is_true(fields.get("cached")),
        model=str(fields.get("model", "")),
        time=parse_timestamp(fields["time"]) if "time" in fields else "",
        metadata=(metadata if isinstance(metadata, dict) else {"metadata": metadata}) | extra_fields,
    )
    return msgspec.structs.replace(observation, **derived_fields) if derived_fields else observation


def _pop_derived_fields(fields: dict[str, Any]) -> dict[str, Any]:
    """Remove and return the items of `fields` that have the name and type of one of `_DERIVED_FIELD_TYPES`."""
    derived_fields: dict[str, Any] = {}
    for name in fields.keys() & _DERIVED_FIELD_TYPES.keys():
        with suppress(msgspec.ValidationError):
            derived_fields[name] = msgspec.convert(fields[name], _DERIVED_FIELD_TYPES[name])
            del fields[name]
    return derived_fields


def _is_true(value: object) -> bool:
    return str(value).lower() in ("true", "1", "yes")


def _build_request(fields: dict[str, Any], *, as_text: bool) -> Request:
    prompt = fields.get("prompt")
    if isinstance(prompt, int | float) and not isinstance(prompt, bool):
        prompt = encode_canonical_json(prompt)
    request_fields = {name: fields[name] for name in Request.__struct_fields__ if name in fields} | {"prompt": prompt}
    if isinstance(prompt, str) and not prompt.strip():
        raise InvalidObservationError("no prompt")
    # A cell may hold a whole chat. Any other JSON, and any prompt that was imported already, is the user's own text.
    chat = (
        decode_json_container(prompt)
        if not as_text and isinstance(prompt, str) and '"role"' in prompt[:200]
        else prompt
    )
    if isinstance(chat, str):
        with suppress(msgspec.ValidationError):
            request = msgspec.convert(request_fields, Request)
            if not request.history or msgspec.json.decode(msgspec.json.encode(request.history)) == fields["history"]:
                return request
    history = fields.get("history")
    if isinstance(chat, str) and isinstance(history or [], list):
        chat = [*(history or []), {"role": "user", "content": chat}, *fields.get("steps", ())]
    body = (
        {"messages": chat, "system": fields.get("system"), "tools": fields.get("tools")}
        if isinstance(chat, list)
        else chat
    )
    parsed_request = parse_request(body) if body else None
    if parsed_request is None and isinstance(prompt, str):
        return Request(prompt, str(fields.get("system", "")))
    if parsed_request is None:
        raise InvalidObservationError("no prompt" if prompt is None else "the prompt is neither text nor a chat")
    return msgspec.structs.replace(parsed_request, system=parsed_request.system or str(fields.get("system", "")))


def _is_string_list(value: Any) -> TypeGuard[list[str]]:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _build_reply(fields: dict[str, Any]) -> Reply:
    response, calls = fields.get("response"), fields.get("tool_calls")
    if response is None and not calls:
        raise InvalidObservationError("the response is null")
    if _is_string_list(response) and _is_string_list(fields.get("prompt")):
        # Parallel lists. `_build_request` has rejected more than one prompt.
        if len(response) != 1:
            raise InvalidObservationError("the prompt and response lists differ in length")
        response = response[0]
    if not isinstance(response, str | None):
        if is_unfinished(response):
            raise InvalidObservationError(UNFINISHED)
        # A value without a provider's message keys is the application's own structured output.
        is_message = isinstance(response, list) or (
            isinstance(response, dict) and not _MESSAGE_KEYS.isdisjoint(response)
        )
        return (parse_reply(response) if is_message and response else None) or Reply(encode_canonical_json(response))
    reply = Reply(response or "", (), str(fields.get("finish_reason", "")), _is_true(fields.get("blocked")))
    if not calls:
        return reply
    if not isinstance(calls, list):
        raise InvalidObservationError("tool_calls is not a list")
    named_calls = [{"name": call, "arguments": {}} if isinstance(call, str) else call for call in calls]
    message = parse_reply({"role": "assistant", "content": "", "tool_calls": named_calls})
    if message is None or len(message.tool_calls) != len(calls):
        raise InvalidObservationError("a tool call has no name")
    return msgspec.structs.replace(reply, tool_calls=message.tool_calls)
