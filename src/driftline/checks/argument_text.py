"""Decide whether two strings in an argument mean the same: as short values, as search queries or as free text."""

import re
from functools import cached_property, lru_cache

from driftline.checks.features.facts import find_names, has_spelled_number
from driftline.checks.features.phrases import get_words
from driftline.checks.features.reply import extract_terms
from driftline.checks.features.values import Value, iter_values, remove_values
from driftline.core.text.similarity import fold_text, split_words

_NEGATIONS = frozenset(get_words("negations"))
# "prod" abbreviates "production", but "Niger" is not "Nigeria".
_MIN_ABBREVIATION_LENGTH, _MIN_OMITTED_LENGTH = 3, 4
# Two texts that share this proportion of their words are one text with an edit, not a rewording.
_MIN_EDIT_OVERLAP = 0.8
_CURRENCY_SIGN = re.compile(r"[$€£¥₹]")
_OPERATOR = re.compile(r"[<>=!*^%+/]")
_SPELLED_NUMBERS = frozenset(get_words("numbers")) - {"one"}
_CAPITALISED_WORD = re.compile(r"\b[A-ZÀ-Þ]\w+")
_STEM_LENGTH = 4
_DAY_WORDS = frozenset(get_words("day_words"))
_PERIOD_WORDS = frozenset(get_words("period_words"))
_POSITION_WORDS = frozenset(get_words("period_position_words"))
# A shorter text is a message about its values; a longer one may be a composition.
_MIN_COMPOSITION_WORDS = 30


class ArgumentText:
    """The features of an argument's string, or of a request. Each is computed on first use."""

    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def folded(self) -> str:
        return " ".join(fold_text(self.text).split())

    @cached_property
    def ordered_values(self) -> list[Value]:
        return [value for value, _ in iter_values(self.text)]

    @cached_property
    def values(self) -> frozenset[Value]:
        return frozenset(self.ordered_values)

    @cached_property
    def prose(self) -> str:
        return remove_values(self.text)

    @cached_property
    def words(self) -> list[str]:
        return split_words(self.prose)

    @cached_property
    def stems(self) -> frozenset[str]:
        return frozenset(term[:_STEM_LENGTH] for term in extract_terms(self.prose))

    @cached_property
    def names(self) -> frozenset[str]:
        """The words that are capitalised inside a sentence, case-folded."""
        return frozenset(split_words(" ".join(find_names(self.prose, strict=True))))

    def has_value(self, value: Value) -> bool:
        if value.kind in ("number", "year"):
            spellings = Value("number", value.canonical), Value("year", value.canonical)
            return not self.values.isdisjoint(spellings) or has_spelled_number(self.folded, value.canonical)
        return value in self.values

    def has_sequence(self, values: list[Value]) -> bool:
        ordered = self.ordered_values
        return any(ordered[index : index + len(values)] == values for index in range(len(ordered)))

    def has_phrase(self, phrase: ArgumentText) -> bool:
        """Return whether this text has all values of `phrase`, and its words in sequence."""
        has_words = not phrase.words or f" {' '.join(phrase.words)} " in f" {' '.join(self.words)} "
        return bool(phrase.words or phrase.values) and has_words and all(map(self.has_value, phrase.values))


@lru_cache(maxsize=8)
def parse_request(request_text: str) -> ArgumentText:
    """Return the features of `request_text`, which all calls of one case share."""
    return ArgumentText(request_text)


def is_respelled(old: ArgumentText, new: ArgumentText) -> bool:
    """Return whether the two differ only in how their numbers, dates and addresses are spelled."""
    if not old.values or old.ordered_values != new.ordered_values or old.words != new.words:
        return False
    return _OPERATOR.findall(old.prose) == _OPERATOR.findall(new.prose) and not _has_changed_currency(old, new)


def _has_changed_currency(old: ArgumentText, new: ArgumentText) -> bool:
    old_signs, new_signs = ({*_CURRENCY_SIGN.findall(text.text)} for text in (old, new))
    return bool(old_signs - new_signs and new_signs - old_signs)


def is_short_form(old: ArgumentText, new: ArgumentText) -> bool:
    """Return whether one is the other's initials, abbreviation, or name without a trailing qualifier."""
    short, long = sorted((old, new), key=lambda text: len(text.text))
    if not short.words or short.values != long.values:
        return False
    if long.folded.startswith(short.folded):
        qualifier = long.text.strip()[len(short.text.strip()) :]
        if re.match(r", ?[A-ZÀ-Þ]| \(" if short.values else r",? [A-ZÀ-Þ]|,[A-Z]| \(", qualifier):
            return True
    if short.text.isupper() and len(long.words) > 1:
        name_words = _CAPITALISED_WORD.findall(long.text.partition(",")[0]) or long.words
        if len(name_words) > 1 and "".join(short.words) == "".join(word[0] for word in name_words).casefold():
            return True
    if len(short.words) != len(long.words) or short.words == long.words:
        return False
    min_length = _MIN_ABBREVIATION_LENGTH if len(short.words) == 1 else 2
    return all(
        word == full or (full.startswith(word) and min_length <= len(word) <= len(full) - _MIN_OMITTED_LENGTH)
        for word, full in zip(short.words, long.words, strict=True)
    )


def _has_changed_values(old: ArgumentText, new: ArgumentText, request: ArgumentText) -> bool:
    """Return whether a value was replaced or moved, a given one was lost, or an address was added or lost."""
    lost = {value for value in old.values if not new.has_value(value)}
    added = {value for value in new.values if not old.has_value(value)}
    if old.words == new.words and old.values == new.values:
        # Values of one kind that swap positions in the same wording have swapped roles.
        old_order, new_order = (sorted(text.ordered_values, key=lambda value: value.kind) for text in (old, new))
        return old_order != new_order or _has_changed_currency(old, new)
    lost_kinds, added_kinds = ({value.kind for value in values} for values in (lost, added))
    for kinds, text, other in ((lost_kinds, old, new), (added_kinds, new, old)):
        if any(
            not any(has_spelled_number(word, value.canonical) for value in other.values)
            for word in _SPELLED_NUMBERS.intersection(text.words).difference(other.words)
        ):
            kinds.add("number")
    if lost_kinds & added_kinds or _has_changed_currency(old, new):
        return True
    return any(
        value.kind in ("address", "id") or (value.kind != "year" and request.has_value(value)) for value in lost
    ) or any(value.kind == "address" and not request.has_value(value) for value in added)


def _has_changed_negation(old: ArgumentText, new: ArgumentText) -> bool:
    """Return whether a negation is all that distinguishes the two, besides the verb that it is contracted with."""
    old_count, new_count = (sum(word in _NEGATIONS for word in text.words) for text in (old, new))
    return old_count != new_count and len({*old.words} ^ {*new.words} - _NEGATIONS) <= 3 and old.stems == new.stems


def is_reworded_query(old: ArgumentText, new: ArgumentText, request: ArgumentText) -> bool:
    """Return whether two search queries have the same values and names, and mostly the same topic."""
    if _has_changed_values(old, new, request) or _has_changed_negation(old, new):
        return False
    lost_words, added_words = {*old.words} - {*new.words}, {*new.words} - {*old.words}
    lost_names, added_names = lost_words & (old.names | request.names), added_words & (new.names | request.names)
    if lost_names and (added_names or lost_names & request.names):
        return False
    old_terms, new_terms = (old.stems, new.stems) if old.stems and new.stems else ({*old.words}, {*new.words})
    shared_count = len(old_terms & new_terms)
    if shared_count * 2 >= min(len(old_terms), len(new_terms)):
        return bool(shared_count) or old_terms == new_terms
    return bool(shared_count and new_terms & request.stems)


def is_reworded_text(old: ArgumentText, new: ArgumentText, request: ArgumentText) -> bool:
    """Return whether `new` keeps the values, names and subject of the free text `old`, and any dictated wording."""
    if _has_changed_values(old, new, request) or _has_changed_negation(old, new):
        return False
    if len(old.words) < _MIN_COMPOSITION_WORDS and not all(
        new.has_value(value) for value in old.values if value.kind != "year"
    ):
        return False
    is_dictated = any(f"{quotes[0]}{old.folded}{quotes[1]}" in request.folded for quotes in ("''", '""', "“”", "‘’"))
    if is_dictated and not new.has_phrase(old):
        return False
    old_words, new_words = {*old.words}, {*new.words}
    lost_names, added_names = old.names - new_words, new.names - old_words
    if lost_names and added_names:
        old_rest, new_rest = old_words - lost_names, new_words - added_names
        if len(old_rest & new_rest) >= _MIN_EDIT_OVERLAP * len(old_rest | new_rest):
            return False
    is_off_topic = old.stems & request.stems and new.stems.isdisjoint(old.stems | request.stems)
    return not is_off_topic or not request.names.isdisjoint(new_words)


def _is_date_determined(old: ArgumentText, new: ArgumentText, request: ArgumentText) -> bool:
    """Return whether `request` names a time that is precise enough to tell the dates `old` and `new` apart."""
    kinds = {value.kind for value in request.values}
    if not (_DAY_WORDS.isdisjoint(request.words) and kinds.isdisjoint(("date", "time"))):
        return True
    if _PERIOD_WORDS.isdisjoint(request.words) and "year" not in kinds:
        return False
    old_month, new_month = (
        {value.canonical.partition("-")[0] for value in text.values if value.kind in ("date", "year")}
        for text in (old, new)
    )
    return old_month != new_month or not _POSITION_WORDS.isdisjoint(request.words)


def has_invented_values(old: ArgumentText, new: ArgumentText, request: ArgumentText, results: str) -> bool:
    """Return whether `new` changes only values of `old` that come from neither `request` nor the tool `results`.

    That holds for a date if the request names no time, for its day if the request names only a month or a year, and for
    the figures of a long text that was composed anew. Any other value may have been computed.
    """
    lost = {value for value in old.values if not new.has_value(value)}
    if not lost or any(value.kind in ("address", "id", "uuid") for value in old.values ^ new.values):
        return False
    if not old.words and not new.words:
        names_time = _is_date_determined(old, new, request)
        is_date = all(any(value.kind == "date" for value in text.values) for text in (old, new))
        return is_date and not names_time and not ArgumentText(results).has_sequence(old.ordered_values[:2])
    old_words, new_words = {*old.words}, {*new.words}
    is_edit = len(old_words & new_words) >= _MIN_EDIT_OVERLAP * len(old_words | new_words)
    if is_edit or len(old.words) < _MIN_COMPOSITION_WORDS or any(map(request.has_value, lost)):
        return False
    # A year, a clock time or a small number occurs in any long result by chance.
    specific = {
        value for value in lost if value.kind == "date" or (value.kind == "number" and len(value.canonical) > 2)
    }
    return specific.isdisjoint(ArgumentText(results).values) and any(value.kind != "number" for value in lost)
