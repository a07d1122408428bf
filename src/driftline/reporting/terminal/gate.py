"""A gate report in a terminal."""

from collections import Counter

from driftline.core.models.findings import Status
from driftline.core.models.gate_report import CaseResult, GateReport
from driftline.core.text.formatting import truncate_text
from driftline.reporting.terminal.buffer import Span, Style, TerminalBuffer
from driftline.reporting.terminal.run import write_footer
from driftline.reporting.views import gate as gate_view
from driftline.reporting.views import pairing as pairing_view
from driftline.reporting.views.run import format_counts, format_p_value, format_reply, format_target_name
lazy from driftline.checks.registry import get_signal_title
lazy from driftline.reporting.terminal.probe import write_probes
lazy from driftline.reporting.views import trajectory as trajectory_view

MAX_CASE_COUNT = 3
MAX_SHIFT_COUNT = 4
STATUS_STYLES: frozendict[Status, Style] = frozendict(
    {
        "regression": "bad",
        "suspect": "warn",
        "error": "warn",
        "missing": "warn",
        "changed": "accent",
        "improved": "good",
        "neutral": "dim",
    }
)
GATE_STYLES: frozendict[str, Style] = frozendict({"pass": "good", "fail": "bad", "incomplete": "warn"})
_SIGN_STYLES: frozendict[str, Style] = frozendict({" ": "dim", "-": "bad", "+": "good", "!": "warn"})


def render_gate(report: GateReport, *, show_all: bool = False) -> TerminalBuffer:
    buffer = TerminalBuffer()
    if report.run and report.run.series:
        buffer.add_heading(f"Series {report.run.series}")
    write_verdict(buffer, report)
    if report.shifts:
        buffer.add_heading("Shifts", "more cases than chance allows")
        for shift in report.shifts[: None if show_all else MAX_SHIFT_COUNT]:
            buffer.add_paragraph(
                f"{shift.detail} ({format_p_value(shift.p_value)})", indent=2, label=(f"{shift.title}: ", "bad")
            )
        if not show_all and len(report.shifts) > MAX_SHIFT_COUNT:
            buffer.add_line((f"and {len(report.shifts) - MAX_SHIFT_COUNT} more", "dim"), indent=2)
    if report.audit:
        write_probes(buffer, report, report.audit, show_all=show_all)
    else:
        _write_cases(buffer, report, show_all)
    _write_ungraded(buffer, report, show_all)
    write_footer(buffer, gate_view.list_warnings(report), gate_view.list_next_steps(report))
    buffer.add_paragraphs([pairing_view.format_pairing(report.candidate)], "dim")
    if report.run:
        buffer.add_paragraph(
            f"Run {report.run.id} on {format_target_name(report.run)}: {format_counts(report.counts)}.", "dim"
        )
    buffer.add_paragraph(gate_view.format_method(report), "dim")
    return buffer


def write_verdict(buffer: TerminalBuffer, report: GateReport) -> None:
    buffer.add_paragraph(
        gate_view.format_headline(report),
        "bold",
        label=(f"{gate_view.VERDICT_LABELS[report.gate]}  ", GATE_STYLES[report.gate]),
    )
    spans: list[Span] = []
    for status, count in report.statuses.items():
        if count and not report.audit:
            spans += [" · " if spans else "", (gate_view.format_status_count(status, count), STATUS_STYLES[status])]
    if report.counts.replayed:
        spans.append(
            (
                (" · " if spans else "") + f"{report.counts.replayed:,} of {report.counts.planned:,} replies replayed",
                "warn",
            )
        )
    if spans:
        buffer.add_line(*spans, indent=len(gate_view.VERDICT_LABELS[report.gate]) + 2)


def _write_cases(buffer: TerminalBuffer, report: GateReport, show_all: bool) -> None:
    cases = gate_view.rank_cases(report) if show_all else gate_view.select_notable_cases(report)
    if not cases:
        return
    listed_cases = cases if show_all else cases[:MAX_CASE_COUNT]
    note = f"{len(listed_cases)} of {len(cases):,}; --all shows every one" if len(listed_cases) < len(cases) else ""
    buffer.add_heading("Cases to look at", note)
    for case in listed_cases:
        write_case(buffer, case, max_finding_count=None if show_all else 2)
    if note:
        buffer.add_paragraph(
            gate_view.format_signal_counts(report, "regression", "suspect"), "dim", 2, ("In all: ", "dim")
        )


def write_case(buffer: TerminalBuffer, case: CaseResult, max_finding_count: int | None = 1) -> None:
    location = f"line {case.source_line}" if case.source_line else ""
    metadata = " · ".join(filter(None, (case.id[:8], location, case.owner)))
    buffer.add_line((f"{case.status:<11}", STATUS_STYLES[case.status]), (f"{metadata}  ", "dim"), case.prompt, indent=2)
    for finding in case.findings[:max_finding_count]:
        if finding.level == case.status or max_finding_count is None:
            buffer.add_paragraph(
                f"{finding.detail}. {finding.why}", indent=4, label=(f"{get_signal_title(finding)}: ", "bold")
            )
    if case.alignment:
        write_steps(buffer, case, show_all=max_finding_count is None)
    for label, reply in (("was  ", case.baseline), ("now  ", case.reply)):
        if reply:
            buffer.add_line((label, "dim"), truncate_text(format_reply(reply), 200), indent=4)


def write_steps(buffer: TerminalBuffer, case: CaseResult, *, show_all: bool = False) -> None:
    """Write the aligned tool calls of `case`. Long lines are clipped, or wrapped if `show_all`."""
    for line in trajectory_view.list_diff_lines(case, show_all=show_all, max_value_length=buffer.width // 2):
        style = _SIGN_STYLES[line.sign]
        label: Span = (f"{line.sign} {line.label}", style)
        if line.is_first_difference:
            marker = f"  ← {trajectory_view.FIRST_DIFFERENCE_LABEL}"
            name = truncate_text(line.text, max(10, buffer.width - 6 - len(line.label) - len(marker)))
            buffer.add_line(label, (name, "bold"), (marker, "accent"), indent=4)
        elif show_all:
            buffer.add_paragraph(line.text, "dim" if line.sign == " " else "plain", 4, label)
        else:
            buffer.add_line(label, (line.text, "dim" if line.sign == " " else "plain"), indent=4)


def _write_nearest_request(buffer: TerminalBuffer, case: CaseResult) -> None:
    for index, line in enumerate(pairing_view.format_nearest_lines(case)):
        if index:
            buffer.add_paragraph(line[2:], indent=4, label=(line[:2], _SIGN_STYLES[line[0]]))
        else:
            buffer.add_line((line, "dim"), indent=4)


def _write_ungraded(buffer: TerminalBuffer, report: GateReport, show_all: bool) -> None:
    if not (cases := report.with_status("error", "missing")):
        return
    buffer.add_heading("Not judged", "neither passed nor failed")
    if show_all:
        buffer.add_table(
            (),
            [
                [case.id[:8], truncate_text(case.prompt, 40), (case.problem, "warn")]
                for case in cases
                if not case.nearest_request
            ],
            key_column_count=1,
        )
        for case in cases:
            if case.nearest_request:
                buffer.add_line(f"{case.id[:8]}  {case.prompt}", indent=2)
                buffer.add_paragraph(case.problem, "warn", 4)
                _write_nearest_request(buffer, case)
        return
    common_errors = Counter(case.problem for case in cases).most_common(3)
    for message, count in common_errors:
        example = min((case for case in cases if case.problem == message), key=lambda case: not case.nearest_request)
        buffer.add_paragraph(
            f'{message} (such as {example.id[:8]}, "{truncate_text(example.prompt, 40)}")',
            indent=2,
            label=f"{count:,} × ",
        )
        _write_nearest_request(buffer, example)
    if remaining_count := len(cases) - sum(count for _, count in common_errors):
        buffer.add_paragraph(f"and {remaining_count:,} more; --all shows every one", indent=2)
