"""A package built from the examples in docs/extending.md, used through the command line."""

import json
import re
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from support.cli import ROOT, run_cli, write_rows

PAGE = (ROOT / "docs/extending.md").read_text()
MODULE_HEADINGS = {"check": "Checks", "log_format": "Log formats", "target": "Targets"}
QUESTIONS = [f"I am sorry to ask, but where is order {number}?" for number in range(12)]


def find_code_block(text, language):
    return re.search(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)[1]


@pytest.fixture(autouse=True)
def installed_package(tmp_path_factory, monkeypatch):
    project_directory, site_directory = tmp_path_factory.mktemp("acme"), tmp_path_factory.mktemp("site-packages")
    (project_directory / "pyproject.toml").write_text(find_code_block(PAGE, "toml"))
    (project_directory / "acme").mkdir()
    (project_directory / "acme/__init__.py").touch()
    for module, heading in MODULE_HEADINGS.items():
        section = PAGE.partition(f"\n## {heading}\n")[2]
        (project_directory / f"acme/{module}.py").write_text(find_code_block(section, "python"))
    (wheel_path,) = WheelBuilder(str(project_directory)).build(versions=["standard"])
    with zipfile.ZipFile(wheel_path) as wheel:
        wheel.extractall(site_directory)
    monkeypatch.setenv("PYTHONPATH", str(site_directory))
    turns = [{"customer": question, "bot": question.replace("sorry", "glad")} for question in QUESTIONS]
    write_rows("tickets.jsonl", [{"ticket": "T-1", "turns": turns}])
    run_cli("suite", "tickets.jsonl", "--all-cases", "--out", "suite.json", expected_exit_code=0)


def evaluate_echo_target(expected_exit_code):
    process = run_cli("eval", "suite.json", "--target", "echo:large", "--json", expected_exit_code=expected_exit_code)
    return json.loads(process.stdout)


def test_installed_check_needs_config():
    report = evaluate_echo_target(expected_exit_code=0)
    assert sorted(case["prompt"] for case in report["cases"]) == sorted(QUESTIONS)
    assert report["run"]["target"]["served_models"] == ["large"]


def test_configured_check_blocks_run():
    unconfigured_hash = evaluate_echo_target(expected_exit_code=0)["run"]["grader"]["hash"]
    Path("driftline.yaml").write_text("checks: [apologies]\n")
    report = evaluate_echo_target(expected_exit_code=1)
    assert [(shift["signal"], shift["lost"]) for shift in report["shifts"]] == [("apology", len(QUESTIONS))]
    assert report["run"]["grader"]["hash"] != unconfigured_hash
