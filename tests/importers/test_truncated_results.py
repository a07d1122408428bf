"""A promptfoo JSONL file has no plan, so it cannot prove that its run is complete."""

import json
from pathlib import Path

import pytest

import driftline


def write_results(name, row_count):
    rows = (
        {"id": f"{name}-{index}", "testIdx": index, "success": True, "testCase": {"vars": {"query": f"q{index}"}}}
        | {"response": {"output": "Yes.", "cached": False}}
        for index in range(row_count)
    )
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return name


@pytest.mark.parametrize(
    ("row_count", "expected_state", "expected_causes"), [(4, "unknown", ()), (2, "changed", ("run_incomplete",))]
)
def test_population_never_same(row_count, expected_state, expected_causes):
    check = driftline.explain(write_results("before.jsonl", 4), write_results("after.jsonl", row_count)).checks[0]
    assert (check.state, check.causes) == (expected_state, expected_causes)


def test_trend_point_marked():
    (point,) = driftline.trend([write_results("run.jsonl", 2)]).points
    assert (point.marks, point.joined) == (("incomplete",), False)
