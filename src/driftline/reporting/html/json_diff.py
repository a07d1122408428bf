"""Diff two structured replies by JSON path. The word diff is computed in the browser, for the open case only."""

from collections import Counter
from typing import Any

from driftline.checks.features.reply import ReplyFeatures
from driftline.core.models.base import Result
from driftline.core.models.messages import Reply
from driftline.core.text.hashing import encode_canonical_json
from driftline.core.text.json_extraction import iter_leaves
from driftline.reporting.views.path_change import MAX_VALUE_LENGTH, PathChange, build_path_change

MAX_CHANGE_COUNT = 40


class StructuralDiff(Result, frozen=True):
    """`changes` lists up to `MAX_CHANGE_COUNT` of the `changed` paths: removed paths first, long values last."""

    changes: tuple[PathChange, ...]
    changed: int
    same: int


def _flatten_reply(features: ReplyFeatures) -> dict[str, Any]:
    if not features.tool_calls:
        return {} if features.json_value is None else dict(iter_leaves(features.json_value))
    values: dict[str, Any] = {}
    call_counts: Counter[str] = Counter()
    for call in features.tool_calls:
        call_counts[call.name] += 1
        suffix = f"#{call_counts[call.name]}" if call_counts[call.name] > 1 else ""
        values.update(iter_leaves(call.arguments, f"{call.name}(){suffix}"))
    return values


def compute_structural_diff(baseline: Reply, candidate: Reply) -> StructuralDiff | None:
    """Return None unless both replies contain JSON or tool calls."""
    if not (old := _flatten_reply(ReplyFeatures(baseline))) or not (new := _flatten_reply(ReplyFeatures(candidate))):
        return None
    was, now = ({path: encode_canonical_json(value) for path, value in values.items()} for values in (old, new))
    paths = was | now
    changed = [path for path in paths if was.get(path) != now.get(path)]
    changed.sort(key=lambda path: (path in now, len(paths[path]) > MAX_VALUE_LENGTH))
    changes = tuple(build_path_change(path, was.get(path), now.get(path)) for path in changed[:MAX_CHANGE_COUNT])
    return StructuralDiff(changes, len(changed), len(paths) - len(changed))
