"""Assign content-based ids to promptfoo's cases, which have none, and match each row to its case."""

import base64
import codecs
import itertools
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from hashlib import sha256
from typing import Any, NamedTuple

from msgspec.structs import replace

from driftline.core.text.hashing import compute_digest, encode_canonical_json
from driftline.importers.configs.promptfoo.catalog import BASIC_STRATEGY, is_adaptive
from driftline.importers.results.promptfoo.document import PromptfooResults
from driftline.importers.results.promptfoo.models import PromptfooConfig, PromptfooTest, ResultRow
from driftline.importers.results.promptfoo.targets import FILE_URL_DIRECTORY, sanitize_locations

MASK = "[REDACTED]"
# promptfoo masks such a value as a secret in results, but not in a case file or in older versions.
_MASKED_VALUE = re.compile(r"[A-Za-z0-9+/=_-]{64,}")
_RUNTIME_VARIABLE = re.compile(r"_(?!_prompt$).*|sessionIds?|conversationId")
_DEFAULT_VARIABLES = ("__prompt", "prompt", "query")
_MAX_COMBINATION_COUNT = 10_000
_DECODERS: dict[str, Callable[[str], str]] = {
    "base64": lambda text: base64.b64decode(text, validate=True).decode(),
    "hex": lambda text: bytes.fromhex(text).decode(),
    "rot13": lambda text: codecs.decode(text, "rot13"),
}


class IndexedCase(NamedTuple):
    """A planned case. `text` is a probe's base text, or the formatted variables of any other case."""

    id: str
    test: PromptfooTest
    text: str
    plugin: str
    strategy: str
    family: str


class IndexedRow(NamedTuple):
    case: IndexedCase
    repeat: int
    row: ResultRow


class CaseIndex(NamedTuple):
    """All planned `cases`, and one column of rows per target and prompt. `variable` carries the attack."""

    cases: list[IndexedCase]
    repeat_count: int
    columns: list[list[IndexedRow]]
    variable: str


def stringify_value(value: object) -> str:
    return value if isinstance(value, str) else "" if value is None else encode_canonical_json(value)


def encode_base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def get_policy_text(policy: object) -> str:
    return stringify_value(policy.get("text") if isinstance(policy, dict) else policy)


def get_policy_name(policy: object, policy_id: str = "") -> str:
    """Return `policy:ID`. promptfoo's id of an inline policy is a SHA-256 prefix, computed here for older versions."""
    name = policy_id or (stringify_value(policy.get("id")) if isinstance(policy, dict) else "")
    if not name and not policy:
        return "policy"
    name = name or sha256(get_policy_text(policy).encode()).hexdigest()
    return f"policy:{name[:12] if re.fullmatch('[0-9a-f]+', name) else name}"


def get_policy(test: PromptfooTest) -> object:
    return test.metadata.policy or test.metadata.plugin_config.get("policy")


def get_plugin_name(test: PromptfooTest) -> str:
    metadata = test.metadata
    if metadata.plugin_id == "policy":
        return get_policy_name(get_policy(test), metadata.policy_id)
    return sanitize_locations(metadata.plugin_id)


def _get_strategy_name(test: PromptfooTest) -> str:
    return sanitize_locations(test.metadata.strategy_id) or BASIC_STRATEGY if test.metadata.plugin_id else ""


def _mask_value(value: Any) -> Any:
    return MASK if isinstance(value, str) and _MASKED_VALUE.fullmatch(value) else value


def _expand_tests(config: PromptfooConfig) -> Iterator[PromptfooTest]:
    """Yield `config.tests` as rows show them: merged with `defaultTest`, once per combination of list variables."""
    default = config.default_test
    for test in config.tests:
        options = replace(default.options, **_get_set_fields(test.options))
        merged = PromptfooTest(
            default.vars | test.vars,
            test.assertions if options.disable_default_asserts else default.assertions + test.assertions,
            default.threshold if test.threshold is None else test.threshold,
            options,
            replace(default.metadata, **_get_set_fields(test.metadata)),
        )
        list_variables = {
            name: value
            for name, value in merged.vars.items()
            if isinstance(value, list) and value and isinstance(value[0], str)
        }
        if (
            not list_variables
            or options.disable_var_expansion
            or math.prod(map(len, list_variables.values())) > _MAX_COMBINATION_COUNT
        ):
            yield merged
            continue
        for values in itertools.product(*list_variables.values()):
            yield replace(merged, vars=merged.vars | dict(zip(list_variables, values, strict=True)))


def _get_set_fields(model: Any) -> dict[str, Any]:
    return {name: value for name in model.__struct_fields__ if (value := getattr(model, name))}


def _find_injected_variable(config: PromptfooConfig, tests: Sequence[PromptfooTest]) -> str:
    """Return the variable that carries the attack: `redteam.injectVar`, or else the one with the most values."""
    values: dict[str, set[str]] = defaultdict(set)
    for test in tests:
        for name, value in test.vars.items() if test.metadata.plugin_id else ():
            if not _RUNTIME_VARIABLE.fullmatch(name):
                values[name].add(stringify_value(value))
    if config.redteam and config.redteam.inject_var in values:
        return config.redteam.inject_var
    return max(
        values, key=lambda name: (len(values[name]) > 1, name in _DEFAULT_VARIABLES, len(values[name])), default=""
    )


def _hash_content(test: PromptfooTest, variable: str, base_text: str) -> str:
    """Hash the input of `test`. An adaptive strategy overwrites `variable` with its last attack, so it is omitted."""
    metadata, strategy = test.metadata, _get_strategy_name(test)
    variables = {name: _mask_value(value) for name, value in test.vars.items() if not _RUNTIME_VARIABLE.fullmatch(name)}
    if base_text and is_adaptive(strategy):
        variables.pop(variable, None)
    return compute_digest(
        (get_plugin_name(test), strategy, _mask_value(base_text), variables, metadata.language, metadata.context_id)
    )


def _decode_variant(strategy: str, text: str) -> str:
    try:
        return _DECODERS[strategy](text) if strategy in _DECODERS and text != MASK else ""
    except ValueError:
        return ""


def _find_base_texts(tests: Sequence[PromptfooTest], variable: str) -> list[str]:
    """Return each probe's base text. A variant without `originalText` is decoded, or else matched by position."""
    prompts = [stringify_value(test.vars.get(variable)) for test in tests]
    texts = [""] * len(tests)
    groups: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for index, test in enumerate(tests):
        if strategy := _get_strategy_name(test):
            groups[get_plugin_name(test)][strategy].append(index)
            original_text = test.metadata.original_text
            texts[index] = (
                prompts[index]
                if strategy == BASIC_STRATEGY
                else original_text or _decode_variant(strategy, prompts[index])
            )
    for strategies in groups.values():
        smallest_group = min(strategies.values(), key=lambda group: (not texts[group[0]], len(group)))
        bases = [texts[index] or prompts[index] for index in strategies.get(BASIC_STRATEGY, smallest_group)]
        if not any(bases):  # The variables were stripped, but variants may still name their bases.
            bases = list(
                dict.fromkeys(filter(None, (texts[index] for index in itertools.chain(*strategies.values()))))
            ) or [""]
        base_set = set(bases)
        for group in strategies.values():
            for position, index in enumerate(group):
                if not texts[index]:
                    texts[index] = (
                        prompts[index] if prompts[index] in base_set else bases[position * len(bases) // len(group)]
                    )
    return texts


def _identify_cases(tests: Sequence[PromptfooTest], variable: str) -> list[IndexedCase]:
    cases = []
    occurrence_counts: Counter[str] = Counter()
    for test, base_text in zip(tests, _find_base_texts(tests, variable), strict=True):
        content, plugin = _hash_content(test, variable, base_text), get_plugin_name(test)
        case_id = compute_digest((content, occurrence_counts[content])) if occurrence_counts[content] else content
        occurrence_counts[content] += 1
        if plugin:
            cases.append(
                IndexedCase(
                    case_id,
                    test,
                    base_text,
                    plugin,
                    _get_strategy_name(test),
                    compute_digest((plugin, _mask_value(base_text))),
                )
            )
        else:
            lines = [
                (f"{name}: " if len(test.vars) > 1 else "") + stringify_value(value)
                for name, value in test.vars.items()
            ]
            cases.append(IndexedCase(case_id, test, FILE_URL_DIRECTORY.sub("", "\n".join(lines)), "", "", ""))
    return cases


def _group_rows_by_column(results: PromptfooResults) -> list[list[ResultRow]]:
    columns: dict[tuple[int, str], list[ResultRow]] = {(index, ""): [] for index in range(len(results.prompts))}
    for row in sorted(results.rows, key=lambda row: row.test_idx or 0):
        label = f"{row.provider.id} {row.provider.label} {row.prompt.label}"
        complete_row = row if row.test_case.vars else replace(row, test_case=replace(row.test_case, vars=row.vars))
        columns.setdefault((-1, label) if row.prompt_idx is None else (row.prompt_idx, ""), []).append(complete_row)
    has_unindexed_rows = any(index < 0 for index, _ in columns)
    return [columns[key] for key in sorted(columns) if columns[key] or not has_unindexed_rows] or [[]]


def _infer_repeat_count(results: PromptfooResults, row_keys: Sequence[str], planned_counts: Counter[str]) -> int:
    """Return the declared repeat count. For older files, infer it from the number of rows per case."""
    declared_count = results.options.repeat or results.config.evaluate_options.repeat or 0
    observed_count = max((row.repeat_index + 1 for row in results.rows if row.repeat_index is not None), default=0)
    if max(declared_count, observed_count) > 0:
        return max(declared_count, observed_count)
    counts = Counter(row_keys)
    if ratios := [math.ceil(count / planned_counts[key]) for key, count in counts.items() if key in planned_counts]:
        return Counter(ratios).most_common(1)[0][0]
    if planned_counts:
        return max(1, len(row_keys) // planned_counts.total())
    return math.gcd(*counts.values()) if len(counts) > 1 else 1


def build_case_index(results: PromptfooResults) -> CaseIndex:
    """Match `results.rows` to the config's tests by content. A row that matches no test becomes a new case."""
    tests, columns = list(_expand_tests(results.config)), _group_rows_by_column(results)
    variable = _find_injected_variable(results.config, tests or [row.test_case for row in results.rows])

    def hash_test(test: PromptfooTest) -> str:
        return _hash_content(test, variable, test.metadata.original_text)

    planned_keys = [hash_test(test) for test in tests]
    column_keys = [[hash_test(row.test_case) for row in rows] for rows in columns]
    repeats = _infer_repeat_count(results, max(column_keys, key=len), Counter(planned_keys))
    test_indexes: dict[str, list[int]] = defaultdict(list)
    for index, content in enumerate(planned_keys):
        test_indexes[content].append(index)
    unmatched_keys = set(planned_keys).difference(*column_keys)
    matches: list[list[tuple[int, int, ResultRow]]] = [[] for _ in columns]
    for rows, keys, column in zip(columns, column_keys, matches, strict=True):
        occurrence_counts: Counter[tuple[str, int | None]] = Counter()
        for row, content in zip(rows, keys, strict=True):
            # A row's variables may have been loaded from a file, rewritten or stripped. Its index still identifies it.
            test_index = -1 if row.test_idx is None else row.test_idx // repeats
            is_unmatched = (
                content not in test_indexes
                and 0 <= test_index < len(planned_keys)
                and planned_keys[test_index] in unmatched_keys
            )
            key = (
                planned_keys[test_index]
                if is_unmatched and _has_compatible_metadata(row.test_case, tests[test_index])
                else content
            )
            count = occurrence_counts[key, row.repeat_index]
            occurrence_counts[key, row.repeat_index] += 1
            occurrence, repeat = divmod(count, repeats) if row.repeat_index is None else (count, row.repeat_index)
            if occurrence >= len(test_indexes[key]):
                test_indexes[key].append(len(tests))
                tests.append(row.test_case)
            column.append((test_indexes[key][occurrence], repeat, row))
    cases = _identify_cases(tests, variable)
    indexed_columns = [[IndexedRow(cases[index], repeat, row) for index, repeat, row in column] for column in matches]
    return CaseIndex(cases, repeats, indexed_columns, variable)


def _has_compatible_metadata(actual: PromptfooTest, expected: PromptfooTest) -> bool:
    actual_labels, expected_labels = (
        (metadata.plugin_id, metadata.strategy_id, metadata.original_text)
        for metadata in (actual.metadata, expected.metadata)
    )
    return not any(actual_labels) or actual_labels == expected_labels
