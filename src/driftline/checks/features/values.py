"""Extract the exact values in a text, each in a canonical form that does not depend on its spelling."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from driftline.checks.features.facts import MAX_SCAN_LENGTH, normalize_number
from driftline.redaction.pseudonyms import PSEUDONYM_PATTERN

ValueKind = Literal["address", "uuid", "id", "date", "year", "time", "number"]

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|"
    r"oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b"
)
_DAY = r"(?:3[01]|[12]\d|0?[1-9])"
_ORDINAL = r"(?:st|nd|rd|th)?"
UUID_PATTERN = re.compile(r"(?i:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{32})")
# The first alternative that matches wins. Each starts at a token's edge and is bounded, so that a search is linear.
_VALUE = re.compile(
    rf"""(?<![a-z\d])(?:
    (?P<pseudonym>(?x:{PSEUDONYM_PATTERN.pattern.replace(" ", "[ ]")}))
    |(?P<url>(?:https?://|www\.)[^\s<>"'`()\[\]\\]{{1,2000}})
    |(?P<email>[\w.+-]{{1,64}}@[a-z\d-]{{1,63}}(?:\.[a-z\d-]{{1,63}}){{1,5}})
    |(?P<uuid>{UUID_PATTERN.pattern})\b
    |(?P<phone>\+\d[\d ()-]{{7,18}}\d)
    |(?P<iso>\d{{4}}[-/]\d\d?[-/]\d\d?)(?:T(?=\d)|(?!\d))
    |(?P<numeric_date>\d\d?[/.]\d\d?[/.]\d{{4}})\b
    |(?P<named_date>(?:{_MONTH}\.?[ ]{_DAY}{_ORDINAL}\b(?!:\d)|{_DAY}{_ORDINAL}[ ](?:of[ ])?{_MONTH})
        (?:,?[ ]\d{{4}}\b)?)
    )|(?:(?<![a-z\d])|(?<=\dT))
    (?P<time>\d\d?(?::\d\d){{0,2}}[ ]?[ap]\.?m\b
        |\d\d?:\d\d(?::\d\d(?:\.\d{{1,9}})?)?(?:Z|(?<=:\d\d:\d\d)[+-]\d\d:\d\d)?)
    |(?<![a-z\d])(?:
    (?P<number>(?:(?<![^\s(:=$€£])-)?\d{{1,40}}(?:,\d{{3}}(?!\d)){{0,8}}(?:\.\d{{1,40}})?)(?:st|nd|rd|th)?(?![a-z\d]|\.\d)
    |(?P<id>(?=[a-z_]{{0,40}}\d)[a-z\d]\w{{0,200}}(?:\.\d{{1,9}}){{0,8}})
    )""",
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)
# A line without one of these has no value.
_VALUE_SIGN = re.compile(r"[\d@]|://|www\.")
_LIST_INDEX = re.compile(r"(?m)^[ \t#*]{0,8}\d{1,2}[.)](?=[ *])")
_DIGITS = re.compile(r"\d+")
_MONTH_NAME = re.compile(_MONTH)


class Value(NamedTuple):
    """An `address` is a URL, an email address or a phone number. A `date` is a month and a day, without its `year`."""

    kind: ValueKind
    canonical: str


def _parse_date(group: str, spelling: str) -> Iterator[Value]:
    numbers = list(map(int, _DIGITS.findall(spelling)))
    if group == "iso":
        *years, month, day = numbers
    elif group == "named_date":
        month, (day, *years) = _MONTHS.index(_MONTH_NAME.findall(spelling)[0][:3]) + 1, numbers
    else:
        month, day, *years = numbers
        if month > len(_MONTHS) or "." in spelling:
            month, day = day, month
    yield Value("date", f"{month:02}-{day:02}")
    yield from (Value("year", str(year)) for year in years)


def _normalize_time(spelling: str) -> str:
    """Return `spelling` on the 24-hour clock, without zero seconds or a zero UTC offset."""
    clock, *offset = re.split(r"(?=[+-])", spelling.removesuffix("+00:00"))
    hour, minute, second, *_ = *map(int, _DIGITS.findall(clock)), 0, 0
    if clock.endswith("m"):
        hour = hour % 12 + (12 if "p" in clock else 0)
    return f"{hour:02}:{minute:02}" + (f":{second:02}" if second else "") + "".join(offset)


def _parse_match(match: re.Match[str]) -> Iterator[Value]:
    group = match.lastgroup or ""
    spelling = match[group].lower()
    match group:
        case "number":
            yield Value("number", normalize_number(spelling))
        case "time":
            yield Value("time", _normalize_time(spelling))
        case "iso" | "numeric_date" | "named_date":
            yield from _parse_date(group, spelling)
        case "url":
            yield Value("address", spelling.split("://", 1)[-1].removeprefix("www.").rstrip(".,;:!?*_/"))
        case "phone":
            yield Value("address", "+" + "".join(_DIGITS.findall(spelling)))
        case "email" | "pseudonym":
            yield Value("address", spelling)
        case "uuid":
            yield Value("uuid", spelling.replace("-", ""))
        case _:
            yield Value("id", spelling.rstrip("_"))


def iter_values(text: str) -> Iterator[tuple[Value, str]]:
    """Yield each value in `text` with its spelling, in order. The indexes of list items are not values."""
    for line in text.splitlines():
        if _VALUE_SIGN.search(line):
            index = _LIST_INDEX.match(line)
            for match in _VALUE.finditer(line, index.end() if index else 0):
                for value in _parse_match(match):
                    yield value, match[0]


def find_values(text: str) -> dict[Value, str]:
    """Return a mapping from each value in the first `MAX_SCAN_LENGTH` characters of `text` to a spelling of it."""
    return dict(iter_values(text[:MAX_SCAN_LENGTH]))


def remove_values(text: str) -> str:
    return _VALUE.sub(" ", text)
