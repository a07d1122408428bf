"""Lay the tool calls of two runs of a task side by side."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, Literal

from driftline.checks.tasks.calls import ExecutedCall
from driftline.checks.tasks.catalog import ToolCatalog
from driftline.checks.tasks.effects import Effect
from driftline.checks.tasks.matching import Change, WriteMatch
from driftline.core.models.trajectory import AlignedCall
from driftline.core.text.formatting import truncate_text

_MAX_RESULT_LENGTH = 200
_MAX_ROW_COUNT = 1000

type _Row = tuple[ExecutedCall | None, ExecutedCall | None, AlignedCall]


def _build_row(
    effect: Effect,
    change: Change | Literal["failed"],
    old: ExecutedCall | None,
    new: ExecutedCall | None,
    paths: tuple[str, ...] = (),
    values: tuple[tuple[Any, Any], ...] = (),
) -> _Row:
    old_result = truncate_text(old.result, _MAX_RESULT_LENGTH) if old and old.result else ""
    new_result = truncate_text(new.result, _MAX_RESULT_LENGTH) if new and new.result else ""
    calls = old.call if old else None, new.call if new else None
    return old, new, AlignedCall(effect, change, *calls, old_result, new_result, paths, values)


def _pair_reads(
    expected: list[ExecutedCall], actual: list[ExecutedCall]
) -> Iterator[tuple[ExecutedCall, ExecutedCall]]:
    """Pair equal calls, then the other calls of each tool in order. Paired calls are removed from both lists."""
    for needs_equal_arguments in (True, False):
        for new in list(actual):
            for index, old in enumerate(expected):
                if old.call.name == new.call.name and (
                    old.call.arguments == new.call.arguments or not needs_equal_arguments
                ):
                    actual.remove(new)
                    yield expected.pop(index), new
                    break


def _list_differing_keys(old: Any, new: Any) -> tuple[str, ...]:
    if isinstance(old, dict) and isinstance(new, dict):
        return tuple(key for key in old | new if old.get(key) != new.get(key))
    return ()


def _iter_rows(
    expected: Sequence[ExecutedCall], actual: Sequence[ExecutedCall], matches: Sequence[WriteMatch], tools: ToolCatalog
) -> Iterator[_Row]:
    for change, name, old, new, differences in matches:
        paths = tuple(difference.path for difference in differences)
        values = tuple((difference.old, difference.new) for difference in differences)
        yield _build_row(tools.get_effect(name), change, old, new, paths, values)
    matched_ids = {id(write) for match in matches for write in (match.baseline, match.candidate)}
    old_reads, new_reads = (
        [executed for executed in calls[:_MAX_ROW_COUNT] if executed.is_successful and id(executed) not in matched_ids]
        for calls in (expected, actual)
    )
    for old, new in _pair_reads(old_reads, new_reads):
        if old.call.arguments == new.call.arguments:
            yield _build_row("read", "same", old, new)
        else:
            yield _build_row("read", "changed", old, new, _list_differing_keys(old.call.arguments, new.call.arguments))
    yield from (_build_row("read", "lost", old, None) for old in old_reads)
    yield from (_build_row("read", "added", None, new) for new in new_reads)
    yield from (
        _build_row(tools.get_effect(old.call.name), "failed", old, None) for old in expected if not old.is_successful
    )
    yield from (
        _build_row(tools.get_effect(new.call.name), "failed", None, new) for new in actual if not new.is_successful
    )


def align_calls(
    expected: Sequence[ExecutedCall],
    actual: Sequence[ExecutedCall],
    matches: Sequence[WriteMatch],
    tools: ToolCatalog,
) -> tuple[AlignedCall, ...]:
    """Return the rows in the order of `actual`. A call that only `expected` has follows its predecessor there."""
    positions = {id(executed): index for index, executed in enumerate(actual)}
    rows = list(_iter_rows(expected, actual, matches, tools))
    rows_by_baseline = {id(old): (new, row) for old, new, row in rows if old}
    ordered = [((positions[id(new)], 0), row) for _, new, row in rows if new]
    position = -1
    for index, executed in enumerate(expected, 1):
        if id(executed) in rows_by_baseline:
            new, row = rows_by_baseline[id(executed)]
            if new:
                position = max(position, positions[id(new)])
            else:
                ordered.append(((position, index), row))
    return tuple(row for _, row in islice(sorted(ordered, key=lambda item: item[0]), _MAX_ROW_COUNT))
