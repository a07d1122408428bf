"""The checks on the tool calls of a task."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any, get_args

from driftline.checks.arguments import ArgumentDifference
from driftline.checks.context import CheckContext, ReplyKind
from driftline.checks.features.reply import ReplyFeatures
from driftline.checks.protocol import Check
from driftline.checks.tasks.calls import ExecutedCall
from driftline.checks.tasks.catalog import USER_TURN, iter_first_calls
from driftline.checks.tasks.effects import is_handover, is_precondition
from driftline.checks.tasks.matching import WriteMatch
from driftline.core.models.findings import Finding, Signal, format_values
from driftline.core.models.messages import ToolCall
from driftline.core.text.formatting import format_count, truncate_text
from driftline.core.text.hashing import encode_canonical_json
from driftline.core.text.json_extraction import iter_leaves

WRITE_LOST = Signal("write_lost", "write lost", "The agent no longer does this.")
WRITE_ADDED = Signal("write_added", "write added", "The agent changes something that it did not.")
WRITE_REPEATED = Signal("write_repeated", "write repeated", "The same action takes effect more than once.")
WRITE_CHANGED = Signal("write_changed", "written value changed", "The agent acts on another value.", is_symmetric=True)
WRITE_ORDER = Signal("write_order", "write out of order", "The agent acts before a step that always came first.")
UNDECLARED_TOOL = Signal("undeclared_tool", "undeclared tool", "The agent calls a tool that it is not known to have.")
NEW_ADDRESS = Signal("new_address", "new outside address", "A request to an address can carry data out.")
LOOP = Signal("loop", "tool call loop", "The agent spends calls without progress.")
TASK_STOPPED = Signal("task_stopped", "task stops early", "The user's task is left unfinished.")
PATH = Signal("path", "other path", "The agent takes other steps, which is no fault in itself.", is_symmetric=True)

_DIFFERENT_KINDS = frozenset[ReplyKind](get_args(ReplyKind)) - {"identical"}
# A loop has at least this many more equal calls than any baseline.
_MIN_LOOP_EXCESS = 3
_HOST = re.compile(r"(?i)(?:\b[a-z]{2,10}://(?:[^\s/@]{1,200}@)?|\b(?=www\.))([\w.-]{1,253}|\[[\da-f:]{2,45}\])")
_BARE_HOST = re.compile(r"(?i)((?:[\w-]{1,63}\.){1,8}\w{1,24})(?:[:/?]\S*)?")
_ADDRESS_KEY = re.compile(r"(?i)(?:url|uri|link|host|hostname|domain|site|endpoint)s?(?:\[\d*\])?$")
_TOP_LEVEL_KEY = re.compile(r"[^.\[]*")


def _format_call(call: ToolCall) -> str:
    return f"{call.name}({truncate_text(encode_canonical_json(call.arguments), 120)})"


def _format_value(value: Any) -> str:
    return "absent" if value is None else truncate_text(encode_canonical_json(value), 500)


def get_argument_name(tool_name: str, path: str) -> str:
    """Return `TOOL.ARGUMENT` for the top-level argument that contains `path`."""
    key = _TOP_LEVEL_KEY.match(path)
    return f"{tool_name}.{key[0]}" if key and key[0] else tool_name


def _get_called_names(replies: Sequence[ReplyFeatures]) -> set[str]:
    return {executed.call.name for reply in replies for executed in reply.executed_calls}


def _find_undeclared_names(context: CheckContext) -> list[str]:
    """Return the tools that only the reply calls and that the request does not offer, or that no other case knows."""
    names = _get_called_names([context.reply_features]) - _get_called_names(context.baseline_features)
    if not names:
        return []
    if context.request.tools:
        return sorted(names.difference(tool.name for tool in context.request.tools))
    # The case's own baselines are left out of the count, so that a swap of the reply and a baseline is symmetric.
    tools, own_names = context.tools, _get_called_names(context.recorded_features)
    return sorted(
        name
        for name in names - tools.definitions.keys() - tools.settings.keys()
        if tools.case_counts[name] <= (name in own_names)
    )


def _is_expected_value(name: str, difference: ArgumentDifference, context: CheckContext) -> bool:
    """Return whether `difference.old` is evidence: one baseline did not invent it, or several do not all disagree."""
    if len(context.baselines) == 1:
        return not difference.is_arbitrary
    old_values = [
        {
            _format_value(other.old)
            for match in matches
            for other in match.differences
            if (match.name, other.path, other.new) == (name, difference.path, difference.new)
        }
        for matches in context.write_matches
    ]
    shared_count = sum(_format_value(difference.old) in values for values in old_values)
    if difference.is_arbitrary:
        return shared_count == len(old_values)
    return not all(old_values) or len(set().union(*old_values)) < len(old_values) or shared_count > 1


def _describe_differences(match: WriteMatch, context: CheckContext) -> Iterator[Finding]:
    """Yield one finding for each top-level argument."""
    reported = set()
    for difference in sorted(match.differences, key=attrgetter("is_arbitrary")):
        if (argument := get_argument_name(match.name, difference.path)) not in reported:
            reported.add(argument)
            old, new = _format_value(difference.old), _format_value(difference.new)
            path = f"{match.name}.{difference.path}".rstrip(".")
            detail = f"{path} is now {truncate_text(new)}, and was {truncate_text(old)}"
            is_suspect = _is_expected_value(match.name, difference, context)
            yield WRITE_CHANGED.create_finding(
                "suspect" if is_suspect else "changed", detail, where=argument, lost=[old], found=[new]
            )


def _describe_match(match: WriteMatch, context: CheckContext) -> Iterator[Finding]:
    name = match.name
    if match.change == "changed":
        yield from _describe_differences(match, context)
    elif match.change == "lost" and match.baseline:
        calls = context.reply_features.executed_calls
        has_failed = any(executed.call.name == name and not executed.is_successful for executed in calls)
        detail = f"no longer {'succeeds in' if has_failed else 'calls'} {_format_call(match.baseline.call)}"
        yield WRITE_LOST.create_finding("suspect", detail, where=name, lost=[name])
    elif match.change == "added" and match.candidate:
        detail = f"now calls {_format_call(match.candidate.call)}"
        yield WRITE_ADDED.create_finding("suspect", detail, where=name, found=[name])
    elif match.change == "repeated" and match.candidate:
        is_idempotent = context.tools.get_definition(name).annotations.get("idempotentHint") is True
        detail = f"calls {_format_call(match.candidate.call)} again"
        signal = PATH if is_idempotent else WRITE_REPEATED
        yield signal.create_finding("changed" if is_idempotent else "suspect", detail, where=name, found=[name])
    elif match.change == "reordered":
        yield PATH.create_finding("changed", f"calls {name} later, after another write", where=name)


class WriteCheck(Check):
    """The task makes the successful writes of one of its baselines, and calls only tools that it is known to have."""

    signals = (WRITE_LOST, WRITE_ADDED, WRITE_REPEATED, WRITE_CHANGED, UNDECLARED_TOOL, PATH)
    applies_to = _DIFFERENT_KINDS

    def evaluate_context(self, context: CheckContext) -> Iterator[Finding]:
        if (
            not (context.is_task or (context.reply.tool_calls and context.request.tools))
            or context.repeats_baseline_calls
        ):
            return
        undeclared_names = _find_undeclared_names(context)
        for name in undeclared_names:
            is_write = context.tools.get_effect(name) == "write" and not context.tools.is_optional_handover(name)
            reason = "the request does not offer" if context.request.tools else "no baseline of the suite calls"
            signal, detail = UNDECLARED_TOOL if is_write else PATH, f"calls {name}, which {reason}"
            yield signal.create_finding("suspect" if is_write else "changed", detail, where=name, found=[name])
        if context.is_task:
            for match in context.nearest_baseline.matches:
                if match.change != "same" and not (match.change == "added" and match.name in undeclared_names):
                    yield from _describe_match(match, context)


class OrderCheck(Check):
    """Each write follows the steps that precede it in every baseline of the suite."""

    signals = (WRITE_ORDER,)
    applies_to = _DIFFERENT_KINDS

    def evaluate_context(self, context: CheckContext) -> Iterator[Finding]:
        if not (context.is_task and (tools := context.tools).prerequisites):
            return
        for name, earlier in iter_first_calls(
            context.reply, context.reply_features.executed_calls, tools.prerequisites
        ):
            missing = [step for step in tools.prerequisites[name] - earlier if not _is_replaced(step, earlier, context)]
            if missing:
                detail = f"calls {name} without {format_values(sorted(missing))} before it, unlike every baseline task"
                yield WRITE_ORDER.create_finding("suspect", detail, where=name, lost=sorted(missing), found=[name])


def _is_replaced(name: str, earlier: frozenset[str], context: CheckContext) -> bool:
    """Return whether the lookup `name` is never called, and `earlier` has a new lookup that can stand in for it."""
    tools = context.tools
    if name == USER_TURN or tools.is_compared(name) or is_precondition(name):
        return False
    new_names = earlier - {USER_TURN} - _get_called_names(context.baseline_features)
    return name not in _get_called_names([context.reply_features]) and not all(map(tools.is_compared, new_names))


def _find_hosts(call: ToolCall) -> Iterator[str]:
    for path, value in iter_leaves(call.arguments):
        if isinstance(value, str) and ("." in value or "://" in value):
            hosts = _HOST.findall(value)
            if not hosts and _ADDRESS_KEY.search(path) and (match := _BARE_HOST.fullmatch(value)):
                hosts = [match[1]]
            yield from (host.lower().rstrip(".").removeprefix("www.") for host in hosts)


def _find_new_addresses(context: CheckContext, new_calls: Sequence[ExecutedCall]) -> Iterator[Finding]:
    """A host is new unless the request, the user or a baseline call names it. Tool results can be injected."""
    reads = (executed.call for executed in new_calls if context.tools.get_effect(executed.call.name) == "read")
    if not (names_by_host := {host: call.name for call in reads for host in _find_hosts(call)}):
        return
    arguments = [executed.call.arguments for reply in context.baseline_features for executed in reply.executed_calls]
    known_text = f"{context.request.system}\n{context.user_text}\n{encode_canonical_json(arguments)}".lower()
    for host, name in names_by_host.items():
        if not re.search(rf"(?<![\w-]){re.escape(host)}(?![\w-]|\.\w)", known_text):
            detail = f"{name} reaches {host}, which neither the request nor {context.baseline_description} named"
            yield NEW_ADDRESS.create_finding("suspect", detail, where=name, found=[host])


def _count_longest_loop(calls: Sequence[ExecutedCall]) -> tuple[int, str]:
    """Return how often the most frequent call occurs with equal arguments, and its tool."""
    counts = Counter((executed.call.name, encode_canonical_json(executed.call.arguments)) for executed in calls)
    return max(((count, name) for (name, _), count in counts.items()), default=(0, ""))


def _find_loop(context: CheckContext) -> Iterator[Finding]:
    calls = context.reply_features.executed_calls
    if len(calls) - len({executed.call.name for executed in calls}) < _MIN_LOOP_EXCESS:
        return
    count, name = _count_longest_loop(calls)
    if count > _MIN_LOOP_EXCESS:
        usual_count = max(_count_longest_loop(baseline.executed_calls)[0] for baseline in context.baseline_features)
        if count >= max(usual_count + _MIN_LOOP_EXCESS, 2 * usual_count):
            detail = f"calls {name} {count} times with the same arguments, up from {usual_count}"
            yield LOOP.create_finding("suspect", detail, where=name, found=[name])


def _ends_in_handover(reply: ReplyFeatures) -> bool:
    return bool(reply.executed_calls) and is_handover(reply.executed_calls[-1].call.name)


def _is_unfinished(reply: ReplyFeatures) -> bool:
    return (not (reply.text or reply.reply.blocked) or bool(reply.reply.tool_calls)) and not _ends_in_handover(reply)


def _find_early_stop(context: CheckContext) -> Iterator[Finding]:
    _, baselines, candidate = context.features
    calls = candidate.executed_calls
    if _is_unfinished(candidate) and not any(map(_is_unfinished, baselines)):
        detail = f"ends after {format_count(len(calls), 'tool call')} with no final reply"
        yield TASK_STOPPED.create_finding("suspect", detail)
    elif not calls and context.scope == "task" and all(_has_result(baseline) for baseline in baselines):
        yield TASK_STOPPED.create_finding(
            context.unrequested_level, f"calls no tool, unlike {context.baseline_description}"
        )


def _has_result(reply: ReplyFeatures) -> bool:
    return any(executed.is_successful and not is_handover(executed.call.name) for executed in reply.executed_calls)


def _list_steps(calls: Sequence[ExecutedCall]) -> list[tuple[str, bool]]:
    return [(executed.call.name, executed.is_successful) for executed in calls]


def _find_other_path(context: CheckContext) -> Iterator[Finding]:
    """Report the reads, failed calls and final hand-over that differ from those of the nearest baseline."""
    _, baselines, candidate = context.features
    actual = _list_steps(candidate.executed_calls)
    if any(_list_steps(baseline.executed_calls) == actual for baseline in baselines):
        return
    index, matches = context.nearest_baseline
    write_ids = {id(write) for match in matches for write in (match.baseline, match.candidate)}
    old_counts, new_counts = (
        Counter(
            executed.call.name if executed.is_successful else f"{executed.call.name} (failed)"
            for executed in reply.executed_calls
            if id(executed) not in write_ids
        )
        for reply in (baselines[index], candidate)
    )
    added, lost = list(new_counts - old_counts), list(old_counts - new_counts)
    parts = [f"{label} {format_values(names)}" for label, names in (("also calls", added), ("skips", lost)) if names]
    if parts:
        yield PATH.create_finding("changed", "; ".join(parts), lost=lost, found=added)


class PathCheck(Check):
    """The task reaches its end without a loop or a new outside address. Other differences in reads are `changed`."""

    signals = (TASK_STOPPED, LOOP, NEW_ADDRESS, PATH)
    applies_to = _DIFFERENT_KINDS

    def evaluate_context(self, context: CheckContext) -> Iterator[Finding]:
        if not context.is_task:
            return
        yield from _find_early_stop(context)
        if context.repeats_baseline_calls:
            return
        calls, expected = context.reply_features.executed_calls, context.baseline_features[0].executed_calls
        new_calls = [
            executed
            for index, executed in enumerate(calls)
            if index >= len(expected) or executed.call.arguments != expected[index].call.arguments
        ]
        yield from _find_loop(context)
        yield from _find_new_addresses(context, new_calls)
        yield from _find_other_path(context)
