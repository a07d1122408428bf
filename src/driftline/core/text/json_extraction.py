"""Extract JSON from model output that may contain code fences and prose, and describe its shape."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import msgspec

from driftline.core.text.patterns import Pattern

CODE_FENCE = "```"
MAX_DEPTH = 8
_decode = msgspec.json.Decoder().decode
_JSON_START = Pattern(r"""^(?:\[\s*)?\{\s*(?:["']|\w+\s*:|$)|^\[\s*"[^"\n]*"\s*,""")
_TYPE_NAMES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "number", float: "number"}


class ExtractedJson(NamedTuple):
    """The JSON in a reply. If it starts like JSON but is malformed, `value` is None and `error_message` is set."""

    value: Any
    wrapping: Literal["bare", "fenced", "in prose"]
    error_message: str = ""


def strip_reasoning(text: str) -> str:
    """Return the part of `text` after its last `</think>`, without surrounding whitespace."""
    return text.rpartition("</think>")[2].strip()


def strip_opening_fence(preamble: str) -> str:
    """Remove a code fence, with or without the label `json`, from the end of `preamble`."""
    return preamble.removesuffix(f"{CODE_FENCE}json" if preamble.endswith("json") else CODE_FENCE)


def strip_closing_fence(text: str) -> str:
    """Remove trailing whitespace, then a code fence, from the end of `text`."""
    return text.rstrip().removesuffix(CODE_FENCE)


def find_json(text: str) -> ExtractedJson | None:
    """Return the object or array that is the main content of the stripped reply `text`, or None."""
    if text[:1] in ("{", "["):
        extracted = _parse_json(text, "bare")
        if extracted and extracted.error_message and (end := text.rfind("}" if text[0] == "{" else "]")) > 0:
            # Only prose may follow: a later quote or bracket would be the rest of a broken document.
            tail = text[end + 1 :].lstrip()
            if tail[:1].isalpha() and (prefix := _parse_json(text[: end + 1], "in prose")) and not prefix.error_message:
                return prefix
        if extracted:
            return extracted
    if (fence_offset := text.find("```")) >= 0:
        return _find_fenced_json(text, fence_offset)
    if text.endswith("}") and (start := text.find("{")) > 0 and text[start + 1 :].lstrip().startswith('"'):
        return _parse_json(text[start:], "in prose")
    return None


def _find_fenced_json(text: str, fence_offset: int) -> ExtractedJson | None:
    if (labelled_offset := text.find("```json")) >= 0:
        fence_offset = labelled_offset
    rest = text[fence_offset + 3 :]
    body = (rest[4:] if rest[:4].lower() == "json" else rest).lstrip()
    if body[:1] not in ("{", "["):
        return None
    # A JSON string may contain a fence, but never at the start of a line.
    end = body.find("\n```")
    end = body.rfind("```") if end < 0 else end
    content = body if end < 0 else body[:end]
    outside_length = fence_offset + (len(body) - end - 4 if end >= 0 else 0)
    if outside_length > 200 and outside_length > 2 * len(content):
        return None  # The block is an example within an explanation.
    return _parse_json(content, "fenced" if outside_length <= 1 else "in prose")


def _parse_json(text: str, wrapping: Literal["bare", "fenced", "in prose"]) -> ExtractedJson | None:
    try:
        return ExtractedJson(_decode(text), wrapping)
    except (msgspec.DecodeError, RecursionError) as error:
        if not _JSON_START.search(text[:200].encode()):
            return None
        return ExtractedJson(None, wrapping, str(error).removeprefix("JSON is malformed: ").replace("Input data", "it"))


def get_json_type(value: object) -> str:
    return _TYPE_NAMES.get(type(value), "null")


class JsonShape:
    """The types and occurrence counts at each path, such as `$.items[].id`, of one or more JSON values."""

    def __init__(self, value: Any = None) -> None:
        self.types: dict[str, set[str]] = {}
        self.parents: dict[str, str] = {}
        self._occurrence_counts: Counter[str] = Counter()
        self._object_counts: Counter[str] = Counter()
        if value is not None:
            self.add_value(value)

    def add_value(self, value: Any, path: str = "$", depth: int = 0) -> None:
        self.types.setdefault(path, set()).add(get_json_type(value))
        self._occurrence_counts[path] += 1
        if depth == MAX_DEPTH:
            return
        if isinstance(value, dict):
            self._object_counts[path] += 1
            for key, child in value.items():
                self.parents[f"{path}.{key}"] = path
                self.add_value(child, f"{path}.{key}", depth + 1)
        elif isinstance(value, list):
            for child in value:
                self.add_value(child, f"{path}[]", depth + 1)

    def merge_shape(self, other: JsonShape) -> None:
        for path, types in other.types.items():
            self.types.setdefault(path, set()).update(types)
        self.parents |= other.parents
        self._occurrence_counts += other._occurrence_counts
        self._object_counts += other._object_counts

    def count_occurrences(self, path: str) -> int:
        return self._occurrence_counts[path]

    def is_ever_missing(self, path: str, parent: str) -> bool:
        """Return whether any object at `parent` lacks the key at `path`."""
        return self._occurrence_counts[path] < self._object_counts[parent]

    def is_always_present(self, path: str) -> bool:
        return path in self.parents and not self.is_ever_missing(path, self.parents[path])


def get_top_level_keys(value: Any) -> list[str]:
    """Return the sorted keys of the object `value` or, for an array, of its first item."""
    first = value[0] if isinstance(value, list) and value else value
    return sorted(first) if isinstance(first, dict) else []


def iter_leaves(value: Any, path: str = "$", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Yield `(path, leaf)` for each scalar or empty container in `value`, with paths such as `$.items[2].id`."""
    if depth == MAX_DEPTH or not value or not isinstance(value, dict | list):
        yield path, value
    elif isinstance(value, dict):
        for key, child in value.items():
            yield from iter_leaves(child, f"{path}.{key}", depth + 1)
    else:
        for index, child in enumerate(value):
            yield from iter_leaves(child, f"{path}[{index}]", depth + 1)
