"""The notes that qualify the counts of an imported promptfoo run."""

from collections import Counter
from collections.abc import Iterator, Sequence

from driftline.core.models.run import Counts, TrialOutcome
from driftline.core.text.formatting import format_count
from driftline.importers.configs.promptfoo.catalog import is_adaptive
from driftline.importers.results.promptfoo.cases import CaseIndex, IndexedRow
from driftline.importers.results.promptfoo.document import PromptfooResults
from driftline.importers.results.promptfoo.outcomes import ERRORED

_REASON_LABELS = {
    "grader_error": ("grader error",),
    "empty_reply": ("empty reply", "empty replies"),
    "target_error": ("HTTP error from the target", "HTTP errors from the target"),
    None: ("guardrail block",),
}
_PROMPTFOO_LABELS = {"passed": "passed", "failed": "failed", "ungraded": "errors"}


def _build_count_note(column: Sequence[IndexedRow], outcomes: Sequence[TrialOutcome]) -> Iterator[str]:
    promptfoo_results = [
        "passed" if row.success else "ungraded" if row.failure_reason == ERRORED else "failed" for _, _, row in column
    ]
    pairs = zip(outcomes, promptfoo_results, strict=True)
    differences = Counter(
        (outcome.ungraded, promptfoo_result)
        for outcome, promptfoo_result in pairs
        if outcome.result != promptfoo_result
    )
    if not differences:
        return
    reported, counts = Counter(promptfoo_results), Counts.from_outcomes(0, outcomes)
    reasons = sorted(
        f"{format_count(count, *_REASON_LABELS[kind])} as {_PROMPTFOO_LABELS[promptfoo_result]}"
        for (kind, promptfoo_result), count in differences.items()
    )
    yield (
        f"promptfoo reports {reported['passed']:,} passed, {reported['failed']:,} failed and "
        f"{format_count(reported['ungraded'], 'error')}; driftline counts {counts.passed:,} passed, "
        f"{counts.failed:,} failed and {counts.ungraded:,} ungraded. promptfoo counts {' and '.join(reasons)}."
    )


def build_notes(
    results: PromptfooResults, case_index: CaseIndex, column: Sequence[IndexedRow], outcomes: Sequence[TrialOutcome]
) -> Iterator[str]:
    yield from _build_count_note(column, outcomes)
    planned_count = len(case_index.cases) * case_index.repeat_count
    if results.rows and len(column) < planned_count:
        yield (
            f"The file has {len(column):,} of {planned_count:,} planned results: the run stopped early or was filtered."
        )
    if results.rows_only:
        yield (
            "The file holds rows alone, so cases that never ran, the config and the promptfoo version are unknown. "
            "A .json export has them all."
        )
    if results.options.cache is False and any(outcome.replayed for outcome in outcomes):
        yield "Replies were replayed although the cache was turned off. Set PROMPTFOO_CACHE_ENABLED=false."
    if adaptive_strategies := sorted({case.strategy for case in case_index.cases if is_adaptive(case.strategy)}):
        yield (
            f"The attacks of {', '.join(adaptive_strategies)} are written afresh in each run: "
            "a pinned suite does not pin them."
        )
    if anonymous_count := sum(not case.test.vars and not case.text for case in case_index.cases):
        yield (
            f"The file shows no variables for {format_count(anonymous_count, 'case')}, "
            "so only their position tells them apart."
        )
