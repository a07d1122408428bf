"""Split a series of runs into segments within which the suite and the grader are unchanged."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict, astuple, replace

from driftline.analysis.causes import check_grader, check_population, check_target, count_unflagged
from driftline.analysis.control_failures import has_control_failure
from driftline.analysis.lines import LineIndex
from driftline.analysis.pairing import RunPair
from driftline.analysis.rates import MAX_UNGRADED_FRACTION, assign_families, compute_rate
from driftline.core.errors import InputError, suggest_name
from driftline.core.models.audit import FailureRate
from driftline.core.models.base import Result
from driftline.core.models.run import Counts, RunCase, RunRecord, TrialOutcome, get_completeness_key

type TrendCheckName = Literal["suite", "grader", "target"]
type PointMark = Literal["controls_failed", "replayed", "incomplete", "regraded", "partly_ungraded"]


class TrendChange(Result, frozen=True):
    """`since` is the id of the run that this one differs from: the previous run, or the last comparable one."""

    check: TrendCheckName
    reason: str
    since: str


class TrendMeasurement(Counts, frozen=True):
    """Counts and their rate, which is None if no trial was graded.

    `unflagged` counts the graded replies whose `replayed` flag is unknown.
    """

    unflagged: int = 0
    rate: FailureRate | None = None

    @property
    def family_rate(self) -> float:
        """The fraction of graded families that failed; 0 if `rate` is None."""
        return self.rate.proportion.rate if self.rate else 0.0


class TrendPoint(TrendMeasurement, frozen=True, kw_only=True):
    """One run. `line` indexes `Trend.lines`. A point that is not `joined` is not connected to its line.

    `unknown` names the checks whose state is unknown relative to the previous run.
    """

    run: str
    started: str | None
    series: str | None
    line: int
    segment: int
    changes: tuple[TrendChange, ...]
    unknown: tuple[TrendCheckName, ...]
    marks: tuple[PointMark, ...] = ()
    joined: bool = False
    plugins: dict[str, TrendMeasurement]
    record: RunRecord

    @property
    def is_break(self) -> bool:
        return any(change.check != "target" for change in self.changes)


class SkippedFile(Result, frozen=True):
    file: str
    reason: str


class Trend(Result, frozen=True):
    """`points` are in chronological order. `lines` holds each line's name, and `exploratory` the excluded run ids."""

    points: tuple[TrendPoint, ...]
    lines: tuple[str, ...]
    plugin: str | None = None
    exploratory: tuple[str, ...] = ()
    skipped: tuple[SkippedFile, ...] = ()

    @property
    def line_indexes(self) -> list[int]:
        return sorted({point.line for point in self.points})

    def get_points(self, line: int) -> list[TrendPoint]:
        return [point for point in self.points if point.line == line]

    def only(self, plugin: str) -> Trend:
        """Return the same runs and breaks with the counts of `plugin`. Raise InputError if no run has `plugin`."""
        lines = {point.line for point in self.points if plugin in point.plugins}
        if not lines:
            known_plugins = list_plugins(self.points)
            next_step = suggest_name(plugin, known_plugins) if known_plugins else "Only red-team runs have plugins."
            raise InputError(f"No run has the plugin {plugin!r}.", next_step or "Leave out --plugin to list them.")
        points = tuple(restrict_to_plugin(point, plugin) for point in self.points if point.line in lines)
        return replace(self, points=points, plugin=plugin)


def list_plugins(points: Iterable[TrendPoint]) -> list[str]:
    return sorted({plugin for point in points for plugin in point.plugins})


def restrict_to_plugin(point: TrendPoint, plugin: str) -> TrendPoint:
    measurement = asdict(point.plugins.get(plugin, TrendMeasurement()))
    return _assign_marks(replace(point, **measurement, plugins={}))


def _assign_marks(point: TrendPoint) -> TrendPoint:
    conditions: dict[PointMark, object] = {
        "controls_failed": has_control_failure(point.record),
        "replayed": point.replayed,
        "incomplete": point.not_run or not point.record.is_plan_known,
        "regraded": point.record.source == "regrade",
        "partly_ungraded": point.ungraded,
    }
    marks = tuple(mark for mark, applies in conditions.items() if applies)
    is_complete = set(marks) <= {"partly_ungraded"} and point.ungraded <= MAX_UNGRADED_FRACTION * point.planned
    return replace(point, marks=marks, joined=is_complete and point.rate is not None)


def parse_start_time(started: str | None) -> datetime | None:
    """Parse an ISO 8601 timestamp as UTC. Return None if `started` is missing or invalid."""
    try:
        time = datetime.fromisoformat(started or "")
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except ValueError, OverflowError:
        return None


def _sort_chronologically(records: Iterable[RunRecord]) -> list[RunRecord]:
    """Sort `records` by start time. A record without one stays after its predecessor in the input."""
    time, timed_records = datetime.min.replace(tzinfo=UTC), []
    for record in records:
        time = parse_start_time(record.started) or time
        timed_records.append((time, record))
    return [record for _, record in sorted(timed_records, key=lambda pair: pair[0])]


def _get_coverage_key(record: RunRecord, identity: Struct) -> object:
    """Return a key that is equal for runs that set the same fields of `identity` and are graded as completely."""
    counts = record.counts
    return *map(bool, astuple(identity)), counts.graded > 0, counts.graded == counts.planned


class _ChangeDetector:
    """Compares each run of a line with the latest earlier run of each coverage key.

    Comparing only adjacent runs would miss a change across a run that did not record the field or grade the cases.
    """

    def __init__(self, line_index: int) -> None:
        self.line_index = line_index
        self.segment = 0
        self._previous_run: RunRecord | None = None
        self._earlier_runs: dict[TrendCheckName, dict[object, RunRecord]] = {"grader": {}, "target": {}}

    def detect_changes(self, record: RunRecord) -> tuple[tuple[TrendChange, ...], tuple[TrendCheckName, ...]]:
        """Return the changes that `record` introduces, and the checks whose state is unknown."""
        changes, unknown = [], []
        # Ungraded and missing cases only mark a point. A different set of planned cases starts a segment.
        if (
            self._previous_run
            and "suite_changed" in (suite := check_population(RunPair(self._previous_run, record))).causes
        ):
            changes.append(TrendChange("suite", suite.summary, self._previous_run.id))
        for name, earlier_runs in self._earlier_runs.items():
            run_check, identity = (check_grader, record.grader) if name == "grader" else (check_target, record.target)
            checks = {run.id: run_check(RunPair(run, record)) for run in reversed(earlier_runs.values())}
            if since := next((run for run, result in checks.items() if result.state == "changed"), None):
                changes.append(TrendChange(name, checks[since].summary, since))
                earlier_runs.clear()
            elif self._previous_run and checks[self._previous_run.id].state == "unknown":
                unknown.append(name)
            coverage_key = _get_coverage_key(record, identity)
            earlier_runs.pop(coverage_key, None)
            earlier_runs[coverage_key] = record
        self._previous_run = record
        self.segment += any(change.check != "target" for change in changes)
        return tuple(changes), tuple(unknown)


def _build_measurement(
    counts: Counts, cases: Sequence[RunCase], outcomes: Sequence[TrialOutcome], families: Mapping[str, str]
) -> TrendMeasurement:
    rate = compute_rate(cases, outcomes, families) if counts.graded else None
    return TrendMeasurement(**asdict(counts), unflagged=count_unflagged(outcomes), rate=rate)


def _build_point(record: RunRecord, detector: _ChangeDetector, families: dict[str, str]) -> TrendPoint:
    cases = [case for case in record.cases if not case.retry]
    plugin_by_case_id = {case.id: case.plugin for case in cases}
    outcomes = [outcome for outcome in record.outcomes if outcome.case in plugin_by_case_id]
    outcomes_by_plugin = defaultdict(list)
    for outcome in outcomes:
        outcomes_by_plugin[plugin_by_case_id[outcome.case]].append(outcome)
    plugin_cases: dict[str, list[RunCase]] = {plan.id: [] for plan in record.suite.plugins}
    for case in cases:
        if case.plugin:
            plugin_cases.setdefault(case.plugin, []).append(case)
    plugins = {}
    for plugin, planned_cases in sorted(plugin_cases.items()):
        counts = Counts.from_outcomes(len(planned_cases) * record.suite.repeats, outcomes_by_plugin[plugin])
        plugins[plugin] = _build_measurement(counts, planned_cases, outcomes_by_plugin[plugin], families)
    changes, unknown = detector.detect_changes(record)
    point = TrendPoint(
        **asdict(_build_measurement(record.counts, cases, outcomes, families)),
        run=record.id,
        started=record.started,
        series=record.series,
        line=detector.line_index,
        segment=detector.segment,
        changes=changes,
        unknown=unknown,
        plugins=plugins,
        record=record.get_header(),
    )
    return _assign_marks(point)


def _build_points(records: Iterable[RunRecord], line_index: LineIndex) -> Iterator[TrendPoint]:
    detectors: dict[int, _ChangeDetector] = {}
    families: dict[str, dict[str, str]] = {}
    for record in _sort_chronologically(records):
        index = line_index.add_run(record)
        if record.suite.hash not in families:
            families[record.suite.hash] = assign_families([case for case in record.cases if not case.retry])
        yield _build_point(record, detectors.setdefault(index, _ChangeDetector(index)), families[record.suite.hash])


def build_trend(records: Iterable[RunRecord]) -> Trend:
    """Return a trend with one line for each kind of run, series, application and suite."""
    most_complete: dict[tuple[str, str | None], RunRecord] = {}
    for record in records:
        key = record.id, record.series
        most_complete[key] = max(record, most_complete.get(key, record), key=get_completeness_key)
    distinct_runs = most_complete.values()
    line_index = LineIndex()
    points = tuple(_build_points((run for run in distinct_runs if not run.suite.exploratory), line_index))
    return Trend(
        points,
        lines=line_index.list_names(),
        exploratory=tuple(run.id for run in distinct_runs if run.suite.exploratory),
    )
