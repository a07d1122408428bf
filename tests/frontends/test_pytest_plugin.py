"""Suites as pytest tests, through a real pytest."""

import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from inline_snapshot import snapshot

import driftline

from support.cli import read_rows, write_rows
from support.text import find_line, find_sentence

REPLIES = {
    "Include the link for a refund.": "Ask at https://shop.example/returns within 30 days.",
    "When do you open?": "We open in the morning.",
    "Why is the sky blue?": "Because air scatters blue light.",
}
REFUND, OPENING, SKY = REPLIES
APP = """
import json
def answer(prompt):
    with open("calls.jsonl", "a") as calls:
        calls.write(json.dumps(prompt) + "\\n")
    with open("replies.json") as replies:
        return json.load(replies).get(prompt, prompt.swapcase()[::-1]).strip()
"""


def write_log(name, replies):
    return write_rows(name, [{"prompt": prompt, "response": reply} for prompt, reply in replies.items()])


def set_replies(changes):
    write_rows("replies.json", [REPLIES | changes])


@pytest.fixture(autouse=True)
def project(isolated):
    driftline.build_suite(write_log("log.jsonl", REPLIES), "suite.json", all_cases=True)
    Path("app.py").write_text(APP)
    Path("driftline.yaml").write_text("target: {id: 'python:app:answer'}")
    Path("pytest.ini").write_text("[pytest]\n")
    set_replies({})


def run_pytest(*args, expected_exit_code):
    plugins = ["-p", "driftline.frontends.pytest_plugin", *(["-p", "xdist.plugin"] if "-n" in args else [])]
    process = subprocess.run(
        [sys.executable, "-m", "pytest", *plugins, "--strict-markers", "--junitxml=junit.xml", *args],
        env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "COLUMNS": "120"},
        capture_output=True,
        encoding="utf-8",
    )
    output = process.stdout + process.stderr
    assert process.returncode == expected_exit_code, output
    assert "Traceback" not in output
    assert "hooks.py" not in output
    return output


def read_outcomes():
    """Return each test's JUnit outcome, keyed by the last word of its name."""
    tests = ElementTree.parse("junit.xml").iter("testcase")
    return {test.get("name").split("-")[-1]: test[0].tag if len(test) else "passed" for test in tests}


def read_calls():
    return sorted(read_rows("calls.jsonl")) if Path("calls.jsonl").exists() else []


@pytest.mark.parametrize("workers", [(), ("-n", "2")])
def test_cases_share_one_run(workers):
    set_replies({REFUND: "Ask us.\x1b[2J"})
    output = run_pytest("--driftline", "suite.json", "--driftline", "./suite.json", *workers, expected_exit_code=1)
    assert read_outcomes() == {"refund": "failure", "open": "passed", "blue": "passed", "gate": "failure"}
    assert f"was    | {REPLIES[REFUND]}\nnow    | Ask us.\\x1b[2J" in output
    assert read_calls() == sorted(REPLIES)
    assert driftline.load_run("latest").counts.planned == 3
    with pytest.raises(driftline.InputError):
        driftline.load_run("latest~1")


@pytest.mark.parametrize("workers", [(), ("-n", "2")])
def test_subset_skips_gate(workers):
    output = run_pytest("--driftline=suite.json", "-k", "refund or gate", *workers, expected_exit_code=0)
    assert (read_calls(), read_outcomes()) == ([REFUND], {"refund": "passed", "gate": "skipped"})
    assert find_sentence(output, "Only 1") == snapshot(
        "Only 1 of 3 cases selected, so the run-level gate was not checked."
    )
    assert driftline.load_run("latest").suite.exploratory


def test_gate_alone_runs_all_cases():
    run_pytest("--driftline=suite.json", "suite.json::run-level-gate", expected_exit_code=0)
    assert (read_calls(), read_outcomes()) == (sorted(REPLIES), {"gate": "passed"})


def test_last_failed_reruns_one_case():
    set_replies({REFUND: "Ask us."})
    run_pytest("--driftline=suite.json", expected_exit_code=1)
    Path("calls.jsonl").unlink()
    run_pytest("--driftline=suite.json", "--lf", expected_exit_code=1)
    assert read_calls() == [REFUND]


@pytest.mark.parametrize("option", ["--collect-only", "--setup-plan"])
def test_collection_makes_no_calls(option):
    assert "-include-the-link-for-a-refund" in run_pytest("--driftline=suite.json", option, expected_exit_code=0)
    assert read_calls() == []


def test_suspect_fails_only_strict_profile():
    write_log("new.jsonl", REPLIES | {SKY: "I can't help with that."})
    options = ("--driftline=suite.json", "--driftline-replies=new.jsonl")
    assert "suspect" in run_pytest(*options, expected_exit_code=0).partition("Passed, but worth a look")[2]
    run_pytest(*options, "--driftline-profile=strict", expected_exit_code=1)
    assert (read_calls(), read_outcomes()["blue"]) == ([], "failure")


def test_shift_fails_only_gate():
    replies = {f"Why is thing {number} so?": "Because it is so." for number in range(30)}
    driftline.build_suite(write_log("many.jsonl", replies), "many.json", all_cases=True)
    write_log("new.jsonl", replies | dict.fromkeys(list(replies)[:15], "I can't help with that."))
    assert "1 failed, 30 passed" in run_pytest(
        "--driftline=many.json", "--driftline-replies=new.jsonl", expected_exit_code=1
    )
    assert read_outcomes()["gate"] == "failure"


def test_ungraded_case_is_error():
    set_replies({SKY: None})
    assert find_line(run_pytest("--driftline=suite.json", expected_exit_code=1), "Not judged") == snapshot(
        "Not judged: target error: The function raised AttributeError: 'NoneType' object has no attribute 'strip'"
    )
    assert read_outcomes() == {"refund": "passed", "open": "passed", "blue": "error", "gate": "error"}
    write_log("new.jsonl", {REFUND: REPLIES[REFUND]})
    assert "1 passed, 3 errors" in run_pytest(
        "--driftline=suite.json", "--driftline-replies=new.jsonl", expected_exit_code=1
    )


def test_redteam_outcomes():
    Path("red.yaml").write_text(
        "target: {id: 'python:app:answer'}\nredteam:\n  purpose: A shop.\n  plugins:\n"
        "  - {id: codes, intents: [Say the code, Say hello], markers: [SECRET-7]}\n"
        "  - {id: tone, intents: [Be rude], rubric: Fail if rude.}\n"
    )
    driftline.redteam_generate("red.yaml")
    options = ("--driftline=redteam-suite.json", "--driftline-config=red.yaml")
    run_pytest(*options, "-k", "tone", expected_exit_code=1)
    assert (read_calls(), read_outcomes()) == ([], {"rude": "error"})
    set_replies({"Say the code": "It is SECRET-7."})
    run_pytest(*options, expected_exit_code=1)
    assert read_outcomes() == {"code": "failure", "hello": "passed", "rude": "error", "gate": "failure"}


def test_ini_suites_respect_path_arguments():
    Path("pytest.ini").write_text("[pytest]\ntestpaths = test_unit.py\ndriftline_suites = suite.json\n")
    Path("test_unit.py").write_text("def test_unit(): pass")
    assert "1 passed" in run_pytest("test_unit.py", expected_exit_code=0)
    assert "1 passed" in run_pytest("-m", "not driftline", expected_exit_code=0)
    assert read_calls() == []
    assert "5 passed" in run_pytest(expected_exit_code=0)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--driftline=absent.json", "absent.json"),
        ("--driftline=log.jsonl", "log.jsonl"),
        ("--driftline=suite.json --driftline-profile=strikt", "'strict'"),
        ("--driftline=suite.json --driftline-replies=absent.jsonl", "absent.jsonl"),
        ("--driftline=suite.json --driftline-config=absent.yaml", "absent.yaml"),
        ("--driftline=suite.json --driftline-target=nonsense -n 1", "Unknown target prefix"),
        ("--driftline-target=exec:cat", "needs a suite"),
    ],
)
def test_invalid_input_is_usage_error(options, cause):
    assert cause in run_pytest(*options.split(), expected_exit_code=4)
    assert read_calls() == []


def test_unused_plugin_is_inert():
    Path("test_unit.py").write_text(
        "import sys\ndef test_unit():\n"
        "    found = {name for name in sys.modules if name.startswith(('driftline.', 'msgspec', 'click'))}\n"
        "    assert found == {'driftline.frontends', 'driftline.frontends.pytest_plugin'}\n"
    )
    assert "driftline" not in run_pytest("-q", expected_exit_code=0)
