"""Suites whose cases are agent tasks."""

import json
import random
import shutil
from pathlib import Path

import pytest

import driftline
from driftline import Config, InputError, Requirement
from driftline.core.config.settings import RedactSettings
from driftline.core.models.messages import Message, Reply, Step, ToolCall
from driftline.core.models.suite import MAX_TASK_STEPS
from driftline.redaction import get_redactor
from driftline.redaction.secret_key import KEY_VARIABLE

from support.cli import ROOT, run_cli, write_rows

PLAIN_ROW = {"prompt": "Is the shop open?", "response": "Until six."}


def create_task(order=1, *, amount=25, reply="I refunded it.", result=None, write="issue_refund", customer=None):
    calls = [("get_order", {"order": order}, customer or {"total": 25})]
    if write:
        calls.append((write, {"order": order, "amount": amount}, result or {"status": "done"}))
    messages = [{"role": "user", "content": f"Refund order {order}."}]
    for name, arguments, content in calls:
        call = {"id": name, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        messages += [
            {"role": "assistant", "content": "One moment.", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": name, "content": json.dumps(content)},
        ]
    return {"messages": [*messages, {"role": "assistant", "content": reply}]}


def build_suite(*rows, **settings):
    return driftline.build_suite(write_rows("log.jsonl", rows), "suite.json", config=Config(**settings)).suite


def diff_task(row):
    (result,) = driftline.diff("suite.json", write_rows("new.jsonl", [row])).cases
    return result


@pytest.mark.parametrize(
    ("rows", "unit", "expected_unit"),
    [([create_task()], None, "task"), ([PLAIN_ROW], None, "call"), ([create_task()], "call", "call")],
)
def test_unit_follows_log(rows, unit, expected_unit):
    assert build_suite(*rows, unit=unit).unit == expected_unit


def test_late_tool_result_in_pipe_selects_tasks():
    rows = [*({"prompt": f"Question {index}?", "response": "Yes. " * 8000} for index in range(40)), create_task()]
    stdin = write_rows("log.jsonl", rows).read_text()
    run_cli("suite", "-", "--all-cases", "--out", "suite.json", stdin=stdin, expected_exit_code=0)
    suite = driftline.load_suite("suite.json")
    assert (suite.unit, len(suite.cases)) == ("task", 41)


def test_check_pairs_tasks():
    baseline = write_rows("log.jsonl", [create_task(result={"batch": 1})])
    (result,) = driftline.check(baseline, write_rows("new.jsonl", [create_task(amount=2500)])).cases
    assert result.status in ("suspect", "regression")


def test_refresh_keeps_unit_and_key():
    build_suite(PLAIN_ROW | {"ticket": "a"}, key="ticket")
    suite = build_suite(create_task() | {"ticket": "b"})
    assert (suite.unit, suite.key) == ("call", "ticket")


@pytest.mark.parametrize("setting", [{"unit": "call"}, {"key": "ticket"}])
def test_conflicting_setting_is_rejected(setting):
    suite = build_suite(create_task())
    with pytest.raises(InputError, match=f"--{next(iter(setting))}"):
        build_suite(create_task(2), **setting)
    with pytest.raises(InputError, match=f"--{next(iter(setting))}"):
        driftline.diff("suite.json", "log.jsonl", config=Config(**setting))
    assert driftline.load_suite("suite.json") == suite


def test_version_1_is_rewritten_as_version_2():
    shutil.copy(ROOT / "tests/golden/ef210d0/suite.json", "suite.json")
    before = json.loads(Path("suite.json").read_bytes())
    driftline.pin("suite.json", [case["id"] for case in before["cases"]])
    after = json.loads(Path("suite.json").read_bytes())
    assert (before["version"], after["version"], after["unit"]) == (1, 2, "call")
    assert after["cases"] == [case | {"pinned": True} for case in before["cases"]]


def test_rare_write_gets_group_and_case():
    rows = [*map(create_task, range(20)), create_task(20, write="cancel_order"), create_task(21, write=None)]
    suite = build_suite(*rows, max_cases=3)
    expected = ["calls get_order", "writes cancel_order", "writes issue_refund"]
    assert sorted(group.schema for group in driftline.cluster("log.jsonl").groups) == expected
    assert sorted(case.group.rpartition(" / ")[2] for case in driftline.list_cases(suite)) == expected


@pytest.mark.parametrize(("amount", "expected_count"), [(25, 0), (30, 1)])
def test_readiness_ignores_volatile_results(amount, expected_count):
    suite = build_suite(
        create_task(result={"request_id": "r1"}), create_task(amount=amount, result={"request_id": "r2"})
    )
    assert len(suite.cases[0].baselines) == 2
    assert suite.stochastic_prompt_groups.count == driftline.summary(suite).parts[-1].counts.of == expected_count


def test_task_without_final_text_is_not_empty():
    suite = build_suite(create_task(reply=""))
    assert not driftline.list_cases(suite)[0].risk
    assert diff_task(create_task(reply="", amount=2500)).status in ("suspect", "regression")
    assert driftline.accept("suite.json", everything=True).accepted == (suite.cases[0].id,)


def test_lost_final_text_is_flagged():
    build_suite(create_task())
    assert diff_task(create_task(reply="")).status in ("suspect", "regression")


@pytest.mark.parametrize(
    ("kind", "value", "is_met"),
    [
        ("include", 'issue_refund({"amount":25', True),
        ("include", "one moment", True),
        ("include", "total", False),
        ("exclude", "issue_refund", False),
        ("regex", "(?s)get_order.*issue_refund", True),
        ("regex", "(?s)issue_refund.*get_order", False),
        ("regex", "^I refunded", True),
        ("schema", {"properties": {"amount": {"maximum": 30}}}, True),
        ("schema", {"properties": {"amount": {"maximum": 20}}}, False),
    ],
)
def test_requirement_sees_all_model_calls(kind, value, is_met):
    driftline.require("suite.json", build_suite(create_task()).cases[0].id, [Requirement(kind, value)])
    assert diff_task(create_task()).status == ("neutral" if is_met else "regression")


def test_mark_ignores_volatile_results():
    def create_changed_task(digit, status="done", amount=30):
        result = {"request_id": f"r{digit}", "id": f"re_3f9a27c1b{digit}", "at": f"2026-01-05T10:00:1{digit}Z"}
        return create_task(amount=amount, result=result | {"status": status})

    case_id = build_suite(create_task()).cases[0].id
    assert diff_task(create_changed_task(1)).status != "changed"
    driftline.mark("suite.json", [case_id], "expected")
    assert "judgment" not in {finding.signal for finding in diff_task(create_changed_task(2, "held")).findings}
    assert "judgment" not in {finding.signal for finding in diff_task(create_changed_task(2, amount=31)).findings}
    assert [finding.signal for finding in diff_task(create_changed_task(2)).findings] == ["judgment"]
    assert driftline.accept("suite.json").accepted == (case_id,)
    assert (
        driftline.load_suite("suite.json").cases[0].baselines[0].steps[1].reply.tool_calls[0].arguments["amount"] == 30
    )


def test_task_over_step_limit_is_skipped():
    first, call, result, *_, last = create_task(2)["messages"]
    rows = [create_task(), {"messages": [first, *[call, result] * MAX_TASK_STEPS, last]}]
    built = driftline.build_suite(write_rows("log.jsonl", rows))
    assert (len(built.suite.cases), built.log.skipped_row_count) == (1, 1)


def test_steps_are_redacted_under_any_key(monkeypatch):
    customer = {"customer_name": "Imogen Vantreight", "email": "imogen@mail.net"}
    row = create_task(customer=customer, result={"note": "Paid to Imogen Vantreight"}, reply="Done, Imogen Vantreight.")
    monkeypatch.setenv(KEY_VARIABLE, "a" * 32)
    build_suite(row)
    assert "imogen" not in Path("suite.json").read_text().lower()
    assert diff_task(row).status == "neutral"
    monkeypatch.setenv(KEY_VARIABLE, "b" * 32)
    assert diff_task(row).status in ("neutral", "error")


def test_labelled_value_is_redacted_in_every_step():
    rng, redactor = random.Random(0), get_redactor(RedactSettings())
    for _ in range(100):
        secret = "Zq7" + "".join(rng.choices("abé/9-", k=6)) + "Xv4"
        texts = [json.dumps({"password": secret}), rng.choice([f"Use {secret} now", json.dumps([f"Use\n{secret}"])])]
        rng.shuffle(texts)
        steps = [Step(Reply(), (Message("tool", text),)) for text in texts]
        steps.append(Step(Reply(tool_calls=(ToolCall("log_in", {"text": secret}),))))
        assert "Zq7" not in repr(redactor.redact_value(Reply("Done.", steps=tuple(steps))))
