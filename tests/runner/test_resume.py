"""`--resume` and `--rerun` after errors, limits and kills."""

import itertools
import json
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import pytest
from inline_snapshot import snapshot

from support.cli import run_cli
from support.mock_llm import serve_model
from support.polling import wait_until
from support.regression_runs import create_suite, get_prompt, respond_with_baseline, run_eval_command
from support.text import find_sentence


def test_rerun_selects_errored_or_failed_cases():
    create_suite(20)
    failing_numbers = {115, 116, 117, 118, 119}

    def build_reply(request):
        number = int(get_prompt(request)[-4:-1])
        return (
            (400, {}, {"error": {"message": "too long"}})
            if number in failing_numbers
            else ""
            if number < 103
            else respond_with_baseline(request)
        )

    with serve_model(build_reply) as server:
        output = run_cli("eval", "suite.json", "--target", "openai:m", env=server.env, expected_exit_code=1).stdout
        assert find_sentence(output, "3 of 15") == snapshot("3 of 15 graded failed; 5 ungraded, so 3 to 8 of 20.")
        failing_numbers.clear()
        assert run_eval_command(server, "--rerun", "errored", expected_exit_code=1)["counts"]["passed"] == 17
        assert len(server.requests) == 25
        assert "nothing was selected" in run_eval_command(server, "--rerun", "errored", expected_exit_code=3)
        stored = json.loads(Path("suite.json").read_text())
        Path("suite.json").write_text(json.dumps(stored | {"cases": stored["cases"][::-1]}))
        run_eval_command(server, "--rerun", "failed", expected_exit_code=1)
    assert sorted(get_prompt(request)[-4:-1] for request in server.requests[25:]) == ["100", "101", "102"]


def test_aborted_run_resumes():
    create_suite(30)
    rejections = [True]
    with serve_model(
        lambda request: (401, {}, {"error": {"message": "Bad key"}}) if rejections else respond_with_baseline(request)
    ) as server:
        report = run_eval_command(server, "--workers", 2, expected_exit_code=3)
        assert "401" in report["run"]["runtime"]["stopped"]
        assert len(server.requests) <= 2
        rejections.clear()
        server.requests.clear()
        assert run_eval_command(server, "--resume", "--max-calls", 12, expected_exit_code=3)["counts"]["passed"] == 12
        assert run_eval_command(server, "--resume", expected_exit_code=0)["run"]["id"] == report["run"]["id"]
        assert "had finished" in run_eval_command(server, "--resume", expected_exit_code=0)["run"]["notes"][0]
    assert len(server.requests) == 30


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT])
def test_killed_run_resumes_missing_trials(signal_number):
    create_suite(100)
    calls, stalled, released = itertools.count(1), threading.Event(), threading.Event()

    def build_reply(request):
        if next(calls) == 41:
            stalled.set()
            released.wait(30)
        return respond_with_baseline(request)

    with serve_model(build_reply) as server:
        command = [sys.executable, "-m", "driftline", "eval", "suite.json", "--target", "openai:m", "--workers", "1"]
        with subprocess.Popen(command, env=server.env, stderr=subprocess.PIPE) as child:
            assert stalled.wait(60)
            assert "Another process" in run_eval_command(server, "--resume", expected_exit_code=2)
            child.send_signal(signal_number)
            assert b"Traceback" not in child.communicate()[1]
        released.set()
        assert "another target" in run_eval_command(server, "--resume", "--deployment", "v2", expected_exit_code=2)
        assert run_eval_command(server, "--resume", expected_exit_code=0)["counts"]["passed"] == 100
    assert len(server.requests) == 101
    assert len({get_prompt(request) for request in server.requests}) == 100


@pytest.mark.slow
def test_kill_during_write_keeps_store_intact():
    create_suite(1500)
    with serve_model(respond_with_baseline) as server:
        command = [sys.executable, "-m", "driftline", "eval", "suite.json", "--target", "openai:m", "--workers", "8"]
        for round_index, calls in enumerate((200, 500, 900)):
            with subprocess.Popen([*command, "--resume"] if round_index else command, env=server.env) as child:
                wait_until(lambda calls=calls: len(server.requests) >= calls or child.poll() is not None, 300)
                child.kill()
        assert run_eval_command(server, "--resume", expected_exit_code=0)["counts"]["passed"] == 1500
    assert len(server.requests) <= 1500 + 3 * 8
    with closing(sqlite3.connect(".driftline/ledger.sqlite3")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
