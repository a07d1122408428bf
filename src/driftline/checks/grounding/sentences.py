"""Split a text into sentences, in any script."""

import re
from typing import NamedTuple

# A full stop after an initial, a list index or a title does not end a sentence, nor does a wrapped line.
_BOUNDARY = re.compile(
    r"[.!?。！？؟।\n](?:(?<=[。！？؟।])[」』”]?\s*|(?<=\n)(?:(?<![a-z,]\n)|(?! *[a-z]++[^\w:]))\s*|"
    r"(?<!\n)(?<!\b[A-Z]\.)(?<!\b[A-Z][a-z]\.)(?<!\.[a-z]\.)(?<!\n\d\.)(?<!\A\d\.)(?<!Mrs\.)"
    r"(?:[\"'”’)*]{0,2}\s+(?![a-z])|(?<=[a-z]{2}.)(?=[A-Z][a-z]+ )))"
)


class Span(NamedTuple):
    """The character offsets of a part of a text."""

    start: int
    end: int

    def get_text(self, text: str) -> str:
        return text[self.start : self.end]


def split_sentences(text: str, start: int = 0, end: int | None = None) -> list[Span]:
    """Return the sentences between `start` and `end`, without surrounding white space."""
    end = len(text) if end is None else end
    spans = []
    for offset in (*(match.end() for match in _BOUNDARY.finditer(text, start, end)), end):
        part = text[start:offset]
        if length := len(part.strip()):
            start += len(part) - len(part.lstrip())
            spans.append(Span(start, start + length))
        start = offset
    return spans
