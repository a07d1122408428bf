"""Compare and translate pseudonyms that may come from different keys."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Literal, NamedTuple

import msgspec

from driftline.redaction.pseudonyms import (
    PAYLOAD_LENGTH,
    PSEUDONYM_PATTERN,
    PSEUDONYM_PREFILTER,
    Pseudonym,
    format_phone_digits,
    format_pseudonym,
    parse_pseudonym,
)
from driftline.redaction.traversal import map_texts

Precision = Literal["exact", "check_digits", "series"]
# The label next to a credential decides which of these series it gets.
_CREDENTIAL_SERIES = ("key", "token", "secret", "password")


def has_pseudonyms(value: object) -> bool:
    try:
        return PSEUDONYM_PREFILTER.has_match(msgspec.json.encode(value))
    except UnicodeEncodeError:
        return True


def replace_pseudonyms[Value](value: Value, replace: Callable[[Pseudonym], str | None]) -> Value:
    """Return `value` with `replace(pseudonym)` for each pseudonym. A result of None keeps it."""

    def replace_match(match: re.Match[str]) -> str:
        replacement = replace(parse_pseudonym(match[0])) or match[0]
        return format_phone_digits(replacement) if match[0].isdecimal() and replacement[0] == "+" else replacement

    replaced: Value = map_texts(
        value, lambda text, _: PSEUDONYM_PATTERN.sub(replace_match, text), should_visit=has_pseudonyms
    )
    return replaced


def find_pseudonyms(value: object) -> list[Pseudonym]:
    """Return the distinct pseudonyms in `value`, in order of appearance."""
    pseudonyms: list[Pseudonym] = []
    if has_pseudonyms(value):
        replace_pseudonyms(value, pseudonyms.append)
    return drop_displaced_check_digits(dict.fromkeys(pseudonyms))


def drop_displaced_check_digits(
    pseudonyms: Collection[Pseudonym], context: Iterable[Pseudonym] = ()
) -> list[Pseudonym]:
    """A legacy contact took the next free number on a collision, so one that follows another may not be a hash."""
    successors = {
        (pseudonym.series, f"{(int(pseudonym.check_digits) + 1) % 100:02}")
        for pseudonym in (*pseudonyms, *context)
        if pseudonym.check_digits and not pseudonym.key_id
    }
    return [
        pseudonym._replace(check_digits="")
        if not pseudonym.key_id and (pseudonym.series, pseudonym.check_digits) in successors
        else pseudonym
        for pseudonym in pseudonyms
    ]


def get_precision(first: Pseudonym, second: Pseudonym) -> Precision:
    """Return the part of two pseudonyms that is equal if their values are."""
    if first.key_id == second.key_id:
        return "exact"
    return "check_digits" if first.check_digits and second.check_digits else "series"


def get_comparison_key(pseudonym: Pseudonym, precision: Precision) -> tuple[str, str]:
    series = "credential" if pseudonym.series in _CREDENTIAL_SERIES else pseudonym.series
    if precision == "exact":
        return series, pseudonym.payload or pseudonym.text
    return series, pseudonym.check_digits if precision == "check_digits" else ""


def translate_pseudonyms[Value](value: Value, translation: Mapping[str, str]) -> Value:
    if all(source == target for source, target in translation.items()):
        return value
    return replace_pseudonyms(value, lambda pseudonym: translation.get(pseudonym.text))


class PseudonymAlignment[Value](NamedTuple):
    """A value in another's pseudonyms, under both assumptions about the pairs that cannot be compared."""

    if_equal: Value
    if_different: Value


def align_pseudonyms[Value](
    value: Value, expected: Collection[Pseudonym], shared: Collection[str], *, is_one_to_one: bool = True
) -> PseudonymAlignment[Value]:
    """Translate the pseudonyms of `value` to those in `expected` that may stand for the same values.

    `shared` are the pseudonyms that are known to mean the same on both sides.
    """
    pseudonyms = find_pseudonyms(value)
    actual = [pseudonym for pseudonym in pseudonyms if pseudonym.text not in shared]
    if_equal: dict[str, str] = {}
    if_different: dict[str, str] = {}
    targets = {pseudonym.text: pseudonym for pseudonym in expected}
    if is_one_to_one:
        for pseudonym in pseudonyms:
            if pseudonym.text in shared:
                targets.pop(pseudonym.text, None)
    for precision in ("exact", "check_digits", "series"):
        for source in actual:
            if source.text in if_equal:
                continue
            candidates = [targets[source.text]] if precision == "exact" and source.text in targets else targets.values()
            if target := _find_target(source, candidates, precision):
                if_equal[source.text] = target.text
                if precision != "series" and (source.key_id or parse_pseudonym(source.text).check_digits):
                    if_different[source.text] = target.text
                elif precision == "exact":  # Equal legacy counters say nothing about their values.
                    if_different[source.text] = format_pseudonym(source.series, "0" * PAYLOAD_LENGTH)
                if is_one_to_one:
                    del targets[target.text]
    translated = translate_pseudonyms(value, if_equal)
    return PseudonymAlignment(
        translated, translated if if_equal == if_different else translate_pseudonyms(value, if_different)
    )


def _find_target(source: Pseudonym, targets: Iterable[Pseudonym], precision: Precision) -> Pseudonym | None:
    key = get_comparison_key(source, precision)
    comparable_targets = (target for target in targets if get_precision(source, target) == precision)
    return next((target for target in comparable_targets if get_comparison_key(target, precision) == key), None)
