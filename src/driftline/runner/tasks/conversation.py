"""Run one task step by step. A model gets recorded tool results, and an application runs its own tools."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from driftline.core.models.messages import Message, Reply, Request, Step
from driftline.core.models.run import TokenCounts
from driftline.core.models.suite import Case
from driftline.core.models.usage import Usage
from driftline.core.text.formatting import format_count, truncate_text
from driftline.providers.targets import TargetClient, TargetError, TargetResponse
from driftline.redaction import restore_pseudonyms, substitute_test_accounts
from driftline.runner.tasks.recorded_results import RecordedResults

MIN_DEFAULT_STEP_LIMIT = 20


def count_baseline_steps(case: Case) -> int:
    """Return the number of model calls in the longest baseline of `case`."""
    return 1 + max((len(baseline.steps) for baseline in case.baselines), default=0)


class TaskConversation:
    """One trial of the task `case`. The conversation holds pseudonyms, which `accounts` replace in each request.

    `tokens` is the total so far, also after an error.
    """

    def __init__(
        self, case: Case, client: TargetClient, recorded: RecordedResults, accounts: Mapping[str, str]
    ) -> None:
        self._case, self._client, self._recorded, self._accounts = case, client, recorded, accounts
        self._is_model = client.is_model
        self._steps: list[Step] = []
        self._sent_step_count = 0
        self._responses: list[TargetResponse] = []
        self.tokens = TokenCounts()

    async def execute_task(self, request: Request, max_steps: int | None) -> TargetResponse:
        """Return the last response, whose reply has all earlier steps. Raise TargetError if the task has no result."""
        max_steps = max_steps or max(MIN_DEFAULT_STEP_LIMIT, 2 * count_baseline_steps(self._case))
        while True:
            reply = await self._fetch_reply(request)
            messages, interruption = self._answer_reply(reply)
            if len(self._steps) + (2 if messages else 1) > max_steps:
                interruption = f"it needs more than {format_count(max_steps, 'step')}; raise --max-steps to grade it"
            if interruption or not messages:
                break
            self._steps.append(Step(reply, messages))
            request = _extend_request(request, self._steps[self._sent_step_count :])
            self._sent_step_count = len(self._steps)
        self._require_steps()
        if self._is_model and reply.tool_calls and not interruption:
            reply = replace(reply, results=self._recorded.get_final_results(reply.tool_calls))
        cache_hit_reason = next(filter(None, (response.cache_hit_reason for response in self._responses)), "")
        reply = replace(reply, steps=tuple(self._steps), interruption=interruption)
        return replace(self._responses[-1], reply=reply, cache_hit_reason=cache_hit_reason)

    async def _fetch_reply(self, request: Request) -> Reply:
        """Send `request`, store the steps that the target took by itself, and return its last reply."""
        request = substitute_test_accounts(request, self._accounts)
        response = await self._client.send_request(request)
        self._responses.append(response)
        reply = response.reply if self._is_model else _merge_steps(response, request)
        if response.usage != Usage():
            reply = replace(reply, usage=response.usage)
        # The usage in a response covers the whole request, and that in a `Reply` one model call.
        is_total = response.usage != Usage() and response.reply.usage is None
        for part in (reply,) if is_total else (reply, *(step.reply for step in reply.steps)):
            if usage := part.usage:
                self.tokens += TokenCounts(usage.input_tokens, usage.output_tokens, usage.cached_input_tokens)
        reply = restore_pseudonyms(reply, self._accounts)
        self._steps += reply.steps
        return replace(reply, steps=())

    def _answer_reply(self, reply: Reply) -> tuple[tuple[Message, ...], str]:
        """Return the messages that continue the task after `reply`, and the reason if it is interrupted."""
        if not reply.tool_calls:
            return () if reply.is_empty or reply.blocked else self._recorded.take_user_turn(), ""
        if not self._is_model:
            is_complete = self._steps or reply.results or all(map(self._recorded.is_final_call, reply.tool_calls))
            return (), "" if is_complete else "the application returned tool calls and did not run them"
        results = [(call, self._recorded.take_result(call)) for call in reply.tool_calls]
        unanswered = [call for call, result in results if result is None]
        if not unanswered:
            return tuple(result for _, result in results if result), ""
        if name := next((call.name for call in unanswered if not self._recorded.is_final_call(call)), None):
            return (), (
                f"the replay diverged at step {len(self._steps) + 1}: no baseline has a result for this call to "
                f"{truncate_text(name, 80)}; add a baseline that makes it, or run the application as the target"
            )
        return (), ""

    def _require_steps(self) -> None:
        has_steps = any(
            response.steps or response.reply.steps or response.reply.tool_calls for response in self._responses
        )
        expects_calls = any(step.reply.tool_calls for baseline in self._case.baselines for step in baseline.steps)
        if expects_calls and not (self._is_model or has_steps):
            raise TargetError(
                "The application returned no steps, so its tool calls are unknown.",
                "Return its messages or `steps`, set steps_path, or wrap its model call in driftline.capture.",
            )


def _merge_steps(response: TargetResponse, request: Request) -> Reply:
    """Return the application's final reply, with the steps that it took in answer to `request`."""
    reply = response.reply
    if reply.steps:
        return reply
    steps = [
        Step(step.reply, tuple(message for message in step.messages if message.role == "tool"))
        for step in _remove_history(response.steps, request)
    ]
    if steps and not steps[-1].messages and steps[-1].reply.tool_calls in ((), reply.tool_calls):
        reply = replace(reply, usage=steps.pop().reply.usage or reply.usage)
    elif (
        steps
        and reply.tool_calls
        and steps[-1].reply.tool_calls == reply.tool_calls
        and steps[-1].reply.text == reply.text
    ):
        return replace(reply, steps=tuple(steps[:-1]), results=steps[-1].messages)
    known_calls = [(call.name, call.arguments) for step in steps for call in step.reply.tool_calls]
    calls = tuple(call for call in reply.tool_calls if (call.name, call.arguments) not in known_calls)
    if calls and reply.text.strip() and not response.steps:  # A final text, with a list of the calls that were run.
        steps, calls = [Step(Reply(tool_calls=(call,))) for call in calls], ()
    return replace(reply, tool_calls=calls, steps=tuple(steps))


def _remove_history(steps: Sequence[Step], request: Request) -> Sequence[Step]:
    """Return `steps` without those that repeat the conversation in `request`."""
    if not any(message.role == "assistant" for message in request.history):
        return steps
    turns = [
        (message.content.strip() == request.prompt.strip(), index + 1)
        for index, step in enumerate(steps)
        for message in step.messages
        if message.role == "user"
    ]
    return steps[max(turns)[1] :] if turns else steps


def _extend_request(request: Request, steps: Sequence[Step]) -> Request:
    """Return the request that follows `steps`. A `tool_choice` that forces a call applies to the first request only."""
    added = [*(Message("assistant", step.reply.text, step.reply.tool_calls), *step.messages) for step in steps]
    parameters = {
        name: value for name, value in request.parameters.items() if name != "tool_choice" or value in ("auto", "none")
    }
    *earlier, last = added
    if last.role != "user":
        return replace(request, steps=(*request.steps, *added), parameters=parameters)
    history = (*request.list_messages(), *earlier)
    return replace(
        request, prompt=last.content, attachments=last.attachments, history=history, steps=(), parameters=parameters
    )
