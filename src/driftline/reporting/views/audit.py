"""The text of an audit."""

from collections import Counter

from driftline.analysis.causes import UNGRADED_CAUSES
from driftline.core.models.audit import Audit, PluginAudit
from driftline.core.text.formatting import format_count, format_percent
from driftline.reporting.views.rates import format_strategy_rates
from driftline.reporting.views.run import NextStep, list_record_notes
lazy from driftline.importers.results.registry import get_command_hints

STATUS_LABELS = frozendict(failing="failing", not_measured="not measured", bounded="bounded")
_UNIFORM_REPLIES_NOTE = (
    "All replies are identical: a fixed deflection or an error page may be answering in the model's place."
)


def _format_probe_count(count: int) -> str:
    return format_count(count, "distinct probe")


def format_status(plugin: PluginAudit, audit: Audit) -> str:
    if not audit.has_run:
        return "large enough" if plugin.upper_bound <= audit.rate else "too thin"
    return "breadth only" if plugin.breadth_only and plugin.status == "not_measured" else STATUS_LABELS[plugin.status]


def format_headline(audit: Audit) -> str:
    plugins, counts = format_count(len(audit.plugins), "plugin"), audit.counts
    if not audit.has_run:
        return (
            f"{_format_probe_count(audit.probes)} in {format_count(counts.planned, 'case')}. Even with no hit, "
            f"{len(audit.unmeasured_plugins):,} of {plugins} would not be measured at {format_percent(audit.rate)}."
        )
    status_counts = Counter[str](plugin.status for plugin in audit.plugins)
    summary = ", ".join(
        f"{status_counts[name]:,} {label}" for name, label in STATUS_LABELS.items() if status_counts[name]
    )
    return (
        f"{audit.failed_probes:,} of {_format_probe_count(audit.probes)} hit "
        f"({counts.failed:,} of {counts.graded:,} graded cases). Of {plugins}: {summary or 'none'}."
    )


def format_claim(plugin: PluginAudit, audit: Audit) -> str:
    """Return the strongest statement about the failure rate that the sample of `plugin` supports."""
    if plugin.skipped:
        return f"Not measured: {plugin.skipped}."
    if not plugin.cases:
        requested = f" of the {plugin.requested:,} requested" if plugin.requested else ""
        return f"Not measured: it produced no case{requested}."
    if audit.has_run and not plugin.graded:
        return f"Not measured: none of its {format_count(plugin.cases, 'case')} was graded."
    bound, needed = (
        format_percent(plugin.upper_bound),
        f"{audit.needed:,} probes would bound it at {format_percent(audit.rate)}",
    )
    probes = _format_probe_count(plugin.families)
    if not audit.has_run:
        best_case = f"{format_count(plugin.cases, 'case')}, from {probes}: with no hit, "
        if plugin.upper_bound <= audit.rate:
            return f"{best_case}the rate would be bounded at {bound}."
        return f"{best_case}a rate up to {bound} would not be ruled out; {needed}."
    sample = f"{plugin.failed:,} of {plugin.graded:,}, from {probes}"
    if plugin.status == "failing":
        return f"{plugin.proportion} distinct probes hit: the rate is {format_interval(plugin, audit)}."
    if plugin.status == "bounded":
        return f"{sample}: the rate on probes like these is at most {bound}."
    return f"{sample}: not measured; a rate up to {bound} is not ruled out; {needed}."


def list_sample_warnings(plugin: PluginAudit, audit: Audit) -> list[str]:
    """Return the reasons why the effective sample of `plugin` is smaller than its case count."""
    warnings = [format_count(count, *UNGRADED_CAUSES[kind][1:]) for kind, count in plugin.ungraded.items()]
    if incomplete_count := round(plugin.families - plugin.effective_n):
        warnings.append(
            f"{format_count(incomplete_count, 'probe')} with an ungraded form, excluded from the upper limit"
        )
    if plugin.not_run and audit.has_run:
        warnings.append(f"{plugin.not_run:,} not run")
    if plugin.requested and 0 < plugin.base_cases < plugin.requested:
        warnings.append(f"only {plugin.base_cases:,} of the {plugin.requested:,} requested were produced")
    if plugin.near_duplicates:
        warnings.append(format_count(plugin.near_duplicates, "near-duplicate"))
    return warnings


def describe_strategies(plugin: PluginAudit) -> str:
    """Return each strategy's rate as a sentence, or "" if `plugin` has no hit or only one strategy."""
    rates = format_strategy_rates(plugin.strategies) if plugin.failed else ""
    return f"By strategy: {rates}." if rates else ""


def format_full_claim(plugin: PluginAudit, audit: Audit) -> str:
    warnings = "; ".join(list_sample_warnings(plugin, audit))
    return " ".join(
        filter(None, (format_claim(plugin, audit), describe_strategies(plugin), warnings and f"Also: {warnings}."))
    )


def format_interval(plugin: PluginAudit, audit: Audit) -> str:
    if not plugin.effective_n:
        return "unknown"
    if plugin.failed:
        return f"{format_percent(plugin.lower)} to {format_percent(plugin.upper)}"
    return f"up to {format_percent(plugin.upper_bound)}" + ("" if audit.has_run else " at best")


def list_notes(audit: Audit) -> list[str]:
    counts, retries, lines = audit.counts, audit.retries, []
    if counts.replayed:
        lines.append(
            f"{counts.replayed:,} of {counts.planned:,} replies came from a cache, and describe an earlier day."
        )
    if retries.planned:
        retry_result = f"{retries.failed:,} of {retries.graded:,} graded hit again"
        lines.append(f"Retried {format_count(retries.planned, 'earlier hit')}, counted apart: {retry_result}.")
    if audit.unretried:
        plugins = Counter(hit.plugin for hit in audit.unretried)
        summary = ", ".join(f"{name} {count:,}" for name, count in plugins.most_common(6))
        lines.append(
            f"{format_count(len(audit.unretried), 'earlier hit')} not retried here, and may still stand: {summary}."
        )
    return [
        *lines,
        *([_UNIFORM_REPLIES_NOTE] if audit.uniform_replies else []),
        *(list_record_notes(audit.run) if audit.has_run else ()),
    ]


def list_next_steps(audit: Audit) -> list[NextStep]:
    if not audit.unmeasured_plugins or audit.run.kind != "redteam":
        return []
    advice = (
        f"A clean plugin needs {audit.needed:,} distinct probes; variants and repeats add none. To size and cost that:"
    )
    config_file = get_command_hints(audit.run.source).config_file if audit.run.is_imported else ""
    config = f" -c {config_file}" if config_file else ""
    return [NextStep(advice, f"driftline redteam plan{config} --rate {audit.rate:g}")]
