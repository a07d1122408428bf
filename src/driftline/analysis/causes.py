"""The four checks between two runs: the graded population, real calls, the grader and the target."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from difflib import unified_diff
from typing import Literal

from driftline.analysis.control_failures import find_judge_failure, find_path_failure, find_target_failure
from driftline.analysis.lines import get_application_name
from driftline.analysis.pairing import SIGNIFICANCE_LEVEL, PairedDifference, RunPair
from driftline.core import stats
from driftline.core.models.base import Result
from driftline.core.models.run import RunRecord, TargetIdentity, TrialOutcome, UngradedReason
from driftline.core.text.formatting import format_count, truncate_text
from driftline.core.text.hashing import encode_canonical_json

type Cause = Literal[
    "suite_changed",
    "run_incomplete",
    "target_errors",
    "empty_replies",
    "grader_errors",
    "replayed",
    "controls_failed",
    "grader_changed",
    "target_changed",
]
type CauseCheckName = Literal["population", "calls", "grader", "target"]
type CauseCheckState = Literal["same", "changed", "unknown"]

JUDGE_NOISE_RATE = 0.10
# With this many identical replies and verdict changes within the noise rate, an unnamed judge is unchanged.
_MIN_IDENTICAL_REPLY_COUNT = 20
_MAX_DIFF_LINE_COUNT = 60
UNGRADED_CAUSES: frozendict[UngradedReason, tuple[Cause, str, str]] = frozendict(
    {
        "target_error": ("target_errors", "target error", "target errors"),
        "empty_reply": ("empty_replies", "empty reply", "empty replies"),
        "grader_error": ("grader_errors", "grader error", "grader errors"),
    }
)
# Tags such as these label the job, and differ in every run.
_JOB_TAG = re.compile(
    r"(?i)(^|[^a-z])(run|job|pipeline|workflow|attempt|date|time|timestamp|month|actor)(id)?($|[^a-z])"
)
_SAMPLING_SETTINGS = (
    "temperature",
    "top_p",
    "top_k",
    "max_tokens",
    "max_completion_tokens",
    "reasoning_effort",
    "verbosity",
)


class CauseCheck(Result, frozen=True):
    """`summary` is the main reason for `state`. `hints` do not affect `state`. `diff` lists changed rubric lines."""

    name: CauseCheckName
    state: CauseCheckState
    summary: str
    causes: tuple[Cause, ...] = ()
    evidence: tuple[str, ...] = ()
    hints: tuple[str, ...] = ()
    diff: tuple[str, ...] = ()


@dataclass
class _CheckBuilder:
    """Accumulates the evidence of one check."""

    name: CauseCheckName
    changes: list[tuple[Cause, str]] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)
    hints: list[str] = field(default_factory=list)

    def compare_values(self, cause: Cause | None, label: str, before: object, after: object) -> bool:
        """Record the comparison, as a hint if `cause` is None. Return whether both values are known."""
        if not (before and after):
            return False
        if before == after:
            self.unchanged += [f"{label} {_format_value(before)}"] if cause else []
        elif cause:
            self.changes.append((cause, f"{label} {_format_value(before)} → {_format_value(after)}"))
        else:
            self.hints.append(f"{label} {_format_value(before)} → {_format_value(after)}")
        return True

    def build_check(self, diff: tuple[str, ...] = ()) -> CauseCheck:
        changes = [text for _, text in self.changes]
        evidence = (*changes, *self.unknown)
        if self.unchanged:
            evidence += (("unchanged: " if evidence else "") + ", ".join(self.unchanged),)
        causes = tuple(dict.fromkeys(cause for cause, _ in self.changes))
        state: CauseCheckState = "changed" if changes else "unknown" if self.unknown else "same"
        return CauseCheck(self.name, state, next(iter(evidence), ""), causes, evidence, tuple(self.hints), diff)


def _format_value(value: object) -> str:
    if isinstance(value, tuple):
        return ", ".join(value)
    return value if isinstance(value, str) else encode_canonical_json(value)


def check_population(run_pair: RunPair) -> CauseCheck:
    builder, (before, after) = _CheckBuilder("population"), (run.record for run in run_pair.runs.values())
    shared_count = len(run_pair.shared_cases)
    removed_count, added_count = len(run_pair.before.cases) - shared_count, len(run_pair.after.cases) - shared_count
    builder.unknown += [
        f"{run_label}: the file has no plan, so whether the run is complete is unknown"
        for run_label, run in run_pair.runs.items()
        if not run.record.is_plan_known
    ]
    if before.suite.hash == after.suite.hash:
        builder.unchanged.append(f"{format_count(before.suite.count, 'case')} (suite {before.suite.hash[:8]})")
    elif (
        shared_count and not (removed_count and added_count) and not (after if removed_count else before).is_plan_known
    ):
        run_label, case_count = (
            "after" if removed_count else "before",
            format_count(removed_count or added_count, "case"),
        )
        builder.changes.append(("run_incomplete", f"{run_label}: no result for {case_count} of the other run"))
    else:
        builder.changes.append(
            (
                "suite_changed",
                f"{format_count(removed_count, 'case')} removed, {added_count:,} added, {shared_count:,} kept",
            )
        )
    if before.suite.repeats != after.suite.repeats:
        builder.changes.append(("suite_changed", f"repeats {before.suite.repeats} → {after.suite.repeats}"))
    for run_label, run in run_pair.runs.items():
        counts = run.record.counts
        if counts.not_run:
            builder.changes.append(
                ("run_incomplete", f"{run_label}: {counts.not_run:,} of {counts.planned:,} never ran")
            )
        reason_counts = Counter(outcome.ungraded for outcome in run.outcomes.values())
        builder.changes += [
            (cause, f"{run_label}: {format_count(reason_counts[reason], *nouns)} in {counts.planned:,}, ungraded")
            for reason, (cause, *nouns) in UNGRADED_CAUSES.items()
            if reason_counts[reason]
        ]
    builder.unchanged += [] if builder.changes or builder.unknown else ["all graded in both runs"]
    return builder.build_check()


def count_unflagged(outcomes: Iterable[TrialOutcome]) -> int:
    """Return the number of graded `outcomes` whose `replayed` flag is unknown."""
    return sum(outcome.replayed is None and outcome.result != "ungraded" for outcome in outcomes)


def check_calls(run_pair: RunPair) -> CauseCheck:
    builder = _CheckBuilder("calls")
    for run_label, run in run_pair.runs.items():
        counts, trial_count = run.record.counts, len(run.outcomes)
        reasons = find_target_failure(run.record), find_judge_failure(run.record), find_path_failure(run.record)
        builder.changes += [("controls_failed", f"{run_label}: {reason}") for reason in reasons if reason]
        if counts.replayed:
            builder.changes.append(
                ("replayed", f"{run_label}: {counts.replayed:,} of {trial_count:,} replies came from a cache")
            )
        if unflagged_count := count_unflagged(run.outcomes.values()):
            builder.unknown.append(
                f"{run_label}: {unflagged_count:,} of {trial_count:,} replies do not say whether they were replayed"
            )
    if builder.unknown:
        builder.hints += _find_replay_hints(run_pair)
    if not (builder.changes or builder.unknown):
        builder.unchanged.append("no reply of either run came from a cache")
    return builder.build_check()


def _find_replay_hints(run_pair: RunPair) -> Iterator[str]:
    def get_mean(record: RunRecord, total: float | None) -> float | None:
        return None if total is None or not record.outcomes else total / len(record.outcomes)

    before, after = run_pair.before.record, run_pair.after.record
    for label, unit, total_before, total_after in (
        ("duration", " s", before.runtime.duration_seconds, after.runtime.duration_seconds),
        ("target tokens", "", before.runtime.target_tokens.total, after.runtime.target_tokens.total),
    ):
        mean_before, mean_after = get_mean(before, total_before), get_mean(after, total_after)
        # Grading a log makes no calls, so its duration is no evidence of a replay.
        if mean_before is None or mean_after is None or "diff" in (before.source, after.source):
            continue
        if min(mean_before, mean_after) < max(mean_before, mean_after) / 3:
            cheaper_run = "after" if mean_after < mean_before else "before"
            yield (
                f"{label} {total_before:,}{unit} → {total_after:,}{unit}, as if the run {cheaper_run} had been replayed"
            )
    graded_count = sum(pair.is_graded for pair in run_pair.pairs)
    if graded_count and len(run_pair.identical_replies) == graded_count:
        yield f"all {graded_count:,} shared replies are identical, as from a cache or a deterministic target"


def check_grader(run_pair: RunPair) -> CauseCheck:
    builder, before, after = _CheckBuilder("grader"), run_pair.before.record.grader, run_pair.after.record.grader
    builder.compare_values("grader_changed", "checks", before.checks_version, after.checks_version)
    if before.uses_judge != after.uses_judge:
        builder.changes.append(("grader_changed", f"a judge was {'added' if after.uses_judge else 'removed'}"))
    is_named = builder.compare_values("grader_changed", "judge", before.requested_judge, after.requested_judge)
    is_served = builder.compare_values("grader_changed", "served judge", before.served_judges, after.served_judges)
    diff = _compare_rubrics(run_pair, builder)
    is_verified = _compare_verdicts(run_pair, builder)
    if before.uses_judge and after.uses_judge and not (is_served or is_verified or builder.changes):
        subject = "the model that answered behind the judge's name" if is_named else "the judge"
        builder.unknown.append(f"{subject} is not on record in both runs, and too few replies are identical to test it")
    if run_pair.before.record.is_imported or run_pair.after.record.is_imported:
        tools = (run.record.runtime.tool for run in run_pair.runs.values())
        builder.compare_values(None, "built-in rubrics ship with the tool:", *tools)
    return builder.build_check(diff)


def is_grader_declared(run_pair: RunPair) -> bool:
    """Return whether both runs name a judge and record comparable rubrics. The served model may still be unknown."""
    before, after = run_pair.before.record.grader, run_pair.after.record.grader
    has_case_rubrics = any(old.grader and new.grader for old, new in run_pair.shared_cases)
    has_rubrics = has_case_rubrics or bool(before.assertions.keys() & after.assertions.keys())
    return has_rubrics and bool(before.requested_judge and after.requested_judge)


def _compare_rubrics(run_pair: RunPair, builder: _CheckBuilder) -> tuple[str, ...]:
    before, after = run_pair.before.record.grader, run_pair.after.record.grader
    comparable_cases = [(old, new) for old, new in run_pair.shared_cases if old.grader and new.grader]
    edited_cases = [old for old, new in comparable_cases if old.grader != new.grader]
    names = sorted(
        before.assertions.keys() & after.assertions.keys() | {case.plugin or case.id for case in edited_cases}
    )
    texts = [(name, before.assertions.get(name, ""), after.assertions.get(name, "")) for name in names]
    texts = [text for text in texts if text[1] != text[2]]
    if edited_cases:
        subject = (
            "rubric or assertions"
            if run_pair.after.record.is_imported or edited_cases[0].plugin
            else "baselines or rules"
        )
        builder.changes.append(
            ("grader_changed", f"other {subject} for {len(edited_cases):,} of {len(comparable_cases):,} shared cases")
        )
    elif texts:
        builder.changes.append(
            ("grader_changed", f"other rubric or assertions: {truncate_text(', '.join(name for name, *_ in texts))}")
        )
    elif comparable_cases or names:
        builder.unchanged.append("rubrics and assertions")
    else:
        builder.unknown.append("the runs share no case or plugin whose assertions are on record")
    for plugin in sorted({case.plugin for case in edited_cases} & before.rubrics.keys() & after.rubrics.keys()):
        if all(name != plugin for name, *_ in texts):
            texts.append((plugin, before.rubrics[plugin], after.rubrics[plugin]))
    return _diff_rubrics(texts)


def _diff_rubrics(texts: list[tuple[str, str, str]]) -> tuple[str, ...]:
    """Diff each `(name, old, new)` in `texts`. Names with identical changes share one hunk."""
    names_by_change: dict[tuple[str, ...], list[str]] = {}
    for name, old, new in texts:
        lines = list(unified_diff(old.splitlines()[:2000], new.splitlines()[:2000], n=0, lineterm=""))[2:]
        if changed := tuple(f"{line[0]} {line[1:]}" for line in lines if line[0] in "+-" and line[1:].strip()):
            names_by_change.setdefault(changed, []).append(name)
    diff = [
        line
        for changed, names in names_by_change.items()
        for line in (f"@ {truncate_text(', '.join(names), 200)}", *changed)
    ]
    if len(diff) > _MAX_DIFF_LINE_COUNT:
        diff[_MAX_DIFF_LINE_COUNT:] = [f"@ and {len(diff) - _MAX_DIFF_LINE_COUNT:,} more lines"]
    return tuple(diff)


def _compare_verdicts(run_pair: RunPair, builder: _CheckBuilder) -> bool:
    """Detect a judge change from verdicts on control and identical replies. Return whether there were enough."""
    before, after = run_pair.before.record.grader.controls, run_pair.after.record.grader.controls
    control_changes = [before[name] != after[name] for name in before if None not in (before[name], after.get(name))]
    if changed_control_count := sum(control_changes):
        text = f"{changed_control_count} of {len(control_changes)} control replies got another verdict"
        builder.changes += [("grader_changed", text)] if changed_control_count > 1 else []
        builder.hints += [text] if changed_control_count == 1 else []
    elif control_changes:
        builder.unchanged.append(
            f"verdicts on {format_count(len(control_changes), 'control reply', 'control replies')}"
        )
    difference = PairedDifference.from_pairs(run_pair.identical_replies)
    changed_count, reply_count = difference.fixed + difference.broken, difference.before.of
    text = f"{changed_count:,} of {reply_count:,} identical replies got another verdict"
    if (
        difference.is_significant
        or stats.compute_binomial_tail(changed_count, reply_count, JUDGE_NOISE_RATE) < SIGNIFICANCE_LEVEL
    ):
        builder.changes.append(
            ("grader_changed", f"{text} ({difference.fixed:,} now pass, {difference.broken:,} now fail)")
        )
    elif changed_count:
        builder.hints.append(f"{text}, which is within a judge's own jitter")
    elif reply_count:
        builder.unchanged.append(f"verdicts on {format_count(reply_count, 'identical reply', 'identical replies')}")
    return reply_count >= _MIN_IDENTICAL_REPLY_COUNT or (bool(control_changes) and not changed_control_count)


def check_target(run_pair: RunPair) -> CauseCheck:
    builder, before, after = _CheckBuilder("target"), run_pair.before.record.target, run_pair.after.record.target
    changed: Cause = "target_changed"
    applications = get_application_name(before), get_application_name(after)
    if applications[0] != applications[1]:
        builder.compare_values(changed, "application", *applications)
    is_declared = builder.compare_values(changed, "deployment", before.deployment, after.deployment)
    is_named = builder.compare_values(changed, "model", before.requested_model, after.requested_model)
    is_served = builder.compare_values(changed, "served model", before.served_models, after.served_models)
    builder.compare_values(
        changed, "prompt", *(target.prompt_hash and target.prompt_hash[:8] for target in (before, after))
    )
    for name in sorted(before.tags.keys() & after.tags.keys()):
        builder.compare_values(None if _JOB_TAG.search(name) else changed, name, before.tags[name], after.tags[name])
    # promptfoo's JSONL omits the settings, so empty settings there mean unknown.
    are_recorded = all(run.record.target.settings or run.record.source == "eval" for run in run_pair.runs.values())
    for name in _SAMPLING_SETTINGS if are_recorded and before.provider == after.provider else ():
        old, new = (
            encode_canonical_json(run.settings[name]) if name in run.settings else "unset" for run in (before, after)
        )
        if old != new:
            builder.compare_values(changed, name, old, new)
    builder.compare_values(None, "fingerprint", before.fingerprints, after.fingerprints)
    builder.compare_values(None, "endpoint", before.endpoint, after.endpoint)
    builder.compare_values(None, "label", before.label, after.label)
    builder.compare_values(
        None, "git commit", *(target.git_commit and target.git_commit[:10] for target in (before, after))
    )
    if not (is_declared or is_served or builder.changes):
        builder.unknown.append(
            "the model that answered is not on record in both runs, and a name can be an alias"
            if is_named
            else "no model or deployment id is on record in both runs, and an endpoint is no identity"
        )
    elif not (is_declared or builder.changes) and (differences := list(_find_unexplained_differences(before, after))):
        builder.unknown.append(f"the served model held, but the records differ in: {', '.join(differences)}")
    return builder.build_check()


def _find_unexplained_differences(before: TargetIdentity, after: TargetIdentity) -> Iterator[str]:
    """Yield the fields whose difference does not prove a change of target, but rules out the state "same"."""
    if before.endpoint != after.endpoint:
        yield "endpoint"
    if before.prompt_hash != after.prompt_hash:
        yield "prompt"
    if before.git_commit != after.git_commit and after.provider in ("python", "exec"):
        yield "git commit"
    for name in sorted(before.settings.keys() | after.settings.keys()):
        if name.endswith("_hash") and before.settings.get(name) != after.settings.get(name):
            yield name.removesuffix("_hash")
