"""Match the successful writes of two runs of a task one to one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from driftline.checks.arguments import ArgumentDifference, ResultTexts, compare_arguments
from driftline.checks.tasks.calls import ExecutedCall
from driftline.checks.tasks.catalog import ToolCatalog

# Beyond this many pairs of unequal calls, each call is compared with only `_WINDOW_LENGTH` of its tool.
_MAX_PAIR_COUNT = 2500
_WINDOW_LENGTH = 5

Change = Literal["same", "changed", "lost", "added", "repeated", "reordered"]


class WriteMatch(NamedTuple):
    """A write of the baseline, of the candidate, or of both. `differences` is non-empty if it is `changed`."""

    change: Change
    name: str
    baseline: ExecutedCall | None
    candidate: ExecutedCall | None
    differences: Sequence[ArgumentDifference] = ()


type _Pairs = dict[int, tuple[int, list[ArgumentDifference]]]


def _get_result_texts(executed: ExecutedCall, calls: Sequence[ExecutedCall]) -> ResultTexts:
    earlier = (other.result or "" for other in calls if other.step_index < executed.step_index)
    return ResultTexts(executed.result or "", "\n".join(earlier))


@dataclass
class WriteMatcher:
    """Compares the calls of two runs. `get_request_text` returns what the user said, and runs only if calls differ."""

    tools: ToolCatalog
    baseline_calls: Sequence[ExecutedCall]
    candidate_calls: Sequence[ExecutedCall]
    get_request_text: Callable[[], str]

    def compare_calls(self, baseline: ExecutedCall, candidate: ExecutedCall) -> list[ArgumentDifference]:
        if baseline.call.arguments == candidate.call.arguments:
            return []
        return compare_arguments(
            baseline.call.arguments,
            candidate.call.arguments,
            schema=self.tools.get_definition(baseline.call.name).parameters,
            request_text=self.get_request_text(),
            ignored_paths=self.tools.get_settings(baseline.call.name).ignore_arguments,
            results=(
                _get_result_texts(baseline, self.baseline_calls),
                _get_result_texts(candidate, self.candidate_calls),
            ),
        )

    def match_writes(self) -> list[WriteMatch]:
        """Return a match for each write of the candidate, in order, followed by the baseline's writes that are lost."""
        expected, actual = self.tools.list_writes(self.baseline_calls), self.tools.list_writes(self.candidate_calls)
        pairs = self._pair_writes(expected, actual)
        matches, last_index = [], -1
        for index, write in enumerate(actual):
            name = write.call.name
            if index in pairs:
                old_index, differences = pairs[index]
                is_late = old_index < last_index and expected[last_index].call.name != name
                change: Change = "changed" if differences else "reordered" if is_late else "same"
                matches.append(WriteMatch(change, name, expected[old_index], write, differences))
                last_index = max(last_index, old_index)
            else:
                matches.append(
                    WriteMatch("repeated" if self._is_repeat(index, actual, pairs) else "added", name, None, write)
                )
        paired = {old_index for old_index, _ in pairs.values()}
        lost = (write for index, write in enumerate(expected) if index not in paired)
        return matches + [WriteMatch("lost", write.call.name, write, None) for write in lost]

    def _is_repeat(self, index: int, actual: Sequence[ExecutedCall], pairs: _Pairs) -> bool:
        """Return whether the unpaired `actual[index]` does the same as an earlier write or a paired one."""
        write, matcher = actual[index], replace(self, baseline_calls=self.candidate_calls)
        others = [
            other
            for other_index, other in enumerate(actual)
            if other.call.name == write.call.name and (other_index < index or other_index in pairs)
        ]
        return any(other.call.arguments == write.call.arguments for other in others) or any(
            all(difference.is_arbitrary for difference in matcher.compare_calls(other, write))
            for other in others[: _MAX_PAIR_COUNT // len(actual)]
        )

    def _pair_writes(self, expected: Sequence[ExecutedCall], actual: Sequence[ExecutedCall]) -> _Pairs:
        """Map indexes of `actual` to those of `expected`: equal calls first, then those with the fewest differences."""
        pairs: _Pairs = {}
        unpaired = dict(enumerate(expected))
        for index, write in enumerate(actual):
            for old_index, old in unpaired.items():
                if old.call.name == write.call.name and old.call.arguments == write.call.arguments:
                    pairs[index] = old_index, []
                    del unpaired[old_index]
                    break
        if not unpaired or len(pairs) == len(actual):
            return pairs
        remaining = [index for index in range(len(actual)) if index not in pairs]
        is_windowed = len(unpaired) * len(remaining) > _MAX_PAIR_COUNT
        options = []
        for name in {write.call.name for write in unpaired.values()}:
            old_indexes = [index for index, write in unpaired.items() if write.call.name == name]
            for position, index in enumerate(index for index in remaining if actual[index].call.name == name):
                for old_index in old_indexes[position : position + _WINDOW_LENGTH] if is_windowed else old_indexes:
                    differences = self.compare_calls(unpaired[old_index], actual[index])
                    options.append((len(differences), index, old_index, differences))
        for _, index, old_index, differences in sorted(options, key=lambda option: option[:3]):
            if index not in pairs and old_index in unpaired:
                pairs[index] = old_index, differences
                del unpaired[old_index]
        return pairs


def compute_distance(matches: Sequence[WriteMatch]) -> tuple[int, int, int]:
    """Return the sort key `(unequal_write_count, differing_argument_count, changed_count)` of one baseline."""
    return (
        sum(
            not (
                match.baseline and match.candidate and all(difference.is_arbitrary for difference in match.differences)
            )
            for match in matches
        ),
        sum(len(match.differences) for match in matches),
        sum(match.change != "same" for match in matches),
    )
