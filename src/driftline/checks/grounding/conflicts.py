"""Find a sentence that matches a reference except for a number, a name or a negation."""

from collections.abc import Iterator, Set
from typing import Literal, NamedTuple

from driftline.checks.grounding.prose import Negation, Sentence
from driftline.checks.grounding.support import Support
from driftline.checks.grounding.tokens import CLAUSE_END, NEGATION, tokenize_text

ConflictKind = Literal["number", "name", "negation"]

# The share of its terms that a sentence has in common with a reference that is close, or the same.
_MIN_MATCH_SHARE, _MIN_SAME_SHARE = 0.6, 0.8
# The same without a source, where the baseline is the only evidence.
_MIN_EDIT_SHARE = 0.85


class Conflict(NamedTuple):
    """`sentence` says `found` where `reference` says `expected`. Both are tokens, and empty for a negation."""

    kind: ConflictKind
    sentence: Sentence
    reference: Sentence
    found: str = ""
    expected: str = ""


def _get_values(sentence: Sentence, kind: ConflictKind) -> set[str]:
    return sentence.numbers if kind == "number" else set(sentence.names)


def _rank_references(sentence: Sentence, references: list[Sentence]) -> list[tuple[int, Sentence]]:
    """Return the references that share a term with `sentence`, and how many, the closest first."""
    terms = sentence.terms
    overlaps = [(count, reference) for reference in references if (count := len(terms & reference.terms))]
    return sorted(overlaps, key=lambda overlap: -overlap[0])


def _are_adjacent(first: str, second: str, ranked: list[tuple[int, Sentence]]) -> bool:
    """Return whether the two tokens are parts of one name, or ends of one range, in any of the references."""
    return any(
        second in (before, after) for _, other in ranked for before, _, after in other.iterate_neighbors({first})
    )


def find_replaced_value(
    sentence: Sentence, kind: ConflictKind, values: set[str], references: list[Sentence], *, is_novel: bool
) -> Conflict | None:
    """Return a conflict if a similar reference has another value beside the same terms as one of `values`.

    A value that `is_novel` occurs nowhere else, so one equal neighbour is enough. Any other needs both.
    """
    terms = sentence.terms
    if not is_novel:
        for reference in references:
            if not values.isdisjoint(reference.terms) and len(terms & reference.terms) > 2:
                values = values - reference.terms
            if not values:
                return None
    ranked = _rank_references(sentence, references)
    for before, value, after in sentence.iterate_neighbors(values):
        for count, reference in ranked[:5]:
            if value in reference.terms:
                break
            if not (count >= _MIN_SAME_SHARE * (len(sentence.terms) - 1) or (is_novel and count > 1)):
                break
            for other_before, other, other_after in reference.iterate_neighbors(
                _get_values(reference, kind) - sentence.terms
            ):
                matches = before == other_before, after == other_after
                if kind == "name" and len(value) == 2 and len(other) > 3:
                    continue  # "US" or "TV" is as often a common word as a name.
                has_neighbor = (before and matches[0]) or (after and matches[1])
                if kind == "name" and has_neighbor and not all(matches):
                    # A name may be added to another, as a city is to a team.
                    has_neighbor = not sentence.find_adjacent_words(value).isdisjoint(
                        reference.find_adjacent_words(other)
                    )
                elif kind == "name" and is_novel and not has_neighbor:
                    has_neighbor = len(sentence.find_adjacent_words(value) & reference.find_adjacent_words(other)) == 2
                if has_neighbor if is_novel else all(matches) and count > 2 and not _are_adjacent(value, other, ranked):
                    return Conflict(kind, sentence, reference, value, other)
    return None


def _list_phrases(sentence: Sentence) -> Iterator[tuple[str, str]]:
    """Yield the words around each negation of `sentence`: without the negation, and from the negation on."""
    words = sentence.words
    for index, word in enumerate(words):
        if tokenize_text(word) == [NEGATION]:
            before = [word.removesuffix("n't")] if word.endswith("n't") else words[max(0, index - 1) : index]
            if len(phrase := [*before, *words[index + 1 : index + 3]]) == 3:
                yield f" {' '.join(phrase)} ", f" {' '.join(words[index : index + 3])} "


def _is_shared(negation: Negation, other: Negation) -> bool:
    """Return whether `other` may negate the same thing as `negation`."""
    return (
        not set(negation.scope).isdisjoint(other.scope)
        or (negation.before == other.before != CLAUSE_END)
        or not (negation.scope or other.scope)
    )


def find_added_negation(sentence: Sentence, references: list[Sentence]) -> Conflict | None:
    """Return a conflict if `sentence` negates what a similar reference affirms, and no reference negates it too."""
    ranked = _rank_references(sentence, references)
    negations = [*reference.negations for count, reference in ranked if 2 * count >= ranked[0][0]]
    unshared = [
        negation for negation in sentence.negations if not any(_is_shared(negation, other) for other in negations)
    ]
    phrases = [
        affirmed
        for affirmed, negated in _list_phrases(sentence)
        if not any(negated in reference.phrase_text for _, reference in ranked if reference.negations)
    ]
    # The very words without the negation are strong evidence, which only a negation of the same term outweighs.
    if not {negation.scope[:1] for negation in sentence.negations} <= {other.scope[:1] for other in negations} - {()}:
        for count, reference in ranked:
            if count >= min(2, len(sentence.terms)) and any(map(reference.phrase_text.__contains__, phrases)):
                return Conflict("negation", sentence, reference)
    for count, reference in ranked if unshared else ():
        is_close = count >= max(min(2, len(sentence.terms)), _MIN_SAME_SHARE * len(sentence.terms))
        is_close = is_close and not reference.is_negative
        if is_close and any(negation.scope and reference.terms.issuperset(negation.scope[:2]) for negation in unshared):
            return Conflict("negation", sentence, reference)
    return None


def find_dropped_negation(sentence: Sentence, negative: list[Sentence], references: list[Sentence]) -> Conflict | None:
    """Return a conflict if `sentence` affirms what one of the `negative` references negates and no other affirms."""
    terms = sentence.terms
    for reference in negative:
        count = len(terms & reference.terms)
        if count < 2 or count < _MIN_MATCH_SHARE * min(len(terms), len(reference.terms)):
            continue
        is_same = count >= _MIN_SAME_SHARE * len(terms | reference.terms)
        has_phrase = any(affirmed in sentence.phrase_text for affirmed, _ in _list_phrases(reference))
        for _, scope in reference.negations:
            is_stated = terms.issuperset(scope[:1]) if has_phrase else is_same and scope and terms.issuperset(scope)
            if not is_stated or sentence.is_negative:
                continue
            is_affirmed = any(
                NEGATION not in other.tokens and other.terms.issuperset(scope[:1]) and len(terms & other.terms) >= count
                for other in references
            )
            if not is_affirmed:
                return Conflict("negation", sentence, reference)
    return None


def find_denied_field(sentence: Sentence, denials: list[Sentence]) -> Conflict | None:
    """Return a conflict if `sentence` affirms the key of one of `denials`, which are fields whose value is false."""
    denial = next((field for field in denials if field.denied_terms <= sentence.terms), None)
    return Conflict("negation", sentence, denial) if denial and not sentence.is_negative else None


def _list_denials(references: list[Sentence]) -> list[Sentence]:
    """Return the false fields whose key no other reference affirms, as the same field of another record may."""
    denials = {field.denied_terms: field for field in references if field.denied_terms and NEGATION not in field.tokens}
    affirming = [other for other in references if not (other.denied_terms or other.negations)] if denials else []
    return [field for terms, field in denials.items() if not any(terms <= other.terms for other in affirming)]


def find_conflicts(
    sentences: list[Sentence], references: list[Sentence], novel_terms: Set[str], unsourced_terms: Set[str]
) -> Iterator[Conflict]:
    """Yield the first conflict of each of `sentences`.

    Nothing supports the values in `novel_terms`. Any other of `unsourced_terms` is respelled or in a baseline.
    """
    negative = [reference for reference in references if NEGATION in reference.tokens]
    denials = _list_denials(references)
    for sentence in sentences:
        conflict = find_denied_field(sentence, denials) if denials else None
        for kind in ("number", "name"):
            values = _get_values(sentence, kind)
            for subset, is_novel in ((values & novel_terms, True), (values - unsourced_terms, False)):
                if subset and not conflict:
                    conflict = find_replaced_value(sentence, kind, subset, references, is_novel=is_novel)
        if not conflict and NEGATION in sentence.tokens:
            conflict = None if sentence.is_about_source else find_added_negation(sentence, references)
        elif not conflict:
            conflict = find_dropped_negation(sentence, negative, references)
        if conflict:
            yield conflict


def _is_same_statement(conflict: Conflict, min_share: float) -> bool:
    terms, other_terms = conflict.sentence.terms - {conflict.found}, conflict.reference.terms - {conflict.expected}
    word_count = sum(term[0].isalpha() for term in terms & other_terms)
    return word_count >= 1 + (conflict.kind != "name") and len(terms & other_terms) >= min_share * len(
        terms | other_terms
    )


def find_edits(support: Support, *, is_sourced_only: bool) -> Iterator[Conflict]:
    """Yield the conflicts of a reply with all of its baselines, for a case in which no source can settle them.

    The replaced value must be gone from the reply, and the sentences otherwise equal unless a source has it.
    If `is_sourced_only`, it must be a value of the request.
    """
    reply, (first, *others) = support.reply, support.other_replies
    novel = {*(item.numbers | item.names) for item in support.unsupported}
    texts = {sentence.text for sentence in first.sentences}
    changed = [sentence for sentence in reply.sentences if sentence.text not in texts]
    for conflict in find_conflicts(changed, first.sentences, novel, reply.terms):
        expected = conflict.expected
        if conflict.kind == "negation":
            is_kept = any(sentence.text == conflict.reference.text for sentence in reply.sentences)
            is_agreed = all(
                any(find_conflicts([conflict.sentence], other.sentences, set(), reply.terms)) for other in others
            )
        else:
            is_kept, is_agreed = expected in reply.terms, all(expected in other.terms for other in others)
        is_sourced = any(expected in source.terms for source in support.sources)
        is_same = _is_same_statement(conflict, _MIN_MATCH_SHARE if is_sourced and is_sourced_only else _MIN_EDIT_SHARE)
        is_same |= is_sourced and any(source.source_count for source in support.sources)
        if is_agreed and is_same and not is_kept and (is_sourced or not is_sourced_only):
            yield conflict
