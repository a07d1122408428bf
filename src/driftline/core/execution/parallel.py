"""An ordered map over batches, in this process, on a process pool or on any executor."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from itertools import chain, islice
from pathlib import Path
from typing import Any
lazy import multiprocessing
lazy import signal
lazy from concurrent.futures import Executor
lazy from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

import msgspec

from driftline.core.errors import DriftlineError

# Starting a process pool takes about as long as processing this many batches.
MAX_SERIAL_BATCHES = 4

_executor: ContextVar[tuple[Executor, int] | None] = ContextVar("executor", default=None)
_process_count: ContextVar[int | None] = ContextVar("processes", default=None)


class JsonBatch[Item]:
    """A list that is pickled as JSON of type `batch_type`, which is several times faster than pickling its items."""

    def __init__(self, items: list[Item], batch_type: Any) -> None:
        self.items, self._batch_type = items, batch_type

    def __reduce__(self) -> tuple[Any, ...]:
        return _decode_batch, (msgspec.json.encode(self.items), self._batch_type)


def _decode_batch(content: bytes, batch_type: Any) -> JsonBatch[Any]:
    return JsonBatch(msgspec.json.decode(content, type=batch_type), batch_type)


def batch_by_weight[Item](
    items: Iterable[Item], get_weight: Callable[[Item], int], target_weight: int
) -> Iterator[list[Item]]:
    """Yield batches of `items`, each ending as soon as its total weight reaches `target_weight`."""
    batch, total_weight = [], 0
    for item in items:
        batch.append(item)
        total_weight += get_weight(item)
        if total_weight >= target_weight:
            yield batch
            batch, total_weight = [], 0
    if batch:
        yield batch


@contextmanager
def on_processes(count: int) -> Iterator[None]:
    """Within this block, large jobs use `count` worker processes.

    On platforms other than Linux, workers import the main module, so it needs an `if __name__ == "__main__"` guard.
    """
    with _process_count.set(count):
        yield


def use_executor(executor: Executor, worker_count: int) -> AbstractContextManager[object]:
    """Within this block, submit every batch to `executor`, which runs about `worker_count` at a time."""
    return _executor.set((executor, worker_count))


def map_batches[Item, Output](process_batch: Callable[[Item], Output], batches: Iterable[Item]) -> Iterator[Output]:
    """Yield `process_batch(batch)` for each of `batches` in order, with a bounded number in memory.

    `process_batch` and its results must be picklable.
    """
    source = iter(batches)
    if configured_executor := _executor.get():
        yield from _map_buffered(*configured_executor, process_batch, source)
        return
    # Linux lists every thread there, including the native ones that `threading.active_count()` misses.
    can_fork = len(list(Path("/proc/self/task").glob("*"))) == 1
    process_count = _process_count.get() or (os.process_cpu_count() if can_fork else None) or 1
    # The first batch also compiles the patterns, which forked workers then inherit.
    yield from map(process_batch, islice(source, 1))
    lookahead = list(islice(source, MAX_SERIAL_BATCHES))
    if process_count == 1 or len(lookahead) < MAX_SERIAL_BATCHES:
        yield from map(process_batch, chain(lookahead, source))
        return

    pool = ProcessPoolExecutor(
        process_count, multiprocessing.get_context("fork" if can_fork else "spawn"), _initialize_worker
    )
    try:
        yield from _map_buffered(pool, process_count, process_batch, chain(lookahead, source))
    except BrokenProcessPool:
        raise DriftlineError("A worker process died, perhaps for lack of memory.", "Try --processes 1.") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _map_buffered[Item, Output](
    executor: Executor, worker_count: int, process_batch: Callable[[Item], Output], batches: Iterator[Item]
) -> Iterator[Output]:
    # Dask's override of `map` has no `buffersize`. The base implementation needs only `submit`.
    return Executor.map(executor, process_batch, batches, buffersize=2 * worker_count)


def _initialize_worker() -> None:
    """Ignore SIGINT, which the parent handles, and exit when the parent does, even if it is killed."""

    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()
