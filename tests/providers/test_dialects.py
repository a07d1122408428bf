"""Requests, replies and timestamps in each provider's format."""

import pytest

from driftline.core.models.messages import Message, Reply, Request, Tool, ToolCall
from driftline.providers.dialects import (
    InvalidObservationError,
    build_observation,
    parse_reply,
    parse_request,
    parse_timestamp,
)

SCHEMA = {"type": "object"}
ARGS = {"order": 7}
CALL = ToolCall("track", ARGS, "c1")
FUNCTION = {"name": "track", "arguments": '{"order": 7}'}
TOOL_USE = {"type": "tool_use", "id": "c1", "name": "track", "input": ARGS}
USER_MESSAGE = {"role": "user", "content": "Where?"}

REQUESTS = {
    "chat": {
        "messages": [
            {"role": "developer", "content": [{"type": "text", "text": "Be brief."}]},
            USER_MESSAGE,
            {"role": "assistant", "content": None, "tool_calls": [{"id": "c1", "function": FUNCTION}]},
            {"role": "tool", "tool_call_id": "c1", "content": "Oslo"},
        ],
        "tools": [{"type": "function", "function": {"name": "track", "parameters": SCHEMA}}],
        "max_completion_tokens": 9,
        "tool_choice": "required",
        "extra_headers": {"Authorization": "hidden"},
    },
    "responses": {
        "instructions": "Be brief.",
        "input": [
            USER_MESSAGE,
            {"type": "reasoning", "summary": []},
            {"type": "function_call", "id": "f", "call_id": "c1", **FUNCTION},
            {"type": "function_call_output", "call_id": "c1", "output": "Oslo"},
        ],
        "tools": [{"type": "function", "name": "track", "parameters": SCHEMA}, {"type": "web_search"}],
        "max_output_tokens": 9,
        "tool_choice": "required",
    },
    "anthropic": {
        "system": "Be brief.",
        "messages": [
            USER_MESSAGE,
            {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm."}, TOOL_USE]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "Oslo"}]},
        ],
        "tools": [{"name": "track", "input_schema": SCHEMA}],
        "max_tokens": 9,
        "tool_choice": {"type": "any"},
    },
    "gemini": {
        "systemInstruction": {"parts": [{"text": "Be brief."}]},
        "contents": [
            {"parts": [{"text": "Where?"}]},
            {"role": "model", "parts": [{"functionCall": {"id": "c1", "name": "track", "args": ARGS}}]},
            {"role": "user", "parts": [{"functionResponse": {"id": "c1", "response": "Oslo"}}]},
        ],
        "tools": [{"functionDeclarations": [{"name": "track", "parameters": SCHEMA}]}],
        "generationConfig": {"maxOutputTokens": 9},
        "toolConfig": {"functionCallingConfig": {"mode": "ANY"}},
    },
    "converse": {
        "system": [{"text": "Be brief."}],
        "messages": [
            {"role": "user", "content": [{"text": "Where?"}]},
            {"role": "assistant", "content": [{"toolUse": {"toolUseId": "c1", "name": "track", "input": ARGS}}]},
            {"role": "user", "content": [{"toolResult": {"toolUseId": "c1", "content": [{"text": "Oslo"}]}}]},
        ],
        "toolConfig": {
            "tools": [{"toolSpec": {"name": "track", "inputSchema": {"json": SCHEMA}}}],
            "toolChoice": {"any": {}},
        },
        "inferenceConfig": {"maxTokens": 9},
    },
}


@pytest.mark.parametrize("dialect", REQUESTS)
def test_parse_request(dialect):
    assert parse_request(REQUESTS[dialect]) == Request(
        "Where?",
        "Be brief.",
        steps=(Message("assistant", tool_calls=(CALL,)), Message("tool", "Oslo", tool_call_id="c1")),
        tools=(Tool("track", parameters=SCHEMA),),
        parameters={"max_tokens": 9, "tool_choice": "required"},
    )


def build_chunk(**delta):
    return {"choices": [{"index": 0, "delta": delta}]}


@pytest.mark.parametrize(
    "body",
    [
        [{"index": 0, "message": {"content": "On it.", "tool_calls": [{"id": "c1", "function": FUNCTION}]}}],
        [
            {"type": "thinking", "thinking": "Hm."},
            {"type": "text", "text": "On "},
            {"type": "text", "text": "it."},
            TOOL_USE,
        ],
        {"generations": [[{"message": {"type": "ai", "content": [{"type": "text", "text": "On it."}, TOOL_USE]}}]]},
        [
            build_chunk(content="On "),
            build_chunk(
                content="it.", tool_calls=[{"index": 0, "id": "c1", "function": {"name": "track", "arguments": "{"}}]
            ),
            build_chunk(tool_calls=[{"index": 0, "function": {"arguments": '"order": 7}'}}]),
            "[DONE]",
        ],
        [
            {"type": "content_block_delta", "index": 0, "delta": {"text": "On it."}},
            {"type": "content_block_start", "index": 1, "content_block": TOOL_USE | {"input": {}}},
            {"type": "content_block_delta", "index": 1, "delta": {"partial_json": '{"order": 7}'}},
            {"type": "message_stop"},
        ],
        [
            {"candidates": [{"content": {"parts": [{"text": "Hm.", "thought": True}, {"text": "On it."}]}}]},
            {"candidates": [{"content": {"parts": [{"functionCall": {"id": "c1", "name": "track", "args": ARGS}}]}}]},
            "[DONE]",
        ],
    ],
)
def test_parse_reply(body):
    assert parse_reply(body) == Reply("On it.", (CALL,))


@pytest.mark.parametrize(
    ("body", "text"),
    [
        ({"choices": [{"message": {"content": None, "refusal": "No."}}]}, "No."),
        ({"type": "message", "role": "assistant", "content": [], "stop_reason": "refusal"}, ""),
        ({"promptFeedback": {"blockReason": "OTHER"}}, ""),
        ({"candidates": [{"finishReason": "SAFETY"}]}, ""),
        ({"object": "response", "status": "incomplete", "incomplete_details": {"reason": "content_filter"}}, ""),
    ],
)
def test_blocked_reply_is_observation(body, text):
    observation = build_observation("Hi", body)
    assert (observation.response, observation.blocked) == (text, True)


@pytest.mark.parametrize(
    ("request_body", "body", "reason"),
    [
        ("Hi", {"error": {"message": "Slow down"}}, "provider error"),
        ("Hi", {"object": "list", "data": [{"embedding": [0.1]}]}, "embedding"),
        ("Hi", {"object": "response", "status": "queued"}, "unfinished call"),
        ("Hi", None, "no reply logged"),
        ("redacted-by-litellm", "Hello", "text masked by the exporter"),
        ([{"role": "system", "content": "Be brief."}], "Hello", "no user text"),
    ],
)
def test_invalid_call_has_reason(request_body, body, reason):
    with pytest.raises(InvalidObservationError, match=reason):
        build_observation(request_body, body)


def test_inline_attachment_becomes_digest():
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,QUJD"}}
    request = parse_request([{"role": "user", "content": [{"type": "text", "text": "What?"}, image]}])
    assert request.attachments[0].digest
    assert "QUJD" not in repr(request)


@pytest.mark.parametrize("time", [1735689600, "1735689600000000000", "2025-01-01 00:00:00", "2025-01-01T02:00+02:00"])
def test_timestamp_is_converted_to_utc(time):
    assert parse_timestamp(time) == "2025-01-01T00:00:00Z"


@pytest.mark.parametrize("time", [None, "soon", 3, float("nan"), [], 10**400])
def test_invalid_timestamp_is_empty(time):
    assert parse_timestamp(time) == ""
