"""The text of a trend."""

from collections.abc import Sequence

from driftline.analysis.trend import Trend, TrendMeasurement, TrendPoint, parse_start_time
from driftline.core.text.formatting import format_count, format_percent
from driftline.reporting.views.rates import format_strategy_rates

CHANGE_LABELS = frozendict(suite="Suite changed", grader="Grader changed", target="Deployment")
METHOD_NOTE = (
    "Rates count distinct cases: a probe with its variants, repeats and near-duplicates is one, and fails if any form "
    "fails. An ungraded case counts neither way. Intervals are exact 95% (Clopper–Pearson)."
)
_MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()


def format_title(trend: Trend, line_index: int) -> str:
    subject = "Red-team failures" if trend.get_points(line_index)[0].record.kind == "redteam" else "Failures"
    return ": ".join(filter(None, (subject + (f" in {trend.plugin}" if trend.plugin else ""), trend.lines[line_index])))


def format_labels(points: Sequence[TrendPoint]) -> list[str]:
    """Return each point's date. Add the UTC time if dates repeat, and the point's number if times repeat too."""
    times = [parse_start_time(point.started) for point in points]
    days = [f"{time.day} {_MONTHS[time.month - 1]} {time.year}" if time else "" for time in times]
    if len(set(filter(None, days))) < len(list(filter(None, days))):
        days = [f"{day} {time:%H:%M}" if time else "" for day, time in zip(days, times, strict=True)]
    if len(set(filter(None, days))) < len(list(filter(None, days))):
        days = [day and f"{day} #{number}" for number, day in enumerate(days, 1)]
    return [day or f"run {number}" for number, day in enumerate(days, 1)]


def format_failures(measurement: TrendMeasurement) -> str:
    if measurement.rate:
        return f"{measurement.rate.failed_families:,} of {measurement.rate.families:,}"
    return "none graded" if measurement.planned else "no cases"


def format_rate(measurement: TrendMeasurement) -> str:
    return format_percent(measurement.rate.proportion.rate) if measurement.rate else "-"


def format_interval(measurement: TrendMeasurement) -> str:
    return (
        f"{format_percent(measurement.rate.lower)} to {format_percent(measurement.rate.upper)}"
        if measurement.rate
        else "-"
    )


def describe_strategies(measurement: TrendMeasurement) -> str:
    return format_strategy_rates(measurement.rate.strategies) if measurement.rate else ""


def format_marks(point: TrendPoint) -> list[str]:
    labels = {
        "controls_failed": "controls failed",
        "replayed": f"{point.replayed:,} replayed",
        "incomplete": f"{point.not_run:,} not run" if point.not_run else "completeness unknown",
        "regraded": "regraded",
        "partly_ungraded": f"{point.ungraded:,} ungraded",
    }
    return [labels[mark] for mark in point.marks]


def format_changes(point: TrendPoint) -> list[str]:
    return [f"{CHANGE_LABELS[change.check]}: {change.reason}" for change in point.changes]


def describe_unknown(point: TrendPoint) -> str:
    return f"Unknown whether the {' or '.join(point.unknown)} changed" if point.unknown else ""


def format_tooltip(label: str, point: TrendPoint) -> str:
    rate_text = f" failed ({format_rate(point)}; 95% interval {format_interval(point)})" if point.rate else ""
    summary = f"{label}: {format_failures(point)}{rate_text}"
    parts = (
        summary,
        describe_strategies(point),
        ", ".join(format_marks(point)),
        *format_changes(point),
        describe_unknown(point),
    )
    return ". ".join(filter(None, parts)) + "."


def format_headline(points: Sequence[TrendPoint]) -> str:
    """Describe the change between the first and last joined points of the last segment."""
    labeled_points = list(zip(format_labels(points), points, strict=True))
    joined = [(label, point) for label, point in labeled_points if point.joined and point.segment == points[-1].segment]
    breaks = [(label, point) for label, point in labeled_points if point.is_break]
    changed_parts = " and the ".join(
        change.check for _, last in breaks[-1:] for change in last.changes if change.check != "target"
    )
    warning = f" Runs before {breaks[-1][0]} are not comparable: the {changed_parts} changed." if breaks else ""
    if joined and not points[-1].joined:
        warning += (
            f" The latest run is drawn apart: {', '.join(format_marks(points[-1])) or format_failures(points[-1])}."
        )
    if not joined:
        if any("controls_failed" in point.marks for point in points if point.segment == points[-1].segment):
            return f"No run{' since the last break' if breaks else ''} is a valid measure: controls failed.{warning}"
        return (
            f"No run{' since the last break' if breaks else ''} is complete, graded and free of known replays.{warning}"
        )
    (first, before), (last, after) = joined[0], joined[-1]
    if before is after:
        return f"{format_failures(after)} failed on {last}, with no other run to compare.{warning}"
    if any("grader" in point.unknown for point in points[points.index(before) + 1 :]):
        warning += " The records cannot confirm that the grader held."
    return f"{format_failures(before)} failed on {first}, and {format_failures(after)} on {last}.{warning}"


def list_unknowns(points: Sequence[TrendPoint]) -> list[str]:
    """Return what the records leave unknown, so that the absence of a mark is not read as evidence."""
    notes = [
        f"Unknown whether the {check} changed at {step_count:,} of {format_count(len(points) - 1, 'step')}."
        for check in ("grader", "target")
        if (step_count := sum(check in point.unknown for point in points))
    ]
    if run_count := sum(point.unflagged > 0 for point in points):
        notes.append(f"Unknown whether replies were replayed in {run_count:,} of {format_count(len(points), 'run')}.")
    return notes


def describe_exclusions(trend: Trend) -> str:
    counts = ((len(trend.exploratory), "exploratory run"), (len(trend.skipped), "skipped file"))
    parts = [format_count(count, noun) for count, noun in counts if count]
    return f"Left out: {' and '.join(parts)}." if parts else ""


def list_notes(trend: Trend) -> list[str]:
    notes = [f"Skipped: {skipped_file.reason}" for skipped_file in trend.skipped]
    if trend.exploratory:
        notes.append(f"Left out {format_count(len(trend.exploratory), 'exploratory run')}, on fresh or selected cases.")
    return notes
