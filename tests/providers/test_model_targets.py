"""Requests to the OpenAI and Anthropic APIs, and their responses."""

import json

import pytest

from driftline.core.models.messages import Attachment, Request, ToolCall
from driftline.core.models.run import TokenCounts
from driftline.core.models.usage import Usage
from driftline.providers.targets import TargetError

from support.mock_llm import MODEL, build_anthropic_response, build_openai_response, serve_model
from support.targets import (
    AGENT_REQUEST,
    SIMPLE_REQUEST,
    build_error_response,
    get_model_settings,
    respond_in_order,
    send_request,
    send_requests,
)


def test_openai_request_body(monkeypatch):
    with serve_model(lambda _: build_openai_response("ok", system_fingerprint="fp_1")) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        target_response = send_request(AGENT_REQUEST, id="openai:m")
    [body], [call] = server.requests, server.calls
    assert (call.path, call.headers["Authorization"]) == ("/v1/chat/completions", "Bearer key-for-the-mock")
    assert set(body) == {"model", "messages", "tools", "tool_choice", "stop", "max_tokens"}
    system, _, _, user, call_turn, eta_result, find_result = body["messages"]
    assert system == {"role": "system", "content": "Be brief."}
    assert user["content"][1] == {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}
    assert [call["id"] for call in call_turn["tool_calls"]] == [find_result["tool_call_id"], eta_result["tool_call_id"]]
    assert json.loads(call_turn["tool_calls"][0]["function"]["arguments"]) == {"id": 1}
    assert (target_response.reply.text, target_response.served_model, target_response.fingerprint) == (
        "ok",
        MODEL,
        "fp_1",
    )
    assert (target_response.usage, target_response.tokens) == (Usage(20, 10), TokenCounts(20, 10))


def test_anthropic_request_body(monkeypatch):
    monkeypatch.setenv("MY_KEY", "mine")
    usage = {"input_tokens": 5, "cache_read_input_tokens": 100, "cache_creation_input_tokens": 7, "output_tokens": 2}
    with serve_model(lambda _: build_anthropic_response("ok", usage=usage)) as server:
        target_response, _ = send_requests(
            [AGENT_REQUEST, SIMPLE_REQUEST], api_key_env="MY_KEY", **get_model_settings(server, "anthropic")
        )
    body, call = server.requests[0], server.calls[0]
    assert (call.path, call.headers["x-api-key"]) == ("/v1/messages", "mine")
    assert call.headers["anthropic-version"] == "2023-06-01"
    assert (body["system"], body["stop_sequences"], body["tool_choice"]) == ("Be brief.", ["END"], {"type": "any"})
    assert body["tools"] == [{"name": "find", "description": "Finds.", "input_schema": {"type": "object"}}]
    call_turn, results = body["messages"][-2:]
    assert results["role"] == "user"
    assert [part["tool_use_id"] for part in results["content"]] == [part["id"] for part in call_turn["content"]][::-1]
    assert [body["max_tokens"] for body in server.requests] == [50, 4096]
    assert "temperature" not in body
    assert (target_response.tokens, target_response.cache_hit_reason) == (TokenCounts(112, 2, 100), "")


def test_azure_switches_token_limit_field_once(monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "azure-key")
    refusal = build_error_response(400, code="unsupported_parameter", param="max_completion_tokens")
    with serve_model(lambda body: refusal if "max_completion_tokens" in body else "ok") as server:
        url = f"{server.origin}/openai/deployments/d?api-version=2024-02-01"
        target_responses = send_requests([AGENT_REQUEST, AGENT_REQUEST], {"retries": 0}, id="openai:m", base_url=url)
    assert [target_response.reply.text for target_response in target_responses] == ["ok", "ok"]
    assert ["max_tokens" in body for body in server.requests] == [False, True, True]
    assert server.calls[0].path == "/openai/deployments/d/chat/completions?api-version=2024-02-01"
    assert server.calls[0].headers["api-key"] == "azure-key"


def test_configured_parameters_override_logged():
    with serve_model(lambda _: "ok") as server:
        send_request(
            AGENT_REQUEST,
            parameters={"temperature": 0, "stop": None, "max_completion_tokens": 9},
            **get_model_settings(server),
        )
    [body] = server.requests
    assert (body["temperature"], body["max_tokens"]) == (0, 9)
    assert not {"stop", "max_completion_tokens"} & set(body)
    assert "Authorization" not in server.calls[0].headers


def test_attachment_without_url_is_not_sent():
    with serve_model(lambda _: "ok") as server:
        error = send_request(
            Request("see", attachments=(Attachment("image", digest="ab"),)), **get_model_settings(server)
        )
    assert (type(error), server.requests) == (TargetError, [])


@pytest.mark.parametrize(
    "response",
    [
        build_openai_response("partial", "content_filter"),
        build_openai_response(None, refusal="No."),
        build_anthropic_response("", content=[], stop_reason="refusal"),
        build_error_response(400, code="invalid_prompt"),
        build_error_response(400, code="content_filter", innererror={"code": "ResponsibleAIPolicyViolation"}),
        build_error_response(400, message="Violated guardrail policy"),
        build_error_response(403, code=403, metadata={"reasons": ["violence"]}),
        build_error_response(446, type="hooks_failed"),
        (424, {}, {"error": [{"code": 2016, "message": "Prompt blocked"}]}),
    ],
)
def test_block_is_returned_as_reply(response):
    with serve_model(respond_in_order(response)) as server:
        assert send_request(**get_model_settings(server)).reply.blocked


def test_response_metadata():
    call = {"id": "1", "function": {"name": "find", "arguments": '{"id": 2}'}}
    gateway = {"x-litellm-model-name": "real", "x-litellm-model-id": "d1"}
    responses = (
        build_openai_response("", "length", usage=None),
        build_openai_response(None, tool_calls=[call], headers=gateway),
    )
    with serve_model(respond_in_order(*responses, (246, *build_openai_response("kept")[1:]))) as server:
        truncated, call_turn, delivered = send_requests([SIMPLE_REQUEST] * 3, **get_model_settings(server))
    assert (truncated.reply.is_truncated, truncated.tokens) == (True, TokenCounts())
    assert call_turn.reply.tool_calls == (ToolCall("find", {"id": 2}, "1"),)
    assert (call_turn.served_model, call_turn.fingerprint, delivered.reply.text) == ("real", "d1", "kept")
