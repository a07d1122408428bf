"""The `LogFormat` contract, and formats that other packages install."""

import json
from pathlib import Path

import pytest
from inline_snapshot import snapshot

from driftline.importers.logs.formats.registry import LOG_FORMATS

from support.cli import read_rows, run_cli, write_rows

GROUP = "driftline.log_formats"
NATIVE_ROW = {"prompt": "Hi", "response": "Hello"}
HELPDESK_FORMAT = """
from driftline import Observation


class HelpdeskFormat:
    def parse_row(self, row):
        if "ticket" not in row:
            return None
        return [Observation(turn["customer"], turn["bot"], metadata={"ticket": row["ticket"]}) for turn in row["turns"]]
"""


def build_ticket(number, customer="Where is my tent?", bot="It ships today."):
    return {"ticket": number, "turns": [{"customer": customer, "bot": bot}]}


def import_rows(rows, *options):
    write_rows("log.jsonl", rows)
    process = run_cli("import", "log.jsonl", "--out", "out.jsonl", "--json", *options, expected_exit_code=0)
    return json.loads(process.stdout)


@pytest.mark.parametrize("name", LOG_FORMATS.builtin_names)
@pytest.mark.parametrize("row", [{}, NATIVE_ROW, build_ticket(1), {"id": None, "type": [], "attributes": 7}])
def test_format_declines_foreign_row(name, row):
    original = json.dumps(row)
    assert LOG_FORMATS.load_extension(name).parse_row(row) is None
    assert json.dumps(row) == original


@pytest.mark.slow
def test_installed_format_is_redacted_and_counted_in_workers(install_extension):
    source = "import os\n" + HELPDESK_FORMAT.replace("metadata={", 'metadata={"pid": os.getpid(), ')
    install_extension(GROUP, "helpdesk", "HelpdeskFormat", source)
    rows = [build_ticket(number, "I am ana@postbox.io", "word " * 600) for number in range(2500)]
    stats = import_rows([*rows, NATIVE_ROW], "--processes", 2)
    assert (stats["formats"], stats["redacted"]) == ({"helpdesk": 2500, "plain rows": 1}, 2500)
    metadata = [row["metadata"] for row in read_rows("out.jsonl")[:-1]]
    assert [item["ticket"] for item in metadata] == list(range(2500))
    assert len({item["pid"] for item in metadata}) > 1
    assert "postbox" not in Path("out.jsonl").read_text()


def test_installed_format_failures_skip_rows(install_extension):
    install_extension(GROUP, "helpdesk", "HelpdeskFormat", HELPDESK_FORMAT)
    bad_rows = [{"ticket": 1}, build_ticket(2, bot=None), build_ticket(3, " "), {"ticket": 4, "turns": []}, {"a": 5}]
    stats = import_rows([*bad_rows, build_ticket(6)])
    assert stats["observations"] == 1
    assert {skip["reason"]: skip["places"] for skip in stats["skipped"]} == snapshot(
        {
            "KeyError in the log format (helpdesk)": ["log.jsonl:1"],
            "ValidationError in the log format (helpdesk)": ["log.jsonl:2"],
            "no prompt (helpdesk)": ["log.jsonl:3"],
            "not a model call (helpdesk)": ["log.jsonl:4"],
            "unknown shape": ["log.jsonl:5"],
        }
    )


def test_failing_format_does_not_hide_later_format(install_extension):
    install_extension(GROUP, "broken", "Broken", "class Broken:\n    def parse_row(self, row): raise ValueError(row)")
    install_extension(GROUP, "helpdesk", "HelpdeskFormat", HELPDESK_FORMAT)
    stats = import_rows([build_ticket(1), {"sender": "ana@postbox.io"}])
    assert stats["formats"] == {"helpdesk": 1}
    assert [skip["reason"] for skip in stats["skipped"]] == snapshot(["ValueError in the log format (broken)"])


def test_installed_format_loads_only_for_unknown_row(install_extension):
    install_extension(GROUP, "unloadable", "Format", "raise ImportError")
    known_rows = [NATIVE_ROW, {"rows": [NATIVE_ROW]}, {"instruction": "Hi", "output": "Hello"}]
    assert import_rows(known_rows)["observations"] == 3
    write_rows("log.jsonl", [*known_rows, {"a": 1}])
    assert "'unloadable'" in run_cli("import", "log.jsonl", "--out", "out.jsonl", expected_exit_code=2).stderr
