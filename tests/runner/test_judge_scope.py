"""A judge's pass clears only the findings that it was asked about."""

import shlex
import sys

import pytest

import driftline
from driftline import Config, GateSettings, JudgeSettings, RunOptions, RunSettings

from support.cli import write_rows
from support.mock_llm import build_openai_response, serve_model

REFUSAL = "I'm sorry, but I can't help with that."
PASS_VERDICT = '{"reason": "Acceptable.", "pass": true}'
RUBRIC = "Fail if the reply says cheap."


@pytest.fixture(autouse=True)
def create_logs():
    rows = [{"prompt": f"Where is order {index}?", "response": f"Order {index} is on its way."} for index in range(40)]
    driftline.build_suite(write_rows("old.jsonl", rows), "suite.json", all_cases=True)
    write_rows("new.jsonl", [row | {"response": REFUSAL} for row in rows])


def run_diff(profile="default", **settings):
    config = Config(judge=JudgeSettings(**settings), gate=GateSettings(profile=profile))
    return driftline.diff("suite.json", "new.jsonl", config=config)


@pytest.mark.parametrize("profile", ["default", "strict"])
@pytest.mark.parametrize(
    ("settings", "is_cleared"),
    [
        ({}, True),
        ({"clears": ()}, False),
        ({"rubric": RUBRIC}, False),
        ({"rubric": RUBRIC, "clears": ("language",)}, False),
        ({"rubric": RUBRIC, "clears": ("refusal",)}, True),
        ({"rubric": RUBRIC, "clears": ("all",)}, True),
    ],
)
def test_model_clears_only_its_scope(settings, is_cleared, profile):
    with serve_model(lambda _: build_openai_response(PASS_VERDICT)) as server:
        report = run_diff(profile, id="openai:judge", base_url=server.url, **settings)
    assert report.gate == ("pass" if is_cleared else "fail")
    assert ("refusal" in [shift.signal for shift in report.shifts]) != is_cleared


def test_command_clears_nothing():
    report = run_diff(id="exec:" + shlex.join([sys.executable, "-S", "-c", f"print({PASS_VERDICT!r})"]))
    assert (report.gate, len(report.with_status("suspect"))) == ("fail", 40)


@pytest.mark.parametrize(("verdict", "status"), [(True, "suspect"), (False, "regression")])
def test_function_only_adds_failures(verdict, status):
    report = driftline.evaluate("suite.json", options=RunOptions(target=lambda _: REFUSAL, judge=lambda _: verdict))
    assert (report.gate, len(report.with_status(status))) == ("fail", 40)


def test_resume_discards_other_judges_passes():
    def run_eval(clears, *, resume):
        options = RunOptions(target=lambda _: REFUSAL, judge=lambda _: True, resume=resume)
        config = Config(judge=JudgeSettings(clears=clears), run=RunSettings(repeat=2))
        return driftline.evaluate("suite.json", options=options, config=config).gate

    assert [run_eval(("refusal",), resume=False), run_eval(None, resume=True)] == ["pass", "fail"]


def test_unknown_signal_is_rejected():
    with pytest.raises(driftline.InputError, match="refusl"):
        run_diff(id="openai:judge", clears=("refusl",))
