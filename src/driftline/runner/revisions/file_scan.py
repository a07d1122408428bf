"""Scan directories for file states, with bounded time and memory."""

import hashlib
import os
import re
import stat
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from driftline.core.text.hashing import compute_digest

MAX_FILE_COUNT = 10_000
MAX_DIRECTORY_ENTRY_COUNT = 2_000
MAX_HASHED_FILE_BYTES = 1 << 20
MAX_HASHED_SCAN_BYTES = 32 << 20
# A second write within one clock tick can leave a file's timestamps unchanged.
_CLOCK_TICK_NANOSECONDS = 50_000_000
_EXCLUDED_NAMES = frozenset({".git", ".hg", ".driftline", "__pycache__", ".DS_Store"})
_PACKAGE_DIRECTORY_NAMES = frozenset({"site-packages", "dist-packages", "node_modules"})
_PARTIAL_FILE_NAME = re.compile(r"\..*\.[0-9a-f]{8}\.partial")
_DRIFTLINE_FILE_HEADER = re.compile(
    rb'\{\s*"format":\s*"driftline-|\{\s*"gate":\s*"(?:pass|fail|incomplete)"|<!-- driftline -->'
    rb'|.{0,60}<testsuites name="driftline"|\s*<!doctype html>.*<title>[^<]*driftline[^<]*</title>',
    re.DOTALL,
)


class FileState(NamedTuple):
    """`version` is a content hash, or equals `metadata` for a file that was not hashed.

    `version` is empty for a suite, report or run record of driftline's.
    """

    size: int
    metadata: str
    version: str
    is_settled: bool = True

    def has_same_content(self, other: FileState | None) -> bool:
        if other is None:
            return False
        is_hashed = self.version != self.metadata and other.version != other.metadata
        return self.version == other.version if is_hashed else self.metadata == other.metadata


class DirectoryScan(NamedTuple):
    """`overflow_directories` exceeded `MAX_FILE_COUNT` or `MAX_DIRECTORY_ENTRY_COUNT`, and are not in `files`."""

    files: dict[str, FileState]
    overflow_directories: list[str]


def scan_files(paths: Iterable[str], state_directory: str, previous: Mapping[str, FileState]) -> DirectoryScan:
    """Scan `paths` breadth first. A file whose metadata is the same as in `previous` is not read again."""
    scan, remaining_bytes = DirectoryScan({}, []), MAX_HASHED_SCAN_BYTES
    roots = dict.fromkeys(paths)
    queue, visited = deque(roots), {state_directory}
    while queue:
        path = queue.popleft()
        with suppress(OSError):
            status = os.stat(path)  # noqa: PTH116
            if stat.S_ISREG(status.st_mode):
                state = previous.get(path)
                if not (state and state.is_settled and state.metadata == _format_metadata(status)):
                    should_hash = status.st_size <= min(MAX_HASHED_FILE_BYTES, remaining_bytes)
                    remaining_bytes -= status.st_size if should_hash else 0
                    state = _read_file_state(path, status, should_hash=should_hash)
                scan.files[path] = state
            elif not stat.S_ISDIR(status.st_mode) or not _visit_directory(path, visited):
                continue
            elif Path(path).name in _PACKAGE_DIRECTORY_NAMES:
                scan.files[path] = FileState(0, "", _hash_package_directory(path))
            else:
                is_full = len(scan.files) + len(queue) >= MAX_FILE_COUNT
                limit = MAX_FILE_COUNT if path in roots else 0 if is_full else MAX_DIRECTORY_ENTRY_COUNT
                children = [entry.path for entry in islice(_iter_entries(path), limit + 1)]
                if len(children) > limit:
                    scan.overflow_directories.append(path)
                else:
                    queue.extend(sorted(children))
    return scan


def find_modified_path(directories: Iterable[str], state_directory: str, since_nanoseconds: int) -> str | None:
    """Return a path under `directories` that changed after `since_nanoseconds`. No file is read."""
    stack, visited = list(directories), {state_directory}
    while stack:
        directory = stack.pop()
        with suppress(OSError):
            if not _visit_directory(directory, visited):
                continue
            if _get_change_time(Path(directory).stat()) > since_nanoseconds:
                return directory
            for entry in () if Path(directory).name in _PACKAGE_DIRECTORY_NAMES else _iter_entries(directory):
                if entry.is_dir():
                    stack.append(entry.path)
                elif entry.is_file() and _get_change_time(entry.stat()) > since_nanoseconds:
                    return entry.path
    return None


def _visit_directory(path: str, visited: set[str]) -> bool:
    """Add `path` to `visited`. Return False if it was there already, or is tagged as a tool's cache."""
    real_path = os.path.realpath(path)
    is_new = real_path not in visited
    visited.add(real_path)
    # uv tags virtual environments as caches too.
    return is_new and (not Path(path, "CACHEDIR.TAG").exists() or Path(path, "pyvenv.cfg").exists())


def _iter_entries(directory: str) -> Iterator[os.DirEntry[str]]:
    with os.scandir(directory) as entries:
        for entry in entries:
            if entry.name not in _EXCLUDED_NAMES and not _PARTIAL_FILE_NAME.fullmatch(entry.name):
                yield entry


def _hash_package_directory(directory: str) -> str:
    """An installer renames a package's metadata directory, or rewrites a top-level file such as a lock file."""
    entries = _iter_entries(directory)
    return compute_digest(
        sorted((ascii(entry.name), entry.is_file() and entry.stat().st_mtime_ns) for entry in entries)
    )


def _get_change_time(status: os.stat_result) -> int:
    return max(status.st_ctime_ns, status.st_mtime_ns) if os.name == "nt" else status.st_ctime_ns


def _format_metadata(status: os.stat_result) -> str:
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def _read_file_state(path: str, status: os.stat_result, *, should_hash: bool) -> FileState:
    version = metadata = _format_metadata(status)
    is_settled = time.time_ns() - _get_change_time(status) > _CLOCK_TICK_NANOSECONDS
    with suppress(OSError), open(path, "rb") as file:  # noqa: PTH123
        if _DRIFTLINE_FILE_HEADER.match(header := file.read(4096)):
            version = ""
        elif should_hash:
            version = hashlib.sha256(header + file.read(MAX_HASHED_FILE_BYTES)).hexdigest()[:32]
    return FileState(status.st_size, metadata, version, is_settled)
