"""The cache, --resume and --rerun errored after a change to a target's files or environment."""

import json
import shlex
import signal
import sys
from pathlib import Path

import pytest

import driftline
from driftline.runner.revisions.file_scan import MAX_DIRECTORY_ENTRY_COUNT

from support.cli import run_cli, write_rows
from support.mock_llm import build_openai_response, serve_model

CASE_COUNT = 6
APP = """
import os, signal, sys
from pathlib import Path

def answer(prompt):
    with open("calls.log", "a") as log:
        print(prompt, file=log)
    call_count = len(Path("calls.log").read_text().splitlines())
    Path("traces").mkdir(exist_ok=True)
    Path(f"traces/call-{call_count}.json").write_text(prompt)
    action = Path("../action").read_text() if os.path.exists("../action") else ""
    if call_count == 5 and action == "kill":
        os.kill(os.getppid() if __name__ == "__main__" else os.getpid(), signal.SIGKILL)
    if call_count == 5 and action == "edit":
        Path("system.txt").write_text("Edited during the run.")
    if call_count == 5 and action == "fail":
        sys.exit(1)
    return "It ships on Friday."

if __name__ == "__main__":
    print(answer(sys.stdin.read()))
"""
PYTHON_TARGET = "python:app:answer"
COMMAND_TARGET = f"exec:{shlex.quote(sys.executable)} -S app.py"
each_target = pytest.mark.parametrize("target", [PYTHON_TARGET, COMMAND_TARGET], ids=["python", "command"])


@pytest.fixture(autouse=True)
def create_project(monkeypatch):
    Path("project").mkdir()
    monkeypatch.chdir("project")
    rows = [{"prompt": f"When does order {index} ship?", "response": "It ships on Friday."} for index in range(6)]
    driftline.build_suite(write_rows("log.jsonl", rows), "suite.json", all_cases=True)
    Path("app.py").write_text(APP)
    Path("system.txt").write_text("Be brief.")
    Path("calls.log").write_text("An earlier line.\n")


def run_eval(target, *options, expected_exit_code=0, env=None):
    return run_cli(
        "eval",
        "suite.json",
        "--target",
        target,
        "--workers",
        1,
        *options,
        expected_exit_code=expected_exit_code,
        env=env,
    )


def count_replays(target, *options, env=None):
    return json.loads(run_eval(target, "--cache", "--json", *options, env=env).stdout)["counts"]["replayed"]


@each_target
def test_cache_misses_after_input_change(target):
    assert count_replays(target) == 0
    for name in ("system.txt", "prompts.json", ".env"):
        Path(name).write_text("Edited.")
        assert count_replays(target) == 0
    assert count_replays(target) == CASE_COUNT
    assert count_replays(target, env={"MAX_TOKENS": "5"}) == 0
    Path("prompts.json").unlink()
    assert count_replays(target) == 0


@each_target
def test_cache_survives_outputs(target):
    options = [word for kind in ("json", "md", "html", "junit", "record") for word in (f"--out-{kind}", f"out.{kind}")]
    assert count_replays(target, *options) == 0
    driftline.require(
        "suite.json", driftline.load_suite("suite.json").cases[0].id, [driftline.Requirement("include", "Friday")]
    )
    Path("system.txt").touch()
    Path("calls.log").unlink()
    assert count_replays(target, env={"SHLVL": "9"}) == CASE_COUNT


def test_cache_misses_after_edit_during_run():
    Path("../action").write_text("edit")
    assert count_replays(COMMAND_TARGET) == 0
    Path("system.txt").write_text("Be brief.")
    assert count_replays(COMMAND_TARGET) == 0
    assert count_replays(COMMAND_TARGET) == CASE_COUNT


def test_cache_misses_after_external_file_edit():
    Path("../action").write_text("first")
    assert [count_replays(PYTHON_TARGET), count_replays(PYTHON_TARGET)] == [0, CASE_COUNT]
    Path("../action").write_text("second")
    assert count_replays(PYTHON_TARGET) == 0


def test_cache_survives_buffered_log():
    Path("app.py").write_text(
        "import atexit\nlog = open('calls.log', 'a')\natexit.register(log.close)\n"
        "def answer(prompt):\n    log.write(prompt)\n    return 'It ships on Friday.'\n"
    )
    assert [count_replays(PYTHON_TARGET), count_replays(PYTHON_TARGET)] == [0, CASE_COUNT]


def test_cache_covers_large_directory():
    Path("data").mkdir()
    for index in range(MAX_DIRECTORY_ENTRY_COUNT + 1):
        Path(f"data/{index}").touch()
    assert [count_replays(PYTHON_TARGET), count_replays(PYTHON_TARGET)] == [0, CASE_COUNT]
    Path("data/7").write_text("Edited.")
    assert count_replays(PYTHON_TARGET) == 0


def test_cache_covers_local_endpoint():
    Path("driftline.yaml").write_text("target: {headers: {X-Variant: '${VARIANT}'}}")
    with serve_model(lambda _: build_openai_response("It ships on Friday.")) as server:
        counts = [count_replays(server.url, env={"VARIANT": variant}) for variant in "aab"]
        Path("system.txt").write_text("Edited.")
        assert [*counts, count_replays(server.url, env={"VARIANT": "b"})] == [0, CASE_COUNT, 0, 0]


@each_target
def test_killed_run_resumes_only_unedited(target):
    Path("../action").write_text("kill")
    run_eval(target, "--out-md", "report.md", expected_exit_code=-signal.SIGKILL)
    for name in ("app.py", "system.txt"):
        content = Path(name).read_text()
        Path(name).write_text(content + "# Edited\n")
        assert name in run_eval(target, "--resume", expected_exit_code=2).stderr
        Path(name).write_text(content)
    run_eval(target, "--resume", env={"MODEL": "other"}, expected_exit_code=2)
    run_eval(target, "--resume", env={"APP_API_KEY": "renewed"})
    assert [listed.header.counts.passed for listed in driftline.list_runs()] == [CASE_COUNT]
    assert len(Path("calls.log").read_text().splitlines()) == CASE_COUNT + 2


@pytest.mark.parametrize(("system_text", "planned_count"), [("Be brief.", CASE_COUNT), ("Edited.", 1)])
def test_rerun_continues_only_unedited(system_text, planned_count):
    Path("../action").write_text("fail")
    run_eval(COMMAND_TARGET, expected_exit_code=3)
    Path("system.txt").write_text(system_text)
    report = json.loads(run_eval(COMMAND_TARGET, "--rerun", "errored", "--json").stdout)
    assert report["counts"]["planned"] == planned_count
