"""Compare the arguments of two calls to one tool, for single calls and for tasks."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, NamedTuple

from driftline.checks.argument_text import (
    ArgumentText,
    has_invented_values,
    is_respelled,
    is_reworded_query,
    is_reworded_text,
    is_short_form,
    parse_request,
)
from driftline.checks.features.notations import is_written_in_notation
from driftline.checks.features.phrases import get_words
from driftline.checks.features.values import UUID_PATTERN
from driftline.core.text.field_paths import PATH_SEGMENT, decode_json_container
from driftline.core.text.json_extraction import MAX_DEPTH, iter_leaves
from driftline.core.text.json_values import as_dict, as_list, as_text, get_nested

_MAX_SHORT_VALUE_WORDS = 4
# Longer lists are compared by index, because matching their items in any order is quadratic.
_MAX_UNORDERED_LENGTH = 50
_ROLES = ("query", "text", "code", "case_sensitive", "identifier", "amount")
_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_GENERATED_NAME = re.compile(
    r"(?i)idempoten|nonce|dedup|(?:trace|correlation)[_-]?id|client[_-]?(?:request[_-]?)?token"
)
_ORDERED_NAME = re.compile(r"(?i)arg|command|coord|order|param|point|position|range|route|row|sort|step|stop|value")
_CODE = re.compile(
    r"\w\([^)]*[=,\"']|[=!<>]=|&&|\|\|| \| \w+ -|\A\S+(?: \S+){0,3} --?[a-zA-Z]|\A(?i:select\b.{1,200}\bfrom )"
)

type _Path = tuple[str | int, ...]


class ArgumentDifference(NamedTuple):
    """`path` is such as `items[0].id`, or "" for all arguments. `old` or `new` is None if that side has no value.

    It `is_arbitrary` if the baseline invented `old`, so that one baseline is no evidence against `new`.
    """

    path: str
    old: Any
    new: Any
    is_arbitrary: bool = False


class ResultTexts(NamedTuple):
    """The tool results that accompany one call in a task: the call's own, and those that the task received before."""

    own: str = ""
    earlier: str = ""


def compare_arguments(
    baseline: Any,
    candidate: Any,
    *,
    schema: Mapping[str, Any] | None = None,
    request_text: str = "",
    ignored_paths: Collection[str] = (),
    results: tuple[ResultTexts, ResultTexts] = (ResultTexts(), ResultTexts()),
) -> list[ArgumentDifference]:
    """Return the differences that change what a call does, between the arguments `baseline` and `candidate`.

    `schema` is the tool's JSON Schema, and `request_text` is what the user wrote. A path in `ignored_paths` covers its
    children; `*` matches any key or index, and indexes may be omitted. `results` belong to the baseline's call and to
    the candidate's. They show whether a UUID is fresh, a value is invented, or the tool supplied an omitted value.
    """
    if baseline == candidate:
        return []
    ignored = [PATH_SEGMENT.findall(path.removeprefix("$")) for path in ignored_paths]
    comparison = _Comparison(dict(schema or {}), parse_request(request_text), ignored, *results)
    return list(comparison.compare_values(baseline, candidate, comparison.root_schema, ()))


def is_free_text(value: Any) -> bool:
    return isinstance(value, str) and len(value.split(maxsplit=_MAX_SHORT_VALUE_WORDS)) > _MAX_SHORT_VALUE_WORDS


def _create_difference(path: _Path, old: Any, new: Any, *, is_arbitrary: bool = False) -> ArgumentDifference:
    path_text = "".join(f"[{segment}]" if isinstance(segment, int) else f".{segment}" for segment in path)
    return ArgumentDifference(path_text.removeprefix("."), old, new, is_arbitrary)


def _get_name(path: _Path) -> str:
    return next((segment for segment in reversed(path) if isinstance(segment, str)), "")


@cache
def _get_role_words(role: str) -> frozenset[str]:
    return frozenset(get_words(f"{role}_arguments"))


@lru_cache(maxsize=1024)
def _infer_roles(name: str) -> frozenset[str]:
    """Return the members of `_ROLES` that the last word of the argument's `name` indicates."""
    word = "".join(_NAME_WORD.findall(name)[-1:]).lower()
    forms = word, word.removesuffix("s"), word.removesuffix("ies") + "y"
    return frozenset(role for role in _ROLES if not _get_role_words(role).isdisjoint(forms))


def _is_empty(value: Any) -> bool:
    return value is None or value in ("", [], {})


@dataclass(frozen=True)
class _Comparison:
    root_schema: dict[str, Any]
    request: ArgumentText
    ignored_paths: list[list[str]]
    old_results: ResultTexts
    new_results: ResultTexts

    def compare_values(self, old: Any, new: Any, schema: Any, path: _Path) -> Iterator[ArgumentDifference]:
        if old == new or (_is_empty(old) and _is_empty(new)) or self._is_ignored(path):
            return
        schema = self._resolve_schema(schema)
        if len(path) < MAX_DEPTH:
            old, new = decode_json_container(old), decode_json_container(new)
            if isinstance(old, dict) and isinstance(new, dict):
                yield from self._compare_objects(old, new, schema, path)
                return
            if isinstance(old, list) and isinstance(new, list):
                yield from self._compare_lists(old, new, schema.get("items"), path)
                return
        if not self._is_same_scalar(old, new, schema, path):
            yield _create_difference(path, old, new, is_arbitrary=self._is_arbitrary(old, new))

    def _is_arbitrary(self, old: Any, new: Any) -> bool:
        if not (self.old_results.earlier and isinstance(old, str) and isinstance(new, str)):
            return False
        return has_invented_values(ArgumentText(old), ArgumentText(new), self.request, self.old_results.earlier)

    def _is_supplied_by_tool(self, value: Any, *, is_lost: bool) -> bool:
        """Return whether the call that omits the string `value`, or the strings in it, has it in its own result."""
        own_result = (self.new_results if is_lost else self.old_results).own
        return bool(own_result) and all(
            isinstance(leaf, str) and re.search(rf"(?<![\w.@+-]){re.escape(leaf)}(?![\w@-]|\.\w)", own_result)
            for _, leaf in iter_leaves(value)
        )

    def _is_same(self, old: Any, new: Any, schema: Any, path: _Path) -> bool:
        return next(self.compare_values(old, new, schema, path), None) is None

    def _is_ignored(self, path: _Path) -> bool:
        return any(
            len(pattern) == len(segments)
            and all(expected in ("*", str(segment)) for expected, segment in zip(pattern, segments, strict=True))
            for pattern in self.ignored_paths
            for segments in (path, [segment for segment in path if isinstance(segment, str)])
        )

    def _resolve_schema(self, schema: Any) -> dict[str, Any]:
        """Return `schema` merged with the target of its local `$ref`, or with its only alternative besides null."""
        schema = as_dict(schema)
        alternatives = [
            as_dict(alternative)
            for keyword in ("anyOf", "oneOf", "allOf")
            for alternative in as_list(schema.get(keyword))
            if as_dict(alternative).get("type") != "null"
        ]
        if len(alternatives) == 1:
            schema = alternatives[0] | schema
        if isinstance(reference := schema.get("$ref"), str) and reference.startswith("#"):
            schema = as_dict(get_nested(self.root_schema, *reference.split("/")[1:])) | schema
        return as_dict(schema)

    def _compare_objects(
        self, old: dict[str, Any], new: dict[str, Any], schema: dict[str, Any], path: _Path
    ) -> Iterator[ArgumentDifference]:
        properties, required = as_dict(schema.get("properties")), as_list(schema.get("required"))
        # Without a schema, nothing shows that a call is valid with none of its former arguments.
        stated_keys = [key for key, value in old.items() if value is not None]
        is_replaced = not properties and bool(stated_keys) and all(new.get(key) is None for key in stated_keys)
        for key in old | new:
            old_value, new_value, child_path = old.get(key), new.get(key), (*path, key)
            if _is_empty(old_value) == _is_empty(new_value):
                yield from self.compare_values(old_value, new_value, properties.get(key), child_path)
            elif not self._is_ignored(child_path):
                is_undeclared = key in new and bool(properties) and key not in properties
                is_invalid = key in required or (is_undeclared and not schema.get("additionalProperties"))
                is_cleared = key in old and key in new and new_value is not None and _is_empty(new_value)
                if (
                    is_replaced
                    or is_invalid
                    or is_cleared
                    or self._is_significant_option(old_value, new_value, properties.get(key), child_path)
                ):
                    yield _create_difference(child_path, old_value, new_value)

    def _is_significant_option(self, old: Any, new: Any, schema: Any, path: _Path) -> bool:
        """Return whether an optional argument that only one of `old` and `new` states changes the call."""
        is_lost = _is_empty(new)
        stated, name = old if is_lost else new, _get_name(path)
        if not _is_empty(default := self._resolve_schema(schema).get("default")):
            return not self._is_same(stated, default, schema, path)
        if self._is_supplied_by_tool(stated, is_lost=is_lost):
            return False
        if isinstance(stated, bool):
            return is_lost and stated and self.request.has_phrase(ArgumentText(" ".join(_NAME_WORD.findall(name))))
        if stated and "amount" in _infer_roles(name):
            return True
        texts = [ArgumentText(as_text(leaf)) for _, leaf in iter_leaves(stated)]
        if is_lost:
            return any(map(self.request.has_phrase, texts))
        return any(value.kind == "address" and value not in self.request.values for value in {*t.values for t in texts})

    def _compare_lists(self, old: list[Any], new: list[Any], schema: Any, path: _Path) -> Iterator[ArgumentDifference]:
        """Compare strings and objects in any order, unless the argument's name implies one, and numbers by index."""
        name = _get_name(path)
        is_unordered = (
            max(len(old), len(new)) <= _MAX_UNORDERED_LENGTH
            and all(isinstance(item, str | dict) for item in old + new)
            and ("identifier" in _infer_roles(name) or not _ORDERED_NAME.search(name))
        )
        old_items, new_items = list(enumerate(old)), list(new)
        if is_unordered:
            if all(isinstance(item, str) and "@" in item for item in old + new):
                # An address that is listed twice is one recipient.
                old_items, new_items = list(enumerate(dict.fromkeys(old))), list(dict.fromkeys(new))
            for index, item in old_items.copy():
                for other in sorted(new_items, key=lambda other: other != item):
                    if self._is_same(item, other, schema, (*path, index)):
                        old_items.remove((index, item))
                        new_items.remove(other)
                        break
            if not (old_items and new_items) and self._is_supplied_by_tool(
                new_items or [item for _, item in old_items], is_lost=not new_items
            ):
                return
        if len(old_items) != len(new_items):
            yield _create_difference(path, old, new)
            return
        for (index, item), other in zip(old_items, new_items, strict=True):
            yield from self.compare_values(item, other, schema, (*path, index))

    def _is_same_scalar(self, old: Any, new: Any, schema: dict[str, Any], path: _Path) -> bool:
        if any(isinstance(value, dict | list) or _is_empty(value) for value in (old, new)):
            return False
        if not (isinstance(old, str) or isinstance(new, str)):
            return False
        name, options = _get_name(path), as_list(schema.get("enum"))
        roles = _infer_roles(name)
        if old in options or "case_sensitive" in roles:
            return False
        old_text, new_text = ArgumentText(as_text(old)), ArgumentText(as_text(new))
        if old_text.folded == new_text.folded:
            return True
        if _GENERATED_NAME.search(name):
            return old_text.folded not in self.request.folded
        old_text, new_text = self._mask_fresh_uuids(old_text, new_text)
        if "code" in roles or _CODE.search(old_text.text) or is_written_in_notation("code", old_text.text):
            return old_text.folded.rstrip("; ") == new_text.folded.rstrip("; ")
        if old_text.folded == new_text.folded or is_respelled(old_text, new_text):
            return True
        if "identifier" in roles or options or not (isinstance(old, str) and isinstance(new, str)):
            return False
        if "query" in roles:
            return is_reworded_query(old_text, new_text, self.request)
        if "text" in roles or (is_free_text(old) and is_free_text(new)):
            return is_reworded_text(old_text, new_text, self.request)
        return is_short_form(old_text, new_text)

    def _mask_fresh_uuids(self, old: ArgumentText, new: ArgumentText) -> tuple[ArgumentText, ArgumentText]:
        """Replace each UUID that neither the request nor the other task's results contain with a constant."""

        def mask_text(text: ArgumentText, other_results: str) -> ArgumentText:
            def mask_match(match: re.Match[str]) -> str:
                uuid = match[0].lower()
                return match[0] if uuid in self.request.folded or uuid in other_results.lower() else "UUID"

            return ArgumentText(UUID_PATTERN.sub(mask_match, text.text))

        return mask_text(old, self.new_results.earlier), mask_text(new, self.old_results.earlier)
