"""Send questions to a judge, with the same rate limits and retries as a target."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any, Self

import msgspec
from msgspec.structs import replace

from driftline.core.config.settings import JudgeSettings, RunSettings
from driftline.core.errors import InputError, suggest_name
from driftline.core.models.messages import Request
from driftline.core.text.hashing import compute_digest
from driftline.core.text.json_snapshots import copy_as_json
from driftline.core.text.json_values import as_text
from driftline.providers.judges.prompt import PROMPT_VERSION, build_model_request, build_program_request
from driftline.providers.judges.question import Question, Verdict
from driftline.providers.judges.verdicts import parse_model_verdict, parse_verdict
from driftline.providers.targets import RunAbortedError, TargetClient, TargetError, TargetResponse, create_target
from driftline.providers.targets.function import FunctionTarget, call_function

_DEFAULT_STATUSES = ("suspect", "changed")
# A custom rule, such as a banned word, can fail a reply in which the checks find nothing.
_CUSTOM_STATUSES = ("regression", *_DEFAULT_STATUSES, "improved", "neutral")


def _get_clearable_signals(
    settings: JudgeSettings, signal_names: Collection[str], *, is_program: bool
) -> frozenset[str]:
    """Return the signals that the judge is asked about.

    Only the default rubric asks about every finding, and a command or function need not read the rubric.
    """
    if settings.clears is None:
        return frozenset(() if is_program or settings.rubric else signal_names)
    for name in settings.clears:
        if name != "all" and name not in signal_names:
            raise InputError(
                f"`judge.clears` has the unknown signal {name!r}.", suggest_name(name, ("all", *signal_names))
            )
    return frozenset(signal_names if "all" in settings.clears else settings.clears)


class Judge:
    """An async context manager that grades replies.

    `name` contains no credential. `key` is a digest of every setting that can change a verdict.
    `signal_names` are the signals that `settings.clears` may name.
    """

    def __init__(
        self,
        settings: JudgeSettings,
        limits: RunSettings,
        function: Callable[..., Any] | None = None,
        signal_names: Collection[str] = (),
    ) -> None:
        settings = replace(settings, safe_to_repeat=True, input="text")
        try:
            self._target = create_target(settings, function)
        except InputError as error:
            raise InputError(f"Judge: {error.cause}", error.next_step) from None

        self._client = TargetClient(
            settings, limits, self._call_function if isinstance(self._target, FunctionTarget) else None
        )
        self.name = self._target.name
        self.key = compute_digest((self._target.key, PROMPT_VERSION))
        self.clearable_signals = _get_clearable_signals(settings, signal_names, is_program=self._target.is_program)
        default_statuses = _CUSTOM_STATUSES if self._target.is_program or settings.rubric else _DEFAULT_STATUSES
        self.statuses = default_statuses if settings.statuses is None else settings.statuses

    @property
    def request_count(self) -> int:
        """The number of attempts, including retries."""
        return self._client.request_count

    async def __aenter__(self) -> Self:
        try:
            if isinstance(self._target, FunctionTarget):
                self._function = self._target.function
            await self._client.__aenter__()
        except InputError as error:
            raise InputError(f"Judge: {error.cause}", error.next_step) from None
        return self

    async def __aexit__(self, *details: object) -> None:
        await self._client.__aexit__(*details)

    async def grade_question(self, question: Question) -> Verdict:
        """Return the verdict, whose `passed` is None after a grader error. Raise only RunAbortedError."""
        try:
            response = await self._client.send_request(self._build_request(question))
        except UnicodeError:
            return Verdict(None, "The question is not valid Unicode.")
        except TargetError as error:
            return Verdict(None, f"The judge failed. {error.cause}")
        except RunAbortedError as error:
            raise RunAbortedError(f"Judge: {error.cause}", error.next_step) from None
        return replace(
            self._parse_response(response, question), served_model=response.served_model, tokens=response.tokens
        )

    def _build_request(self, question: Question) -> Request:
        if self._target.is_program:
            return build_program_request(question)
        request = build_model_request(question)
        return request if self._client.supports_system_prompt else Request(f"{request.system}\n\n{request.prompt}")

    def _parse_response(self, response: TargetResponse, question: Question) -> Verdict:
        reply = response.reply
        if reply.blocked or reply.is_truncated:
            return Verdict(None, f"The judge's answer was {'blocked' if reply.blocked else 'cut off'}.")
        return parse_verdict(reply.text) if self._target.is_program else parse_model_verdict(reply.text, question)

    async def _call_function(self, prompt: str) -> Any:
        """Call the judge function with the question in `prompt`, and return its verdict as a target's return value."""
        result = await call_function(partial(self._function, msgspec.json.decode(prompt, type=Question)))
        if not isinstance(result, Verdict):
            return as_text({"pass": result} if isinstance(result, bool) else copy_as_json(result))
        if result.passed is None:
            raise TargetError(result.reason)
        usage = {
            "input_tokens": result.tokens.input,
            "output_tokens": result.tokens.output,
            "cached_tokens": result.tokens.cached_input,
        }
        text = as_text({"pass": result.passed, "reason": result.reason})
        return {"text": text, "model": result.served_model, "usage": usage}
