"""The rule type, and the helpers that the detectors share."""

import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple

from driftline.core.text.patterns import Pattern, PatternMatch

SensitiveKind = Literal[
    "key", "token", "password", "private-key", "custom", "email", "phone", "card", "iban", "id", "ip",
    "name", "address", "birth-date",
]  # fmt: skip
Span = tuple[int, int]
Locator = Callable[[bytes, PatternMatch], Span | None]

# The separator between a label and its value: `phone: `, `"phone_number": "`, `phone number is `.
LABEL_GAP = (
    r"""(?i:[ _-]?(?:numbers?|num|no|nr|id)\.?)?[\s\\"'*:=#(\[.]{0,12}(?:(?i:is|was|ist|est|es)[ :]+|[：は是为]\s?)?"""
)


class SensitiveSpan(NamedTuple):
    """The offsets of a sensitive value in the unescaped text."""

    start: int
    end: int
    kind: SensitiveKind


def get_captured_span(_data: bytes, match: PatternMatch) -> Span:
    """Return the span of the first group that participated in `match`, or else of the whole match."""
    return match.span(next((index for index, group in enumerate(match.groups(), 1) if group is not None), 0))


class DetectorRule(NamedTuple):
    """`pattern` finds candidates, and `locate` returns the span of the value in one, or None.

    `pattern` must also match the text's JSON encoding, so it has no anchors and allows a backslash before a quote.
    `trigger` is a simpler pattern that every match of `pattern` contains. The prefilter searches for it first, because
    RE2 builds its automaton while it searches, and a pattern that matches part of every word multiplies the states.
    """

    kind: SensitiveKind
    pattern: Pattern
    locate: Locator = get_captured_span
    trigger: str = ""


def create_locator(accept: Callable[[str], object]) -> Locator:
    """Return a locator that yields the captured span if `accept(value)` is true."""

    def locate_value(data: bytes, match: PatternMatch) -> Span | None:
        start, end = get_captured_span(data, match)
        return (start, end) if accept(data[start:end].decode(errors="replace")) else None

    return locate_value


def load_word_list(name: str) -> list[str]:
    """Return the whitespace-separated entries of `data/NAME.txt`, without its comment lines."""
    lines = Path(__file__).with_name("data").joinpath(f"{name}.txt").read_bytes().decode().splitlines()
    return [*line.split() for line in lines if not line.startswith("# ")]


@functools.cache
def compile_regex(source: bytes) -> re.Pattern[bytes]:
    """Compile with `re`, whose calls cost less than RE2's: for short slices, and patterns that cannot backtrack."""
    return re.compile(source)


def is_preceded_by(source: bytes, data: bytes, start: int) -> bool:
    """Whether the 48 bytes before `start` end with a match of `source`."""
    return bool(compile_regex(b"(?i)(?:" + source + rb")\Z").search(data, max(0, start - 48), start))


def extract_digits(text: str) -> str:
    return "".join(filter(str.isdecimal, text))


def encode_text(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
