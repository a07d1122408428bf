"""Detect the notations other than JSON."""

import re
from typing import Literal, NamedTuple

Notation = Literal["yaml", "csv", "xml", "code"]

CODE_SIGNS = re.compile(r"[`={}|]|\w\(|(?i:\bselect\b.{1,200}\bfrom\b)|\s--?[a-z]|\n(?:  |\t)")
_SAMPLE_LENGTH = 5000
# A block further down is an example within an explanation.
_LEAD_IN = r"\A(?:[^\n]{0,100}\n+)?```"


class _NotationPatterns(NamedTuple):
    """A baseline has the notation if `strict` matches. A reply has lost it only if `trace` does not match either."""

    name: str
    strict: str
    trace: str


NOTATIONS: dict[Notation, _NotationPatterns] = {
    "yaml": _NotationPatterns(
        "YAML",
        _LEAD_IN + r"ya?ml|\A(?:---\n)?(?:- )?[\w-]{1,60}:(?: [^\n]*+)?\n *+(?:- |[\w-]{1,60}:)",
        r"(?m)^[ -]{0,40}[\w\"'-]{1,60}:(?:\s|$)|\{",
    ),
    "csv": _NotationPatterns(
        "CSV",
        _LEAD_IN + r"csv|\A[^\n,]{1,60},\S[^\n]*+\n[^\n,]{0,200},\S",
        r"[,;\t][^\n]{0,400}+\n[^\n,;\t]{0,400}+[,;\t]|\w,[^\s\d]|\d,\d\d?\b|```",
    ),
    "xml": _NotationPatterns("XML", _LEAD_IN + r"xml|\A<[?A-Za-z]", r"<[/?]?[A-Za-z]"),
    "code": _NotationPatterns(
        "code",
        r"\A(?:SELECT |WITH \w+ AS|INSERT INTO |UPDATE \w+ SET |DELETE FROM |CREATE TABLE |#!/|"
        r"(?:async )?(?:def|function|func|fn) \w+\(|import [\w.]+[;\n]|from [\w.]+ import )",
        CODE_SIGNS.pattern,
    ),
}


def is_written_in_notation(notation: Notation, text: str) -> bool:
    return re.search(NOTATIONS[notation].strict, text[:_SAMPLE_LENGTH]) is not None


def has_notation_trace(notation: Notation, text: str) -> bool:
    return (
        is_written_in_notation(notation, text)
        or re.search(NOTATIONS[notation].trace, text[:_SAMPLE_LENGTH]) is not None
    )
