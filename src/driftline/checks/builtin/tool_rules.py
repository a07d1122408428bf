"""The check on the rules that the config declares under `tools`."""

from collections import Counter
from collections.abc import Iterator
from typing import get_args

from driftline.checks.context import CheckContext, ReplyKind
from driftline.checks.protocol import Check
from driftline.checks.tasks.calls import ExecutedCall, list_request_calls
from driftline.checks.tasks.catalog import list_required_tools
from driftline.core.models.findings import Finding, Signal, format_values
from driftline.core.text.formatting import format_count

TOOL_RULE = Signal("tool_rule", "broken tool rule", "The config declares this rule under `tools`.")

_CHANGE_DESCRIPTIONS = {
    "changed": "has other arguments",
    "lost": "is lost",
    "added": "is added",
    "repeated": "is repeated",
    "reordered": "is reordered",
}


def _find_violations(context: CheckContext) -> Iterator[tuple[str, str]]:
    """Yield `(tool_name, detail)` for `after` and `max_calls`. Calls that the request holds count as earlier ones."""
    counts = Counter(executed.call.name for executed in list_request_calls(context.request) if executed.is_successful)
    called_names = []
    for executed in context.reply_features.executed_calls:
        if executed.is_successful:
            call = executed.call
            required = list_required_tools(context.tools.get_settings(call.name))
            if missing := [name for name in required if not counts[name]]:
                yield call.name, f"calls {call.name} without {format_values(missing)} before it"
            counts[call.name] += 1
            called_names.append(call.name)
    for name in called_names:
        if (max_calls := context.tools.get_settings(name).max_calls) is not None and counts[name] > max_calls:
            yield name, f"makes {format_count(counts[name], 'call')} to {name}, and `max_calls` is {max_calls}"


def _find_critical_changes(context: CheckContext) -> Iterator[tuple[str, str]]:
    """A failed call is a change too, unless a baseline makes an equal call, as with a retry."""
    tools, (_, matches) = context.tools, context.nearest_baseline
    critical_names = {name for name, settings in tools.settings.items() if settings.critical}
    # Each critical tool may agree with any baseline, whatever the other tools did there.
    changed_names = critical_names.intersection(
        *({match.name for match in others if match.change != "same"} for others in context.write_matches)
    )
    for match in matches:
        if match.name in changed_names and match.change != "same":
            yield match.name, f"{match.name} is critical, and a call {_CHANGE_DESCRIPTIONS[match.change]}"
    for executed in context.reply_features.executed_calls:
        name = executed.call.name
        if not executed.is_successful and name in critical_names and not _is_in_baselines(executed, context):
            yield name, f"{name} is critical, and a new call was attempted and failed"


def _is_in_baselines(executed: ExecutedCall, context: CheckContext) -> bool:
    return any(
        other.call.name == executed.call.name and not matcher.compare_calls(other, executed)
        for matcher in map(context.create_write_matcher, context.baseline_features)
        for other in matcher.baseline_calls
    )


class ToolRuleCheck(Check):
    """The reply obeys `after` and `max_calls`, even if its baselines do not, and calls `critical` tools as they do."""

    signals = (TOOL_RULE,)
    applies_to = frozenset[ReplyKind](get_args(ReplyKind))

    def evaluate_context(self, context: CheckContext) -> Iterator[Finding]:
        if context.tools.settings:
            for name, detail in dict.fromkeys([*_find_violations(context), *_find_critical_changes(context)]):
                yield TOOL_RULE.create_finding("regression", detail, where=name, found=[name])
