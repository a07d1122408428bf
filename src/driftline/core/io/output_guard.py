"""Validate output paths before a command writes a file or calls a target."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Literal

from driftline.core.errors import InputError
from driftline.core.io.files import PathLike, is_same_file, is_stream, observe_reads, open_input, require_file_name

type ProtectedKind = Literal["suite or hits file", "config", "ledger"]

SUITE_KIND: ProtectedKind = "suite or hits file"
CONFIG_KIND: ProtectedKind = "config"

_RESERVED_NAMES: dict[ProtectedKind, str] = {
    CONFIG_KIND: r"driftline\.ya?ml|promptfooconfig\.(ya?ml|json)",
    "ledger": r"ledger\.sqlite3(-wal|-shm|-journal)?",
}
_SIGNATURES: dict[ProtectedKind, bytes] = {
    # driftline's format; the same with sorted keys, where `format` follows the cases; and redline's format.
    SUITE_KIND: rb'(?s)\s*\{(.{0,2000}"format"\s*:\s*"driftline-suite"'
    rb'|\s*"cases"\s*:\s*\[\s*\{.*"request"\s*:'
    rb'|.{0,2000}"cases"\s*:\s*\[.*"baseline_response"\s*:|.{0,2000}redline-suite\.schema)',
    "ledger": rb"SQLite format 3\0",
}


class OutputConflictError(InputError):
    """Writing `path` would destroy an input, another output or a protected file."""

    def __init__(self, cause: str, next_step: str = "", path: PathLike = "") -> None:
        super().__init__(cause, next_step)
        self.path = path


class _FileRegistry:
    """The inputs and outputs of one command. A conflict is detected whichever side is added first."""

    def __init__(self) -> None:
        self._inputs: set[Path] = set()
        self._outputs: dict[str, PathLike] = {}

    def add_input(self, path: PathLike) -> None:
        self._inputs.add(Path(path).absolute())
        for label, output in self._outputs.items():
            if is_same_file(output, path):
                raise _create_conflict(label, output, "is an input of this command")

    def add_output(self, label: str, path: PathLike) -> None:
        for other_label, other_path in self._outputs.items():
            if other_label != label and is_same_file(path, other_path):
                raise _create_conflict(label, path, f"is also the output of {other_label}")
        if any(is_same_file(path, input_path) for input_path in self._inputs):
            raise _create_conflict(label, path, "is an input of this command")
        self._outputs[label] = path


_command_registry: ContextVar[_FileRegistry | None] = ContextVar("command_registry", default=None)


def _create_conflict(label: str, path: PathLike, reason: str) -> OutputConflictError:
    return OutputConflictError(f"Cannot write {path}: it {reason}.", f"Give {label} another path.", path)


@contextmanager
def track_command_files() -> Iterator[None]:
    """Within this block, every file opened through `open_input` is an input for `validate_output_paths`."""
    registry = _FileRegistry()
    with _command_registry.set(registry), observe_reads(registry.add_input):
        yield


def _get_reserved_kind(path: PathLike) -> ProtectedKind | None:
    names = (Path(path).name, Path(path).resolve().name)
    kinds = (
        kind
        for kind, pattern in _RESERVED_NAMES.items()
        for name in names
        if re.fullmatch(pattern, name, re.IGNORECASE)
    )
    return next(kinds, None)


def detect_protected_kind(path: PathLike) -> ProtectedKind | None:
    """Classify `path` by its name or content. Return None for a file that any output may replace."""
    target = Path(path)
    if (reserved_kind := _get_reserved_kind(path)) or not target.is_file():
        return reserved_kind
    # A corrupt gzip file has no kind. Passing the open file keeps it from being tracked as an input.
    with suppress(InputError), target.open("rb") as file, open_input(path, file) as (head, _):
        for kind, signature in _SIGNATURES.items():
            if re.match(signature, head):
                return kind
        if target.resolve().suffix.lower() in (".yaml", ".yml") and re.search(rb"(?m)^\w+:", head):
            return CONFIG_KIND
    return None


def validate_output_paths(
    outputs: Mapping[str, PathLike],
    inputs: Iterable[PathLike] = (),
    *,
    kind: ProtectedKind | None = None,
    is_update: bool = False,
) -> None:
    """Raise `OutputConflictError` if an output is an input, another output, a suite, a config or a ledger.

    `outputs` maps an option or setting name to its path. `kind` is the protected kind that the caller itself writes:
    it may replace a file of that kind. With `is_update`, the caller reads the output too, so only `inputs` conflict.
    """
    registry = (None if is_update else _command_registry.get()) or _FileRegistry()
    for path in inputs:
        if path != "-":
            registry.add_input(path)
    for label, path in outputs.items():
        require_file_name(path)
        if is_stream(path):
            continue
        registry.add_output(label, path)
        if (existing_kind := detect_protected_kind(path)) not in (None, kind) or _get_reserved_kind(path):
            raise _create_conflict(label, path, f"is a {existing_kind}")
