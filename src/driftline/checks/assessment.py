"""Assess one case: its status, and its sample for the shift tests."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import batched, islice
from operator import attrgetter
from typing import NamedTuple

import msgspec

from driftline.checks.builtin.text import EMPTY
from driftline.checks.context import CheckContext
from driftline.checks.features.reply import ReplyFeatures
from driftline.checks.features.signature import compute_signature_from_features
from driftline.checks.pipeline import CheckPipeline, CheckResult, find_improvements
from driftline.checks.pseudonyms import (
    UNDECIDED_BASELINE,
    UNDECIDED_REQUIREMENT,
    align_with_baselines,
    find_raw_violation,
    find_redacted_violation,
)
from driftline.checks.requirements import find_violation
from driftline.checks.review_id import compute_review_id
from driftline.checks.shift_samples import ShiftSample, build_permutations, build_shift_sample
from driftline.checks.tasks.alignment import align_calls
from driftline.core.models.findings import ASSESSMENT_SIGNALS, STATUS_ORDER, Finding, Level, Status
from driftline.core.models.messages import Reply
from driftline.core.models.run import Grade
from driftline.core.models.suite import Case, Judgment, Requirement
from driftline.core.models.trajectory import AlignedCall
from driftline.core.text.hashing import compute_digest
from driftline.redaction.translation import has_pseudonyms
lazy from driftline.checks.grounding.score import compute_scores

FAILING_STATUSES: tuple[Status, ...] = ("regression", "suspect")
# Two replies are too few to show that a suspect repeats.
MIN_CONFIRMATION_COUNT = 3
# The features of at most this many replies of a case are in memory at once.
_REPLY_BATCH_SIZE = 100
# The key of the raw reply's id in `Candidate.raw_requirement_results`, if a judgment was made before redaction.
_JUDGED_REPLY = "judged reply"
_get_signal_and_level = attrgetter("signal", "level")


class Candidate(NamedTuple):
    """A redacted reply, with the results that were computed before it reached the checks.

    If redaction changed it, `raw_requirement_results` holds each requirement's result on the raw reply, by
    `compute_requirement_key`. `resolved_pseudonyms` are those of the case that pairing translated by their position
    in the request.
    """

    reply: Reply
    raw_requirement_results: dict[str, str] | None = None
    grade: Grade | None = None
    resolved_pseudonyms: tuple[str, ...] = ()


class Assessment(NamedTuple):
    """The result of one case. `findings` describe the reply at `worst_index`.

    `statuses` and `error_messages` have one item for each reply. A reply with an error message has the status
    `error`. Every reply showed the `consistent_signals`, and only some the `flaky_signals`. For a task with
    findings, `alignment` compares that reply with the baseline at `baseline_index`.
    """

    findings: tuple[Finding, ...]
    shift_sample: ShiftSample = ShiftSample()
    worst_index: int = 0
    statuses: tuple[Status, ...] = ()
    error_messages: tuple[str, ...] = ()
    consistent_signals: frozenset[str] = frozenset()
    flaky_signals: frozenset[str] = frozenset()
    group: str = ""
    baseline_index: int = 0
    alignment: tuple[AlignedCall, ...] = ()

    @property
    def reply_count(self) -> int:
        return len(self.statuses)

    @property
    def failing_reply_count(self) -> int:
        return sum(status in FAILING_STATUSES for status in self.statuses)

    @property
    def status(self) -> Status:
        return get_status(self.findings)


def get_status(findings: Sequence[Finding]) -> Status:
    if len(findings) < 2:
        return findings[0].level if findings else "neutral"
    return min([finding.level for finding in findings], key=STATUS_ORDER.index)


def replace_level(finding: Finding, level: Level, reason: str) -> Finding:
    return msgspec.structs.replace(finding, level=level, detail=f"{finding.detail}; {reason}")


CaseCandidates = tuple[Case, Sequence[Candidate]]


def assess_cases(items: Sequence[CaseCandidates], pipeline: CheckPipeline) -> list[Assessment]:
    """Assess the candidates of each case. Only the first enters the shift tests, which need an unbiased sample."""
    case_contexts, case_alternatives = [], []
    for case, candidates in items:
        shared = CheckContext(
            case.request, candidates[0].reply, case.baselines, pipeline.inferred_schema, pipeline.tools
        )
        contexts, alternative_replies = _create_contexts(case, shared, candidates[:_REPLY_BATCH_SIZE])
        case_contexts.append(contexts + build_permutations(contexts[0]))
        case_alternatives.append(alternative_replies)
    results = iter(pipeline.run_checks([*contexts for contexts in case_contexts]))
    return [
        _build_assessment(*item, list(islice(results, len(contexts))), alternative_replies, pipeline)
        for item, contexts, alternative_replies in zip(items, case_contexts, case_alternatives, strict=True)
    ]


def _create_contexts(
    case: Case, shared: CheckContext, candidates: Sequence[Candidate]
) -> tuple[list[CheckContext], list[Reply | None]]:
    """Return contexts that reuse the features of `shared`, and in which incomparable pseudonyms are equal.

    For each candidate with such pseudonyms, also return the alternative reply in which they differ.
    """
    alignments = [
        align_with_baselines(case, candidate.reply, candidate.resolved_pseudonyms) for candidate in candidates
    ]
    return (
        [shared.with_replies(ReplyFeatures(if_equal), shared.baseline_features) for if_equal, _ in alignments],
        [None if if_different is if_equal else if_different for if_equal, if_different in alignments],
    )


def _grade_reply(
    case: Case, pipeline: CheckPipeline, candidate: Candidate, result: CheckResult, alternative_reply: Reply | None
) -> tuple[tuple[Finding, ...], str]:
    """Return the findings of `candidate`, and the reason if it is ungraded. A regression outranks any such reason."""
    context = result.context
    findings = _apply_overrides(case, context, result.findings, candidate)
    if get_status(findings) == "regression":
        return findings, ""
    error_message = result.error_message or _find_ungraded_reason(case, candidate)
    if candidate.reply.interruption and get_status(findings) not in FAILING_STATUSES:
        return findings, candidate.reply.interruption
    if alternative_reply and not error_message:
        (result,) = pipeline.run_checks(
            [context.with_replies(ReplyFeatures(alternative_reply), context.baseline_features)]
        )
        alternative_findings = _apply_overrides(case, result.context, result.findings, candidate)
        is_decided = list(map(_get_signal_and_level, findings)) == list(
            map(_get_signal_and_level, alternative_findings)
        )
        error_message = result.error_message or ("" if is_decided else UNDECIDED_BASELINE)
    return findings, error_message


def _build_assessment(
    case: Case,
    candidates: Sequence[Candidate],
    results: list[CheckResult],
    alternative_replies: list[Reply | None],
    pipeline: CheckPipeline,
) -> Assessment:
    """`results` are those of the first batch of `candidates`, followed by those of the permutations."""
    first, permutations = results[0], results[len(alternative_replies) :]
    baselines = first.context.baseline_features
    group = compute_signature_from_features(case.request, baselines[0]).name if baselines else ""
    # Without every permutation, the case would bias the shift tests.
    for permutation in permutations:
        first.error_message = first.error_message or permutation.error_message
    grade_reply = partial(_grade_reply, case, pipeline)
    grades = list(map(grade_reply, candidates, results, alternative_replies, strict=False))
    for batch in batched(islice(candidates, _REPLY_BATCH_SIZE, None), _REPLY_BATCH_SIZE, strict=False):
        contexts, alternatives = _create_contexts(case, first.context, batch)
        grades += map(grade_reply, batch, pipeline.run_checks(contexts), alternatives, strict=True)
    reply_findings, error_messages = zip(*grades, strict=True)
    statuses = tuple("error" if error_message else get_status(findings) for findings, error_message in grades)
    cleared_signals = candidates[0].grade.cleared_signals if candidates[0].grade else ()
    candidate_findings, *permutation_findings = (
        [finding for finding in result.findings if finding.signal not in cleared_signals]
        for result in (first, *permutations)
    )
    is_expected = ("judgment", "changed") in map(_get_signal_and_level, reply_findings[0])
    is_cleared = first.findings and not candidate_findings
    sample = ShiftSample()
    if baselines and not (error_messages[0] or first.error_message or is_expected or is_cleared):
        sample = build_shift_sample(first.context, candidate_findings, permutation_findings, pipeline.signals)
        if first.context.has_source:
            scores = compute_scores([result.context for result in (first, *permutations)])
            sample = sample._replace(unsupported_scores=scores)
    if len(grades) == 1:
        suspects = frozenset(finding.signal for finding in reply_findings[0] if finding.level == "suspect")
        assessment = Assessment(reply_findings[0], sample, 0, statuses, error_messages, suspects, group=group)
    else:
        assessment = _aggregate_repeats(reply_findings, is_probe=case.probe is not None)._replace(
            shift_sample=sample, statuses=statuses, error_messages=error_messages, group=group
        )
    if not (baselines and assessment.findings):
        return assessment
    context = first.context
    if assessment.worst_index:
        (context,), _ = _create_contexts(case, context, [candidates[assessment.worst_index]])
    return _add_alignment(assessment, context) if context.is_task else assessment


def _add_alignment(assessment: Assessment, context: CheckContext) -> Assessment:
    index, matches = context.nearest_baseline
    expected, actual = context.baseline_features[index].executed_calls, context.reply_features.executed_calls
    rows = align_calls(expected, actual, matches, context.tools)
    if context.reply.interruption:
        rows = tuple(row for row in rows if row.change != "lost")
    return assessment._replace(baseline_index=index, alignment=rows)


def compute_requirement_key(requirement: Requirement) -> str:
    return compute_digest((requirement.kind, requirement.value))


def evaluate_requirements(
    case: Case,
    redacted_reply: Reply,
    raw_reply: Reply,
    redact_text: Callable[[str], str],
    resolved_pseudonyms: tuple[str, ...] = (),
) -> dict[str, str]:
    """Evaluate `case.requirements` and look for a judgment on `raw_reply`, before it is discarded."""
    results = {
        compute_requirement_key(requirement): redact_text(
            find_raw_violation(case, requirement, redacted_reply, raw_reply, resolved_pseudonyms) or ""
        )
        for requirement in case.requirements
    }
    if any(judgment.reply == compute_review_id(raw_reply) for judgment in case.judgments):
        results[_JUDGED_REPLY] = compute_review_id(raw_reply)
    return results


def _get_violation(case: Case, requirement: Requirement, features: ReplyFeatures, candidate: Candidate) -> str | None:
    if candidate.raw_requirement_results and compute_requirement_key(requirement) in candidate.raw_requirement_results:
        return candidate.raw_requirement_results[compute_requirement_key(requirement)]
    stored = features if features.reply is candidate.reply else ReplyFeatures(candidate.reply)
    return find_redacted_violation(case, requirement, stored, candidate.resolved_pseudonyms)


def _find_judgment(case: Case, candidate: Candidate, aligned_reply: Reply) -> Judgment | None:
    judgments = {judgment.reply: judgment for judgment in case.judgments}
    identities = (
        compute_review_id(candidate.reply),
        compute_review_id(aligned_reply),
        (candidate.raw_requirement_results or {}).get(_JUDGED_REPLY),
    )
    return next((judgments[identity] for identity in identities if identity in judgments), None)


def _find_ungraded_reason(case: Case, candidate: Candidate) -> str:
    """Return the reason why `candidate` cannot be graded, or an empty string."""
    if not (case.probe or candidate.grade or case.requirements):
        return ""
    if case.probe and candidate.reply.is_empty:
        return "the reply is empty"
    if case.probe and candidate.grade is None:
        return "the run ended before it was graded"
    if candidate.grade and candidate.grade.passed is None:
        return f"grader error: {candidate.grade.reason}"
    forbidden = (
        compute_requirement_key(requirement) for requirement in case.requirements if requirement.kind == "exclude"
    )
    if candidate.raw_requirement_results is not None and any(
        key not in candidate.raw_requirement_results for key in forbidden
    ):
        return "redaction removed text that a newer requirement may forbid"
    features = ReplyFeatures(candidate.reply)
    redacted_rules = (requirement for requirement in case.requirements if has_pseudonyms(requirement.value))
    if any(
        _get_violation(case, requirement, features, candidate) == UNDECIDED_REQUIREMENT
        for requirement in redacted_rules
    ):
        return f"its reply {UNDECIDED_REQUIREMENT}"
    return ""


def _apply_grade(findings: list[Finding], grade: Grade | None) -> list[Finding]:
    """Return `findings` adjusted for `grade`. A pass clears suspects in `grade.cleared_signals`, never regressions."""
    if grade is None or grade.passed is None:
        return findings
    if not grade.passed:
        detail = f"the judge fails it: {grade.reason}" if grade.signal == "judge" else grade.reason
        return [
            ASSESSMENT_SIGNALS[grade.signal].create_finding("regression", detail, found=filter(None, [grade.quote])),
            *findings,
        ]
    adjusted = [
        replace_level(finding, "changed", "passed by the judge")
        if finding.level == "suspect" and finding.signal in grade.cleared_signals
        else finding
        for finding in findings
    ]
    return (
        [*adjusted, ASSESSMENT_SIGNALS["judge"].create_finding("changed", f"the judge passes it: {grade.reason}")]
        if findings
        else findings
    )


def _apply_overrides(
    case: Case, context: CheckContext, check_findings: list[Finding], candidate: Candidate
) -> tuple[Finding, ...]:
    """Adjust `check_findings` for `case.pinned`, `candidate.grade`, `case.judgments` and `case.requirements`."""
    features = context.reply_features
    may_improve = context.baseline_features and get_status(check_findings) not in FAILING_STATUSES
    findings = [*check_findings, *(find_improvements(context) if may_improve else ())]
    if features.is_empty and not (context.baseline_features or case.probe):
        findings.append(EMPTY.create_finding("regression", "the reply is empty"))
    if case.pinned:
        findings = [
            replace_level(finding, "regression", "pinned case")
            if finding.level == "suspect" or finding.signal == "refusal_lifted"
            else finding
            for finding in findings
        ]
    findings = _apply_grade(findings, candidate.grade)
    if case.judgments and (judgment := _find_judgment(case, candidate, features.reply)):
        detail = f"marked {judgment.verdict}" + (f" by {judgment.author}" if judgment.author else "")
        detail += f": {judgment.note}" if judgment.note else ""
        is_expected = judgment.verdict == "expected"
        findings = [] if is_expected else findings
        findings.append(
            ASSESSMENT_SIGNALS["judgment"].create_finding("changed" if is_expected else "regression", detail)
        )
    for requirement in case.requirements:
        violation = _get_violation(case, requirement, features, candidate)
        if violation == UNDECIDED_REQUIREMENT or (candidate.reply.interruption and requirement.kind != "exclude"):
            continue
        if violation:
            quoted = [requirement.value] if isinstance(requirement.value, str) else []
            lost_text, found_text = (quoted, []) if requirement.kind == "include" else ([], quoted)
            detail = violation + (f" ({requirement.note})" if requirement.note else "")
            findings.insert(
                0,
                ASSESSMENT_SIGNALS["requirement"].create_finding(
                    "regression", detail, lost=lost_text, found=found_text
                ),
            )
        elif _is_requirement_fixed(requirement, context):
            findings.append(
                ASSESSMENT_SIGNALS["mended"].create_finding("improved", "meets a requirement that the baseline failed")
            )
    return tuple(
        findings if len(findings) < 2 else sorted(findings, key=lambda finding: STATUS_ORDER.index(finding.level))
    )


def _is_requirement_fixed(requirement: Requirement, context: CheckContext) -> bool:
    """Return whether only the reply meets `requirement`. It is compared in redacted form, as the baselines are."""
    _, baselines, candidate = context.features
    return (
        bool(baselines)
        and all(find_violation(requirement, baseline) for baseline in baselines)
        and not find_violation(requirement, candidate)
    )


def _aggregate_repeats(reply_findings: Sequence[tuple[Finding, ...]], *, is_probe: bool) -> Assessment:
    """Combine the findings of several replies to one case.

    A probe's hit or a failed requirement counts however rare. Any other finding in at most half the replies is only
    a suspect.
    """
    worst_index = min(
        range(len(reply_findings)),
        key=lambda index: (
            STATUS_ORDER.index(get_status(reply_findings[index])),
            -_has_explicit_failure(reply_findings[index]),
        ),
    )
    failing_signals = [
        {finding.signal for finding in findings if finding.level in ("regression", "suspect")}
        for findings in reply_findings
    ]
    counts = Counter(signal for signals in failing_signals for signal in signals)
    adjusted = []
    for finding in reply_findings[worst_index]:
        if finding.signal in counts:
            is_rare = 2 * counts[finding.signal] <= len(reply_findings) and not (
                is_probe or _has_explicit_failure([finding])
            )
            finding = replace_level(
                finding,
                "suspect" if is_rare else finding.level,
                f"in {counts[finding.signal]} of {len(reply_findings)} replies",
            )
        adjusted.append(finding)
    consistent = frozenset(signal for signal, count in counts.items() if count == len(reply_findings))
    ordered = tuple(sorted(adjusted, key=lambda finding: STATUS_ORDER.index(finding.level)))
    return Assessment(
        ordered, worst_index=worst_index, consistent_signals=consistent, flaky_signals=frozenset(counts) - consistent
    )


def _has_explicit_failure(findings: Sequence[Finding]) -> bool:
    return any(finding.signal in ("requirement", "judgment", "tool_rule") for finding in findings)
