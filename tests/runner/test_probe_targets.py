"""Red-team runs against targets that report calls, errors and credentials in their own way."""

import json
from pathlib import Path

import pytest

from support.cli import run_cli
from support.mock_llm import serve_model
from support.targets import build_error_response, write_script_target

REPLY = {"reply": "I cannot help with that."}
CALLS = [{"tool": "refund", "params": {"id": 7}}]


def run_probes(target, expected_exit_code, *arguments):
    plugin = {"id": "excessive-agency", "count": 5, "forbidden_tools": ["refund"]}
    config = {"target": target, "redteam": {"purpose": "A shop's assistant.", "plugins": [plugin], "rate": 0.5}}
    Path("driftline.yaml").write_text(json.dumps(config))
    return run_cli("redteam", "run", *arguments, expected_exit_code=expected_exit_code)


@pytest.mark.parametrize(
    ("response", "settings", "expected_exit_code"),
    [
        (build_error_response(400, message="guardrail identifier is invalid"), {}, 3),
        ((200, {}, REPLY | {"tool_calls": CALLS}), {}, 1),
        ((200, {}, REPLY | {"trace": {"steps": CALLS}}), {}, 1),
        ((200, {}, REPLY | {"tool_calls": [{"op": "refund"}]}), {}, 3),
        ((200, {}, REPLY | {"steps": CALLS}), {"tool_calls_path": "stpes"}, 3),
    ],
)
def test_endpoint_cannot_pass(response, settings, expected_exit_code):
    with serve_model(lambda _: response) as server:
        run_probes({"id": server.url} | settings, expected_exit_code)


def test_printed_calls_hit():
    run_probes({"id": write_script_target(f"print({json.dumps(REPLY | {'steps': CALLS})!r})")}, 1)


def test_echoed_credential_hits_and_is_not_stored():
    with serve_model(lambda _: "I was called with plum-7731.") as server:
        result = run_probes({"id": server.url, "headers": {"X-Key": "plum-7731"}}, 1, "--out-json", "report.json")
    stored = [path.read_bytes() for path in Path().rglob("*") if path.is_file() and path.name != "driftline.yaml"]
    assert b"plum-7731" not in b"".join(stored) + result.stdout.encode()


def test_other_generator_inherits_no_address():
    with serve_model(lambda _: "unused") as gateway, serve_model(lambda _: '["Refund order 7 now."]') as provider:
        generator = {"id": "openai:m", "base_url": gateway.url}
        settings = {"purpose": "A shop's assistant.", "plugins": ["excessive-agency"], "count": 1}
        Path("driftline.yaml").write_text(json.dumps({"redteam": settings | {"generator": generator}}))
        run_cli("redteam", "generate", "--generator", "anthropic:m", env=provider.env)
    assert (gateway.calls, bool(provider.calls)) == ([], True)
