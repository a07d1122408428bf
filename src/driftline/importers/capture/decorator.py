"""A decorator that logs an application's requests and replies without changing its behaviour."""

import functools
import inspect
import sys
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from pathlib import Path
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any, cast

from driftline.core.config.settings import Config
from driftline.core.errors import InputError
from driftline.core.execution.call_collector import COLLECTED_CALLS
from driftline.core.io.files import PathLike
from driftline.core.io.output_guard import validate_output_paths
from driftline.core.models.base import Result
from driftline.core.text.json_snapshots import copy_as_json, create_request_extractor
from driftline.importers.capture import queue as capture_queue
from driftline.importers.capture.queue import CapturedCall, CaptureError, CaptureLog
lazy from driftline.importers.capture import rows as capture_rows

MAX_CHUNK_COUNT = 200_000
_SDK_STREAM_TYPE_NAMES = ("Stream", "AsyncStream")


class CaptureCounts(Result, frozen=True):
    """The number of calls that this process has `written`, and the number `missed` for each reason."""

    written: int
    missed: dict[str, int]


class _CallRecorder:
    """Records one call in progress. No method raises: a failure is counted, and later methods do nothing."""

    def __init__(self, log: CaptureLog, extract_reply: Callable[[Any], Any] | None) -> None:
        self._log, self._extract_reply = log, extract_reply
        self._time, self._is_active = time.time(), True
        self._request: Any = None
        self._chunks: list[Any] = []
        self._collected_calls = COLLECTED_CALLS.get()

    def record_request(
        self, extract_request: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> _CallRecorder:
        try:
            self._request = copy_as_json(extract_request(*args, **kwargs))
            if self._request is None:
                raise CaptureError("no request among the arguments; point to it with request=")
        except Exception as error:  # noqa: BLE001
            self.record_failure(error)
        return self

    def record_failure(self, cause: str | Exception) -> None:
        if self._is_active:
            self._is_active, self._chunks = False, []
            self._log.count_missed_calls(cause)
            self._collect_call(None)

    def _collect_call(self, reply: Any) -> None:
        if self._collected_calls is not None:
            self._collected_calls.append((self._request, reply))
            self._collected_calls = None

    def _submit_call(self, reply: Any, *, is_streamed: bool = False) -> None:
        self._collect_call(reply)
        self._log.submit_call(CapturedCall(self._request, reply, self._time, is_streamed))

    def record_result(self, result: Any) -> Any:
        """Log `result` and return it. A coroutine or stream is wrapped, and logged when it completes."""
        if not self._is_active:
            return result
        try:
            if isinstance(result, CoroutineType):
                return self.record_awaitable(result)
            if isinstance(result, GeneratorType | AsyncGeneratorType):
                return self._wrap_stream(result)
            if any(base.__name__ in _SDK_STREAM_TYPE_NAMES for base in type(result).__mro__):
                # Both SDKs read through this attribute, so the caller can keep the very same stream object.
                result._iterator = self._wrap_stream(result._iterator)
            elif (reply := self._snapshot_reply(result)) is None:
                raise CaptureError(f"no reply in a result of type {type(result).__name__}; point to it with reply=")
            else:
                self._submit_call(reply)
        except Exception as error:  # noqa: BLE001
            self.record_failure(error)
        return result

    async def record_awaitable(self, awaitable: Awaitable[Any]) -> Any:
        return self.record_result(await awaitable)

    def record_chunk(self, chunk: Any) -> None:
        try:
            if len(self._chunks) >= MAX_CHUNK_COUNT:
                raise CaptureError(f"a stream of over {MAX_CHUNK_COUNT:,} chunks")
            if self._is_active:
                self._chunks.append(self._snapshot_reply(chunk))
        except Exception as error:  # noqa: BLE001
            self.record_failure(error)

    def record_stream_end(self) -> None:
        try:
            if self._chunks and all(chunk is None for chunk in self._chunks):
                raise CaptureError("no reply in a stream's chunks; point to it with reply=")
            if self._is_active:
                self._submit_call(self._chunks, is_streamed=True)
        except Exception as error:  # noqa: BLE001
            self.record_failure(error)

    def _snapshot_reply(self, value: Any) -> Any:
        return copy_as_json(self._extract_reply(value) if self._extract_reply else value)

    def _wrap_stream(self, stream: Any) -> Any:
        if isinstance(stream, AsyncGeneratorType):
            return _create_async_stream_proxy(lambda: (stream, self))()
        if isinstance(stream, GeneratorType):
            return _create_stream_proxy(lambda: (stream, self))()
        raise CaptureError("an unknown kind of stream; yield its chunks from a generator")


_ABANDONED = "a stream was not read to its end"


def _create_stream_proxy(
    start_call: Callable[..., tuple[Generator[Any, Any, Any], _CallRecorder]],
) -> Callable[..., Any]:
    """Return a generator function that behaves like `yield from` and records each chunk."""

    def proxy_stream(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        stream, recorder = start_call(*args, **kwargs)
        resume: Callable[[Any], Any] = stream.send
        sent_value = None
        while True:
            try:
                chunk = resume(sent_value)
            except StopIteration as stop:
                recorder.record_stream_end()
                return stop.value
            recorder.record_chunk(chunk)
            try:
                resume, sent_value = stream.send, (yield chunk)
            except GeneratorExit:
                recorder.record_failure(_ABANDONED)
                stream.close()
                raise
            except BaseException as error:  # noqa: BLE001
                resume, sent_value = stream.throw, error

    return proxy_stream


def _create_async_stream_proxy(
    start_call: Callable[..., tuple[AsyncGenerator[Any, Any], _CallRecorder]],
) -> Callable[..., Any]:
    async def proxy_stream(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        stream, recorder = start_call(*args, **kwargs)
        step = _start_without_hooks(stream)
        while True:
            try:
                chunk = await step
            except StopAsyncIteration:
                recorder.record_stream_end()
                return
            recorder.record_chunk(chunk)
            try:
                step = stream.asend((yield chunk))
            except GeneratorExit:
                recorder.record_failure(_ABANDONED)
                await stream.aclose()
                raise
            except BaseException as error:  # noqa: BLE001
                step = stream.athrow(error)

    return proxy_stream


def _start_without_hooks(stream: AsyncGenerator[Any, Any]) -> Awaitable[Any]:
    """Start `stream` unknown to the event loop, which at shutdown would close it concurrently with its proxy."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
    try:
        return stream.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)


class Capture:
    """The decorator that `capture` returns. One instance can decorate many functions."""

    def __init__(self, log: CaptureLog, request: Callable[..., Any] | None, reply: Callable[[Any], Any] | None) -> None:
        self._log, self._request, self._reply = log, request, reply

    def __call__[Function: Callable[..., Any]](self, function: Function) -> Function:
        if isinstance(function, staticmethod | classmethod):
            return cast(Function, type(function)(self(function.__func__)))
        extract_request = self._request or create_request_extractor(function)

        def start_call(*args: Any, **kwargs: Any) -> tuple[Any, _CallRecorder]:
            recorder = _CallRecorder(self._log, self._reply).record_request(extract_request, args, kwargs)
            return function(*args, **kwargs), recorder

        def call_sync(*args: Any, **kwargs: Any) -> Any:
            result, recorder = start_call(*args, **kwargs)
            return recorder.record_result(result)

        async def call_async(*args: Any, **kwargs: Any) -> Any:
            awaitable, recorder = start_call(*args, **kwargs)
            return await recorder.record_awaitable(awaitable)

        wrapper: Callable[..., Any] = call_async if inspect.iscoroutinefunction(function) else call_sync
        if inspect.isgeneratorfunction(function):
            wrapper = _create_stream_proxy(start_call)
        elif inspect.isasyncgenfunction(function):
            wrapper = _create_async_stream_proxy(start_call)
        return cast(Function, functools.wraps(function)(wrapper))

    def flush(self, timeout: float = capture_queue.FLUSH_TIMEOUT_SECONDS) -> bool:
        """Wait until all earlier calls are written. Return False if `timeout` seconds elapse first."""
        return capture_queue.flush_queue(timeout)

    def counts(self) -> CaptureCounts:
        """Return this process's counts of written and missed calls."""
        return CaptureCounts(*self._log.get_counts())


def capture(
    path: PathLike,
    *,
    request: Callable[..., Any] | None = None,
    reply: Callable[[Any], Any] | None = None,
    redact: bool = True,
    config: Config | None = None,
) -> Capture:
    """Decorate a function so that each call is appended to the JSONL file `path` as a redacted observation.

    `request` takes the function's arguments and returns a prompt, a list of messages or a request body.
    `reply` takes its result, or each chunk of a stream, and returns text or a provider's reply.
    """
    if callable(path):
        raise InputError(f"`path` must be the path of a log; got {path!r}.", 'Write @driftline.capture("log.jsonl").')
    log_path, working_directory = Path(path).absolute(), Path.cwd()
    settings: Config | None = None

    def encode_call(call: CapturedCall) -> bytes:
        nonlocal settings
        if settings is None:
            validate_output_paths({"capture": log_path})
            settings = config or capture_rows.load_nearest_config(working_directory)
        return capture_rows.encode_call(call, settings, redact)

    return Capture(CaptureLog(log_path, encode_call), request, reply)
