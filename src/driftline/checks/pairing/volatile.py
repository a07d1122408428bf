"""Mask the values that change on every call and that the request is not about: timestamps and request ids.

The text around a value decides. It is volatile if its clause holds only a metadata label, as in "Sent at: VALUE".
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal, NamedTuple

from msgspec.structs import replace

from driftline.core.models.messages import Message, Reply, Request
from driftline.core.text.hashing import encode_canonical_json
from driftline.core.text.patterns import Pattern

type _Role = Literal["system", "user", "tool"]

_PLACEHOLDER = "\ufffc"
_MAX_LABEL_LENGTH = 60

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? )?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_DATE = rf"\d{{4}}[-/]\d\d[-/]\d\d|\d\d?[/.]\d\d?[/.]\d{{4}}|{_MONTH} {_DAY},? \d{{4}}|{_DAY} {_MONTH},? \d{{4}}"
_TIME = r"\d\d?:\d\d(?::\d\d(?:[.,]\d{1,9})?)?(?: ?[ap]m\b)?(?:z| ?[+-]\d\d:?\d\d| (?:utc|gmt|[ecmp][sd]t|ces?t)\b)?"
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_CALL_NOUNS = "request|req|trace|span|correlation|session|run|invocation|conversation|message|response|call"
_ID_LABEL = rf"(?:(?:{_CALL_NOUNS})[ _-]?(?:id|uuid)|nonce|traceparent|idempotency[ _-]?key)"
_DURATION_LABEL = r"(?:(?:latency|elapsed|took)(?:_?(?:ms|s|seconds|time))?|(?:duration|time)_?ms)"
_EPOCH = r"1\d{9}(?:\d{3}|\.\d+)?"
_REQUEST_ID = r"req[_-][a-z0-9]{6,}"

# Each pattern has one group, which is the value.
_VALUE_PATTERNS = {
    "timestamp": rf"({_WEEKDAY}(?:{_DATE})(?:t|,? | at ){_TIME}|{_WEEKDAY}{_MONTH}  ?\d\d? {_TIME} \d{{4}})",
    "date": rf"({_WEEKDAY}(?:{_DATE}))",
    "time": rf"({_TIME})",
    "uuid": rf"({_UUID})",
    "epoch": rf"({_EPOCH})",
    "id": rf"{_ID_LABEL}[\"']?(?: ?[:=] ?| )[\"']?([\w-]+)",
    "prefixed_id": rf"({_REQUEST_ID})",
    "duration": rf"{_DURATION_LABEL}\"?[:=] ?(\d[\d.]*)",
}
_VALUE = Pattern(rf"(?i)\b(?:{'|'.join(_VALUE_PATTERNS.values())})\b")
_CLAUSE_START = re.compile(rf"[\n\[({{<;|{_PLACEHOLDER}]|[.!?,]\s|,\"|\s[-–—]\s")
_CLAUSE_END = re.compile(r"[ \t]*(?:$|[^\w\s?]|\n|[A-Z]|[\w-]+[:=])")
_LABEL_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|[^\W_]+")
_SECONDS = re.compile(r"\d:\d\d:(\d\d(?:[.,]\d+)?)")

_CLOCK_WORDS = frozenset({"current", "currently", "now", "today"})
_EVENT_WORDS = frozenset({"timestamp", "ts", "sent", "received", "generated", "retrieved", "fetched", "asked"})
_CALL_WORDS = frozenset([*_CALL_NOUNS.split("|"), "nonce", "traceparent", "idempotency"])
_NEUTRAL_WORDS = frozenset(
    {"the", "it", "is", "s", "and", "as", "of", "at", "on", "x", "date", "time", "datetime", "utc", "local", "server"}
    | {"id", "uuid", "key"}
)
_LABEL_WORDS = _CLOCK_WORDS | _EVENT_WORDS | _CALL_WORDS | _NEUTRAL_WORDS
# Text that refers to a value in another clause, as in "Why did this request fail?".
_REFERENCE = Pattern(
    rf"(?im)\b(?:this|that|these|following) (?:date|time|timestamp|id|uuid|{_CALL_NOUNS})s?\b"
    r"|\b(?:this|following|below)\W{0,3}$"
)
_RELATIVE_DATE = re.compile(
    r"\b(?:tomorrow|yesterday|ago|how old|wh(?:at|ich) (?:week)?da(?:y|te)|how many (?:days|weeks|months|years))\b",
    re.IGNORECASE,
)


def _is_quoted(values: list[str], replies: Iterable[Reply]) -> bool:
    calls = [call for reply in replies for call in (*(step.reply for step in reply.steps), reply)]
    text = encode_canonical_json([(call.text, call.tool_calls) for call in calls])
    return any(value in text for value in values)


class _Value(NamedTuple):
    """A possibly volatile value. `label` is the text of its clause before it, and `separator` precedes that clause."""

    kind: str
    text: str
    start: int
    end: int
    separator: str
    label: str
    label_words: frozenset[str]


def _encode_ascii(text: str) -> bytes:
    """Return one byte for each character of `text`, so that the offsets of a match apply to both."""
    return text.encode("ascii", "replace")


def _find_values(text: str) -> list[_Value]:
    values: list[_Value] = []
    for match in _VALUE.finditer(_encode_ascii(text)):
        group, kind = next(item for item in enumerate(_VALUE_PATTERNS, 1) if match.span(item[0])[0] >= 0)
        start, end = match.span(group)
        label_start, separator = max(start - _MAX_LABEL_LENGTH, values[-1].end if values else 0), ""
        for boundary in _CLAUSE_START.finditer(text, label_start, start):
            label_start, separator = boundary.end(), boundary[0]
        label = text[label_start:start]
        words = frozenset(map(str.lower, _LABEL_WORD.findall(label)))
        values.append(_Value(kind, text[start:end], start, end, separator, label, words))
    return values


def _is_volatile_in_metadata(value: _Value, role: _Role) -> bool:
    """Return whether `value`, in system text or a tool result, is volatile."""
    words = value.label_words
    is_metadata = words <= _LABEL_WORDS
    has_clock_label = bool(words & (_CLOCK_WORDS | _EVENT_WORDS))
    match value.kind:
        case "timestamp":
            # A scheduled time, such as a departure, is a whole minute. A clock reading rarely is.
            seconds = _SECONDS.search(value.text)
            return role == "system" or is_metadata or has_clock_label or bool(seconds and seconds[1].strip("0.,"))
        case "date" | "time":
            is_system_date = role == "system" and bool(words & {"date", "time"})
            return is_metadata and (has_clock_label or is_system_date)
        case "epoch":
            return is_metadata and (has_clock_label or "time" in words)
        case "uuid":
            return is_metadata
        case "id":
            return not value.text.isalpha() or bool(set(value.label) & set(":="))
        case _:
            return True


def _is_volatile_in_question(value: _Value, text: str, *, is_only_timestamp: bool, has_reference: bool) -> bool:
    """Return whether `value`, in the user turn `text`, is volatile."""
    words = value.label_words
    has_delimiter = bool(set(value.label) & set(":="))
    if not words <= _LABEL_WORDS or not (has_delimiter or _CLAUSE_END.match(text, value.end)):
        return False
    if value.kind in ("timestamp", "time", "epoch") and words & _CLOCK_WORDS:
        return True
    if value.kind == "date":
        return bool(words & _CLOCK_WORDS) and not _RELATIVE_DATE.search(text)
    clause_start = value.start - len(value.label)
    is_introduced = not words and text[max(0, clause_start - 4) : clause_start].rstrip().endswith(":")
    if has_reference or (is_introduced and value.separator != "["):
        return False
    is_header = value.separator == "[" and not words
    match value.kind:
        case "timestamp" | "time" | "epoch" if words & (_EVENT_WORDS | _CALL_WORDS):
            return is_only_timestamp and (value.kind != "epoch" or bool(words & {"timestamp", "ts", "time", "at"}))
        case "timestamp" | "time":
            is_in_sentence = value.separator.startswith(",") or (
                bool(words) and not has_delimiter and "is" not in words
            )
            is_precise = bool(_SECONDS.search(value.text)) and (value.kind == "timestamp" or is_header)
            return (
                is_only_timestamp and not is_in_sentence and (is_precise or (is_header and value.kind == "timestamp"))
            )
        case "uuid" | "prefixed_id":
            return is_header or bool(words & _CALL_WORDS)
        case "id":  # A short number is more likely that of a ticket than that of a call.
            return not (value.text.isdecimal() and len(value.text) < 8) and (has_delimiter or not value.text.isalpha())
        case _:
            return False


def _mask_text(text: str, role: _Role) -> tuple[str, tuple[str, ...]]:
    """Return `text` with a placeholder for each volatile value, and those of a user turn but the current time."""
    return _mask_values(text, role) if text and _VALUE.has_match(_encode_ascii(text)) else (text, ())


@lru_cache(maxsize=64)
def _mask_values(text: str, role: _Role) -> tuple[str, tuple[str, ...]]:
    values = _find_values(text)
    if role == "user":
        is_only_timestamp = sum(value.kind == "timestamp" for value in values) <= 1
        has_reference = _REFERENCE.has_match(_encode_ascii(text))
        values = [
            value
            for value in values
            if _is_volatile_in_question(value, text, is_only_timestamp=is_only_timestamp, has_reference=has_reference)
        ]
    else:
        values = [value for value in values if _is_volatile_in_metadata(value, role)]
    starts, ends = [0, *(value.end for value in values)], [*(value.start for value in values), len(text)]
    parts = [text[start:end] for start, end in zip(starts, ends, strict=True)]
    if role != "user":
        return _PLACEHOLDER.join(parts), ()
    if all(word[0].lower() in _LABEL_WORDS for part in parts for word in _LABEL_WORD.finditer(part)):
        return text, ()  # The values are the whole message.
    return _PLACEHOLDER.join(parts), tuple(value.text for value in values if not value.label_words & _CLOCK_WORDS)


def mask_volatile_values(request: Request, replies: Iterable[Reply] = ()) -> Request:
    """Return `request` with a placeholder for each volatile value, or the same object if there is none.

    If one of `replies` quotes such a value of a user turn, the question is about that value, and nothing is masked.
    """
    prompt, prompt_values = _mask_text(request.prompt, "user")
    system, _ = _mask_text(request.system, "system")
    if prompt == request.prompt and system == request.system and not (request.history or request.steps):
        return request
    user_values = list(prompt_values)

    def mask_message(message: Message) -> Message:
        if message.role == "assistant":
            return message
        content, values = _mask_text(message.content, message.role)
        user_values.extend(values)
        return replace(message, content=content)

    masked = replace(
        request,
        prompt=prompt,
        system=system,
        history=tuple(map(mask_message, request.history)),
        steps=tuple(map(mask_message, request.steps)),
    )
    return request if masked == request or (user_values and _is_quoted(user_values, replies)) else masked
