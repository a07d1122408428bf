"""A newly generated red-team suite in a terminal."""

from collections import Counter

from driftline.core.text.formatting import format_count
from driftline.reporting.terminal.buffer import TerminalBuffer
lazy from driftline.redteam.generation.generator import Generated, GenerationShortfall


def render_generation(generated: Generated) -> TerminalBuffer:
    buffer, generation = TerminalBuffer(), generated.suite.redteam
    if generation is None:
        return buffer
    probes = [case.probe for case in generated.suite.cases if case.probe]
    cases = Counter(probe.plugin for probe in probes)
    families = Counter(plugin for plugin, _ in {(probe.plugin, probe.family) for probe in probes})
    headline = (
        f"Generated {format_count(len(probes), 'case')} in {format_count(families.total(), 'family', 'families')}."
    )
    buffer.add_heading(headline, f"{'exploratory ' if generation.exploratory else ''}suite {generation.hash}")
    source = f"Generator {generation.generator}, seed {generation.seed}"
    if generated.calls:
        source += f": {format_count(generated.calls, 'call')}"
        source += f", {format_count(generated.rejected_duplicates, 'near-duplicate')} rejected"
    buffer.add_paragraph(f"{source}.", "dim")
    buffer.add_blank_line()
    rows = [
        [plugin.id, plugin.severity or "-"]
        + [f"{count:,}" for count in (plugin.requested or 0, plugin.produced, families[plugin.id], cases[plugin.id])]
        for plugin in generation.plugins
        if not plugin.skipped
    ]
    buffer.add_table(("Plugin", "Severity", "Requested", "Produced", "Families", "Cases"), rows, key_column_count=1)
    buffer.add_blank_line()
    buffer.add_paragraphs(map(_describe_shortfall, generated.warnings), label=("Warning: ", "warn"))
    for reason in dict.fromkeys(plugin.skipped for plugin in generation.plugins if plugin.skipped):
        names = ", ".join(plugin.id for plugin in generation.plugins if plugin.skipped == reason)
        buffer.add_paragraph(f"{names}: {reason}.", label=("Not measured: ", "warn"))
    if generation.skipped:
        buffer.add_paragraph(f"{', '.join(generation.skipped)}.", label=("Skipped: ", "warn"))
    return buffer


def _describe_shortfall(shortfall: GenerationShortfall) -> str:
    if shortfall.of == "families":
        return (
            f"{shortfall.plugin} has {format_count(shortfall.requested, 'case')} but only "
            f"{format_count(shortfall.produced, 'distinct probe')}. "
            "Further wordings of a probe do not tighten its bound."
        )
    detail = f" The generator's last fault: {shortfall.detail}" if shortfall.detail else ""
    counts = f"{shortfall.produced:,} of the {shortfall.requested:,} {shortfall.of}"
    return f"{shortfall.plugin} has {counts} requested.{detail}"
