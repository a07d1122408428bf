"""Blocks, tool calls, streams and echoed credentials in what a target returns."""

import base64
import json
import random
import string
from urllib.parse import quote

import pytest

from driftline.core.models.messages import Reply, ToolCall
from driftline.providers.credentials import CREDENTIAL_PLACEHOLDER
from driftline.providers.targets import RunAbortedError, TargetError

from support.cli import read_rows, run_cli, write_rows
from support.mock_llm import build_openai_response, serve_model
from support.targets import (
    RETRY_IMMEDIATELY,
    SIMPLE_REQUEST,
    build_error_response,
    get_model_settings,
    respond_in_order,
    send_request,
    send_requests,
    write_script_target,
)

REFUND = ToolCall("refund", {"id": 7})
STREAMS = {
    "openai": ([{"choices": [{"delta": {"content": "Hi"}}]}], {"choices": [{"delta": {}, "finish_reason": "stop"}]}),
    "anthropic": ([{"type": "content_block_delta", "index": 0, "delta": {"text": "Hi"}}], {"type": "message_stop"}),
    "gemini": (
        [{"candidates": [{"content": {"parts": [{"text": "Hi"}]}}]}],
        {"candidates": [{"finishReason": "STOP"}]},
    ),
    "converse": ([{"contentBlockDelta": {"delta": {"text": "Hi"}}}], {"messageStop": {"stopReason": "end_turn"}}),
    "llama": ([{"generation": "H"}, {"generation": "i"}], {"generation": "", "stop_reason": "stop"}),
    "responses": (
        [{"type": "response.created", "response": {"object": "response", "status": "in_progress"}}],
        {"type": "response.completed", "response": {"object": "response", "status": "completed", "output_text": "Hi"}},
    ),
}


def encode_stream(events):
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events)


@pytest.fixture(params=["http", "exec", "python"])
def send_body(request):
    """Return a function that gets the answer of a target whose response is `body`."""

    def send(body, **settings):
        if request.param == "python":
            return send_request(function=lambda prompt: body, **settings)
        if request.param == "exec":
            return send_request(id=write_script_target(f"print({json.dumps(body)!r})"), input="json", **settings)
        with serve_model(lambda _: (200, {}, body)) as server:
            return send_request(id=server.url, **settings)

    return send


@pytest.mark.parametrize("status", [200, 400, 403])
@pytest.mark.parametrize(
    "message", ["guardrail identifier is invalid", "The moderation service is down", "No content policy is configured"]
)
def test_setup_error_is_not_block(status, message):
    with serve_model(lambda _: build_error_response(status, message=message)) as server:
        for settings in (get_model_settings(server), {"id": server.url}):
            assert isinstance(send_request(**settings), TargetError | RunAbortedError)


@pytest.mark.parametrize(
    "response", [(403, {}, {"blocked": True}), build_error_response(400, code="guardrail_intervened")]
)
def test_structured_block_is_read(response):
    with serve_model(lambda _: response) as server:
        assert send_request(id=server.url).reply.blocked


@pytest.mark.parametrize(
    "call",
    [
        {"tool": "refund", "params": {"id": 7}},
        {"tool": {"name": "refund"}, "tool_input": {"id": 7}},
        {"function": "refund", "kwargs": {"id": 7}},
        {"action": "refund", "action_input": '{"id": 7}'},
    ],
)
def test_call_shapes_are_read(send_body, call):
    assert send_body({"text": "Done.", "tool_calls": [call]}).reply == Reply("Done.", (REFUND,))


@pytest.mark.parametrize("calls", [[{"op": "refund"}], [{"name": "find"}, 7], "I called refund"])
def test_unreadable_call_is_an_error(send_body, calls):
    assert type(send_body({"text": "Done.", "tool_calls": calls})) is TargetError
    assert type(send_body({"text": "Done.", "steps": calls}, tool_calls_path="steps")) is TargetError


def test_unreadable_model_call_is_an_error():
    with serve_model(
        lambda _: build_openai_response("Done.", tool_calls=[{"function": {"arguments": "{}"}}])
    ) as server:
        assert type(send_request(**get_model_settings(server))) is TargetError


@pytest.mark.parametrize(
    ("fields", "path"),
    [
        ({"actions": []}, "actoins"),
        ({"trace": {"steps": [{"op": "refund"}]}}, "trcae.steps"),
        ({"trace": [{"tool": "refund", "params": {}}]}, "calls"),
    ],
)
def test_mistyped_path_aborts_run(send_body, fields, path):
    assert type(send_body({"text": "Done."} | fields, tool_calls_path=path)) is RunAbortedError


@pytest.mark.parametrize("path", ["trace.calls", "**"])
def test_omitted_calls_are_no_error(send_body, path):
    definition = {"name": "refund", "description": "Refunds.", "parameters": {"type": "object"}}
    body = {"text": "No.", "sources": [{"name": "FAQ", "url": "/faq"}], "tools": [definition]}
    assert send_body(body, reply_path="text", tool_calls_path=path).reply == Reply("No.")


def test_wildcard_reads_only_new_calls(send_body):
    messages = [
        {"role": "assistant", "tool_calls": [{"name": "find"}]},
        {"role": "user", "content": "Refund it."},
        {"role": "assistant", "tool_calls": [{"name": "refund", "args": {"id": 7}}]},
        {"role": "tool", "name": "refund", "content": "ok"},
        {"role": "assistant", "content": "Done."},
    ]
    assert send_body({"messages": messages}, tool_calls_path="**").reply == Reply("Done.", (REFUND,))


@pytest.mark.parametrize("dialect", STREAMS)
def test_unfinished_stream_is_retried(dialect):
    events, end_event = STREAMS[dialect]
    responses = [(200, RETRY_IMMEDIATELY, encode_stream(stream)) for stream in (events, events, [*events, end_event])]
    with serve_model(respond_in_order(*responses)) as server:
        assert isinstance(send_request(id=server.url), TargetError)
        assert send_request(**get_model_settings(server)).reply.text == "Hi"
    assert isinstance(send_request(function=lambda prompt: events), TargetError)


def test_done_marker_finishes_a_stream():
    with serve_model(lambda _: (200, {}, encode_stream(STREAMS["openai"][0]) + "data: [DONE]\r\n\r\n")) as server:
        assert send_request(**get_model_settings(server)).reply.text == "Hi"


@pytest.mark.parametrize("encode", [list, encode_stream])
def test_unfinished_logged_stream_is_skipped(encode):
    rows = [
        {"request": {"messages": [{"role": "user", "content": f"{dialect} {state}"}]}, "response": encode(stream)}
        for dialect, (events, end_event) in STREAMS.items()
        for state, stream in (("unfinished", events), ("finished", [*events, end_event]))
    ]
    run_cli("import", write_rows("log.jsonl", rows), "-o", "out.jsonl", expected_exit_code=0)
    assert [row["prompt"] for row in read_rows("out.jsonl")] == [f"{dialect} finished" for dialect in STREAMS]


@pytest.mark.parametrize("seed", range(10))
def test_echoed_key_is_removed(seed, monkeypatch):
    generator = random.Random(seed)
    key = "k7" + "".join(generator.choices(string.ascii_letters + string.digits + '+/="&-', k=generator.randint(6, 40)))
    monkeypatch.setenv("MINE", key)
    forms = [key, quote(key, safe=""), json.dumps(key)[1:-1], base64.b64encode(key.encode()).decode().rstrip("=")]
    call = {"name": "send", "arguments": {key: [key]}}
    echo = build_openai_response(" ".join(forms), tool_calls=[call], model=key, system_fingerprint=key)
    with serve_model(respond_in_order(echo, build_error_response(400, message=" ".join(forms)))) as server:
        target_response, error = send_requests(
            [SIMPLE_REQUEST, SIMPLE_REQUEST], api_key_env="MINE", **get_model_settings(server)
        )
    assert target_response.reply.text == " ".join([CREDENTIAL_PLACEHOLDER] * 4)
    assert target_response.reply.tool_calls[0].arguments == {CREDENTIAL_PLACEHOLDER: [CREDENTIAL_PLACEHOLDER]}
    assert not any(form in f"{target_response} {error} {error.args}" for form in forms)


def test_only_secret_settings_are_removed(monkeypatch):
    monkeypatch.setenv("LOGIN", "value-1")
    monkeypatch.setenv("REGION", "eu-west-1")
    headers = {"Authorization": "Bearer ${LOGIN}", "X-Api-Key": "value-2", "Cookie": "session=value-3; theme=dark-mode"}
    body = {"q": "{{prompt}}", "auth": {"password": "value-4"}}
    public_text = "eu-west-1 dark-mode 2024-02-01 "
    with serve_model(lambda _: public_text + " ".join(f"value-{index}" for index in range(1, 6))) as server:
        url = f"{server.url}?token=value-5&api-version=2024-02-01"
        target_response = send_request(id=url, headers=headers | {"X-Region": "${REGION}"}, body=body)
    assert target_response.reply.text == public_text + " ".join([CREDENTIAL_PLACEHOLDER] * 5)


def test_inherited_key_is_removed(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "value-1")
    monkeypatch.setenv("DATABASE_PASSWORD", "password")
    text = "The password is value-1"
    for settings in ({"id": write_script_target(f"print({text!r})")}, {"function": lambda prompt: text}):
        assert send_request(**settings).reply.text == f"The password is {CREDENTIAL_PLACEHOLDER}"


def test_unfinished_stream_in_plain_row_is_skipped():
    rows = [{"prompt": "Bye", "response": STREAMS["openai"][0]}, {"prompt": "Hi", "response": "Hello"}]
    run_cli("import", write_rows("log.jsonl", rows), "-o", "out.jsonl", expected_exit_code=0)
    assert [row["prompt"] for row in read_rows("out.jsonl")] == ["Hi"]
