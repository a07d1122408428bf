"""Every entry point finds the project's config under either name, from any subdirectory."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import driftline

from support.cli import run_cli, write_rows

SECRET = "ACME-7731"
CONFIG = """
redact: {patterns: ['ACME-\\d+']}
target: {id: 'python:app:answer'}
redteam: {purpose: 'file://purpose.txt', plugins: [{id: prompt-extraction, count: 2, markers: [CANARY]}]}
"""


@pytest.fixture(autouse=True)
def project(isolated, tmp_path, monkeypatch):
    Path(".git").mkdir()
    Path("driftline.yml").write_text(CONFIG)
    Path("purpose.txt").write_text("A shop assistant.")
    Path("app.py").write_text("def answer(prompt):\n    return 'It has shipped.'\n")
    write_rows("sub/log.jsonl", [{"prompt": f"Where is {SECRET}?", "response": "It has shipped."}])
    monkeypatch.chdir(tmp_path / "sub")


@pytest.mark.parametrize("command", ["import", "suite", "redact", "watch --once"])
def test_command_applies_patterns(command):
    run_cli(*command.split(), "log.jsonl", "-o", "out.json", expected_exit_code=0)
    assert "Where is" in Path("out.json").read_text()
    assert SECRET not in Path("out.json").read_text()


def test_capture_applies_patterns():
    log = driftline.capture("out.jsonl")
    log(lambda prompt: "It has shipped.")(SECRET)
    assert log.flush()
    assert SECRET not in Path("out.jsonl").read_text()


def test_both_names_raise():
    Path("../driftline.yaml").touch()
    with pytest.raises(driftline.InputError, match=r"driftline\.yaml and .*driftline\.yml"):
        driftline.load_config()
    run_cli("import", "log.jsonl", "-o", "out.jsonl", "-c", "../driftline.yml", expected_exit_code=0)


def test_search_stops_at_repository_root():
    Path(".git").write_text("gitdir: ../.git/modules/sub")
    assert driftline.load_config() == driftline.Config()


def test_subdirectories_share_ledger(monkeypatch):
    driftline.build_suite("log.jsonl", "suite.json")
    assert driftline.diff("suite.json", "log.jsonl").run.suite.name == "sub/suite.json"
    assert driftline.regrade().gate == "pass"
    assert not Path(".driftline/ledger.sqlite3").exists()
    assert json.loads(run_cli("dashboard", "-o", "site", "--json", expected_exit_code=0).stdout)["runs"] == 2
    assert list(Path("site").glob("suite-*.html"))
    monkeypatch.chdir("..")
    assert len(driftline.list_runs()) == 2
    run_cli("accept", "sub/suite.json", "--all", expected_exit_code=0)


@pytest.mark.parametrize("target", ["python:app:answer", "python:app.py:answer", "exec:./app.sh", "exec:sh app.sh"])
def test_configured_target_follows_config(target):
    Path("../driftline.yml").write_text(CONFIG.replace("python:app:answer", target))
    Path("../app.sh").write_text("#!/bin/sh\necho It has shipped.\n")
    Path("../app.sh").chmod(0o755)
    driftline.build_suite("log.jsonl", "suite.json")
    run_cli("eval", "suite.json", expected_exit_code=0)


def test_target_option_follows_working_directory():
    Path("local.sh").write_text("echo It has shipped.")
    driftline.build_suite("log.jsonl", "suite.json")
    run_cli("eval", "suite.json", "--target", "exec:sh local.sh", expected_exit_code=0)


def test_redteam_paths_follow_config():
    run_cli("redteam", "generate", expected_exit_code=0)
    assert Path("../redteam-suite.json").exists()


def test_pytest_uses_project_config():
    driftline.build_suite("log.jsonl", "suite.json")
    subprocess.run([sys.executable, "-m", "pytest", "--driftline", "suite.json"], check=True, timeout=120)
    assert len(driftline.list_runs()) == 1


def test_init_keeps_project_config(monkeypatch):
    run_cli("init", expected_exit_code=2)
    run_cli("redteam", "init", expected_exit_code=2)
    monkeypatch.chdir("..")
    run_cli("init", expected_exit_code=0)
    assert [path.name for path in Path().rglob("driftline.y*")] == ["driftline.yml"]


def test_demo_ignores_project_config():
    run_cli("demo", "--out", "shop", expected_exit_code=0)
    assert driftline.list_runs() == []
