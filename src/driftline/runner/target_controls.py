"""Send control requests during a run, to verify that the application answers and not an error page."""

import asyncio
import secrets
from collections import Counter
from collections.abc import Callable, Sequence

from driftline.core.execution.coroutines import run_concurrently
from driftline.core.models.messages import Request
from driftline.core.models.run import ControlPhase, ControlRound
from driftline.providers.targets import RunAbortedError, TargetClient, TargetError, TargetResponse
from driftline.runner.reply_templates import ReplyTemplate, count_distinct_templates, extract_template, is_same_template

# A round is added when this many consecutive replies share a template that has not been checked yet.
_STREAK_LENGTH = 3
_MAX_MIDDLE_ROUNDS = 10


class ControlMonitor:
    """Sends rounds of `prompts` through `client`, and passes each result to `on_round`."""

    def __init__(
        self,
        client: TargetClient,
        prompts: Sequence[str],
        build_request: Callable[[str], Request],
        on_round: Callable[[ControlRound], None],
        worker_count: int,
    ) -> None:
        self._client, self._build_request, self._on_round = client, build_request, on_round
        self._prompts, self._worker_count = prompts, worker_count
        self._lock = asyncio.Lock()
        self._streak_template: ReplyTemplate = ()
        self._streak_length = 0
        self._checked_templates: list[ReplyTemplate] = []
        self._is_round_due = False
        self._has_failed = False

    async def before_request(self) -> None:
        """Send a round if one is due. The other workers wait, so it tests the state that produced the streak."""
        async with self._lock:
            if self._is_round_due:
                self._is_round_due = False
                await self.send_round("middle")

    def after_response(self, request: Request, response: TargetResponse) -> None:
        if self._has_failed or len(self._checked_templates) == _MAX_MIDDLE_ROUNDS or response.reply.is_empty:
            return
        template = extract_template(response.reply, request.prompt)
        self._streak_length = self._streak_length + 1 if is_same_template(template, self._streak_template) else 1
        self._streak_template = template
        if self._streak_length == _STREAK_LENGTH and not any(
            is_same_template(template, checked) for checked in self._checked_templates
        ):
            self._checked_templates.append(template)
            self._is_round_due = True

    async def send_round(self, phase: ControlPhase) -> None:
        templates: dict[str, ReplyTemplate] = {}
        unanswered: Counter[str] = Counter()

        async def send_control(prompt: str) -> None:
            try:
                response = await self._client.send_control_request(self._build_request(prompt))
                if response.cache_hit_reason:
                    # A gateway cached an earlier round. A unique suffix misses its cache.
                    unique_prompt = f"{prompt} #{secrets.randbelow(10**9)}"
                    response = await self._client.send_control_request(self._build_request(unique_prompt))
            except TargetError, RunAbortedError:
                unanswered["error"] += 1
                return
            reply = response.reply
            if response.cache_hit_reason or reply.blocked or reply.is_empty:
                unanswered["replayed" if response.cache_hit_reason else "blocked" if reply.blocked else "empty"] += 1
            else:
                templates[prompt] = extract_template(reply, prompt)

        prompts = tuple(dict.fromkeys(self._prompts))
        await run_concurrently(prompts, send_control, self._worker_count)
        distinct_count = count_distinct_templates(templates[prompt] for prompt in prompts if prompt in templates)
        control_round = ControlRound(phase, len(prompts), distinct_count, dict(sorted(unanswered.items())))
        self._has_failed |= not control_round.passed
        self._on_round(control_round)
