"""Rewrite an RE2 pattern so that `\\w`, `\\d`, `\\s` and `\\b` cover every script."""

import functools
import re
import sys
import unicodedata

import re2

BOUNDARY_GROUP_PREFIX = "driftline_boundary_"
_CLASS_MEMBERS = {"w": r"\pL\pM\pN_", "d": r"\p{Nd}", "s": r"\t\n\v\f\r\x{85}\pZ"}
_ESCAPE = r"\\Q.*?(?:\\E|\Z)|\\."
_TOKEN = rf"(?s){_ESCAPE}|\[\^?\]?(?:\[:\^?[a-z]+:\]|\\.|[^\]])*\]"
# Thai, Lao, and the scripts of China, Japan and Korea, in which no space precedes or follows a Latin word.
_UNSPACED_SCRIPT = r"[\u0e00-\u0eff\u2e80-\ud7ff\uf900-\uffef]"


@functools.cache
def _build_complement(members: str) -> str:
    """Return the ranges of all characters outside `members`: RE2 cannot negate a union inside a bracket class."""
    characters = "".join(map(chr, [*range(0xD800), *range(0xE000, sys.maxunicode + 1)]))
    runs = (match.group().decode() for match in re2.finditer(f"[^{members}]+".encode(), characters.encode()))
    return "".join(rf"\x{{{ord(run[0]):x}}}-\x{{{ord(run[-1]):x}}}" for run in runs)


def _expand_member(escape: re.Match[str]) -> str:
    members = _CLASS_MEMBERS.get(escape[1].lower())
    if members is None:
        return escape[0]
    # A hyphen after a class, as in `[\w-.]`, is literal, and must not start a range after the expansion.
    return (members if escape[1].islower() else _build_complement(members)) + ("\\-" if escape[2] else "")


def translate_pattern(source: str, *, keep_ascii_boundaries: bool) -> str:
    """Return `source` with Unicode classes, and an empty named group at each `\\b` or `\\B` for the caller to check.

    The name of a group ends in its escape's letter. With `keep_ascii_boundaries`, the escape stays beside the group.
    """

    def translate_token(token: re.Match[str]) -> str:
        text = token[0]
        if text.startswith("["):
            return re.sub(r"(?s)\\(.)(-?)", _expand_member, text)
        if text in (r"\b", r"\B"):
            return f"(?P<{BOUNDARY_GROUP_PREFIX}{token.start()}{text[1]}>{text if keep_ascii_boundaries else ''})"
        members = _CLASS_MEMBERS.get(text[1:].lower())
        return text if members is None else f"[{'' if text.islower() else '^'}{members}]"

    return re.sub(_TOKEN, translate_token, source)


def is_word_boundary(data: bytes, offset: int) -> bool:
    """Return whether a word of any script starts or ends at `offset` of the UTF-8 text `data`."""
    before = data[max(0, offset - 4) : offset].decode(errors="ignore")[-1:]
    after = data[offset : offset + 4].decode(errors="ignore")[:1]
    word_count = sum(character == "_" or unicodedata.category(character)[0] in "LMN" for character in before + after)
    return word_count == 1 or (word_count == 2 and len(re.findall(_UNSPACED_SCRIPT, before + after)) == 1)
