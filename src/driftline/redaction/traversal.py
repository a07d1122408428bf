"""Transform every text in a record or JSON value, reusing the objects that do not change."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import pairwise, repeat
from operator import is_
from typing import Any

import msgspec

from driftline.core.models.messages import Message, Request, Step, Tool, ToolCall
from driftline.redaction.detectors.credentials import HEADER_END, HEADER_VALUE
from driftline.redaction.detectors.fields import resolve_key

type TextTransform = Callable[[str, str], str]
type RecordFilter = Callable[[msgspec.Struct], bool]
# The records that a conversation repeats. Searching one's JSON is much faster than traversing it.
_FILTERED_TYPES = frozenset({Request, Step, Message, Tool, ToolCall})
# Fields whose values driftline itself generates. A record lists further ones in `VERBATIM_FIELDS`.
_VERBATIM_FIELDS = ("role", "digest")


class KeyedValue(msgspec.Struct):
    """A `value` outside its container, with the resolved `key` that it was stored under."""

    key: str
    value: Any


def map_texts(value: Any, transform: TextTransform, key: str = "", should_visit: RecordFilter | None = None) -> Any:
    """Return `value` with `transform(text, key)` for each string and integer, or `value` itself if none changed.

    A request, step, message, tool or tool call for which `should_visit` returns False is not traversed.
    """
    if not value:
        return value
    if isinstance(value, str):
        text = transform(value, key)
        return value if text == value else text
    if isinstance(value, int) and 100 <= value < 10**40:
        text = transform(str(value), key)
        return value if text == str(value) else int(text) if text.isdecimal() else text
    if isinstance(value, list | tuple):
        keys = (key, value[0]) if is_header_pair(value) else repeat(key)
        items = list(map(map_texts, value, repeat(transform), keys, repeat(should_visit)))
        return value if all(map(is_, items, value, strict=True)) else items if isinstance(value, list) else tuple(items)
    if isinstance(value, dict):
        return _map_object(value, transform, key)
    if not isinstance(value, msgspec.Struct):
        return value
    if should_visit and type(value) in _FILTERED_TYPES and not should_visit(value):
        return value
    return _map_struct(value, transform, should_visit)


def is_header_pair(items: Sequence[Any]) -> bool:
    """Whether `items` is a secret header's name and value, as in ["x-api-key", "..."]."""
    return (
        len(items) == 2
        and all(isinstance(item, str) for item in items)
        and bool(re.search(rf"{HEADER_END}\Z", items[0]) and re.fullmatch(HEADER_VALUE, items[1]))
    )


def resolve_member_key(key: Any, members: Mapping[Any, Any], parent_key: str) -> str:
    """Return the key under which to classify `members[key]`, given its siblings and the resolved `parent_key`."""
    if key == "value":  # As in {"name": "password", "value": ...}.
        label = next((members[previous] for previous, current in pairwise(members) if current == key), None)
        if isinstance(label, str):
            return label
    return resolve_key(str(key), parent_key, map(str, members))


def _map_object(members: dict[Any, Any], transform: TextTransform, parent_key: str) -> dict[Any, Any]:
    # Sorted, so that the order of pseudonyms does not depend on the order of keys, which a case's identity ignores.
    pairs = {
        key: (
            map_texts(key, transform),
            map_texts(members[key], transform, resolve_member_key(key, members, parent_key)),
        )
        for key in sorted(members, key=str)
    }
    if all(pairs[key][0] is key and pairs[key][1] is value for key, value in members.items()):
        return members
    return dict(pairs[key] for key in members)


@cache
def _list_text_fields(record_type: type[msgspec.Struct]) -> tuple[str, ...]:
    verbatim = _VERBATIM_FIELDS + getattr(record_type, "VERBATIM_FIELDS", ())
    return tuple(field for field in record_type.__struct_fields__ if field not in verbatim)


def _map_struct(record: msgspec.Struct, transform: TextTransform, should_visit: RecordFilter | None) -> msgspec.Struct:
    if isinstance(record, KeyedValue):
        value = map_texts(record.value, transform, record.key)
        return record if value is record.value else KeyedValue(record.key, value)
    changes = {
        field: mapped
        for field in _list_text_fields(type(record))
        if (value := getattr(record, field)) and (mapped := map_texts(value, transform, "", should_visit)) is not value
    }
    return msgspec.structs.replace(record, **changes) if changes else record
