"""The shapes of names, street addresses and dates of birth, which count as such only after a label."""

import functools
import re
from collections.abc import Iterator

from driftline.redaction.detectors.rules import SensitiveKind, compile_regex, load_word_list

_NAME_WORD = r"(?:[^\W\d_]\.(?= )|[^\W\d_]++(?:(?:-|['’](?!s\b))[^\W\d_]++)*+)"
_TITLES = frozenset(["mr", "mrs", "ms", "mx", "miss", "dr", "prof", "herr", "frau", "jr", "sr"])
_TITLE_PREFIX = r"(?:(?:Mrs?|Ms|Mx|Miss|Dr|Prof|Herr|Frau)\.? )*"
_PARTICLES = frozenset(["al", "bin", "da", "de", "del", "della", "den", "der", "di", "dos", "du", "la", "van", "von"])
_NON_NAME_WORD = f"(?i:{'|'.join(load_word_list('non_name_words'))})"
_ORGANIZATION = r"(?i)\b(?:inc|llc|ltd|gmbh|corp|corporation|company|team|support|service|university|bank|hotel)\b"
# As parts of a name, these are too common in other senses to be replaced wherever they occur.
_AMBIGUOUS_PARTS = frozenset(["Will", "May", "March", "April", "June", "August", "Test", "Can", "New", "One"])

_MONTH = r"(?i:jan|feb|m[aä]r|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]{0,6}\.?"
_DATE = (
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?(?:T[\d:.]+Z?)?|\d\d?[-/.]\d\d?[-/.]\d\d(?:\d\d)?|(?:19|20)\d{6}|\d{4}年\d\d?月\d\d?日"
    rf"|\d\d?(?:st|nd|rd|th|\.)?(?: of | de |[ -]){_MONTH},?(?: de |[ -])\d{{4}}"
    rf"|{_MONTH} \d\d?(?:st|nd|rd|th)?,? \d{{4}})(?!\d)"
)

_STREET_TYPE = rf"(?i:{'|'.join(load_word_list('street_types'))})\b"
_PROPER_WORD = r"[A-ZÀ-ÞĀ-Ž][\w'’-]*+"
_UNIT = r"(?i:apt|apartment|suite|ste|unit|flat|floor|room|#)\.? ?#?\w?\d\w{0,4}"
_STREET = (
    rf"(?:{_UNIT},? )?(?:\d{{1,6}}[A-Za-z]?(?:[-/]\d{{1,4}})?,? (?:(?:[\w'’.-]++ ){{1,4}}?{_STREET_TYPE}"
    rf"|(?i:rue|avenue|boulevard|chemin|allée|place)(?: [a-zé']{{1,4}}){{0,2}}(?: ?{_PROPER_WORD}){{1,3}}"
    rf"|{_PROPER_WORD}(?=[ ,.]|$))"
    rf"|(?:{_PROPER_WORD} ){{0,2}}[\w-]{{0,30}}(?i:stra(?:ß|ss)e|str\.|weg|platz|allee|gasse|straat|laan|gracht|gatan"
    r"|vägen|vej|damm|ring) \d{1,4}[a-z]?\b"
    r"|(?:Calle|Avenida|Av\.|Rua|Via|Viale|Piazza|Plaza|Paseo|ul\.) (?:[^\W\d]++,? ){1,5}\d{1,5}\b"
    r"|(?i:p\.? ?o\.? box) \d+)"
)
_POSTAL_CODE = r"(?:\d{4,6}(?:-\d{3,4})?|[A-Z]{1,2}\d[A-Z\d]? ?\d[A-Z][A-Z\d])\b(?![-/.:]\d)"
_LOCALITY = rf"(?:{_UNIT}|{_POSTAL_CODE}|[A-Z]{{2}}(?= \d)|(?!{_NON_NAME_WORD}\b){_PROPER_WORD}(?![:@]))"
# A further line belongs to the address if it holds a unit or a postal code and no label.
_NEXT_LINE = rf" *\r?\n *(?=[^\n:]{{0,40}}?(?:{_UNIT}|{_POSTAL_CODE}))"
_ADDRESS = (
    rf"(?:(?:{_PROPER_WORD} ){{0,3}}{_PROPER_WORD}(?:, |,? *\r?\n *))?{_STREET}"
    rf"(?:(?:\.?, |(?<=\b[A-Z][a-z])\. (?={_UNIT})| |,?{_NEXT_LINE}){_LOCALITY}){{0,12}}"
    r"|(?:〒?\d{3}-\d{4} ?)?[一-鿿]{2,4}[都道府県省市][一-鿿ァ-ヶ]{1,20}\d[\d一-鿿-]{0,20}"
)
_MAX_VALUE_LENGTH = 300


@functools.cache
def _compile_str(source: str) -> re.Pattern[str]:
    return re.compile(source)


def _match_name(text: str, *, allow_lowercase: bool) -> int:
    """Return the length of the name at the start of `text`, or 0."""
    title = _compile_str(_TITLE_PREFIX).match(text)
    offset, end = title.end() if title else 0, 0
    for _ in range(6):
        match = _compile_str(_NAME_WORD).match(text, offset)
        if not match or _compile_str(_NON_NAME_WORD).fullmatch(match[0]):
            break
        if _compile_str(r"[\w@(=/]|\.\w|-\d").match(text, match.end()) or (end and text.startswith(":", match.end())):
            break
        if allow_lowercase or not match[0].islower():
            end = match.end()
        elif match[0] not in _PARTICLES:
            break
        if not text.startswith(" ", match.end()):
            break
        offset = match.end() + 1
    return end if end > 1 and not _compile_str(_ORGANIZATION).search(text, 0, end) else 0


def match_value(kind: SensitiveKind, data: bytes, start: int, *, allow_lowercase: bool = False) -> int | None:
    """Return the end offset of the value of `kind` that begins at `start` in running text, or None."""
    text = data[start : start + _MAX_VALUE_LENGTH].decode(errors="surrogateescape")
    if kind == "name":
        length = _match_name(text, allow_lowercase=allow_lowercase)
    else:
        match = _compile_str(_ADDRESS if kind == "address" else _DATE).match(text)
        length = match.end() if match else 0
    return start + len(text[:length].encode(errors="surrogateescape")) if length else None


def is_field_value(kind: SensitiveKind, value: bytes) -> bool:
    """Whether all of `value`, stored under a key of `kind`, is data and not a placeholder, type or description."""
    text = value.decode(errors="replace").strip()
    if (
        len(value) > _MAX_VALUE_LENGTH
        or not _compile_str(r"\w").search(text)
        or _compile_str(_NON_NAME_WORD).fullmatch(text)
    ):
        return False
    if _compile_str(r"(?i)^(?:the|your|enter|n/a)\b|^[<\[{$%]|\b(?:name|address|same as)\b|[_@…]|://|\.{3}").search(
        text
    ):
        return False
    if kind == "birth-date":
        return bool(_compile_str(rf"{_DATE}|\d{{4,13}}").fullmatch(text))
    if kind == "name":
        return len(text) > 1 and text.count(" ") < 6 and not _compile_str(r"[\d/:=()<>|!?\\\n]|\w\w\.\w").search(text)
    return True


def is_street_address(value: bytes) -> bool:
    """Whether `value` holds a street and a number, unlike a network, memory or wallet address."""
    return bool(_compile_str(_ADDRESS).search(value[:_MAX_VALUE_LENGTH].decode(errors="replace")))


def list_recurring_forms(kind: SensitiveKind, value: bytes) -> Iterator[bytes]:
    """Yield the forms in which a name or address is recognized without its label: whole, and its distinctive parts."""
    if kind == "address":
        # A city alone is too likely to recur in another role, such as a flight's destination.
        for part in (value, *compile_regex(rb", *|\s*\n\s*").split(value)):
            if len(part) >= 5 and compile_regex(rb"\d|\w " + _STREET_TYPE.encode()).search(part):
                yield part
        return
    text = value.decode(errors="replace")
    for form in (text, text.title(), text.upper()) if " " in text else ():
        yield form.encode()
    for word in _compile_str(_NAME_WORD).findall(text):
        is_generic = word.lower() in _TITLES or word.lower() in _PARTICLES or word.title() in _AMBIGUOUS_PARTS
        if len(word.encode()) >= 3 and not is_generic and not _compile_str(_NON_NAME_WORD).fullmatch(word):
            yield from {word.title().encode(), (word.title() if word.islower() else word).encode()}
