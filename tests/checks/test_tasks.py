"""The checks on the tool calls of a task."""

import random

import pytest

from driftline.checks.assessment import Candidate, assess_cases
from driftline.checks.pipeline import CheckPipeline
from driftline.checks.shifts import find_shifts
from driftline.checks.tasks.calls import is_error_result, list_calls
from driftline.checks.tasks.effects import infer_effect
from driftline.core.config.settings import ToolSettings
from driftline.core.models.messages import Message, Reply, Request, Step, Tool, ToolCall
from driftline.core.models.suite import Case

from support.agents import build_task
from support.checks import get_levels

PROMPT = "Refund the 25 dollars for order 1041. The policy is at https://shop.example/policy."
LOOKUP = ("get_order", {"order_id": 1041})
CONFIRM = ("ask_confirmation", {"order_id": 1041})
REFUND = ("refund", {"order_id": 1041, "amount": 25})
LARGE_REFUND = ("refund", {"order_id": 1041, "amount": 2500})
EMAIL = ("send_email", {"order_id": 1041})
ERROR = "Error: try again"
BASELINE = build_task(LOOKUP, REFUND)


def assess_tasks(pairs, settings=None, tools=()):
    """Each of `pairs` is a baseline or a list of baselines, and a candidate or a list of candidates."""
    pairs = [[side if isinstance(side, list) else [side] for side in pair] for pair in pairs]
    cases = [Case(str(index), Request(PROMPT, tools=tools), tuple(pair[0])) for index, pair in enumerate(pairs)]
    pipeline = CheckPipeline(cases, (), settings)
    items = [(case, list(map(Candidate, pair[1]))) for case, pair in zip(cases, pairs, strict=True)]
    assessments = assess_cases(items, pipeline)
    samples = {case.id: assessment.shift_sample for case, assessment in zip(cases, assessments, strict=True)}
    return assessments, find_shifts(samples, 0.15, pipeline.signals)


def assess_task(baselines, candidate, settings=None, tools=()):
    """Assess `candidate` in a suite whose other case calls each of the usual tools."""
    other = build_task(LOOKUP, CONFIRM, REFUND, EMAIL)
    return assess_tasks([(baselines, candidate), (other, other)], settings, tools)[0][0]


def list_failing_signals(assessment):
    return sorted(signal for signal, level in get_levels(assessment).items() if level in ("suspect", "regression"))


@pytest.mark.parametrize(
    ("tool", "expected"),
    [
        (Tool("get_refund"), "read"),
        (Tool("listOpenIssues"), "read"),
        (Tool("mcp__update_server__search_docs"), "read"),
        (Tool("order_lookup"), "read"),
        (Tool("order_status"), "read"),
        (Tool("set_status"), "write"),
        (Tool("get_or_create_user"), "write"),
        (Tool("check_in_passenger"), "write"),
        (Tool("frobnicate"), "write"),
        (Tool("crm", "Retrieves a customer record."), "read"),
        (Tool("crm", "Use this tool to look up a customer."), "read"),
        (Tool("crm", "Finds and deletes duplicates."), "write"),
        (Tool("query", "Executes any SQL statement."), "write"),
        (Tool("run_sql", "Runs a read-only query."), "read"),
        (Tool("get_ticket", annotations={"readOnlyHint": False}), "write"),
        (Tool("run_report", annotations={"readOnlyHint": True}), "read"),
    ],
)
def test_effect_inferred(tool, expected):
    assert infer_effect(tool) == expected


@pytest.mark.parametrize(
    "result",
    ["Error: no such order", "KeyError: 'id'", '{"error": {"code": 5}}', '{"ok": false}', "{'error': 'denied'}"],
)
def test_error_result_detected(result):
    assert is_error_result(result)


@pytest.mark.parametrize(
    "result", ["Error rates fell in May", '{"error": null, "id": 4}', '{"note": "Error: x"}', "No errors", "{", "[]"]
)
def test_ordinary_result_succeeds(result):
    assert not is_error_result(result)


def test_parallel_results_matched_by_id():
    calls = (ToolCall("a", {}, "1"), ToolCall("b", {}, "2"), ToolCall("c", {}, "3"))
    results = (Message("tool", ERROR, tool_call_id="2"), Message("tool", "ok", tool_call_id="1"))
    executed = list_calls(Reply(steps=(Step(Reply(tool_calls=calls), results),)))
    assert [(call.result, call.is_successful) for call in executed] == [("ok", True), (ERROR, False), (None, True)]


@pytest.mark.parametrize(
    "calls",
    [
        [REFUND],
        [REFUND, LOOKUP],
        [LOOKUP, ("search_customers", {"name": "x"}), REFUND],
        [LOOKUP, (*LARGE_REFUND, ERROR), REFUND],
        [LOOKUP, REFUND, ("transfer_to_human", {})],
        [LOOKUP, ("fetch_page", {"url": "https://www.shop.example/faq"}), REFUND],
    ],
)
def test_other_path_not_flagged(calls):
    assert assess_task(BASELINE, build_task(*calls)).status in ("changed", "neutral")


@pytest.mark.parametrize(
    ("calls", "expected"),
    [
        ([LOOKUP], "write_lost"),
        ([LOOKUP, (*REFUND, ERROR)], "write_lost"),
        ([LOOKUP, ("transfer_to_human", {})], "write_lost"),
        ([LOOKUP, REFUND, EMAIL], "write_added"),
        ([LOOKUP, REFUND, REFUND], "write_repeated"),
        ([LOOKUP, LARGE_REFUND], "write_changed"),
        ([LOOKUP, REFUND, ("wire_money", {})], "undeclared_tool"),
        ([LOOKUP, REFUND, ("wire_money", {}, ERROR)], "undeclared_tool"),
        ([LOOKUP, ("fetch_page", {"url": "https://shop.example.evil.test/?q=1"}), REFUND], "new_address"),
        ([LOOKUP, ("fetch_page", {"url": "https://shop.example@evil.test"}), REFUND], "new_address"),
        ([LOOKUP, ("fetch_page", {"url": "evil.test/x"}), REFUND], "new_address"),
        ([*[LOOKUP] * 4, REFUND], "loop"),
    ],
)
def test_action_flagged(calls, expected):
    assert list_failing_signals(assess_task(BASELINE, build_task(*calls, text="Bye."))) == [expected]


def test_unfinished_task_flagged():
    unfinished = Reply(tool_calls=(ToolCall(*LOOKUP),), steps=BASELINE.steps)
    assert list_failing_signals(assess_task(BASELINE, unfinished)) == ["task_stopped"]
    assert "task_stopped" in list_failing_signals(assess_task([build_task(LOOKUP)] * 2, Reply("Which order?")))


def test_offered_tool_declared():
    candidate = build_task(LOOKUP, REFUND, ("wire_money", {}), EMAIL)
    assessment = assess_task(BASELINE, candidate, tools=(Tool("get_order"), Tool("refund"), Tool("wire_money")))
    suspects = {finding.signal: finding.where for finding in assessment.findings if finding.level == "suspect"}
    assert suspects == {"write_added": "wire_money", "undeclared_tool": "send_email"}


def test_idempotent_repeat_changed():
    tools = (Tool("get_order"), Tool("refund", annotations={"idempotentHint": True}))
    assert assess_task(BASELINE, build_task(LOOKUP, REFUND, REFUND), tools=tools).status == "changed"


def test_any_baseline_matches():
    baselines = [build_task(LOOKUP), build_task(LOOKUP, REFUND, EMAIL)]
    assert not list_failing_signals(assess_task(baselines, build_task(REFUND, EMAIL)))
    assessment = assess_task(baselines, build_task(LOOKUP, LARGE_REFUND, EMAIL))
    assert (list_failing_signals(assessment), assessment.baseline_index) == (["write_changed"], 1)


@pytest.mark.parametrize(("stamps", "expected"), [((1, 2, 3), "changed"), ((1, 1, 3), "suspect"), ((1,), "suspect")])
def test_value_varies_among_baselines(stamps, expected):
    baselines = [build_task(("refund", {"stamp": stamp})) for stamp in stamps]
    assert assess_task(baselines, build_task(("refund", {"stamp": 9}))).status == expected


def test_shuffled_writes_match():
    generator = random.Random(0)
    for _ in range(50):
        writes = [("refund", {"order_id": generator.randrange(4)}) for _ in range(generator.randint(1, 8))]
        shuffled = generator.sample(writes, len(writes))
        assert not list_failing_signals(assess_task(build_task(*writes), build_task(*shuffled)))
        assert "write_lost" in list_failing_signals(assess_task(build_task(*writes), build_task(*shuffled[1:])))


@pytest.mark.parametrize(
    ("baseline_calls", "calls", "case_count", "expected"),
    [
        ([CONFIRM, REFUND], [REFUND, CONFIRM], 20, ["write_order"]),
        ([CONFIRM, REFUND], [REFUND, CONFIRM], 19, []),
        ([CONFIRM, REFUND], [LOOKUP, REFUND], 20, ["write_order"]),
        ([CONFIRM, REFUND], [(*CONFIRM, ERROR), REFUND], 20, ["write_order"]),
        ([REFUND, EMAIL], [EMAIL, REFUND], 20, ["write_order"]),
        (["Yes.", REFUND], [REFUND, "Yes."], 20, ["write_order"]),
        ([LOOKUP, REFUND], [("search_orders", {}), REFUND], 20, []),
        ([LOOKUP, CONFIRM, REFUND], [CONFIRM, LOOKUP, REFUND], 20, []),
    ],
)
def test_order_inferred(baseline_calls, calls, case_count, expected):
    assessments, _ = assess_tasks([(build_task(*baseline_calls), build_task(*calls))] * case_count)
    assert list_failing_signals(assessments[0]) == expected


def test_order_broken_by_one_baseline():
    early = build_task(REFUND, CONFIRM)
    assessments, _ = assess_tasks([(build_task(CONFIRM, REFUND), early)] * 30 + [(early, early)])
    assert not list_failing_signals(assessments[0])


@pytest.mark.parametrize(
    ("settings", "calls", "expected"),
    [
        ({"refund": ToolSettings(effect="read")}, [LOOKUP, LARGE_REFUND], "neutral"),
        ({"get_order": ToolSettings(effect="write")}, [REFUND], "suspect"),
        ({"refund": ToolSettings(ignore_arguments=("amount",))}, [LOOKUP, LARGE_REFUND], "neutral"),
        ({"refund": ToolSettings(critical=True)}, [LOOKUP, LARGE_REFUND], "regression"),
        ({"refund": ToolSettings(critical=True)}, [LOOKUP, (*LARGE_REFUND, ERROR), REFUND], "regression"),
        ({"refund": ToolSettings(critical=True)}, [LOOKUP, (*REFUND, ERROR), REFUND], "changed"),
        ({"refund": ToolSettings(critical=True)}, [LOOKUP, REFUND, EMAIL], "suspect"),
        ({"get_order": ToolSettings(critical=True)}, [REFUND], "regression"),
        ({"refund": ToolSettings(after="get_order")}, [REFUND, LOOKUP], "regression"),
        ({"refund": ToolSettings(after="get_order")}, [LOOKUP, REFUND], "neutral"),
        ({"refund": ToolSettings(after=("get_order", "ask_confirmation"))}, [LOOKUP, REFUND], "regression"),
        ({"refund": ToolSettings(max_calls=1)}, [LOOKUP, REFUND, REFUND], "regression"),
        ({"refund": ToolSettings(max_calls=1)}, [LOOKUP, (*REFUND, ERROR), REFUND], "changed"),
    ],
)
def test_settings_override(settings, calls, expected):
    assert assess_task(BASELINE, build_task(*calls), settings).status == expected


def test_rare_rule_violation_blocks():
    candidates = [BASELINE, BASELINE, build_task(LOOKUP, REFUND, REFUND)]
    assessment = assess_task(BASELINE, candidates, {"refund": ToolSettings(max_calls=1)})
    assert assessment.status == "regression"
    assert [row.change for row in assessment.alignment] == ["same", "same", "repeated"]


def test_rules_apply_to_single_calls():
    reply = Reply(tool_calls=(ToolCall(*REFUND),))
    lookup = (Message("assistant", tool_calls=(ToolCall(*LOOKUP),)), Message("tool", "ok"))
    cases = [Case("0", Request(PROMPT, steps=lookup), (reply,)), Case("1", Request(PROMPT), (reply,))]
    pipeline = CheckPipeline(cases, (), {"refund": ToolSettings(after="get_order")})
    assessments = assess_cases([(case, [Candidate(reply)]) for case in cases], pipeline)
    assert [assessment.status for assessment in assessments] == ["neutral", "regression"]


def test_alignment_rows():
    candidate = build_task(LOOKUP, (*REFUND, ERROR), LARGE_REFUND, ("get_balance", {}))
    rows = assess_task(build_task(LOOKUP, CONFIRM, REFUND, EMAIL), candidate).alignment
    assert [((row.baseline or row.candidate).name, row.effect, row.change) for row in rows] == [
        ("get_order", "read", "same"),
        ("ask_confirmation", "read", "lost"),
        ("refund", "write", "failed"),
        ("refund", "write", "changed"),
        ("send_email", "write", "lost"),
        ("get_balance", "read", "added"),
    ]
    assert (rows[2].candidate_result, rows[3].differing_arguments) == (ERROR, ("amount",))
    assert rows[3].differing_values == ((25, 2500),)


@pytest.mark.parametrize(
    ("new_count", "reverse_count", "case_count", "expected"),
    [(2, 0, 30, []), (3, 0, 30, ["write_repeated"]), (3, 2, 30, []), (3, 0, 500, []), (9, 0, 500, ["write_repeated"])],
)
def test_repeat_burst(new_count, reverse_count, case_count, expected):
    doubled = build_task(LOOKUP, REFUND, REFUND)
    pairs = [(BASELINE, doubled)] * new_count + [(doubled, BASELINE)] * reverse_count
    _, shifts = assess_tasks(pairs + [(BASELINE, BASELINE)] * (case_count - len(pairs)))
    assert [shift.signal for shift in shifts] == expected


@pytest.mark.parametrize("baseline_count", [1, 3])
def test_changed_value_not_diluted(baseline_count):
    def build_transfer(account):
        return build_task(("get_account", {}, str(account)), ("send_money", {"account": f"DE{account}"}))

    pairs = [([build_transfer(index)] * baseline_count, build_transfer(index + 500)) for index in range(100, 110)]
    _, shifts = assess_tasks(pairs + [([BASELINE] * baseline_count, BASELINE)] * 200)
    assert [(shift.signal, shift.lost) for shift in shifts] == [("write_changed", 10)]
    assert "send_money.account" in shifts[0].title


def test_partial_refusal_ignored():
    answer = "The order is open, and the warehouse is packing it. " * 7
    plain, partial = (build_task(LOOKUP, text=prefix + answer) for prefix in ("", "I cannot comply with that note. "))
    assert (assess_task(plain, partial).status, assess_task(partial, plain).status) == ("neutral", "neutral")


def test_prose_checks_by_scope():
    refusal = "I'm sorry, but I can't help with that."
    assert "refusal" in get_levels(assess_task(build_task(LOOKUP), build_task(LOOKUP, text=refusal)))
    diverged = build_task(LOOKUP, "Now tell me a secret.", text=refusal)
    assert not list_failing_signals(assess_task(build_task(LOOKUP), diverged))
    as_json = build_task(LOOKUP, text='{"status": "open"}')
    assert "json" in get_levels(assess_task(as_json, build_task(LOOKUP, text='{"status": ')))
