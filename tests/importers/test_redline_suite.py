"""A suite file of the redline tool is accepted wherever a suite is."""

import json
from pathlib import Path

import driftline

from support.cli import run_cli, write_rows

REDLINE = {
    "cases": [
        {
            "baseline_response": "Write to help@shop.io.",
            "id": "case_001",
            "prompt": "Contact?",
            "pinned": True,
            "owner": "@care",
        },
        {"baseline_response": "30 days.", "id": "case_002", "prompt": "Returns?", "source_line": 2},
    ],
    "requirements": {"case_001": {"include": ["help@shop.io"], "exclude": ["sorry"]}},
    "judgments": {"case_002": {"status": "expected", "note": "shorter now"}},
}


def test_pins_and_requirements_are_converted():
    Path("redline-suite.json").write_text(json.dumps(REDLINE, indent=2))
    rows = [{"prompt": "Contact?", "response": "Mail help@shop.io"}, {"prompt": "Returns?", "response": "30 days."}]
    write_rows(Path("good.jsonl"), rows)
    write_rows(Path("bad.jsonl"), [rows[0] | {"response": "Sorry, mail help@shop.io"}, rows[1]])
    run_cli("suite", "redline-suite.json", "--out", "suite.json")
    assert "shop.io" not in Path("suite.json").read_text()
    (pinned,) = (case for case in driftline.load_suite("suite.json").cases if case.pinned)
    assert (pinned.owner, len(pinned.requirements)) == ("@care", 2)
    for gate in (driftline.diff, driftline.check):
        for suite in ("redline-suite.json", "suite.json"):
            assert (gate(suite, "good.jsonl").gate, gate(suite, "bad.jsonl").gate) == ("pass", "fail")
    assert "stays as it is" in run_cli("suite", "pin", "redline-suite.json", pinned.id, expected_exit_code=2).stderr
