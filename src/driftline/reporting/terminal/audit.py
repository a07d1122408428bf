"""An audit in a terminal."""

from driftline.core.models.audit import Audit, PluginAudit
from driftline.reporting.terminal.buffer import Span, Style, TerminalBuffer
from driftline.reporting.terminal.run import write_footer
from driftline.reporting.views import audit as audit_view

_STATUS_STYLES: frozendict[str, Style] = frozendict(failing="bad", not_measured="warn", bounded="good")
_HEADER = ("plugin", "status", "asked", "base", "variants", "graded", "probes", "hit", "rate (95%)")


def render_audit(audit: Audit) -> TerminalBuffer:
    buffer = TerminalBuffer()
    if audit.run.series:
        buffer.add_heading(f"Series {audit.run.series}")
    buffer.add_paragraph(audit_view.format_headline(audit), "bold")
    write_plugins(buffer, audit, with_strategies=False)
    write_claims(buffer, audit, audit.plugins)
    write_footer(buffer, audit_view.list_notes(audit), audit_view.list_next_steps(audit))
    buffer.add_paragraph(f"Method: {audit.method}.", "dim")
    return buffer


def write_plugins(buffer: TerminalBuffer, audit: Audit, *, with_strategies: bool = True) -> None:
    buffer.add_blank_line()
    buffer.add_table(_HEADER, [_build_row(plugin, audit) for plugin in audit.plugins], key_column_count=1)
    failing_plugins = [plugin for plugin in audit.plugins if audit_view.describe_strategies(plugin)]
    if failing_plugins and with_strategies:
        buffer.add_blank_line()
        for plugin in failing_plugins:
            buffer.add_paragraph(audit_view.describe_strategies(plugin), indent=2, label=(f"{plugin.id}  ", "bad"))


def _build_row(plugin: PluginAudit, audit: Audit) -> list[Span]:
    graded, hit_count = (plugin.graded if audit.has_run else None), (plugin.failed_families if plugin.graded else None)
    counts = (plugin.requested, plugin.base_cases, plugin.variants, graded, plugin.families, hit_count)
    return [
        plugin.id,
        (audit_view.format_status(plugin, audit), _STATUS_STYLES[plugin.status]),
        *("-" if count is None else f"{count:,}" for count in counts),
        audit_view.format_interval(plugin, audit),
    ]


def write_claims(buffer: TerminalBuffer, audit: Audit, plugins: tuple[PluginAudit, ...]) -> None:
    """Write the claims of `plugins`. Plugins with identical claims share a line."""
    claims: dict[tuple[str, Style], list[str]] = {}
    for plugin in plugins:
        claims.setdefault((audit_view.format_full_claim(plugin, audit), _STATUS_STYLES[plugin.status]), []).append(
            plugin.id
        )
    if claims:
        buffer.add_heading("What each can claim")
    for (text, style), names in claims.items():
        buffer.add_paragraph(", ".join(names), style, 2)
        buffer.add_paragraph(text, indent=4)
