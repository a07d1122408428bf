"""Build the result of each case, and the gate report of a run."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import batched
from typing import Any, Literal

from msgspec.structs import replace

from driftline.checks.assessment import (
    MIN_CONFIRMATION_COUNT,
    Assessment,
    CaseCandidates,
    assess_cases,
    get_status,
    replace_level,
)
from driftline.checks.pipeline import CheckPipeline
from driftline.checks.review_id import compute_review_id
from driftline.checks.shifts import find_shifts
from driftline.core.config.settings import GateSettings
from driftline.core.execution.parallel import JsonBatch, batch_by_weight, map_batches
from driftline.core.models.findings import CHECKS_VERSION, STATUS_ORDER, Signal
from driftline.core.models.gate_report import CaseResult, GateReport
from driftline.core.models.messages import Message, Reply, Request, Step
from driftline.core.models.proportion import Proportion
from driftline.core.models.suite import Case, Suite
from driftline.core.text.formatting import truncate_text

_MAX_TURN_COUNT = 4
_MIN_STEP_LENGTH = 100
# The features of this many cases fit in the CPU cache.
_CASE_BATCH_SIZE = 128
_BATCH_WEIGHT = 400_000
_STEP_WEIGHT = 50


def _assess_batch(pipeline: CheckPipeline, batch: JsonBatch[CaseCandidates]) -> JsonBatch[tuple[str, Assessment]]:
    assessments = (
        assessment
        for items in batched(batch.items, _CASE_BATCH_SIZE, strict=False)
        for assessment in assess_cases(items, pipeline)
    )
    by_case_id = [(case.id, assessment) for (case, _), assessment in zip(batch.items, assessments, strict=True)]
    return JsonBatch(by_case_id, list[tuple[str, Assessment]])


def _estimate_weight(item: CaseCandidates) -> int:
    case, candidates = item
    return 150 + sum(
        len(reply.text) + _STEP_WEIGHT * len(reply.steps)
        for reply in (*case.baselines, *[candidate.reply for candidate in candidates])
    )


def assess_in_parallel(items: Iterable[CaseCandidates], pipeline: CheckPipeline) -> Iterator[tuple[str, Assessment]]:
    batches = (
        JsonBatch(batch, list[CaseCandidates]) for batch in batch_by_weight(items, _estimate_weight, _BATCH_WEIGHT)
    )
    for batch in map_batches(partial(_assess_batch, pipeline), batches):
        yield from batch.items


def compute_confirmation_counts(assessments: Iterable[Assessment]) -> Mapping[str, int]:
    """Return how many replies confirm a suspect, by signal. Each case in which the signal was flaky adds 2."""
    flaky_counts = Counter(signal for assessment in assessments for signal in assessment.flaky_signals)
    return {signal: MIN_CONFIRMATION_COUNT + 2 * case_count for signal, case_count in flaky_counts.items()}


def build_case_result(
    case: Case,
    assessment: Assessment,
    reply: Reply | None,
    confirmation_counts: Mapping[str, int],
    error_message: str = "",
) -> CaseResult:
    findings = tuple(
        replace_level(finding, "regression", "so confirmed")
        if finding.level == "suspect"
        and finding.signal in assessment.consistent_signals
        and assessment.reply_count >= confirmation_counts.get(finding.signal, MIN_CONFIRMATION_COUNT)
        else finding
        for finding in assessment.findings
    )
    error_message = (
        ""
        if get_status(findings) == "regression"
        else next(filter(None, (error_message, *assessment.error_messages)), "")
    )
    return CaseResult(
        id=case.id,
        source_line=case.source_line,
        status="error" if error_message else get_status(findings),
        problem=error_message,
        prompt=truncate_text(case.request.prompt, 200),
        findings=findings,
        owner=case.owner,
        pinned=case.pinned,
        failing_replies=Proportion(assessment.failing_reply_count, assessment.reply_count)
        if assessment.reply_count > 1
        else None,
        unstable=0 < assessment.failing_reply_count < assessment.reply_count,
        baseline=case.baselines[assessment.baseline_index] if findings and case.baselines else None,
        reply=reply if findings else None,
        reply_id=compute_review_id(reply) if reply and findings else "",
        request=case.request if findings else None,
        group=assessment.group,
        probe=case.probe,
        retry=case.is_retry,
        alignment=assessment.alignment,
    )


def _truncate_middle(text: str, max_length: int) -> str:
    if len(text) <= max_length + 50:
        return text
    return text[: max_length * 3 // 4] + f"\n[… {len(text) - max_length:,} characters …]\n" + text[-max_length // 4 :]


def _truncate_turns(turns: tuple[Message, ...], max_length: int) -> tuple[Message, ...]:
    return turns and tuple(
        replace(turn, content=_truncate_middle(turn.content, max_length)) for turn in turns[-_MAX_TURN_COUNT:]
    )


def _truncate_reply(reply: Reply | None, max_length: int) -> Reply | None:
    if reply is None or not (reply.steps or reply.results or reply.context or len(reply.text) > max_length):
        return reply
    steps = tuple(_truncate_step(step, max_length // len(reply.steps)) for step in reply.steps)
    results = _truncate_step(Step(Reply(), reply.results), max_length).messages
    context = (_truncate_middle("\n\n".join(reply.context), max_length),) if reply.context else ()
    return replace(reply, text=_truncate_middle(reply.text, max_length), steps=steps, results=results, context=context)


def _truncate_step(step: Step, max_length: int) -> Step:
    max_length = max(max_length, _MIN_STEP_LENGTH)
    if len(step.reply.text) + sum([len(message.content) for message in step.messages]) <= max_length:
        return step
    messages = (replace(message, content=_truncate_middle(message.content, max_length)) for message in step.messages)
    return Step(replace(step.reply, text=_truncate_middle(step.reply.text, max_length)), tuple(messages))


def truncate_result(result: CaseResult, max_length: int) -> CaseResult:
    """Omit the middle of the texts in `result` that exceed `max_length`, to bound the size of a report."""
    if (request := result.request) is None:
        return result
    prompt, system = _truncate_middle(request.prompt, max_length), _truncate_middle(request.system, max_length // 4)
    history, steps = _truncate_turns(request.history, max_length // 4), _truncate_turns(request.steps, max_length // 4)
    truncated = Request(prompt, system, history, steps, request.attachments)
    return replace(
        result,
        request=truncated,
        baseline=_truncate_reply(result.baseline, max_length),
        reply=_truncate_reply(result.reply, max_length),
    )


def build_ungraded_result(case: Case, status: Literal["missing", "error"], error_message: str) -> CaseResult:
    case_fields: dict[str, Any] = {
        "owner": case.owner,
        "pinned": case.pinned,
        "probe": case.probe,
        "retry": case.is_retry,
    }
    return CaseResult(
        case.id, case.source_line, status, truncate_text(case.request.prompt, 200), problem=error_message, **case_fields
    )


def build_gate_report(
    suite: Suite,
    results: Sequence[CaseResult],
    assessments: Mapping[str, Assessment],
    settings: GateSettings,
    signals: Mapping[str, Signal],
) -> GateReport:
    samples = {case_id: assessment.shift_sample for case_id, assessment in assessments.items()}
    shifts = find_shifts(samples, settings.answer_change_rate, signals)
    counts = Counter(result.status for result in results)
    is_new = any(result.status == "regression" and not result.known for result in results)
    occurrences: dict[str, int] = dict(counts.items(), shift=len(shifts), new=is_new)
    blocked_by = tuple(blocker for blocker in settings.blockers if occurrences.get(blocker))
    is_complete = bool(results) and not counts["missing"] and not counts["error"]
    return GateReport(
        gate="fail" if blocked_by else "pass" if is_complete else "incomplete",
        blocked_by=blocked_by,
        fail_on=settings.blockers,
        statuses={status: counts[status] for status in STATUS_ORDER},
        methodology=suite.methodology,
        checks_version=CHECKS_VERSION,
        shifts=shifts,
        cases=tuple(results),
        grounding_abstained=sum(sample.unsupported_scores is None for sample in samples.values()),
    )
