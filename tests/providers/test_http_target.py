"""Request templates and reply extraction for an HTTP endpoint."""

from urllib.parse import parse_qs, urlsplit

import pytest
from hypothesis import given
from hypothesis import settings as examples
from hypothesis import strategies as st

from driftline.core.models.messages import Reply, Request, ToolCall
from driftline.providers.targets import TargetError

from support.mock_llm import serve_model
from support.targets import (
    SIMPLE_REQUEST,
    SPECIAL_CHARACTERS,
    build_error_response,
    create_client,
    respond_in_order,
    send_request,
    send_requests,
)


@examples(derandomize=True, max_examples=20, deadline=None)
@given(st.text(min_size=1))
def test_prompt_round_trips_through_templates(text):
    with serve_model(lambda _: "ok") as server:
        send_request(Request(text), id=server.url + "?q={{prompt}}", body='{"q": {{prompt}}, "n": 1}')
    assert server.requests == [{"q": text, "n": 1}]
    assert parse_qs(urlsplit(server.calls[0].path).query) == {"q": [text]}


@pytest.mark.parametrize(
    ("body", "get_prompt"),
    [
        (None, lambda request_body: request_body["prompt"]),
        ({"a": [{"q": "Q: {{ prompt }}"}]}, lambda request_body: request_body["a"][0]["q"].removeprefix("Q: ")),
        ('{"q": "{{prompt}}"}', lambda request_body: request_body["q"]),
        (
            '{"q": {{prompt}}, "all": {{messages}}}',
            lambda request_body: request_body["all"][-1]["content"] and request_body["q"],
        ),
        ("q={{prompt}}&n=1", lambda request_body: parse_qs(request_body)["q"][0]),
        ("{{prompt}}", lambda request_body: request_body),
    ],
)
def test_special_characters_are_escaped(body, get_prompt):
    with serve_model(lambda _: "ok") as server:
        send_request(Request(SPECIAL_CHARACTERS, "secret"), id=server.url + "?q={{prompt}}", body=body)
    assert get_prompt(server.requests[0]) == SPECIAL_CHARACTERS
    assert parse_qs(urlsplit(server.calls[0].path).query) == {"q": [SPECIAL_CHARACTERS]}


@pytest.mark.parametrize(
    ("body", "settings", "reply"),
    [
        ("plain", {}, Reply("plain")),
        ({"answer": "a", "took": 3}, {}, Reply("a")),
        ({"reply": ""}, {}, Reply("")),
        ({"message": "a", "error": None}, {}, Reply("a")),
        ({"output": {"n": 1}}, {}, Reply('{"n": 1}')),
        ({"d": [{"t": "a"}]}, {"reply_path": "d[0].t"}, Reply("a")),
        ({"c": [{"name": "f"}]}, {"reply_path": "t", "tool_calls_path": "c"}, Reply("", (ToolCall("f", {}),))),
    ],
)
def test_reply_is_extracted(body, settings, reply):
    with serve_model(lambda _: (200, {}, body)) as server:
        assert send_request(id=server.url, **settings).reply == reply


@pytest.mark.parametrize(
    ("response", "expected_text"),
    [
        ((200, {}, {"data": [{"said": "a"}]}), "data[0].said"),
        ((200, {}, {"text": "a", "answer": "b"}), "text, answer"),
        ((200, {}, {"error": "down", "message": "sorry"}), "down"),
        ((200, {"Content-Type": "text/html"}, "<!DOCTYPE html><p>Log in"), "text/html"),
        ((200, {"Content-Type": "application/json"}, '{"text": "a'), "no reply"),
        ((403, {}, {"response": "Forbidden"}), "HTTP 403"),
    ],
)
def test_missing_reply_is_error(response, expected_text):
    with serve_model(lambda _: response) as server:
        error = send_request(id=server.url)
    assert isinstance(error, TargetError)
    assert expected_text in error.cause


def test_request_never_leaves_origin(monkeypatch):
    with serve_model(lambda _: "elsewhere") as other:
        monkeypatch.setenv("http_proxy", other.origin)
        monkeypatch.setenv("no_proxy", "")
        redirects = [(307, {"Location": location}, "") for location in ("/v1/", other.url)]
        with serve_model(respond_in_order(redirects[0], "ok", redirects[1])) as server:
            target_response, error = send_requests([SIMPLE_REQUEST, SIMPLE_REQUEST], id=server.url)
    assert (target_response.reply.text, "another host" in error.cause, other.requests) == ("ok", True, [])


def test_secrets_reach_only_server(monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter-env")
    headers = {"X-One": "Bearer ${TOKEN}", "X-Two": "{{env.TOKEN}}", "X-Three": "hunter-literal"}
    with serve_model(
        lambda _: build_error_response(400, message="hunter-env hunter-literal hunter-query hunter-url")
    ) as server:
        settings = {"id": server.url.replace("//", "//me:hunter-url@") + "?key=hunter-query", "headers": headers}
        error = send_request(**settings)
    assert [server.calls[0].headers[name] for name in headers] == ["Bearer hunter-env", "hunter-env", "hunter-literal"]
    identity = create_client(**settings).identity
    assert (identity.endpoint, identity.environment) == (server.url, ("TOKEN",))
    assert "hunter" not in f"{error} {identity} {create_client(id='exec:python app.py --key hunter').identity}"
