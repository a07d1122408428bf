"""Separate the instructions of a request from the material that it quotes."""

from driftline.core.text.patterns import Pattern

QUOTED = r'"_+"'
"""The pattern of a quotation in `RequestText.masked`."""
QUOTE_MARKS = "\"'“”„«»「」『』‘`"

_DOCUMENT = "document|article|context|text|passage|email|transcript|source|content"
_QUOTED_MATERIAL = Pattern(
    r'(?s:```.*?```|""".+?""")|"[^"]+"|[“„][^“”]+[”“]|[“”][^“”"\n]+"|«[^«»]+»|「[^「」]+」|『[^『』]+』'
    r"|\B(?:'|‘)(?:[^'\n]|\b'\b)+'\B|(?m:^> .+)"
    rf"|(?s:<(?:{_DOCUMENT})>.*?</(?:{_DOCUMENT})>)"
    rf"|(?m:^(?:{_DOCUMENT}|abstract|review|texte|texto):\s*.+)"
)
_SENTENCE_ENDS = [(mark + b" ", mark + b"\n") for mark in (b".", b"?", b"!")]
_WIDE_SENTENCE_ENDS = [(mark.encode(), b"\n\n\n") for mark in "。？！"]


def normalize_text(text: str) -> str:
    """Replace typographic apostrophes and non-breaking spaces in `text` with their ASCII equivalents."""
    return text if text.isascii() else text.replace("’", "'").replace("\xa0", " ").replace("\u202f", " ")


def fold_case(raw: bytes) -> bytes:
    """Return `raw` in lower case, with every byte at its original offset."""
    return raw.lower().replace(b"\xc3\x89", b"\xc3\xa9")  # É opens many French imperatives.


class RequestText:
    """A request as written (`raw`), in lower case (`folded`) and as rules match it (`masked`), all at equal offsets.

    `masked` is in lower case, has one sentence per line, and has quoted material replaced with underscores.
    """

    __slots__ = ("folded", "masked", "raw")

    def __init__(self, raw: bytes, folded: bytes) -> None:
        buffer = bytearray(folded)
        for match in _QUOTED_MATERIAL.finditer(folded):
            start, end = match.span()
            buffer[start:end] = b'"' + b"_" * (end - start - 2) + b'"'
        masked = bytes(buffer)
        for mark, line_end in _SENTENCE_ENDS if masked.isascii() else _SENTENCE_ENDS + _WIDE_SENTENCE_ENDS:
            masked = masked.replace(mark, line_end)
        self.raw, self.folded, self.masked = raw, folded, masked

    def get_text(self, start: int, end: int) -> str:
        """Return the original text between the byte offsets `start` and `end`."""
        return self.raw[start:end].decode(errors="ignore")

    def get_unquoted_text(self, start: int, end: int) -> str:
        """Return `get_text(start, end)` without surrounding quotation marks."""
        return self.get_text(start, end).strip(QUOTE_MARKS + " ")
