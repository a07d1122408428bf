"""Send a target's requests from Dask workers. Rate limits, retries and storage stay in this process.

An attempt is a direct call on one worker, not a task. The scheduler would queue a task, which sends requests in
bursts, and would rerun it after a worker failure, which repeats its side effects.
"""

import asyncio
import os
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from driftline.core.config.settings import TargetSettings
from driftline.core.errors import DriftlineError, RunAbortedError
from driftline.core.execution.dask_cluster import CONNECT_TIMEOUT_SECONDS, connect_client
from driftline.core.models.messages import Request
from driftline.core.models.run import TargetIdentity
from driftline.providers.targets.base import RetryableError, Target, TargetResponse
from driftline.providers.targets.program import TargetProgram
from driftline.providers.targets.registry import create_target

_REFRESH_SECONDS = 1.0

# On a worker: the open target of each run.
_open_targets: dict[str, asyncio.Task[Target]] = {}

# The run id, and the arguments of `create_target`.
type TargetSpec = tuple[str, TargetSettings, Callable[..., Any] | None]


async def _open_target(settings: TargetSettings, function: Callable[..., Any] | None) -> Target:
    target = create_target(settings, function)
    await target.open()
    return target


async def _send_on_worker(
    spec: TargetSpec, request: Request | None, timeout: float
) -> TargetResponse | Exception | None:
    """Open the target and send `request`, if any. Return the target's errors, so that only cluster errors raise."""
    run_id, settings, function = spec
    if run_id not in _open_targets:
        _open_targets[run_id] = asyncio.create_task(_open_target(settings, function))
    try:
        target = await _open_targets[run_id]
        async with asyncio.timeout(timeout):
            return await target.send_request(request) if request else None
    except (DriftlineError, TimeoutError, UnicodeError, RecursionError) as error:
        return error


async def _close_target(run_id: str) -> None:
    if open_task := _open_targets.pop(run_id, None):
        await (await open_task).close()


class RemoteTarget(Target):
    """A proxy for the target of `settings` or `function` on the cluster whose scheduler is at `address`."""

    def __init__(
        self, settings: TargetSettings, function: Callable[..., Any] | None, address: str, timeout: float
    ) -> None:
        super().__init__(settings)
        self._local_target = create_target(settings, function)
        self.is_idempotent = self._local_target.is_idempotent
        self._spec: TargetSpec = (os.urandom(8).hex(), settings, function)
        self._scheduler_address, self._timeout_seconds = address, timeout
        self._active_request_counts: Counter[str] = Counter()
        self._workers: list[str] = []
        self._refreshed_at = 0.0

    @property
    def supports_system_prompt(self) -> bool:
        return self._local_target.supports_system_prompt

    @property
    def identity(self) -> TargetIdentity:
        return self._local_target.identity

    @property
    def key(self) -> str:
        return self._local_target.key

    def get_program(self) -> TargetProgram | None:
        return self._local_target.get_program()

    async def open(self) -> None:
        self._client = await connect_client(self._scheduler_address, asynchronous=True)
        results = await self._client.run(_send_on_worker, self._spec, None, self._timeout_seconds, on_error="ignore")
        for worker, error in results.items():
            if isinstance(error, DriftlineError):
                await self.close()
                raise type(error)(f"On the worker {worker}: {error.cause}", error.next_step)

    async def close(self) -> None:
        with suppress(OSError, TimeoutError, AttributeError):
            async with asyncio.timeout(CONNECT_TIMEOUT_SECONDS):
                await self._client.run(_close_target, self._spec[0], on_error="ignore")
        await self._client.close()

    async def _select_worker(self) -> str:
        deadline = time.monotonic() + CONNECT_TIMEOUT_SECONDS
        while not self._workers or time.monotonic() - self._refreshed_at > _REFRESH_SECONDS:
            self._refreshed_at = time.monotonic()
            try:
                self._workers = list(await self._client.nthreads())
            except OSError, AttributeError:  # A client that has lost its scheduler sets it to None.
                raise RunAbortedError("The scheduler was lost.", "Start it again, and add --resume.") from None
            if not self._workers and time.monotonic() > deadline:
                raise RunAbortedError("The cluster has no workers left.", "Start some, and add --resume.")
            await asyncio.sleep(0 if self._workers else 0.2)
        # `_workers` is in least recently used order, which breaks ties between equally busy workers.
        worker = min(self._workers, key=self._active_request_counts.__getitem__)
        self._workers.remove(worker)
        self._workers.append(worker)
        return worker

    async def fetch_response(self, request: Request) -> TargetResponse:
        worker = await self._select_worker()
        self._active_request_counts[worker] += 1
        try:
            results = await self._client.run(
                _send_on_worker, self._spec, request, self._timeout_seconds, workers=[worker]
            )
        except OSError, AttributeError:
            self._workers = [address for address in self._workers if address != worker]
            raise RetryableError("The worker that made this call was lost.") from None
        finally:
            self._active_request_counts[worker] -= 1
        if isinstance(result := results[worker], TargetResponse):
            return result
        raise result
