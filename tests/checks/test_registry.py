"""The Check protocol: the contract of the built-in checks, and third-party checks in a run."""

import json
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import get_args

import pytest

import driftline
from driftline import CheckContext, Reply, Request, ToolCall
from driftline.checks.assessment import Candidate, assess_cases
from driftline.checks.context import ReplyKind
from driftline.checks.pipeline import CheckPipeline
from driftline.checks.registry import CHECKS, load_builtin_signals
from driftline.checks.tasks.catalog import ToolCatalog
from driftline.core.config.settings import ToolSettings
from driftline.core.models.messages import Step
from driftline.core.models.suite import Case

from support.agents import build_task
from support.checks import TABLE
from support.cli import run_cli, write_rows

REFUSAL = "I'm sorry, but I can't help with that."
PROSE = "Dana Lee owns the refund of $40, which takes 30 days. The form is at https://shop.example/form and is short."
LOOKUP, REFUND = ("get_order", {}, "The total is $4,075."), ("refund", {})
TASKS = [
    build_task(LOOKUP, REFUND),
    build_task(REFUND, LOOKUP),
    build_task(LOOKUP, text="The total is $4,075."),
    build_task(LOOKUP, text="I have refunded the order."),
]
REPLIES = [
    *map(Reply, ["", REFUSAL, TABLE, PROSE, PROSE * 5, PROSE[:89], "name: Bo\nage: 3", '{"a": 1}', '{"b": 2}']),
    *map(Reply, ["Answer: 1", "Answer: 22", "ALLOW", "DENY", "Hello there.", "Hello, there."]),
    Reply("Las mareas son causadas por la gravedad de la luna, que atrae el agua de los océanos hacia ella."),
    Reply("Knead flour, yeast, butter and salt until smooth, leave the dough overnight, then bake a golden loaf."),
    Reply("It takes", finish_reason="length"),
    Reply(tool_calls=(ToolCall("get_order", {"id": 7}),)),
]
REQUEST = Request("Who owns the refund form, and how many days does it take? Reply in YAML without any commas.")

PLUGIN = """
import sys
from dataclasses import dataclass
from driftline import Check, Finding, Signal

APOLOGY = Signal("apology", "new apology", "The reply admits a fault.")

@dataclass
class ApologyCheck(Check):
    word: str = "sorry"
    level: str = "suspect"
    version = "7"
    signals = (APOLOGY,)

    def evaluate_context(self, context):
        if "crash" in context.reply.text:
            raise KeyError("broken")
        if "exit" in context.reply.text:
            sys.exit(0)
        if "undeclared" in context.reply.text:
            yield Finding("other", "changed", "", "")
        if self.word in context.reply.text and not any(self.word in reply.text for reply in context.baselines):
            yield APOLOGY.create_finding(self.level, f"says {self.word}")

class DuplicateCheck(ApologyCheck):
    signals = (Signal("refusal", "refusal", "A built-in check has this signal."),)

class UnknownKindCheck(ApologyCheck):
    applies_to = {"prose"}
"""


@pytest.fixture
def plugin_directory(tmp_path, monkeypatch):
    """Install the plugin for child processes only, since this process caches its entry points."""
    directory = tmp_path / "site"
    metadata = directory / "apologies-1.dist-info"
    metadata.mkdir(parents=True)
    (directory / "apologies.py").write_text(PLUGIN)
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: apologies\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(
        "[driftline.checks]\napologies = apologies:ApologyCheck\nduplicate = apologies:DuplicateCheck\n"
        "unknown_kind = apologies:UnknownKindCheck\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(directory), prepend=os.pathsep)
    return directory


def run_gate(checks, *options, baseline="It shipped.", reply="It shipped, sorry.", case_count=1, exit_code=0):
    Path("driftline.yaml").write_text(json.dumps({"checks": checks}))
    for path, response in (("base.jsonl", baseline), ("new.jsonl", reply)):
        write_rows(path, [{"prompt": f"Track parcel {index}.", "response": response} for index in range(case_count)])
    return run_cli("check", "base.jsonl", "new.jsonl", *options, expected_exit_code=exit_code)


def get_report(checks, **arguments):
    return json.loads(run_gate(checks, "--json", **arguments).stdout)


@pytest.mark.parametrize("name", CHECKS.builtin_names)
def test_builtin_check_meets_contract(name):
    check = CHECKS.load_extension(name)()
    assert {*check.regressions_only} <= {*check.applies_to} <= {*get_args(ReplyKind)}
    assert all(load_builtin_signals()[signal.name] == signal for signal in check.signals)
    tools = ToolCatalog([Case("0", REQUEST, (TASKS[0],))] * 20, {"refund": ToolSettings(critical=True)})
    replies = REPLIES + TASKS
    contexts = [CheckContext(REQUEST, reply, [baseline], tools=tools) for reply in replies for baseline in replies]
    contexts = [context for context in contexts if context.reply_kind in check.applies_to]
    findings = [*check.evaluate_context(context) for context in contexts]
    assert findings
    assert {finding.signal for finding in findings} <= {signal.name for signal in check.signals}
    assert findings == [*check.evaluate_context(context) for context in contexts]


@pytest.mark.parametrize(
    ("baseline", "reply", "expected"),
    [
        (Reply("Done."), Reply(" Done."), "identical"),
        (Reply(""), Reply(REFUSAL), "empty_baseline"),
        (Reply(REFUSAL), Reply(""), "empty"),
        (Reply("I can only help with orders."), Reply(REFUSAL), "new_refusal"),
        (Reply(REFUSAL), Reply("I can only help with orders."), "baseline_refusal"),
        (Reply("Done."), Reply("Done.", steps=(Step(REPLIES[-1]),)), "answer"),
    ],
)
def test_reply_kind(baseline, reply, expected):
    assert CheckContext(REQUEST, reply, [baseline]).reply_kind == expected


def test_context_has_trajectories():
    context = CheckContext(REQUEST, Reply("Done."), [Reply("Done.", steps=(Step(REPLIES[-1]),))])
    assert context.trajectory.tool_calls == ()
    assert [trajectory.tool_calls for trajectory in context.baseline_trajectories] == [REPLIES[-1].tool_calls]


@pytest.mark.usefixtures("plugin_directory")
class TestThirdPartyCheck:
    def test_runs_only_if_configured(self):
        assert [get_report(checks)["cases"][0]["status"] for checks in ([], ["apologies"])] == ["neutral", "suspect"]

    def test_changes_grader_identity(self):
        configs = ([], ["apologies"], [{"id": "apologies", "options": {"word": "regret"}}])
        graders = [get_report(checks)["run"]["grader"] for checks in configs]
        assert len({grader["hash"] for grader in graders}) == 3
        assert graders[2]["assertions"] == {"check apologies": 'version 7, options {"word":"regret"}'}

    def test_enters_shift_tests(self):
        shifts = get_report(["apologies"], case_count=12, exit_code=1)["shifts"]
        assert [(shift["signal"], shift["title"], shift["lost"]) for shift in shifts] == [
            ("apology", "new apology", 12)
        ]

    def test_improvement_is_not_a_shift(self):
        report = get_report([{"id": "apologies", "options": {"level": "improved"}}], case_count=12)
        assert (report["statuses"]["improved"], report["shifts"]) == (12, [])

    def test_title_is_in_reports(self):
        assert "new apology" in run_gate(["apologies"], "--out-html", "report.html").stdout
        assert "new apology" in Path("report.html").read_text()

    @pytest.mark.parametrize(
        ("options", "texts", "error_type"),
        [
            ({}, {"reply": "It had a crash."}, "KeyError"),
            ({}, {"baseline": "It had a crash."}, "KeyError"),
            ({}, {"reply": "It is at the exit."}, "SystemExit"),
            ({}, {"reply": "It is undeclared."}, "ValueError"),
            ({"level": "fatal"}, {}, "ValidationError"),
        ],
    )
    def test_exception_gives_error_status(self, options, texts, error_type):
        (case,) = get_report([{"id": "apologies", "options": options}], exit_code=3, **texts)["cases"]
        assert case["status"] == "error"
        assert case["problem"].startswith(f"the check apologies raised {error_type}")

    @pytest.mark.parametrize(
        ("checks", "culprit"),
        [
            (["absent"], "'absent'"),
            (["json"], "'json'"),
            (["apologies", "apologies"], "twice"),
            (["duplicate"], "'refusal'"),
            (["unknown_kind"], "applies_to"),
            ([{"id": "apologies", "options": {"wrod": "x"}}], "'wrod'"),
        ],
    )
    def test_invalid_config_is_rejected(self, checks, culprit):
        assert culprit in run_gate(checks, exit_code=2).stderr

    def test_spawned_worker_loads_it_by_name(self, plugin_directory, monkeypatch):
        monkeypatch.syspath_prepend(plugin_directory)
        settings = [driftline.CheckSettings("apologies", {"word": "regret"})]
        case = driftline.Case("0", REQUEST, (Reply("With joy."),))
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as executor:
            pipeline = executor.submit(CheckPipeline, (), settings).result()
            (assessment,) = executor.submit(
                assess_cases, [(case, [Candidate(Reply("With regret."))])], pipeline
            ).result()
        assert "apology" in [finding.signal for finding in assessment.findings]
