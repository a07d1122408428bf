"""The path-by-path diff of structured replies."""

import json

from driftline import Reply, ToolCall
from driftline.reporting.html.json_diff import PathChange, compute_structural_diff

TOOL_CALLS = Reply(tool_calls=(ToolCall("book", {"seats": 2, "to": "LIS"}), ToolCall("book", {"to": "OPO"})))


def test_tool_calls_are_compared_by_path():
    diff = compute_structural_diff(TOOL_CALLS, Reply('book(seats="2", to="LIS")'))
    assert diff.changes == (PathChange("book()#2.to", '"OPO"', None), PathChange("book().seats", "2", '"2"'))
    assert (diff.changed, diff.same) == (2, 1)


def test_key_order_and_fence_are_ignored():
    assert compute_structural_diff(Reply('{"a": 1, "b": 2}'), Reply('```json\n{"b": 2, "a": 1}\n```')).changed == 0


def test_prose_has_no_diff():
    assert compute_structural_diff(TOOL_CALLS, Reply("I will not book that.")) is None


def test_long_value_starts_near_difference():
    (change,) = compute_structural_diff(*(Reply(json.dumps(["word " * 99 + end])) for end in ("yes", "no"))).changes
    assert (change.was, change.now) == ('…word word word yes"', '…word word word no"')
