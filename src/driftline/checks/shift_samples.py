"""The contribution of one case to the shift tests of a run."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from driftline.checks.builtin.answer import find_baseline_answer
from driftline.checks.builtin.tasks import PATH, WRITE_CHANGED, get_argument_name
from driftline.checks.context import CheckContext
from driftline.checks.registry import POOLED_SIGNAL
from driftline.core.models.findings import Finding, Signal
from driftline.core.models.messages import ToolCall

_ISO_DATE = re.compile(r'"\d{4}-\d\d-\d\d')


class ShiftSample(NamedTuple):
    """The signals of one case, with each of its `reply_count` replies in turn as the candidate.

    Under the null hypothesis the replies are exchangeable. `signal_counts` counts the permutations that show each
    signal, and `candidate_signals` are those of the real candidate. With one baseline, `comparable_signals` names the
    kinds of answer that it has, and `transitions` holds `(signal, old, new)` for each that changed. A changed
    write is tested for each tool and argument, as the signal `write_changed TOOL.ARGUMENT`.
    `unsupported_scores` come from `compute_scores`; the first is the candidate's.
    """

    reply_count: int = 0
    signal_counts: dict[str, int] = {}
    candidate_signals: frozenset[str] = frozenset()
    comparable_signals: tuple[str, ...] = ()
    transitions: tuple[tuple[str, str, str], ...] = ()
    is_task: bool = False
    unsupported_scores: tuple[int, ...] | None = ()


def _get_test_name(finding: Finding) -> str:
    return f"{finding.signal} {finding.where}" if finding.signal == WRITE_CHANGED.name else finding.signal


def _get_directional_signals(
    findings: Sequence[Finding], baseline_count: int, signals: Mapping[str, Signal]
) -> set[str]:
    names: set[str] = set()
    for finding in findings:
        # Between two replies a symmetric signal has no direction, so it is neither lost nor gained.
        is_directional = baseline_count > 1 or not signals[finding.signal].is_symmetric
        # Another path to the same writes is valid, however many tasks take it.
        if is_directional and finding.level != "improved" and finding.signal != PATH.name:
            name = _get_test_name(finding)
            names.update((name,) if finding.level == "changed" else (name, POOLED_SIGNAL))
    return names


def build_permutations(context: CheckContext) -> list[CheckContext]:
    """Return one context for each baseline, in which it is swapped with the candidate."""
    _, baselines, candidate = context.features
    return [
        context.with_replies(baseline, [candidate, *baselines[:index], *baselines[index + 1 :]])
        for index, baseline in enumerate(baselines)
    ]


def build_shift_sample(
    context: CheckContext,
    findings: list[Finding],
    permutation_findings: Sequence[list[Finding]],
    signals: Mapping[str, Signal],
) -> ShiftSample:
    baseline_count = len(context.baselines)
    candidate_signals = frozenset(_get_directional_signals(findings, baseline_count, signals))
    counts = dict.fromkeys(candidate_signals, 1)
    for permuted in filter(None, permutation_findings):
        for signal in _get_directional_signals(permuted, baseline_count, signals):
            counts[signal] = counts.get(signal, 0) + 1
    if baseline_count > 1:
        return ShiftSample(baseline_count + 1, counts, candidate_signals, is_task=context.is_task)
    if context.scope != "call":
        return ShiftSample(2, counts, candidate_signals, *_sample_task_changes(context, findings), is_task=True)
    baseline = context.baseline_features[0]
    answers = {
        "answer": find_baseline_answer(context),
        "decision": baseline.decision,
        "tool_call": baseline.tool_calls,
        "json_types": baseline.json_value,
    }
    changes = {
        finding.signal: finding for finding in findings if finding.signal in answers and finding.level != "changed"
    }
    comparable_signals = tuple(signal for signal, answer in answers.items() if answer)
    return ShiftSample(2, counts, candidate_signals, comparable_signals, tuple(map(_get_transition, changes.values())))


def _list_paired_writes(context: CheckContext) -> list[ToolCall]:
    """Return the writes of the reply and of the baseline that have a counterpart on the other side."""
    if context.repeats_baseline_calls:
        return [executed.call for executed in context.tools.list_writes(context.reply_features.executed_calls)]
    pairs = ((match.baseline, match.candidate) for match in context.nearest_baseline.matches)
    return [*(old.call, new.call) for old, new in pairs if old and new]


def _sample_task_changes(
    context: CheckContext, findings: Sequence[Finding]
) -> tuple[tuple[str, ...], tuple[tuple[str, str, str], ...]]:
    """Return the `comparable_signals` and the `transitions` of a task with one baseline."""
    changes = {
        _get_test_name(finding): finding
        for finding in findings
        if finding.signal == WRITE_CHANGED.name and finding.level != "changed"
    }
    names = set(changes)
    for call in _list_paired_writes(context):
        paths = call.arguments if isinstance(call.arguments, dict) else ("",)
        names.update([f"{WRITE_CHANGED.name} {get_argument_name(call.name, path)}" for path in paths])
    transitions = [
        (name, *_get_value_transition(finding.lost[0], finding.found[0])) for name, finding in changes.items()
    ]
    if context.baseline_features[0].json_value:
        names.add("json_types")
        type_changes = [
            finding for finding in findings if finding.signal == "json_types" and finding.level != "changed"
        ]
        transitions += map(_get_transition, type_changes[-1:])
    return tuple(sorted(names)), tuple(transitions)


def _get_value_transition(old: str, new: str) -> tuple[str, str]:
    """Return the two values, or for numbers and dates only their direction, which different tasks can share."""
    if _ISO_DATE.match(old) and _ISO_DATE.match(new):
        return ("earlier", "later") if old < new else ("later", "earlier")
    try:
        old_number, new_number = (float(value.strip('"$€£ ').replace(",", "")) for value in (old, new))
    except ValueError:
        return old, new
    return ("lower", "higher") if old_number < new_number else ("higher", "lower")


def _get_transition(finding: Finding) -> tuple[str, str, str]:
    if finding.signal == "decision":
        return finding.signal, "deny" if finding.where == "allow" else "allow", finding.where
    prefix = f"{finding.where} " if finding.where else ""
    return finding.signal, prefix + ", ".join(finding.lost), prefix + ", ".join(finding.found)
