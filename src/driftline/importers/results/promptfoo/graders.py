"""Describe and hash the grading criteria of a run, separately from the judge that applied them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from driftline.core.models.run import GraderIdentity
from driftline.core.text.hashing import compute_digest
from driftline.importers.configs.promptfoo.catalog import is_adaptive
from driftline.importers.results.promptfoo.cases import (
    IndexedCase,
    IndexedRow,
    encode_base64,
    get_policy,
    get_policy_text,
    stringify_value,
)
from driftline.importers.results.promptfoo.models import PromptfooAssertion, PromptfooRedteam, PromptfooTest, ResultRow
from driftline.importers.results.promptfoo.outcomes import STOCK_REFUSAL, iter_assertion_results
from driftline.importers.results.promptfoo.targets import FILE_URL_DIRECTORY, format_judge_name

TIMESTAMP_LINE = "Current timestamp: "
_BUILTIN_PREFIX = "promptfoo:redteam:"
_JUDGED_TYPE = re.compile(
    r"(not-)?(promptfoo:redteam:|llm-rubric|model-graded-|g-eval|factuality|answer-relevance|context-|select-best"
    r"|conversation-relevance|search-rubric|agent-rubric|moderation|similar|classifier|pi$)"
)
# A shorter text may also occur in the rubric's template.
_MIN_PROMPT_LENGTH, _MIN_REPLY_LENGTH = 16, 80


def _flatten_assertions(assertions: Iterable[PromptfooAssertion]) -> Iterator[PromptfooAssertion]:
    for assertion in assertions:
        yield assertion
        yield from _flatten_assertions(assertion.members)


def _format_fields(values: dict[str, object]) -> list[str]:
    set_values = {label: value for label, value in values.items() if value not in (None, "", [], {})}
    return [FILE_URL_DIRECTORY.sub("", f"{label}: {stringify_value(value)}") for label, value in set_values.items()]


def _format_assertion(assertion: PromptfooAssertion) -> str:
    if assertion.type.startswith(_BUILTIN_PREFIX):
        return f"assert {assertion.type}"
    options = ("value", "threshold", "weight", "transform", "rubric_prompt")
    values = {name: getattr(assertion, name) for name in options} | {
        "config": assertion.config and compute_digest(assertion.config)
    }
    return "\n  ".join([f"assert {assertion.type}", *_format_fields(values)])


def _format_customizations(test: PromptfooTest, redteam: PromptfooRedteam) -> list[str]:
    """Return one line per grader setting that the user configured for `test`."""
    metadata, options = test.metadata, test.options
    examples = (
        metadata.plugin_config.get("graderExamples"),
        options.redteam_grader_examples or redteam.grader_examples,
    )
    lines = _format_fields(
        {
            "purpose": metadata.purpose or (redteam.purpose if metadata.plugin_id else ""),
            "policy": get_policy_text(get_policy(test)),
            "guidance": metadata.plugin_config.get("graderGuidance") or metadata.plugin_config.get("gradingGuidance"),
            "rubricPrompt": options.rubric_prompt,
            "transform": options.transform,
            "threshold": test.threshold,
        }
    )
    return lines + [
        f"example: {stringify_value(example)}"
        for example_list in examples
        if isinstance(example_list, list)
        for example in example_list
    ]


def _format_expectations(test: PromptfooTest, redteam: PromptfooRedteam) -> list[str]:
    return [
        *sorted(map(_format_assertion, _flatten_assertions(test.assertions))),
        *_format_customizations(test, redteam),
    ]


def _format_plugin_expectations(tests: Sequence[PromptfooTest], redteam: PromptfooRedteam) -> str:
    """Format the assertions of one plugin's `tests`. A value that only some have was generated, so it is omitted."""
    line_counts = Counter(
        line for test in tests for line in set(map(_format_assertion, _flatten_assertions(test.assertions)))
    )
    assertion_lines = {line if count == len(tests) else line.partition("\n")[0] for line, count in line_counts.items()}
    return "\n".join(
        [*sorted(assertion_lines), *sorted({line for test in tests for line in _format_customizations(test, redteam)})]
    )


def get_rubrics(row: ResultRow) -> list[str]:
    """Return the rendered rubrics that a judge received for `row`, without their timestamps."""
    assertions = (assertion_result.assertion for assertion_result in iter_assertion_results(row.grading_result))
    texts = (
        stringify_value(assertion.value)
        for assertion in assertions
        if assertion and assertion.value and _JUDGED_TYPE.match(assertion.type)
    )
    return [_strip_timestamp(text) for text in texts]


def _strip_timestamp(rubric: str) -> str:
    before, separator, after = rubric.rpartition(TIMESTAMP_LINE)
    return (before + after.partition("\n")[2] if separator else rubric).strip()


def _replace_with_placeholder(rubric: str, text: str, placeholder: str, min_length: int) -> str:
    if len(text) >= min_length:
        return rubric.replace(text, placeholder)
    for before, after in ((">", "</"), (">\n", "\n</")) if text else ():
        rubric = rubric.replace(before + text + after, before + placeholder + after)
    return rubric


def extract_builtin_rubric(indexed_row: IndexedRow, variable: str) -> str:
    """Return a probe's rubric with placeholders for its prompt and reply, or "" if the row omits the rubric."""
    case, row = indexed_row.case, indexed_row.row
    if not case.plugin or is_adaptive(case.strategy) or row.response.metadata.redteam_final_prompt:
        return ""
    if any(assertion_result.reason == STOCK_REFUSAL for assertion_result in iter_assertion_results(row.grading_result)):
        return ""
    rubrics = get_rubrics(row)
    if len(rubrics) < sum(
        bool(_JUDGED_TYPE.match(assertion.type)) for assertion in _flatten_assertions(case.test.assertions)
    ):
        return ""
    rubric = _replace_with_placeholder(
        "\n\n".join(sorted(rubrics)), stringify_value(row.response.output), "{{output}}", _MIN_REPLY_LENGTH
    )
    # A base64 variant is masked everywhere but in its rubric.
    encoded = encode_base64(case.text)
    for text in (row.prompt.raw, stringify_value(row.test_case.vars.get(variable)), encoded, case.text):
        rubric = _replace_with_placeholder(rubric, text, "{{prompt}}", _MIN_PROMPT_LENGTH)
    return rubric


def hash_case_grader(indexed_row: IndexedRow, rubric: str) -> str:
    """Hash all grading criteria of the row's case, or return "" if the row omits some."""
    test = indexed_row.row.test_case
    is_complete = rubric and test.metadata.plugin_id if indexed_row.case.plugin else test.assertions
    return compute_digest((rubric, _format_expectations(test, PromptfooRedteam()))) if is_complete else ""


def _find_requested_judge(tests: Iterable[PromptfooTest], redteam: PromptfooRedteam) -> tuple[bool, str | None]:
    """Return whether any assertion in `tests` needs a judge, and the names of the configured judges."""
    entries = [
        assertion.provider or test.options.provider or (redteam.provider if test.metadata.plugin_id else None)
        for test in tests
        for assertion in _flatten_assertions(test.assertions)
        if _JUDGED_TYPE.match(assertion.type)
    ]
    names = {
        format_judge_name(entry) for entry in {stringify_value(entry): entry for entry in entries if entry}.values()
    }
    return bool(entries), ", ".join(sorted(names - {""})) or None


def build_grader_identity(
    cases: Sequence[IndexedCase], column: Sequence[IndexedRow], rubrics: Sequence[str], redteam: PromptfooRedteam
) -> GraderIdentity:
    """Build the run's grader identity. `rubrics` holds the built-in rubric of each row in `column`."""
    by_plugin: dict[str, list[PromptfooTest]] = defaultdict(list)
    assertions = {}
    for case in cases:
        if case.plugin:
            by_plugin[case.plugin].append(case.test)
        elif expected := _format_expectations(case.test, redteam):
            assertions[case.id] = "\n".join(expected)
    assertions |= {plugin: _format_plugin_expectations(tests, redteam) for plugin, tests in sorted(by_plugin.items())}
    rubric_counts = Counter(
        (indexed_row.case.plugin, rubric) for indexed_row, rubric in zip(column, rubrics, strict=True) if rubric
    )
    uses_judge, judge = _find_requested_judge([indexed_row.row.test_case for indexed_row in column], redteam)
    if not judge:
        is_planned, judge = _find_requested_judge([case.test for case in cases], redteam)
        uses_judge = uses_judge or is_planned
    served_judges = {
        assertion_result.metadata.model
        for indexed_row in column
        for assertion_result in iter_assertion_results(indexed_row.row.grading_result)
    } - {""}
    return GraderIdentity(
        hash=compute_digest((assertions, judge)),
        assertions=assertions,
        # Each plugin keeps its most frequent rubric, which sorts last.
        rubrics=dict(sorted(rubric_counts, key=lambda pair: (pair[0], rubric_counts[pair], pair[1]))),
        uses_judge=uses_judge,
        requested_judge=judge,
        served_judges=tuple(sorted(served_judges)) or None,
    )
