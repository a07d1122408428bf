"""Scan files for sensitive values, or write a redacted copy."""

from collections.abc import Sequence

from driftline.core.config.loader import ensure_config
from driftline.core.config.settings import Config
from driftline.core.errors import InputError
from driftline.core.io.files import PathLike
from driftline.core.models.base import Result
from driftline.redaction import FileScan, redact_file, scan_file


class RedactionResult(Result, frozen=True):
    """The scan of each file. `found` is the total number of sensitive values."""

    found: int
    files: tuple[FileScan, ...]


def scan_or_redact_files(
    paths: Sequence[PathLike], out: PathLike | None = None, *, config: Config | None = None
) -> RedactionResult:
    """Scan each of `paths`. If `out` is given, write a redacted copy of the single path to it."""
    if out and len(paths) > 1:
        raise InputError(f"--out takes one file at a time; got {len(paths)}.", "Run the command once for each file.")
    settings = ensure_config(config).redact
    scans = tuple(redact_file(path, out, settings) if out else scan_file(path, settings) for path in paths)
    return RedactionResult(sum(scan.found for scan in scans), scans)
