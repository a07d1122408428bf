"""Send requests to a target with rate limiting, timeouts, retries and a call limit."""

import asyncio
import random
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn, Protocol, Self

import msgspec

from driftline.core.config.settings import RunSettings, TargetSettings
from driftline.core.errors import RunAbortedError
from driftline.core.execution.dask_cluster import get_scheduler_address
from driftline.core.models.messages import Request
from driftline.core.models.run import TargetIdentity
from driftline.core.text.formatting import format_count
from driftline.core.text.json_rows import TOO_DEEP, is_too_deep
from driftline.providers.cache_detection import DuplicateResponseDetector
from driftline.providers.targets.base import (
    ConnectError,
    RateLimitError,
    RetryableError,
    TargetConfigError,
    TargetError,
    TargetResponse,
    UnsupportedParameterError,
)
from driftline.providers.targets.registry import create_target
lazy from driftline.providers.targets.remote import RemoteTarget

INITIAL_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS, MAX_RETRY_DELAY_SECONDS = 0.5, 8.0, 120.0
MAX_CONFIG_ERROR_COUNT = 5
_NOT_RETRIED_HINT = "It was not sent again. If the target has no side effects, set safe_to_repeat: true."


class CallObserver(Protocol):
    """Hooks around each `TargetClient.send_request`."""

    async def before_request(self) -> None: ...

    def after_response(self, request: Request, response: TargetResponse) -> None: ...


class TargetClient:
    """An async context manager through which concurrent tasks share one target.

    `request_count` counts every attempt of `send_request`, and `control_request_count` every attempt of
    `send_control_request`. With `may_distribute`, requests are sent from the Dask cluster if one is configured.
    """

    def __init__(
        self,
        settings: TargetSettings,
        limits: RunSettings,
        function: Callable[..., Any] | None = None,
        *,
        may_distribute: bool = False,
    ) -> None:
        self.target = create_target(settings, function)
        self.is_model = self.target.is_model
        if address := get_scheduler_address() if may_distribute else None:
            self.target = RemoteTarget(settings, function, address, limits.timeout)
        self.request_count = self.control_request_count = 0
        self.observer: CallObserver | None = None
        self._limits = limits
        self._interval_seconds = 60 / limits.rate_limit if limits.rate_limit else 0.0
        self._next_start_time = 0.0
        self._rate_limit_lock = asyncio.Lock()
        self._aborted = asyncio.Event()
        self._abort_reason: tuple[str, str] | None = None
        self._has_succeeded = False
        self._config_error_count = 0
        self._duplicate_detector = DuplicateResponseDetector()

    @property
    def is_idempotent(self) -> bool:
        """Whether a request that may have reached the target can be sent again."""
        return self.target.is_idempotent

    @property
    def supports_system_prompt(self) -> bool:
        """Whether `request.system` reaches the target. For a Python target, this imports the function."""
        return self.target.supports_system_prompt

    @property
    def identity(self) -> TargetIdentity:
        """The target's description for run records."""
        return self.target.identity

    @property
    def key(self) -> str:
        """A digest of every setting that can change a reply."""
        return self.target.key

    async def __aenter__(self) -> Self:
        await self.target.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.target.close()

    async def send_request(self, request: Request) -> TargetResponse:
        """Return the response to `request`. Raise TargetError, or RunAbortedError, after which nothing is sent."""
        if self.observer and not self._abort_reason:
            await self.observer.before_request()
        try:
            response = await self._send_with_retries(request)
        except RunAbortedError as error:
            self._abort_run(error.cause, error.next_step)
        except TargetConfigError as error:
            self._config_error_count += 1
            if not self._has_succeeded and self._config_error_count >= MAX_CONFIG_ERROR_COUNT:
                cause = f"The first {self._config_error_count} calls failed. {error.cause}"
                self._abort_run(cause, error.next_step or "Check the target's settings, and that it is running.")
            raise
        self._has_succeeded = True
        if self.observer:
            self.observer.after_response(request, response)
        if response.response_id and self._duplicate_detector.is_duplicate(response):
            return msgspec.structs.replace(response, cache_hit_reason="a response id and body seen before")
        return response

    async def send_control_request(self, request: Request) -> TargetResponse:
        """Send `request` without counting it towards `max_calls`. Its errors do not abort later requests."""
        return await self._send_with_retries(request, is_control=True)

    async def _send_with_retries(self, request: Request, *, is_control: bool = False) -> TargetResponse:
        retry_count = 0
        while True:
            try:
                return await self._send_attempt(request, is_control=is_control)
            except UnsupportedParameterError:
                continue
            except RetryableError as error:
                await self._sleep(self._get_retry_delay(error, retry_count))
                retry_count += 1

    async def _send_attempt(self, request: Request, *, is_control: bool) -> TargetResponse:
        if self._interval_seconds or time.monotonic() < self._next_start_time:
            await self._wait_for_rate_limit()
        if self._abort_reason:
            raise RunAbortedError(*self._abort_reason)
        if is_control:
            self.control_request_count += 1
        elif self.request_count == self._limits.max_calls:
            raise RunAbortedError(
                f"The cap of {format_count(self.request_count, 'call')} was reached.", "Raise max_calls to go on."
            )
        else:
            self.request_count += 1
        try:
            async with asyncio.timeout(self._limits.timeout):
                response = await self.target.send_request(request)
        except TimeoutError:
            raise RetryableError(f"No reply within {self._limits.timeout:g} s.") from None
        except UnicodeError, RecursionError:
            raise TargetError("The request or its reply is not valid Unicode, or is nested too deeply.") from None
        replies = (response.reply, *(step.reply for step in (*response.reply.steps, *response.steps)))
        if (arguments := [call.arguments for reply in replies for call in reply.tool_calls]) and is_too_deep(arguments):
            raise TargetError(f"A tool call in the reply is {TOO_DEEP}.")
        return response

    def _get_retry_delay(self, error: RetryableError, retry_count: int) -> float:
        """Return the seconds until the next attempt. Raise `error`, or a final error, if there must be no retry."""
        delay_seconds = error.retry_after_seconds
        if delay_seconds is None:
            backoff_seconds = min(INITIAL_BACKOFF_SECONDS * 2 ** min(retry_count, 10), MAX_BACKOFF_SECONDS)
            delay_seconds = backoff_seconds * random.uniform(0.75, 1)
        if delay_seconds > MAX_RETRY_DELAY_SECONDS:
            error_class = RunAbortedError if isinstance(error, RateLimitError) else TargetError
            raise error_class(
                f"{error.cause} The server requests a delay of {delay_seconds:,.0f} s.", "Try again later."
            )
        if isinstance(error, RateLimitError):
            self._next_start_time = max(self._next_start_time, time.monotonic() + delay_seconds)
        if retry_count >= self._limits.retries:
            raise error
        if not (self.is_idempotent or isinstance(error, ConnectError)):
            raise TargetError(error.cause, _NOT_RETRIED_HINT)
        return delay_seconds

    async def _wait_for_rate_limit(self) -> None:
        async with self._rate_limit_lock:
            # A 429 may move the next start while this task sleeps.
            while not self._abort_reason and (delay_seconds := self._next_start_time - time.monotonic()) > 0:
                await self._sleep(delay_seconds)
            self._next_start_time = time.monotonic() + self._interval_seconds

    async def _sleep(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._aborted.wait()

    def _abort_run(self, cause: str, next_step: str) -> NoReturn:
        self._abort_reason = self._abort_reason or (cause, next_step)
        self._aborted.set()
        raise RunAbortedError(*self._abort_reason) from None
