"""Load suite files, and update them atomically under a lock."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

import msgspec

from driftline.core.errors import InputError
from driftline.core.io.files import PathLike, format_json_error, iter_pretty_json, lock_path, read_bytes, write_bytes
from driftline.core.io.redline_suite import convert_redline_suite, is_redline_suite
from driftline.core.io.sources import open_log
from driftline.core.io.versioned_json import decode_versioned_json
from driftline.core.models.suite import (
    MAX_TASK_STEPS,
    MIN_SUITE_VERSION,
    SUITE_FORMAT,
    SUITE_VERSION,
    Suite,
    exceeds_step_limit,
)

_HEAD_BYTES = 1 << 16
_RESTORE_ADVICE = "Correct it there, or restore the file from git."


class _FormatHeader(msgspec.Struct):
    format: object = None


class StaleSuiteError(InputError):
    """The suite file changed after the revision that an update was based on."""


@dataclass
class SuiteRevision:
    """The content hash of the suite that a client has loaded. `update_suite` advances it after each write."""

    digest: str


_expected_revision: ContextVar[SuiteRevision | None] = ContextVar("seen", default=None)


def compute_suite_revision(path: PathLike) -> str:
    """Return the SHA-256 of `path`. Call this before loading, so that a concurrent change makes the result stale."""
    return sha256(read_bytes(path)).hexdigest()


@contextmanager
def require_suite_revision(digest: str) -> Iterator[SuiteRevision]:
    """Within this block, `update_suite` raises StaleSuiteError unless the file's revision is `digest`."""
    with _expected_revision.set(revision := SuiteRevision(digest)):
        yield revision


def _read_head(path: PathLike) -> bytes:
    if not Path(path).is_file():
        return b""
    with open_log(path) as (head, _):
        return head[:_HEAD_BYTES]


def is_suite_file(path: PathLike) -> bool:
    """Return whether `path` is a driftline or redline suite rather than a log."""
    head = _read_head(path)
    return is_redline_suite(head[:2000]) or f'"format": "{SUITE_FORMAT}"'.encode() in head[:100]


def load_suite(path: PathLike) -> Suite:
    """Load the driftline or redline suite at `path`, upgraded to `SUITE_VERSION`. Raise InputError if it is invalid."""
    content = read_bytes(path)
    try:
        header = msgspec.json.decode(content, type=_FormatHeader)
    except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
        if b"\n<<<<<<< " in content:
            line = content.count(b"\n", 0, content.index(b"\n<<<<<<< ")) + 2
            raise InputError(f"{path}:{line}: an unresolved merge conflict.", "Resolve it in git.") from None
        if SUITE_FORMAT.encode() in content[:200]:
            raise InputError(f"{format_json_error(path, content, error)}.", _RESTORE_ADVICE) from None
        header = _FormatHeader()
    if header.format is None and is_redline_suite(content[:_HEAD_BYTES]):
        return convert_redline_suite(path, content)
    if header.format != SUITE_FORMAT:
        raise InputError(
            f"{path} is not a driftline suite.",
            "`driftline suite LOG --out FILE` builds one; `driftline check BASE NEW` compares two logs.",
        )
    suite = decode_versioned_json(
        path, content, Suite, version=SUITE_VERSION, min_version=MIN_SUITE_VERSION, next_step=_RESTORE_ADVICE
    )
    if duplicate_ids := [case_id for case_id, count in Counter(case.id for case in suite.cases).items() if count > 1]:
        raise InputError(f"{path}: the case {duplicate_ids[0]} is there twice.", "Remove one of them.")
    for case in suite.cases:
        if any(exceeds_step_limit(baseline.steps) for baseline in case.baselines if baseline.steps):
            raise InputError(
                f"{path}: a baseline of the case {case.id} has more than {MAX_TASK_STEPS:,} steps.",
                "Remove that baseline.",
            )
    return msgspec.structs.replace(suite, version=SUITE_VERSION)


def update_suite(path: PathLike, transform: Callable[[Suite], Suite], *, create: bool = False) -> Suite:
    """Load `path`, apply `transform` and write the result, all under a lock. Return the updated suite.

    With `create`, a missing or empty file is an empty suite.
    """
    if not create and not Path(path).exists():
        raise InputError(f"There is no suite at {path}.", f"`driftline suite LOG --out {path}` builds one.")
    if is_redline_suite(head := _read_head(path)) and SUITE_FORMAT.encode() not in head[:100]:
        raise InputError(
            f"{path} is a redline suite, and stays as it is.", f"Convert it: `driftline suite {path} --out FILE`."
        )
    with lock_path(path):
        if (revision := _expected_revision.get()) and revision.digest != compute_suite_revision(path):
            raise StaleSuiteError(f"{path} has changed since it was shown, so nothing was written.", "Reload the page.")
        is_new = create and not (Path(path).is_file() and Path(path).stat().st_size)
        original = Suite() if is_new else load_suite(path)
        updated = transform(original)
        if is_new or updated != original:
            write_bytes(path, iter_pretty_json(updated, "cases"))
            if revision:
                revision.digest = compute_suite_revision(path)
        return updated
