"""Parse the parts of one message in any dialect: text, tool calls, tool results and attachments."""

import re
from typing import Any

from driftline.core.models.messages import Attachment, Message, ToolCall
from driftline.core.text.hashing import compute_digest
from driftline.core.text.json_values import (
    JsonObject,
    as_dict,
    as_str,
    as_text,
    decode_embedded_json,
    get_first_value,
    get_nested,
)

TEXT_TYPES = {"text", "input_text", "output_text"}
CALL_TYPES = {"tool_use", "tool_call", "tool-call", "function_call", "custom_tool_call"}
RESULT_TYPES = {"tool_result", "tool-result", "tool_call_response", "function_call_output", "custom_tool_call_output"}
REASONING_TYPES = {"thinking", "redacted_thinking", "reasoning"}
_ATTACHMENT_KINDS = frozendict(
    {
        **dict.fromkeys(("image", "image_url", "input_image"), "image"),
        **dict.fromkeys(("audio", "input_audio"), "audio"),
        **dict.fromkeys(("video", "video_url"), "video"),
        **dict.fromkeys(("file", "input_file", "document", "blob", "uri", "media"), "file"),
        **dict.fromkeys(("inlineData", "inline_data", "fileData", "file_data"), "file"),
    }
)
PART_TYPES = {*TEXT_TYPES, *CALL_TYPES, *RESULT_TYPES, *REASONING_TYPES, *_ATTACHMENT_KINDS, "refusal"}
_CALL_ID_KEYS = ("call_id", "tool_call_id", "toolCallId", "tool_use_id", "toolUseId", "tool_id", "id")
_CALL_WRAPPER_KEYS = ("function", "custom", "tool", "functionCall", "function_call", "toolUse")
_CALL_NAME_KEYS = ("toolName", "tool_name", "tool", "name", "function_name", "functionName", "function", "action")
ARGUMENT_KEYS = (
    *("arguments", "args", "input", "parameters", "params", "kwargs"),
    *("tool_input", "toolInput", "tool_args", "action_input"),
)
_URL_KEYS = ("url", "uri", "image_url", "image", "file_url", "fileUri", "file_uri")


class MessageContent:
    """Collects the parts of a message. Reasoning, and the provider's own server-side tools, are left out."""

    __slots__ = ("attachments", "calls", "is_refusal", "results", "texts")

    def __init__(self, content: Any = None) -> None:
        self.texts: list[str] = []
        self.calls: list[ToolCall] = []
        self.results: list[Message] = []
        self.attachments: list[Attachment] = []
        self.is_refusal = False
        self.add_content(content)

    @property
    def text(self) -> str:
        return "".join(self.texts)

    def add_content(self, content: Any) -> None:
        if isinstance(content, str):
            self.texts.append(content)
        elif is_part(content):
            self._add_part(content)
        elif isinstance(content, list) and (not content or any(map(_is_part_or_text, content))):
            self.add_parts(content)
        elif content is not None:
            # Some exporters parse content that was written as JSON.
            self.texts.append(as_text(content))

    def add_parts(self, parts: list[Any]) -> None:
        for part in parts:
            self._add_part({"text": part} if isinstance(part, str) else as_dict(part))

    def _add_part(self, part: JsonObject) -> None:
        kind = as_str(part.get("type"))
        if kind in TEXT_TYPES:
            self.texts.append(as_text(get_first_value(part, "text", "content")))
        elif kind in CALL_TYPES:
            self.calls += parse_tool_calls([part])
        elif kind in RESULT_TYPES:
            self.results.append(parse_tool_result(part))
        elif kind == "refusal":
            self.is_refusal = True
            self.texts.append(as_str(get_first_value(part, "refusal", "content")))
        elif kind in _ATTACHMENT_KINDS:
            self.attachments.append(_parse_attachment(kind, part))
        elif not kind:
            self._add_keyed_part(part)

    def _add_keyed_part(self, part: JsonObject) -> None:
        """Add a Gemini or Converse `part`, whose key identifies its type."""
        if isinstance(text := part.get("text"), str):
            if not part.get("thought"):
                self.texts.append(text)
        elif call := get_first_value(part, "functionCall", "function_call", "toolUse"):
            self.calls += parse_tool_calls([call])
        elif result := get_first_value(part, "functionResponse", "function_response", "toolResult"):
            self.results.append(parse_tool_result(as_dict(result)))
        elif guarded_text := get_nested(part, "guardContent", "text", "text"):
            self.texts.append(as_str(guarded_text))
        elif cited_content := get_nested(part, "citationsContent", "content"):
            self.add_content(cited_content)
        elif kind := next((key for key in part if key in _ATTACHMENT_KINDS and part[key]), None):
            self.attachments.append(_parse_attachment(kind, part))


_PART_KEYS = frozenset(
    """functionCall function_call toolUse functionResponse function_response toolResult reasoningContent
    guardContent citationsContent cachePoint inlineData inline_data""".split()
)
_TEXT_PART_KEYS = {"text", "thought", "thoughtSignature", "thought_signature", "image", "document", "video", "fileData"}


def is_part(value: Any) -> bool:
    if not isinstance(value, dict) or not value:
        return False
    if kind := as_str(value.get("type")):
        return kind in PART_TYPES or kind.endswith(("_tool_use", "_tool_result"))
    keys = {key for key, item in value.items() if item is not None}
    return keys <= _TEXT_PART_KEYS or not keys.isdisjoint(_PART_KEYS)


def _is_part_or_text(value: Any) -> bool:
    return isinstance(value, str) or is_part(value)


def parse_tool_calls(calls: Any) -> list[ToolCall]:
    """Return the named calls in `calls`. Each is a mapping, a wrapper such as OpenAI's `function`, or a name."""
    calls, tool_calls = decode_embedded_json(calls), []
    for item in map(decode_embedded_json, calls) if isinstance(calls, list) else [as_dict(calls)]:
        call = {"name": item} if re.fullmatch(r"[\w.-]+", as_str(item)) else as_dict(item)
        fields = call | as_dict(get_first_value(call, *_CALL_WRAPPER_KEYS))
        if name := next(filter(None, (as_str(fields.get(key)) for key in _CALL_NAME_KEYS)), ""):
            arguments = decode_embedded_json(get_first_value(fields, *ARGUMENT_KEYS))
            tool_calls.append(
                ToolCall(name, {} if arguments is None else arguments, as_str(get_first_value(call, *_CALL_ID_KEYS)))
            )
    return tool_calls


def parse_tool_result(result: JsonObject) -> Message:
    """Return `result` as a tool message. A structured result becomes JSON text."""
    value = get_first_value(result, "content", "output", "response", "result")
    if (
        isinstance(value, list)
        and value
        and all(is_part(part) or get_nested(part, "json") is not None for part in value)
    ):
        content = MessageContent([as_text(part["json"]) if "json" in part else part for part in value])
    else:
        content = MessageContent(as_text(value))
    call_id, name = as_str(get_first_value(result, *_CALL_ID_KEYS)), as_str(get_first_value(result, "name", "toolName"))
    return Message("tool", content.text, (), call_id, name, tuple(content.attachments), _has_error_flag(result))


def _has_error_flag(result: JsonObject) -> bool:
    """Return whether the envelope of a tool `result` marks it as failed, whatever its text says."""
    return (
        result.get("is_error") is True
        or result.get("isError") is True
        or result.get("status") in ("error", "failed")
        or bool(result.get("error"))
        or get_nested(result, "output", "type") in ("error-text", "error-json")
    )


def _parse_attachment(key: str, part: JsonObject) -> Attachment:
    container = as_dict(part.get(key)) or part
    source = as_dict(container.get("source")) or container
    media_type = as_str(
        get_first_value(source, "mimeType", "mime_type", "media_type", "mediaType", "modality")
    ).partition("/")[0]
    kind = media_type if media_type in ("image", "audio", "video") else _ATTACHMENT_KINDS[key]
    url = as_str(get_first_value(as_dict(source.get("s3Location")) or source, *_URL_KEYS))
    if "://" in url[:12]:
        return Attachment(kind, url=url)
    inline_data = url or get_first_value(source, "data", "bytes", "file_data", "base64", "content", "file_id") or source
    if isinstance(inline_data, str) and inline_data.startswith("data:"):
        inline_data = inline_data.partition(",")[2]
    return Attachment(kind, digest=compute_digest(inline_data))
