"""Find the keys in a URL's path, such as a webhook's token."""

import re
from collections.abc import Iterator
from itertools import pairwise
from urllib.parse import unquote

from driftline.core.text.hashing import compute_digest

_URL_PATH = re.compile(r"""(?i)(\b(?:https?|wss?)://[^/\s]*)(/[^\s?#'"]*)""")
_KEY_NAME = r"(?:key|token|secret|password|auth|sig|signature|hook)s?"
_UUID = re.compile(r"(?i)[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}")
_LABELLED_KEY = re.compile(rf"(?i){_KEY_NAME}[=:].|^[sprg]k[-_].{{8}}")
_PLACEHOLDER = re.compile(r"redacted-[\da-f]{4}|\$\{\w+\}|\{\{.*")
# A name changes between lowercase letters, capitals and digits at its word boundaries only.
_CHARACTER_RUN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|\d+")
_MIN_RANDOM_LENGTH, _MAX_MEAN_RUN_LENGTH = 16, 3


def _is_key(previous_segment: str, segment: str) -> bool:
    if _PLACEHOLDER.fullmatch(segment):
        return False
    is_word = re.fullmatch(r"[a-z_.-]*|v\d\w*", segment)
    if not is_word and len(segment) >= 6 and re.search(rf"(?i){_KEY_NAME}$", previous_segment):
        return True
    if _UUID.search(segment) or _LABELLED_KEY.search(segment):
        return True
    if any(re.search(r"\d", word) or len(word) >= 32 for word in re.findall(r"[A-Za-z\d]{16,}", segment)):
        return True
    runs = _CHARACTER_RUN.findall(segment)
    length = sum(map(len, runs))
    is_mixed_case = segment not in (segment.lower(), segment.upper())
    return is_mixed_case and _MIN_RANDOM_LENGTH <= length <= _MAX_MEAN_RUN_LENGTH * len(runs)


def _classify_segments(path: str) -> Iterator[tuple[str, bool]]:
    for previous_segment, segment in pairwise(["", *path.split("/")]):
        yield segment, _is_key(previous_segment, unquote(segment))


def find_path_keys(path: str) -> list[str]:
    """Return the keys in `path` except UUIDs, which an application may echo as its own identifiers."""
    return [unquote(segment) for segment, is_key in _classify_segments(path) if is_key and not _UUID.fullmatch(segment)]


def redact_path_keys(text: str) -> str:
    """Replace each key in the URL paths of `text` with 16 bits of its hash, which keep endpoints distinct."""

    def redact_url(match: re.Match[str]) -> str:
        segments = _classify_segments(match[2])
        return match[1] + "/".join(
            f"redacted-{compute_digest(part)[:4]}" if is_key else part for part, is_key in segments
        )

    return _URL_PATH.sub(redact_url, text)
