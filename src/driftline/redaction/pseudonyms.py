"""Pseudonyms: how one is derived from a value, spelled and parsed.

A pseudonym holds 14 digits: 4 identify the key, and 10 come from the value. The first few of those 10 are unkeyed
check digits if the series has entropy to spare. The others are an HMAC. Legacy pseudonyms hold a counter or, for
contact details, only the check digits.
"""

import functools
import hmac
import ipaddress
import re
import unicodedata
from collections.abc import Callable
from hashlib import blake2b
from typing import NamedTuple, get_args

from driftline.core.text.patterns import Pattern
from driftline.redaction.detectors.checksums import compute_iban_remainder, compute_luhn_remainder
from driftline.redaction.detectors.rules import SensitiveKind, encode_text, extract_digits

_KEY_ID_LENGTH = 4
_VALUE_LENGTH = 10
PAYLOAD_LENGTH = _KEY_ID_LENGTH + _VALUE_LENGTH
_CHECK_LENGTHS = {"email": 2, "phone": 2, "ip": 2, "ipv6": 2, "card": 2, "iban": 4, "key": 4, "token": 4}
_CONTACT_SERIES = ("email", "phone", "ip", "ipv6")
_LEGACY_CONTACT_COUNT = 100
# A shorter key or token may be guessable, so it gets the series "secret", which has no check digits.
_MIN_RANDOM_SECRET_LENGTH = 16
_COUNTRY_CODE = re.compile(r"(?:\+|00)(?:[17]|2[07]|3[0-469]|4[013-9]|5[1-8]|6[0-6]|8[1246]|9[0-58]|\d{3})")

_DELIMITED = (
    r"redacted-(?:[a-z]+-){1,4}(?:\d{14}|\d+)|user\d+@example\.com|\+1 555 \d{14}|\+1 202-555-01\d\d(?:x\d+)?"
    r"|ZZ\d\dTEST(?:\d{14}|\d{10})|2001:db8:[46]::\d{4}:\d{4}:\d{3}:\d{3}|2001:db8:5::[0-9a-f]+:[0-9a-f]+"
)
_NUMERIC = (
    r"(?:20255|73570|4000\d)\d{14}|20255501\d{2,}|40000000\d{8}|7357000\d{4,}|900-00-\d{4,}"
    r"|203\.0\.113\.\d+|250\.0\.\d+\.\d+"
)
# The remainder of a pseudonym at the end of an excerpt.
_TRUNCATED = r"(?:\+1 555 |ZZ\d\dTEST|\b(?:20255|73570|4000))\d{0,15}…|2001:db8:[46]:[\d:]*…|redacted-[a-z-]*…"
PSEUDONYM_OR_PREFIX = Pattern(rf"{_DELIMITED}|\b(?:{_NUMERIC})\b|{_TRUNCATED}")
PSEUDONYM_PREFILTER = Pattern(f"{_DELIMITED}|{_NUMERIC}")
PSEUDONYM_PATTERN = re.compile(rf"{_DELIMITED}|(?<!\d)(?:{_NUMERIC})(?!\d)", re.ASCII)


def _format_card(payload: str) -> str:
    return f"4000{payload}{-compute_luhn_remainder(f'4000{payload}0') % 10}"


def _format_ip(version: int, payload: str) -> str:
    """IPv4 has too few reserved addresses to keep values apart, so both versions use IPv6's documentation range."""
    return f"2001:db8:{version}::{payload[:4]}:{payload[4:8]}:{payload[8:11]}:{payload[11:]}"


_FORMATTERS: dict[str, Callable[[str], str]] = {
    "email": "user{}@example.com".format,
    "phone": "+1 555 {}".format,
    "ip": functools.partial(_format_ip, 4),
    "ipv6": functools.partial(_format_ip, 6),
    "card": _format_card,
    "iban": lambda payload: f"ZZ{98 - compute_iban_remainder(f'ZZ00TEST{payload}'):02}TEST{payload}",
    "id": "900-00-{}".format,
    "number": "73570{}".format,
}
# Each prefix, its series, and the slice that holds the payload. The first match applies.
_PREFIXES = (
    ("user", "email", slice(4, None)),
    ("+1 555", "phone", slice(6, None)),
    ("+1 202", "phone", slice(13, None)),
    ("20255", "phone", slice(5, None)),
    ("2001:db8:4", "ip", slice(10, None)),
    ("2001:db8:6", "ipv6", slice(10, None)),
    ("2001", "ipv6", slice(0)),
    ("203", "ip", slice(10, None)),
    ("250", "ip", slice(0)),
    ("4000", "card", slice(4, -1)),
    ("ZZ", "iban", slice(8, None)),
    ("900", "id", slice(7, None)),
    ("73570", "number", slice(5, None)),
)


def format_pseudonym(series: str, payload: str) -> str:
    return _FORMATTERS[series](payload) if series in _FORMATTERS else f"redacted-{series}-{payload}"


def format_phone_digits(pseudonym: str) -> str:
    """Return the spelling that replaces a phone number of digits alone, which may be a JSON number."""
    digits = extract_digits(pseudonym)
    return f"20255{digits[4:]}" if pseudonym.startswith("+1 555") else digits[1:]


class Pseudonym(NamedTuple):
    """`text` is the canonical spelling. `key_id` is empty for a legacy pseudonym, and `check_digits` may be."""

    text: str
    series: str
    key_id: str = ""
    check_digits: str = ""
    payload: str = ""


@functools.lru_cache(maxsize=1 << 14)
def parse_pseudonym(text: str) -> Pseudonym:
    """Parse a match of `PSEUDONYM_PATTERN`."""
    if text.startswith("redacted-"):
        series, _, payload = text.removeprefix("redacted-").rpartition("-")
    else:
        series, payload = next(
            (name, extract_digits(text[span])) for start, name, span in _PREFIXES if text.startswith(start)
        )
    if len(payload) == PAYLOAD_LENGTH:
        check_digits = payload[_KEY_ID_LENGTH:][: _CHECK_LENGTHS.get(series, 0)]
        return Pseudonym(format_pseudonym(series, payload), series, payload[:_KEY_ID_LENGTH], check_digits, payload)
    if text.startswith("20255"):
        return parse_pseudonym(f"+1 202-555-01{text[8:10]}x{text[10:]}".removesuffix("x"))
    slot = -1
    if series == "ipv6" and (match := re.fullmatch(r"2001:db8:5::0:(\w{1,2})", text)):
        slot = int(match[1], 16)
    elif series in _CONTACT_SERIES and 0 < len(payload) <= (2 if series == "phone" else 3):
        slot = int(payload) - 1 if series == "ip" else int(payload)
    return Pseudonym(text, series, check_digits=f"{slot:02}" if 0 <= slot < _LEGACY_CONTACT_COUNT else "")


def get_labelled_kind(pseudonym: Pseudonym) -> SensitiveKind | None:
    """Return a kind that produces `pseudonym`, unless its values are detected by their shape alone."""
    if not pseudonym.key_id or pseudonym.series in (*_CONTACT_SERIES, "card", "iban"):
        return None
    series = {"value": "custom", "number": "custom", "secret": "key"}.get(pseudonym.series, pseudonym.series)
    return next((kind for kind in get_args(SensitiveKind) if kind.replace("_", "-") == series), None)


def _normalize_value(kind: SensitiveKind, value: str) -> tuple[str, str]:
    """Return the series of `value`, and a form of it that does not depend on its spelling."""
    if kind == "email":
        return kind, value.lower().replace("%40", "@").replace("%2b", "+")
    if kind == "phone":
        # The national number is the same with and without a country code or trunk prefix.
        number = re.sub(r"\(0\)|[^\d+]", "", value)
        country_code = _COUNTRY_CODE.match(number)
        return kind, extract_digits(number[country_code.end() if country_code else 0 :]).lstrip("0")[-10:]
    if kind == "ip":
        return ("ipv6", str(ipaddress.ip_address(value))) if ":" in value else (kind, value)
    if kind != "card" and value.isdecimal():
        return "number", value  # It may be a number in JSON, which has to stay one.
    if kind in ("card", "iban", "id"):
        return kind, "".join(filter(str.isalnum, value)).upper()
    if kind in ("key", "token") and len(value) < _MIN_RANDOM_SECRET_LENGTH:
        return "secret", value
    return "value" if kind == "custom" else kind.replace("_", "-"), value


def _format_digits(digest: bytes, length: int) -> str:
    return f"{int.from_bytes(digest) % 10**length:0{length}}" if length else ""


@functools.cache
def _compute_key_id(key: bytes) -> str:
    return str(1000 + int.from_bytes(hmac.digest(key, b"key id", "sha256")) % 9000)


def create_pseudonym(key: bytes, kind: SensitiveKind, value: str) -> str:
    """Return the pseudonym of `value`, which depends on nothing but the arguments."""
    value = unicodedata.normalize("NFKC", value)
    series, normalized = _normalize_value(kind, value)
    # These check digits equal the number in a legacy contact pseudonym.
    checked = extract_digits(value.replace("(0)", ""))[-9:] if series == "phone" else normalized
    check_digits = _format_digits(blake2b(encode_text(checked), digest_size=8).digest(), _CHECK_LENGTHS.get(series, 0))
    mac = hmac.digest(key, b"value:" + encode_text(normalized), "sha256")
    payload = _compute_key_id(key) + check_digits + _format_digits(mac, _VALUE_LENGTH - len(check_digits))
    pseudonym = format_pseudonym(series, payload)
    return format_phone_digits(pseudonym) if series == "phone" and value.isdecimal() else pseudonym
