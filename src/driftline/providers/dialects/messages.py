"""Parse the role and content of one message in any dialect."""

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
from driftline.providers.dialects.parts import (
    CALL_TYPES,
    REASONING_TYPES,
    RESULT_TYPES,
    MessageContent,
    parse_tool_calls,
    parse_tool_result,
)

_ROLES = frozendict(
    {
        **dict.fromkeys(("system", "developer"), "system"),
        **dict.fromkeys(("user", "human"), "user"),
        **dict.fromkeys(("assistant", "ai", "model", "gpt", "chatbot", "bot", "function_call"), "assistant"),
        **dict.fromkeys(("tool", "function", "observation", "ipython"), "tool"),
    }
)
_ITEM_ROLES = dict.fromkeys(CALL_TYPES | REASONING_TYPES, "assistant") | dict.fromkeys(RESULT_TYPES, "tool")


def unwrap_message(value: Any) -> JsonObject:
    """Return `value` as a flat mapping, unwrapping LangChain's serialized messages and (role, text) pairs."""
    if not isinstance(value, dict):
        is_pair = isinstance(value, list) and len(value) == 2 and as_str(value[0]) in _ROLES
        return {"role": value[0], "content": value[1]} if is_pair else {}
    if "role" in value:
        return value
    if "lc" in value and isinstance(fields := value.get("kwargs"), dict):
        return {**fields, "type": get_nested(value, "id", -1)}
    if isinstance(fields := value.get("data"), dict) and "content" in fields:
        return {**fields, "type": value.get("type")}
    return value


def get_role(message: JsonObject) -> str:
    """Return "system", "user", "assistant" or "tool", or "" if `message` is not a message."""
    if name := as_str(message.get("role") or message.get("from")):
        return _ROLES.get(name.lower(), "")
    message_type = as_str(message.get("type"))
    if message_type in _ITEM_ROLES:
        return _ITEM_ROLES[message_type]
    if "content" in message:
        return _ROLES.get(message_type.lower().removesuffix("chunk").removesuffix("message"), "")
    return "user" if isinstance(message.get("parts"), list) else ""


def parse_content(message: JsonObject, role: str) -> MessageContent:
    """Return the content of `message`. If `role` is "tool", it has only results."""
    if as_str(message.get("type")) in _ITEM_ROLES and "role" not in message:
        return MessageContent(message)
    content = MessageContent()
    value = get_first_value(message, "content", "contents", "value", "message", "text")
    if parts := as_list(message.get("parts")):
        content.add_parts(parts)
    elif role == "assistant" and "function_call" in (message.get("from"), message.get("role")):
        content.calls += parse_tool_calls(value)
    elif role != "tool" or (isinstance(value, list) and MessageContent(value).results):
        content.add_content(value)
    content.results += (parse_tool_result(as_dict(result)) for result in as_list(message.get("tool_results")))
    if role == "tool" and not content.results:
        content.results.append(parse_tool_result({**message, "content": content.text or value}))
    if role == "tool":
        content.texts.clear()
    elif role == "assistant":
        _add_assistant_fields(content, message)
    return content


def _add_assistant_fields(content: MessageContent, message: JsonObject) -> None:
    additional_fields = as_dict(message.get("additional_kwargs"))
    calls = message.get("tool_calls") or message.get("toolCalls") or message.get("function_call")
    # LangChain repeats a call in up to three fields.
    if calls := calls or additional_fields.get("tool_calls") or additional_fields.get("function_call"):
        content.calls = parse_tool_calls(calls) or content.calls
    if refusal := as_str(message.get("refusal") or additional_fields.get("refusal")):
        content.is_refusal = True
        content.texts = [content.text or refusal]
    elif "audio" in message and not content.text:
        content.texts = [as_str(get_nested(message, "audio", "transcript"))]


def parse_tool_definition(message: JsonObject) -> JsonObject | None:
    """Return the tool that `message` defines, if any. Langfuse's LangChain integration logs tools as messages."""
    if message.get("tool_call_id"):
        return None
    tool = as_dict(decode_embedded_json(message.get("content")))
    is_openai = tool.get("type") == "function" and get_nested(tool, "function", "name")
    return tool if is_openai or ("name" in tool and "input_schema" in tool) else None
