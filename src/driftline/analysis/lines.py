"""Assignment of runs to trend lines: one line for each application and suite."""

import re
from collections import Counter
from collections.abc import Sequence

from driftline.core.models.run import RunRecord, TargetIdentity

APPLICATION_TAG = "application"
# These providers call the user's own program or service. The others call a model API.
_APPLICATION_PROVIDERS = frozenset({"http", "ws", "wss", "python", "exec", "file", "golang", "ruby", "package"})
_LOOPBACK_PORT = re.compile(r"(//(?:localhost|127\.0\.0\.1|\[::1\])):(\d{1,5})\b")
_MIN_EPHEMERAL_PORT = 32768
_MIN_SUITE_OVERLAP = 0.5


def get_application_name(target: TargetIdentity) -> str:
    """Return the part of `target` that a new model or deployment leaves unchanged, or "" if there is none."""
    if name := target.tags.get(APPLICATION_TAG) or target.label:
        return name
    if not target.endpoint or (target.requested_model and target.provider not in _APPLICATION_PROVIDERS):
        return ""
    if "://" not in target.endpoint:
        return ":".join(filter(None, (target.provider, target.endpoint)))
    url = _LOOPBACK_PORT.sub(lambda match: match[0 if int(match[2]) < _MIN_EPHEMERAL_PORT else 1], target.endpoint)
    return url.rstrip("/")


def _compute_overlap(first: set[str], second: set[str]) -> float:
    return len(first & second) / max(1, min(len(first), len(second)))


class _LineIdentity:
    """The identity of one run, or of a line as of its latest run."""

    def __init__(self, record: RunRecord) -> None:
        self.kind, self.series, self.suite_name = record.kind, record.series, record.suite.name
        self.application = get_application_name(record.target)
        self.case_ids = {case.id for case in record.cases if not case.retry}
        self.plugins = {case.plugin for case in record.cases if case.plugin and not case.retry}

    def score_match(self, other: _LineIdentity) -> tuple[float, ...]:
        """Return a sort key for how well `other` continues this line, or () if it belongs to another line."""
        if (self.kind, self.series, self.application) != (other.kind, other.series, other.application):
            return ()
        if self.suite_name and other.suite_name:
            return (1, 1, 1) if self.suite_name == other.suite_name else ()
        # Without a name, an edited suite is recognized by its cases, and a regenerated one by its plugins.
        overlaps = _compute_overlap(self.case_ids, other.case_ids), _compute_overlap(self.plugins, other.plugins)
        return overlaps if max(overlaps) > _MIN_SUITE_OVERLAP else ()


class LineIndex:
    """The lines of a trend. Add runs in chronological order."""

    def __init__(self) -> None:
        self._lines: list[_LineIdentity] = []

    def add_run(self, record: RunRecord) -> int:
        """Return the index of the line that `record` continues or starts."""
        identity = _LineIdentity(record)
        scores = [line.score_match(identity) for line in self._lines]
        if not any(scores):
            self._lines.append(identity)
            return len(scores)
        index = scores.index(max(scores))
        identity.suite_name = identity.suite_name or self._lines[index].suite_name
        self._lines[index] = identity
        return index

    def list_names(self) -> tuple[str, ...]:
        """Return each line's name. It includes the application if the trend has several."""
        has_several_applications = len({line.application for line in self._lines}) > 1
        names: list[str] = []
        counts: Counter[tuple[str, str]] = Counter()
        for line in self._lines:
            name = _join_name([line.suite_name, line.series, line.application if has_several_applications else None])
            counts[line.kind, name] += 1
            count = counts[line.kind, name]
            names.append(_join_name([name, f"suite {count}" if count > 1 else None]))
        return tuple(names)


def _join_name(parts: Sequence[str | None]) -> str:
    return " · ".join(dict.fromkeys(filter(None, parts)))
