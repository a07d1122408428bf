"""Read complete lines from a log that grows and rotates."""

import gzip
import os
import re
import zlib
from collections.abc import Container, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from hashlib import blake2b
from io import BufferedIOBase
from pathlib import Path
from typing import NamedTuple

import msgspec

from driftline.core.errors import InputError
from driftline.core.models.base import Record
from driftline.core.text.json_rows import MAX_ROW_BYTES

BLOCK_BYTES = 1 << 20
MAX_ROTATED_FILE_COUNT = 16
_SAMPLE_BYTES = 4096
_GZIP_ERRORS = (gzip.BadGzipFile, EOFError, zlib.error)
_LAST_NAME_ORDER = (2, 0, "")

_RotationOrder = tuple[int, tuple[int, int, str]]


class FileFingerprint(NamedTuple):
    """The first and last bytes of a file's prefix, which identify the file under any name."""

    head: bytes = b""
    tail: bytes = b""

    @classmethod
    def from_file(cls, file: BufferedIOBase, length: int) -> FileFingerprint:
        size = min(length, _SAMPLE_BYTES)
        file.seek(0)
        head = file.read(size)
        file.seek(length - size)
        return cls(head, file.read(size))

    def extend(self, data: bytes) -> FileFingerprint:
        return FileFingerprint(
            (self.head + data[:_SAMPLE_BYTES])[:_SAMPLE_BYTES], (self.tail + data[-_SAMPLE_BYTES:])[-_SAMPLE_BYTES:]
        )

    @property
    def digest(self) -> str:
        return blake2b(self.head + self.tail, digest_size=16).hexdigest()


class LogPosition(Record, frozen=True):
    """A read position. `mark` is the fingerprint of the bytes before `offset`.

    An empty `mark` means that no file has been opened: the next file is the first one changed after `modified`.
    `rotated` holds the positions in earlier files, oldest first, to which a writer may still append.
    """

    modified: int
    inode: int = 0
    offset: int = 0
    line: int = 1
    mark: str = ""
    rotated: tuple[LogPosition, ...] = ()


class LogBlock(NamedTuple):
    """Complete lines starting at `line`, or, if `is_oversized`, the location of one line over `MAX_ROW_BYTES`."""

    source: str
    line: int
    data: bytes
    is_oversized: bool = False


class _LogFile:
    """An open log file, which stays readable when it is renamed or deleted."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._raw = path.open("rb", buffering=0)
        self._gzip_file = gzip.GzipFile(fileobj=self._raw) if path.suffix == ".gz" else None
        self.fingerprint = FileFingerprint()

    @property
    def stat(self) -> os.stat_result:
        return os.fstat(self._raw.fileno())

    def _open_reader(self) -> AbstractContextManager[BufferedIOBase]:
        # A new buffer each time, since an old one would hide a truncation.
        return nullcontext(self._gzip_file) if self._gzip_file else open(self._raw.fileno(), "rb", closefd=False)

    def matches_position(self, position: LogPosition) -> bool:
        """Return whether this file starts with the bytes that were read up to `position`."""
        if not (self._gzip_file and self.fingerprint.digest == position.mark):
            with self._open_reader() as reader:
                self.fingerprint = FileFingerprint.from_file(reader, position.offset)
        return self.fingerprint.digest == position.mark

    def read_block(self, position: LogPosition, is_final: bool) -> tuple[LogBlock, LogPosition, FileFingerprint] | None:
        """Read the complete lines after `position`. If `is_final`, an unterminated last line counts as complete."""
        with self._open_reader() as reader:
            reader.seek(position.offset)
            data = reader.read(BLOCK_BYTES)
            if data.startswith(b"\0"):  # A writer that keeps its offset after a truncation leaves a sparse hole.
                data = data[: len(data) - len(data.lstrip(b"\0"))]
                return self._build_read_result(position, b"", len(data), 0, self.fingerprint.extend(data))
            if not data.endswith(b"\n"):
                data += reader.readline(MAX_ROW_BYTES + 1)
            if not data.endswith(b"\n") and b"\n" in data:
                data = data[: data.rindex(b"\n") + 1]
            fingerprint, size = self.fingerprint.extend(data), len(data)
            if data.endswith(b"\n") or (0 < size <= MAX_ROW_BYTES and (is_final or _is_json_object(data))):
                return self._build_read_result(position, data, size, data.count(b"\n"), fingerprint)
            while size > MAX_ROW_BYTES and not data.endswith(b"\n") and (data := reader.readline(BLOCK_BYTES)):
                fingerprint, size = fingerprint.extend(data), size + len(data)
        if size > MAX_ROW_BYTES and (data or is_final):
            block, end, fingerprint = self._build_read_result(position, b"", size, 1, fingerprint)
            return block._replace(is_oversized=True), end, fingerprint
        return None

    def _build_read_result(
        self, start: LogPosition, data: bytes, size: int, line_count: int, fingerprint: FileFingerprint
    ) -> tuple[LogBlock, LogPosition, FileFingerprint]:
        stat = self.stat
        end = LogPosition(
            stat.st_mtime_ns, stat.st_ino, start.offset + size, start.line + line_count, fingerprint.digest
        )
        return LogBlock(str(self.path), start.line, data), end, fingerprint

    def close(self) -> None:
        self._raw.close()


def _is_json_object(data: bytes) -> bool:
    """Return whether `data` is a JSON object, which is complete at its last brace even without a newline."""
    try:
        msgspec.json.decode(data, type=dict[str, msgspec.Raw])
    except ValueError, msgspec.DecodeError, RecursionError:
        return False
    return True


@dataclass
class _FileCursor:
    """A `position` in the current file or a rotated one. `file` is None until it is located, as after a restart."""

    position: LogPosition
    file: _LogFile | None = None

    def read_blocks(self, *, is_final: bool = False) -> Iterator[LogBlock]:
        """Yield the blocks after `position` and advance it. Close `file` if it no longer matches."""
        while self.file:
            result = self.file.read_block(self.position, is_final)
            # Checked after reading, so that a truncation during the read is noticed too.
            if not self.file.matches_position(self.position):
                self.close()
            elif result is None:
                return
            else:
                block, self.position, self.file.fingerprint = result
                yield block

    def close(self) -> None:
        if self.file:
            self.file.close()
        self.file = None


class LogTailer:
    """Reads from `position` through each successive file named `log`. `output` is never read."""

    def __init__(self, log: Path, output: Path, position: LogPosition | None) -> None:
        self._log, self._output = log, output.resolve()
        self._rotation_seen = False
        self.gap_count = 0
        self._current = _FileCursor(
            position or LogPosition(max((order[0] for order in self._list_rotated_files().values()), default=0))
        )
        self._rotated_tails = [_FileCursor(saved) for saved in self._current.position.rotated]

    @property
    def position(self) -> LogPosition:
        return msgspec.structs.replace(
            self._current.position, rotated=tuple(tail.position for tail in self._rotated_tails)
        )

    def read_blocks(self, defer_rotation: bool = False) -> Iterator[LogBlock]:
        """Yield all available blocks.

        If `defer_rotation` is set, switch from a rotated file only after one call has found no new rows in it.
        """
        try:
            yield from self._drain_rotated_tails()
            while True:
                if self._current.file is None and self._current.position.mark:
                    self._current.file = self._find_file(self._current.position)
                    if self._current.file is None:
                        if not self._log.exists() and self._find_next_path() is None:
                            return  # The file may reappear, for example when its disk is remounted.
                        self.gap_count += 1
                        self._current.position = LogPosition(self._current.position.modified)
                for block in self._current.read_blocks():
                    self._rotation_seen = False
                    yield block
                if (self._current.file is None and self._current.position.mark) or self._switch_to_copy():
                    continue
                next_path = self._find_next_path()
                if next_path is None:
                    return
                if defer_rotation and self._current.file and not self._rotation_seen:
                    self._rotation_seen = True
                    return
                yield from self._switch_to_file(next_path)
        except (OSError, *_GZIP_ERRORS) as error:
            name = getattr(error, "filename", None) or (self._current.file.path if self._current.file else self._log)
            cause = getattr(error, "strerror", None) or error
            raise InputError(f"Cannot read {name}: {cause}.", "Repair or move that file, then restart watch.") from None

    def close(self) -> None:
        for cursor in (self._current, *self._rotated_tails):
            cursor.close()

    def _drain_rotated_tails(self) -> Iterator[LogBlock]:
        """Yield the rows appended to rotated files, and stop polling the files that no longer exist."""
        if not self._rotated_tails or (not (siblings := self._list_siblings()) and not self._log.exists()):
            return
        inodes = set(map(_get_inode, siblings))
        for tail in list(self._rotated_tails):
            was_open = tail.file is not None
            yield from tail.read_blocks()
            if tail.file and tail.file.stat.st_ino in inodes:
                continue
            tail.close()
            open_inodes = {other.file.stat.st_ino for other in self._rotated_tails if other.file}
            tail.file = self._find_file(
                tail.position, {_get_inode(self._log), self._current.position.inode, *open_inodes}
            )
            yield from tail.read_blocks()
            if tail.file is None:
                # Retention deletes the oldest files routinely. Only the latest is likely to have had a writer.
                if not was_open and tail is self._rotated_tails[-1]:
                    self.gap_count += 1
                self._rotated_tails.remove(tail)

    def _retire_current_file(self) -> None:
        if self._current.file and self._current.position.offset:
            position = msgspec.structs.replace(self._current.position, rotated=())
            self._rotated_tails.append(_FileCursor(position, self._current.file))
            self._current.file = None
            if len(self._rotated_tails) > MAX_ROTATED_FILE_COUNT:
                self._rotated_tails.pop(0).close()
        self._current.close()

    def _switch_to_file(self, path: Path) -> Iterator[LogBlock]:
        try:
            file = _LogFile(path)
        except FileNotFoundError:
            return
        try:
            if self._find_next_path() != path or _get_inode(path) != file.stat.st_ino:  # Rotated again since.
                return
            yield from self._current.read_blocks(is_final=True)
            self._retire_current_file()
            self._current.file, self._rotation_seen = file, False
            self._current.position = LogPosition(file.stat.st_mtime_ns, file.stat.st_ino, mark=FileFingerprint().digest)
        finally:
            if self._current.file is not file:
                file.close()

    def _switch_to_copy(self) -> bool:
        """Switch to a copy of the open file, such as a compressed one, if the original has left the directory."""
        if self._current.file is None or _get_inode(self._log) == (inode := self._current.file.stat.st_ino):
            return False
        if inode in map(_get_inode, self._list_siblings()) or (copy := self._find_file(self._current.position)) is None:
            return False
        self._current.close()
        self._current.file = copy
        return True

    def _find_file(self, position: LogPosition, excluded_inodes: Container[int | None] = ()) -> _LogFile | None:
        """Open the file that matches `position`: the same inode under any name, or else a copy."""
        siblings = self._list_siblings()
        candidates = [path for path in (self._log, *siblings) if _get_inode(path) == position.inode]
        if position.offset:
            stem = self._log.resolve().stem
            copies = [(_get_mtime_ns(path), path) for path in siblings if path.name.startswith(stem)]
            # Some compressors round a file's time down to the second.
            candidates += [self._log, *(path for mtime, path in sorted(copies) if mtime > position.modified - 10**9)]
        for path in candidates:
            if _get_inode(path) in excluded_inodes:
                continue
            with suppress(FileNotFoundError, *_GZIP_ERRORS):
                file, is_match = _LogFile(path), False
                try:
                    if is_match := file.matches_position(position):
                        return file
                finally:
                    if not is_match:
                        file.close()
        return None

    def _find_next_path(self) -> Path | None:
        """Return the successor of the open file. An empty log is none, since its writer may not have switched yet."""
        stat = self._current.file.stat if self._current.file else None
        if stat and stat.st_ino == _get_inode(self._log):
            return None
        rotated = self._list_rotated_files()
        current_order = next(
            (order for path, order in rotated.items() if stat and _get_inode(path) == stat.st_ino), None
        )
        current_order = current_order or (
            stat.st_mtime_ns if stat else self._current.position.modified,
            _LAST_NAME_ORDER,
        )
        # A late row updates the mtime of a rotated file, which must not be read again from its start.
        tail_inodes = {tail.file.stat.st_ino for tail in self._rotated_tails if tail.file}
        if newer_files := [
            (order, path)
            for path, order in rotated.items()
            if order > current_order and _get_inode(path) not in tail_inodes
        ]:
            return min(newer_files)[1]
        with suppress(FileNotFoundError):
            return self._log if self._log.stat().st_size else None
        return None

    def _list_siblings(self) -> list[Path]:
        log = self._log.resolve()
        try:
            paths = {path for path in log.parent.iterdir() if path.is_file()} - {log, self._output}
        except FileNotFoundError, PermissionError:
            return []
        # A compressed file beside its original is still being written.
        return [path for path in paths if not (path.suffix == ".gz" and path.with_suffix("") in paths)]

    def _list_rotated_files(self) -> dict[Path, _RotationOrder]:
        """Return the sort key of each rotated file: `app.jsonl.1`, `app.1.jsonl`, `app-2025-01-31.jsonl.gz`, etc."""
        log = self._log.resolve()
        name, stem, suffix = map(re.escape, (log.name, log.stem, log.suffix))
        date = r"[-._](\d{4}-?\d\d[-._\dT]*)"
        pattern = re.compile(rf"(?:{name}(?:\.(\d{{1,5}})|{date})|{stem}(?:\.(\d{{1,5}})|{date}){suffix})(?:\.gz)?")
        orders: dict[Path, _RotationOrder] = {}
        for path in self._list_siblings():
            if match := pattern.fullmatch(path.name):
                number = match[1] or match[3]
                orders[path] = (_get_mtime_ns(path), (0, -int(number), "") if number else (1, 0, match[2] or match[4]))
        return orders


def _get_inode(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except FileNotFoundError:
        return None


def _get_mtime_ns(path: Path) -> int:
    try:
        return path.stat().st_mtime_ns
    except FileNotFoundError:
        return 0
