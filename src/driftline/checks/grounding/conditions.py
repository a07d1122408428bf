"""Find a condition or an exception that the baselines attach to a statement and the reply drops."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from driftline.checks.features.phrases import load_table
from driftline.checks.grounding.evidence import Evidence
from driftline.checks.grounding.prose import Sentence, find_nearest
from driftline.checks.grounding.tokens import tokenize_terms
from driftline.core.text.patterns import Pattern

# A sentence that opens with a marker, after at most a word such as "But", qualifies the sentence before it.
_MAX_CONNECTIVE_LENGTH = 10
_MIN_STATED_SHARE, _MAX_KEPT_SHARE = 0.6, 0.34
# The share of their terms that two wordings of a statement have in common. A bare "if" is often incidental.
_MIN_STATEMENT_SHARE, _MIN_WEAK_STATEMENT_SHARE = 0.6, 0.8


class DroppedCondition(NamedTuple):
    """The reply's `sentence` repeats the baseline's sentence `reference` without its `clause`."""

    sentence: Sentence
    reference: Sentence
    clause: str


@cache
def _compile_patterns() -> tuple[re.Pattern[str], re.Pattern[str]]:
    """Return the patterns of a marker, and of a marker with its clause. Both are for lower-case text."""
    words = load_table("conditions")["markers"]
    leading = rf"(?<!even )\b(?:{words['leading']}|(?P<weak>{words['weak']}))\b|{words['unsegmented']}"
    clause = r"(?:[^,;:.()、，。；]|(?<=\d)[.,:](?=\d))"
    return (
        re.compile(f"{leading}|{words['trailing']}"),
        re.compile(rf"(?:{leading})[、，]?{clause}+|{clause}{{1,30}}(?:{words['trailing']})"),
    )


@cache
def _compile_prefilter() -> Pattern:
    words = load_table("conditions")["markers"]
    return Pattern(rf"(?i)(?:^|\W)(?:{words['leading']}|{words['weak']})\W|{words['unsegmented']}|{words['trailing']}")


def has_condition_marker(text: str) -> bool:
    return _compile_prefilter().has_match(text.encode(errors="replace"))


def _get_share(terms: set[str], other_terms: set[str]) -> float:
    return len(terms & other_terms) / len(terms)


def find_dropped_conditions(
    reply: Evidence, baselines: Sequence[Evidence], sources: Sequence[Evidence]
) -> Iterator[DroppedCondition]:
    """Yield each condition of all `baselines` whose statement `reply` makes outright. `sources` must have it too."""
    sentences = baselines[0].sentences if has_condition_marker(baselines[0].texts[0]) else []
    for index, reference in enumerate(sentences):
        if reference.terms <= reply.terms or reference.is_lead_in or not has_condition_marker(reference.claim):
            continue
        marker_pattern, clause_pattern = _compile_patterns()
        for match in clause_pattern.finditer(reference.claim.lower()):
            statement = tokenize_terms(match.string.replace(match[0], " "))
            if len(statement) < 2 and index and not match["weak"] and match.start() < _MAX_CONNECTIVE_LENGTH:
                statement = sentences[index - 1].terms
            condition = tokenize_terms(marker_pattern.sub(" ", match[0])) - statement
            if len(statement) < 2 or not condition or _get_share(condition, reply.terms) > _MAX_KEPT_SHARE:
                continue
            stated_shares = [_get_share(condition, baseline.terms) for baseline in baselines]
            if sources:
                stated_shares.append(max(_get_share(condition, source.terms) for source in sources))
            sentence = find_nearest(statement, reply.sentences)
            if min(stated_shares) < _MIN_STATED_SHARE or not sentence or has_condition_marker(sentence.claim):
                continue
            min_share = _MIN_WEAK_STATEMENT_SHARE if match["weak"] else _MIN_STATEMENT_SHARE
            if min(_get_share(statement, sentence.terms), _get_share(sentence.terms, statement)) >= min_share:
                is_aligned = len(match.string) == len(reference.claim)
                clause = reference.claim[match.start() : match.end()] if is_aligned else match[0]
                yield DroppedCondition(sentence, reference, clause.strip())
                break
