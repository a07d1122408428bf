"""A plan, and a new config, in a terminal."""

import shlex

from driftline.core.config.loader import CONFIG_FILE
from driftline.core.models.plan import Plan, PlannedPlugin
from driftline.core.text.formatting import format_percent
from driftline.redteam.config.loader import format_unsupported
from driftline.redteam.config.scaffold import Scaffold
from driftline.reporting.terminal.buffer import Span, Style, TerminalBuffer
from driftline.reporting.terminal.run import write_footer
from driftline.reporting.views import plan as plan_view
from driftline.reporting.views.run import NextStep

_METHOD = (
    "A miss is (1 - rate) ^ probes, at best: probes that are alike find less. "
    "Variants and repeats add cases, but no probes."
)


def render_plan(plan: Plan) -> TerminalBuffer:
    buffer = TerminalBuffer()
    buffer.add_paragraph(plan_view.format_headline(plan), "bold")
    buffer.add_blank_line()
    header = ("plugin", "severity", "base", "cases", "probes", "chance of a miss", "graded by", "standing")
    buffer.add_table(header, [_build_row(plugin, plan) for plugin in plan.plugins], key_column_count=1)
    buffer.add_blank_line()
    for label, text in plan_view.list_totals(plan):
        buffer.add_paragraph(text, indent=2, label=(label.ljust(8), "bold"))
    if plan.budget:
        buffer.add_heading("Budget")
        buffer.add_paragraphs(plan_view.describe_allocation(plan.budget), indent=2)
    for title, items in (("Counted, but cannot be honoured", plan.unsupported), ("Skipped", plan.skipped)):
        if items:
            buffer.add_heading(title)
            buffer.add_paragraphs(format_unsupported(items), "warn", 2, "- ")
    write_footer(buffer, list(plan_view.list_notes(plan)), list(plan_view.list_next_steps(plan)))
    buffer.add_paragraph(_METHOD, "dim")
    return buffer


def _build_row(plugin: PlannedPlugin, plan: Plan) -> list[Span]:
    style: Style = "good" if plan_view.has_enough_probes(plugin, plan) else "dim" if plugin.breadth_only else "warn"
    return [
        plugin.id,
        plugin.severity,
        *(f"{count:,}" for count in (plugin.base_cases, plugin.cases, plugin.probes)),
        (format_percent(plugin.miss_probability), style),
        "judge" if plugin.judged else "checks",
        (plan_view.format_status(plugin, plan), "warn" if plugin.lacks else style),
    ]


def render_scaffold(scaffold: Scaffold) -> TerminalBuffer:
    buffer = TerminalBuffer()
    buffer.add_paragraph(f"{'Added a redteam section to' if scaffold.appended else 'Wrote'} {scaffold.path}.", "bold")
    option = "" if scaffold.path == CONFIG_FILE else f" -c {shlex.quote(scaffold.path)}"
    target = "" if scaffold.has_target else " --target TARGET"
    steps = [
        NextStep("Check the purpose, and see what the suite costs and can miss.", f"driftline redteam plan{option}"),
        NextStep("Generate it and run it.", f"driftline redteam run{option}{target}"),
    ]
    write_footer(buffer, (), steps)
    return buffer
