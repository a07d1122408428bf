"""The demo: real operations on fictional data, rendered on one screen."""

import shlex
import tempfile
from contextlib import chdir
from pathlib import Path
from typing import get_args

import msgspec

from driftline import api
from driftline.core.config.loader import CONFIG_FILE
from driftline.core.errors import InputError
from driftline.core.io.files import write_bytes
from driftline.core.models.gate_report import GateReport
from driftline.core.text.formatting import format_count
from driftline.demo.refund_agent import generate_refund_log
from driftline.demo.shop import Release, generate_shop_log
from driftline.frontends.demo.redteam_runs import create_monthly_runs
from driftline.reporting.terminal import explain as explain_terminal
from driftline.reporting.terminal import gate as gate_terminal
from driftline.reporting.terminal.buffer import Style, TerminalBuffer
from driftline.reporting.views import audit as audit_view
from driftline.reporting.views import gate as gate_view
from driftline.reporting.views import plan as plan_view


def run_demo(out: str | None) -> TerminalBuffer:
    """Run the demo in the directory `out`, or in a temporary directory, and return its output."""
    buffer = TerminalBuffer()
    if out and Path(out).exists() and (Path(out).is_file() or any(Path(out).iterdir())):
        raise InputError(f"{out} is not an empty folder.", "Name a new one.")
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(out or temporary_directory)
        for release in get_args(Release):
            for prefix, generate_log in (("", generate_shop_log), ("agent-", generate_refund_log)):
                content = msgspec.json.Encoder().encode_lines(list(generate_log(release)))
                write_bytes(directory / f"{prefix}{release}.jsonl", content)
        # An empty config shadows an enclosing project's config, and so its run store and judge.
        write_bytes(directory / CONFIG_FILE, b"")
        with chdir(directory):
            _write_gate_steps(buffer)
            _write_agent_step(buffer)
            _write_redteam_steps(buffer)
    buffer.add_blank_line()
    if out:
        buffer.add_paragraph(
            "each command above runs in the demo's folder. To review its runs there:", label=("Next: ", "bold")
        )
        buffer.add_command(f"cd {shlex.quote(out)} && driftline view suite.json", 6)
    else:
        next_step = "keep these files with `driftline demo --out shop`, or try two logs of your own:"
        buffer.add_paragraph(next_step, label=("Next: ", "bold"))
        buffer.add_command("driftline check BASE NEW", 6)
    return buffer


def _write_gate_steps(buffer: TerminalBuffer) -> None:
    suite = api.build_suite("production.jsonl", "suite.json").suite
    buffer.add_heading(f"1. A shop assistant's log becomes a suite of {format_count(len(suite.cases), 'case')}.")
    buffer.add_heading(
        "2. The same assistant, asked again, rewords its replies.", "driftline diff suite.json rerun.jsonl"
    )
    gate_terminal.write_verdict(buffer, api.diff("suite.json", "rerun.jsonl"))
    buffer.add_heading('3. Its prompt now says "be brief, avoid any risk".', "driftline diff suite.json changed.jsonl")
    report = api.diff("suite.json", "changed.jsonl")
    gate_terminal.write_verdict(buffer, report)
    for case in gate_view.rank_cases(report)[:2]:
        gate_terminal.write_case(buffer, case)
    _write_shifts(buffer, report)


def _write_agent_step(buffer: TerminalBuffer) -> None:
    logs = "agent-production.jsonl", "agent-changed.jsonl"
    buffer.add_heading("4. An agent now refunds twice.", f"driftline check {' '.join(logs)}")
    report = api.check(*logs)
    gate_terminal.write_verdict(buffer, report)
    for case in gate_view.rank_cases(report)[:1]:
        gate_terminal.write_case(buffer, msgspec.structs.replace(case, baseline=None, reply=None), max_finding_count=0)
    _write_shifts(buffer, report)


def _write_shifts(buffer: TerminalBuffer, report: GateReport) -> None:
    for shift in report.shifts:
        buffer.add_line((f"{'shift':<11}", "bad"), (f"{shift.title}: ", "bold"), shift.detail, indent=2)


def _write_redteam_steps(buffer: TerminalBuffer) -> None:
    record_paths = create_monthly_runs()
    plan = api.redteam_plan()
    buffer.add_heading("5. A red-team suite is sized before any call.", "driftline redteam plan")
    buffer.add_paragraph(plan_view.format_headline(plan))
    buffer.add_heading("6. Its failures halve in June. Good news?", "driftline explain runs/may.json runs/june.json")
    explanation = api.explain(record_paths["may"], record_paths["june"])
    explain_terminal.write_verdict(buffer, explanation)
    for number, check in enumerate(explanation.checks, 1):
        explain_terminal.write_check(buffer, number, msgspec.structs.replace(check, hints=()))
    buffer.add_heading("7. And a plugin with no hits is not yet a clean one.", "driftline audit runs/june.json")
    audit_result = api.audit(record_paths["june"])
    for plugin in audit_result.plugins:
        style: Style = "bad" if plugin.failed else "warn"
        buffer.add_paragraph(audit_view.format_claim(plugin, audit_result), indent=2, label=(f"{plugin.id:<27}", style))
