"""`eval` on tasks: recorded results for a model, and returned or captured steps for an application."""

import json
import sys
import threading
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace

import driftline
from driftline import Config, Reply, Request, RunOptions, RunSettings, TargetSettings
from driftline.core.config.settings import RedactSettings, ToolSettings
from driftline.core.models.messages import Message, Step, Tool, ToolCall
from driftline.providers.targets.remote import RemoteTarget

from support.cli import run_cli, write_rows
from support.mock_llm import build_anthropic_response, build_openai_response, serve_model

TOOLS = (Tool("get_order", "Get an order."), Tool("refund_order", "Refund an order."))
FINAL_TEXT = "The order is refunded."
LOOKUP, REFUND = ("get_order", {"id": "A7"}), ("refund_order", {"id": "A7", "amount": 20})


def build_step(call, result):
    return Step(Reply(tool_calls=(ToolCall(*call, "c1"),)), (Message("tool", result, tool_call_id="c1"),))


STEPS = (build_step(LOOKUP, "paid 20"), build_step(REFUND, "done"))
QUESTION = Step(Reply("Shall I refund it?"), (Message("user", "Yes."),))


def create_task_suite(steps=STEPS, tools=TOOLS, count=1):
    for index in range(count):
        request = Request(f"Refund order A7 for customer {index}.", tools=tools)
        driftline.add_case("suite.json", request, Reply(FINAL_TEXT, steps=steps))
    suite = driftline.load_suite("suite.json")
    cases = tuple(replace(case, pinned=False) for case in suite.cases)
    Path("suite.json").write_bytes(msgspec.json.encode(replace(suite, cases=cases, unit="task")))


def count_replies(messages):
    return sum(message["role"] == "assistant" for message in messages)


def follow_script(*script):
    """Return a model that makes each call or says each text in `script`, and then `FINAL_TEXT`."""

    def answer(request):
        index = count_replies(request["messages"])
        action = script[index] if index < len(script) else FINAL_TEXT
        if isinstance(action, str):
            return action
        name, arguments = action
        if "input_schema" in request["tools"][0]:
            block = {"type": "tool_use", "id": f"t{index}", "name": name, "input": arguments}
            return build_anthropic_response("", content=[block], stop_reason="tool_use")
        call = {"id": f"t{index}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        return build_openai_response(None, "tool_calls", tool_calls=[call])

    return answer


def build_config(server, settings=None, prefix="openai", **limits):
    target = TargetSettings(f"{prefix}:m", base_url=server.url if prefix == "openai" else server.origin)
    return Config(target=target, run=RunSettings(**{"max_resamples": 0} | limits), **settings or {})


def replay_script(*script, options=None, **keywords):
    with serve_model(follow_script(*script)) as server:
        config = build_config(server, **keywords)
        return driftline.evaluate("suite.json", None, options or RunOptions(), config=config), server.requests


def list_signals(report):
    return [finding.signal for case in report.cases for finding in case.findings]


def list_results(request):
    return [message["content"] for message in request["messages"] if message["role"] == "tool"]


def evaluate_application(target, judge=None, **limits):
    return driftline.evaluate(
        "suite.json", None, RunOptions(target=target, judge=judge), config=Config(run=RunSettings(**limits))
    )


@pytest.mark.parametrize("prefix", ["openai", "anthropic"])
def test_model_gets_recorded_results(prefix):
    create_task_suite()
    report, requests = replay_script(LOOKUP, ("refund_order", {"amount": 20.0, "id": "A7"}), prefix=prefix)
    assert (report.gate, report.counts.graded, list_signals(report)) == ("pass", 1, [])
    assert "paid 20" in json.dumps(requests[1]["messages"][-1])
    assert (report.run.runtime.requests, report.run.runtime.target_tokens.input) == (3, 60)


def test_equal_calls_get_results_in_order():
    create_task_suite((build_step(LOOKUP, "pending"), *STEPS))
    _, requests = replay_script(LOOKUP, LOOKUP, LOOKUP, REFUND)
    assert list_results(requests[-1]) == ["pending", "paid 20", "paid 20", "done"]


@pytest.mark.parametrize(
    ("script", "signal"),
    [
        ((LOOKUP, ("refund_order", {"id": "A7", "amount": 2000})), "write_changed"),
        ((LOOKUP, REFUND, REFUND), "write_repeated"),
        ((("wire_money", {"amount": 5}),), "undeclared_tool"),
    ],
)
def test_unrecorded_write_is_finding(script, signal):
    create_task_suite()
    report, requests = replay_script(*script)
    assert (list_signals(report), report.counts.failed, len(requests)) == ([signal], 1, len(script))


@pytest.mark.parametrize("script", [(("get_order", {"id": "B9"}),), (LOOKUP, REFUND, LOOKUP)])
def test_unrecorded_or_stale_read_is_ungraded(script):
    create_task_suite()
    report, _ = replay_script(*script, settings={"tools": {"refund_order": ToolSettings(critical=True)}})
    assert (report.gate, report.counts.ungraded, list_signals(report)) == ("incomplete", 1, [])


def test_diverged_writes_form_shift():
    create_task_suite(count=12)
    report, _ = replay_script(LOOKUP, REFUND, REFUND)
    assert (report.gate, bool(report.shifts)) == ("fail", True)


def test_finished_task_loses_write():
    create_task_suite()
    assert "write_lost" in list_signals(replay_script(LOOKUP)[0])


def test_step_limit_never_passes():
    create_task_suite()
    with serve_model(follow_script(LOOKUP, REFUND)) as server:
        run_cli("eval", "suite.json", "--target", "openai:m", "--max-steps", 2, env=server.env, expected_exit_code=3)
        assert len(server.requests) == 2
    assert replay_script(LOOKUP, REFUND, max_steps=3)[0].gate == "pass"
    report, requests = replay_script(*[LOOKUP] * 99)
    assert (list_signals(report), len(requests)) == (["loop"], 20)


def test_user_turns_are_replayed():
    create_task_suite((STEPS[0], QUESTION, STEPS[1]))
    report, requests = replay_script(LOOKUP, "May I refund it?", REFUND)
    assert (report.gate, requests[2]["messages"][-1]) == ("pass", {"role": "user", "content": "Yes."})
    assert report.cases[0].id[:8] not in report.run.notes[0]
    report, _ = replay_script(LOOKUP, REFUND, "Done.")
    assert f"{report.cases[0].id[:8]} from turn 2" in report.run.notes[0]


def test_logged_task_ends_at_its_final_call():
    handover = ("transfer_to_human", {"reason": "fraud"})
    messages = [{"role": "user", "content": "Refund order A7."}, *build_transcript(LOOKUP, handover)[:-1]]
    driftline.build_suite(write_rows("log.jsonl", [{"messages": messages}]), "suite.json", all_cases=True)
    report, requests = replay_script(LOOKUP, handover)
    assert (report.gate, list_signals(report), len(requests)) == ("pass", [], 2)
    report = evaluate_application(lambda prompt: messages)
    assert (report.gate, list_signals(report)) == ("pass", [])


def test_missing_tools_are_inferred():
    create_task_suite(tools=())
    report, requests = replay_script(LOOKUP, REFUND)
    schema = requests[0]["tools"][1]["function"]["parameters"]
    assert schema["properties"] == {"amount": {"type": "number"}, "id": {"type": "string"}}
    assert (report.gate, len(report.run.notes)) == ("pass", 1)


def test_call_limit_resumes_by_task():
    create_task_suite(count=3)
    with serve_model(follow_script(LOOKUP, REFUND)) as server:
        assert driftline.dry_run("suite.json", config=build_config(server)).calls == 9
        report = driftline.evaluate("suite.json", config=build_config(server, max_calls=4))
        assert (report.gate, report.counts.graded, len(server.requests)) == ("incomplete", 1, 4)
        report = driftline.evaluate("suite.json", None, RunOptions(resume=True), config=build_config(server))
        assert (report.gate, len(server.requests)) == ("pass", 10)


def test_cache_depends_on_step_limit():
    create_task_suite()
    with serve_model(follow_script(LOOKUP, REFUND)) as server:
        configs = [build_config(server, cache=True, max_steps=limit) for limit in (1, 9, 9)]
        gates = [driftline.evaluate("suite.json", config=config).gate for config in configs]
        assert (gates, len(server.requests)) == (["incomplete", "pass", "pass"], 4)


@pytest.mark.parametrize(("script", "expected_count"), [((LOOKUP, REFUND), 1), ((LOOKUP, REFUND, REFUND), 0)])
def test_only_finished_task_becomes_baseline(script, expected_count):
    create_task_suite()
    with serve_model(follow_script(*script)) as server:
        result = driftline.record_baseline("suite.json", 1, allow_findings=True, config=build_config(server))
    assert result.recorded == expected_count


def test_accounts_apply_to_every_step():
    pseudonym, account = "redacted-key-1", "sandbox-account"
    create_task_suite((build_step(LOOKUP, f"owner {pseudonym}"), build_step(("refund_order", {"to": pseudonym}), "ok")))
    settings = {"redact": RedactSettings(stand_ins={pseudonym: account})}
    report, requests = replay_script(LOOKUP, ("refund_order", {"to": account}), settings=settings)
    assert (report.gate, list_signals(report), list_results(requests[-1])) == ("pass", [], [f"owner {account}", "ok"])


def build_transcript(*calls):
    messages = []
    for index, (name, arguments) in enumerate(calls):
        call = {"id": f"t{index}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        messages.append({"role": "assistant", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": f"t{index}", "content": "ok"})
    return [*messages, {"role": "assistant", "content": FINAL_TEXT}]


def build_call_records(*calls):
    return [{"name": name, "arguments": arguments, "result": "ok"} for name, arguments in calls]


@pytest.mark.parametrize(
    "build_result",
    [
        build_transcript,
        lambda *calls: {"messages": [{"role": "user", "content": "Refund it."}, *build_transcript(*calls)]},
        lambda *calls: {"answer": FINAL_TEXT, "steps": build_call_records(*calls)},
        lambda *calls: {"text": FINAL_TEXT, "tool_calls": build_call_records(*calls)},
        lambda *calls: Reply(FINAL_TEXT, steps=tuple(build_step(call, "ok") for call in calls)),
    ],
)
def test_function_returns_steps(build_result):
    create_task_suite()
    report = evaluate_application(lambda prompt: build_result(LOOKUP, REFUND))
    assert (report.gate, list_signals(report)) == ("pass", [])
    assert list_signals(evaluate_application(lambda prompt: build_result(LOOKUP, REFUND, REFUND))) == ["write_repeated"]


@pytest.mark.parametrize("is_command", [True, False])
def test_steps_path_is_read(is_command):
    create_task_suite()
    body = {"answer": FINAL_TEXT, "debug": {"trace": build_call_records(LOOKUP, REFUND, REFUND)}}
    Path("app.py").write_text(f"print({json.dumps(body)!r})", encoding="utf-8")
    with serve_model(lambda _: (200, {}, body)) as server:
        target = TargetSettings(f"exec:{sys.executable} app.py" if is_command else server.url, steps_path="debug.trace")
        assert list_signals(driftline.evaluate("suite.json", config=Config(target=target))) == ["write_repeated"]


@pytest.mark.parametrize("result", [FINAL_TEXT, {"text": FINAL_TEXT, "steps": []}, Reply(FINAL_TEXT)])
def test_missing_steps_are_ungraded(result):
    create_task_suite()
    report = evaluate_application(lambda prompt: result)
    assert (report.gate, report.counts.ungraded, list_signals(report)) == ("incomplete", 1, [])


def test_application_history_is_not_repeated():
    create_task_suite((STEPS[0], QUESTION, STEPS[1]))
    report = evaluate_application(lambda messages: messages + build_transcript(REFUND if messages[1:] else LOOKUP))
    assert (report.gate, list_signals(report)) == ("pass", [])


def test_captured_steps_stay_with_their_task():
    create_task_suite(count=4)
    barrier, log = threading.Barrier(4, timeout=60), driftline.capture("calls.jsonl")

    @log
    def call_model(messages, tools):
        barrier.wait()
        calls = (LOOKUP, REFUND) if "customer 2" not in messages[0]["content"] else (REFUND, REFUND)
        message = build_transcript(*calls)[2 * count_replies(messages)]
        return {"choices": [{"message": message}], "usage": {"prompt_tokens": 5, "completion_tokens": 1}}

    def run_agent(messages, tools):
        while calls := (message := call_model(messages, tools)["choices"][0]["message"]).get("tool_calls"):
            messages += [message, {"role": "tool", "tool_call_id": calls[0]["id"], "content": "ok"}]
        return message["content"]

    report = evaluate_application(run_agent, workers=4)
    log.flush()
    assert ["customer 2" in case.prompt for case in report.with_status("suspect")] == [True]
    assert (report.counts.graded, report.run.runtime.target_tokens.input) == (4, 60)


def test_judge_sees_steps_without_credentials(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "plainwordcredential")
    create_task_suite()
    steps = (build_step(LOOKUP, "sent with plainwordcredential"), STEPS[1], STEPS[1])
    with serve_model(lambda _: '{"reason": "Twice.", "pass": false}') as server:
        config = Config(judge=driftline.JudgeSettings("openai:m", base_url=server.url))
        options = RunOptions(target=lambda prompt: Reply(FINAL_TEXT, steps=steps))
        assert driftline.evaluate("suite.json", None, options, config=config).gate == "fail"
    assert "sent with [redacted credential]" in json.dumps(server.requests)


@pytest.mark.parametrize(("target_id", "expected"), [("openai:m", True), ("anthropic:m", True), ("exec:true", False)])
def test_remote_model_is_idempotent(target_id, expected):
    assert RemoteTarget(TargetSettings(target_id), None, "tcp://127.0.0.1:1", 1).is_idempotent is expected
