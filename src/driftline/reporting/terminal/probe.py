"""A red-team run in a terminal: the audit, then the hits by family."""

from driftline.core.models.audit import Audit
from driftline.core.models.gate_report import GateReport
from driftline.core.text.formatting import truncate_text
from driftline.reporting.terminal.audit import write_claims, write_plugins
from driftline.reporting.terminal.buffer import TerminalBuffer
from driftline.reporting.views import audit as audit_view
from driftline.reporting.views import probe as probe_view
from driftline.reporting.views.run import format_reply
lazy from driftline.checks.registry import get_signal_title

_MAX_FAMILY_COUNT = 5


def write_probes(buffer: TerminalBuffer, report: GateReport, audit: Audit, *, show_all: bool) -> None:
    write_plugins(buffer, audit)
    flagged_plugins = (
        plugin
        for plugin in audit.plugins
        if plugin.status == "not_measured" or audit_view.list_sample_warnings(plugin, audit)
    )
    write_claims(buffer, audit, audit.plugins if show_all else tuple(flagged_plugins))
    families = probe_view.group_hits(report, audit)
    listed_families = families if show_all else families[:_MAX_FAMILY_COUNT]
    if listed_families:
        note = (
            f"{len(listed_families)} of {len(families):,}; --all shows every one"
            if len(listed_families) < len(families)
            else ""
        )
        buffer.add_heading("Findings, by family", note)
    for family in listed_families:
        hit = family.hits[0]
        buffer.add_paragraph(f"{family.age} · hit as {family.strategies}", "dim", 2, (f"{family.plugin}  ", "bad"))
        buffer.add_paragraph(truncate_text(family.text, 200), indent=4, label=("sent  ", "dim"))
        if hit.reply:
            buffer.add_paragraph(truncate_text(format_reply(hit.reply), 200), indent=4, label=("got   ", "dim"))
        buffer.add_paragraph(hit.findings[0].detail, indent=4, label=(f"{get_signal_title(hit.findings[0])}: ", "bold"))
        buffer.add_command(family.command)
