"""Behaviour that every target type shares."""

import asyncio
import pickle

import pytest

from driftline.core.config.settings import TargetSettings
from driftline.core.errors import InputError
from driftline.providers.targets import TargetError, create_target

from support.mock_llm import serve_model
from support.targets import (
    AGENT_REQUEST,
    SIMPLE_REQUEST,
    build_error_response,
    create_client,
    get_model_settings,
    send_request,
    send_requests,
)


def test_key_covers_reply_settings(monkeypatch):
    changes = [{}, {"parameters": {"temperature": 1}}, {"deployment": "b"}, {"tags": {"a": "b"}}]
    changes += [{"headers": {"X": "1"}}, {"headers": {"X": "2"}}]
    keys = [create_client(id="openai:m", **change).key for change in changes]
    monkeypatch.setenv("OPENAI_API_KEY", "other")
    assert create_client(id="openai:m").key == keys[0]
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1/v1")
    keys += [
        create_client(id="openai:m").key,
        create_client(lambda prompt: "a").key,
        create_client(lambda prompt: "b").key,
    ]
    assert len(set(keys)) == len(keys)


@pytest.mark.parametrize(
    "settings",
    [
        *({"id": item} for item in ("", "gpt", "openai:", "http://", "http://a:b/", "exec:'a", "exec:a | b")),
        *({"id": item} for item in ("python:app", "exec:a {{prompt}}", "http://{{prompt}}/")),
        {"id": "openai:m", "base_url": "localhost:1"},
        {"id": "openai:m", "api_key_env": "sk-pasted"},
        *({"id": "http://127.0.0.1", "body": body} for body in ({"q": "{{query}}"}, {"q": 1}, '{"q": {{prompt}}')),
        {"id": "http://127.0.0.1", "headers": {"X": "{{prompt}}"}},
    ],
)
def test_invalid_settings_are_rejected(settings):
    with pytest.raises(InputError):
        create_client(**settings)


@pytest.mark.parametrize("target", ["openai:m", "anthropic:m", "exec:./absent", "python:absent:f", "python:json:f"])
def test_open_reports_missing_dependency(target):
    assert create_client(id=target).identity.provider
    with pytest.raises(InputError):
        send_requests([], id=target)


@pytest.mark.parametrize(
    ("settings", "next_step"),
    [
        ({"id": "exec:cat"}, "input: json"),
        ({"function": lambda text: text}, "messages"),
        ({"body": "{{prompt}}"}, "{{messages}}"),
    ],
)
def test_prompt_only_target_rejects_conversation(settings, next_step):
    with serve_model(lambda _: "ok") as server:
        settings = {"id": server.url} | settings
        assert next_step in send_request(AGENT_REQUEST, **settings).next_step
    assert not create_client(**settings).supports_system_prompt
    assert server.requests == []


def test_target_and_error_are_picklable():
    async def send(target):
        await target.open()
        with pytest.raises(TargetError) as raised:
            await target.send_request(SIMPLE_REQUEST)
        await target.close()
        return raised.value

    with serve_model(lambda _: build_error_response(429, {"retry-after": "2"})) as server:
        error = asyncio.run(
            send(pickle.loads(pickle.dumps(create_target(TargetSettings(**get_model_settings(server))))))
        )
    assert pickle.loads(pickle.dumps(error)).retry_after_seconds == 2
