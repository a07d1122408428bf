"""The content, export and pruning of run records."""

import json
import random
import string
from pathlib import Path

import jsonschema
import pytest

import driftline
from driftline.core.models.run import TargetIdentity

from support.cli import ROOT, run_cli, write_rows
from support.mock_llm import build_openai_response, serve_model
from support.regression_runs import create_suite, respond_with_baseline, run_eval_command


def create_hose_suite():
    rows = [{"prompt": f"Describe item {index}.", "response": "It is a good garden hose."} for index in range(2)]
    driftline.build_suite(write_rows("old.jsonl", rows), "suite.json", all_cases=True)


def test_record_matches_schema():
    create_suite(3, system="Be kind.")
    Path("new.txt").write_text("Be brief. {{ 7*7 }}")
    with serve_model(
        lambda request: build_openai_response(respond_with_baseline(request), model="m-2027", system_fingerprint="fp1")
    ) as server:
        server.env["OPENAI_API_KEY"] = "not-for-the-record"
        run_eval_command(
            server, "--system", "new.txt", "--deployment", "v7", "--out-record", "run.json", expected_exit_code=0
        )
    assert {request["messages"][0]["content"] for request in server.requests} == {"Be brief. {{ 7*7 }}"}
    record = json.loads(Path("run.json").read_text())
    schema = json.loads((ROOT / "docs/run-record.schema.json").read_text())
    assert schema == json.loads(run_cli("runs", "schema").stdout)
    jsonschema.validate(record, schema)
    assert record["counts"] == {"planned": 3, "passed": 3, "failed": 0, "ungraded": 0, "replayed": 0}
    target = record["target"]
    assert (target["requested_model"], target["served_models"], target["deployment"]) == ("m", ["m-2027"], "v7")
    assert (target["fingerprints"], record["runtime"]["requests"], record["runtime"]["cache"]) == (["fp1"], 3, "off")
    assert "OPENAI_API_KEY" in target["environment"]
    assert not any(b"not-for-the-record" in path.read_bytes() for path in Path().rglob("*") if path.is_file())
    assert record == json.loads(run_cli("runs", "export", record["id"][-6:]).stdout)
    assert "m-2027" in run_cli("runs", "show").stdout
    assert "no run" in run_cli("runs", "show", "nonesuch", expected_exit_code=2).stderr


def test_diff_runs_are_stored_and_pruned():
    create_suite(2, model="m1")
    run_ids = [driftline.diff("suite.json", "log.jsonl").run.id for _ in range(3)]
    record = driftline.list_runs()[0].header
    assert (record.id, record.target.served_models, record.runtime.live) == (run_ids[2], ("m1",), None)
    run_cli("runs", "prune", "--keep", 1, expected_exit_code=0)
    assert [run.header.id for run in driftline.list_runs()] == run_ids[2:]
    assert run_ids[2] in run_cli("runs").stdout


def test_path_key_is_not_stored():
    create_hose_suite()
    key = "Zk3vQ9xT7mW2pL8rB4nH"
    with serve_model(lambda _: "It is a good garden hose.") as server:
        run_cli("eval", "suite.json", "--target", f"{server.url}/{key}/chat", "--out-record", "record.json")
    assert not any(key.encode() in path.read_bytes() for path in Path().rglob("*") if path.is_file())


def test_random_path_keys_are_redacted():
    rng = random.Random(0)
    for alphabet in (string.ascii_letters + string.digits + "-_", "0123456789abcdef"):
        for _ in range(200):
            key = "".join(rng.choices(alphabet, k=rng.randint(24, 48)))
            identity = TargetIdentity(endpoint=f"https://example.test/v1/{key}/chat")
            assert key not in identity.endpoint
            assert TargetIdentity(endpoint=identity.endpoint) == identity


@pytest.mark.parametrize("path", ["deployments/gpt-4o-mini-2024-07-18", "auth/login", "key/${KEY}", "createChatReply"])
def test_path_names_are_kept(path):
    assert TargetIdentity(endpoint=f"https://example.test/{path}").endpoint.endswith(path)


@pytest.mark.parametrize("arguments", [("missing.jsonl",), ("old.jsonl", "--no-such-option")])
def test_failed_run_moves_record_aside(arguments):
    create_hose_suite()
    for _ in range(2):
        run_cli("diff", "suite.json", "old.jsonl", "--out-record", "record.json")
    content = Path("record.json").read_bytes()
    run_cli("diff", "suite.json", *arguments, "--out-record", "record.json", expected_exit_code=2)
    assert {path.name: path.read_bytes() for path in Path().glob("record*")} == {"record.json.previous": content}
