"""Find the tool calls in a response. A call that cannot be read is an error, never "no call"."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

from msgspec.structs import replace

from driftline.core.errors import RunAbortedError
from driftline.core.models.messages import ToolCall
from driftline.core.text.field_paths import get_field
from driftline.core.text.formatting import truncate_text
from driftline.core.text.json_values import as_dict, as_str, decode_embedded_json, get_first_value, get_nested
from driftline.providers.dialects.messages import get_role, unwrap_message
from driftline.providers.dialects.parts import ARGUMENT_KEYS, CALL_TYPES, parse_tool_calls
from driftline.providers.targets.base import ANY_PATH, TargetError, TargetResponse

# A key whose value is calls, whatever their shape; and a key whose value is calls only if they have names.
_CALL_KEY = re.compile(r"(tool|function)s?(call(s|ed)?|use[sd]?|invocations?)|(called|used|invoked)(tool|function)s")
_POSSIBLE_CALL_KEY = re.compile(r"(tool|call|action|function|invocation)s?")
_STANDARD_KEYS = ("tool_calls", "toolCalls", "function_call")
_MIN_KEY_SIMILARITY = 0.85


def find_tool_calls(body: Any, path: str) -> tuple[ToolCall, ...]:
    """Return the calls at `path`, or else in the top-level `tool_calls` field.

    Raises TargetError if a call is unreadable, and RunAbortedError if `body` shows that `path` is wrong.
    """
    if path == ANY_PATH:
        return _search_calls(body)
    validate_standard_calls(body)
    calls = _parse_calls_strictly(as_dict(body).get("tool_calls"), "tool_calls")
    if not path:
        return calls
    value = get_field(body, path)
    if isinstance(value, str | int | float | list | dict | None):
        configured_calls = _parse_calls_strictly(value, path)
        if configured_calls or calls:
            return configured_calls or calls
    elif similar_path := _find_similar_path(body, path):
        raise _create_path_error(path, similar_path)
    if not calls and value != [] and (location := next(_locate_calls(body, "", ""), None)):
        raise _create_path_error(path, location[0])
    return calls


def mark_call_path(response: TargetResponse, body: Any, path: str) -> TargetResponse:
    """Return `response` with `is_call_path_missing` set if `path` is explicit and `body` has no such field."""
    if path in ("", ANY_PATH) or isinstance(get_field(body, path), str | int | float | list | dict | None):
        return response
    return replace(response, is_call_path_missing=True)


def validate_standard_calls(body: Any) -> None:
    """Raise TargetError if a provider's field for tool calls holds one that cannot be read."""
    for message_path in ((), ("message",), ("choices", 0, "message")):
        _parse_calls_strictly(get_first_value(as_dict(get_nested(body, *message_path)), *_STANDARD_KEYS), "tool_calls")


def _create_path_error(path: str, actual_path: str) -> RunAbortedError:
    return RunAbortedError(
        f"The response has no calls at tool_calls_path {path!r}, but has the field {truncate_text(actual_path, 80)!r}.",
        "Correct tool_calls_path. If it is correct, return an empty list there when no tool is called.",
    )


def _search_calls(body: Any) -> tuple[ToolCall, ...]:
    calls: list[ToolCall] = []
    for path, value in _locate_calls(body, "", ""):
        # Some frameworks repeat one list of calls in several fields.
        calls += [call for call in _parse_calls_strictly(value, path) if call not in calls]
    return tuple(calls)


def _parse_calls_strictly(value: Any, path: str) -> tuple[ToolCall, ...]:
    if not (value := decode_embedded_json(value)):
        return ()
    calls = parse_tool_calls(value)
    if len(calls) != (len(value) if isinstance(value, list) else 1):
        raise TargetError(
            f"A tool call at {truncate_text(path, 80)!r} cannot be read.",
            'Return each call as {"name": ..., "arguments": ...}, and check tool_calls_path.',
        )
    return tuple(calls)


def _locate_calls(value: Any, path: str, key: str) -> Iterator[tuple[str, Any]]:
    """Yield the path and value of each call or list of calls. `key` is the nearest key, in lowercase letters."""
    if _CALL_KEY.fullmatch(key):
        if (value := decode_embedded_json(value)) and isinstance(value, list | dict):
            yield path, value
        elif as_str(value).isidentifier() and value.lower() not in ("none", "auto", "null"):
            yield path, [value]
    elif isinstance(value, list):
        # In a transcript, the calls before the last user message belong to the request.
        user_indexes = (index for index, item in enumerate(value) if get_role(unwrap_message(item)) == "user")
        for index in range(max(user_indexes, default=-1) + 1, len(value)):
            yield from _locate_calls(value[index], f"{path}[{index}]", key)
    elif isinstance(value, dict) and not _is_definition(value):
        if _is_call(value, key):
            yield path, value
            return
        for name, item in value.items():
            item_path = f"{path}.{name}" if path else str(name)
            yield from _locate_calls(item, item_path, re.sub("[^a-z]", "", str(name).lower()))


def _is_definition(value: dict[str, Any]) -> bool:
    schema = as_dict(get_first_value(value, "parameters", "input_schema", "inputSchema"))
    is_described = value.keys() == {"name", "description"}
    return is_described or (schema.get("type") == "object" and "name" in value) or _is_wrapped_definition(value)


def _is_wrapped_definition(value: dict[str, Any]) -> bool:
    function = as_dict(value.get("function"))
    return value.get("type") == "function" and "name" in function and "arguments" not in function


def _is_call(value: dict[str, Any], key: str) -> bool:
    if as_str(value.get("type")) in CALL_TYPES:
        return True
    has_arguments = not value.keys().isdisjoint(ARGUMENT_KEYS) or bool(as_str(value.get("tool")))
    return (has_arguments or bool(_POSSIBLE_CALL_KEY.fullmatch(key))) and bool(parse_tool_calls(value))


def _find_similar_path(value: Any, expected_path: str, path: str = "") -> str | None:
    """Return the path of a list whose key is the last key of `expected_path`, or a misspelling of it."""
    if isinstance(value, list) and value:
        return _find_similar_path(value[0], expected_path, f"{path}[0]")
    expected_key = re.sub(r"\[.*?\]", "", expected_path).rpartition(".")[2].lower()
    for name, item in as_dict(value).items():
        item_path = f"{path}.{name}" if path else str(name)
        if isinstance(item, list) and get_close_matches(expected_key, [str(name).lower()], 1, _MIN_KEY_SIMILARITY):
            return item_path
        if similar_path := _find_similar_path(item, expected_path, item_path):
            return similar_path
    return None
