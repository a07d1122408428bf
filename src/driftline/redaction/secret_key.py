"""The secret key that pseudonyms are derived from."""

import functools
import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from driftline.core.errors import InputError

KEY_VARIABLE = "DRIFTLINE_REDACTION_KEY"
MIN_KEY_LENGTH = 16


def get_redaction_key() -> bytes:
    """Return the value of `KEY_VARIABLE` if it is not empty, or else the user's key file, created on first use."""
    if key := os.environ.get(KEY_VARIABLE, "").strip():
        return _validate_key(os.fsencode(key), KEY_VARIABLE)
    return _load_key(os.environ.get("XDG_STATE_HOME", ""), os.environ.get("HOME", ""))


def _validate_key(key: bytes, source: str) -> bytes:
    if len(key) < MIN_KEY_LENGTH:
        raise InputError(
            f"The redaction key in {source} must have at least {MIN_KEY_LENGTH} characters; got {len(key)}.",
            "Generate one with `openssl rand -hex 32`.",
        )
    return key


@functools.cache
def _load_key(state_directory: str, home_directory: str) -> bytes:
    """Without a writable state directory, the key lasts for this process: pseudonyms identify their key."""
    new_key, root = secrets.token_hex(32).encode(), Path(state_directory)
    try:
        root = root if root.is_absolute() else Path(home_directory or Path.home(), ".local", "state")
    except RuntimeError:  # The user has no home directory.
        return new_key
    path = root / "driftline" / "redaction.key"
    with suppress(OSError):
        if not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=path.parent) as file:
                file.write(new_key + b"\n")
                file.flush()
                os.fsync(file.fileno())
                os.link(file.name, path)  # Atomic, and fails if a concurrent process created the key first.
    try:
        return _validate_key(path.read_bytes().strip(), str(path))
    except OSError:
        return new_key
