"""Observe the files that this process reads and writes, since a Python target runs in it."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any
lazy import fcntl

from driftline.runner.revisions.file_scan import FileState

_recorders: dict[int, set[str]] = {}


@contextmanager
def record_reads(paths: set[str]) -> Iterator[None]:
    """Add to `paths` each file that Python code in any thread opens for reading."""
    _install_audit_hook()
    _recorders[id(paths)] = paths
    try:
        yield
    finally:
        del _recorders[id(paths)]


@cache
def _install_audit_hook() -> None:
    # The installed packages are tracked as a whole, and the system's pseudo-files change constantly.
    prefixes = {sys.prefix, sys.base_prefix, Path(__file__).parent.parent, "/proc", "/sys", "/dev"}
    excluded_prefixes = tuple(f"{prefix}{os.sep}" for prefix in prefixes)

    def record_read(event: str, arguments: tuple[Any, ...]) -> None:
        if not _recorders or event not in ("open", "sqlite3.connect"):
            return
        if event == "open" and arguments[2] & (os.O_WRONLY | os.O_CREAT):
            return
        with suppress(TypeError, ValueError, OSError):
            path = os.path.abspath(os.fsdecode(arguments[0]))  # noqa: PTH100
            if not path.startswith(excluded_prefixes):
                for paths in list(_recorders.values()):
                    paths.add(source_from_cache(path) if path.endswith(".pyc") else path)

    sys.addaudithook(record_read)


def find_output_streams(files: Mapping[str, FileState]) -> set[str]:
    """Return the paths in `files` that this process holds open write-only, such as a log or redirected output."""
    if sys.platform == "win32":
        return set()
    statuses = []
    for entry in Path("/dev/fd").glob("[0-9]*"):
        with suppress(OSError):
            if fcntl.fcntl(int(entry.name), fcntl.F_GETFL) & os.O_WRONLY:
                statuses.append(os.fstat(int(entry.name)))
    streams, sizes = set(), {status.st_size for status in statuses}
    for path in (path for path, state in files.items() if state.size in sizes):
        with suppress(OSError):
            path_status = Path(path).stat()
            if any(os.path.samestat(path_status, status) for status in statuses):
                streams.add(path)
    return streams
