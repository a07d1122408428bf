"""Names, street addresses and dates of birth under a key, in a decoded object or in JSON inside a text."""

import functools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from driftline.redaction.detectors.credentials import find_closing_quote
from driftline.redaction.detectors.identity_values import is_field_value, is_street_address, match_value
from driftline.redaction.detectors.rules import SensitiveKind, SensitiveSpan, compile_regex, encode_text

_SEPARATOR = "[ _.-]?"
_PERSON = (
    "customer|patient|passenger|guest|recipient|employee|contact|applicant|student|buyer|tenant|traveler|traveller"
    "|person|beneficiary|holder"
)
# In these sources `~` stands for an optional separator, so that one spelling covers every key style.
NAME_LABEL = (
    rf"(?:full|first|last|middle|given|family|maiden|legal|real|billing|shipping|(?:{_PERSON})(?:'s)?)~names?"
    "|surname|forename|name~on~card|vorname|nachname|apellidos?|prénom|姓名|氏名"
).replace("~", _SEPARATOR)
STREET_LABEL = (
    r"(?:shipping|billing|delivery|mailing|home|street|postal|residential)~addr(?:ess(?:es)?)?"
    r"|addr(?:ess)?~(?:line~\d?|[12])|(?:ship|bill|deliver)~to|street(?:~(?:name|\d))?|lieferadresse|anschrift|住所"
).replace("~", _SEPARATOR)
ADDRESS_LABEL = "addr(?:ess(?:es)?)?|adresse|dirección|地址"
BIRTH_LABEL = (
    r"date~of~birth|birth~(?:date|day)|dob|d\.o\.b\.?|geburtsdatum"
    "|date de naissance|fecha de nacimiento|生年月日|出生日期"
).replace("~", _SEPARATOR)
_LABEL_KINDS: tuple[tuple[str, SensitiveKind], ...] = (
    (NAME_LABEL, "name"),
    (STREET_LABEL, "address"),
    (ADDRESS_LABEL, "address"),
    (BIRTH_LABEL, "birth-date"),
)
LABEL = f"(?i:{'|'.join(source for source, _ in _LABEL_KINDS)})"

# `name` also names tools and products. It names a person under a parent key or beside a sibling key that says so.
_GENERIC_NAME = f"(?:display{_SEPARATOR})?name"
_PERSON_PARENT = f"(?:{_PERSON}|user|profile|member|owner|sender|people|shipping|billing)s?"
PERSON_ATTRIBUTE = rf"(?:e-?mail|phone|mobile)(?:{_SEPARATOR}(?:address|number))?|age|gender|ssn|{BIRTH_LABEL}"
_NAME_PART = "first|last|middle|given|family|full"
# The members of an address or name object that identify nobody or have a rule of their own, and JSON Schema keywords.
_EXEMPT_MEMBER = (
    r"type|kind|label|title|description|format|pattern|enum|const|default|examples?|required|properties|items|\$\w+"
    r"|(?:any|one|all)of|\w{3}(?:length|imum)|country\w*|state\w*|province|region|id|status|use|mail|phone|mobile"
    r"|number|host|port|ip|url|\w+_at|e-?mail|method|carrier"
)

_KEY_END = r"""\\*["']\s*(?::|,\s*\\*"value\\*":)\s*"""
_CAPITALIZED = r"""(?:\[|\\*["'](?:[A-Z]|[^\x00-\x7f]))"""
# Each key for which `classify_field` returns a kind matches FIELD, or both GENERIC_FIELD and PERSON_CONTEXT.
FIELD = rf"""{LABEL}{_KEY_END}[\[{{\\"'\d]|(?i:name){_KEY_END}\{{\s*\\*["'](?i:{_NAME_PART})"""
GENERIC_FIELD = rf"""(?i:name|{_PERSON}){_KEY_END}{_CAPITALIZED}|(?i:name){_KEY_END}\{{"""
PERSON_CONTEXT = rf"""(?i:{_PERSON_PARENT}|{PERSON_ATTRIBUTE}|{_NAME_PART}|{LABEL}){_KEY_END}"""
_CONTEXTUAL_NAME_KEY = "contextual name"
_TOKEN = rb"""["']([^"'\\\n{}]{1,60}+)\\*+["']\s*+:\s*+(?:\[\s*+)?|(\}\s*+,\s*+\{)|[{}]"""


def ends_with_label(source: str, key: str) -> bool:
    """Whether the last words of `key`, in snake, kebab, camel or any other case, match `source`."""
    pattern = rf"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))(?i:{source})\Z"
    return bool(compile_regex(pattern.encode()).search(encode_text(key[-60:])))


@functools.lru_cache(maxsize=4096)
def get_label_kind(key: str) -> SensitiveKind | None:
    """Return the kind of value that `key` labels, whatever its context."""
    return next((kind for source, kind in _LABEL_KINDS if ends_with_label(source, key)), None)


def resolve_key(key: str, parent_key: str, sibling_keys: Iterable[str]) -> str:
    """Return the key under which to classify a member's value: `key`, or the one that its context implies."""
    parent_kind = get_label_kind(parent_key)
    if key[-4:].lower() == "name" and compile_regex(f"(?i){_GENERIC_NAME}".encode()).fullmatch(encode_text(key)):
        is_person = (
            parent_kind
            or ends_with_label(_PERSON_PARENT, parent_key)
            or any(get_label_kind(name) or ends_with_label(PERSON_ATTRIBUTE, name) for name in sibling_keys)
        )
        return _CONTEXTUAL_NAME_KEY if is_person else key
    if parent_key.lower() in ("name", _CONTEXTUAL_NAME_KEY) and compile_regex(f"(?i){_NAME_PART}".encode()).fullmatch(
        encode_text(key)
    ):
        return "full_name"
    if not parent_kind or get_label_kind(key):
        return key
    if ends_with_label(_EXEMPT_MEMBER, key) and not ends_with_label("(?:house|street)[ _-]?number", key):
        return key
    return "street_address" if parent_kind == "address" else parent_key


@functools.lru_cache(maxsize=4096)
def _get_min_name_words(key: str) -> int:
    """Return how many capitalized words make a name under a key that may hold other things, or 0 for other keys."""
    return 1 if key == _CONTEXTUAL_NAME_KEY else 2 if ends_with_label(_PERSON, key) else 0


def classify_field(key: str, value: bytes) -> SensitiveKind | None:
    """Return the kind of personal detail that all of `value` is, given its `key` from `resolve_key`."""
    if kind := get_label_kind(key):
        if kind == "address" and not ends_with_label(STREET_LABEL, key) and not is_street_address(value):
            return None
        return kind if is_field_value(kind, value) else None
    min_word_count = _get_min_name_words(key)
    if min_word_count and not value[:1].islower() and match_value("name", value, 0) == len(value):
        return "name" if len(value.split()) >= min_word_count else None
    return None


class _ObjectLiteral(NamedTuple):
    key: str
    value_offsets: list[tuple[str, int]]


def _iterate_objects(data: bytes) -> Iterator[_ObjectLiteral]:
    """Yield each object of the JSON or Python literals in `data`, at any depth of encoding, even if it is truncated."""
    stack = [_ObjectLiteral("", [])]
    for token in compile_regex(_TOKEN).finditer(data):
        parent = stack[-1]
        if token[1]:
            parent.value_offsets.append((token[1].decode(errors="replace"), token.end()))
        elif token[0] == b"{":
            key, offset = parent.value_offsets[-1] if parent.value_offsets else ("", -1)
            stack.append(_ObjectLiteral(resolve_key(key, parent.key, ()) if offset == token.start() else "", []))
        elif len(stack) > 1:
            yield stack.pop()
            if token[2]:
                stack.append(_ObjectLiteral(parent.key, []))
    yield from stack


def _iterate_scalars(data: bytes, offset: int) -> Iterator[tuple[int, int]]:
    """Yield the span of the string or integer at `offset`, and those of the strings after it in an array."""
    if number := compile_regex(rb"[1-9]\d{2,}+(?![.\w-])").match(data, offset):
        yield number.span()
    is_array = data[max(0, offset - 40) : offset].rstrip().endswith(b"[")
    while quote := compile_regex(rb"""(\\*+)(["'])""").match(data, offset):
        end = find_closing_quote(data, quote.end(), len(quote[1]), quote[2])
        if end is None:
            return
        if b'"' not in data[quote.end() : end]:
            yield quote.end(), end
        comma = compile_regex(rb"\s*+,\s*+").match(data, end + len(quote[0]))
        if not is_array or not comma:
            return
        offset = comma.end()


def find_fields(data: bytes) -> Iterator[SensitiveSpan]:
    """Yield the personal details in the objects that `data` spells out."""
    for parent_key, value_offsets in _iterate_objects(data):
        keys = dict.fromkeys(key for key, _ in value_offsets[:100])
        for index, (key, offset) in enumerate(value_offsets):
            resolved_key = resolve_key(key, parent_key, keys)
            if key == "value" and index:  # As in {"name": "full_name", "value": ...}.
                for start, end in _iterate_scalars(data, value_offsets[index - 1][1]):
                    resolved_key = data[start:end].decode(errors="replace")
            if get_label_kind(resolved_key) or _get_min_name_words(resolved_key):
                for start, end in _iterate_scalars(data, offset):
                    if kind := classify_field(resolved_key, data[start:end]):
                        yield SensitiveSpan(start, end, kind)
