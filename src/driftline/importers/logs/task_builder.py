"""Build the tasks of one group of linked calls. This stage runs in worker processes."""

import heapq
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from driftline.core.models.messages import Message, Observation, Reply, Step
from driftline.importers.logs.call_links import NO_PARENT, CallGroup, LinkedCall
from driftline.importers.logs.row_fields import get_usage

_decode_observation = msgspec.json.Decoder(Observation).decode


class _Call(NamedTuple):
    row: LinkedCall
    observation: Observation

    def list_messages(self) -> list[Message]:
        reply = Message("assistant", self.observation.response, self.observation.tool_calls)
        return [*self.observation.request.list_messages(), reply]


class _Segment(NamedTuple):
    """The step of `call`, followed by the `steps` up to its child that have no call in the log."""

    call: _Call
    steps: list[Step]


def build_tasks(group: CallGroup) -> Iterator[tuple[LinkedCall, Observation]]:
    """Yield each task of `group` with its first row. A trace holds several only if it repeats its first request."""
    calls = [_Call(row, _decode_observation(row.payload)) for row in group.calls]
    children = {call.row.parent: call for call in calls}
    samples: list[list[list[_Call]]] = []
    for head in sorted((call for call in calls if call.row.parent == NO_PARENT), key=_get_start_key):
        chain = [head]
        while child := children.get(chain[-1].row.number):
            chain.append(child)
        if samples and head.observation.request != samples[0][0][0].observation.request:
            samples[-1].append(chain)
            continue
        if samples and _is_discarded_attempt(samples[-1]):
            samples.pop()
        samples.append([chain])
    for chains in samples:
        numbers = {call.row.number for chain in chains for call in chain}
        yield next(row for row in group.calls if row.number in numbers), _build_task(chains)


def _get_start_key(call: _Call) -> tuple[str, int]:
    # Without the zone, a whole second sorts before its fractions.
    return call.observation.time.removesuffix("Z"), call.row.number


def _is_discarded_attempt(chains: list[list[_Call]]) -> bool:
    """Return whether `chains` is a single call whose tool calls were never executed."""
    observation = chains[0][0].observation
    return len(chains) == len(chains[0]) == 1 and bool(observation.tool_calls) and not observation.next_messages


def _build_task(chains: list[list[_Call]]) -> Observation:
    first = chains[0][0]
    messages = first.list_messages()
    request_length = _count_request_messages(first, messages)
    segment_lists = [_split_chain(chain) for chain in chains]
    steps = _split_steps(messages[request_length:-1])
    previous = first
    for call, call_steps in heapq.merge(*segment_lists, key=lambda segment: _get_start_key(segment.call)):
        if call.row.parent == NO_PARENT and call is not first:
            steps[-1] = _answer_step(steps[-1], previous.observation, call.observation)
        if steps and not steps[-1].messages and steps[-1].reply.tool_calls and call is first:
            # The Responses API writes each parallel call as an item of its own.
            earlier, reply = steps.pop().reply, call_steps[0].reply
            reply = replace(reply, text=earlier.text + reply.text, tool_calls=earlier.tool_calls + reply.tool_calls)
            call_steps[0] = Step(reply, call_steps[0].messages)
        previous, final_index = call, len(steps)
        steps += call_steps
    final_step = steps.pop(final_index)
    observations = [call.observation for chain in chains for call in chain]
    prompt = messages[request_length - 1] if request_length < len(messages) - 1 else None
    task = first.observation
    if prompt:
        history = tuple(messages[: request_length - 1])
        task = replace(task, prompt=prompt.content, history=history, attachments=prompt.attachments, steps=())
    return replace(
        task,
        response=final_step.reply.text,
        tool_calls=final_step.reply.tool_calls,
        finish_reason=final_step.reply.finish_reason,
        blocked=final_step.reply.blocked,
        tools=tuple({tool.name: tool for tool in (*other.tools for other in observations)}.values()),
        cached=all(other.cached for other in observations),
        key=next((other.key for other in observations if other.key), ""),
        earlier_steps=(*task.earlier_steps, *steps),
        next_messages=(),
        reply_results=tuple(message for message in final_step.messages if message.role == "tool"),
        reply_usage=final_step.reply.usage,
    )


def _count_request_messages(call: _Call, messages: list[Message]) -> int:
    """Return how many of `messages`, which end with the reply of `call`, are the first request of its task."""
    if call.row.is_first_request and not call.observation.steps:
        return len(messages) - 1
    has_prompt = False
    for index, message in enumerate(messages):
        if message.role == "assistant" and has_prompt and messages[index - 1].role == "user":
            return index
        has_prompt = has_prompt or (message.role == "user" and bool(message.content.strip()))
    return len(messages) - 1


def _split_chain(chain: list[_Call]) -> list[_Segment]:
    """Return one segment for each call. Messages come from the latest call that holds them at the same index."""
    messages = chain[-1].list_messages()
    end_index = len(messages) - 1
    segments = [_create_segment(chain[-1], messages[-1:])]
    for call in reversed(chain[:-1]):
        observation = call.observation
        index = len(observation.history) + 1 + len(observation.steps)
        if index < end_index and _is_same_turn(messages[index], observation):
            segments.append(_create_segment(call, messages[index:end_index]))
        else:
            # The application edited the history, so only the child's last assistant turn is known to be this reply.
            request = segments[-1].call.list_messages()[:-1]
            start = max(index for index, message in enumerate(request) if message.role == "assistant")
            messages = call.list_messages()
            segments.append(_create_segment(call, [messages[-1], *request[start + 1 :]]))
        end_index = index
    return segments[::-1]


def _is_same_turn(message: Message, observation: Observation) -> bool:
    return (
        message.role == "assistant"
        and len(message.tool_calls) == len(observation.tool_calls)
        and all(
            call.name == other.name and (call.id == other.id or not (call.id and other.id))
            for call, other in zip(message.tool_calls, observation.tool_calls, strict=True)
        )
    )


def _create_segment(call: _Call, messages: list[Message]) -> _Segment:
    """`messages` start with the reply of `call`. Its `next_messages` add tool spans and a conversation's last turns."""
    observation = call.observation
    step, *later_steps = _split_steps(messages)
    logged_step, *span_steps = _split_steps([messages[0], *observation.next_messages])
    reply = replace(
        step.reply,
        finish_reason=observation.finish_reason,
        blocked=observation.blocked,
        usage=observation.reply_usage or get_usage(observation.metadata),
    )
    answers = _merge_answers(step.messages, logged_step.messages or observation.reply_results)
    return _Segment(call, [Step(reply, answers), *span_steps, *later_steps])


def _merge_answers(sent: tuple[Message, ...], logged: tuple[Message, ...]) -> tuple[Message, ...]:
    """Return the messages that were `sent` to the model, with the error flags of the `logged` tool results."""
    if not any(message.role == "tool" for message in sent):
        return (*(message for message in logged if message.role == "tool"), *sent) if sent else logged
    if not any(message.is_error for message in logged):
        return sent
    by_id = {message.tool_call_id: message for message in logged if message.tool_call_id}
    results = (
        by_id.get(message.tool_call_id) or (logged[index] if len(logged) == len(sent) else message)
        for index, message in enumerate(sent)
    )
    return tuple(
        replace(message, is_error=True) if result.is_error and message.role == "tool" else message
        for message, result in zip(sent, results, strict=True)
    )


def _answer_step(step: Step, previous: Observation, following: Observation) -> Step:
    """Return `step`, the last of `previous`, with the answers in `following`, whose request does not repeat it."""
    if step.reply.tool_calls:
        turns = _split_steps([Message("assistant"), *following.steps])
        return Step(step.reply, _merge_answers(turns[-1].messages, step.messages))
    is_next_turn = not step.messages and following.system == previous.system and following.prompt != previous.prompt
    return Step(step.reply, (Message("user", following.prompt),)) if is_next_turn else step


def _split_steps(messages: Sequence[Message]) -> list[Step]:
    """Return one step for each assistant turn of `messages`, which start with one."""
    starts = [index for index, message in enumerate(messages) if message.role == "assistant"]
    return [
        Step(Reply(messages[start].content, messages[start].tool_calls), tuple(messages[start + 1 : end]))
        for start, end in zip(starts, [*starts[1:], len(messages)], strict=False)
    ]
