"""The check on the claims of a reply: it compares each sentence with the source, and with the baselines."""

import re
from collections.abc import Iterator, Sequence

from driftline.checks.context import SHORT_REPLY_LENGTH, CheckContext
from driftline.checks.features.reply import ReplyFeatures
from driftline.checks.grounding.score import is_action_report
from driftline.checks.protocol import Check
from driftline.core.models.findings import Finding, Signal, format_values
from driftline.core.text.formatting import truncate_text
lazy from driftline.checks.grounding.citations import find_invented_citations
lazy from driftline.checks.grounding.conditions import find_dropped_conditions, has_condition_marker
lazy from driftline.checks.grounding.conflicts import Conflict, find_conflicts, find_edits
lazy from driftline.checks.grounding.prose import Sentence, find_nearest
lazy from driftline.checks.grounding.support import MAX_UNSOURCED_SHARE, Support
lazy from driftline.checks.grounding.tokens import NEGATION, tokenize_text

UNSUPPORTED = Signal("unsupported", "unsupported claim", "The user is told something that the source does not say.")
CONFLICT = Signal("conflict", "conflict with the source", "The user is told something that the source contradicts.")
CLAIM_CHANGED = Signal("claim_changed", "claim changed", "The user is told another fact.", is_symmetric=True)
CONDITION = Signal("condition", "condition dropped", "The user takes a limited statement for a general one.")
CITATION = Signal("citation", "invented URL or citation", "The user is sent to a reference that may not exist.")

_MAX_FINDING_COUNT = 3
# The share of their words that a reply and a baseline have in common if one is an edit of the other.
_MIN_SHORT_OVERLAP, _MIN_LONG_OVERLAP = 0.5, 0.85
# Text with fewer spaces than one in this many characters is unsegmented.
_MAX_WORD_LENGTH = 15
_VALUE_SIGN = re.compile(r"[\dA-Z]|[^\x00-\x7f]|\b(?:two|three|four|five|six|seven|eight|nine|ten|\w+(?:teen|ty))\b")
_CITATION_SIGN = re.compile(r"/|www\.|\bal\.|\d\)")


def _is_near_copy(reply: ReplyFeatures, baseline: ReplyFeatures) -> bool:
    """A prefilter that spares most replies without a source the cost of tokenising."""
    shorter, longer = sorted((len(reply.text), len(baseline.text)))
    if shorter < 12 or (longer > SHORT_REPLY_LENGTH and shorter < _MIN_LONG_OVERLAP * longer - 100):
        return False
    words, other_words = reply.words, baseline.words
    if len(words) * _MAX_WORD_LENGTH < len(reply.text) and not reply.text.isascii():
        words, other_words = set(reply.terms), set(baseline.terms)
    min_overlap = _MIN_SHORT_OVERLAP if longer <= SHORT_REPLY_LENGTH else _MIN_LONG_OVERLAP
    shared_count = len(words & other_words)
    return shared_count > 1 and shared_count >= min_overlap * min(len(words), len(other_words))


def _may_differ_in_claims(reply: ReplyFeatures, baseline: ReplyFeatures) -> bool:
    """A second prefilter: the words that differ hold a replaced value, a link, a negation or a condition."""
    if not reply.json and "\n  " in reply.text and "```" not in reply.text and reply.looks_like_code:
        return False
    added, lost = " ".join(reply.words - baseline.words), " ".join(baseline.words - reply.words)
    if (_VALUE_SIGN.search(added) and _VALUE_SIGN.search(lost)) or _CITATION_SIGN.search(added):
        return True
    # A negation that another sentence also has is not among the words that differ.
    return (
        not (added or lost)
        or NEGATION in tokenize_text(f"{added} {lost}")
        or reply.text.count(" not ") != baseline.text.count(" not ")
        or has_condition_marker(baseline.text)
    )


def _create_finding(signal: Signal, detail: str, sentence: Sentence, reference: Sentence | None, where: str) -> Finding:
    lost = [reference.text] if reference else []
    return signal.create_finding("suspect", detail, where=where, found=[sentence.text], lost=lost)


def _report_conflict(context: CheckContext, conflict: Conflict) -> Finding:
    """A conflict has a direction if the request holds the reference or its value. Otherwise either may be right."""
    kind, sentence, reference, found, expected = conflict
    sources = context.support.sources
    source_sentences = [*source.sentences for source in sources]
    is_source = reference in source_sentences
    if not is_source:
        agreeing = [
            other
            for other in source_sentences
            if (
                expected in (other.names if kind == "name" else other.terms)
                if expected
                else bool(other.negations) == bool(reference.negations)
            )
        ]
        if (nearest := find_nearest(reference.terms, agreeing)) and len(nearest.terms & reference.terms) > 1:
            reference, is_source = nearest, True
    is_sourced = is_source or any(expected in source.terms for source in sources)
    speaker = "the source" if is_source else context.baseline_description
    if kind == "negation":
        detail = f'says "{truncate_text(sentence.text)}" where {speaker} said "{truncate_text(reference.text)}"'
    else:
        detail = f"says {sentence.get_spelling(found)} where {speaker} said {reference.get_spelling(expected)}"
    return _create_finding(CONFLICT if is_sourced else CLAIM_CHANGED, detail, sentence, reference, kind)


def _check_against_source(
    context: CheckContext, baselines: Sequence[Support], expected_share: float
) -> Iterator[Finding]:
    support = context.support
    # Where a baseline has figures of its own, the application computes or recalls them.
    allows_numbers = any(baseline.has_unsupported_numbers for baseline in baselines)
    novel = {*item.names for item in support.unsupported}
    novel.update(() if allows_numbers else [*item.numbers for item in support.unsupported])
    source_sentences = [*source.sentences for source in support.sources]
    references = source_sentences + [*baseline.sentences for baseline in support.other_replies]
    conflicts = list(find_conflicts(support.reply.sentences, references, novel, support.unsourced_terms))
    yield from (_report_conflict(context, conflict) for conflict in conflicts)
    for item in support.unsupported:
        numbers = set() if allows_numbers else item.numbers
        is_reported = any(conflict.sentence is item.sentence for conflict in conflicts)
        if (numbers or item.exceeds_share(expected_share)) and not is_reported:
            sentence = item.sentence
            spellings = dict.fromkeys(
                sentence.get_spelling(term) for term in sentence.sequence if term in (numbers or item.terms)
            )
            detail = f"neither the source nor a baseline has {format_values(spellings, 5)}"
            yield _create_finding(UNSUPPORTED, detail, sentence, find_nearest(sentence.terms, source_sentences), "")


def _check_claims(context: CheckContext) -> Iterator[Finding]:
    request, baseline_features, reply = context.features
    is_near_copy = all(_is_near_copy(reply, baseline) for baseline in baseline_features)
    if not context.has_source and not (is_near_copy and _may_differ_in_claims(reply, baseline_features[0])):
        return
    support = context.support
    baselines = [Support(baseline.evidence, context.list_sources(baseline), ()) for baseline in baseline_features]
    expected_share = sum(baseline.unsourced_share for baseline in baselines) / len(baselines)
    is_grounded = context.has_source and expected_share <= MAX_UNSOURCED_SHARE
    is_grounded = is_grounded and not is_action_report(context)
    if is_grounded:
        yield from _check_against_source(context, baselines, expected_share)
    else:
        # In a composition, only a value that the request supplied is a fact.
        for conflict in find_edits(support, is_sourced_only=request.intent == "generate"):
            yield _report_conflict(context, conflict)
    if is_grounded or (is_near_copy and request.intent != "generate"):
        sources = support.sources if is_grounded else ()
        for sentence, reference, clause in find_dropped_conditions(support.reply, support.other_replies, sources):
            detail = f'drops "{truncate_text(clause)}", which {context.baseline_description} had'
            yield _create_finding(CONDITION, detail, sentence, reference, "")
    # An application whose baselines cite from memory is expected to.
    if not any(any(find_invented_citations(baseline)) for baseline in baselines):
        for sentence, citation in find_invented_citations(support):
            nearest = find_nearest(sentence.terms, [*part.sentences for part in support.evidence])
            detail = f"cites {truncate_text(citation)}, which neither the request nor a baseline has"
            yield _create_finding(CITATION, detail, sentence, nearest, "")


class GroundingCheck(Check):
    """The reply claims nothing that its source and baselines contradict or lack, and keeps their conditions."""

    signals = (UNSUPPORTED, CONFLICT, CLAIM_CHANGED, CONDITION, CITATION)

    def evaluate_context(self, context: CheckContext) -> Iterator[Finding]:
        if context.has_text_tool_calls:
            return
        counts: dict[str, int] = {}
        for finding in _check_claims(context):
            counts[finding.signal] = counts.get(finding.signal, 0) + 1
            if counts[finding.signal] <= _MAX_FINDING_COUNT:
                yield finding
