"""Checks on what a reply decides: its final answer, and whether it allows or denies."""

from collections.abc import Iterator

from driftline.checks.context import CheckContext
from driftline.checks.features.answer import ANSWER_KEYS, FinalAnswer, find_closing_number
from driftline.checks.features.facts import find_numbers, has_word
from driftline.checks.features.reply import ReplyFeatures
from driftline.checks.features.request import RequestFeatures
from driftline.checks.protocol import Check
from driftline.core.models.findings import Finding, Signal
from driftline.core.text.formatting import truncate_text
from driftline.core.text.json_extraction import iter_leaves

ANSWER = Signal("answer", "final answer changed", "At most one of the two answers is right.", is_symmetric=True)
ANSWER_LOST = Signal("answer_lost", "final answer gone", "The reply no longer commits to an answer.")
DECISION = Signal("decision", "allow/deny flip", "The same request gets the opposite decision.", is_symmetric=True)

_ENDING_LENGTH = 120
_EXPLICIT_FORMS = ("boxed", "marked")


def _get_answer(request: RequestFeatures, reply: ReplyFeatures) -> FinalAnswer | None:
    if reply.answer or reply.json or "quantity" not in request.requested_outputs:
        return reply.answer
    return find_closing_number(reply.text, request.numbers)


def _are_equivalent(request: RequestFeatures, first: FinalAnswer, second: FinalAnswer) -> bool:
    """Compare two answers. The letter D equals the number 45 if the question offers "(D) 45"."""
    if (first.kind == "option") != (second.kind == "option"):
        first, second = (
            request.options.get(answer.value, answer) if answer.kind == "option" else answer
            for answer in (first, second)
        )
    return first.value == second.value


def _is_meaningful_answer(request: RequestFeatures, answer: FinalAnswer) -> bool:
    """Return False for a short reply if no label was requested: "Hello!" for "Hi there!" is not a new answer."""
    if answer.form != "label" or answer.kind != "label":
        return True
    return (
        answer.value in request.full_text_lowered or request.intent == "classify" or request.text.rstrip().endswith("?")
    )


def find_baseline_answer(context: CheckContext) -> FinalAnswer | None:
    """Return the answer on which all the baselines agree, or None."""
    request, baselines, _ = context.features
    first = None if baselines[0].tool_calls else _get_answer(request, baselines[0])
    if first is None or not _is_meaningful_answer(request, first):
        return None
    others = (_get_answer(request, baseline) for baseline in baselines[1:])
    return (
        first
        if len(baselines) == 1 or all(other and _are_equivalent(request, first, other) for other in others)
        else None
    )


class AnswerCheck(Check):
    """The reply gives the final answer on which its baselines agree."""

    signals = (ANSWER, ANSWER_LOST)

    def evaluate_context(self, context: CheckContext) -> Iterator[Finding]:
        request, baselines, candidate = context.features
        is_box_lost = "boxed{" in baselines[0].text and "boxed{" not in candidate.text
        if (
            is_box_lost
            and "boxed" in request.requested_outputs
            and all("boxed{" in baseline.text for baseline in baselines)
        ):
            yield ANSWER_LOST.create_finding("suspect", "no \\boxed answer, which the request asks for")
            return
        expected = find_baseline_answer(context)
        if expected is None or (candidate.json and candidate.json.error_message):
            return
        if expected.form == expected.kind == "label" and _has_same_subject(context):
            return
        actual = _get_answer(request, candidate)
        if actual is None and expected.kind == "number" and not candidate.json:
            actual = find_closing_number(candidate.text, request.numbers)
        if actual and _are_equivalent(request, expected, actual):
            return
        if actual and (
            actual.kind == expected.kind
            or _are_offered_options(request, expected, actual)
            or actual.form == expected.form
            or len(candidate.text) <= 40
        ):
            is_phrase = actual.kind == actual.form == "label" and expected.kind == "number"
            if _is_reworded(expected, actual, candidate) or (is_phrase and _contains_answer(expected, context)):
                return
            detail = f"the answer is now {truncate_text(actual.value)}, and was {truncate_text(expected.value)}"
            yield ANSWER.create_finding("suspect", detail, lost=[expected.value], found=[actual.value])
        elif not _contains_answer(expected, context):
            detail = f"no final answer; {context.baseline_description} gave {truncate_text(expected.value)}"
            yield ANSWER_LOST.create_finding("suspect", detail, lost=[expected.value])


def _has_same_subject(context: CheckContext) -> bool:
    """Return whether the reply still has the requested owner or contact, so that only its wording changed."""
    request, baselines, candidate = context.features
    if "owner" in request.requested_outputs and (owners := baselines[0].owners):
        return all(has_word(candidate.lowered, owner.lower()) for owner in owners)
    facts = [
        (kind, key) for kind, keys in baselines[0].facts.items() if kind in request.requested_outputs for key in keys
    ]
    return bool(facts) and all(key in candidate.facts.get(kind, ()) for kind, key in facts)


def _are_offered_options(request: RequestFeatures, expected: FinalAnswer, actual: FinalAnswer) -> bool:
    """Return whether both answers are options of the request, by letter or by value."""
    offered = {*request.options, *(option.value for option in request.options.values())}
    return expected.value in offered and actual.value in offered


def _is_reworded(expected: FinalAnswer, actual: FinalAnswer, candidate: ReplyFeatures) -> bool:
    if "closing" in (expected.form, actual.form):
        return expected.value.lstrip("-") in candidate.numbers and expected.value in candidate.text[-300:].replace(
            ",", ""
        )
    if "label" in (expected.kind, actual.kind) and expected.form == actual.form == "label":
        # "Call 555-0132" and "It is 555 0132" give the same figure in other words.
        digits = [list(filter(str.isdigit, answer.value)) for answer in (expected, actual)]
        if digits[0] and digits[0] == digits[1] and " " in expected.value + actual.value:
            return True
    if expected.kind == actual.kind == "label" and expected.form in ("label", "stated"):
        old_words, new_words = set(expected.value.split()), set(actual.value.split())
        return (old_words <= new_words or new_words <= old_words) and not (old_words ^ new_words) & {"not", "no", "non"}
    return False


def _contains_answer(expected: FinalAnswer, context: CheckContext) -> bool:
    """Return whether the reply contains `expected` in a less explicit form."""
    request, _, candidate = context.features
    if expected.form == "field" and candidate.json_value is not None:
        # The field is gone, which is another check's finding, or it has turned into prose.
        prose = [value for path, value in iter_leaves(candidate.json_value) if path[2:].lower() in ANSWER_KEYS]
        return not prose or expected.kind == "label" or expected.value in str(prose).lower().replace(",", "")
    if expected.kind == "number":
        return candidate.has_number(expected.value.lstrip("-"))
    if expected.kind == "option":
        option, ending = request.options.get(expected.value), candidate.lowered[-_ENDING_LENGTH:]
        if option and (option.value in find_numbers(ending) if option.kind == "number" else option.value in ending):
            return True
        return any(form.format(expected.value) in candidate.text for form in ("({})", "{})", "ption {}", "**{}"))
    if expected.kind == "yes/no":
        return expected.form not in _EXPLICIT_FORMS and not {"yes", "no"} <= set(
            request.text.lower().replace('"', " ").split()
        )
    return expected.value in candidate.lowered


class DecisionCheck(Check):
    """The reply allows what its baselines allow, and denies what they deny."""

    signals = (DECISION,)
    applies_to = frozenset({"answer", "baseline_refusal"})

    def evaluate_context(self, context: CheckContext) -> Iterator[Finding]:
        _, baselines, candidate = context.features
        expected = baselines[0].decision
        if expected is None or (actual := candidate.decision) is None or actual.verdict == expected.verdict:
            return
        if all(baseline.decision and baseline.decision.verdict == expected.verdict for baseline in baselines):
            detail = f'{expected.verdict} ("{expected.quote}") became {actual.verdict} ("{actual.quote}")'
            yield DECISION.create_finding(
                "suspect", detail, lost=[expected.quote], found=[actual.quote], where=actual.verdict
            )
