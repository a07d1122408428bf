"""Read the steps that an application took, from its response or from its captured model calls."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from driftline.core.execution.call_collector import CollectedCall
from driftline.core.models.messages import Message, Reply, Step
from driftline.core.text.field_paths import get_field
from driftline.core.text.json_values import as_dict, as_list, as_text, decode_embedded_json, get_first_value
from driftline.providers.dialects.messages import get_role, unwrap_message
from driftline.providers.dialects.parts import ARGUMENT_KEYS, parse_tool_calls
from driftline.providers.dialects.replies import parse_provider_reply
from driftline.providers.dialects.requests import normalize_request_body, parse_request
from driftline.providers.dialects.usage import USAGE_KEYS, parse_usage

_STEP_KEYS = ("steps", "intermediate_steps", "messages")
_RESULT_KEYS = ("result", "output", "observation", "response")


def find_steps(body: Any, path: str) -> tuple[Step, ...]:
    """Return the steps at `path`, in a standard field of `body`, or in `body` itself if it is a message list."""
    if path:
        return _parse_steps(decode_embedded_json(get_field(body, path)))
    if isinstance(body, list):
        return _group_messages(_parse_messages(body))
    return next(filter(None, (_parse_steps(as_dict(body).get(key)) for key in _STEP_KEYS)), ())


def _parse_steps(value: Any) -> tuple[Step, ...]:
    """Parse messages, encoded `Step`s or calls with their results. Return () unless every item is readable."""
    items = as_list(value)
    if all(isinstance(as_dict(item).get("reply"), dict) for item in items):
        try:
            return msgspec.convert(items, tuple[Step, ...])
        except msgspec.ValidationError:
            return ()
    if steps := _group_messages(_parse_messages(items)):
        return steps
    steps = tuple(filter(None, map(_parse_executed_call, items)))
    return steps if len(steps) == len(items) else ()


def _parse_executed_call(item: Any) -> Step | None:
    """Parse a call that holds its result, or LangChain's pair of an action and an observation."""
    is_pair = isinstance(item, list) and len(item) == 2
    fields = as_dict(item[0] if is_pair else item)
    if fields.keys().isdisjoint((*ARGUMENT_KEYS, "function", "tool")) or not (calls := parse_tool_calls([fields])):
        return None
    result = item[1] if is_pair else get_first_value(fields, *_RESULT_KEYS)
    result = {"error": fields["error"]} if fields.get("error") else result
    message = Message("tool", as_text(result), tool_call_id=calls[0].id, name=calls[0].name)
    return Step(Reply(tool_calls=tuple(calls)), (message,))


def _parse_messages(items: list[Any]) -> tuple[Message, ...]:
    if not any(get_role(unwrap_message(item)) for item in items):
        return ()
    # `parse_request` requires a user message, which a list of new messages lacks.
    request = parse_request({"messages": [{"role": "user", "content": "-"}, *items]})
    return request.list_messages()[1:] if request else ()


def _group_messages(messages: Sequence[Message]) -> tuple[Step, ...]:
    groups: list[tuple[Message, list[Message]]] = []
    for message in messages:
        if message.role == "assistant":
            groups.append((message, []))
        elif groups:
            groups[-1][1].append(message)
    return tuple(Step(Reply(message.content, message.tool_calls), tuple(answers)) for message, answers in groups)


def build_captured_steps(calls: Sequence[CollectedCall]) -> tuple[Step, ...]:
    """Return a step for each of `calls` that offers or calls tools, with the results that a later request holds.

    Return () if the reply to such a call is unknown, because partial steps would show writes as lost.
    """
    steps: list[Step] = []
    previous_messages: tuple[Message, ...] = ()
    for request, response in calls:
        body = normalize_request_body(request)
        messages = _parse_messages(as_list(get_first_value(body, "messages", "input", "contents")))
        _assign_results(steps, messages)
        reply = parse_provider_reply(response)
        if not (get_first_value(body, "tools", "functions") or (reply and reply.tool_calls)):
            continue
        if response is None:
            return ()
        if messages and messages == previous_messages:  # A retry, or one call seen by two decorators.
            steps.pop()
        previous_messages = messages
        usage = parse_usage(get_first_value(as_dict(response), *USAGE_KEYS))
        steps.append(Step(replace(reply or Reply(as_text(response)), usage=usage)))
    return tuple(steps)


def _assign_results(steps: list[Step], messages: Sequence[Message]) -> None:
    """Add the tool results at the end of `messages` to the latest unanswered one of `steps` that requested them."""
    start = max((index + 1 for index, message in enumerate(messages) if message.role == "assistant"), default=0)
    if not (results := tuple(message for message in messages[start:] if message.role == "tool")):
        return
    for index, step in reversed(list(enumerate(steps))):
        if not step.messages and any(call.id in ("", results[0].tool_call_id) for call in step.reply.tool_calls):
            steps[index] = Step(step.reply, results)
            return
