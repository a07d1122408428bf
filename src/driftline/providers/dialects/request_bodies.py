"""Build request bodies in OpenAI's and Anthropic's dialects."""

import re
from collections.abc import Iterator
from itertools import count

from msgspec.structs import replace

from driftline.core.models.messages import Attachment, Message, Request, ToolCall
from driftline.core.text.json_values import JsonObject, as_text, get_nested
from driftline.providers.targets.base import TargetError

_EMPTY_SCHEMA = {"type": "object", "properties": {}}
_ANTHROPIC_CHOICES = frozendict({"required": "any", "none": "none"})


def build_openai_messages(request: Request, include_system: bool = True) -> list[JsonObject]:
    """Return the conversation of `request` as Chat Completions messages."""
    system: list[JsonObject] = (
        [{"role": "system", "content": request.system}] if include_system and request.system else []
    )
    return system + [_build_openai_message(message) for message in _link_tool_calls(request)]


def build_openai_tools(request: Request) -> list[JsonObject]:
    """Return `request.tools` as Chat Completions functions."""
    functions = (
        {"name": tool.name, "description": tool.description, "parameters": tool.parameters or _EMPTY_SCHEMA}
        for tool in request.tools
    )
    return [{"type": "function", "function": function} for function in functions]


def build_openai_body(request: Request) -> JsonObject:
    """Return a Chat Completions body without the model and the token limit."""
    parameters = request.parameters
    body: JsonObject = {"messages": build_openai_messages(request)}
    if request.tools:
        body |= {"tools": build_openai_tools(request), "tool_choice": parameters.get("tool_choice")}
    if parameters:
        body |= {"response_format": parameters.get("response_format"), "stop": parameters.get("stop")}
    return body


def build_anthropic_body(request: Request) -> JsonObject:
    """Return a Messages API body without the model and the token limit."""
    turns: list[JsonObject] = []
    for message in _link_tool_calls(request):
        role = "assistant" if message.role == "assistant" else "user"
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += _build_anthropic_blocks(message)
        elif blocks := _build_anthropic_blocks(message):
            turns.append({"role": role, "content": blocks})
    for turn in turns:
        if len(turn["content"]) == 1 and turn["content"][0]["type"] == "text":
            turn["content"] = turn["content"][0]["text"]
    parameters = request.parameters
    stop = parameters.get("stop")
    body: JsonObject = {
        "messages": turns,
        "system": request.system or None,
        "stop_sequences": [stop] if isinstance(stop, str) else stop,
    }
    if schema := get_nested(parameters, "response_format", "json_schema", "schema"):
        body["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
    if request.tools:
        body["tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters or _EMPTY_SCHEMA}
            for tool in request.tools
        ]
        if name := get_nested(parameters, "tool_choice", "function", "name"):
            body["tool_choice"] = {"type": "tool", "name": name}
        elif mode := _ANTHROPIC_CHOICES.get(as_text(parameters.get("tool_choice"))):
            body["tool_choice"] = {"type": mode}
    return body


def _link_tool_calls(request: Request) -> Iterator[Message]:
    """Yield the messages of `request`, with a matching id on every tool call and its result."""
    # Nine letters and digits, the only form that every provider accepts.
    generated_ids = (f"call{number:05}" for number in count(1))
    pending_calls: list[ToolCall] = []
    for message in request.list_messages():
        if message.tool_calls:
            pending_calls = [call if call.id else replace(call, id=next(generated_ids)) for call in message.tool_calls]
            message = replace(message, tool_calls=tuple(pending_calls))
        elif message.role == "tool" and pending_calls:
            call = max(pending_calls, key=lambda call: (call.id == message.tool_call_id, call.name == message.name))
            pending_calls.remove(call)
            message = replace(message, tool_call_id=call.id)
        elif message.role == "tool" and not message.tool_call_id:
            message = replace(message, tool_call_id=next(generated_ids))
        yield message


def _require_url(attachment: Attachment) -> str:
    if not attachment.url:
        cause = f"This case has an attachment ({attachment.kind}) of which only a digest was kept."
        raise TargetError(cause, "Give the attachment a url in the suite, or remove the case.")
    return attachment.url


def _build_openai_message(message: Message) -> JsonObject:
    fields: JsonObject = {"role": message.role, "content": message.content}
    if message.attachments:
        text = [{"type": "text", "text": message.content}] if message.content else []
        fields["content"] = text + [_build_openai_attachment(attachment) for attachment in message.attachments]
    if message.tool_calls:
        fields["content"] = fields["content"] or None
        fields["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": as_text(call.arguments)}}
            for call in message.tool_calls
        ]
    if message.role == "tool":
        fields["tool_call_id"] = message.tool_call_id
    return fields


def _build_openai_attachment(attachment: Attachment) -> JsonObject:
    if attachment.kind == "file":
        return {"type": "file", "file": {"file_data": _require_url(attachment)}}
    return {"type": f"{attachment.kind}_url", f"{attachment.kind}_url": {"url": _require_url(attachment)}}


def _build_anthropic_blocks(message: Message) -> list[JsonObject]:
    blocks: list[JsonObject] = [
        {"type": "image" if attachment.kind == "image" else "document", "source": {"type": "url", "url": url}}
        for attachment in message.attachments
        if (url := _require_url(attachment))
    ]
    if message.content:
        blocks.append({"type": "text", "text": message.content})
    if message.role == "tool":
        content = blocks if message.attachments else message.content
        block: JsonObject = {
            "type": "tool_result",
            "tool_use_id": _sanitize_anthropic_id(message.tool_call_id),
            "content": content,
        }
        return [block | {"is_error": True} if message.is_error else block]
    for call in message.tool_calls:
        arguments = call.arguments if isinstance(call.arguments, dict) else {"input": call.arguments}
        blocks.append(
            {"type": "tool_use", "id": _sanitize_anthropic_id(call.id), "name": call.name, "input": arguments}
        )
    return blocks


def _sanitize_anthropic_id(call_id: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", call_id)
