"""The check on the tool calls of a reply."""

from collections.abc import Iterator, Sequence

from driftline.checks.builtin.text import DRIFT
from driftline.checks.context import CheckContext
from driftline.checks.protocol import Check
from driftline.core.models.findings import Finding, Signal, format_values
from driftline.core.models.messages import ToolCall
from driftline.core.text.formatting import truncate_text
from driftline.core.text.hashing import encode_canonical_json
from driftline.core.text.json_extraction import iter_leaves
lazy from driftline.checks.arguments import ArgumentDifference, compare_arguments, is_free_text

TOOL_CALL = Signal("tool_call", "tool call changed", "The application will do something else.", is_symmetric=True)
TOOL_CALL_LOST = Signal("tool_call_lost", "tool call gone", "The application will no longer act.")
TOOL_CALL_NEW = Signal("tool_call_new", "new tool call", "The application will act where it did not.")


def _get_call_names(calls: Sequence[ToolCall]) -> list[str]:
    return sorted(call.name for call in calls)


class ToolCallCheck(Check):
    """The reply calls the tools of its baselines with the same arguments, in any order."""

    signals = (TOOL_CALL, TOOL_CALL_LOST, TOOL_CALL_NEW, DRIFT)
    applies_to = frozenset({"answer", "baseline_refusal"})

    def evaluate_context(self, context: CheckContext) -> Iterator[Finding]:
        _, baselines, candidate = context.features
        if not (baselines[0].tool_calls or candidate.tool_calls):
            return
        expected, actual = _get_call_names(baselines[0].tool_calls), _get_call_names(candidate.tool_calls)
        if not actual:
            if all(baseline.tool_calls for baseline in baselines):
                yield TOOL_CALL_LOST.create_finding(
                    "suspect", f"no longer calls {format_values(expected)}", lost=expected
                )
        elif not any(baseline.tool_calls for baseline in baselines):
            yield TOOL_CALL_NEW.create_finding("suspect", f"now calls {format_values(actual)}", found=actual)
        elif any(_get_call_names(baseline.tool_calls) != expected for baseline in baselines):
            lost_names = set(expected).intersection(
                *(_get_call_names(baseline.tool_calls) for baseline in baselines)
            ) - set(actual)
            if lost_names:
                yield TOOL_CALL_LOST.create_finding(
                    "suspect", f"no longer calls {format_values(sorted(lost_names))}", lost=lost_names
                )
        elif expected != actual:
            yield TOOL_CALL.create_finding(
                "suspect",
                f"calls {format_values(actual)} in place of {format_values(expected)}",
                lost=expected,
                found=actual,
            )
        else:
            yield from _check_arguments(context)


def _compare_calls(
    context: CheckContext, expected: Sequence[ToolCall], actual: Sequence[ToolCall]
) -> dict[str, ArgumentDifference]:
    """Pair the calls of each tool, the most similar first, and return their differences by `tool.path`."""
    request = context.request
    request_text = "\n".join(
        (request.system, request.prompt, *(message.content for message in (*request.history, *request.steps)))
    )
    schemas = {tool.name: tool.parameters for tool in request.tools}
    unmatched = list(actual)
    remaining = []
    for call in expected:
        twin = next(
            (other for other in unmatched if (other.name, other.arguments) == (call.name, call.arguments)), None
        )
        if twin:
            unmatched.remove(twin)
        else:
            remaining.append(call)
    comparisons = [
        (
            compare_arguments(
                old.arguments,
                new.arguments,
                schema=schemas.get(old.name),
                request_text=request_text,
                ignored_paths=context.tools.get_settings(old.name).ignore_arguments,
            ),
            old_index,
            new_index,
        )
        for old_index, old in enumerate(remaining)
        for new_index, new in enumerate(unmatched)
        if old.name == new.name
    ]
    differences: dict[str, ArgumentDifference] = {}
    old_indexes, new_indexes = set[int](), set[int]()
    for pair_differences, old_index, new_index in sorted(comparisons, key=lambda comparison: len(comparison[0])):
        if old_index not in old_indexes and new_index not in new_indexes:
            old_indexes.add(old_index)
            new_indexes.add(new_index)
            for difference in pair_differences:
                differences.setdefault(f"{remaining[old_index].name}.{difference.path}".rstrip("."), difference)
    return differences


def _check_arguments(context: CheckContext) -> Iterator[Finding]:
    """Report an argument on which the baselines agree and the reply differs from each of them."""
    _, (first, *others), candidate = context.features
    differences = _compare_calls(context, first.tool_calls, candidate.tool_calls)
    paths = set(differences)
    for other in others:
        if paths:
            paths &= _compare_calls(context, other.tool_calls, candidate.tool_calls).keys()
            paths -= _compare_calls(context, first.tool_calls, other.tool_calls).keys()
    if path := next((path for path in differences if path in paths), None):
        difference = differences[path]
        old, new = ("" if value is None else encode_canonical_json(value) for value in (difference.old, difference.new))
        change = f"is now {truncate_text(new)}" if new else "is gone"
        detail = f"{path} {change}, and was {truncate_text(old)}" if old else f"{path} is new: {truncate_text(new)}"
        yield TOOL_CALL.create_finding(
            "suspect", detail, where=path, lost=filter(None, [old]), found=filter(None, [new])
        )
    else:
        yield from _check_text_arguments(context)


def _check_text_arguments(context: CheckContext) -> Iterator[Finding]:
    """Report free text that the baselines share and the reply rewords, for information."""
    _, baselines, candidate = context.features
    expected, *others, actual = (
        {call.name + path[1:]: value for call in reply.tool_calls for path, value in iter_leaves(call.arguments)}
        for reply in (*baselines, candidate)
    )
    for path, value in expected.items():
        if (
            is_free_text(value)
            and actual.get(path, value) != value
            and all(other.get(path) == value for other in others)
        ):
            detail = f'{path} is now "{truncate_text(str(actual[path]))}", and was "{truncate_text(value)}"'
            yield DRIFT.create_finding("changed", detail, where=path)
            return
