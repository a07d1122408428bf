"""`driftline demo`, and the project that it writes."""

import json
import re
from pathlib import Path

from inline_snapshot import snapshot

import driftline

from support.cli import run_cli
from support.text import find_line


def test_demo_fits_screen_without_writing_files():
    lines = run_cli("demo", expected_exit_code=0).stdout.splitlines()
    assert len(lines) <= 50
    assert max(map(len, lines)) <= 120
    assert any("PASS" in line for line in lines)
    assert any("FAIL" in line for line in lines)
    assert next(line for line in lines if "suite changed" in line) == snapshot(
        "INSTRUMENT  Failures went from 16 of 50 to 8 of 50, but the suite changed, so that is no measure of the"
    )
    assert any("not measured" in line for line in lines)
    assert list(Path().iterdir()) == []


def test_printed_commands_run(monkeypatch):
    output = run_cli("demo", "--out", "kept", env={"COLUMNS": "80"}, expected_exit_code=0).stdout
    assert find_line(output, "cd kept") == snapshot("cd kept && driftline view suite.json")
    monkeypatch.chdir("kept")
    commands = re.findall(r"^(?:\d\. .*| )  driftline (.+)$", output, re.MULTILINE)
    for command, exit_code in zip(commands, (0, 1, 1, 0, 0, 0), strict=True):
        run_cli(*command.split(), expected_exit_code=exit_code)
    assert {summary.header.suite.name for summary in driftline.list_runs()} == {
        "suite.json",
        "redteam-suite.json",
        None,
    }


def test_agent_passes_rerun_and_fails_change(monkeypatch):
    assert "first differing write" in run_cli("demo", "--out", "kept", expected_exit_code=0).stdout
    monkeypatch.chdir("kept")
    rerun, changed = (
        driftline.check("agent-production.jsonl", f"agent-{release}.jsonl") for release in ("rerun", "changed")
    )
    assert (rerun.gate, rerun.statuses["suspect"]) == ("pass", 0)
    assert (changed.gate, len(changed.with_status("regression", "suspect"))) == ("fail", 5)


def test_explain_defaults_to_previous_run(monkeypatch):
    run_cli("demo", "--out", "kept", expected_exit_code=0)
    monkeypatch.chdir("kept")
    run_cli("eval", "suite.json", expected_exit_code=0)
    explanation = json.loads(run_cli("explain", "--json", expected_exit_code=0).stdout)
    assert (explanation["before"]["failed"], explanation["before"]["planned"], explanation["after"]["failed"]) == (
        6,
        32,
        0,
    )
