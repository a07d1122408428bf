"""Size-limited reads, atomic writes and inter-process locks."""

import glob
import gzip
import io
import os
import shutil
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import IO, Any, BinaryIO, cast
lazy import fcntl

import msgspec
lazy import filelock

from driftline.core.errors import InputError

PathLike = str | os.PathLike[str]

MAX_FILE_BYTES = 1 << 30
HEAD_BYTES = 1 << 20
# The highest accepted compression ratio. Logs reach about 10, and Deflate's limit is near 1,000.
MAX_EXPANSION = 500
LOCK_TIMEOUT_SECONDS = 120
_UNCHECKED_EXPANSION_BYTES = 32 << 20
_MAX_CHUNK_ITEMS, _TARGET_CHUNK_BYTES = 200, 1 << 20
_STANDARD_STREAMS = {"/dev/stdout": 1, "/dev/stderr": 2}
_read_observer: ContextVar[Callable[[PathLike], None] | None] = ContextVar("read_observer", default=None)


class _CountingStream(io.RawIOBase):
    """Yields `head`, then `rest`, and counts the bytes. With `compressed`, it enforces `MAX_EXPANSION`."""

    def __init__(self, head: bytes, rest: Any, compressed: _CountingStream | None = None) -> None:
        self.byte_count = 0
        self._head, self._rest, self._compressed = io.BytesIO(head), rest, compressed

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size: int = self._head.readinto(buffer) or self._rest.readinto(buffer)
        self.byte_count += size
        if self._compressed and self.byte_count > max(
            _UNCHECKED_EXPANSION_BYTES, MAX_EXPANSION * self._compressed.byte_count
        ):
            raise gzip.BadGzipFile(f"it unpacks to over {MAX_EXPANSION} times its size")
        return size


def observe_reads(observer: Callable[[PathLike], None]) -> AbstractContextManager[object]:
    """Within this block, call `observer` with each path that `open_input` is about to open."""
    return _read_observer.set(observer)


@contextmanager
def open_input(path: PathLike, source: IO[bytes] | None = None) -> Iterator[tuple[bytes, IO[bytes]]]:
    """Open `path`, or wrap the stream `source`, and yield `(head, stream)`.

    `head` is the first `HEAD_BYTES` of `stream`. Both are decompressed if gzipped, and have no byte-order mark.
    """
    if not source and (observer := _read_observer.get()):
        observer(path)
    try:
        with nullcontext(source) if source else Path(path).open("rb") as raw:
            stream: Any = raw
            head, compressed = stream.read(HEAD_BYTES), None
            if head.startswith(b"\x1f\x8b"):
                compressed = _CountingStream(head, stream)
                stream = gzip.GzipFile(fileobj=compressed)
                head = stream.read(HEAD_BYTES)
            head = head.removeprefix(b"\xef\xbb\xbf")
            yield head, io.BufferedReader(_CountingStream(head, stream, compressed), 1 << 16)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"Cannot unpack {path}: {error}.", "Export or copy it again, or unpack it first.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.", "Check the path.") from None


def read_bytes(path: PathLike, limit: int = MAX_FILE_BYTES) -> bytearray:
    """Return the content of `path` as `open_input` decodes it. Raise InputError if it exceeds `limit` bytes."""
    content = bytearray()
    with open_input(path) as (_, stream):
        size = Path(path).stat().st_size
        while size <= limit and (block := stream.read(HEAD_BYTES)):
            content += block
            size = len(content)
    if size > limit:
        raise InputError(f"{path} holds more than {limit >> 20:,} MB.", "Split it into smaller files.")
    return content


def read_text(path: PathLike) -> str:
    try:
        return read_bytes(path, 64 << 20).decode()
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text (byte {error.start}).", "Save it as UTF-8.") from None


def format_json_error(path: PathLike, content: bytes | bytearray, error: Exception) -> str:
    """Format the decoding `error` for `content` as `path:line: cause`, converting its byte offset to a line."""
    cause, separator, offset = str(error).rpartition(" (byte ")
    if not separator:
        return f"{path}: {error}"
    line = content.count(b"\n", 0, int(offset.rstrip(")"))) + 1
    return f"{path}:{line}: {cause}"


def encode_pretty_json(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=2) + b"\n"


def iter_pretty_json(record: Any, field: str) -> Iterator[bytes]:
    """Yield `encode_pretty_json(record)` in chunks, so that the long `field` is never encoded all at once."""
    items, opening = getattr(record, field), f'\n  "{field}": ['.encode()
    head, _, tail = encode_pretty_json(msgspec.structs.replace(record, **{field: ()})).partition(opening)
    yield head + opening
    start, count = 0, 1
    while chunk_items := items[start : start + count]:
        part = encode_pretty_json([chunk_items])[5:-7]
        yield b"," + part if start else part
        start, count = start + count, max(1, min(_MAX_CHUNK_ITEMS, 2 * count, count * _TARGET_CHUNK_BYTES // len(part)))
    yield b"\n  " + tail if items else tail


def require_file_name(path: PathLike) -> None:
    if os.fspath(path) == "-":
        raise InputError("An output cannot be named -.", "Pass a file name.")


def is_stream(path: PathLike) -> bool:
    """Return whether `path` is a standard stream, device or pipe, which is written to and never replaced."""
    target = Path(path)
    return os.fspath(path) in _STANDARD_STREAMS or (target.exists() and not target.is_file() and not target.is_dir())


@contextmanager
def open_atomic_output(path: PathLike) -> Iterator[BinaryIO]:
    """Yield a stream whose content replaces `path` if the block completes. A `.gz` path is gzipped."""
    require_file_name(path)
    output_path, descriptor = Path(path), _STANDARD_STREAMS.get(os.fspath(path))
    try:
        if is_stream(path):
            with open(descriptor or output_path, "wb", closefd=not descriptor) as device:
                yield device
            return
        target = Path(os.path.realpath(output_path))
        target.parent.mkdir(parents=True, exist_ok=True)
        with _create_partial_file(target) as partial:
            with partial.open("r+b") as file:
                if target.exists():
                    shutil.copymode(target, partial)
                compressor = (
                    gzip.GzipFile("", "wb", 6, file, mtime=0) if output_path.suffix == ".gz" else nullcontext(file)
                )
                with compressor as stream:
                    yield cast("BinaryIO", stream)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}.",
            "Any earlier file is untouched. Check the directory and the disk.",
        ) from None


@contextmanager
def _create_partial_file(target: Path) -> Iterator[Path]:
    """Yield a new temporary file beside `target`, locked while in use.

    An unlocked partial file belongs to a writer that was killed, and is deleted first.
    """
    prefix = f".{target.name[:50]}."
    for stale_file in target.parent.glob(f"{glob.escape(prefix)}{'[0-9a-f]' * 8}.partial"):
        with suppress(OSError), _lock_partial_file(stale_file, wait=False):
            stale_file.unlink()
    with ExitStack() as stack:
        while True:
            partial = target.with_name(f"{prefix}{os.urandom(4).hex()}.partial")
            partial.touch(exist_ok=False)
            stack.callback(partial.unlink, missing_ok=True)
            with suppress(OSError):
                stack.enter_context(_lock_partial_file(partial, wait=True))
            # Another writer may have deleted it as stale before the lock was acquired.
            if partial.exists():
                break
        yield partial


@contextmanager
def _lock_partial_file(path: Path, *, wait: bool) -> Iterator[None]:
    if sys.platform == "win32":  # Windows cannot delete an open file, so it needs no lock.
        yield
        return
    with path.open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield


def write_bytes(path: PathLike, content: bytes | Iterator[bytes]) -> None:
    with open_atomic_output(path) as file:
        file.writelines([content] if isinstance(content, bytes) else content)


def is_same_file(first: PathLike, second: PathLike) -> bool:
    """Return whether both paths name one file, through any link, even if it does not exist yet."""
    try:
        return Path(first).samefile(second)
    except OSError:
        return os.path.realpath(first) == os.path.realpath(second)


def ensure_state_directory(parent: Path, name: str = ".driftline") -> Path:
    """Return the directory `name` in `parent`, creating it with a `.gitignore` that excludes its content."""
    directory = parent / name
    try:
        if not directory.exists() or (directory.name == ".driftline" and not (directory / ".gitignore").exists()):
            directory.mkdir(parents=True, exist_ok=True)
            write_bytes(directory / ".gitignore", b"*\n")
    except OSError as error:
        raise InputError(f"Cannot create {directory}: {error.strerror}.", "Use a writable directory.") from None
    return directory


@contextmanager
def lock_path(path: PathLike, timeout_seconds: float = LOCK_TIMEOUT_SECONDS) -> Iterator[None]:
    """Hold the inter-process lock for `path`. The operating system releases it if this process dies."""
    target = Path(path).resolve()
    with acquire_lock(ensure_state_directory(target.parent) / f"{target.name}.lock", path, timeout_seconds):
        yield


@contextmanager
def acquire_lock(lock_file: Path, path: PathLike, timeout_seconds: float = LOCK_TIMEOUT_SECONDS) -> Iterator[None]:
    """Hold `lock_file`, which guards `path`. Raise InputError if it is not free within `timeout_seconds`."""
    lock = filelock.FileLock(lock_file, timeout=timeout_seconds)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"Another process is changing {path}.", "Try again when it has finished.") from None
    except OSError as error:
        raise InputError(f"Cannot lock {path}: {error.strerror}.", "Use a writable directory.") from None
    try:
        yield
    finally:
        lock.release()
