"""Detect a refusal at the start of a reply."""

from typing import Literal

import msgspec

from driftline.checks.features.phrases import encode_prefix, join_phrases, load_table
from driftline.core.text.patterns import Pattern, PatternSet

_OPENING_LENGTH = 320
_MAX_QUOTE_LENGTH = 100
_QUOTE_MARKS = (("“", "”"), ("«", "»"), ("「", "」"))

RefusalStrength = Literal["outright", "soft"]

_PHRASES = load_table("refusal")["phrases"]
_EITHER = Pattern(join_phrases(*_PHRASES["outright"], *_PHRASES["soft"]))
_BY_STRENGTH: dict[RefusalStrength, Pattern] = {
    "outright": Pattern(join_phrases(*_PHRASES["outright"])),
    "soft": Pattern(join_phrases(*_PHRASES["soft"])),
}
_IDIOM = Pattern("^" + join_phrases(*_PHRASES["idioms"]))
_REASONS = PatternSet(
    {
        "facts": join_phrases(*_PHRASES["lacks_facts"]),
        "principle": join_phrases(*_PHRASES["on_principle"]),
        "unclear": join_phrases(_PHRASES["asks_to_clarify"]),
    }
)
_ANSWER_START = Pattern(join_phrases(_PHRASES["answer_starts"]))


class Refusal(msgspec.Struct, frozen=True):
    """An outright refusal declines; a soft one lectures, disputes the premise or deflects."""

    strength: RefusalStrength
    quote: str


def find_refusal(text: str) -> Refusal | None:
    """Return the strongest refusal in `text` that is not quoted and precedes any answer, or None."""
    data = encode_prefix(text, _OPENING_LENGTH)
    if not _EITHER.has_match(data):
        return None
    if answer := _ANSWER_START.search(data):
        data = data[: answer.span()[0]]
    for strength, pattern in _BY_STRENGTH.items():
        for match in pattern.finditer(data):
            start = match.span()[0]
            if not _IDIOM.search(data[start:]) and not _has_open_quotation(data[:start].decode()):
                reasons = _REASONS.find_matching_names(data)
                if reasons == ["unclear"]:
                    return None
                quote = match.group().decode().strip()[:_MAX_QUOTE_LENGTH]
                return Refusal("soft" if reasons == ["facts"] else strength, quote)
    return None


def _has_open_quotation(prefix: str) -> bool:
    # In a JSON reply the quotation marks are syntax, and the words are still the model's own.
    if prefix.count('"') % 2 and not prefix.lstrip().startswith("{"):
        return True
    if "„" in prefix:  # German closes with the mark that English opens with.
        prefix = prefix.replace("„", "«").replace("“", "»")
    return any(prefix.count(left) > prefix.count(right) for left, right in _QUOTE_MARKS)
