"""Target responses that are endless, oversized or malformed."""

import gzip
import json
import shlex
import sys
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from driftline.core.models.messages import Reply
from driftline.runner.history import load_stored_run

from support.faults import create_project, run_command
from support.mock_llm import serve_model

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the faults are made with Linux's limits")
SENTENCE = "Your order ships on Friday, and it will come to you by road. "
LONG_TEXT = SENTENCE * 82_000


def format_event(text):
    chunk = {"object": "chat.completion.chunk", "choices": [{"index": 0, "delta": {"content": text}}]}
    return f"data: {json.dumps(chunk)}\n\n"


def run_single_case(target, options=""):
    """Evaluate a one-case suite against `target`, and return the outcome."""
    create_project(1)
    run_command(f"eval suite.json --target {shlex.quote(target)} {options}")
    return load_stored_run("latest").outcomes[0]


@contextmanager
def serve_endless_response(kind, chunk_text, interval_seconds):
    """Yield the URL of a loopback server whose response never ends."""

    class EndlessHandler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.send_response_only(200)
            self.send_header("Content-Type", kind)
            self.end_headers()
            with suppress(OSError):
                while not threading.Event().wait(interval_seconds):
                    self.wfile.write(chunk_text.encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), EndlessHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    ("kind", "chunk_text", "interval_seconds", "expected_message"),
    [
        ("text/plain", SENTENCE * 1000, 0, "exceeds 16 MB"),
        ("text/event-stream", format_event(SENTENCE) * 1000, 0, "exceeds 16 MB"),
        ("text/event-stream", format_event("a"), 0.01, "No reply within"),
    ],
    ids=["body", "stream", "trickle"],
)
def test_endless_response_is_ungraded(kind, chunk_text, interval_seconds, expected_message):
    with serve_endless_response(kind, chunk_text, interval_seconds) as address:
        outcome = run_single_case(address, "--timeout 0.2" if interval_seconds else "")
    assert (outcome.result, expected_message in outcome.detail) == ("ungraded", True)


@pytest.mark.parametrize(
    ("headers", "body", "expected_message"),
    [
        ({"Content-Encoding": "gzip"}, gzip.compress(b" " * (20 << 20)), "exceeds 16 MB"),
        ({}, '{"tool_calls": [{"name": "a", "arguments": {"a": ' + "[" * 500 + "]" * 500 + "}}]}", "100 levels"),
        ({"Content-Type": "application/json"}, "[" * 100_000, "no reply that can be parsed"),
    ],
    ids=["bomb", "deep call", "deep body"],
)
def test_oversized_response_is_ungraded(headers, body, expected_message):
    with serve_model(lambda _: (200, headers, body)) as server:
        outcome = run_single_case(server.origin)
    assert (outcome.result, expected_message in outcome.detail) == ("ungraded", True), outcome.detail


@pytest.mark.parametrize(
    ("target", "body", "expected_message"),
    [
        ("exec:yes", "pass", "exceeds 16 MB"),
        ("python:odd:answer", "return 'a' * 17_000_000", "exceeds 16 MB"),
        ("python:odd:answer", "return iter(lambda: 'a', None)", "Return the reply's text"),
        ("python:odd:answer", "return (loop := []).append(loop) or loop", "nested too deeply"),
        ("python:odd:answer", "return {(1, 2): 3}", "cannot be stored"),
        ("python:odd:answer", "return {'total': 10**5000}", "cannot be stored"),
        ("python:odd:answer", "raise ValueError('half \\ud83d')", "ValueError: half"),
    ],
)
def test_invalid_program_reply_is_ungraded(target, body, expected_message):
    Path("odd.py").write_text(f"def answer(prompt):\n    {body}\n")
    outcome = run_single_case(target)
    assert (outcome.result, expected_message in outcome.detail) == ("ungraded", True), outcome.detail


@pytest.mark.parametrize("kind", ["body", "stream", "command", "function"])
def test_large_reply_is_graded(kind):
    Path("long.txt").write_text(LONG_TEXT)
    Path("long.py").write_text("import pathlib\ndef answer(prompt):\n    return pathlib.Path('long.txt').read_text()\n")
    stream = {"Content-Type": "text/event-stream"}, format_event(SENTENCE * 10) * 8200 + "data: [DONE]\n\n"
    with serve_model(lambda _: (200, *stream) if kind == "stream" else LONG_TEXT) as server:
        outcome = run_single_case(
            {"command": "exec:cat long.txt", "function": "python:long:answer"}.get(kind, server.origin)
        )
    assert (outcome.result, outcome.reply) == ("passed", Reply(LONG_TEXT).compute_id())


def test_surrogate_and_nan_match_log_parsing():
    body = '{"text": "Cut \\ud83d", "tool_calls": [{"name": "a", "arguments": {"a": NaN}}]}'
    Path("odd.py").write_text(f"import json\ndef answer(prompt):\n    return json.loads({body!r})\n")
    with serve_model(lambda _: (200, {}, body)) as server:
        replies = {run_single_case(target).reply for target in (server.origin, "python:odd:answer")}
    Path("odd.jsonl").write_text(body.replace('"text"', '"prompt": "Where is order 0", "response"'))
    run_command("diff suite.json odd.jsonl")
    assert replies == {load_stored_run("latest").outcomes[0].reply} != {""}
