"""Detect replies that a cache served instead of the model. A cache that leaves no evidence goes undetected."""

from collections.abc import Mapping

from driftline.providers.targets.base import TargetResponse

_STATUS_HEADERS = frozenset(
    """helicone-cache cf-aig-cache-status x-portkey-cache-status x-openrouter-cache-status x-cache x-cache-status
    cache-status""".split()
)


def get_cache_hit_reason(headers: Mapping[str, str]) -> str:
    """Return the header that reports a cache hit, or "". The names in `headers` must be in lower case."""
    for name in sorted(_STATUS_HEADERS.intersection(headers)):
        if "hit" in headers[name].lower().replace(";", " ").replace(",", " ").replace("_", " ").split():
            return f"{name}: HIT"
    if (age := headers.get("age", "")).isdecimal() and age.strip("0"):
        return "age above 0"
    return "x-litellm-cache-key (likely)" if "x-litellm-cache-key" in headers else ""


class DuplicateResponseDetector:
    """Detects a repeated response id and body from a server whose ids are otherwise unique."""

    def __init__(self) -> None:
        self._checksums: dict[str, int] = {}
        self._ids_are_unique = True

    def is_duplicate(self, response: TargetResponse) -> bool:
        previous_checksum = self._checksums.get(response.response_id)
        self._checksums[response.response_id] = response.checksum
        if previous_checksum not in (None, response.checksum):
            self._ids_are_unique = False
        # A mock server often returns the same id for every response.
        return previous_checksum is not None and self._ids_are_unique and len(self._checksums) > 1
