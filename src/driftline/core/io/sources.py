"""Locate and open logs: files, directories and standard input, optionally gzipped."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from driftline.core.errors import InputError
from driftline.core.io.files import PathLike, open_input

LogSource = PathLike | Sequence[PathLike]

_LOG_SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".gz", ".log")
_UNSUPPORTED_SIGNATURES = frozendict(
    {
        b"PAR1": ("a Parquet file", "Export it as JSONL, JSON or CSV."),
        b"PK\x03\x04": ("a ZIP archive or a spreadsheet", "Unpack it, or save it as CSV (UTF-8)."),
        b"\xff\xfe": ("UTF-16 text", "Save it as UTF-8."),
        b"\xfe\xff": ("UTF-16 text", "Save it as UTF-8."),
    }
)


def expand_directories(source: LogSource, suffixes: tuple[str, ...], noun: str, next_step: str) -> list[PathLike]:
    """Return the paths in `source`, with each directory replaced by the files below it that end in `suffixes`.

    A directory's files are sorted, and hidden ones are skipped. `noun` and `next_step` form the InputError for a
    directory that has none.
    """
    paths: list[PathLike] = []
    for root in [source] if isinstance(source, str) or not isinstance(source, Sequence) else source:
        if not Path(root).is_dir():
            paths.append(root)
            continue
        files = [
            path
            for path in sorted(Path(root).rglob("*"))
            if path.name.lower().endswith(suffixes)
            and path.is_file()
            and not any(part.startswith(".") for part in path.relative_to(root).parts)
        ]
        if not files:
            raise InputError(f"There is no {noun} in {root}.", next_step)
        paths += files
    return paths


def list_log_files(log: LogSource) -> list[PathLike]:
    return expand_directories(log, _LOG_SUFFIXES, "log file", "Name a JSONL, JSON, CSV or TSV file.")


@contextmanager
def open_log(path: PathLike) -> Iterator[tuple[bytes, IO[bytes]]]:
    """Yield `(head, stream)` as `open_input` does. `-` is standard input. Reject known unsupported formats."""
    with open_input(path, sys.stdin.buffer if path == "-" else None) as (head, stream):
        for signature, (description, next_step) in _UNSUPPORTED_SIGNATURES.items():
            if head.startswith(signature):
                raise InputError(f"{path} is {description}.", next_step)
        yield head, stream
