"""The aligned tool calls of a task, as sections for the HTML report and as diff lines for the text formats."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, Literal, NamedTuple

import msgspec

from driftline.core.models.base import Result
from driftline.core.models.gate_report import CaseResult
from driftline.core.models.messages import ToolCall
from driftline.core.models.trajectory import AlignedCall
from driftline.core.text.formatting import format_count, truncate_text
from driftline.reporting.views.path_change import PathChange, build_path_change

type Sign = Literal[" ", "-", "+", "!"]

FIRST_DIFFERENCE_LABEL = "first differing write"
MAX_SECTION_COUNT = 8
MAX_CHANGE_COUNT = 4
_MAX_ARGUMENTS_LENGTH = 1000
_MAX_LINE_LENGTH = 240
_NAME = re.compile(r"\w+(?:[.-]\w+)*")


class CallView(Result, frozen=True):
    name: str
    arguments: str
    result: str


class StepView(Result, frozen=True):
    """One `AlignedCall` as text. `number` starts at 1. `changes` has the values of its differing arguments."""

    number: int
    effect: str
    change: str
    baseline: CallView | None
    candidate: CallView | None
    changes: tuple[PathChange, ...]
    is_first_difference: bool

    @property
    def call(self) -> CallView:
        """The candidate's call, or the baseline's if the candidate has none."""
        call = self.candidate or self.baseline
        assert call
        return call


class Section(Result, frozen=True):
    """Consecutive steps. Folded reads have a `summary`. Without one, `steps` are one call and its identical repeats."""

    steps: tuple[StepView, ...]
    numbers: str
    summary: str


class DiffLine(NamedTuple):
    """`sign` is "-" for the baseline, "+" for the candidate, "!" for a call that differs, and otherwise a space."""

    sign: Sign
    label: str
    text: str
    is_first_difference: bool = False


def _encode_value(value: Any) -> str:
    return msgspec.json.encode(value).decode()


def _build_call_view(call: ToolCall | None, result: str) -> CallView | None:
    if call is None:
        return None
    if isinstance(call.arguments, dict):
        arguments = ", ".join(f"{name}={_encode_value(value)}" for name, value in call.arguments.items())
    else:
        arguments = _encode_value(call.arguments)
    return CallView(call.name, truncate_text(arguments, _MAX_ARGUMENTS_LENGTH), result)


def _build_step(number: int, row: AlignedCall, max_value_length: int, *, is_first_difference: bool) -> StepView:
    changes = tuple(
        build_path_change(
            path or "arguments",
            None if old is None else _encode_value(old),
            None if new is None else _encode_value(new),
            max_value_length,
        )
        for path, (old, new) in zip(row.differing_arguments, row.differing_values, strict=False)
    )
    baseline = _build_call_view(row.baseline, row.baseline_result)
    candidate = _build_call_view(row.candidate, row.candidate_result)
    return StepView(number, row.effect, row.change, baseline, candidate, changes, is_first_difference)


def _summarize_reads(steps: Sequence[StepView]) -> str:
    """Return text such as "get_order, search ×2 (1 added)"."""
    name_counts = Counter(step.call.name for step in steps)
    names = ", ".join(name if count == 1 else f"{name} ×{count}" for name, count in name_counts.items())
    change_counts = Counter(step.change for step in steps if step.change != "same")
    changes = ", ".join(f"{count} {change}" for change, count in change_counts.items())
    return f"{names} ({changes})" if changes else names


def build_sections(case: CaseResult, max_value_length: int = 200) -> list[Section]:
    """Group `case.alignment` into sections. Reads are folded, except a differing read that a serious finding names."""
    first_index = next(
        (
            index
            for index, row in enumerate(case.alignment)
            if row.effect == "write" and row.change not in ("same", "failed")
        ),
        None,
    )
    cited_names = {
        *_NAME.findall(finding.detail) for finding in case.findings if finding.level in ("regression", "suspect")
    }

    def get_group_key(step: StepView) -> tuple[object, ...] | None:
        if step.effect == "read" and (step.change == "same" or step.call.name not in cited_names):
            return None
        return step.change, step.baseline is None, step.candidate is None, step.call.name, step.call.arguments

    steps = (
        _build_step(index + 1, row, max_value_length, is_first_difference=index == first_index)
        for index, row in enumerate(case.alignment)
    )
    sections = []
    for key, group in groupby(steps, get_group_key):
        members = tuple(group)
        numbers = f"{members[0].number}-{members[-1].number}" if len(members) > 1 else str(members[0].number)
        sections.append(Section(members, numbers, "" if key else _summarize_reads(members)))
    return sections


def _iter_section_lines(section: Section, number_width: int, max_change_count: int | None) -> Iterator[DiffLine]:
    step, step_count = section.steps[0], len(section.steps)
    label = (
        f"{section.numbers:>{number_width}} {format_count(step_count, 'read') if section.summary else step.change:<10}"
    )
    indent = " " * (len(label) + 2)
    if section.summary:
        yield DiffLine(" ", label, section.summary)
        return
    sign: Sign = "+" if not step.baseline else "-" if not step.candidate else " " if step.change == "same" else "!"
    call, repeats = step.call, f" ×{step_count}" if step_count > 1 else ""
    if step.changes or step.is_first_difference:
        yield DiffLine(sign, label, call.name + repeats, step.is_first_difference)
        if not step.changes and call.arguments:
            yield DiffLine(sign, indent, call.arguments)
    elif step.change == "failed":
        yield DiffLine(sign, label, f"{call.name}{repeats}: {call.result}")
    else:
        yield DiffLine(sign, label, f"{call.name}{repeats}({call.arguments})")
    for change in step.changes[:max_change_count]:
        if change.was is not None:
            yield DiffLine("-", indent, f"{change.path}: {change.was}")
        if change.now is not None:
            yield DiffLine("+", indent, f"{change.path}: {change.now}")
    if max_change_count and len(step.changes) > max_change_count:
        yield DiffLine(" ", indent, f"and {format_count(len(step.changes) - max_change_count, 'more argument')}")


def _get_focus_key(section: Section) -> tuple[bool, bool]:
    """Rank the first differing write highest, then any other unfolded call that differs."""
    step = section.steps[0]
    return step.is_first_difference, not section.summary and step.change != "same"


def list_diff_lines(case: CaseResult, *, show_all: bool = False, max_value_length: int = 80) -> list[DiffLine]:
    """Return the steps of `case`. Unless `show_all`, return `MAX_SECTION_COUNT` sections at the first difference."""
    if not (sections := build_sections(case, max_value_length)):
        return []
    start, end = 0, len(sections)
    if not show_all:
        first_index = max(range(end), key=lambda index: _get_focus_key(sections[index]))
        start = max(0, min(first_index - 2, end - MAX_SECTION_COUNT))
        end = start + MAX_SECTION_COUNT
    number_width = max(len(section.numbers) for section in sections[start:end])
    lines = [
        *_iter_section_lines(section, number_width, None if show_all else MAX_CHANGE_COUNT)
        for section in sections[start:end]
    ]
    for index, omitted, noun in ((len(lines), sections[end:], "later step"), (0, sections[:start], "earlier step")):
        if step_count := sum(len(section.steps) for section in omitted):
            lines.insert(index, DiffLine(" ", f"{'…':>{number_width}} ", format_count(step_count, noun)))
    return lines


def format_diff_lines(case: CaseResult) -> list[str]:
    """Return `list_diff_lines(case)` as plain text, with one line for each string."""
    return [
        f"{line.sign} {line.label}{truncate_text(line.text, _MAX_LINE_LENGTH)}"
        + (f"  ← {FIRST_DIFFERENCE_LABEL}" if line.is_first_difference else "")
        for line in list_diff_lines(case)
    ]
