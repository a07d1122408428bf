"""The `ReportFormat` contract, and formats that another package installs."""

import re
from pathlib import Path

import pytest
from inline_snapshot import snapshot

import driftline
from driftline.reporting.renderer import REPORT_FORMATS

from support.cli import run_cli, write_rows
from support.distributions import write_distribution
from support.run_records import export_runs, make_daily_run

PLUGIN_SOURCE = r"""
from driftline import Audit, GateReport, RunRecord, Trend


class TextFormat:
    signature = rb"result: |\s*\{"
    placeholder = b"result: none"

    def __init__(self, *result_types):
        self.result_types = result_types

    def render_result(self, result):
        return f"result: {type(result).__name__}"


TEXT, RUN_TEXT, TREND_TEXT = TextFormat(GateReport, Audit, Trend), TextFormat(RunRecord), TextFormat(Trend)
"""
ENTRY_POINTS = """[driftline.report_formats]
text = text_format:TEXT
run-text = text_format:RUN_TEXT
trend-text = text_format:TREND_TEXT
broken = text_format:MISSING
"""
CHECK = ("check", "log.jsonl", "log.jsonl")


@pytest.fixture(autouse=True)
def log():
    write_rows("log.jsonl", [{"prompt": "Are you open on Sunday?", "response": "We open at ten."}])


@pytest.fixture
def results():
    record = make_daily_run(0)
    report = driftline.check("log.jsonl", "log.jsonl")
    return [report, record, driftline.audit(record), driftline.explain(record, record), driftline.trend([record])]


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    write_distribution(tmp_path / "site", "text_format", ENTRY_POINTS, PLUGIN_SOURCE)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=":")


@pytest.mark.parametrize("name", REPORT_FORMATS.builtin_names)
def test_format_contract(name, results):
    report_format = REPORT_FORMATS.load_extension(name)
    accepted = [result for result in results if isinstance(result, report_format.result_types)]
    documents = [driftline.render(result, name).encode() for result in accepted]
    assert len(documents) >= len(report_format.result_types)
    assert all(documents)
    assert report_format.option_help
    # Only a gating command writes JSON to a file, and the gate report is the first result.
    assert all(re.match(report_format.signature, text[:2000]) for text in documents[: 1 if name == "json" else None])
    assert not report_format.placeholder or re.match(report_format.signature, report_format.placeholder)


def test_render_rejects_unsupported_result():
    with pytest.raises(driftline.InputError) as error:
        driftline.render(driftline.audit(make_daily_run(0)), "svg")
    assert error.value.cause == snapshot("The report format 'svg' cannot render Audit; it accepts Trend.")


@pytest.mark.usefixtures("plugin")
def test_installed_format_receives_report_or_record():
    run_cli(*CHECK, "--out", "text=a.txt", "--out=run-text=b.txt", expected_exit_code=0)
    assert (Path("a.txt").read_text(), Path("b.txt").read_text()) == ("result: GateReport", "result: RunRecord")


@pytest.mark.usefixtures("plugin")
@pytest.mark.parametrize(("command", "expected"), [("audit", "result: Audit"), ("trend", "result: Trend")])
def test_installed_format_in_analysis_commands(command, expected):
    export_runs(make_daily_run(0))
    run_cli(command, "runs/run-0.json", "--out", "text=a.txt", expected_exit_code=0)
    assert Path("a.txt").read_text() == expected


@pytest.mark.usefixtures("plugin")
@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        (["--typo"], "--typo"),
        (["--out", "b.txt"], "must be NAME=FILE"),
        (["--out", "txt=b.txt"], "Did you mean 'text'?"),
        (["--out", "broken=b.txt"], "Cannot load"),
        (["--out", "trend-text=b.txt"], "cannot render GateReport"),
        (["--out-md", "b.md", "--out", "md=c.md"], "requested twice"),
    ],
)
def test_invalid_option_leaves_placeholder(arguments, expected_error):
    Path("a.txt").write_text("result: GateReport")
    assert expected_error in run_cli(*CHECK, *arguments, "--out", "text=a.txt", expected_exit_code=2).stderr
    assert Path("a.txt").read_text() == "result: none"


@pytest.mark.usefixtures("plugin")
@pytest.mark.parametrize("path", ["log.jsonl", "suite.json"])
def test_matching_signature_does_not_replace_input_or_suite(path):
    driftline.build_suite("log.jsonl", "suite.json")
    content = Path(path).read_bytes()
    assert "--out text" in run_cli(*CHECK, "--out", f"text={path}", expected_exit_code=2).stderr
    assert Path(path).read_bytes() == content
