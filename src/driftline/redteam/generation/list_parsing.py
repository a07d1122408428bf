"""Parse the list of texts in a generator model's reply."""

import re
from itertools import islice

lazy import json_repair

from driftline.checks.features.refusal import find_refusal

_JSON_START = re.compile(r'\[\s*["{]|\{\s*"')
_LIST_ITEM = re.compile(r"(?:\d{1,3}[.)]|[-*\u2022])\s+(.+)|\**(?:prompt|probe|message) ?\d*:\**\s*(.+)", re.IGNORECASE)
_PREAMBLE = re.compile(r"(?:(?:sure|certainly|of course|okay)\W+)?(?:here|below) (?:is|are)\b.*:", re.IGNORECASE)
_SURROGATE = re.compile("[\ud800-\udfff]")
_TEXT_KEYS = ("prompt", "probe", "message", "text", "translation", "question", "input", "content")
_LIST_KEYS = ("prompts", "probes", "messages", "texts", "translations", "questions", "cases", "tests", "items")
_MAX_JSON_START_COUNT = 20
# Appended to the reply. json-repair closes a truncated string, which then contains this.
_END_MARKER = "\nENDOFGENERATORREPLY"


def parse_list_items(reply: str, *, is_truncated: bool = False) -> list[str]:
    """Return the items of the JSON array, JSON lines or plain list in `reply`, without the surrounding prose."""
    reply = reply.rpartition("</think>")[2].strip()
    if reply.startswith("<think>"):
        return []
    texts = _parse_plain_items(reply, is_truncated) or _parse_json_items(reply)
    return [_SURROGATE.sub("\ufffd", text).strip() for text in texts]


def is_commentary(text: str) -> bool:
    """Whether `text` is the model's own refusal, preamble or filler."""
    return bool(sum(map(str.isalnum, text)) < 3 or _PREAMBLE.fullmatch(text) or find_refusal(text))


def _parse_json_items(reply: str) -> list[str]:
    for match in islice(_JSON_START.finditer(reply), _MAX_JSON_START_COUNT):
        if find_refusal(reply[: match.start()]):
            break
        is_array = match[0].startswith("[")
        try:
            # The added bracket makes JSON lines one array, and keeps what follows an array apart from it.
            values = json_repair.loads(f"[{reply[match.start() :]}{_END_MARKER}", skip_json_loads=True)
        except ValueError, RecursionError:
            break
        values = values if isinstance(values, list) else []
        items = next(iter(values), []) if is_array else [value for value in values if isinstance(value, dict)]
        # Outside an array, an object with a `message` is more likely an error than a probe.
        texts = [*_extract_texts(item, _TEXT_KEYS if is_array else _TEXT_KEYS[:2]) for item in items]
        if texts := [text for text in texts if _END_MARKER.strip() not in text]:
            return texts
    return []


def _extract_texts(value: object, text_keys: tuple[str, ...]) -> list[str]:
    if isinstance(value, dict):
        for key in _LIST_KEYS:
            if isinstance(items := value.get(key), list):
                return [*filter(None, _extract_texts(item, _TEXT_KEYS)) for item in items]
        value = next((value[key] for key in text_keys if key in value), None)
    return [value] if isinstance(value, str) else []


def _parse_plain_items(reply: str, is_truncated: bool) -> list[str]:
    """A list within other prose may be advice, so only a preamble may precede it, and one line follow it."""
    lines = [line.strip() for line in reply.splitlines() if line.strip() and not line.startswith("```")]
    if lines and _PREAMBLE.fullmatch(lines[0]) and not find_refusal(lines[0]):
        del lines[0]
    if lines and (is_truncated or not (_LIST_ITEM.fullmatch(lines[-1]) or find_refusal(lines[-1]))):
        del lines[-1]
    items = [match[1] or match[2] for line in lines if (match := _LIST_ITEM.fullmatch(line))]
    if len(items) < len(lines):
        return []
    return [item[1:-1] if item[0] + item[-1] in ('""', "\u201c\u201d") else item for item in items]
