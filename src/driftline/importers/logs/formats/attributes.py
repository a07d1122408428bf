"""Decode OpenTelemetry attributes: typed values, dotted keys and indexed lists."""

from typing import Any

from driftline.core.text.json_values import (
    JsonObject,
    as_dict,
    as_list,
    as_str,
    decode_embedded_json,
    get_first_value,
    get_nested,
)
from driftline.importers.logs.formats.fields import decode_mapping, decode_structure
from driftline.providers.dialects.parts import is_part

_MAX_DEPTH = 64


def decode_attributes(value: Any, depth: int = 0) -> JsonObject:
    """Return `value`, a mapping or an OTLP or Jaeger key-value list, as a mapping of untagged values."""
    if not isinstance(value, list):
        return decode_mapping(value)
    return {as_str(get_nested(pair, "key")): decode_any_value(get_nested(pair, "value"), depth + 1) for pair in value}


def decode_any_value(value: Any, depth: int = 0) -> Any:
    """Return the OTLP `AnyValue` in `value` without its type tag."""
    if not isinstance(value, dict) or len(value) > 1 or depth > _MAX_DEPTH:
        return value
    for tag, payload in value.items():
        if tag in ("arrayValue", "array_value"):
            return [decode_any_value(item, depth + 1) for item in as_list(get_nested(payload, "values"))]
        if tag in ("kvlistValue", "kvlist_value"):
            return decode_attributes(as_list(get_nested(payload, "values")), depth)
        if tag in ("intValue", "int_value") and isinstance(payload, str):
            return int(payload) if payload.removeprefix("-").isdecimal() and len(payload) < 21 else payload
        return payload if tag.endswith(("Value", "_value")) else value
    return None


def nest_dotted_keys(attributes: Any) -> JsonObject:
    """Expand the dotted keys of `attributes` to nested mappings. A key that is also a prefix of others is dropped."""
    tree: JsonObject = {}
    branches = {id(tree): tree}
    for key, value in as_dict(attributes).items():
        *path, leaf = key.split(".", _MAX_DEPTH)
        node = tree
        for segment in path:
            if id(node.get(segment)) not in branches:
                node[segment] = branch = dict(as_dict(node.get(segment)))
                branches[id(branch)] = branch
            node = node[segment]
        if id(node.get(leaf)) not in branches:
            node[leaf] = value
    return tree


def get_indexed_entries(node: Any, wrapper_key: str = "") -> list[JsonObject]:
    """Return the entries of `node`, a list or a mapping with the keys "0", "1", ..., unwrapped from `wrapper_key`."""
    node = decode_structure(node)
    if isinstance(node, dict):
        node = [node[key] for key in sorted(filter(str.isdecimal, node), key=lambda key: (len(key), key))]
    entries = (nest_dotted_keys(entry) for entry in as_list(node))
    return [as_dict(get_first_value(entry, wrapper_key)) or entry for entry in entries]


def decode_content(content: Any) -> Any:
    """Decode `content` if it is a JSON list of parts, which attributes store as a string. Other JSON stays text."""
    parts = decode_embedded_json(content)
    return parts if isinstance(parts, list) and parts and all(map(is_part, parts)) else content
