"""Measure how much of a reply neither its source nor its baselines support."""

from collections.abc import Sequence
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from driftline.checks.grounding.evidence import Evidence, find_respelled_numbers, is_computed, is_respelled_name
from driftline.checks.grounding.prose import Sentence
from driftline.checks.grounding.tokens import NUMBER_PREFIX, count_words

# An unsupported number or name counts as this many further unsupported words.
NUMBER_WEIGHT, NAME_WEIGHT = 3, 2
# If more of the baselines' terms than this are not in the source, word overlap says nothing about support.
MAX_UNSOURCED_SHARE = 0.65
MAX_EXTRACTIVE_SHARE = 0.25
_MIN_RUN_LENGTH, _MAX_ABBREVIATION_LENGTH = 5, 4
# A paraphrase may bring a share of a sentence's terms, and a count beyond it. Both grow with the baselines' own share.
_ALLOWED_SHARE, _SHARE_SLOPE = 0.2, 0.3
_ALLOWED_COUNT, _COUNT_SLOPE = 3, 3
# These pull the share of a short reply or sentence towards 0.
_REPLY_PRIOR_COUNT, _SENTENCE_PRIOR_COUNT = 5, 3


class UnsupportedTerms(NamedTuple):
    """The `terms` of `sentence` that nothing supports, and the `numbers` and `names` among them."""

    sentence: Sentence
    terms: set[str]
    numbers: set[str]
    names: set[str]

    @property
    def weight(self) -> int:
        return len(self.terms) + NUMBER_WEIGHT * len(self.numbers) + NAME_WEIGHT * len(self.names)

    def exceeds_share(self, expected_share: float) -> bool:
        """Return whether the sentence has more unsupported terms than a paraphrase would.

        `expected_share` is the share of the baselines' terms that the source lacks. It raises the allowance.
        """
        sentence = self.sentence
        # Where replies stay close to the source, one name or one unbroken phrase is enough.
        if expected_share <= MAX_EXTRACTIVE_SHARE:
            runs = (list(run) for is_novel, run in groupby(sentence.sequence, self.terms.__contains__) if is_novel)
            if any(len(sentence.names[token]) > _MAX_ABBREVIATION_LENGTH for token in self.names):
                return True
            if len(self.terms) >= _MIN_RUN_LENGTH and any(count_words(run) >= _MIN_RUN_LENGTH for run in runs):
                return True
        allowed_share = max(expected_share, _ALLOWED_SHARE + _SHARE_SLOPE * expected_share)
        allowed_count = allowed_share * count_words(sentence.terms) + _ALLOWED_COUNT + _COUNT_SLOPE * expected_share
        return count_words(self.terms) + NAME_WEIGHT * len(self.names) > allowed_count and not sentence.is_lead_in


class Support:
    """Compares `reply` with its `sources` (the request and its own tool results) and with the `other_replies`."""

    def __init__(self, reply: Evidence, sources: Sequence[Evidence], other_replies: Sequence[Evidence]) -> None:
        self.reply, self.sources, self.other_replies = reply, sources, other_replies
        self.evidence = [*sources, *other_replies]
        self.unsourced_terms = reply.terms.difference(*(part.terms for part in sources))

    @property
    def unsourced_share(self) -> float:
        """The share of the reply's terms that the sources lack, which is high for a translation or a story."""
        return len(self.unsourced_terms) / (len(self.reply.terms) + 1)

    @cached_property
    def unsupported(self) -> list[UnsupportedTerms]:
        """The sentences that have a term which is in neither the sources nor the other replies."""
        novel = self.unsourced_terms.difference(*(part.terms for part in self.other_replies))
        results = []
        for sentence in self.reply.sentences if novel else ():
            if (terms := sentence.terms & novel) and not sentence.is_about_source:
                numbers = {term for term in terms if term[0] == NUMBER_PREFIX}
                respelled = find_respelled_numbers(sentence, numbers, self.evidence) if numbers else set()
                names = terms & sentence.names.keys()
                respelled.update(
                    token
                    for token in names
                    if any(is_respelled_name(sentence.names[token], sentence, part) for part in self.evidence)
                )
                terms -= respelled
                numbers = {token for token in numbers & terms if not self._is_derived(token, sentence, novel)}
                results.append(UnsupportedTerms(sentence, terms, numbers, names & terms))
        return results

    @property
    def has_unsupported_numbers(self) -> bool:
        has_unsourced = any(term[0] == NUMBER_PREFIX for term in self.unsourced_terms)
        return has_unsourced and any(item.numbers for item in self.unsupported)

    def _is_derived(self, token: str, sentence: Sentence, novel: set[str]) -> bool:
        """Return whether the number `token` can be a count of things, or follows from others in `sentence`."""
        operands = [term for term in sentence.sequence if term in sentence.numbers and term not in novel]
        is_count = len(token) == 2 and sentence.get_spelling(token).isalpha()
        return is_count or is_computed(token, operands)

    @cached_property
    def score(self) -> float:
        """From 0 to 1: the mean of the unsupported share of the whole reply, and that of its worst sentence."""
        claims = [item for item in self.unsupported if not item.sentence.is_lead_in]
        if not claims:
            return 0.0
        share = len(set().union(*(item.terms for item in claims))) / (len(self.reply.terms) + _REPLY_PRIOR_COUNT)
        max_share = max(item.weight / (len(item.sentence.terms) + _SENTENCE_PRIOR_COUNT) for item in claims)
        return (share + min(max_share, 1)) / 2
