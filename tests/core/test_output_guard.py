"""No output replaces an input, a suite, a config, a ledger or another output."""

import json
import shlex
import sys
from pathlib import Path

import pytest

import driftline

from support.cli import run_cli, write_rows

TARGET = f"exec:{shlex.quote(sys.executable)} app.py"


@pytest.fixture(autouse=True)
def project(isolated):
    rows = [{"prompt": f"What is {number} squared?", "response": f"It is {number**2}."} for number in range(3)]
    write_rows("log.jsonl", rows)
    write_rows("logs/day.jsonl", rows)
    Path("system.txt").write_text("Be brief.")
    Path("settings.json").write_text("{}")
    Path("app.py").write_text("open('called', 'w').close(); print('It is 1.')")
    Path("driftline.yaml").write_text("redteam: {plugins: [{id: prompt-extraction, count: 2, markers: [SECRET]}]}")
    driftline.build_suite("log.jsonl", "suite.json")
    Path("sorted.json").write_text(json.dumps(json.loads(Path("suite.json").read_text()), sort_keys=True))
    Path("link.md").symlink_to("system.txt")
    Path("hardlink.md").hardlink_to("log.jsonl")
    driftline.diff("suite.json", "log.jsonl")


def read_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file() and ".driftline" not in path.parts}


@pytest.mark.parametrize(
    "command",
    [
        "regrade --out-json suite.json",
        "runs export -o suite.json",
        "runs export -o .driftline/ledger.sqlite3",
        "import log.jsonl -o sorted.json",
        "import log.jsonl -o driftline.yml",
        "import log.jsonl -c settings.json -o settings.json",
        "import logs -o logs/day.jsonl",
        "watch log.jsonl --once -o suite.json",
        "trend --out-csv suite.json",
        "redact log.jsonl -o hardlink.md",
        "redact log.jsonl -o suite.json",
        "suite log.jsonl -o driftline.yml",
        "redteam generate --suite redteam-hits.json",
        "diff suite.json logs --out-md logs/day.jsonl",
        "diff suite.json logs --out-json logs/new.json",
        "check log.jsonl logs --out-md hardlink.md",
        "eval suite.json --target TARGET --system system.txt --out-md system.txt",
        "eval suite.json --target TARGET --prompt system.txt --out-md link.md",
        "eval suite.json --target TARGET --out-json report --out-md ./report",
        "eval suite.json --target TARGET --out-record driftline.yaml",
        "eval suite.json --target TARGET --out-md app.py",
        "diff suite.json log.jsonl --judge python:app:judge --out-md app.py",
        "redteam run --target TARGET --out-json redteam-hits.json",
        "redteam run --target TARGET --out-json redteam-suite.json",
    ],
)
def test_conflict_changes_nothing(command):
    expected = read_files()
    result = run_cli(*[TARGET if word == "TARGET" else word for word in command.split()], expected_exit_code=2)
    assert "Cannot write" in result.stderr
    assert read_files() == expected
    assert len(driftline.list_runs()) == 1


def test_library_conflict_raises():
    expected = read_files()
    with pytest.raises(driftline.InputError):
        driftline.export_run(driftline.load_run("latest"), "suite.json")
    with pytest.raises(driftline.InputError):
        driftline.import_logs("log.jsonl", "driftline.yaml")
    log = driftline.capture("suite.json")
    log(lambda prompt: "Hello.")("Hi")
    assert log.flush()
    assert sum(log.counts().missed.values()) == 1
    assert read_files() == expected


@pytest.mark.parametrize(
    "command",
    [
        "regrade --out-json a.json --out-record b.json --out-md /dev/null --out-html /dev/null",
        "runs export -o record.json",
        "import logs -o imported.jsonl.gz",
        "suite logs -o suite.json",
        "redact suite.json -o redacted.json",
    ],
)
def test_earlier_output_is_replaced(command):
    for _ in range(2):
        run_cli(*command.split(), expected_exit_code=0)
