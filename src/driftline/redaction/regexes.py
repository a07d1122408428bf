"""Redact the literal values in a regular expression, however they are escaped."""

import re
from collections.abc import Callable

from driftline.redaction.escapes import DecodedText

_OPTIONAL = rb"(?:[?*+]\??|\{\d+(?:,\d*)?\})?"
_SYNTAX = b"|".join(
    (
        rb"\\Q(?P<quoted>(?s:.*?))(?:\\E|\Z)",
        rb"\\x(?:\{(?P<code_point>[0-9a-fA-F]{1,5})\}|(?P<byte>[0-9a-fA-F]{2}))",
        rb"\\(?P<octal>[0-3][0-7]{2})",
        rb"(?P<space>\\s|\\? |\[(?:\\s|\\?[ .-]){2,}\])" + _OPTIONAL,
        rb"(?:\\(?P<escaped>[^A-Za-z0-9])|\[\\?(?P<member>[^\]\\^])\]|(?P<hyphen>-))\??",
        rb"\\[pP]\{\w+\}|\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]\\])*\]|\(\?(?:P?<\w+>|[a-zA-Z-]*[:)])",
        rb"\.?[*+?]|\{\d+(?:,\d*)?\}|[()|^$]",
    )
)
# Replaces an operator, so that no value spans it and no label reaches across it.
_OPERATOR = b"\n;\n"


def _decode_token(token: re.Match[bytes]) -> bytes:
    if digits := token["code_point"] or token["byte"] or token["octal"]:
        return chr(int(digits, 8 if token["octal"] else 16)).encode(errors="replace")
    return b" " if token["space"] else token["escaped"] or token["member"] or token["hyphen"] or _OPERATOR


def _expand_quoted(token: re.Match[bytes]) -> bytes:
    return token[0] if token["quoted"] is None else re.escape(token["quoted"])


def redact_regex(source: str, find_replacements: Callable[[bytes], list[tuple[int, int, str]]]) -> str:
    """`find_replacements` gets the literal text of `source`, and returns each value's start, end and pseudonym."""
    data = re.sub(_SYNTAX, _expand_quoted, source.encode())
    decoded = DecodedText(data, _SYNTAX, _decode_token)
    replacements = [
        item for item in find_replacements(decoded.data) if _OPERATOR not in decoded.data[item[0] : item[1]]
    ]
    for start, end, pseudonym in reversed(replacements):
        data = (
            data[: decoded.get_source_offset(start)]
            + pseudonym.replace("+", r"\+").encode()
            + data[decoded.get_source_offset(end) :]
        )
    return data.decode() if replacements else source
