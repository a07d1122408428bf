"""Input files that are oversized, deeply nested or contain edge-case values."""

import gzip
import json
import os
import sys
from pathlib import Path

import pytest
from inline_snapshot import snapshot

from driftline.core.io.suite_file import load_suite

from support.cli import read_rows, write_rows
from support.faults import create_project, run_command
from support.text import find_line

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the faults are made with Linux's limits")

SENTENCE = "Your order ships on Friday, and it will come to you by road. "
LONG_TEXT = SENTENCE * 82_000
GZIP_BOMB = gzip.compress(b" " * (16 << 20)) * 200


@pytest.mark.parametrize(
    ("command", "limit"),
    [
        ("import bomb --out new", "over 500 times its size"),
        ("cases bomb", "over 500 times its size"),
        ("ingest bomb", "over 500 times its size"),
        ("redact bomb --check", "exceeds 64 MB"),  # gzip reads 128 KB at once, so the line limit comes first.
    ],
)
def test_gzip_bomb_is_rejected(command, limit):
    Path("bomb").write_bytes(GZIP_BOMB)
    assert limit in run_command(command, 2).text


def test_oversized_file_is_rejected():
    Path("suite.json").touch()
    os.truncate("suite.json", 2 << 30)
    assert find_line(run_command("cases suite.json", 2).text, "1,024 MB") == snapshot(
        "Error: suite.json holds more than 1,024 MB. Split it into smaller files."
    )


def test_deep_nesting_is_rejected():
    case, deep = create_project(), "[" * 50_000 + "]" * 50_000
    Path("deep.json").write_text('{"items": ' * 400 + "{}" + "}" * 400)
    Path("deep.yaml").write_text(f"target: {{body: {deep}}}")
    assert "nested too deeply" in run_command(f"require suite.json {case} --schema deep.json", 2).text
    assert "deep.yaml:1: " in run_command("runs -c deep.yaml", 2).text
    with Path("log.jsonl").open("a") as log:
        log.write(f'{{"prompt": "a", "response": "b", "metadata": {{"a": {deep}}}}}\n')
        log.write(json.dumps({"prompt": "c", "response": deep}) + "\n")
    assert "100 levels" in run_command("suite log.jsonl --out suite.json", 0).text
    run_command("diff suite.json log.jsonl", 0)


@pytest.mark.slow
def test_edge_values_match_across_processes():
    edge_values = ["1" + "0" * 40, "-" + "9" * 400, "NaN", "-Infinity", "1e999", '"half \\ud83d"', "[[[1]]]"]

    def format_row(number, shift):
        value = edge_values[(number + shift) % len(edge_values)]
        call = f'[{{"name": "pay", "arguments": {{"sum": {value}}}}}]'
        text = json.dumps(f"[{value},{' ' * 2000}0]")  # long enough for diff to share out the cases
        reply = f'"response": {text}, "tool_calls": {call}, "metadata": {{"a": {value}}}'
        return f'{{"prompt": "Pay bill {number} \\udc00", {reply}, "parameters": {{"seed": {value}}}}}{" " * 7000}\n'

    for name, shift in (("old.jsonl", 0), ("new.jsonl", 1)):
        Path(name).write_text("".join(format_row(number, shift * (number % 10 == 0)) for number in range(700)))
    results = []
    for count in (1, 2):
        run_command(f"import old.jsonl --out {count}.jsonl --processes {count}", 0)
        run_command(f"suite old.jsonl --out {count}.json --all-cases --processes {count}", 0)
        run_command(f"diff {count}.json new.jsonl --out-json report.json --processes {count}")
        cases = json.loads(Path("report.json").read_text())["cases"]
        results.append((read_rows(f"{count}.jsonl"), Path(f"{count}.json").read_bytes(), cases))
    assert results[0] == results[1]
    assert [len(results[0][0]), results[0][0][0]["tool_calls"][0]["arguments"]] == [700, {"sum": 10**40}]
    assert sum(case["status"] != "neutral" for case in results[0][2]) > 30


@pytest.mark.slow
def test_log_exceeding_memory_limit():
    write_rows("log.jsonl", ({"prompt": f"Tell me of order {n}", "response": LONG_TEXT[:50_000]} for n in range(1200)))
    run_command("suite log.jsonl --out suite.json --processes 1", 0, memory_mb=100)
    assert load_suite("suite.json").case_coverage.of == 1200
