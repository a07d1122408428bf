"""Infer the JSON structure that holds across too many cases to change by chance."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from driftline.core.models.suite import Case
from driftline.core.text.json_extraction import JsonShape, find_json, get_top_level_keys

MIN_CASE_COUNT = 20
_MAX_SHAPES = 300


class InferredJsonSchema:
    """The JSON shapes of a suite's baselines. A case is compared with those that share at least half its top-level
    keys.
    """

    def __init__(self, case_counts: Iterable[Case] = ()) -> None:
        self._shapes: dict[frozenset[str], JsonShape] = {}
        self._case_counts: dict[frozenset[str], Counter[str]] = {}
        self._similar_shapes: dict[frozenset[str], tuple[JsonShape, Counter[str]]] = {}
        self._has_malformed_baseline = False
        for case in case_counts:
            documents = [find_json(reply.text.strip()) for reply in case.baselines]
            values = [document.value for document in documents if document and not document.error_message]
            self._has_malformed_baseline |= any(document.error_message for document in documents if document)
            if values:
                self._add_case(values)

    def _add_case(self, values: list[Any]) -> None:
        keys = frozenset(get_top_level_keys(values[0]))
        if keys not in self._shapes and len(self._shapes) == _MAX_SHAPES:
            return
        shape = JsonShape()
        for value in values:
            shape.add_value(value)
        self._shapes.setdefault(keys, JsonShape()).merge_shape(shape)
        self._case_counts.setdefault(keys, Counter()).update(shape.types.keys())

    def _merge_similar_shapes(self, value: Any) -> tuple[JsonShape, Counter[str]]:
        keys = frozenset(get_top_level_keys(value))
        if keys not in self._similar_shapes:
            shape, case_counts = self._similar_shapes[keys] = JsonShape(), Counter[str]()
            for other_keys in self._shapes:
                if 2 * len(keys & other_keys) >= min(len(keys), len(other_keys)) and bool(keys) == bool(other_keys):
                    shape.merge_shape(self._shapes[other_keys])
                    case_counts += self._case_counts[other_keys]
        return self._similar_shapes[keys]

    def count_parsing_cases(self, baseline: Any) -> int:
        """Return the number of cases shaped like `baseline`, or 0 if they are too few or any baseline is malformed."""
        case_counts = self._merge_similar_shapes(baseline)[1]["$"]
        return case_counts if case_counts >= MIN_CASE_COUNT and not self._has_malformed_baseline else 0

    def count_cases_with_key(self, baseline: Any, path: str) -> int:
        """Return the number of cases shaped like `baseline`, or 0 if they are too few or one lacks `path`."""
        shape, case_counts = self._merge_similar_shapes(baseline)
        return case_counts[path] if case_counts[path] >= MIN_CASE_COUNT and shape.is_always_present(path) else 0

    def get_types(self, baseline: Any, path: str) -> set[str]:
        """Return the types at `path` in the cases shaped like `baseline`, or an empty set if they are too few."""
        shape, case_counts = self._merge_similar_shapes(baseline)
        return shape.types[path] if case_counts[path] >= MIN_CASE_COUNT else set()

    def is_key_optional(self, baseline: Any, path: str) -> bool:
        shape, _ = self._merge_similar_shapes(baseline)
        return path in shape.parents and not shape.is_always_present(path)
