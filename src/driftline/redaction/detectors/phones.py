"""Phone numbers: international, in common national spellings, or beside a label or a cue word."""

from collections.abc import Iterator

lazy import phonenumbers

from driftline.core.text.patterns import Pattern, PatternMatch
from driftline.redaction.detectors.rules import (
    LABEL_GAP,
    DetectorRule,
    Span,
    compile_regex,
    extract_digits,
    get_captured_span,
    is_preceded_by,
)

_GAP = r"[ .\x{a0}\x{2010}-\x{2013}\x{202f}-]"
LABEL = (
    r"(?i:phone(?:'s)?|\b(?:call|dial|contact)|\btel\b|\bmobile|\bcell\b|\bfax|whatsapp"
    r"|msisdn|\b(?:call|text|reach|ring) (?:me|us|him|her|them)"
    r"(?: back)?(?: at| on)?|\bmy number|telefon(?:nummer|e|o)?|teléfono|téléphone|\bhandy|celular|móvil"
    r"|телефон|電話(?:番号)?|电话(?:号码)?|手机号?码?|携帯|전화(?:번호)?)"
)
_POSSESSIVE = r"(?:my|his|her|our|your|their) (?:(?:new|old|other|home|work|office|direct|personal) )?"
# These also have other meanings, so the digits beside one must form an assigned number.
CUE = (
    r"(?i:phone|\b(?:call(?:s|ed|ing|er|back)?|dial(?:l?ed)?|contact(?:ed)?|text(?:ed)?|sms|reach(?:ed|able)?|ring"
    r"|tel|ph|mob|mobile|cell|fax|landline|hotline|helpline|voicemail"
    r"|ruf|rufnummer|anrufen|erreichbar|llama"
    rf"|llámame|llamar|ligue|appelez|appelle|portable)|whatsapp|\b{_POSSESSIVE}number"
    r"|tele?fon(?:nummer|e|o)?|teléfono|téléphone|móvil|celular|拨打|致电|联系|連絡先|연락처)"
)
_CUE_GAP = (
    r"""(?i:(?:[ -][a-z']+){0,4} (?:at|on|to|is|was|now|via|from|unter|al|au|para)| me| us"""
    r"""|[_ ](?:to|from|id|number))?[\s\\"':=,.(-]{0,6}(?:：|は|是)?"""
)
_TRAILING_CUE = rf"(?i: is {_POSSESSIVE}(?:number|phone|mobile|cell)| \((?:phone|mobile|cell))"
_NEARBY_CUE = rf"""(?:{CUE}|{LABEL})(?![a-z]|(?<=text)\\*["':])|(?i:\bnumber\b|\b(?:me|us) (?:at|on)\b)|\w@\w"""
# No Unix time in seconds has this shape.
BARE_DIGITS = r"\b(0[1-9]\d{7,10}|1?[2-9]\d{9}|1[3-9]\d{9}|[6-9]\d{8})\b"
_NATIONAL = (
    rf"\(0\d{{1,4}}\) ?\d{{3,4}}{_GAP}?\d{{3,4}}\b|\b0[1-9](?:{_GAP}\d\d){{4}}\b"
    r"|\b0[1-9]\d{0,3}[ /-](?:\d{2,4}[ -]\d{3,4}|\d{3} \d\d \d\d|\d{5,8})\b"
    r"|\(\d\d\) ?9?\d{4}-\d{4}\b|\b1[3-9]\d[ -]\d{4}[ -]\d{4}\b"
)
_TRUNK_REGIONS = ("GB", "FR", "JP", "AU", "IN", "NL", "KR", "CH", "DE")
OTHER_NUMBER_LABEL = (
    rb"\b(?:order|invoice|ticket|part|sku|serial|tracking|isbn|ref|reference|model|item|case|version|id)"
    rb"""(?:[ _]?(?:number|no|id))?(?: is)?[\s\\"':#.=]*"""
)


_NON_PHONE_LABEL = (
    rb"(?<!caller )" + OTHER_NUMBER_LABEL + rb"""|account(?: number)?(?: is)?\W*|(?<!caller)_id\W*|\btext\\*["':]\W*"""
)
_BARE_REGIONS = {9: ("ES",), 10: ("US", "IN"), 11: ("US", "CN")}
_INT32_LIMITS = ("2147483647", "2147483648")


def _is_phone_number(text: str, region: str | None, *, must_be_assigned: bool = True) -> bool:
    """Whether `text` is an assigned number in `region` or, without `must_be_assigned`, has a valid length."""
    try:
        number = phonenumbers.parse(text, region)
    except phonenumbers.NumberParseException:
        return False
    if must_be_assigned:
        return phonenumbers.is_valid_number(number)
    return phonenumbers.is_possible_number_with_reason(number) == phonenumbers.ValidationResult.IS_POSSIBLE


def _is_reserved(value: bytes) -> bool:
    return extract_digits(value.decode()).removeprefix("1").startswith("20255501")


def _iterate_prefixes(value: bytes) -> Iterator[bytes]:
    """Yield `value`, then each shorter prefix of its digit groups, since the last groups may be another number."""
    for group in reversed(list(compile_regex(rb"\d+").finditer(value))):
        yield value[: group.end()]


def is_standalone(data: bytes, start: int, end: int) -> bool:
    """Whether `start:end` is not part of a longer number, an arithmetic expression or an identifier."""
    return not (
        is_preceded_by(rb"\w-|\d[.+*^]|[$^]", data, start) or compile_regex(rb"[-.*^]\d|-[A-Za-z]+\d").match(data, end)
    )


def _locate_international(data: bytes, match: PatternMatch) -> Span | None:
    start, end = match.span()
    value = data[start:end]
    if (
        is_preceded_by(rb"[\w)]", data, start)
        or _is_reserved(value)
        or compile_regex(rb"\+\d+\.\d+|.*\d[ -]\d[ -]\d[ -]\d\b.*").fullmatch(value)
    ):
        return None
    # An amount or a term of a sum, unless it is an assigned number.
    is_ambiguous = compile_regex(rb"\+\d{1,10}|\+\d{1,3}(?:[ .]\d{3})+").fullmatch(value)
    if is_ambiguous and is_preceded_by(rb"[\d)] ", data, start):
        return None
    for must_be_assigned in (True,) if is_ambiguous else (True, False):
        for prefix in _iterate_prefixes(value):
            text = "+" + prefix.decode().removeprefix("%2B").removeprefix("+").removeprefix("00")
            if len(extract_digits(text)) >= 9 and _is_phone_number(text, None, must_be_assigned=must_be_assigned):
                return start, start + len(prefix)
    return None


def _is_number_list(data: bytes, start: int, end: int) -> bool:
    """Whether the span is three space-separated integers, as in `250 300 1200`, with no cue for a phone nearby."""
    if not compile_regex(rb"[1-9]\d+ [1-9]\d+ [1-9]\d+").fullmatch(data, start, end) or b" 555 " in data[start:end]:
        return False
    context = data[max(0, start - 60) : end + 30]
    return not compile_regex(_NEARBY_CUE.encode()).search(context)


def _locate_north_american(data: bytes, match: PatternMatch) -> Span | None:
    start, end = match.span()
    value = data[start:end]
    if _is_reserved(value) or not is_standalone(data, start, end) or is_preceded_by(OTHER_NUMBER_LABEL, data, start):
        return None
    if (
        value.count(b" ") > 1
        and b"(" not in value
        and (is_preceded_by(rb"\d ", data, start) or compile_regex(rb" \d").match(data, end))
    ):
        return None
    if _is_number_list(data, start, end):
        return None
    return (start, end) if b"(" in value or b"555" in value or _is_phone_number(value.decode(), "US") else None


def _locate_national(data: bytes, match: PatternMatch) -> Span | None:
    start, end = match.span()
    text = data[start:end].decode()
    digits = extract_digits(text)
    if not 9 <= len(digits) <= 12 or set(digits) <= {"0", "1"} or not is_standalone(data, start, end):
        return None
    if is_preceded_by(OTHER_NUMBER_LABEL + rb"|\d[ /:]", data, start) or compile_regex(rb" \d\d\d?\b").match(data, end):
        return None
    if compile_regex(rb"\d{5}-\d{4}|01 02 03 04 05").fullmatch(
        data[start:end]
    ):  # A ZIP+4 code, or a counting sequence.
        return None
    if _is_number_list(data, start, end):
        return None
    regions = _TRUNK_REGIONS if digits[0] == "0" else ("BR",) if text[0] == "(" else ("CN",)
    return (start, end) if any(_is_phone_number(text, region) for region in regions) else None


def _is_call_or_contact_id(data: bytes, start: int) -> bool:
    """Whether the digits at `start` are the id of a call or a contact."""
    return is_preceded_by(rb"(?:call|contact)[ _-]?(?:id)?[\W_]{2,}|(?:call|contact)[ _-]?id\W*", data, start)


def _locate_cued(data: bytes, match: PatternMatch) -> Span | None:
    start, end = get_captured_span(data, match)
    digits = data[start:end].decode()
    if _is_reserved(data[start:end]) or digits in _INT32_LIMITS or not is_standalone(data, start, end):
        return None
    if _is_call_or_contact_id(data, start) or is_preceded_by(_NON_PHONE_LABEL, data, start):
        return None
    regions = _TRUNK_REGIONS if digits[0] == "0" else _BARE_REGIONS[len(digits)]
    return (start, end) if any(_is_phone_number(digits, region) for region in regions) else None


def _locate_labelled(data: bytes, match: PatternMatch) -> Span | None:
    start, end = get_captured_span(data, match)
    if data[start - 1 : start] == b"(" and b")" in data[start:end]:
        start -= 1
    if _is_reserved(data[start:end]) or compile_regex(
        rb"\d{4}-\d\d-\d\d\b|\d\d?[./-]\d\d?[./-]\d{4}\b|\d+\.\d+\b(?!\.)|\d{4}-(?:19|20)\d\d\b"
    ).match(data, start):
        return None
    if _is_call_or_contact_id(data, start) and data[start:end].isdigit():
        return None
    prefix = next(
        (prefix for prefix in _iterate_prefixes(data[start:end]) if 7 <= len(extract_digits(prefix.decode())) <= 15),
        None,
    )
    return (start, start + len(prefix)) if prefix else None


RULES = (
    DetectorRule(
        "phone",
        Pattern(
            rf"(?:\+|%2B)[1-9](?:(?:{_GAP}|/| [/-] )?\(?\d\)?){{6,16}}\d\b|\b00[1-9]\d{{0,2}}(?: \d{{1,8}}){{2,5}}\b"
        ),
        _locate_international,
    ),
    DetectorRule(
        "phone",
        Pattern(rf"(?:\b1{_GAP})?(?:\([2-9]\d\d\){_GAP}?|\b[2-9]\d\d{_GAP})\d{{3}}{_GAP}\d{{4}}\b"),
        _locate_north_american,
    ),
    DetectorRule("phone", Pattern(_NATIONAL), _locate_national),
    DetectorRule("phone", Pattern(rf"{LABEL}{LABEL_GAP}(\+?\d(?:\)?{_GAP}?\(?\d){{6,15}})\b"), _locate_labelled),
)
# Cues are common words, which would slow every search. They are searched only in a text that has bare digits.
CUED_RULE = DetectorRule(
    "phone", Pattern(f"{CUE}{_CUE_GAP}{BARE_DIGITS}|{BARE_DIGITS}{_TRAILING_CUE}"), _locate_cued, trigger=BARE_DIGITS
)
