"""Run coroutines with bounded concurrency, or from synchronous code."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any

from driftline.core.errors import RunAbortedError


async def run_concurrently[Item](
    items: Iterable[Item], process_item: Callable[[Item], Awaitable[None]], worker_count: int
) -> None:
    """Await `process_item` for each of `items`, at most `worker_count` at a time.

    After a RunAbortedError no item starts, but those in progress finish, because their calls are already billed.
    """
    source = iter(items)
    abort_errors: list[RunAbortedError] = []

    async def run_worker() -> None:
        while not abort_errors and (item := next(source, None)) is not None:
            try:
                await process_item(item)
            except RunAbortedError as error:
                abort_errors.append(error)

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(worker_count):
                group.create_task(run_worker())
    except ExceptionGroup as error_group:
        raise error_group.exceptions[0] from None
    if abort_errors:
        raise abort_errors[0]


def run_sync[Value](coroutine: Coroutine[Any, Any, Value]) -> Value:
    """Return the result of `coroutine`. If an event loop is running, as in a notebook, use another thread."""
    if asyncio._get_running_loop() is None:
        return asyncio.run(coroutine)
    with ThreadPoolExecutor(1) as executor:
        return executor.submit(copy_context().run, asyncio.run, coroutine).result()
