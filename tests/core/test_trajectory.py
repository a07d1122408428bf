"""`Usage`, `Step` and `Trajectory`, and their effect on ids and suite files."""

import json
from pathlib import Path

import pytest
from msgspec.structs import replace

import driftline
from driftline import Message, Reply, Request, ToolCall
from driftline.core.models.messages import Step
from driftline.core.models.trajectory import Trajectory
from driftline.core.models.usage import Usage

EMAIL = "maria.keller@posteo.de"


def build_reply(customer="7", tool_result="shipped", call_id="call_1"):
    """Return a reply that follows one tool call."""
    first_reply = Reply(tool_calls=(ToolCall("find_order", {"customer": customer}, call_id),), usage=Usage(10, 2, 0))
    step = Step(first_reply, (Message("tool", tool_result, tool_call_id=call_id),))
    return Reply("It has shipped.", steps=(step,), usage=Usage(30, 5, 10, latency_seconds=0.5))


def test_usage_adds_each_field():
    assert Usage(1, 2, 0, 0.5, 0.25) + Usage(10, 20, 5, 1.0, 0.5) == Usage(11, 22, 5, 1.5, 0.75)


def test_usage_sum_with_unknown_is_unknown():
    assert Usage(1, 2) + Usage(10, cost=0.5) == Usage(input_tokens=11)


def test_plain_reply_has_one_step():
    trajectory = Trajectory.from_reply(Reply("Hello."))
    assert trajectory.steps == (Step(Reply("Hello.")),)
    assert (trajectory.tool_calls, trajectory.usage) == ((), Usage())


def test_trajectory_aggregates_steps():
    reply = replace(build_reply(), tool_calls=(ToolCall("notify", {}),))
    trajectory = Trajectory.from_reply(reply)
    assert trajectory.steps == (*reply.steps, Step(trajectory.final_reply))
    assert trajectory.final_reply == replace(reply, steps=())
    assert [call.name for call in trajectory.tool_calls] == ["find_order", "notify"]
    assert trajectory.usage == Usage(40, 7, 10)


def test_step_without_usage_makes_total_unknown():
    assert Trajectory.from_reply(replace(build_reply(), usage=None)).usage == Usage()


@pytest.mark.parametrize(
    ("reply", "expected_id"),
    [
        (Reply("Hello."), "6df5bfa0097d86a4"),
        (Reply("", (ToolCall("track", {"order": 7}, "call_1"),)), "d86a09ad0a5718cb"),
        (Reply(blocked=True), "1e1bae1dcfdcd108"),
    ],
)
def test_id_without_steps_is_stable(reply, expected_id):
    """Judgments in existing suites refer to these ids."""
    assert reply.compute_id() == expected_id
    assert replace(reply, usage=Usage(10, 2)).compute_id() == expected_id


def test_id_depends_on_step_content():
    replies = [build_reply(), build_reply(customer="8"), build_reply(tool_result="lost"), Reply("It has shipped.")]
    assert len({reply.compute_id() for reply in replies}) == len(replies)
    assert build_reply(call_id="call_2").compute_id() == build_reply().compute_id()


def test_suite_round_trips_steps_and_usage():
    case = driftline.add_case("suite.json", Request("Where is my order?"), build_reply())
    assert driftline.load_suite("suite.json").get_case(case.id).baselines == (build_reply(),)


def test_suite_omits_absent_steps_and_usage():
    driftline.add_case("suite.json", Request("Hi"), Reply("Hello."))
    assert json.loads(Path("suite.json").read_text())["cases"][0]["baselines"] == [{"text": "Hello."}]


def test_suite_redacts_steps():
    driftline.add_case("suite.json", Request("Where is my order?"), build_reply(customer=EMAIL, tool_result=EMAIL))
    assert EMAIL not in Path("suite.json").read_text()
    (baseline,) = driftline.load_suite("suite.json").cases[0].baselines
    pseudonym = baseline.steps[0].messages[0].content
    assert "@" in pseudonym
    assert baseline == build_reply(customer=pseudonym, tool_result=pseudonym)
