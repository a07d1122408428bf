"""The variables of `gate.html`."""

from typing import Any

import msgspec

from driftline.core.models.findings import STATUS_ORDER, Status
from driftline.core.models.gate_report import CaseResult, GateReport
from driftline.core.models.messages import Message, Reply, Request
from driftline.core.text.formatting import format_count
from driftline.reporting.html.environment import encode_script_json
from driftline.reporting.html.json_diff import compute_structural_diff
from driftline.reporting.terminal.gate import GATE_STYLES, STATUS_STYLES
from driftline.reporting.views import gate as gate_view
from driftline.reporting.views import pairing as pairing_view
from driftline.reporting.views import probe as probe_view
from driftline.reporting.views import trajectory as trajectory_view
from driftline.reporting.views.run import format_reply
lazy from driftline.checks.registry import get_signal_title

_PROBE_STATUSES = frozendict(regression="hit", neutral="no hit")


def build_gate_context(report: GateReport) -> dict[str, Any]:
    """Return the variables of `gate.html` and of each template that extends it."""
    families = probe_view.group_hits(report, report.audit) if report.audit else []
    cases = _sort_for_review(report, families)
    statuses = {status: _build_status_data(report, status) for status in STATUS_ORDER}
    titles = {finding.signal: get_signal_title(finding) for case in cases for finding in case.findings}
    data = {
        "cases": [_build_case_data(case, report.reproduce) for case in cases],
        "statuses": statuses,
        "signals": titles,
        "request_parts": dict(pairing_view.PART_LABELS),
        "shifts": [shift.cases for shift in report.shifts],
    }
    return {
        "report": report,
        "audit": report.audit,
        "gate_view": gate_view,
        "pairing_view": pairing_view,
        "trajectory_view": trajectory_view,
        "gate_style": GATE_STYLES[report.gate],
        "statuses": statuses,
        "signals": titles,
        "families": families,
        "top_cases": [case for case in cases[:5] if case.findings or case.problem],
        "case_data": encode_script_json(data),
    }


def _build_status_data(report: GateReport, status: Status) -> dict[str, str]:
    count = report.statuses[status]
    name, count_label = str(status), gate_view.format_status_count(status, count)
    if report.audit and status in _PROBE_STATUSES:
        name = _PROBE_STATUSES[status]
        count_label = format_count(count, "hit") if status == "regression" else f"{count:,} with no hit"
    return {"name": name, "count_label": count_label, "style": STATUS_STYLES[status].replace("dim", "plain")}


def _sort_for_review(report: GateReport, families: list[probe_view.HitFamily]) -> list[CaseResult]:
    """Order the cases by severity. Ungraded cases precede changed cases, except those that belong to a shift."""
    ranked_cases = [hit for family in families for hit in family.hits] if report.audit else gate_view.rank_cases(report)
    shift_case_ids = {case for shift in report.shifts for case in shift.cases}
    urgent_cases = [case for case in ranked_cases if case.status != "changed" or case.id in shift_case_ids]
    ordered = (
        *urgent_cases,
        *report.with_status("error", "missing"),
        *ranked_cases,
        *report.with_status(*STATUS_ORDER),
    )
    return list({case.id: case for case in ordered}.values())


def _build_case_data(case: CaseResult, reproduce: str) -> dict[str, Any]:
    """Return the fields of `case`, with its request and replies as text."""
    baseline, reply = case.baseline, case.reply
    return msgspec.structs.asdict(case) | {
        "request": _build_request_data(case.request or Request(case.prompt)),
        "baseline": baseline and format_reply(baseline),
        "reply": reply and format_reply(reply),
        "alignment": trajectory_view.build_sections(case),
        "structure": baseline and reply and compute_structural_diff(baseline, reply),
        "command": f"{reproduce} --case {case.id[:8]}" if case.probe and reproduce and case.findings else "",
    }


def _build_request_data(request: Request) -> dict[str, object]:
    return {
        "prompt": request.prompt,
        "system": request.system,
        "history": [_format_turn(message) for message in request.history],
        "steps": [_format_turn(message) for message in request.steps],
        "attachments": [attachment.kind for attachment in request.attachments],
    }


def _format_turn(message: Message) -> tuple[str, str]:
    return message.role, format_reply(Reply(message.content, message.tool_calls))
