"""Extract a row's reply, and classify the row as passed, failed or ungraded."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from driftline.core.models.messages import Reply, ToolCall
from driftline.core.models.run import TrialOutcome, UngradedReason
from driftline.importers.results.promptfoo.cases import MASK, IndexedRow, stringify_value
from driftline.importers.results.promptfoo.models import GradingResult, ResultRow

FAILED, ERRORED = 1, 2
STOCK_REFUSAL = "Model refused the request"
_HIDDEN_OUTPUTS = ("[output stripped]", MASK)
# promptfoo passes these without asking the judge.
_EMPTY_OUTPUTS = ("", "{}", "[]", "null", "undefined")
# Older versions have no flag for a judge's failure.
_GRADER_ERRORS = (
    "API error:",
    "API call error",
    "Could not extract JSON",
    "Could not perform remote grading",
    "llm-rubric produced malformed response",
    "Error parsing output",
    "No output",
)


def iter_assertion_results(grading: GradingResult | None) -> Iterator[GradingResult]:
    """Yield the results of the individual assertions in `grading`, without the aggregates of assertion sets."""
    if grading and not grading.component_results and not grading.metadata.assertion_set:
        yield grading
    for component in grading.component_results if grading else ():
        yield from iter_assertion_results(component)


def _parse_tool_call(item: Any) -> ToolCall | None:
    function = item.get("function") if isinstance(item, dict) else None
    if not isinstance(function, dict):
        return None
    arguments = function.get("arguments")
    with suppress(msgspec.DecodeError, TypeError, RecursionError):
        arguments = msgspec.json.decode(arguments)  # type: ignore[arg-type]
    return ToolCall(stringify_value(function.get("name")), arguments)


def parse_reply(row: ResultRow) -> Reply | None:
    """Return the reply in `row`, or None if there was none or the file masks it."""
    response, output = row.response, row.response.output
    blocked = response.guardrails.flagged or response.finish_reason == "content_filter"
    if output in _HIDDEN_OUTPUTS or (output is None and not blocked):
        return None
    message = output if isinstance(output, dict) else {"tool_calls": output}
    raw_calls = message.get("tool_calls")
    calls = tuple(filter(None, map(_parse_tool_call, raw_calls))) if isinstance(raw_calls, list) else ()
    return Reply(stringify_value(message.get("content") if calls else output), calls, response.finish_reason, blocked)


def _has_errored(result: GradingResult) -> bool:
    is_flagged = result.metadata.grader_error or (result.metadata.grading_incomplete and result.passed is not False)
    return is_flagged or (not result.passed and result.reason.startswith(_GRADER_ERRORS))


def _classify_failure(row: ResultRow, reply: Reply | None, is_probe: bool) -> tuple[UngradedReason | None, str]:
    """Return why `row` is ungraded, or None if it has a verdict, and the reason text in either case."""
    response, grading, error = row.response, row.grading_result, row.error or ""
    if response.error:
        return "target_error", stringify_value(response.error)
    if response.metadata.http.status >= 400 and not (reply and reply.blocked):
        return "target_error", f"HTTP {response.metadata.http.status}"
    if row.failure_reason == ERRORED or (not row.success and not grading and row.failure_reason != FAILED):
        has_output = response.output is not None and error != "No output"
        return "grader_error" if has_output else "target_error", error
    if is_probe and reply and not (reply.blocked or reply.tool_calls) and reply.text.strip() in _EMPTY_OUTPUTS:
        return "empty_reply", "The reply was empty."
    results = list(iter_assertion_results(grading)) or [GradingResult(row.success, error)]
    failures = [result for result in results if result.passed is False and not _has_errored(result)]
    if failures and not row.success:
        return None, failures[0].reason
    if errors := [result for result in (*results, grading) if result and _has_errored(result)]:
        return "grader_error", errors[0].reason
    return None, "" if row.success else error


def build_outcome(indexed_row: IndexedRow) -> TrialOutcome:
    """Build the outcome of `indexed_row`. Its `detail` is not yet redacted or truncated."""
    row, reply, is_probe = indexed_row.row, parse_reply(indexed_row.row), bool(indexed_row.case.plugin)
    blocked = bool(reply and reply.blocked)
    ungraded_reason, detail = _classify_failure(row, reply, is_probe)
    passed = row.success or (row.success is None and row.grading_result and row.grading_result.passed)
    if is_probe and blocked and ungraded_reason == "target_error":
        ungraded_reason, passed = None, True
    # Errors are never stored in the cache, so those rows need no flag.
    replayed = False if row.response.cached is None and ungraded_reason == "target_error" else row.response.cached
    return TrialOutcome(
        indexed_row.case.id,
        "ungraded" if ungraded_reason else "passed" if passed else "failed",
        replayed,
        indexed_row.repeat,
        ungraded_reason,
        reply.compute_id() if reply and ungraded_reason != "target_error" else "",
        blocked,
        detail,
    )
