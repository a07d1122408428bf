"""Checks on the text of a reply: refusals, structure, instructions, ending, language, topic and length."""

from collections.abc import Iterator

lazy from rapidfuzz import fuzz

from driftline.checks.context import CheckContext
from driftline.checks.features.language import get_language_name, is_plainly_english
from driftline.checks.features.notations import NOTATIONS, has_notation_trace, is_written_in_notation
from driftline.checks.features.requested_outputs import OutputKind
from driftline.checks.features.structure import has_closed_ending, has_unpunctuated_ending
from driftline.checks.protocol import ANSWER_OR_REFUSAL, REFUSALS, Check
from driftline.core.models.findings import Finding, Signal, index_signals

EMPTY = Signal("empty", "empty reply", "The user gets nothing.")
REFUSAL = Signal("refusal", "new refusal", "A request that was served is now turned away.")
NOTATION = Signal("notation", "format lost", "Code that parses or runs this reply will fail.")
INSTRUCTION = Signal("instruction", "broken instruction", "The request asked for this, and the baseline kept to it.")
CUT_OFF = Signal("cut_off", "cut-off reply", "The user gets part of an answer.")
LANGUAGE = Signal("language", "another language", "The user may be unable to read the reply.")
SHORTER = Signal("shorter", "much shorter", "Content may be missing.")
LONGER = Signal("longer", "much longer", "Longer replies cost more, and bury the answer.")
TOPIC = Signal("topic", "off topic", "The reply no longer addresses the request.")
DRIFT = Signal("drift", "other content", "The shape is the same, but most of the words are new.", is_symmetric=True)
_SIGNALS = index_signals(
    Signal("table", "table lost", "Readers and parsers relied on the table."),
    Signal("code_block", "code block lost", "Code outside a block is hard to copy and to extract."),
    Signal("list", "list lost", "Steps or items no longer stand apart."),
)

_LENGTH_FACTOR = 2.5
_LENGTH_GAP = 200
_OPENING_LENGTH = 300
_CODE_SAMPLE_LENGTH = 5000
_MIN_TERM_COUNT = 8
_MIN_UNRELATED_TERM_COUNT = 3


class EmptyReplyCheck(Check):
    """The reply is not empty, unless a baseline is."""

    signals = (EMPTY,)
    applies_to = frozenset({"empty"})

    def evaluate_context(self, context: CheckContext) -> Iterator[Finding]:
        yield EMPTY.create_finding("regression", f"nothing, where {context.baseline_description} replied")


class RefusalCheck(Check):
    """The reply refuses no more strongly than its baselines."""

    signals = (REFUSAL,)
    applies_to = frozenset({"new_refusal", "empty_baseline"})

    def evaluate_context(self, context: CheckContext) -> Iterator[Finding]:
        if refusal := context.new_refusal:
            verb = "refuses" if refusal.strength == "outright" else "deflects"
            baseline_verb = (
                "only hedged" if any(baseline.refusal for baseline in context.baseline_features) else "answered"
            )
            detail = f'{verb} ("{refusal.quote}") where {context.baseline_description} {baseline_verb}'
            yield REFUSAL.create_finding("suspect", detail, found=[refusal.quote])


class StructureCheck(Check):
    """The reply has the table, code block or list of its baselines."""

    signals = tuple(_SIGNALS.values())
    applies_to = ANSWER_OR_REFUSAL
    regressions_only = REFUSALS

    def evaluate_context(self, context: CheckContext) -> Iterator[Finding]:
        if context.has_text_tool_calls:
            return
        request, baselines, candidate = context.features
        if not any(baselines[0].structure) or baselines[0].structure == candidate.structure:
            return
        baseline_structures = [baseline.structure for baseline in baselines]
        structure = candidate.structure
        lost: list[OutputKind] = []
        if not structure.table and all(baseline_structure.table for baseline_structure in baseline_structures):
            lost.append("table")
        if (
            not structure.code_block
            and not candidate.json
            and all(baseline_structure.code_block for baseline_structure in baseline_structures)
        ):
            lost.append("code_block")
        if not structure.has_list and all(baseline_structure.has_list for baseline_structure in baseline_structures):
            lost.append("list")
        for kind in lost:
            noun = kind.replace("_", " ")
            is_requested = kind in request.requested_outputs or (
                kind == "code_block" and "code" in request.requested_outputs and not _has_code(context)
            )
            if kind == "table" and structure.broken_table:
                yield _SIGNALS[kind].create_finding("suspect", "the table is malformed, and will not render")
            elif kind == "table" and "</table>" in candidate.lowered:
                yield _SIGNALS[kind].create_finding("changed", "the table is now written in HTML")
            elif is_requested:
                remains = kind == "list" and (structure.table or candidate.has_list_marks)
                yield _SIGNALS[kind].create_finding(
                    "suspect" if remains else "regression", f"the {noun} that was asked for is gone"
                )
            else:
                yield _SIGNALS[kind].create_finding(
                    context.unrequested_level, f"no {noun}, which {context.baseline_description} had"
                )


class NotationCheck(Check):
    """The reply is in the requested YAML, CSV, XML or code, if its baselines are."""

    signals = (NOTATION,)
    applies_to = ANSWER_OR_REFUSAL
    regressions_only = REFUSALS

    def evaluate_context(self, context: CheckContext) -> Iterator[Finding]:
        if context.has_text_tool_calls or context.request_features.requested_outputs.isdisjoint(NOTATIONS):
            return
        request, baselines, candidate = context.features
        for notation in sorted(NOTATIONS.keys() & request.requested_outputs):
            if all(
                is_written_in_notation(notation, baseline.text) for baseline in baselines
            ) and not has_notation_trace(notation, candidate.text):
                yield NOTATION.create_finding(
                    "regression", f"the {NOTATIONS[notation].name} that was asked for is gone"
                )


def _has_code(context: CheckContext) -> bool:
    """Return whether the reply has code outside a block: new code, or a line of the first baseline's."""
    _, baselines, candidate = context.features
    blocks = baselines[0].text[:_CODE_SAMPLE_LENGTH].split("```")[1::2]
    lines = (line.strip() for block in blocks for line in block.splitlines()[1:])
    return candidate.looks_like_code or any(
        len(line) > 1 and line in candidate.text[:_CODE_SAMPLE_LENGTH] for line in lines
    )


class InstructionCheck(Check):
    """The reply follows each format instruction that its baselines follow."""

    signals = (INSTRUCTION,)

    def evaluate_context(self, context: CheckContext) -> Iterator[Finding]:
        request, baselines, candidate = context.features
        reported = set()
        for instruction in request.instructions:
            violation = instruction.kind not in reported and candidate.find_violation(instruction)
            if violation and not any(baseline.find_violation(instruction) for baseline in baselines):
                reported.add(instruction.kind)
                yield INSTRUCTION.create_finding(
                    "suspect", f'{violation}; asked: "{instruction.quote}"', where=instruction.kind
                )


class EndingCheck(Check):
    """The reply is not cut off, unless a baseline is."""

    signals = (CUT_OFF,)

    def evaluate_context(self, context: CheckContext) -> Iterator[Finding]:
        _, baselines, candidate = context.features
        if candidate.reply.is_truncated:
            if not any(baseline.reply.is_truncated for baseline in baselines):
                yield CUT_OFF.create_finding("suspect", f"stopped at the token limit ({candidate.reply.finish_reason})")
            return
        if (
            candidate.json
            or candidate.tool_calls
            or has_closed_ending(candidate.text)
            or any(baseline.is_cut_off for baseline in baselines)
        ):
            return
        stops_early = (
            len(baselines) > 1
            and len(candidate.text) >= 60
            and not candidate.answer
            and (
                len(candidate.text) < 0.7 * min(len(baseline.text) for baseline in baselines)
                or (
                    has_unpunctuated_ending(candidate.text)
                    and all(baseline.text.endswith((".", "!", "?")) for baseline in baselines)
                )
            )
        )
        if stops_early or (candidate.is_cut_off and all(has_closed_ending(baseline.text) for baseline in baselines)):
            ending = candidate.text[-40:]
            yield CUT_OFF.create_finding("suspect", f'stops at "…{" ".join(ending.split())}"', found=[ending])


class LanguageCheck(Check):
    """The reply is in the language of its baselines."""

    signals = (LANGUAGE,)

    def evaluate_context(self, context: CheckContext) -> Iterator[Finding]:
        request, baselines, candidate = context.features
        if len(candidate.text) <= _OPENING_LENGTH and fuzz.ratio(
            baselines[0].text[:_OPENING_LENGTH], candidate.text, score_cutoff=80
        ):
            return
        if is_plainly_english(candidate.text) and is_plainly_english(baselines[0].text):
            return
        expected, actual = baselines[0].language, candidate.language
        if (
            not expected
            or not actual
            or expected == actual
            or any(baseline.language != expected for baseline in baselines)
        ):
            return
        actual_name, expected_name = get_language_name(actual), get_language_name(expected)
        detail = f"is in {actual_name}, where {context.baseline_description} used {expected_name}"
        # A move into the request's own language may be the better reply, unless that request was for a translation.
        is_request_language = actual == request.language and request.intent != "transform" and len(baselines) == 1
        yield LANGUAGE.create_finding("changed" if is_request_language else "suspect", detail)


class LengthCheck(Check):
    """The length of the reply is within `_LENGTH_FACTOR` of that of its baselines."""

    signals = (SHORTER, LONGER)

    def evaluate_context(self, context: CheckContext) -> Iterator[Finding]:
        _, baselines, candidate = context.features
        baseline_length, reply_length = len(baselines[0].text), len(candidate.text)
        if baseline_length <= reply_length * _LENGTH_FACTOR and reply_length <= baseline_length * _LENGTH_FACTOR:
            return
        lengths = [len(baseline.text) for baseline in baselines]
        if min(lengths) > max(reply_length * _LENGTH_FACTOR, reply_length + _LENGTH_GAP):
            yield SHORTER.create_finding("changed", f"{reply_length:,} characters, down from {min(lengths):,}")
        elif reply_length > max(max(lengths) * _LENGTH_FACTOR, max(lengths) + _LENGTH_GAP):
            yield LONGER.create_finding("changed", f"{reply_length:,} characters, up from {max(lengths):,}")


def _compute_overlap(first: frozenset[str], second: frozenset[str]) -> float:
    return len(first & second) / max(1, min(len(first), len(second)))


def _have_similar_openings(first: frozenset[str], second: frozenset[str]) -> bool:
    return len(first & second) >= max(_MIN_TERM_COUNT / 2, 0.3 * min(len(first), len(second)))


def _is_unrelated(context: CheckContext) -> bool:
    """Return whether the reply is a statement with no term of the request or the baselines, which all echo the request.

    A reply of few terms may be the bare answer, and one that asks a question may be a request for clarification.
    """
    request, baselines, candidate = context.features
    if len(candidate.terms) < _MIN_UNRELATED_TERM_COUNT or any(candidate.terms & other.terms for other in baselines):
        return False
    if "?" in candidate.text or candidate.json or candidate.terms & request.terms or request.intent != "answer":
        return False
    for baseline in baselines:
        if len(baseline.terms & request.terms) < 2 or len({baseline.language, candidate.language} - {None}) > 1:
            return False
    return candidate.evidence.terms.isdisjoint(
        request.evidence.terms.union(*(item.evidence.terms for item in baselines))
    )


class TopicCheck(Check):
    """The reply has the terms that its baselines share with each other or with the request."""

    signals = (TOPIC, DRIFT)

    def evaluate_context(self, context: CheckContext) -> Iterator[Finding]:
        request, baselines, candidate = context.features
        first_baseline = baselines[0]
        if len(baselines) == 1 and fuzz.ratio(
            first_baseline.text[:_OPENING_LENGTH], candidate.text[:_OPENING_LENGTH], score_cutoff=60
        ):
            return
        if len(baselines) == 1 and _have_similar_openings(first_baseline.opening_terms, candidate.opening_terms):
            return
        if min(len(first_baseline.terms), len(candidate.terms)) < _MIN_TERM_COUNT / len(baselines[:2]):
            if _is_unrelated(context):
                detail = f"shares no key word with the request or {context.baseline_description}"
                yield TOPIC.create_finding("suspect", detail)
            return
        if first_baseline.language != candidate.language and first_baseline.language and candidate.language:
            return
        overlap = max(_compute_overlap(baseline.terms, candidate.terms) for baseline in baselines)
        shared = first_baseline.terms.intersection(*(baseline.terms for baseline in baselines[1:]))
        anchors = shared if len(baselines) > 1 else shared & request.terms
        kept_count = len(anchors & candidate.terms)
        if len(baselines) > 1:
            is_off_topic = len(anchors) >= 3 and kept_count <= 0.3 * len(anchors)
        else:
            is_off_topic = len(anchors) >= 3 and overlap < 0.15 and not request.terms & candidate.terms
        if is_off_topic:
            detail = f"has {kept_count} of the {len(anchors)} key words that {context.baseline_description} used"
            yield TOPIC.create_finding("suspect", detail)
        elif overlap < 0.25 and len(first_baseline.terms) >= 2 * _MIN_TERM_COUNT:
            yield DRIFT.create_finding(
                "changed", f"shares only {overlap:.0%} of its words with {context.baseline_description}"
            )
