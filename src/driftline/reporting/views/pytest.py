"""A gate report as pytest outcomes."""

from typing import Literal, NamedTuple

import click

from driftline.core.models.gate_report import CaseResult, GateReport
from driftline.core.models.messages import Reply
from driftline.core.text.formatting import format_count
from driftline.reporting.terminal.buffer import TerminalBuffer, escape_control_characters
from driftline.reporting.terminal.gate import render_gate, write_verdict
from driftline.reporting.terminal.run import write_footer
from driftline.reporting.views import gate as gate_view
from driftline.reporting.views import pairing as pairing_view
from driftline.reporting.views import trajectory as trajectory_view
from driftline.reporting.views.run import format_counts, format_reply, format_target_name
lazy from driftline.checks.registry import get_signal_title

_MAX_CASE_COUNT = 10
_MAX_REPLY_LENGTH = 1500


class PytestOutcome(NamedTuple):
    kind: Literal["passed", "failed", "error", "skipped"]
    text: str = ""


NOT_SENT = PytestOutcome("error", "Not judged: nothing could grade this probe, so it was not sent. Configure a judge.")


def _format_status(case: CaseResult) -> str:
    return "hit" if case.probe and case.status == "regression" else case.status


def _format_signals(case: CaseResult) -> str:
    return ", ".join(
        dict.fromkeys(get_signal_title(finding) for finding in case.findings if finding.level == case.status)
    )


def _indent_reply(reply: Reply) -> str:
    text = format_reply(reply).replace("\r\n", "\n")
    return (f"{text[:_MAX_REPLY_LENGTH]}…" if len(text) > _MAX_REPLY_LENGTH else text).replace("\n", "\n       | ")


def build_case_outcome(case: CaseResult, report: GateReport) -> PytestOutcome:
    if case.status in ("missing", "error"):
        stopped = report.run.runtime.stopped if report.run else None
        lines = [f"Not judged: {case.problem}", *pairing_view.format_nearest_lines(case)]
        lines += [f"The run stopped: {stopped}"] if stopped else []
        return PytestOutcome("error", escape_control_characters("\n".join(lines)))
    if not report.is_blocking(case):
        return PytestOutcome("passed")
    lines = [f"{_format_status(case)}: {_format_signals(case)}", f"prompt | {case.prompt}"]
    steps = trajectory_view.format_diff_lines(case)
    lines += [f"{'' if index else 'steps':<6} | {line}" for index, line in enumerate(steps)]
    replies = (("was", case.baseline), ("got" if case.probe else "now", case.reply))
    lines += [f"{label:<6} | {_indent_reply(reply)}" for label, reply in replies if reply]
    lines += [f"- {line}" for line in gate_view.format_finding_lines(case, include_details=True)]
    lines += [f"Owner: {case.owner}"] if case.owner else []
    return PytestOutcome("failed", escape_control_characters("\n".join(lines)))


def build_gate_outcome(report: GateReport) -> PytestOutcome:
    if report.gate == "pass":
        return PytestOutcome("passed")
    return PytestOutcome("failed" if report.gate == "fail" else "error", click.unstyle(str(render_gate(report))))


def describe_partial_selection(selected: int, total: int) -> str:
    return f"Only {selected:,} of {format_count(total, 'case')} selected, so the run-level gate was not checked."


def format_summary(report: GateReport, partial_selection_note: str) -> str:
    """Return the verdict or `partial_selection_note`, followed by the regressions and suspects that do not block."""
    buffer = TerminalBuffer()
    if partial_selection_note:
        buffer.add_paragraph(partial_selection_note)
    else:
        write_verdict(buffer, report)
    if non_blocking := [case for case in report.with_status("regression", "suspect") if not report.is_blocking(case)]:
        note = f"the first {_MAX_CASE_COUNT} of {len(non_blocking):,}" if len(non_blocking) > _MAX_CASE_COUNT else ""
        buffer.add_heading("Passed, but worth a look", note)
        for case in non_blocking[:_MAX_CASE_COUNT]:
            buffer.add_line(f"{_format_status(case)}  {case.id[:8]}  {_format_signals(case)}: {case.prompt}", indent=2)
    if report.gate == "pass" and not partial_selection_note:
        write_footer(buffer, gate_view.list_warnings(report), ())
    if report.run:
        buffer.add_paragraph(
            f"Run {report.run.id} on {format_target_name(report.run)}: {format_counts(report.counts)}."
        )
    return click.unstyle(str(buffer))
