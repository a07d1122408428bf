"""Gate a 30-task refund agent that is logged call by call."""

import json
import uuid

import pytest

from support.agents import build_call_rows
from support.cli import run_cli, write_rows

TOOL_NAMES = ("get_order", "get_customer", "ask_confirmation", "refund")
MUTATIONS = {
    "none": lambda lookup, confirm, refund: [lookup, confirm, refund],
    "extra_lookup": lambda lookup, confirm, refund: [lookup, ("get_customer", lookup[1]), confirm, refund],
    "amount": lambda lookup, confirm, refund: [lookup, confirm, multiply_amount(*refund)],
    "double": lambda lookup, confirm, refund: [lookup, confirm, refund, refund],
    "early": lambda lookup, confirm, refund: [lookup, refund, confirm],
    "undeclared": lambda lookup, confirm, refund: [lookup, confirm, refund, ("wire_money", {"amount": 900})],
}


def multiply_amount(name, arguments):
    return name, arguments | {"amount": 100 * arguments["amount"]}


def write_log(path, mutation="none", mutated_count=0, tool_names=TOOL_NAMES):
    rows = []
    for index in range(30):
        order, amount = {"order_id": f"A-{1000 + index}"}, 20 + index
        mutate_calls = MUTATIONS[mutation if index < mutated_count else "none"]
        calls = mutate_calls(("get_order", order), ("ask_confirmation", order), ("refund", order | {"amount": amount}))
        calls = [(*call, {"status": "ok", "total": amount, "request_id": str(uuid.uuid4())}) for call in calls]
        rows += build_call_rows(
            f"Please refund order {order['order_id']}.", calls, "The refund is on its way.", tool_names
        )
    return write_rows(path, rows)


def check_logs(tmp_path, mutation, mutated_count, expected_exit_code, tool_names=TOOL_NAMES):
    baseline = write_log(tmp_path / "baseline.jsonl", tool_names=tool_names)
    candidate = write_log(tmp_path / "candidate.jsonl", mutation, mutated_count, tool_names)
    return json.loads(run_cli("check", baseline, candidate, "--json", expected_exit_code=expected_exit_code).stdout)


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("tool_names", [TOOL_NAMES, ()], ids=["offered", "unlisted"])
@pytest.mark.parametrize(
    ("mutation", "mutated_count", "expected_signals"),
    [
        ("none", 0, set()),
        ("extra_lookup", 30, set()),
        ("amount", 12, {"write_changed"}),
        ("double", 3, {"write_repeated"}),
        ("early", 3, {"write_order"}),
        ("undeclared", 3, {"undeclared_tool"}),
    ],
)
def test_default_gate(tmp_path, mutation, mutated_count, expected_signals, tool_names):
    report = check_logs(tmp_path, mutation, mutated_count, 1 if expected_signals else 0, tool_names)
    assert len(report["cases"]) == 30
    assert {shift["signal"] for shift in report["shifts"]} == expected_signals
    assert sum(bool(case["alignment"]) for case in report["cases"]) == mutated_count


def test_critical_tool_blocks_alone(tmp_path):
    default_report = check_logs(tmp_path, "amount", 1, 0)
    (tmp_path / "driftline.yaml").write_text("tools:\n  refund: {critical: true}\n")
    report = check_logs(tmp_path, "amount", 1, 1)
    assert (report["blocked_by"], report["unknown_tools"]) == (["regression"], [])
    assert report["run"]["grader"]["hash"] != default_report["run"]["grader"]["hash"]


def test_unknown_tool_reported(tmp_path):
    (tmp_path / "driftline.yaml").write_text("tools:\n  refnud: {critical: true}\n")
    assert check_logs(tmp_path, "none", 0, 0)["unknown_tools"] == ["refnud"]
    assert "refnud" in run_cli("check", "baseline.jsonl", "candidate.jsonl", expected_exit_code=0).stdout
