"""The text of an explanation."""

import shlex

from driftline.analysis.causes import UNGRADED_CAUSES, Cause, CauseCheck, CauseCheckName
from driftline.analysis.control_failures import has_control_failure
from driftline.analysis.explain import Explanation, HoldoutComparison, Remedy
from driftline.analysis.pairing import SIGNIFICANCE_LEVEL, PairedDifference
from driftline.core.models.run import Counts
from driftline.core.text.formatting import format_count, format_percent
from driftline.reporting.views.rates import format_strategy_rates
from driftline.reporting.views.run import NextStep, format_p_value
lazy from driftline.importers.results.registry import get_command_hints

VERDICT_LABELS = frozendict(
    instrument="INSTRUMENT",
    target="TARGET",
    unattributed="UNATTRIBUTED",
    no_change="NO CHANGE",
)
CHECK_LABELS: frozendict[CauseCheckName, str] = frozendict(
    {
        "population": "Graded population",
        "calls": "Real calls",
        "grader": "Grader",
        "target": "Target",
    }
)
_CAUSE_CLAUSES: frozendict[Cause, str] = frozendict(
    {
        "suite_changed": "the suite changed",
        "run_incomplete": "a run was cut short",
        "replayed": "replies came from a cache",
        "controls_failed": "a run failed its controls",
        "grader_changed": "the grader changed",
        "target_changed": "the target changed",
    }
)
_UNKNOWN_CLAUSES: frozendict[CauseCheckName, str] = frozendict(
    {
        "calls": "whether replies came from a cache",
        "grader": "whether the grader changed",
        "target": "whether the target changed",
    }
)


def _join_clauses(parts: list[str]) -> str:
    return " and ".join(filter(None, (", ".join(parts[:-1]), parts[-1])))


def _describe_causes(causes: tuple[Cause, ...]) -> str:
    kinds = [plural_noun for cause, _, plural_noun in UNGRADED_CAUSES.values() if cause in causes]
    ungraded = [f"{_join_clauses(kinds)} left cases ungraded"] if kinds else []
    return _join_clauses([*(_CAUSE_CLAUSES[cause] for cause in causes if cause in _CAUSE_CLAUSES), *ungraded])


def _format_failures(counts: Counts) -> str:
    return f"{counts.failed:,} of {counts.graded:,}" + (" graded" if counts.graded != counts.planned else "")


def describe_difference(difference: PairedDifference) -> str:
    if not difference.fixed and not difference.broken:
        return f"0 of {format_count(difference.before.of, 'shared case')} changed"
    significance = "beyond chance" if difference.is_significant else "within chance"
    p_value = format_p_value(difference.p_value)
    return f"{difference.fixed:,} fixed, {difference.broken:,} newly failing, {significance} ({p_value})"


def format_verdict(explanation: Explanation) -> str:
    """Return the verdict's label, qualified if it depends on a check whose state is unknown."""
    is_unconfirmed = explanation.verdict in ("target", "no_change") and explanation.unknown
    return VERDICT_LABELS[explanation.verdict] + (" (UNCONFIRMED)" if is_unconfirmed else "")


def _describe_unknown(names: tuple[CauseCheckName, ...]) -> str:
    """Return a sentence, with a leading space, that names the unknown checks; "" if `names` is empty."""
    return f" The records do not show {_join_clauses([_UNKNOWN_CLAUSES[name] for name in names])}." if names else ""


def format_headline(explanation: Explanation) -> str:
    """Return the verdict in one sentence, followed by the unknown checks that it depends on."""
    before, after = _format_failures(explanation.before), _format_failures(explanation.after)
    summary = f"Failures stayed at {before}" if before == after else f"Failures went from {before} to {after}"
    if explanation.verdict == "instrument":
        return f"{summary}, but {_describe_causes(explanation.deciding)}, so that is no measure of the target."
    if "target_changed" in explanation.causes:
        summary += f"{', and' if explanation.unknown else ' as'} the target changed ({explanation.checks[-1].summary})"
    elif explanation.verdict == "unattributed":
        summary += " with no change of instrument or target on record"
    return f"{summary}: {describe_difference(explanation.like_for_like)}.{_describe_unknown(explanation.unknown)}"


def is_instrument_unchanged(explanation: Explanation) -> bool:
    """Return whether the checks show that a different reply was live and was graded by the same grader."""
    return {"grader_changed", "controls_failed"}.isdisjoint(
        explanation.causes
    ) and not explanation.unknown_instrument_checks


def _describe_different_replies(explanation: Explanation) -> str:
    if "grader_changed" in explanation.causes:
        return "another reply, and another grader"
    if not is_instrument_unchanged(explanation):
        return "another reply, cause unknown"
    return "another reply: the target" + ("" if explanation.verdict == "target" else ", or chance")


def describe_compared_cases(explanation: Explanation) -> str:
    return "the cases that both runs graded" + (
        ", known replays excluded" if "calls" in explanation.unknown else " live"
    )


def describe_rates(explanation: Explanation) -> list[str]:
    """Return each red-team run's rate over distinct probes, with its interval and each strategy's rate."""
    lines = []
    for side, run, rate in zip(("Before", "After"), explanation.runs, explanation.rates, strict=True):
        if has_control_failure(run):
            lines.append(f"{side}: no rate, because the run failed its controls.")
        elif run.kind == "redteam" and rate.families:
            strategies = format_strategy_rates(rate.strategies)
            interval = f"95% interval {format_percent(rate.lower)} to {format_percent(rate.upper)}"
            line = f"{side}: {rate.proportion} distinct probes hit, {interval}."
            lines.append(f"{line} By strategy: {strategies}." if strategies else line)
    return lines


def is_regression(explanation: Explanation) -> bool:
    return explanation.verdict == "target" and explanation.like_for_like.broken > explanation.like_for_like.fixed


def format_check_lines(check: CauseCheck) -> list[str]:
    return [*check.evidence, *(f"hint: {hint}" for hint in check.hints)]


def sort_plugins_by_change(explanation: Explanation) -> list[tuple[str, PairedDifference]]:
    return sorted(explanation.plugins.items(), key=lambda item: -item[1].fixed - item[1].broken)


def list_breakdown(explanation: Explanation) -> list[tuple[str, int]]:
    """Return `(label, failure_delta)` pairs that sum to the change in failures."""
    parts = explanation.breakdown
    return [
        (f"removed or not run ({explanation.removed.of:,})", -explanation.removed.count),
        (f"added ({explanation.added.of:,})", explanation.added.count),
        ("ungraded in either run", parts["ungraded"]),
        ("same reply, another verdict", parts["grader"]),
        ("replayed from a cache", parts["replayed"]),
        (_describe_different_replies(explanation), parts["reply_differs"]),
    ]


def _describe_like_for_like(explanation: Explanation) -> str:
    difference = explanation.like_for_like
    if "controls_failed" in explanation.causes:
        return "No case is compared, because a run failed its controls."
    if not difference.before.of:
        return "No case was graded in both runs, apart from any replays."
    before, after = difference.before, difference.after
    line = f"{before.count:,} → {after.count:,} of {before.of:,} failed: {describe_difference(difference)}."
    if explanation.families.before.of != difference.before.of and (
        explanation.families.fixed or explanation.families.broken
    ):
        line += f" Counting the forms of a case once: {describe_difference(explanation.families)}."
    if "grader_changed" in explanation.causes:
        line += " The grader changed too, so this is not the target's doing alone."
    return line


def _describe_unpaired(explanation: Explanation) -> str:
    if (rates := explanation.unpaired) is None or not (rates.before.graded and rates.after.graded):
        return ""
    before, after, p_value = rates.before.proportion, rates.after.proportion, format_p_value(rates.p_value)
    significance = "is more than" if rates.p_value < SIGNIFICANCE_LEVEL else "is no more than"
    return f"Over all distinct cases, {before} against {after} {significance} chance would give ({p_value})."


def describe_holdout(check: HoldoutComparison) -> str:
    counts = (
        f"On new distinct cases, failures went from {check.before} to {check.after} ({format_p_value(check.p_value)})"
    )
    expected = f"a gain like the pinned one would have ended about {check.expected_fixed:.0f}"
    if check.finding == "instrument":
        return f"{counts}, but {_describe_causes(check.causes)}, so they settle nothing."
    return (
        counts
        + {
            "confirmed": ": the gain holds beyond the pinned cases.",
            "tuning": f"; {expected}. The gain shows on the pinned cases only: this is tuning.",
            "inconclusive": f"; {expected}. That is too few to tell a real gain from tuning: generate a larger suite.",
            "unverified": ", which settles nothing.",
            "no_gain": ". The pinned runs credit no gain that they could confirm.",
        }[check.finding]
        + _describe_unknown(check.unknown)
    )


def list_next_steps(explanation: Explanation, names: tuple[str, str] | None = None) -> list[NextStep]:
    """Return the steps in order of cost. `names` are the two run arguments as the user typed them."""
    before, after = (shlex.quote(name) for name in names or [run.id for run in explanation.runs])
    run = explanation.runs[1]
    uncached_command = (
        get_command_hints(run.source).no_cache_command if run.is_imported else "driftline eval SUITE --no-cache"
    )
    steps: dict[Remedy, NextStep] = {
        "deployment_id": NextStep(
            "Ask the target's owner what was deployed at each run, and record it. That takes no calls:",
            f"driftline ingest {after} --deployment ID" if run.is_imported else "driftline eval SUITE --deployment ID",
        ),
        "regrade": NextStep(
            "Grade both runs' stored replies with one judge, then compare those. That takes no target calls:",
            " && ".join(f"driftline regrade {name} --judge JUDGE" for name in (before, after)),
        ),
        "rerun_ungraded": NextStep(
            "Mend what left cases ungraded, and run those again" + ("." if run.is_imported else ":"),
            "" if run.is_imported else "driftline eval SUITE --rerun errored",
        ),
        "fix_controls": NextStep("Fix the target or judge that failed its controls, then run the suite again."),
        "pinned_rerun": NextStep("Run the earlier suite on today's target, with the earlier judge and no cache."),
        "cold_rerun": NextStep(
            "Run the suite again with no cache, and the same judge" + (":" if uncached_command else "."),
            uncached_command,
        ),
        "fresh_suite": NextStep(
            "The gain was measured on these cases only. Run one newly generated suite on both deployments, then:",
            f"driftline explain {before} {after} --fresh OLD NEW",
        ),
    }
    return [steps[remedy] for remedy in explanation.remedies]


def list_notes(explanation: Explanation) -> list[str]:
    before, after = explanation.runs
    lines = [f"{run_label}: {note}" for run_label, run in (("Before", before), ("After", after)) for note in run.notes]
    if before.id == after.id:
        lines.append("Both sides are one and the same run.")
    elif before.started and after.started and before.started > after.started:
        lines.append("The run given first is the newer one.")
    return lines


def describe_comparison(explanation: Explanation) -> str:
    return f"{_describe_like_for_like(explanation)} {_describe_unpaired(explanation)}"


def get_counts(difference: PairedDifference) -> tuple[int, ...]:
    """Return the table cells `(cases, failed before, failed after, fixed, newly failing)`."""
    return difference.before.of, difference.before.count, difference.after.count, difference.fixed, difference.broken
