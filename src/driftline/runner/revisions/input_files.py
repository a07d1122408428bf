"""Track the files that a local target may read, and tell them from the files that it writes.

Every scanned file is an input unless there is evidence that it is an output. A command's writes cannot be observed
portably, so the evidence is when a file changes: the target's log changes from the first call on, and an edit does not.
"""

import json
import os
import re
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import msgspec

from driftline.core.errors import InputError
from driftline.core.io.files import write_bytes
from driftline.core.text.hashing import compute_digest
from driftline.runner.revisions.file_scan import FileState, find_modified_path, scan_files
from driftline.runner.revisions.process_files import find_output_streams


class InputManifest(msgspec.Struct):
    """The files as the last run left them.

    `salt` is replaced when stored replies may not belong to the recorded file versions. `versions` maps each input
    to its version. `candidates` changed during the run's first call only. `external_paths` lie outside the roots.
    """

    salt: str = ""
    salt_time: int = 0
    files: dict[str, FileState] = {}
    versions: dict[str, str] = {}
    outputs: set[str] = set()
    streams: set[str] = set()
    candidates: set[str] = set()
    external_paths: set[str] = set()
    is_running: bool = False

    def replace_salt(self) -> None:
        self.salt, self.salt_time = os.urandom(8).hex(), time.time_ns()


class InputFileTracker:
    """`revision` identifies the inputs under `roots`. `changed_paths` differ from the last run's.

    With `verify_overflow` false, directories beyond the scan limits are not visited and count as changed.
    """

    def __init__(self, roots: list[str], state_directory: Path, *, verify_overflow: bool) -> None:
        self._roots, self._state_directory = roots, os.path.realpath(state_directory)
        self._manifest_path = Path(self._state_directory, f"inputs-{compute_digest(ascii(roots))}.json")
        self._manifest = manifest = self._load_manifest()
        self._written_paths: set[str] = set()
        self._change_counts: Counter[str] = Counter()
        self._first_changes: set[str] | None = None
        changes, overflow_directories = self._scan_changes()
        output_kinds = {_get_file_kind(path) for path in manifest.outputs} if manifest.is_running else set()
        self.changed_paths = [
            path for path, old_state in changes.items() if not self._is_output_change(path, old_state, output_kinds)
        ]
        for path in self.changed_paths:
            manifest.outputs.discard(path)
            if state := manifest.files.get(path):
                manifest.versions[path] = state.version
            elif manifest.versions.pop(path, None) is None:  # It was first seen during a run.
                manifest.replace_salt()
        is_unverified = bool(overflow_directories) and not verify_overflow
        if verify_overflow and (
            modified_path := find_modified_path(overflow_directories, self._state_directory, manifest.salt_time)
        ):
            self.changed_paths.append(modified_path)
            is_unverified = True
        if is_unverified or not manifest.salt or (manifest.is_running and self.changed_paths):
            manifest.replace_salt()
        inputs = sorted((path, version) for path, version in manifest.versions.items() if version)
        self.revision = compute_digest((manifest.salt, ascii(inputs)))

    def begin_run(self) -> None:
        self._manifest.is_running = True
        self._save_manifest()

    def add_read_paths(self, paths: set[str]) -> None:
        """Track those `paths` that lie outside the roots, from their present state on."""
        manifest = self._manifest
        new_paths = {
            path
            for path in paths - manifest.files.keys() - manifest.external_paths
            if not any(map(Path(path).is_relative_to, (*self._roots, self._state_directory))) and Path(path).is_file()
        }
        if new_paths:
            manifest.external_paths |= new_paths
            manifest.files |= scan_files(new_paths, self._state_directory, {}).files
            self._save_manifest()

    def classify_changes(self) -> None:
        """Scan after a live call, and record which of the changed files are outputs."""
        manifest = self._manifest
        changes, _ = self._scan_changes()
        self._change_counts.update(changes.keys())
        if self._first_changes is None:
            self._first_changes = set(changes)
        for path, old_state in changes.items():
            is_recurring = path in self._first_changes and (
                self._change_counts[path] > 1 or path in manifest.candidates
            )
            is_new = old_state is None or old_state.size == 0
            if is_new or is_recurring or path in manifest.outputs or path in manifest.streams:
                self._written_paths.add(path)
        manifest.outputs |= self._written_paths
        if changes:
            self._save_manifest()

    def end_run(self, *, has_called: bool) -> None:
        manifest = self._manifest
        if has_called:
            self.classify_changes()
            manifest.candidates = (self._first_changes or set()) - self._written_paths
            manifest.outputs = self._written_paths
            manifest.streams &= manifest.files.keys()
        manifest.is_running = False
        self._save_manifest()

    def _scan_changes(self) -> tuple[dict[str, FileState | None], list[str]]:
        """Update `manifest.files`. Return the old state of each changed path, and the overflow directories."""
        manifest = self._manifest
        old_files = manifest.files
        scan = scan_files([*self._roots, *sorted(manifest.external_paths)], self._state_directory, old_files)
        manifest.files = scan.files
        manifest.streams |= find_output_streams(scan.files)
        changes = {}
        for path in sorted(old_files.keys() | scan.files.keys()):
            old_state, state = old_files.get(path), scan.files.get(path)
            is_tracked = (old_state and old_state.version) or (state and state.version)
            if is_tracked and not (state and state.has_same_content(old_state)):
                changes[path] = old_state
        return changes, scan.overflow_directories

    def _is_output_change(self, path: str, old_state: FileState | None, output_kinds: set[tuple[Path, str]]) -> bool:
        """Whether a change since the last run's last scan is a late write to an output, or its removal."""
        manifest = self._manifest
        if path in manifest.streams or (manifest.is_running and path in manifest.outputs):
            return True
        if old_state is None:
            return _get_file_kind(path) in output_kinds
        state = manifest.files.get(path)
        return path in manifest.outputs and (state is None or state.size == 0)

    def _load_manifest(self) -> InputManifest:
        # The standard library's codec accepts the lone surrogates of undecodable file names.
        with suppress(OSError, ValueError):
            return msgspec.convert(json.loads(self._manifest_path.read_bytes()), InputManifest)
        return InputManifest()

    def _save_manifest(self) -> None:
        manifest = self._manifest
        if self._change_counts.keys() - self._written_paths:
            # An input changed during this run, so no file version describes all of its replies.
            manifest = msgspec.structs.replace(manifest, salt="")
        # Without this write the next run has another revision, and the run store reports a full disk.
        with suppress(InputError):
            write_bytes(self._manifest_path, json.dumps(msgspec.structs.asdict(manifest), default=sorted).encode())


def _get_file_kind(path: str) -> tuple[Path, str]:
    """Return the directory and the name without its numbers, which the files of a per-call trace share."""
    return Path(path).parent, re.sub(r"[0-9a-f-]*[0-9][0-9a-f-]*", "0", Path(path).name)
