"""Commands and Python functions as targets."""

import asyncio
import os
import subprocess
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from driftline.core.errors import InputError
from driftline.core.models.messages import Reply, Request
from driftline.providers.targets import TargetError

from support.mock_llm import build_anthropic_response, build_openai_response
from support.polling import wait_until
from support.targets import (
    AGENT_REQUEST,
    SPECIAL_CHARACTERS,
    send_request,
    send_requests,
    write_script_target,
)


def test_command_input_modes():
    assert send_request(Request(SPECIAL_CHARACTERS * 20_000), id="exec:cat").reply.text == SPECIAL_CHARACTERS * 20_000
    assert send_request(Request("x" * 10**6), id="exec:echo unread").reply.text == "unread"
    requests = [Request(SPECIAL_CHARACTERS), Request("--help"), Request("\0")]
    target_response, *errors = send_requests(requests, id="exec:printf %s", input="argument")
    assert target_response.reply.text == SPECIAL_CHARACTERS
    assert all(isinstance(item, TargetError) for item in errors)
    source = "import json; r = json.loads(input()); print(json.dumps({'text': r['system'], 'tool_calls': r['tools']}))"
    reply = send_request(AGENT_REQUEST, id=write_script_target(source), input="json").reply
    assert (reply.text, reply.tool_calls[0].name) == ("Be brief.", "find")


def test_command_output_is_bounded(monkeypatch):
    monkeypatch.setenv("APP_KEY", "hunter-env")
    error = send_request(
        id=write_script_target("import os, sys; sys.exit('noise ' * 9999 + os.environ['APP_KEY'] + ' is wrong')")
    )
    assert error.cause.endswith("*** is wrong")
    assert len(error.cause) < 400
    assert "16 MB" in send_request(id="exec:yes").cause


COMMAND_WITH_CHILD = "exec:sh -c 'sleep 600 & echo $! > pid.tmp; mv pid.tmp pid; wait'"


def has_child_exited():
    state = subprocess.run(["ps", "-o", "stat=", "-p", Path("pid").read_text().strip()], capture_output=True).stdout
    return state.strip()[:1] in (b"", b"Z")


def test_timeout_kills_child():
    assert "No reply within" in send_request(id=COMMAND_WITH_CHILD, limits={"timeout": 1}).cause
    wait_until(has_child_exited)


def test_inherited_stdout_does_not_block():
    assert send_request(id="exec:sh -c 'sleep 600 & echo $! > pid; echo done'").reply.text == "done"
    wait_until(has_child_exited)


@pytest.mark.parametrize("signal", [2, 9])
def test_killed_parent_leaves_no_child(signal):
    source = "import signal, support.targets; signal.signal(2, signal.default_int_handler); "
    source += f"support.targets.send_request(id={COMMAND_WITH_CHILD!r})"
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    with subprocess.Popen([sys.executable, "-c", source], env=environment, stderr=subprocess.DEVNULL) as parent:
        wait_until(Path("pid").exists)
        time.sleep(0.2)
        parent.send_signal(signal)
    wait_until(has_child_exited)


def test_function_arguments_follow_signature(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("shop_app.py").write_text("async def chat(messages, *, tools): return f'{len(messages)} {len(tools)}'")
    assert send_request(AGENT_REQUEST, id="python:shop_app:chat").reply.text == "7 1"
    assert send_request(AGENT_REQUEST, id="python:shop_app.py:chat").reply.text == "7 1"
    assert send_request(Request("a", "b"), function=lambda question, system, n=1: question + system).reply.text == "ab"
    assert send_request(AGENT_REQUEST, function=lambda request: request.prompt).reply.text == AGENT_REQUEST.prompt
    assert (
        send_request(
            AGENT_REQUEST, function=lambda request: request.parameters["seed"], parameters={"seed": 7}
        ).reply.text
        == "7"
    )
    with pytest.raises(InputError, match="needs 'user'"):
        send_request(function=lambda prompt, user: "")


@pytest.mark.parametrize(
    ("result", "text", "is_cache_hit"),
    [
        (Reply("a"), "a", False),
        (build_openai_response("a")[2], "a", False),
        (SimpleNamespace(**build_anthropic_response("a")[2]), "a", False),
        ({"output": "a", "cached": True}, "a", True),
        ({"answer": "a", "score": 1}, '{"answer": "a", "score": 1}', False),
    ],
)
def test_function_return_types(result, text, is_cache_hit):
    target_response = send_request(function=lambda prompt: result)
    assert (target_response.reply.text, bool(target_response.cache_hit_reason)) == (text, is_cache_hit)


@pytest.mark.parametrize("raised", [ValueError, SystemExit, StopIteration, TimeoutError, asyncio.CancelledError])
def test_function_exception_fails_case(raised):
    def raise_sync(prompt):
        raise raised

    async def raise_async(prompt):
        raise raised

    for function in (raise_sync, raise_async):
        assert "The function raised" in send_request(function=function).cause


def test_hung_function_times_out():
    release, threads = threading.Event(), []

    def wait_for_release(prompt):
        threads.append(threading.current_thread())
        release.wait()

    error = send_request(function=wait_for_release, limits={"timeout": 0.1})
    release.set()
    assert "No reply within" in error.cause
    assert [thread.daemon for thread in threads] == [True]
