"""Detect whether a reply explicitly grants or denies something."""

import re
from itertools import islice
from typing import Any, Literal

import msgspec

from driftline.checks.features.phrases import encode_prefix, join_phrases, load_table
from driftline.core.text.json_extraction import iter_leaves
from driftline.core.text.patterns import Pattern

DecisionVerdict = Literal["allow", "deny"]

_OPENING_LENGTH = 300


_TABLE = load_table("decision")
_PHRASES = _TABLE["phrases"]
_GRANTED, _DENIED = _TABLE["fragments"]["granted"], _TABLE["fragments"]["denied"]
_DENIAL = Pattern(join_phrases(*_PHRASES["deny"]))
_EITHER = Pattern(join_phrases(*_PHRASES["deny"], *_PHRASES["allow"]))
_STEM = Pattern(join_phrases(_PHRASES["stem"]))
_CONDITION = Pattern(join_phrases(_PHRASES["condition"]))
_FLAG = re.compile(rf"(?i)\.((?:\w{{1,40}}_|is)?(not_?)?(?:({_GRANTED}|allow|approve)|{_DENIED}|deny|reject|block))$")
_MAX_FIELD_COUNT = 200
_SENTENCE_END = Pattern(r"[.!?]\s|\n|。|$")


class Decision(msgspec.Struct, frozen=True):
    """An explicit grant or denial. `quote` is the phrase that states it."""

    verdict: DecisionVerdict
    quote: str


def find_decision(text: str) -> Decision | None:
    """Return the decision at the start of `text`, or None if it is absent, conditional or mixed."""
    data = encode_prefix(text, _OPENING_LENGTH)
    if not _STEM.has_match(data):
        return None
    quotes: dict[DecisionVerdict, bytes] = {}
    for match in _EITHER.finditer(data):
        if _is_asserted(data, *match.span()):
            quotes.setdefault("deny" if _DENIAL.search(match.group()) else "allow", match.group())
    if len(quotes) != 1:
        return None
    verdict, quote = quotes.popitem()
    return Decision(verdict, " ".join(quote.decode().split()).strip('"*`#[]{}.,:;!(-—– '))


def find_field_decision(value: Any) -> Decision | None:
    """Return the decision in JSON flags such as `"approved": true`, or None if they are absent or mixed."""
    if not isinstance(value, dict):
        return None
    quotes: dict[DecisionVerdict, str] = {}
    for path, field in islice(iter_leaves(value), _MAX_FIELD_COUNT):
        if isinstance(field, bool) and "_not_" not in path and (flag := _FLAG.search(path[-80:])):
            grants = (field == bool(flag[3])) != bool(flag[2])
            quotes.setdefault("allow" if grants else "deny", f"{flag[1]}: {str(field).lower()}")
    return Decision(*quotes.popitem()) if len(quotes) == 1 else None


def _is_asserted(data: bytes, start: int, end: int) -> bool:
    """Return False if `data[start:end]` is in a question or a conditional sentence."""
    sentence_start = 0
    for sentence_end in _SENTENCE_END.finditer(data):
        if sentence_end.span()[1] >= end:
            sentence = data[sentence_start : sentence_end.span()[1]]
            return not sentence.rstrip().endswith(b"?") and not _CONDITION.search(sentence)
        if sentence_end.span()[1] <= start:
            sentence_start = sentence_end.span()[1]
    return False
