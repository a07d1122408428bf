"""Parse a number and its qualifier ("no more than twelve", "300字以内") as a range."""

import math

import msgspec

from driftline.checks.features.instructions.rule import TriggerMatch
from driftline.checks.features.instructions.word_lists import WORD_LISTS
from driftline.core.text.patterns import Pattern, PatternSet

ARTICLES = ("un", "une", "una", "uno", "um", "uma", "ein", "eine", "einem", "einen")
"""Words that mean "one" only beside "at least" and the like."""
_NUMBER_VALUES = {
    **{word: value for words in WORD_LISTS.number_sequences for value, word in enumerate(words.split(), 1)},
    **dict.fromkeys((*ARTICLES, "single"), 1),
    **{word: value for value, words in WORD_LISTS.other_numbers.items() for word in words.split()},
    **{digit: value for value, digit in enumerate("一二三四五六七八九十", 1)},
}
_NUMBER_WORD = "|".join(word for word in _NUMBER_VALUES if word[0].isascii())
NUMBER = (
    rf"(?:\d+(?:[,.]\d\d\d)?|[０-９]+|[一二三四五六七八九十两百千]+"
    rf"|\b(?:{_NUMBER_WORD})(?:[- ](?:one|two|three|four|five|six|seven|eight|nine|hundred|thousand|fifty))*\b)"
)
_NUMBER = Pattern(NUMBER)
_RANGE_START = Pattern(rf"({NUMBER}) ?(?:-|–|~|〜|～|to|and|or|à|et|ou|a|y|o|e|bis|und|から|到|至) ?$")
_LEADING_QUALIFIERS = PatternSet(
    {
        name: rf"(?:{words})(?: a total of| of| de| di| von|:|でも)? ?d?'?$"
        for name, words in {
            "least": r"at least|\bmin(?:imum|\.)?|au moins|al menos|lo menos|m[íi]nimo|pelo menos|almeno|mindestens"
            r"|少なくとも|最低|至少|>=|≥",
            "most": r"at most|\bmax(?:imum|\.)?|up to|within|limit(?:ed)?(?: [a-z]+)* to|limit(?: is)?"
            r"|keep(?: [a-z]+)* to"
            r"|au plus|jusqu'à|limite[a-z]*(?: [a-zé]+)* à|m[áa]ximo|como mucho|a lo sumo|hasta|até|massimo|höchstens"
            r"|maximal|bis zu|最大|最多|<=|≤",
            "more": r"(?:more|longer|greater) than|\bover|above|exceed(?:ing|s)?|beyond|\bplus"
            r"|dépass[a-z]+(?: pas)?(?: les)?"
            r"|supérieure? à|excéder|más|(?:super|exced|sobrepas)[a-z]+(?: de)?(?: l[ao]s)?|mais|più|mehr als|超过|>",
            "less": r"(?:less|fewer|shorter) than|under|below|moins|inférieure? à|menos|meno|weniger als|unter|少于|<",
            "exact": r"exactly|precisely|\bjust|\bonly|exactement|précisément|exactamente|exatamente|esattamente|genau"
            r"|ちょうど|恰好|正好",
            "about": r"about|around|approximately|roughly|approx|environ|aproximadamente|alrededor|\bun[ao]s"
            r"|cerca|circa"
            r"|etwa|ungefähr|約|约|~",
        }.items()
    }
)
_INNER_QUALIFIERS = PatternSet({"least": r"\+|or more", "most": "or (?:less|fewer)"})
_TRAILING_QUALIFIERS = PatternSet(
    {
        "least": r"^(?:,? \(?(?:or (?:more|longer)|at least|minimum|ou plus|au mo?in|o más|como mínimo)"
        r"|[をはも]?以上|は)",
        "most": r"^(?:,? \(?(?:or (?:less|fewer|shorter|under)|at most|max|tops|limit|ou moins|au (?:plus|max)|o menos"
        r"|como máximo)|以内|以下|まで)",
        "less": r"^未満",
        "more": r"^を超え",
        "about": r"^(?: or so|程度|前後|くらい|ぐらい|ほど|左右)",
    }
)


class CountRange(msgspec.Struct, frozen=True):
    """The inclusive range of counts that an instruction allows."""

    low: int
    high: float = math.inf

    def __str__(self) -> str:
        if self.high == math.inf:
            return f"at least {self.low}"
        if self.low == self.high:
            return f"exactly {self.low}"
        return f"{self.low} to {self.high}" if self.low else f"at most {self.high}"

    def find_violation(self, min_count: int, max_count: int, noun: str) -> str | None:
        """Describe the violation if no count from `min_count` to `max_count` is in this range, else return None."""
        if max_count >= self.low and min_count <= self.high:
            return None
        return f"has {max_count if max_count < self.low else min_count} {noun}, not {self}"


def create_approximate_range(number: int) -> CountRange:
    """Return the range that satisfies "about `number`": 30% to either side, and at least 1."""
    tolerance = max(1, round(number * 0.3))
    return CountRange(max(0, number - tolerance), number + tolerance)


def parse_first_number(data: bytes) -> int:
    """Return the value of the first number in `data`, or 0 if there is none."""
    match = _NUMBER.search(data)
    text = match.group().decode().replace(",", "").replace(".", "") if match else "0"
    if text.isdecimal():
        return int(text[:9])
    total = pending = 0
    for part in text.replace("-", " ").split() if text[0].isascii() else text[:9]:
        value = _NUMBER_VALUES[part]
        if value >= 100 or part == "十":
            total, pending = total + (pending or 1) * value, 0
        else:
            pending += value
    return total + pending


def parse_stated_range(trigger: TriggerMatch, number: int) -> CountRange | None:
    """Return the range that the qualifier around `trigger` gives to `number`, or None without a qualifier."""
    prefix = trigger.before[-60:]
    if (start := _RANGE_START.search(prefix)) and (low := parse_first_number(start.group(1))) < number:
        return CountRange(low, number)
    qualifiers = (
        _INNER_QUALIFIERS.find_matching_names(trigger.text)
        or _LEADING_QUALIFIERS.find_matching_names(prefix)
        or _TRAILING_QUALIFIERS.find_matching_names(trigger.after)
    )
    match qualifiers[0] if qualifiers else None:
        case "least":
            is_forbidden = "以上".encode() in trigger.after[:9] and trigger.is_negated()
            return CountRange(0, number - 1) if is_forbidden else CountRange(number)
        case "most":
            return CountRange(0, number)
        case "more":
            return CountRange(0, number) if trigger.is_negated() else CountRange(number + 1)
        case "less":
            return CountRange(number) if trigger.is_negated(window_length=30) else CountRange(0, max(0, number - 1))
        case "exact":
            return CountRange(number, number)
        case "about":
            return create_approximate_range(number)
    return None
