"""A fast path for OpenAI chat messages with text content, which are most of the bytes of an agent's log."""

from typing import Any, Literal

import msgspec

from driftline.core.models.messages import Message, ToolCall
from driftline.core.text.json_values import decode_embedded_json


class _Function(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    name: str
    arguments: Any


class _ChatCall(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    function: _Function
    id: str = ""
    type: Literal["function"] = "function"


class _ChatTurn(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    role: Literal["system", "user", "assistant", "tool"]
    content: str | None = None
    tool_calls: list[_ChatCall] | None = None
    tool_call_id: str = ""
    name: str = ""
    refusal: None = None
    function_call: None = None


_TURNS_TYPE = list[_ChatTurn]


def parse_chat_turns(items: list[Any]) -> tuple[list[str], list[Message]] | None:
    """Return the system texts and other turns of `items`, or None if they need the parser for all dialects."""
    try:
        chat_turns = msgspec.convert(items, _TURNS_TYPE)
    except msgspec.ValidationError:
        return None
    system_texts: list[str] = []
    turns: list[Message] = []
    for turn in chat_turns:
        role, text = turn.role, turn.content or ""
        if role == "tool":
            if not turn.tool_call_id:
                return None  # It may be a tool definition.
            turns.append(Message(role, text, (), turn.tool_call_id, turn.name))
        elif role == "assistant" and turn.tool_calls:
            calls = tuple([_parse_call(call) for call in turn.tool_calls])
            if not all(call.name for call in calls) or (not text and turns and turns[-1].role == role):
                return None
            turns.append(Message(role, text, calls))
        elif text and role == "system":
            system_texts.append(text)
        elif text and role != "system":
            turns.append(Message(role, text, name=turn.name if role == "user" else ""))
    return system_texts, turns


def _parse_call(call: _ChatCall) -> ToolCall:
    arguments = call.function.arguments
    arguments = None if arguments == "" else decode_embedded_json(arguments)
    return ToolCall(call.function.name, {} if arguments is None else arguments, call.id)
