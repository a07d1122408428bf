"""Counts of the rows that were read from a log, and of those that were skipped."""

import msgspec

from driftline.core.text.formatting import format_count

MAX_SKIP_LOCATIONS = 5


class SkipSummary(msgspec.Struct):
    """The rows skipped for one `reason`. `places` has the first `MAX_SKIP_LOCATIONS` as `file:line`."""

    reason: str
    count: int = 0
    places: list[str] = []

    def __str__(self) -> str:
        suffix = ", …" if self.count > len(self.places) else ""
        return f"{format_count(self.count, 'row')} skipped, {self.reason}: {', '.join(self.places)}{suffix}"


class Tally(msgspec.Struct):
    """Import statistics. `formats` counts observations by log format; `redacted`, those that redaction changed."""

    observations: int = 0
    formats: dict[str, int] = {}
    redacted: int = 0
    skipped: list[SkipSummary] = []

    @property
    def skipped_row_count(self) -> int:
        return sum(skip.count for skip in self.skipped)

    def record_observation(self, format_name: str, *, redacted: bool) -> None:
        self.observations += 1
        self.formats[format_name] = self.formats.get(format_name, 0) + 1
        self.redacted += redacted

    def record_skip(self, reason: str, location: str) -> None:
        self._add_skip(SkipSummary(reason, 1, [location]))

    def merge_stats(self, other: Tally) -> None:
        self.observations += other.observations
        self.redacted += other.redacted
        for format_name, count in other.formats.items():
            self.formats[format_name] = self.formats.get(format_name, 0) + count
        for skip in other.skipped:
            self._add_skip(skip)

    def _add_skip(self, skip_summary: SkipSummary) -> None:
        existing = next((skip for skip in self.skipped if skip.reason == skip_summary.reason), None)
        if existing is None:
            self.skipped.append(existing := SkipSummary(skip_summary.reason))
        existing.count += skip_summary.count
        existing.places = (existing.places + skip_summary.places)[:MAX_SKIP_LOCATIONS]
