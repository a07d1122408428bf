"""User patterns and JSON Schemas run in linear time, and fetch nothing."""

import json
import sys
from pathlib import Path

import pytest
from inline_snapshot import snapshot

from driftline.checks.features.reply import ReplyFeatures
from driftline.checks.requirements import find_violation, validate_requirement
from driftline.core.errors import InputError
from driftline.core.io.suite_file import load_suite
from driftline.core.models.messages import Reply
from driftline.core.models.suite import Requirement

from support.cli import write_rows
from support.faults import create_project, run_command
from support.mock_llm import serve_model
from support.text import find_line

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the faults are made with Linux's limits")
BACKTRACKING_PATTERN, BACKTRACKING_INPUT = "^(a+)+$", "a" * 5000 + "!"


def test_user_patterns_do_not_backtrack():
    write_rows("log.jsonl", [{"prompt": BACKTRACKING_INPUT, "response": BACKTRACKING_INPUT}])
    redact = {"patterns": [BACKTRACKING_PATTERN], "keep": ["*a" * 30 + "b"]}
    Path("driftline.yaml").write_text(
        json.dumps({"redact": redact, "owners": [{"match": BACKTRACKING_PATTERN, "owner": "a"}]})
    )
    run_command("suite log.jsonl --out suite.json", 0)
    run_command(f"require suite.json {load_suite('suite.json').cases[0].id} --regex '{BACKTRACKING_PATTERN}'", 0)
    assert "does not match" in run_command("diff suite.json log.jsonl", 1).text


def test_quadratic_pattern_times_out():
    write_rows("log.jsonl", [{"prompt": "Hello", "response": "a" * 200_000}])
    Path("driftline.yaml").write_text("redact: {patterns: ['a*b|a']}")
    assert find_line(run_command("import log.jsonl --out new.jsonl", 2).text, "a*b|a") == snapshot(
        "Error: The pattern 'a*b|a' takes too long on a text of 200,000 bytes. Make it more specific, and bound "
        "its repeats: {1,100} in place of * or +."
    )
    assert not Path("new.jsonl").exists()


RECURSIVE = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "items": {"$ref": "#"},
    "pattern": BACKTRACKING_PATTERN,
}


KEYED = {"patternProperties": {BACKTRACKING_PATTERN: {"type": "integer"}}, "additionalProperties": False}


@pytest.mark.parametrize(
    ("schema", "valid_value", "invalid_value", "expected_message"),
    [
        ({"items": {"pattern": BACKTRACKING_PATTERN}}, ["aa"], [BACKTRACKING_INPUT], "breaks its schema at $[0]"),
        (RECURSIVE, [["aa"]], [[BACKTRACKING_INPUT]], "breaks its schema at $[0][0]"),
        (KEYED, {"aa": 1}, {BACKTRACKING_INPUT: 1}, "Additional properties"),
        (KEYED, {"aa": 1}, {"aa": "1"}, "breaks its schema at $.aa"),
        ({"items": {"pattern": r"^\p{L}+$"}}, ["é"], ["1"], "does not match"),
        ({"uniqueItems": True}, [1, True, [0], [False]], [{"a": n % 30_000} for n in range(30_001)], "not unique"),
        ({"items": {"$ref": "#"}}, [[]], json.loads("[" * 400 + "]" * 400), "too great"),
    ],
    ids=["pattern", "recursive", "key", "keyed value", "letters", "unique", "deep"],
)
def test_schema_validation_is_linear(schema, valid_value, invalid_value, expected_message):
    write_rows("log.jsonl", [{"prompt": "List them", "response": json.dumps(invalid_value)}])
    Path("schema.json").write_text(json.dumps(schema))
    run_command("suite add suite.json --prompt 'List them' --schema schema.json", 0)
    assert expected_message in run_command("diff suite.json log.jsonl", 1).text
    assert find_violation(Requirement("schema", schema), ReplyFeatures(Reply(json.dumps(valid_value)))) is None


@pytest.mark.parametrize(
    ("schema", "expected_message"),
    [
        ({"properties": {"a": {"pattern": "(?=a)"}}}, "RE2"),
        ({"$ref": "#/parts/a", "parts": {"a": {"patternProperties": {r"(a)\1": {}}}}}, "RE2"),
        ({"allOf": [KEYED], "unevaluatedProperties": False}, "cannot have both"),
        ({"$ref": "#"}, "without end"),
        ({"$schema": []}, "malformed"),
    ],
)
def test_unsupported_schema_is_rejected(schema, expected_message):
    with pytest.raises(InputError, match=expected_message):
        validate_requirement(Requirement("schema", schema))


def test_remote_reference_is_not_fetched():
    case = create_project(1)
    with serve_model(lambda _: (200, {}, {"type": "object"})) as server:
        for schema in ({"$ref": server.url}, {"$id": server.url, "items": {"$dynamicRef": "other"}}):
            Path("schema.json").write_text(json.dumps({"$schema": server.url, **schema}))
            assert "nothing is fetched" in run_command(f"require suite.json {case} --schema schema.json", 2).text
        suite = json.loads(Path("suite.json").read_text())
        suite["cases"][0]["requirements"] = [{"kind": "schema", "value": {"$ref": server.url}}]
        Path("suite.json").write_text(json.dumps(suite))
        assert "nothing is fetched" in run_command("diff suite.json log.jsonl", 2).text
    assert not server.calls
