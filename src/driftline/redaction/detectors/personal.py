"""Email addresses, cards, bank accounts, identity numbers and public IP addresses."""

import ipaddress
from collections.abc import Callable

from driftline.core.text.patterns import Pattern, PatternMatch
from driftline.redaction.detectors import checksums
from driftline.redaction.detectors.phones import OTHER_NUMBER_LABEL, is_standalone
from driftline.redaction.detectors.rules import (
    LABEL_GAP,
    DetectorRule,
    Span,
    compile_regex,
    create_locator,
    extract_digits,
    get_captured_span,
    is_preceded_by,
    load_word_list,
)

# Letters of scripts that put spaces between words. In the others an address ends where the script changes.
_LETTER = r"A-Za-z\x{c0}-\x{d6}\x{d8}-\x{f6}\x{f8}-\x{5f2}\x{620}-\x{963}\x{1e00}-\x{1fff}"
_CJK = r"\x{3041}-\x{30fa}\x{4e00}-\x{9fff}\x{ac00}-\x{d7a3}"
_EMAIL = (
    rf"(?:[{_LETTER}\d_](?:[{_LETTER}\d_.+-]|%2[Bb]|'[A-Za-z][A-Za-z])*(?:@|%40|＠| ?[\[(]at[\])] ?)"
    rf"(?:[{_LETTER}\d-]+(?:\.| ?[\[(]dot[\])] ?))+(?:xn--[a-z\d]+|[A-Za-z]{{2,}}|рф|ελ|укр)"
    rf"|(?:[{_CJK}]{{1,8}}|[\w.]+)@(?:[{_CJK}\w-]+\.)+(?:[a-z]{{2,}}|中国|公司|广告|한국))"
)
_NON_DOMAIN_SUFFIX = rb"(?i).*\.(?:png|jpe?g|gif|svg|webp|js|ts|css|json|txt|tgz|service|weight|shape|dot|transpose|x)"
_ISSUERS = (
    rb"4\d{12}(?:\d{3}){0,2}|(?:5[0-8]|2[2-7]|35|6\d|8[12])\d{14}|3[47]\d{13}|3[0689]\d{12}|(?:62|35|6[37])\d{17}"
)
# One id in 30,000 that is written as 16 hexadecimal digits would pass the card checks.
_NON_CARD_LABEL = (
    OTHER_NUMBER_LABEL + rb"""|(?:(?<!card)_id|ids|hash|digest|conversation|fingerprint|seed|trace|span)[\s\\"':=\[]*"""
)
_IBAN = "|".join(
    rf"(?i:\b(?:{countries})\d\d(?:[ -]?[A-Z0-9]){{{int(length) - 4}}}\b)"
    for length, countries in (entry.split(":") for entry in load_word_list("iban_lengths"))
)
LABEL = (
    r"(?i:\b(?:ssn|itin|nino|ein|nhs|dni|nie|cpf|bsn|pesel|nric|curp|tfn|mrn)|_ssn|social[ _]security|aadhaa?r"
    r"|social[ _]insurance|national[ _]?(?:insurance|id(?:entity|entification)?)|passport|tax(?:payer)?[ _-]?id"
    r"|driv(?:er'?s?|ing)[ _]licen[sc]e|personnummer|steuer-?id|codice fiscale"
    r"|medicare (?:number|id)|\bni (?:number|no)|(?-i:\bSIN|\bPAN|\bTIN)"
    r"|(?:account|\bacct\.?|\ba/c)[ _-]?(?:number|num|no\b|nr|#)|kontonummer|n[uú]mero de (?:cuenta|compte)|口座番号"
    r"|bank[ _]account|routing[ _]number|身份证号?码?|マイナンバー|주민등록번호)"
)
_VERSION = (
    rb"""(?:version|ver|release|build|firmware|section|clause|chapter|paragraph|oid|rev|upgrade|update|upgraded|updated"""
    rb"""|patch|driver|kernel|sdk|chrome|step|figure|table|item|\xc2\xa7)s?(?: is| to| from| number)?[\s\\"':=.]*"""
    rb"|[a-z]/(?<!//)|==|\d\.|[a-z]-"
)
_SOFTWARE_TERM = (
    rb"(?i)\b(?:versions?|(?:up|down)grad\w+|updat\w+|(?:re|un)?install\w*|releas\w+|shipp?\w*|bump\w*|builds?"
    rb"|patch\w*|run(?:s|ning)?|fixed|changelog|app|package"
    rb"|library|plugin|python|java|windows|android|ios|macos|firefox)\b"
)
_NETWORK_TERM = (
    rb"(?i)\b(?:ips?|ipv4|addr\w*|hosts?|servers?|nodes?|clients?|connect\w*|log(?:ged)? ?in|requests?"
    rb"|traffic|dns|ports?|ping|ssh|curl|firewall|(?:un)?block\w*|\w+list(?:ed)?|proxy|gateway|records?)\b"
    rb"|\.\d+[:/]\d|\b(?:at|on) \d+\."
)
_RESOLVERS = ("8.8.8.8", "8.8.4.4", "1.1.1.1", "1.0.0.1", "9.9.9.9", "1.2.3.4")


def _locate_email(data: bytes, match: PatternMatch) -> Span | None:
    start, end = match.span()
    if data[start - 1 : start] == b"%" and compile_regex(rb"[0-9A-F]{2}[^@%]").match(data, start):
        start += 2
    value = data[start:end]
    if (
        value.startswith(b"git@")
        or compile_regex(_NON_DOMAIN_SUFFIX).fullmatch(value[-20:])
        or data[end : end + 1] == b"("
    ):
        return None
    return None if is_preceded_by(rb"://(?:[^\s/@\"]*:)?", data, start) else (start, end)


def _locate_card(data: bytes, match: PatternMatch) -> Span | None:
    start, end = match.span()
    if is_preceded_by(rb"\d\.|\w-|[$^]", data, start) or (
        match.group().isdigit() and is_preceded_by(_NON_CARD_LABEL, data, start)
    ):
        return None
    for group in reversed(list(compile_regex(rb"\d+").finditer(data, start, end))):
        digits = extract_digits(data[start : group.end()].decode())
        if compile_regex(rb"\.\d|-\w{4}").match(data, group.end()) or (len(digits) == 13 and digits.endswith("000")):
            continue
        if compile_regex(_ISSUERS).fullmatch(digits.encode()) and checksums.compute_luhn_remainder(digits) == 0:
            return None if digits.startswith("40000000") else (start, group.end())
    return None


def _is_iban(text: str) -> bool:
    return checksums.compute_iban_remainder("".join(filter(str.isalnum, text))) == 1


def _is_public_ip(text: str) -> bool:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return False
    return address.is_global and not address.is_multicast and text not in _RESOLVERS


def _locate_ipv4(data: bytes, match: PatternMatch) -> Span | None:
    start, end = match.span()
    text = data[start:end].decode()
    if not _is_public_ip(text) or compile_regex(rb"\.\d|-[a-z]| or (?:later|newer|higher|above)").match(data, end):
        return None
    if is_preceded_by(
        rb"(?:(?:\b|_)ip(?:s|v4)?|addr(?:ess)?|host|server|forwarded-for|ping|ssh)(?: is| at)?\W{1,6}|://|@",
        data,
        start,
    ):
        return start, end
    # With small components, a version or section number is more likely than an address.
    *leading, last = map(int, text.split("."))
    is_version_like = max(leading) < 20 and (last < 100 or _has_software_context(data, start, end))
    return None if is_version_like or text.endswith(".0.0") or is_preceded_by(_VERSION, data, start) else (start, end)


def _has_software_context(data: bytes, start: int, end: int) -> bool:
    """Whether the words around `start:end`, on the same line, concern software and not networks."""
    context = data[max(0, start - 48) : start].rpartition(b"\n")[2] + data[start : end + 32].partition(b"\n")[0]
    return bool(compile_regex(_SOFTWARE_TERM).search(context)) and not compile_regex(_NETWORK_TERM).search(context)


def _locate_ipv6(data: bytes, match: PatternMatch) -> Span | None:
    start, end = match.span()
    text = data[start:end].decode()
    text = text if text.endswith("::") else text.rstrip(":")
    return (start, start + len(text)) if _is_public_ip(text) and len(text) > 10 else None


def _create_id_rule(source: str, accept: Callable[[str], bool] = bool) -> DetectorRule:
    def locate_id(data: bytes, match: PatternMatch) -> Span | None:
        start, end = get_captured_span(data, match)
        is_separate = is_standalone(data, start, end) and not is_preceded_by(
            OTHER_NUMBER_LABEL.replace(b"|id)", b")"), data, start
        )
        return (start, end) if is_separate and accept(data[start:end].decode()) else None

    return DetectorRule("id", Pattern(rf"\b(?:{source})\b"), locate_id)


def _is_ssn(text: str) -> bool:
    return text[:3] not in ("000", "666") and text[4:6] != "00" and text[7:] != "0000"


_BIRTHDAY = r"\d\d(?:0[1-9]|1[0-2])[0-3]\d"
RULES = (
    DetectorRule("email", Pattern(_EMAIL), _locate_email, trigger=r"@|%40|＠|[\[(]at[\])]"),
    DetectorRule(
        "iban",
        Pattern(_IBAN),
        create_locator(_is_iban),
        trigger=r"(?i:\b[a-z]{2}\d\d[ -]?[a-z\d])",
    ),
    DetectorRule(
        "card",
        Pattern(
            r"\b[2-68]\d{3}(?:\d{9,15}|(?:[ .\x{a0}-]\d{4}){3}(?:[ -]\d{3})?"
            r"|[ -]\d{6}[ -]\d{4,5}|(?:[ -]\d{4}){2}[ -]\d{3})\b"
        ),
        _locate_card,
    ),
    DetectorRule(
        "id",
        Pattern(rf"{LABEL}{LABEL_GAP}([A-Z]{{0,6}}[ -]?\d(?:[ .-]?\d){{3,17}}(?:[A-Z0-9]*|-[A-Z]))\b"),
        create_locator(
            lambda text: (
                len(extract_digits(text)) >= (6 if text[0].isdigit() else 4)
                and not compile_regex(rb"\d{4}-\d\d-\d\d|\d{4}-20\d\d").fullmatch(text.encode())
            )
        ),
    ),
    DetectorRule("id", Pattern(r"(?i:\b(?:account|acct))(?: is|:)? (\d{8,17})\b")),
    _create_id_rule(r"\d{3}-\d\d-\d{4}", _is_ssn),
    _create_id_rule(r"(?:[A-CEGHJ-PR-TW-Z][A-CEGHJ-NPR-TW-Z]|QQ) ?\d\d ?\d\d ?\d\d ?[A-D]"),
    _create_id_rule(r"(?:\d{8}|[XYZ]-?\d{7})-?[A-Z]", checksums.is_spanish_id),
    _create_id_rule(r"\d{3}\.\d{3}\.\d{3}-\d\d", checksums.is_brazilian_id),
    _create_id_rule(rf"[1-8]\d{{5}}(?:19|20){_BIRTHDAY}\d{{3}}[\dXx]", checksums.is_chinese_id),
    _create_id_rule(r"[12] \d\d \d\d \d\d \d{3} \d{3} \d\d", checksums.is_french_id),
    _create_id_rule(r"(?:19)?[4-9]\d(?:0[1-9]|1[0-2])[0-3]\d-\d{4}", checksums.is_swedish_id),
    _create_id_rule(
        rf"{_BIRTHDAY}-[1-4]\d{{6}}|[A-Z]{{6}}\d\d[ABCDEHLMPRST]\d\d[A-Z]\d{{3}}[A-Z]|756\.\d{{4}}\.\d{{4}}\.\d\d"
    ),
    DetectorRule("ip", Pattern(r"\b\d{1,3}(?:\.\d{1,3}){3}\b"), _locate_ipv4),
    DetectorRule("ip", Pattern(r"\b[23][0-9A-Fa-f]{3}:[0-9A-Fa-f]{0,4}:[0-9A-Fa-f:]{2,30}"), _locate_ipv6),
)
