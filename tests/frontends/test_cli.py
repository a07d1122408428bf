"""The command line, run as a subprocess."""

import json
import unicodedata
from pathlib import Path

import pytest

from support.cli import ROOT, run_cli, write_rows

CALIBRATION = [ROOT / "docs/calibration" / name for name in ("baseline.jsonl", "candidate.jsonl")]


def test_calibration_output_matches_docs():
    output = run_cli("check", *CALIBRATION, "--all", "--out-json", "report.json", expected_exit_code=1).stdout
    expected_text = (
        (ROOT / "docs/gate.md").read_text(encoding="utf-8").split("candidate.jsonl --all\n")[1].split("```")[0]
    )
    assert expected_text in output
    assert "https://shop.example/returns" in output
    assert "behavior-signature-v1" in output
    report = json.loads(Path("report.json").read_bytes())
    cases = sorted(report["cases"], key=lambda case: case["source_line"])
    assert [case["status"] for case in cases] == ["regression", "regression", "changed", "neutral"]
    assert (report["gate"], report["shifts"], cases[0]["findings"][0]["signal"]) == ("fail", [], "url")


def test_passing_run_prints_caveat():
    assert "does not prove" in " ".join(
        run_cli("check", CALIBRATION[0], CALIBRATION[0], expected_exit_code=0).stdout.split()
    )


@pytest.mark.parametrize(
    ("options", "exit_code"),
    [([], 0), (["--profile", "strict"], 1), (["--fail-on", "regression,suspect"], 1), (["--fail-on", "suspekt"], 2)],
)
def test_gate_options_select_blockers(options, exit_code):
    base = write_rows("base.jsonl", [{"prompt": "Why?", "response": "Because it is so."}])
    new = write_rows("new.jsonl", [{"prompt": "Why?", "response": "I can't help with that."}])
    run_cli("check", base, new, *options, expected_exit_code=exit_code)


def test_option_overrides_config():
    Path("driftline.yaml").write_text("gate: {fail_on: [none]}")
    run_cli("check", *CALIBRATION, expected_exit_code=0)
    run_cli("check", *CALIBRATION, "--profile", "review", expected_exit_code=1)


def test_suite_workflow():
    run_cli("suite", CALIBRATION[0], "--out", "suite.json", expected_exit_code=0)
    case_id = json.loads(run_cli("cases", "suite.json", "--json", expected_exit_code=0).stdout)["cases"][3]["id"]
    run_cli("diff", "suite.json", CALIBRATION[0], expected_exit_code=0)
    run_cli("suite", "add", "suite.json", "--prompt", "Not logged", "--include", "x", expected_exit_code=0)
    assert "missing" in run_cli("diff", "suite.json", CALIBRATION[0], expected_exit_code=3).stdout
    run_cli(
        "require", "suite.json", case_id[:8], "--exclude", "patience", "--note", "house style", expected_exit_code=0
    )
    assert "house style" in run_cli("diff", "suite.json", CALIBRATION[0], expected_exit_code=1).stdout


def test_malformed_row_makes_case_missing():
    lines = CALIBRATION[0].read_text().splitlines()
    Path("new.jsonl").write_text("\n".join([lines[0], lines[1][:20], *lines[2:]]) + "\n")
    process = run_cli("check", CALIBRATION[0], "new.jsonl", expected_exit_code=3)
    assert "new.jsonl:2" in process.stdout + process.stderr


@pytest.mark.parametrize(
    "arguments",
    [
        ["check", "absent.jsonl", "log.jsonl"],
        ["check", "log.jsonl", "empty.jsonl"],
        ["diff", "log.jsonl", "log.jsonl"],
        ["check", "log.jsonl", "log.jsonl", "--out-json", "log.jsonl"],
        ["suite", "log.jsonl", "--out", "log.jsonl"],
    ],
)
def test_invalid_input_preserves_files(arguments):
    content = write_rows("log.jsonl", [{"prompt": "Hi", "response": "Hello."}]).read_bytes()
    Path("empty.jsonl").touch()
    assert ".jsonl" in run_cli(*arguments, expected_exit_code=2).stderr
    assert Path("log.jsonl").read_bytes() == content


def test_control_characters_are_escaped():
    control_text = "\x1b[2J\x1b]0;title\x07\x9b31m\x08\u202e"
    prompt = f"Go {control_text}"
    base = write_rows(
        "base.jsonl", [{"prompt": prompt, "response": json.dumps({control_text: 1, "a": 2}), "system": control_text}]
    )
    new = write_rows("new.jsonl", [{"prompt": prompt, "response": f"I can't help with that. {control_text}"}])
    output = run_cli("suite", base, "--out", "suite.json", expected_exit_code=0).stdout
    case = json.loads(Path("suite.json").read_bytes())["cases"][0]["id"]
    for command in (["cluster", base], ["cases", "suite.json"], ["cases", "suite.json", case]):
        output += run_cli(*command, expected_exit_code=0).stdout
    output += run_cli("diff", "suite.json", new, "--all", expected_exit_code=0).stdout
    assert "Go" in output
    assert {character for character in output if unicodedata.category(character) in ("Cc", "Cf")} == {"\n"}


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["cases", "suite.json", "--processes", "2"], "No such option"),
        (["redact", "log.jsonl", "--check", "--no-redact"], "No such option"),
        (["cluster", "log.jsonl", "--processes", "2", "--scheduler", "x"], "not both"),
        (["eval", "suite.json", "--timeout", "nan"], "not a number"),
        (["audit", "--rate", "5"], "or 5%"),
        (["runs", "lst"], "No such command"),
        (["chek"], "'check'"),
        (["redteam", "generat"], "'generate'"),
        (["redact", "a.log", "b.log", "--out", "c.log"], "got 2"),
        (["explain", ".", "."], "is a directory"),
    ],
)
def test_usage_error(arguments, expected_message):
    assert expected_message in run_cli(*arguments, expected_exit_code=2).stderr


@pytest.mark.parametrize(
    ("arguments", "unused_module"),
    [
        (["redteam", "plan", "--help"], "driftline.redteam.generation.model_generator"),
        (["cases", "--help"], "driftline.checks.gate"),
        (["--help"], "msgspec"),
    ],
)
def test_help_skips_unused_modules(arguments, unused_module):
    imported_modules = run_cli(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"}, expected_exit_code=0).stderr.split()
    assert "click" in imported_modules
    assert unused_module not in imported_modules
