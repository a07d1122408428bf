"""Parse a request in any dialect."""

from typing import Any

from msgspec.structs import replace

from driftline.core.models.messages import Message, Request
from driftline.core.text.json_values import (
    InvalidObservationError,
    JsonObject,
    as_dict,
    as_list,
    as_str,
    as_text,
    decode_embedded_json,
    get_first_value,
)
from driftline.providers.dialects.chat_turns import parse_chat_turns
from driftline.providers.dialects.messages import get_role, parse_content, parse_tool_definition, unwrap_message
from driftline.providers.dialects.parameters import flatten_settings, parse_parameters, parse_tools
from driftline.providers.dialects.parts import MessageContent, is_part

_CONVERSATION_KEYS = ("messages", "contents", "input", "prompt", "prompts", "inputText", "message")
# Names that applications give to the user's text.
_QUESTION_KEYS = ("question", "query", "user_input", "user_message", "user_query")
_STRING_LIST_KEYS = ("contents", "prompts")
_SYSTEM_KEYS = ("system", "instructions", "systemInstruction", "system_instruction", "preamble")


def parse_request(value: Any, settings: Any = None) -> Request | None:
    """Parse a request body, a message list or a string. Return None if `value` has no user text.

    `settings` holds the system text, tools and parameters that a log stores separately. The body overrides them.
    """
    body = normalize_request_body(value)
    items = _get_conversation_items(body)
    body = flatten_settings(settings | body if isinstance(settings, dict) else body)
    system_texts, turns, tool_definitions = _parse_turns(items)
    prompt_index = next(
        (
            index
            for index in reversed(range(len(turns)))
            if turns[index].role == "user" and turns[index].content.strip()
        ),
        None,
    )
    if prompt_index is None:
        return None
    system = _parse_system_text(get_first_value(body, *_SYSTEM_KEYS))
    return Request(
        turns[prompt_index].content,
        "\n\n".join(system_texts if not system or system in system_texts else [system, *system_texts]),
        tuple(turns[:prompt_index]),
        tuple(turns[prompt_index + 1 :]),
        turns[prompt_index].attachments,
        tuple(parse_tools(body.get("tools") or body.get("functions") or tool_definitions)),
        parse_parameters(body),
    )


def normalize_request_body(value: Any) -> JsonObject:
    """Return the request `value`, of any shape, as a request body."""
    if not isinstance(value, dict) or "role" in value or "lc" in value or "parts" in value:
        return {"messages": value}
    if "args" in value or "kwargs" in value:
        # The arguments of a traced function. Only a single argument is unambiguously the request.
        args, kwargs = as_list(value.get("args")), as_dict(value.get("kwargs"))
        if len(args) == 1 and get_first_value(kwargs, *_CONVERSATION_KEYS) is None:
            return kwargs | normalize_request_body(args[0])
        return (
            {"messages": args} | kwargs
            if any(get_role(unwrap_message(arg)) for arg in args)
            else _normalize_application_input(kwargs)
        )
    return {"messages": value} if "content" in value and get_role(value) else _normalize_application_input(value)


def _normalize_application_input(body: JsonObject) -> JsonObject:
    """Convert an application's input to a request body. Extra fields may affect the reply, so the prompt keeps them."""
    if get_first_value(body, *_CONVERSATION_KEYS) is not None or not (
        question := as_str(get_first_value(body, *_QUESTION_KEYS))
    ):
        return body
    return body | {"input": question} if len(body.keys() - {"chat_history"}) == 1 else {"input": as_text(body)}


def has_conversation(value: JsonObject) -> bool:
    """Return whether `value` is a request, with or without user text."""
    return get_first_value(normalize_request_body(value), *_CONVERSATION_KEYS) is not None


def _get_conversation_items(body: JsonObject) -> list[Any]:
    items = get_first_value(body, *_CONVERSATION_KEYS)
    if (
        isinstance(items, str)
        and (decoded_items := as_list(decode_embedded_json(body.get("messages"))))
        and get_role(as_dict(decoded_items[0]))
    ):
        items = decoded_items  # A log that keeps the message list as JSON text.
    if isinstance(items, dict):
        return _get_conversation_items(items) if "messages" in items else [items]
    if isinstance(items, str):
        return [*as_list(body.get("chat_history")), {"role": "user", "content": items}]
    items = as_list(items)
    if items and isinstance(items[0], list) and not unwrap_message(items[0]):
        items = items[0]
    # Gemini's `contents` are parts of one message, and LangChain's first prompt pairs with its first generation.
    if len(items) > 1 and all(isinstance(item, str) for item in items) and body.keys().isdisjoint(_STRING_LIST_KEYS):
        raise InvalidObservationError("the prompt is a list of strings (write one row for each, or give each a role)")
    if items and all(isinstance(item, str) or (is_part(item) and not get_role(item)) for item in items):
        return [{"role": "user", "content": items[:1] if "prompts" in body else items}]
    return as_list(items)


def _parse_turns(items: list[Any]) -> tuple[list[str], list[Message], list[JsonObject]]:
    """Return the system texts, the other turns and the tool definitions in `items`."""
    if chat := parse_chat_turns(items):
        return *chat, []
    system_texts: list[str] = []
    turns: list[Message] = []
    tool_definitions: list[JsonObject] = []
    for message in map(unwrap_message, items):
        role = get_role(message)
        if role == "tool" and (tool := parse_tool_definition(message)):
            tool_definitions.append(tool)
        elif role:
            content = parse_content(message, role)
            turns += content.results
            if role == "system":
                system_texts += filter(None, ["\n\n".join(content.texts)])
            elif role == "assistant":
                _append_assistant_turn(turns, content)
            elif content.text or content.attachments:
                name = as_str(message.get("name"))
                turns.append(Message("user", content.text, name=name, attachments=tuple(content.attachments)))
    return system_texts, turns, tool_definitions


def parse_messages(items: list[Any]) -> tuple[Message, ...]:
    """Parse the messages `items`, in any dialect, without their system texts."""
    return tuple(_parse_turns(items)[1])


def _append_assistant_turn(turns: list[Message], content: MessageContent) -> None:
    if content.calls and not content.text and turns and turns[-1].role == "assistant":
        # The Responses API writes each call of one turn as an item of its own.
        turns[-1] = replace(turns[-1], tool_calls=(*turns[-1].tool_calls, *content.calls))
    elif content.calls or content.text:
        turns.append(Message("assistant", content.text, tuple(content.calls)))


def _parse_system_text(value: Any) -> str:
    if not value:
        return ""
    if isinstance(value, dict) and not is_part(value):
        value = get_first_value(value, "parts", "content")
    return "\n\n".join(MessageContent(value).texts)
