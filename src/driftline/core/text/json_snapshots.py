"""Copy the request and reply of a captured call to JSON types, before the application can mutate them."""

import inspect
from collections.abc import Callable, Mapping
from enum import Enum
from types import SimpleNamespace
from typing import Any

_SCALAR_TYPES = frozenset({str, int, float, bool, type(None)})
_CONVERSATION_NAMES = ("messages", "input", "contents", "prompt")
_SYSTEM_TEXT_NAMES = ("system", "system_prompt", "instructions", "system_instruction")
# An allow-list, because any other argument may be a client, a key or a header.
_SETTING_NAMES = frozenset(
    """model tools functions tool_choice function_call parallel_tool_calls response_format temperature top_p top_k
    max_tokens max_completion_tokens max_output_tokens stop stop_sequences seed frequency_penalty presence_penalty
    reasoning reasoning_effort thinking output_config previous_response_id conversation""".split()
)
_NON_PROMPT_NAMES = _SETTING_NAMES | {*_SYSTEM_TEXT_NAMES, "self", "cls", "base_url"}
_CREDENTIAL_SUFFIXES = ("key", "token", "secret", "password")


def copy_as_json(value: Any) -> Any:
    """Return a deep copy of `value` in JSON types. Any other object, such as an SDK's NOT_GIVEN, becomes None."""
    if type(value) in _SCALAR_TYPES:
        return value
    if isinstance(value, dict):
        return {key: item if type(item) in _SCALAR_TYPES else copy_as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [copy_as_json(item) for item in value]
    if (fields := _get_fields(value)) is not None:
        return {
            name: item if type(item) in _SCALAR_TYPES else copy_as_json(item)
            for name, item in fields.items()
            if item is not None
        }
    if isinstance(value, Enum):
        return copy_as_json(value.value)
    if isinstance(value, str):
        return str.__str__(value)
    # These types are immutable, and are encoded as strings later.
    return value if type(value).__module__ in ("datetime", "decimal", "uuid") else None


def _get_fields(value: Any) -> Mapping[str, Any] | None:
    value_type = type(value)
    # Pydantic models, which the SDKs return, are read directly: dumping one is slower and can raise warnings.
    if hasattr(value_type, "__pydantic_fields_set__"):
        return {**vars(value), **extra} if (extra := value.__pydantic_extra__) else vars(value)
    if isinstance(value, SimpleNamespace):
        return vars(value)
    if isinstance(value, Mapping):
        return value
    if names := getattr(value_type, "__struct_fields__", None) or getattr(value_type, "__dataclass_fields__", None):
        return {name: getattr(value, name, None) for name in names}
    dump = next((method for name in ("model_dump", "to_dict") if (method := getattr(value_type, name, None))), None)
    return fields if dump and isinstance(fields := dump(value), dict) else None


def create_request_extractor(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return a function that takes the arguments of `function` and returns the request body in them, or None."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:  # Some built-in functions have no signature.
        parameters = []
    positional_names = [
        parameter.name
        for parameter in parameters
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
    ]
    defaults = {
        parameter.name: None if parameter.default is parameter.empty else parameter.default for parameter in parameters
    }

    def extract_request(*args: Any, **kwargs: Any) -> Any:
        arguments = {**defaults, **dict(zip(positional_names, args, strict=False))}
        arguments.update((str(index), value) for index, value in enumerate(args[len(positional_names) :]))
        return _extract_request({**arguments, **kwargs})

    return extract_request


def _extract_request(arguments: Mapping[str, Any]) -> dict[str, Any] | None:
    if body := _build_body_by_name(arguments):
        return body
    candidates = [
        value
        for name, value in arguments.items()
        if name not in _NON_PROMPT_NAMES and not name.endswith(_CREDENTIAL_SUFFIXES)
    ]
    prompt = next((value for value in candidates if isinstance(value, str)), None)
    for value in candidates:
        if _is_conversation(value):
            # After the user's turn, a string is more likely an id than a prompt.
            expects_user_turn = _get_role(value[-1]) in ("assistant", "system")
            return _build_body(arguments, prompt if expects_user_turn and prompt else value)
        if type(value) not in _SCALAR_TYPES and (
            body := _build_body_by_name({**arguments, **(_get_fields(value) or {})})
        ):
            return body
    return None if prompt is None else _build_body(arguments, prompt)


def _build_body_by_name(arguments: Mapping[str, Any]) -> dict[str, Any] | None:
    for name in _CONVERSATION_NAMES:
        value = arguments.get(name)
        if value and isinstance(value, str | list | tuple):
            return _build_body(arguments, value, name if name in ("input", "contents") else "messages")
    return None


def _is_conversation(value: Any) -> bool:
    return isinstance(value, list | tuple) and bool(value) and _get_role(value[0]) is not None


def _get_role(message: Any) -> Any:
    return message.get("role") if isinstance(message, Mapping) else getattr(message, "role", None)


def _build_body(arguments: Mapping[str, Any], conversation: Any, key: str = "messages") -> dict[str, Any]:
    """Build a request body. If `conversation` is a prompt, any message list in `arguments` becomes its history."""
    if isinstance(conversation, str):
        history = next(filter(_is_conversation, arguments.values()), ())
        conversation = [*history, {"role": "user", "content": conversation}]
        key = "input" if key == "input" else "messages"
    body = {name: value for name, value in arguments.items() if name in _SETTING_NAMES}
    if system := next(filter(None, map(arguments.get, _SYSTEM_TEXT_NAMES)), None):
        body["instructions" if key == "input" else "system"] = system
    if isinstance(arguments.get("text"), dict):  # The output format of the Responses API.
        body["text"] = arguments["text"]
    return {**body, key: conversation}
