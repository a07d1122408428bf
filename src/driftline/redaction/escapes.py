"""Decode JSON escapes, at any depth of encoding, and full-width digits.

An escaped quote is kept, because its backslashes identify the string that it closes.
"""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable

from driftline.redaction.detectors.rules import compile_regex

# The look-behind starts a match only at the first backslash of a run, which keeps the search linear.
_BACKSLASH_RUN = rb"\\(?<!\\\\)\\*+"
_ESCAPE = _BACKSLASH_RUN + rb"(?:([nrtbf/])|u([0-9a-fA-F]{4}))"
_BACKSLASH = ord("\\")
_SIMPLE_ESCAPES = {b"t": b" ", b"/": b"/"}
WIDE_DIGIT = "[０-９]"
_WIDE_CHARACTER = "|".join("０１２３４５６７８９＋－．（）\u3000").encode()
# The characters that Japanese input methods produce for a hyphen.
_WIDE_DASHES = ("ー".encode(), "−".encode())


def _decode_escape(escape: re.Match[bytes]) -> bytes:
    if escape[1]:
        return _SIMPLE_ESCAPES.get(escape[1], b"\n")
    return chr(int(escape[2], 16)).encode(errors="replace")


def unescape_bytes(data: bytes) -> bytes:
    """Return `decode_escapes(data).data`, faster and without the offset mapping."""
    if _BACKSLASH in data and rb"\\" not in data:
        data = data.replace(rb"\n", b"\n")
    # JSON that embeds JSON, such as a tool result, often escapes only quotes.
    if _BACKSLASH not in data or data.count(_BACKSLASH) == data.count(b'\\"'):
        return data
    if compile_regex(rb"\\[tu/]").search(data):
        return compile_regex(_ESCAPE).sub(_decode_escape, data)
    return compile_regex(_BACKSLASH_RUN + rb"[nrbf]").sub(b"\n", data)


class DecodedText:
    """`source` with each match of `pattern` decoded, and a mapping from offsets in `data` to offsets in `source`."""

    def __init__(self, source: bytes, pattern: bytes | None, decode_match: Callable[[re.Match[bytes]], bytes]) -> None:
        self._ends = [0]
        self._shifts = [0]
        self._decode_match = decode_match
        self.data = compile_regex(pattern).sub(self._replace_match, source) if pattern else source

    def _replace_match(self, escape: re.Match[bytes]) -> bytes:
        decoded = self._decode_match(escape)
        self._shifts.append(self._shifts[-1] + len(escape[0]) - len(decoded))
        self._ends.append(escape.end() - self._shifts[-1])
        return decoded

    def get_source_offset(self, offset: int) -> int:
        return offset + self._shifts[bisect_right(self._ends, offset) - 1]


def decode_escapes(source: bytes) -> DecodedText:
    return DecodedText(source, _ESCAPE if b"\\" in source else None, _decode_escape)


def decode_wide_digits(source: bytes) -> DecodedText:
    """Convert the full-width digits in `source`, and the separators between them, to ASCII."""
    return DecodedText(source, b"|".join((_WIDE_CHARACTER, *_WIDE_DASHES)), _decode_wide_character)


def _decode_wide_character(match: re.Match[bytes]) -> bytes:
    return b"-" if match[0] in _WIDE_DASHES else unicodedata.normalize("NFKC", match[0].decode()).encode()
