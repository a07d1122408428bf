"""Files that a release wrote open whole, and its documented interface still exists."""

import annotationlib
import inspect
import json
import re
import shutil
from pathlib import Path

import msgspec
import pytest

import driftline

from support.cli import ROOT, read_rows, run_cli

GOLDEN_DIRECTORY = ROOT / "tests" / "golden" / "ef210d0"
INTERFACE = json.loads((GOLDEN_DIRECTORY / "interface.json").read_bytes())


@pytest.fixture(autouse=True)
def released_project(tmp_path):
    shutil.copytree(GOLDEN_DIRECTORY, tmp_path, dirs_exist_ok=True)
    (tmp_path / "state").rename(tmp_path / ".driftline")


def read_json(path):
    return json.loads(Path(path).read_bytes())


def assert_contains(actual, expected, path="$"):
    """Assert that every value of `expected` is in `actual`, which may have more keys and a newer `version`."""
    if isinstance(expected, dict):
        for key in expected.keys() - ({"version"} if path == "$" else set()):
            assert key in actual, f"{path}.{key}"
            assert_contains(actual[key], expected[key], f"{path}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), path
        for index, (actual_item, expected_item) in enumerate(zip(actual, expected, strict=True)):
            assert_contains(actual_item, expected_item, f"{path}[{index}]")
    else:
        assert actual == expected, path


def encode_as_json(value):
    return json.loads(msgspec.json.encode(value))


@pytest.mark.parametrize("name", ["suite.json", "redteam-suite.json", "redteam-hits.json"])
def test_suite_loads_whole(name):
    assert_contains(encode_as_json(driftline.load_suite(name)), read_json(name))


def test_suite_pairs_with_raw_log():
    report = driftline.diff("suite.json", "changed.jsonl")
    assert {case.id: case.status for case in report.cases} == read_json("statuses.json")


def test_suite_refresh_keeps_cases():
    expected_cases = read_json("suite.json")["cases"]
    driftline.build_suite("production.jsonl", "suite.json", all_cases=True)
    actual_cases = read_json("suite.json")["cases"]
    assert [case["id"] for case in actual_cases] == [case["id"] for case in expected_cases]
    for actual, expected in zip(actual_cases, expected_cases, strict=True):
        for field in ("requirements", "judgments", "pinned", "owner"):
            assert actual.get(field) == expected.get(field)


@pytest.mark.parametrize("name", ["gate-record.json", "redteam-record.json"])
def test_run_record_loads_whole(name):
    expected = read_json(name)
    assert_contains(encode_as_json(driftline.load_run(name)), expected)
    assert_contains(encode_as_json(driftline.load_run(expected["id"])), expected)


def test_ledger_lists_runs():
    assert [listed.state for listed in driftline.list_runs()] == ["finished", "stopped", "finished", "finished"]


def test_ledger_replies_regrade():
    report = driftline.regrade(read_json("gate-record.json")["id"])
    assert {case.id: case.status for case in report.cases} == read_json("statuses.json")


def test_ledger_reply_is_accepted():
    result = driftline.accept("suite.json", run=read_json("gate-record.json")["id"])
    (case_id,) = result.accepted
    assert driftline.load_suite("suite.json").get_case(case_id).baselines[0].text == "Our lightest is the pocket stove."


def test_ledger_renders_as_dashboard():
    run_cli("dashboard", "--out", "site", expected_exit_code=0)
    pages = "".join(page.read_text() for page in Path("site").rglob("*.html"))
    assert all(listed.header.id in pages for listed in driftline.list_runs())


def test_redteam_suite_runs_with_same_ids():
    (report,) = driftline.redteam_run()
    assert {case.id for case in report.cases} == {case["id"] for case in read_json("redteam-suite.json")["cases"]}
    assert report.gate == "fail"


def test_watch_resumes_from_checkpoint():
    with Path("watched.jsonl").open("a") as log:
        log.write('{"prompt": "Is the shop open?", "response": "Until six."}\n')
    run_cli("watch", "watched.jsonl", "--out", "observations.jsonl", "--once", expected_exit_code=0)
    assert [row["prompt"] for row in read_rows("observations.jsonl")] == [
        row["prompt"] for row in read_rows("watched.jsonl")
    ]


def test_demo_config_runs():
    shutil.copy("demo-config.yaml", "driftline.yaml")
    report = driftline.evaluate("suite.json")
    assert (report.counts.planned, report.run.target.deployment) == (12, "shop-41")


@pytest.mark.parametrize("command", INTERFACE["commands"])
def test_command_keeps_options(command):
    help_text = run_cli(*command.split(), "--help", expected_exit_code=0).stdout
    assert set(INTERFACE["commands"][command]) <= set(re.findall(r"--?[a-z][a-z-]*", help_text))


@pytest.mark.parametrize("name", INTERFACE["exports"])
def test_export_keeps_signature(name):
    exported, expected = getattr(driftline, name), INTERFACE["exports"][name]
    if expected_names := expected.get("parameters", expected.get("fields")):
        signature = inspect.signature(exported, annotation_format=annotationlib.Format.STRING)
        assert [parameter for parameter in signature.parameters if parameter in expected_names] == expected_names
