"""An id from the command line or the library, applied to configured settings."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import driftline
from driftline.api.endpoints import replace_endpoint
from driftline.core.config.settings import Config, JudgeSettings, TargetSettings
from driftline.core.errors import InputError

from support.cli import run_cli, write_rows
from support.mock_llm import serve_model

BEARER = {"Authorization": "Bearer staging-token-1"}
PYTEST = [sys.executable, "-m", "pytest", "--driftline", "suite.json"]


@pytest.fixture
def provider(monkeypatch):
    """A suite of one case, and a server at every provider's default address."""
    driftline_log = write_rows("log.jsonl", [{"prompt": "Where is my order?", "response": "It has shipped."}])
    run_cli("suite", driftline_log, "-o", "suite.json", expected_exit_code=0)
    with serve_model(lambda _: "It has shipped.") as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


def write_config(**sections):
    Path("driftline.yaml").write_text(json.dumps(sections))


@pytest.mark.parametrize("interface", ["cli", "library", "pytest"])
def test_other_provider_inherits_nothing(provider, interface):
    with serve_model(lambda _: "It has shipped.") as gateway:
        write_config(target={"id": "openai:m", "base_url": gateway.url, "headers": BEARER, "parameters": {"seed": 1}})
        if interface == "cli":
            run_cli("eval", "suite.json", "--target", "anthropic:m", expected_exit_code=0)
        elif interface == "library":
            driftline.evaluate("suite.json", "anthropic:m")
        else:
            subprocess.run([*PYTEST, "--driftline-target", "anthropic:m"], check=True, capture_output=True)
    assert gateway.calls == []
    assert "Authorization" not in provider.calls[0].headers
    assert "seed" not in provider.requests[0]


def test_other_judge_inherits_no_address(provider):
    write_rows("new.jsonl", [{"prompt": "Where is my order?", "response": "I can't help with that."}])
    with serve_model(lambda _: "unused") as gateway:
        write_config(judge={"id": "openai:m", "base_url": gateway.url, "rubric": "Be on topic."})
        run_cli("diff", "suite.json", "new.jsonl", "--judge", "anthropic:m")
    assert gateway.calls == []
    assert "Be on topic." in json.dumps(provider.requests)


@pytest.mark.parametrize("configured_id", ["", "openai:old"])
def test_same_provider_keeps_base_url(provider, configured_id):
    with serve_model(lambda _: "It has shipped.") as gateway:
        config = Config(target=TargetSettings(configured_id, base_url=gateway.url))
        driftline.evaluate("suite.json", "openai:new", config=config)
    assert ([body["model"] for body in gateway.requests], provider.calls) == (["new"], [])


@pytest.mark.parametrize(
    ("settings", "endpoint_id"),
    [
        ({"id": "http://127.0.0.1:1/chat"}, "openai:m"),
        ({"id": "http://127.0.0.1:1/chat"}, "http://127.0.0.1:2/chat"),
        ({"id": "https://127.0.0.1:1/chat"}, "http://127.0.0.1:1/chat"),
        ({"id": "python:app:read"}, "python:app:write"),
        ({"body": {"q": "{{prompt}}"}}, "openai:m"),
        ({"base_url": "http://127.0.0.1:1/v1"}, "http://127.0.0.1:2/chat"),
    ],
)
def test_other_endpoint_resets_settings(settings, endpoint_id):
    configured = JudgeSettings(headers=BEARER, safe_to_repeat=True, deployment="blue", rubric="Be brief.", **settings)
    assert replace_endpoint(configured, endpoint_id) == JudgeSettings(endpoint_id, rubric="Be brief.")


def test_other_path_is_not_safe_to_repeat():
    configured = TargetSettings("http://127.0.0.1:1/read", headers=BEARER, safe_to_repeat=True)
    url = "http://127.0.0.1:1/write"
    assert replace_endpoint(configured, url) == TargetSettings(url, headers=BEARER)


@pytest.mark.parametrize(
    ("settings", "endpoint_id"),
    [
        ({"headers": BEARER}, "openai:m"),
        ({"base_url": "http://127.0.0.1:1/v1"}, "anthropic:m"),
        ({"id": "openai:old", "base_url": "http://127.0.0.1:1/openai/deployments/old"}, "openai:new"),
    ],
)
def test_ambiguous_settings_are_rejected(settings, endpoint_id):
    with pytest.raises(InputError):
        replace_endpoint(TargetSettings(**settings), endpoint_id)


@pytest.mark.parametrize(
    ("command", "option"),
    [
        ("eval suite.json", "--target"),
        ("eval suite.json --target openai:m", "--judge"),
        ("redteam run", "--target"),
        ("redteam generate", "--generator"),
        ("suite log.jsonl", "--prompt-field"),
    ],
)
def test_repeated_option_is_rejected(provider, command, option):
    result = run_cli(*command.split(), option, "openai:a", f"{option}=openai:b", expected_exit_code=2)
    assert f"{option} takes one value" in result.stderr
    assert provider.calls == []


def test_repeated_pytest_option_is_rejected(provider):
    arguments = ["--driftline-target", "openai:a", "--driftline-target", "openai:b"]
    result = subprocess.run([*PYTEST, *arguments], capture_output=True)
    assert (result.returncode, provider.calls) == (pytest.ExitCode.USAGE_ERROR, [])
