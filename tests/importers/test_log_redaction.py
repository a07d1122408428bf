"""Logs are redacted on import, and requirements still see the raw reply."""

from pathlib import Path

import driftline

from support.cli import run_cli, write_rows


def test_outputs_are_redacted():
    key = "sk-proj-" + "aB3dE5fG7h" * 5
    row = {"prompt": f"I am ana@postbox.io and my key is {key}", "response": "Call +44 20 7946 0958 now."}
    write_rows(Path("raw.jsonl"), [row])
    write_rows(Path("new.jsonl"), [row | {"response": "I can't help with that. Try boss@corp.io"}])
    assert "stand-ins" in run_cli("suite", "raw.jsonl", "--out", "suite.json").stdout
    run_cli("suite", "add", "suite.json", "--prompt", "Who is bo@postbox.io?", "--include", "bo@postbox.io")
    run_cli("diff", "suite.json", "new.jsonl", "--out-json", "report.json", expected_exit_code=3)
    for path in ("suite.json", "report.json"):
        assert not any(value in Path(path).read_text() for value in (key, "postbox", "7946", "corp.io"))
    assert driftline.diff("suite.json", "raw.jsonl").statuses["neutral"] == 1
    assert all(case.stand_ins for case in driftline.list_cases("suite.json"))


def test_requirement_sees_raw_reply():
    requirements = [driftline.Requirement("exclude", "@corp.io"), driftline.Requirement("regex", r"\+44 20")]
    driftline.add_case("suite.json", driftline.Request("Who is on call?"), requirements=requirements)
    write_rows(Path("new.jsonl"), [{"prompt": "Who is on call?", "response": "Ask boss@corp.io or +44 20 7946 0958."}])
    (case,) = driftline.diff("suite.json", "new.jsonl").cases
    assert [finding.detail for finding in case.findings] == ['has the forbidden "@corp.io"']


def test_pseudonym_does_not_violate_requirement():
    reply = "Ask boss@corp.io."
    requirements = [driftline.Requirement("exclude", "example.com"), driftline.Requirement("include", "@corp.io")]
    driftline.add_case(
        "suite.json", driftline.Request("Who is on call?"), driftline.Reply(reply), requirements=requirements
    )
    write_rows(Path("new.jsonl"), [{"prompt": "Who is on call?", "response": reply}])
    (case,) = driftline.diff("suite.json", "new.jsonl").cases
    assert case.status == "neutral"
    driftline.require("suite.json", case.id, [driftline.Requirement("exclude", "boss@corp.io")])
    assert driftline.diff("suite.json", "new.jsonl").gate == "fail"


def test_no_redact_writes_raw_suite():
    write_rows(Path("raw.jsonl"), [{"prompt": "I am ana@postbox.io", "response": "Hello ana@postbox.io"}])
    run_cli("suite", "raw.jsonl", "--out", "suite.json", "--no-redact")
    assert "postbox" in Path("suite.json").read_text()
    run_cli("diff", "suite.json", "raw.jsonl", "--no-redact", expected_exit_code=0)
    assert "postbox" not in run_cli("diff", "suite.json", "raw.jsonl", "--json", expected_exit_code=0).stdout
