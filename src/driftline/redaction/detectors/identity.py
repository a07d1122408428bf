"""Names, street addresses and dates of birth that running text labels as such."""

import functools

from driftline.core.text.patterns import Pattern, PatternMatch
from driftline.redaction.detectors import fields
from driftline.redaction.detectors.identity_values import match_value
from driftline.redaction.detectors.rules import DetectorRule, SensitiveKind, Span, compile_regex, is_preceded_by

# After a label in prose, YAML, XML, a query string or a keyword argument. `fields` reads quoted keys.
_SIGN = r"""(?:\**[ \t]?(?::|=|：)\**[ \t]*(?:\\*["'])?|>)"""
_NAME_START = r"([A-Z]|[^\x00-\x7f])"
_INTRODUCTION = (
    r"(?i:\b(?:my|his|her)(?: (?:full|first|last|legal))? (?:sur)?name(?: is|'s|’s)|\bname is under|mein name ist"
    r"|ich hei(?:ß|ss)e|je m['’]appelle|me llamo|mi nombre es|meu nome é|mi chiamo):? \**"
)
_DELIVERY = (
    r"(?i:\b(?:(?:ship(?:ped|ping)?|deliver(?:ed|y)?|sen[dt]|mail(?:ed)?)"
    r"(?: (?:it|this|them|(?:my|the|your) [a-z]+))? to"
    r"|(?:lives?|living|resides?|residing) at|moved to)):?"
)
# A house number, or a few words (a recipient or a street's name) and then one.
_ADDRESS_START = r"""\s*((?:(?:[A-Z]|[^\x00-\x7f])[^\s\d:"]*\s*(?:(?:de|del|la|da|do|van) )*)*\d)"""
_DATE_START = r"(\d|[A-Za-z]+\.? \d)"
_OBJECT_ATTRIBUTE = (
    rb"(?i)\b(?:price|cost|sku|brand|version|description|d?type|category|ingredients|cuisine|rating|quantity|size"
    rb"|model|parameters|arguments|namespace|population|genre|tagline|slogan|features|summary|uses|runs-on)\W{0,3}:"
)
_PERSON_ATTRIBUTE = rf"(?i)\b(?:{fields.PERSON_ATTRIBUTE}|address)\W{{0,3}}:".encode()
_CONTEXT_LENGTH = 160
_LABEL_END = r"""(?:\**[ \t]?[:=：]|>|\\*["']| (?:is|to|es))"""
# Every match of `RULES` or `fields.FIELD` contains this trigger. Common words count only in the position of a label.
KEYWORD = (
    rf"(?i:name(?:s?{_LABEL_END}|.?on|’s)|addr(?:ess(?:es)?)?(?:{_LABEL_END}|.?(?:line|[12]))|adresse|street"
    r"|(?:ship(?:ped|ping)?|deliver(?:ed|y)?|sen[dt]|mail(?:ed)?|moved)"
    r" (?:to|it to|th[a-z]+ to|(?:my|the|your) [a-z]+ to)"
    r"|(?:ship|bill|deliver).?to|(?:liv|resid)[a-z]+ at|nom(?:bre|e )|prénom|apellido|ich hei|appelle|llamo|chiamo"
    r"|anschrift|direcci|birth|born|d\.?o\.?b|geburts|naissance|nacimiento)|名|住所|地址|生年|出生"
)


def _locate_value(data: bytes, match: PatternMatch, *, kind: SensitiveKind) -> Span | None:
    start = match.span(1)[0]
    end = match_value(kind, data, start)
    return (start, end) if end else None


def _locate_introduced_name(data: bytes, match: PatternMatch) -> Span | None:
    """Also locate a lower-case name, if it is all that remains of its clause: "my name is ann lee, and"."""
    start = match.span(1)[0]
    if end := match_value("name", data, start):
        return start, end
    end = match_value("name", data, start, allow_lowercase=True)
    if not end or data.count(b" ", start, end) > 2 or not compile_regex(rb'[,.!\n"\\]| and | i |\Z').match(data, end):
        return None
    is_predicate = compile_regex(rb"\b(?:\w{3,}(?:ed|ing|ly|ble)|wrong|incorrect|misspelt|too|very|an?|\w+ant)\b")
    return None if is_predicate.search(data, start, end) else (start, end)


def _locate_generic_name(data: bytes, match: PatternMatch) -> Span | None:
    """Locate the value of a bare `Name:`, unless a word before it or the labels around it describe an object."""
    label_start = match.span()[0]
    span = _locate_value(data, match, kind="name")
    if not span or is_preceded_by(rb"[<.-]", data, label_start):
        return None
    qualifier = compile_regex(rb"([A-Za-z']+) \Z").search(data, max(0, label_start - 24), label_start)
    if qualifier and qualifier[1].lower() not in (b"my", b"your", b"his", b"her", b"user", b"client", b"member"):
        return None
    context = data[max(0, label_start - _CONTEXT_LENGTH) : span[1] + _CONTEXT_LENGTH]
    if compile_regex(_PERSON_ATTRIBUTE).search(context):
        return span
    is_prose = bool(qualifier) or data[label_start : label_start + 1] == b"N"
    return span if is_prose and not compile_regex(_OBJECT_ATTRIBUTE).search(context) else None


def _create_rule(kind: SensitiveKind, source: str) -> DetectorRule:
    return DetectorRule(kind, Pattern(source), functools.partial(_locate_value, kind=kind), KEYWORD)


RULES = (
    _create_rule("name", rf"(?i:{fields.NAME_LABEL})(?:{_SIGN}| is ){_NAME_START}"),
    DetectorRule("name", Pattern(rf"{_INTRODUCTION}([A-Za-z]|[^\x00-\x7f])"), _locate_introduced_name, KEYWORD),
    DetectorRule("name", Pattern(rf"\b(?i:name){_SIGN}{_NAME_START}"), _locate_generic_name, KEYWORD),
    _create_rule(
        "address",
        rf"(?i:{fields.STREET_LABEL}|{fields.ADDRESS_LABEL})"
        rf"(?:{_SIGN}| (?:is(?: now)?|to|ist|est|es):? ){_ADDRESS_START}",
    ),
    _create_rule("address", rf"{_DELIVERY} {_ADDRESS_START}"),
    _create_rule("birth-date", rf"(?i:{fields.BIRTH_LABEL}|\bI was born(?: on)?)(?:{_SIGN}| is | ){_DATE_START}"),
)
