"""Identify what decides a target's replies besides its settings: files, environment and a local server process."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from driftline.core.config.settings import Config
from driftline.core.text.hashing import compute_digest
from driftline.providers.targets.base import Target
from driftline.runner.revisions.input_files import InputFileTracker
from driftline.runner.revisions.process_files import record_reads

# Variables that describe a terminal, a login session or a CI job. All others may configure the target.
_SESSION_VARIABLE = re.compile(
    r"_|OLDPWD|PWD|SHLVL|COLUMNS|LINES|COLORTERM|DISPLAY|WINDOWID|STY|GPG_TTY|INVOCATION_ID|JOURNAL_STREAM|HOSTNAME"
    r"|TERM|TMUX|SECURITYSESSIONID|(?:TERM|ITERM|TMUX|KITTY|WEZTERM|GNOME|KONSOLE|WT|VSCODE|SSH|DBUS|XDG_SESSION"
    r"|PYTEST|GITHUB|RUNNER|ACTIONS|CI)_\w+"
)
_CREDENTIAL_VARIABLE = re.compile(r"(?:.*_)?(?:KEY|TOKEN|SECRET|PASSWORD)", re.IGNORECASE)
_SCAN_BUDGET_SECONDS = 0.25
# Python does not import an edited module again, so a function may run the code that this process first saw.
_first_revisions: dict[tuple[Path, str], str] = {}


class TargetRevision:
    """`resume_key` must be equal to continue a run, and `cache_key` to replay a reply.

    Only `cache_key` covers credentials and the server process: a run can continue after a new key or a restart.
    """

    def __init__(self, target: Target, config: Config, *, is_continuing: bool) -> None:
        identity, program = target.identity, target.get_program()
        port = _get_loopback_port(identity.endpoint or "") if identity.provider == "http" else None
        names = [name for name in os.environ if not _SESSION_VARIABLE.fullmatch(name)] if program else []
        environment = {name: os.environ.get(name, "") for name in sorted({*names, *(identity.environment or ())})}
        settings = {name: value for name, value in environment.items() if not _CREDENTIAL_VARIABLE.fullmatch(name)}
        self._is_in_process = identity.provider == "python"
        self._files, revisions = None, []
        if program or port:
            configured_files = filter(os.path.isfile, settings.values())
            roots = _find_roots((*(program.paths if program else ()), *configured_files))
            self._files = InputFileTracker(
                roots, Path(config.state_folder), verify_overflow=is_continuing or config.run.cache
            )
            revisions = [self._files.revision, *(program.bound_values if program else ())]
            if self._is_in_process:
                revisions.append(_first_revisions.setdefault((Path.cwd(), target.key), self._files.revision))
        self.resume_key = compute_digest(ascii((revisions, settings))) if revisions or settings else ""
        self.cache_key = compute_digest(ascii((revisions, environment, _find_listeners(port) if port else [])))
        self._worker_count = config.run.workers
        self._call_count, self._scan_seconds = 0, 0.0
        self._read_paths: set[str] = set()

    def describe_change(self) -> str:
        """Name what may differ from an earlier run with another `resume_key`."""
        if not (paths := self._files.changed_paths if self._files else []):
            return "environment or version of the target's files"
        suffix = f" and {len(paths) - 3:,} more" if len(paths) > 3 else ""
        return f"version of {', '.join(ascii(os.path.relpath(path)) for path in paths[:3])}{suffix}"

    @contextmanager
    def track_run(self) -> Iterator[None]:
        """Observe which files the target reads and writes. Open the target inside this context."""
        if self._files is None:
            yield
            return
        self._files.begin_run()
        with record_reads(self._read_paths) if self._is_in_process else nullcontext():
            yield
        self._flush_read_paths(self._files)
        self._files.end_run(has_called=self._call_count > 0)

    def record_call(self) -> None:
        """Call this after each live call, before its reply is stored. The number of scans is logarithmic."""
        if self._files is None:
            return
        self._call_count += 1
        self._flush_read_paths(self._files)
        is_optional_scan_due = self._call_count.bit_count() == 1 and self._scan_seconds < _SCAN_BUDGET_SECONDS
        if is_optional_scan_due or self._call_count == self._worker_count + 1:
            start_time = time.monotonic()
            self._files.classify_changes()
            self._scan_seconds += time.monotonic() - start_time

    def _flush_read_paths(self, files: InputFileTracker) -> None:
        if self._read_paths:
            files.add_read_paths({self._read_paths.pop() for _ in range(len(self._read_paths))})


def _find_roots(paths: tuple[str, ...]) -> list[str]:
    """Return the enclosing git repository, or else the working directory, and each of `paths` that exists."""
    directory = Path.cwd()
    candidates = (parent for parent in (directory, *directory.parents) if (parent / ".git").exists())
    roots = [str(directory), str(next(candidates, directory)), *paths]
    return list(dict.fromkeys(os.path.realpath(root) for root in roots if os.path.exists(root)))  # noqa: PTH110


def _get_loopback_port(url: str) -> int | None:
    parts = urlsplit(url)
    with suppress(ValueError):
        address = ip_address("::1" if parts.hostname == "localhost" else parts.hostname or "")
        if address.is_loopback or address.is_unspecified:
            return parts.port or (443 if parts.scheme == "https" else 80)
    return None


def _find_listeners(port: int) -> list[str]:
    """Return the inodes of the sockets that listen on `port`, which change at a restart. Empty outside Linux."""
    inodes = []
    for table in ("tcp", "tcp6"):
        with suppress(OSError):
            rows = map(str.split, Path("/proc/net", table).read_text().splitlines()[1:])
            inodes += [row[9] for row in rows if row[1].endswith(f":{port:04X}") and row[3] == "0A"]
    return sorted(inodes)
