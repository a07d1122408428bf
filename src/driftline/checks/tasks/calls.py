"""List the tool calls of a task with their results."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import msgspec

from driftline.core.models.base import Record
from driftline.core.models.messages import Message, Reply, Request, Step, ToolCall

_ERROR_PREFIX_LENGTH = 300
_ERROR_TEXT = re.compile(
    r"\W{0,4}(?:[\w.]{0,60}(?:Error|Exception)(?:[:(]|\s*$)|Traceback \(|tool_use_error>|HTTP(?:/\S+)? [45]\d\d\b|"
    r"(?i:(?:(?:tool|mcp|api|http|validation|internal|server|fatal) ){0,2}(?:error|exception|failure)"
    r"(?:\s*$|[:!.\]>]| -| \(| \d| (?:in|while|when|\w+ing)\b)|failed(?:\s*$|[:!.]| to\b)|an error (?:has )?occurred|"
    r"(?:unable to|could not|cannot) |(?:permission|access) denied|unauthori[sz]ed\b|(?:unknown|no such) tool))"
)
_PYTHON_ERROR_OBJECT = re.compile(r"\{'error': (?!None|False|'')|\{'(?:ok|success)': False|\{'status': 'error'")
_ERROR_KEYS = ("error", "errors", "isError", "is_error", "error_message", "exception")
_ERROR_STATUSES = ("error", "failed", "failure")


class ExecutedCall(Record, frozen=True):
    """A tool call of a task. `result` is None if none was logged, and the call then counts as successful."""

    call: ToolCall
    result: str | None
    is_successful: bool
    step_index: int


def is_error_result(result: str) -> bool:
    """Return whether the tool `result` starts with an error message, or is an object that reports an error."""
    if not result.startswith("{"):
        return _ERROR_TEXT.match(result, 0, _ERROR_PREFIX_LENGTH) is not None
    lowered = result.lower()
    if not ("error" in lowered or "fail" in lowered or "false" in lowered or "exception" in lowered):
        return False
    try:
        fields: dict[str, Any] = msgspec.json.decode(result)
    except msgspec.DecodeError, RecursionError:
        return _PYTHON_ERROR_OBJECT.match(result) is not None
    return (
        any(map(fields.get, _ERROR_KEYS))
        or fields.get("ok") is False
        or fields.get("success") is False
        or str(fields.get("status")).lower() in _ERROR_STATUSES
    )


def _match_results(calls: Sequence[ToolCall], messages: Sequence[Message]) -> list[Message | None]:
    """Return the result of each of `calls`: by call id, else by tool name, else by position."""
    remaining = [message for message in messages if message.role == "tool"]
    results: list[Message | None] = [None] * len(calls)
    for call_field, message_field in (("id", "tool_call_id"), ("name", "name")):
        for index, call in enumerate(calls):
            if results[index] is None and (value := getattr(call, call_field)):
                message = next((message for message in remaining if getattr(message, message_field) == value), None)
                if message:
                    results[index] = message
                    remaining.remove(message)
    return [remaining.pop(0) if result is None and remaining else result for result in results]


def list_calls(reply: Reply) -> list[ExecutedCall]:
    """Return the calls in `reply.steps`, followed by those of `reply` itself."""
    executed = []
    for step_index, step in enumerate((*reply.steps, Step(reply, reply.results))):
        calls, messages = step.reply.tool_calls, step.messages
        if len(calls) == 1 and messages and messages[0].role == "tool":
            executed.append(_create_executed_call(calls[0], messages[0], step_index))
        elif calls:
            for call, result in zip(calls, _match_results(calls, messages), strict=True):
                executed.append(_create_executed_call(call, result, step_index))
    return executed


def _create_executed_call(call: ToolCall, result: Message | None, step_index: int) -> ExecutedCall:
    if result is None:
        return ExecutedCall(call, None, True, step_index)
    return ExecutedCall(call, result.content, not (result.is_error or is_error_result(result.content)), step_index)


def list_request_calls(request: Request) -> list[ExecutedCall]:
    """Return the calls that the conversation in `request` already holds."""
    messages = request.list_messages()
    indexes = [index for index, message in enumerate(messages) if message.role == "assistant"]
    steps = (
        Step(Reply(tool_calls=messages[start].tool_calls), messages[start + 1 : end])
        for start, end in pairwise([*indexes, len(messages)])
    )
    return list_calls(Reply(steps=tuple(steps)))


def list_user_turns(reply: Reply) -> list[str]:
    """Return what the user said after the first request of a task."""
    return [message.content for step in reply.steps for message in step.messages if message.role == "user"]
