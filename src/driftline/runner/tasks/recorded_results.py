"""Answer tool calls and agent messages from what the baselines of a case recorded."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from driftline.checks.arguments import compare_arguments
from driftline.checks.tasks.calls import ExecutedCall, is_error_result, list_calls, list_user_turns
from driftline.checks.tasks.catalog import ToolCatalog
from driftline.core.models.messages import Message, Reply, ToolCall
from driftline.core.models.suite import Case
from driftline.core.text.json_extraction import iter_leaves


@dataclass
class _Recording:
    """One baseline. `used_indexes` are those of the `calls` that the replay has matched."""

    reply: Reply
    calls: list[ExecutedCall]
    used_indexes: set[int] = field(default_factory=set)


def list_user_messages(reply: Reply) -> list[tuple[Message, ...]]:
    """Return the user's messages for each later turn of the task `reply`."""
    turns = (tuple(message for message in step.messages if message.role == "user") for step in reply.steps)
    return list(filter(None, turns))


def _get_values(call: ToolCall) -> set[str]:
    return {str(value).lower() for _, value in iter_leaves(call.arguments) if value and value is not True}


class RecordedResults:
    """The state of one replay of `case`. Where baselines disagree, the one with the most matched calls is used."""

    def __init__(self, case: Case, tools: ToolCatalog) -> None:
        self._tools = tools
        self._recordings = [_Recording(baseline, list_calls(baseline)) for baseline in case.baselines]
        self._answered_calls: list[ExecutedCall] = []
        self._turn_count = 0
        texts = [message.content for message in case.request.list_messages() if message.role == "user"]
        self._user_text = "\n".join(dict.fromkeys(texts + [*list_user_turns(reply) for reply in case.baselines]))

    def _rank_recordings(self) -> list[_Recording]:
        return sorted(self._recordings, key=lambda recording: -len(recording.used_indexes))

    def take_result(self, call: ToolCall) -> Message | None:
        """Return the next recorded result of `call`, or None if no baseline has one."""
        matches = []
        for recording in self._rank_recordings():
            if (index := self._find_call(recording, call)) is not None:
                matches.append((index in recording.used_indexes, recording.calls[index]))
                recording.used_indexes.add(index)
        if not matches:
            return None
        _, executed = min(matches, key=lambda match: match[0])
        self._answered_calls.append(executed)
        content = executed.result or ""
        is_marked_error = not (executed.is_successful or is_error_result(content))
        return Message("tool", content, tool_call_id=call.id, name=call.name, is_error=is_marked_error)

    def take_user_turn(self) -> tuple[Message, ...]:
        """Return the next recorded turn of the user, or () after the last."""
        turns = list_user_messages(self._rank_recordings()[0].reply) if self._recordings else []
        self._turn_count += 1
        return turns[self._turn_count - 1] if self._turn_count <= len(turns) else ()

    def is_final_call(self, call: ToolCall) -> bool:
        """Return whether a baseline ends with `call`. A read ends the task only after that baseline's writes."""
        can_end_early = self._tools.is_optional_handover(call.name) or self._tools.get_effect(call.name) == "write"
        return any(
            any(self._is_same_call(final_call, call) for final_call in recording.reply.tool_calls)
            and (can_end_early or self._count_writes(self._answered_calls) >= self._count_writes(recording.calls))
            for recording in self._recordings
        )

    def get_final_results(self, calls: Sequence[ToolCall]) -> tuple[Message, ...]:
        """Return the results of the baseline that ends with `calls`, or () if none does."""
        for recording in self._rank_recordings():
            final_calls = recording.reply.tool_calls
            if len(final_calls) == len(calls) and all(map(self._is_same_call, final_calls, calls, strict=True)):
                return recording.reply.results
        return ()

    def _count_writes(self, calls: Sequence[ExecutedCall]) -> int:
        return len(self._tools.list_writes(calls))

    def _find_call(self, recording: _Recording, call: ToolCall) -> int | None:
        """Return the index of the first unused match. A read may reuse its last result, and a write may not."""
        calls = recording.calls
        indexes = [
            index
            for index, executed in enumerate(calls)
            if executed.result is not None
            and executed.step_index < len(recording.reply.steps)
            and self._is_same_call(executed.call, call)
        ]
        if is_read := self._tools.get_effect(call.name) == "read":
            state = self._count_related_writes(call, self._answered_calls)
            indexes = [index for index in indexes if self._count_related_writes(call, calls[:index]) == state]
        unused_indexes = [index for index in indexes if index not in recording.used_indexes]
        # Of several reworded queries, the one with equal arguments has the right result.
        unused_indexes.sort(key=lambda index: calls[index].call.arguments != call.arguments)
        return unused_indexes[0] if unused_indexes else indexes[-1] if is_read and indexes else None

    def _count_related_writes(self, read: ToolCall, calls: Iterable[ExecutedCall]) -> Counter[str]:
        """Count by tool the successful writes in `calls` that share an argument value with `read`."""
        values = _get_values(read)
        return Counter(
            call.name
            for call in (executed.call for executed in calls if executed.is_successful)
            if self._tools.get_effect(call.name) == "write" and values & _get_values(call)
        )

    def _is_same_call(self, recorded: ToolCall, call: ToolCall) -> bool:
        return recorded.name == call.name and not compare_arguments(
            recorded.arguments,
            call.arguments,
            schema=self._tools.get_definition(call.name).parameters,
            request_text=self._user_text,
            ignored_paths=self._tools.get_settings(call.name).ignore_arguments,
        )


def find_invalid_turn(reply: Reply, baselines: Sequence[Reply], tools: ToolCatalog) -> int | None:
    """Return the number of the first user turn that follows other writes in `reply` than in every baseline."""
    recorded = [_list_writes_by_turn(baseline, tools) for baseline in baselines]
    for index, names in enumerate(_list_writes_by_turn(reply, tools)):
        if not any(turns[index : index + 1] == [names] for turns in recorded):
            return index + 2
    return None


def _list_writes_by_turn(reply: Reply, tools: ToolCatalog) -> list[list[str]]:
    writes = tools.list_writes(list_calls(reply))
    return [
        sorted(write.call.name for write in writes if write.step_index <= index)
        for index, step in enumerate(reply.steps)
        if any(message.role == "user" for message in step.messages)
    ]
