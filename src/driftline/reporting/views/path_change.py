"""The baseline's and the candidate's value at one JSON path."""

lazy from rapidfuzz.distance import Prefix

from driftline.core.models.base import Result

MAX_VALUE_LENGTH = 80
_CONTEXT_LENGTH = 15


class PathChange(Result, frozen=True):
    """`was` and `now` are JSON text, or None if `path` is absent. A long value starts near the first difference."""

    path: str
    was: str | None
    now: str | None


def build_path_change(path: str, was: str | None, now: str | None, max_length: int = MAX_VALUE_LENGTH) -> PathChange:
    start = max(0, Prefix.similarity(was or "", now or "") - _CONTEXT_LENGTH)

    def truncate_value(value: str | None) -> str | None:
        if value is None or len(value) <= max_length:
            return value
        end = start + max_length
        return ("…" if start else "") + value[start:end] + ("…" if end < len(value) else "")

    return PathChange(path, truncate_value(was), truncate_value(now))
