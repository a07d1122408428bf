"""Write captured calls: on a background thread in the main process, and synchronously in a child process."""

import atexit
import logging
import os
import sys
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NamedTuple
lazy import fcntl

from driftline.core.errors import DriftlineError

MAX_QUEUED_CALL_COUNT = 10_000
FLUSH_TIMEOUT_SECONDS = 10.0
_BATCH_SIZE = 100
_logger = logging.getLogger("driftline.capture")


class CapturedCall(NamedTuple):
    """Snapshots of one finished call. `time` is its start, as a Unix timestamp."""

    request: Any
    reply: Any
    time: float
    is_streamed: bool = False


class CaptureError(Exception):
    """A call cannot be logged. The message is the reason, and contains none of the call's text."""


class CaptureLog:
    """A log file at `path`. `encode_call` converts a call to one line of it."""

    def __init__(self, path: Path, encode_call: Callable[[CapturedCall], bytes]) -> None:
        self.path, self._encode_call = path, encode_call

    def count_missed_calls(self, cause: str | Exception, call_count: int = 1) -> None:
        """Count `call_count` calls that were not logged, and warn once per reason."""
        reason = cause if isinstance(cause, str) else _describe_error(cause)
        with _writer.counter_lock:
            _writer.missed[self, reason] += call_count
            is_first = _writer.missed[self, reason] == call_count
        if is_first:
            _logger.warning("A call was not logged to %s: %s. Further such calls are only counted.", self.path, reason)

    def get_counts(self) -> tuple[int, dict[str, int]]:
        with _writer.counter_lock:
            missed = _writer.missed.copy()
        return _writer.written[self], {reason: count for (owner, reason), count in missed.items() if owner is self}

    def submit_call(self, call: CapturedCall) -> None:
        if _is_child_process() and _writer.write_synchronously(self, call):
            return
        if _writer.queue.qsize() >= MAX_QUEUED_CALL_COUNT:
            raise CaptureError("calls came faster than they could be written")
        _writer.start_thread()
        _writer.queue.put((self, call))

    def write_calls(self, calls: list[CapturedCall]) -> None:
        rows = []
        for call in calls:
            try:
                rows.append(self._encode_call(call))
            except Exception as error:  # noqa: BLE001
                self.count_missed_calls(error)
        try:
            if rows:
                _append_rows(self.path, b"".join(rows))
                _writer.written[self] += len(rows)
        except Exception as error:  # noqa: BLE001
            self.count_missed_calls(error, len(rows))


def _is_child_process() -> bool:
    """Return whether this is a child process, which may exit by `os._exit` or SIGTERM without flushing a queue."""
    multiprocessing = sys.modules.get("multiprocessing.process")
    return _writer.is_forked or (multiprocessing is not None and multiprocessing.parent_process() is not None)


def _describe_error(error: Exception) -> str:
    """Return the reason for `error`. A foreign exception is named by type, since its message may be unredacted."""
    if isinstance(error, CaptureError):
        return str(error)
    if isinstance(error, DriftlineError):
        return error.cause.rstrip(".")
    return (isinstance(error, OSError) and error.strerror) or type(error).__name__


def _append_rows(path: Path, rows: bytes) -> None:
    """Append `rows` to `path` under a file lock. The file is reopened each time, so that it can be rotated."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+b") as file:
        if sys.platform != "win32":
            fcntl.flock(file, fcntl.LOCK_EX)
        if size := file.seek(0, os.SEEK_END):
            file.seek(size - 1)
            if file.read(1) != b"\n":  # A killed writer's partial line must not corrupt the next row.
                rows = b"\n" + rows
        file.write(rows)


class _BackgroundWriter:
    def __init__(self, *, is_forked: bool = False) -> None:
        self.is_forked = is_forked
        self.queue: SimpleQueue[tuple[CaptureLog, CapturedCall] | threading.Event] = SimpleQueue()
        self.written: Counter[CaptureLog] = Counter()
        self.missed: Counter[tuple[CaptureLog, str]] = Counter()
        # Reentrant, since a signal handler or the garbage collector may enter while the lock is held.
        self.counter_lock = threading.RLock()
        self.write_lock = threading.RLock()
        self.is_started = self._is_writing = False

    def write_synchronously(self, log: CaptureLog, call: CapturedCall) -> bool:
        """Return False on reentry from a signal handler, which would deadlock on the file lock."""
        with self.write_lock:
            if self._is_writing:
                return False
            try:
                self._is_writing = True
                log.write_calls([call])
            finally:
                self._is_writing = False
        return True

    def start_thread(self) -> None:
        if self.is_started:
            return
        with self.counter_lock:
            if not self.is_started:
                threading.Thread(target=self._consume_queue, name="driftline-capture", daemon=True).start()
                self.is_started = True

    def _consume_queue(self) -> None:
        while True:
            batch = [self.queue.get()]
            while len(batch) < _BATCH_SIZE and not self.queue.empty():
                batch.append(self.queue.get())
            with self.write_lock:
                calls = (item for item in batch if isinstance(item, tuple))
                for log, group in groupby(calls, lambda item: item[0]):
                    log.write_calls([call for _, call in group])
            for item in batch:
                if isinstance(item, threading.Event):
                    item.set()


def flush_queue(timeout: float = FLUSH_TIMEOUT_SECONDS) -> bool:
    """Wait until all earlier calls are written. Return False if `timeout` seconds elapse first."""
    if not _writer.is_started:
        return True
    _writer.queue.put(flushed := threading.Event())
    return flushed.wait(timeout)


def _flush_at_exit() -> None:
    if not flush_queue():
        _logger.warning("Captured calls were still unwritten after %g seconds, and are lost.", FLUSH_TIMEOUT_SECONDS)


def _acquire_write_lock() -> None:
    """A child must not inherit a locked file or a half-imported module from the writer."""
    _writer.write_lock.acquire(timeout=FLUSH_TIMEOUT_SECONDS)


def _release_write_lock() -> None:
    with suppress(RuntimeError):  # The acquisition before the fork timed out.
        _writer.write_lock.release()


def _reset_writer() -> None:
    """Start the child with an empty queue, because the parent writes the calls that were queued."""
    global _writer
    _writer = _BackgroundWriter(is_forked=True)


_writer = _BackgroundWriter()
atexit.register(_flush_at_exit)
if sys.platform != "win32":
    os.register_at_fork(before=_acquire_write_lock, after_in_parent=_release_write_lock, after_in_child=_reset_writer)
