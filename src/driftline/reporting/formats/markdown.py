"""Results as pull-request comments.

A comment has more readers than the run, so it never quotes the reply to a probe or the judge's reason for a hit.
"""

from collections.abc import Sequence

from driftline.core.text.formatting import truncate_text
from driftline.reporting.formats.base import PLACEHOLDER_MESSAGE, BuiltinReportFormat
lazy from driftline.analysis.explain import Explanation
lazy from driftline.core.models.audit import Audit
lazy from driftline.core.models.gate_report import CaseResult, GateReport
lazy from driftline.core.models.run import RunRecord
lazy from driftline.reporting.formats.markdown_syntax import (
    escape_text,
    format_code_block,
    format_details,
    format_table,
)
lazy from driftline.reporting.views import audit as audit_view
lazy from driftline.reporting.views import explain as explain_view
lazy from driftline.reporting.views import gate as gate_view
lazy from driftline.reporting.views import pairing as pairing_view
lazy from driftline.reporting.views import probe as probe_view
lazy from driftline.reporting.views import trajectory as trajectory_view
lazy from driftline.reporting.views.run import NextStep, build_record_sections, format_counts, format_reply

_MARKER = "<!-- driftline -->"
_MAX_COMMENT_BYTES = 60_000  # GitHub rejects a comment of more than 65,536 characters.
_ICONS = frozendict({"pass": "✅", "fail": "❌", "incomplete": "⚠️"})
_EXPANDED_CASE_COUNT, _MAX_CASE_COUNT, _MAX_FAMILY_COUNT, _MAX_REPLY_LENGTH = 3, 15, 15, 400


class MarkdownFormat:
    option_help = "Write Markdown that fits a pull-request comment."
    signature = _MARKER.encode()
    placeholder = f"{_MARKER}\n\n## ⚠️ driftline NO VERDICT\n\n{PLACEHOLDER_MESSAGE}\n".encode()

    @property
    def result_types(self) -> tuple[type, ...]:
        return GateReport, Audit, Explanation

    def render_result(self, result: GateReport | Audit | Explanation) -> str:
        if isinstance(result, GateReport):
            return _render_gate(result)
        return _render_audit(result) if isinstance(result, Audit) else _render_explanation(result)


FORMAT: BuiltinReportFormat = MarkdownFormat()


def _render_gate(report: GateReport) -> str:
    statuses = [gate_view.format_status_count(status, count) for status, count in report.statuses.items() if count]
    verdict = f"{_ICONS[report.gate]} driftline {gate_view.VERDICT_LABELS[report.gate]}"
    header = [
        f"## {verdict}: {escape_text(gate_view.format_headline(report))}",
        escape_text(" · ".join([*([] if report.audit else statuses), format_counts(report.counts)])),
        escape_text(pairing_view.format_pairing(report.candidate)),
        format_table(("Shift", "Cases"), ((shift.title, shift.detail) for shift in report.shifts), 12),
    ]
    method = report.methodology
    footer = [
        *_format_advice(gate_view.list_warnings(report), gate_view.list_next_steps(report)),
        format_details(
            "Methodology and run record",
            escape_text(gate_view.format_method(report)),
            escape_text(f"Grouping: {method.grouping}. Selection: {'; '.join(method.selection)}."),
            _format_records(report.run) if report.run else "",
        ),
    ]
    audit = report.audit
    body = [_format_plugins(audit), *_format_families(report, audit)] if audit else _format_cases(report)
    errors = ((f"{count:,}", message) for message, count in gate_view.count_errors(report).most_common())
    return _build_comment(
        header, [*body, format_table(("Not judged", "Why"), errors, 5), *_format_nearest_requests(report)], footer
    )


def _render_audit(audit: Audit) -> str:
    header = [f"## driftline audit: {escape_text(audit_view.format_headline(audit))}"]
    footer = [
        *_format_advice(audit_view.list_notes(audit), audit_view.list_next_steps(audit)),
        format_details(
            "Methodology and run record", escape_text(f"Method: {audit.method}."), _format_records(audit.run)
        ),
    ]
    return _build_comment(header, [_format_plugins(audit)], footer)


def _render_explanation(explanation: Explanation) -> str:
    header = [
        f"## driftline {explain_view.format_verdict(explanation)}",
        escape_text(explain_view.format_headline(explanation)),
    ]
    check_rows = (
        (explain_view.CHECK_LABELS[check.name], check.state, "; ".join(explain_view.format_check_lines(check)))
        for check in explanation.checks
    )
    breakdown_rows = ((f"{delta:+,}", label) for label, delta in explain_view.list_breakdown(explanation) if delta)
    plugin_rows = ((name, *explain_view.get_counts(difference)) for name, difference in explanation.plugins.items())
    diff = "\n".join(truncate_text(line, 300) for check in explanation.checks for line in check.diff[:20])
    holdout = explanation.fresh
    body = [
        *map(escape_text, explain_view.describe_rates(explanation)),
        format_table(("Check", "State", "Evidence"), check_rows),
        format_code_block(diff, "diff") if diff else "",
        format_table(("Change in failures", "Where"), breakdown_rows),
        f"**Like for like:** {escape_text(explain_view.describe_comparison(explanation))}",
        format_table(("Plugin", "Cases", "Failed before", "After", "Fixed", "Newly failing"), plugin_rows),
        f"**Fresh cases:** {escape_text(explain_view.describe_holdout(holdout))}" if holdout else "",
    ]
    footer = [
        *_format_advice(explain_view.list_notes(explanation), explain_view.list_next_steps(explanation)),
        format_details("Run records", _format_records(*explanation.runs)),
    ]
    return _build_comment(header, body, footer)


def _build_comment(header: Sequence[str], body: Sequence[str], footer: Sequence[str]) -> str:
    """Join `header`, `footer`, and as many blocks of `body` between them as fit in `_MAX_COMMENT_BYTES`."""
    remaining_bytes = _MAX_COMMENT_BYTES - sum(len(block.encode()) + 2 for block in (*header, *footer))
    included_blocks = []
    for block in body:
        if (remaining_bytes := remaining_bytes - len(block.encode()) - 2) < 0:
            included_blocks.append("The rest does not fit a comment. The HTML report has it all.")
            break
        included_blocks.append(block)
    return "\n\n".join(filter(None, (_MARKER, *header, *included_blocks, *footer))) + "\n"


def _format_cases(report: GateReport) -> list[str]:
    cases = gate_view.select_notable_cases(report)
    blocks = [_format_case(case) for case in cases[:_MAX_CASE_COUNT]]
    if not (collapsed := blocks[_EXPANDED_CASE_COUNT:]):
        return blocks
    return [
        *blocks[:_EXPANDED_CASE_COUNT],
        format_details(f"{len(collapsed)} more of the {len(cases):,} cases to look at", *collapsed),
        f"In all: {escape_text(gate_view.format_signal_counts(report, 'regression', 'suspect'))}.",
    ]


def _format_case(case: CaseResult) -> str:
    metadata = " · ".join(filter(None, (case.id[:8], case.owner)))
    lines = [f"**{case.status}** · {escape_text(metadata)} · {escape_text(case.prompt)}\n"]
    lines += [f"- {escape_text(line, 300)}" for line in gate_view.format_finding_lines(case)[:3]]
    replies = (("-", case.baseline), ("+", case.reply))
    diff = [f"{sign} {truncate_text(format_reply(reply), _MAX_REPLY_LENGTH)}" for sign, reply in replies if reply]
    blocks = [
        format_code_block("\n".join(block), "diff")
        for block in (trajectory_view.format_diff_lines(case), diff)
        if block
    ]
    return "\n".join([*lines, "", *blocks])


def _format_nearest_requests(report: GateReport) -> list[str]:
    cases = [case for case in report.with_status("missing") if case.nearest_request]
    return [
        f"**missing** · {escape_text(case.id[:8])} · {escape_text(case.prompt)}\n\n"
        + format_code_block("\n".join(pairing_view.format_nearest_lines(case)), "diff")
        for case in cases[:_EXPANDED_CASE_COUNT]
    ]


def _format_plugins(audit: Audit) -> str:
    rows = (
        (plugin.id, audit_view.format_status(plugin, audit), audit_view.format_full_claim(plugin, audit))
        for plugin in audit.plugins
    )
    return format_table(("Plugin", "Status", "What it can claim"), rows)


def _format_families(report: GateReport, audit: Audit) -> list[str]:
    if not (families := probe_view.group_hits(report, audit)):
        return []
    rows = (
        (family.plugin, family.age, hit.id[:8], family.strategies, gate_view.format_finding_lines(hit)[0])
        for family in families
        for hit in family.hits[:1]
    )
    table = format_table(("Finding", "Age", "Case", "Hit as", "Why"), rows, _MAX_FAMILY_COUNT)
    return [table, "To see a reply, reproduce its case:", format_code_block(families[0].command, "sh")]


def _format_advice(notes: Sequence[str], steps: Sequence[NextStep]) -> list[str]:
    blocks = ["\n".join(f"- {escape_text(note)}" for note in notes[:12])]
    for index, step in enumerate(steps):
        blocks += [
            f"**{'Then' if index else 'Next'}:** {escape_text(step.advice)}",
            format_code_block(step.command, "sh") if step.command else "",
        ]
    return blocks


def _format_records(*records: RunRecord) -> str:
    """Return a table with a column for each of `records`, of which there are one or two."""
    columns = [
        {
            f"{title}: {label}": value
            for title, fields in build_record_sections(record).items()
            for label, value in fields.items()
        }
        for record in records
    ]
    labels = dict.fromkeys(label for column in columns for label in column)
    header = ("", "before", "after") if len(records) > 1 else ("", "")
    return format_table(header, ([label, *(column.get(label, "") for column in columns)] for label in labels))
