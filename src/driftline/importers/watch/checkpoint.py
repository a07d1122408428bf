"""An output file and the corresponding input position, kept consistent across crashes."""

import glob
import os
from pathlib import Path

import msgspec

from driftline.core.errors import InputError
from driftline.core.io.files import ensure_state_directory, read_bytes, write_bytes
from driftline.core.io.versioned_json import decode_versioned_json
from driftline.core.models.base import Record
from driftline.importers.watch.tailer import FileFingerprint, LogPosition

STATE_VERSION = 1
_RESTART_HINT = "Choose another --out, or move that file away to start again."


class WatchCheckpoint(Record, frozen=True):
    """The output's `length` and fingerprint (`mark`) after the input has been read up to `position`."""

    position: LogPosition
    length: int
    mark: str
    recent_keys: tuple[str, ...] = ()


class _WatchState(Record, frozen=True):
    """`pending` is saved before its rows are written, so that a restart can distinguish them from foreign writes."""

    version: int
    log: str
    done: WatchCheckpoint
    pending: WatchCheckpoint | None = None


class CheckpointedOutput:
    """Appends the rows of `log` to `path`. The caller must hold the lock on `path`."""

    def __init__(self, path: Path, log: Path) -> None:
        target = path.resolve()
        self._path = path
        self._state_path = ensure_state_directory(target.parent) / f"{target.name}.watch.json"
        self._log = os.path.relpath(log.parent.resolve() / log.name, target.parent)
        self._done: WatchCheckpoint | None = None

    @property
    def recent_keys(self) -> tuple[str, ...]:
        """The checkpoint's `TraceBuffer.recent_keys`."""
        return self._done.recent_keys if self._done else ()

    def recover_position(self) -> LogPosition | None:
        """Remove partially written rows and return the input position to resume from, or None for a new output."""
        for partial_path in self._state_path.parent.glob(f".{glob.escape(self._state_path.name)}.*.partial"):
            partial_path.unlink()
        size = self._path.stat().st_size if self._path.exists() else None
        if size is None or not self._state_path.exists():
            if size:
                raise InputError(f"{self._path} exists, and watch has no record of writing it.", _RESTART_HINT)
            return None
        state = decode_versioned_json(
            self._state_path,
            read_bytes(self._state_path),
            _WatchState,
            version=STATE_VERSION,
            next_step=f"The checkpoint is damaged. Move {self._path} away to start again.",
        )
        if not size and (state.done.length or state.log != self._log):
            return None
        if state.log != self._log:
            raise InputError(f"{self._path} holds the rows of another log, {state.log}.", _RESTART_HINT)
        if state.pending and size == state.pending.length and self._matches_checkpoint(state.pending):
            self._done = state.pending
        elif size <= (state.pending or state.done).length and self._matches_checkpoint(state.done):
            self._done = state.done
            os.truncate(self._path, state.done.length)
        else:
            raise self._build_modified_error()
        self._save_state(self._done)
        return self._done.position

    def initialize_checkpoint(self, position: LogPosition) -> None:
        self._done = WatchCheckpoint(position, 0, FileFingerprint().digest)
        self._save_state(self._done)
        self._path.touch()

    def append_rows(self, rows: bytes, position: LogPosition, recent_keys: tuple[str, ...]) -> None:
        """Append `rows`, which cover the input up to `position`, and save the checkpoint."""
        done = self._done
        assert done, "Call recover_position() or initialize_checkpoint() first."
        if not rows and position == done.position:
            return
        if not self._path.exists():
            raise self._build_modified_error()
        with self._path.open("a+b") as file:
            fingerprint = FileFingerprint.from_file(file, done.length)
            if file.seek(0, os.SEEK_END) != done.length or fingerprint.digest != done.mark:
                raise self._build_modified_error()
            checkpoint = WatchCheckpoint(
                position, done.length + len(rows), fingerprint.extend(rows).digest, recent_keys
            )
            if rows:
                self._save_state(done, checkpoint)
                file.write(rows)
                file.flush()
                os.fsync(file.fileno())
        self._save_state(checkpoint)
        self._done = checkpoint

    def _matches_checkpoint(self, checkpoint: WatchCheckpoint) -> bool:
        with self._path.open("rb") as file:
            return FileFingerprint.from_file(file, checkpoint.length).digest == checkpoint.mark

    def _build_modified_error(self) -> InputError:
        return InputError(
            f"{self._path} was changed by something other than watch, and is left as it is.", _RESTART_HINT
        )

    def _save_state(self, done: WatchCheckpoint, pending: WatchCheckpoint | None = None) -> None:
        write_bytes(self._state_path, msgspec.json.encode(_WatchState(STATE_VERSION, self._log, done, pending)))
