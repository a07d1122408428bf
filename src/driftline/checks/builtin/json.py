"""Checks on replies whose baselines are JSON."""

import re
from collections.abc import Iterator

from driftline.checks.builtin.facts import NUMBER_CHANGED
from driftline.checks.context import CheckContext
from driftline.checks.features.facts import find_numbers
from driftline.checks.protocol import ANSWER_OR_REFUSAL, Check
from driftline.core.models.findings import Finding, Level, Signal, format_values
from driftline.core.text.formatting import truncate_text
from driftline.core.text.hashing import encode_canonical_json
from driftline.core.text.json_extraction import JsonShape, get_top_level_keys, iter_leaves

JSON = Signal("json", "JSON broken", "Code that parses this reply will fail.")
JSON_KEYS = Signal("json_keys", "JSON key lost", "Code that reads this key will fail.")
JSON_TYPES = Signal("json_types", "JSON type changed", "Code that expects the old type will fail.", is_symmetric=True)
JSON_WRAPPING = Signal("json_wrapping", "JSON newly wrapped", "A strict parser fails on fences or prose around JSON.")
JSON_VALUE = Signal(
    "json_value", "JSON value changed", "Code that acts on this value may act otherwise.", is_symmetric=True
)

_MAX_VALUE_LENGTH = 40

# A Markdown link or a citation has brackets too.
_JSON_REMAINS = re.compile(r"""\{|\[\s{0,20}(?:["'\[]|[\w.-]{1,20},)""")


class JsonCheck(Check):
    """The reply still parses, and has the keys, types and short values of its baselines."""

    signals = (JSON, JSON_KEYS, JSON_TYPES, JSON_WRAPPING, JSON_VALUE, NUMBER_CHANGED)
    applies_to = ANSWER_OR_REFUSAL
    regressions_only = frozenset({"new_refusal"})

    def evaluate_context(self, context: CheckContext) -> Iterator[Finding]:
        if context.baseline_features[0].json_value is None:
            return
        _, baselines, candidate = context.features
        if any(baseline.json_value is None or baseline.tool_calls for baseline in baselines):
            return
        if candidate.json_value is None:
            yield from _check_unparsed(context)
            return
        yield from _check_keys(context)
        yield from _check_types(context)
        yield from _check_values(context)
        wrappings = {baseline.json.wrapping for baseline in baselines if baseline.json}
        if candidate.json and candidate.json.wrapping not in wrappings | {"bare"} and "in prose" not in wrappings:
            yield JSON_WRAPPING.create_finding("changed", f"the JSON is now {candidate.json.wrapping}")


def _check_unparsed(context: CheckContext) -> Iterator[Finding]:
    request, baselines, candidate = context.features
    is_requested = "json" in request.requested_outputs
    if not is_requested and any(baseline.json and baseline.json.wrapping == "in prose" for baseline in baselines):
        return
    case_count = context.inferred_schema.count_parsing_cases(baselines[0].json_value)
    evidence = f"; it parses in all {case_count:,} cases of this shape" if case_count else ""
    if candidate.json:
        detail = f"the JSON does not parse ({candidate.json.error_message}){evidence}"
        yield JSON.create_finding("regression" if case_count else "suspect", detail)
    else:
        detail = (
            "the JSON that was asked for is gone"
            if is_requested
            else f"no JSON, which {context.baseline_description} gave"
        )
        is_gone = is_requested and not _JSON_REMAINS.search(candidate.text)
        yield JSON.create_finding("regression" if case_count or is_gone else "suspect", detail + evidence)


def _is_free_form(context: CheckContext) -> bool:
    """Return whether the request asks for JSON but names none of its keys, so that no code can depend on them."""
    request, baselines, _ = context.features
    return "json" in request.requested_outputs and not any(
        map(request.mentions_key, get_top_level_keys(baselines[0].json_value)[:20])
    )


def _iterate_path_keys(shape: JsonShape, path: str) -> Iterator[str]:
    """Yield the key at `path`, then each of its ancestors."""
    while parent := shape.parents.get(path):
        yield path[len(parent) + 1 :]
        path = parent if parent in shape.parents else parent.rstrip("[]")


def _check_keys(context: CheckContext) -> Iterator[Finding]:
    request, baselines, candidate = context.features
    first_baseline = baselines[0]
    lost: dict[Level, list[str]] = {}
    for path, parent in first_baseline.json_shape.parents.items():
        if not candidate.json_shape.is_ever_missing(path, parent) or not all(
            baseline.json_shape.is_always_present(path) for baseline in baselines
        ):
            continue
        is_optional = context.inferred_schema.is_key_optional(first_baseline.json_value, path)
        is_named = not candidate.json_shape.count_occurrences(path) and all(
            map(request.mentions_key, _iterate_path_keys(first_baseline.json_shape, path))
        )
        if context.inferred_schema.count_cases_with_key(first_baseline.json_value, path) or (
            is_named and not is_optional and "json" in request.requested_outputs
        ):
            lost.setdefault("regression", []).append(path)
        else:
            lost.setdefault(
                context.unrequested_level if is_optional or _is_free_form(context) else "suspect", []
            ).append(path)
    for level, paths in lost.items():
        case_count = context.inferred_schema.count_cases_with_key(first_baseline.json_value, paths[0])
        source = f"all {case_count:,} cases of this shape have" if case_count else f"{context.baseline_description} had"
        if level == "regression" and not case_count:
            source = "the request names"
        keys = [path.rpartition(".")[2] for path in paths]
        yield JSON_KEYS.create_finding(level, f"lost {format_values(paths)}, which {source}", where=paths[0], lost=keys)


def _check_types(context: CheckContext) -> Iterator[Finding]:
    _, baselines, candidate = context.features
    for path, types in candidate.json_shape.types.items():
        type_sets = [baseline.json_shape.types.get(path) for baseline in baselines]
        baseline_types = set[str]().union(*filter(None, type_sets))
        if None in type_sets or types <= baseline_types:
            continue
        suite_types = context.inferred_schema.get_types(baselines[0].json_value, path)
        level: Level = context.unrequested_level if _is_free_form(context) else "suspect"
        if suite_types and types <= suite_types:
            level = "changed"
        elif len(suite_types) == 1 and "null" not in suite_types | types:
            level = "regression"
        elif baseline_types == {"null"} and not suite_types:
            level = "changed"
        new_type, old_type = (" or ".join(sorted(names)) for names in (types - baseline_types, baseline_types))
        yield JSON_TYPES.create_finding(
            level, f"{path} is now {new_type}, and was {old_type}", where=path, lost=[old_type], found=[new_type]
        )


def _check_values(context: CheckContext) -> Iterator[Finding]:
    """Compare the short values. Free text is reworded on every call."""
    _, baselines, candidate = context.features
    actual = dict(iter_leaves(candidate.json_value))
    others = [dict(iter_leaves(baseline.json_value)) for baseline in baselines[1:]]
    changed = [
        (path, value)
        for path, value in iter_leaves(baselines[0].json_value)
        if actual.get(path, value) != value
        and type(actual[path]) is type(value)
        and not (isinstance(value, str) and (len(value) > _MAX_VALUE_LENGTH or value.lower() == actual[path].lower()))
        and all(other.get(path) == value for other in others)
    ]
    if changed:
        path, value = changed[0]
        suffix = f", and {len(changed) - 1} more values differ" if len(changed) > 1 else ""
        old_json, new_json = encode_canonical_json(value), encode_canonical_json(actual[path])
        detail = f"{path} is now {truncate_text(new_json)}, and was {old_json}{suffix}"
        yield JSON_VALUE.create_finding("changed", detail, where=path)
    for path, value in changed if others and context.reply_kind == "answer" else ():
        # The old number may remain in another field, in which case NumberCheck misses the change.
        old_numbers, new_numbers = (
            find_numbers(encode_canonical_json(value)),
            find_numbers(encode_canonical_json(actual[path])),
        )
        if (
            len(lost := old_numbers - new_numbers) == len(added := new_numbers - old_numbers) == 1
            and lost <= candidate.numbers
        ):
            detail = f"{path} has {format_values(added)} where {context.baseline_description} had {format_values(lost)}"
            yield NUMBER_CHANGED.create_finding("suspect", detail, where=path, lost=lost, found=added)
            return
