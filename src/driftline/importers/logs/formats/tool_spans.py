"""Attach the tool spans of a trace to the model calls that requested them, as `Observation.next_messages`."""

from bisect import bisect_right
from collections import defaultdict
from typing import Any

import msgspec
from msgspec.structs import replace

from driftline.core.models.messages import Message, Observation, ToolCall
from driftline.core.text.hashing import encode_canonical_json
from driftline.core.text.json_values import as_dict, as_str, as_text, decode_embedded_json, get_nested, parse_timestamp
from driftline.providers.dialects.messages import get_role, unwrap_message
from driftline.providers.dialects.parts import parse_tool_result

_MCP_RESULT_KEYS = {"content", "isError", "structuredContent", "_meta"}


class ToolSpan(msgspec.Struct, omit_defaults=True):
    """One execution of the tool `name`. Unless `is_typed` is set, the span may be any function of the application."""

    name: Any = None
    arguments: Any = None
    result: Any = None
    call_id: Any = None
    time: Any = None
    error: Any = None
    is_error: bool = False
    is_typed: bool = True


def attach_tool_spans(calls: list[Observation], spans: list[ToolSpan]) -> list[Observation]:
    """Return `calls` with the results of `spans`, matched by call id, else by name and arguments, else by name.

    A tool that no model call of the trace mentions becomes a turn of its own, after the call that preceded it.
    """
    if not (calls and spans):
        return calls
    order = sorted(range(len(calls)), key=lambda index: _get_sort_time(calls[index].time))
    spans = sorted(spans, key=lambda span: _get_sort_time(span.time))
    start_times = [_get_sort_time(calls[index].time) for index in order]
    # The position in `order` of the last call that started before each span, if the times are known.
    positions = [
        max(bisect_right(start_times, time) - 1, 0) if (time := _get_sort_time(span.time)) else None for span in spans
    ]
    executions = list(map(_parse_execution, spans))
    requested = [(position, call) for position, index in enumerate(order) for call in calls[index].tool_calls]
    matches = _match_executions(
        requested, [(position, call) for position, (call, _) in zip(positions, executions, strict=True)]
    )
    messages: list[list[Message]] = [[] for _ in calls]
    for request_index, (position, call) in enumerate(requested):
        if request_index in matches:
            result = executions[matches[request_index]][1]
            messages[order[position]].append(replace(result, tool_call_id=call.id, name=call.name))
    turns = (*(*observation.history, *observation.steps) for observation in calls)
    known_names = {call.name for _, call in requested} | {call.name for turn in turns for call in turn.tool_calls}
    matched_indexes = set(matches.values())
    for index, (call, result) in enumerate(executions):
        if spans[index].is_typed and call.name and call.name not in known_names and index not in matched_indexes:
            messages[order[positions[index] or 0]] += Message("assistant", tool_calls=(call,)), result
    return [replace(call, next_messages=tuple(added)) for call, added in zip(calls, messages, strict=True)]


def _get_sort_time(time: Any) -> str:
    return parse_timestamp(time).removesuffix("Z")


def _match_executions(
    requested: list[tuple[int, ToolCall]], executed: list[tuple[int | None, ToolCall]]
) -> dict[int, int]:
    """Map indexes of `requested` to indexes of `executed`. Each item has the position of its model call."""
    matches: dict[int, int] = {}
    requested_keys, executed_keys = ([_list_match_keys(*item) for item in items] for items in (requested, executed))
    for request_keys, execution_keys in zip(
        zip(*requested_keys, strict=True), zip(*executed_keys, strict=True), strict=False
    ):
        candidates, used = defaultdict(list), set(matches.values())
        for index in reversed(range(len(executed))):
            if index not in used and (key := execution_keys[index]):
                candidates[key].append(index)
        for index, key in enumerate(request_keys):
            if index not in matches and (indexes := candidates.get(key)):
                matches[index] = indexes.pop()
    return matches


def _list_match_keys(position: int | None, call: ToolCall) -> tuple[tuple[object, ...], ...]:
    """Return the keys of `call`, most specific first. An empty key matches nothing."""
    arguments = encode_canonical_json(call.arguments)
    by_id = (call.id,) if call.id else ()
    return (by_id, (position, call.name, arguments), (position, call.name), (call.name, arguments), (call.name,))


def _parse_execution(span: ToolSpan) -> tuple[ToolCall, Message]:
    value = decode_embedded_json(span.result)
    if as_dict(value).keys() == {"output"}:
        value = value["output"]
    envelope = unwrap_message(value)
    is_mcp_result = get_nested(envelope, "content", 0, "type") and envelope.keys() <= _MCP_RESULT_KEYS
    is_message = get_role(envelope) == "tool" or is_mcp_result
    result = parse_tool_result(envelope if is_message else {"content": as_text(value)})
    arguments = decode_embedded_json(span.arguments)
    call = ToolCall(
        as_str(span.name), {} if arguments is None else arguments, as_str(span.call_id) or result.tool_call_id
    )
    is_error = result.is_error or span.is_error or bool(span.error)
    content = result.content or (as_text(span.error) if is_error else "")
    return call, replace(result, content=content, tool_call_id=call.id, name=call.name, is_error=is_error)
