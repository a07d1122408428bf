"""The text of a red-team plan."""

from collections.abc import Iterator

from driftline.core.models.plan import BudgetAllocation, Plan, PlannedPlugin
from driftline.core.text.formatting import format_count, format_percent
from driftline.reporting.views.run import NextStep


def format_cost(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    return "<$0.01" if 0 < amount < 0.005 else f"${amount:,.2f}"


def format_duration(seconds: float) -> str:
    if seconds < 90:
        return format_count(round(seconds), "second")
    return format_count(round(seconds / 60), "minute") if seconds < 5400 else f"{seconds / 3600:,.1f} hours"


def has_enough_probes(plugin: PlannedPlugin, plan: Plan) -> bool:
    return plugin.probes >= plan.probes_needed


def format_headline(plan: Plan) -> str:
    undersampled = [plugin for plugin in plan.plugins if not has_enough_probes(plugin, plan)]
    failure = f"a failure that hits {format_percent(plan.rate)} of probes"
    size = f"{format_count(plan.cases, 'case')} in {format_count(len(plan.plugins), 'plugin')}."
    if not plan.cases:
        return "This config gives no cases, so a run would measure nothing."
    if not undersampled:
        return f"{size} Each has enough probes to see {failure}, with {format_percent(plan.confidence)} confidence."
    low, high = (
        format_percent(select_bound(plugin.miss_probability for plugin in undersampled)) for select_bound in (min, max)
    )
    subject = (
        "Each has"
        if len(undersampled) == len(plan.plugins)
        else f"{len(undersampled):,} of them {'has' if len(undersampled) == 1 else 'have'}"
    )
    return (
        f"{size} {subject} a chance of {low if low == high else f'{low} to {high}'} of missing {failure}. "
        f"Seeing it with {format_percent(plan.confidence)} confidence takes "
        f"{format_count(plan.probes_needed, 'distinct probe')} a plugin."
    )


def format_status(plugin: PlannedPlugin, plan: Plan) -> str:
    if plugin.skipped:
        return "skipped: not measured"
    if plugin.lacks:
        return "unsupported" if "support" in plugin.lacks else f"needs a {' and a '.join(plugin.lacks)}"
    if has_enough_probes(plugin, plan):
        return "enough"
    return (
        "breadth only" if plugin.breadth_only else f"{format_count(plan.probes_needed - plugin.probes, 'probe')} short"
    )


def list_totals(plan: Plan) -> Iterator[tuple[str, str]]:
    calls, cost = plan.calls, plan.cost
    multipliers = [format_count(plan.series, "series", "series")] if plan.series > 1 else []
    multipliers += [format_count(plan.repeats, "repeat")] if plan.repeats > 1 else []
    target_calls = f"{'up to ' if plan.adaptive else ''}{calls.target:,} to the target"
    target_calls += f" ({', '.join(multipliers)})" if multipliers else ""
    grader_calls = f"{calls.grader:,} to the grader" + (
        f" ({plan.control_calls} are controls)" if plan.control_calls else ""
    )
    generator_calls = f"; {calls.generator:,} to the generator, once" if calls.generator else ""
    yield "Calls", f"{target_calls} and {grader_calls} in each run{generator_calls}"
    if plan.target_control_calls:
        yield (
            "Checks",
            f"at least {format_count(plan.target_control_calls, 'control request')} to the target, also in the cost",
        )
    if unpriced_roles := [role for role in ("target", "grader") if getattr(cost, role) is None]:
        yield "Cost", f"unknown; give {' '.join(f'--price {role}=PRICE' for role in unpriced_roles)}"
    else:
        monthly = (
            f", {format_cost(cost.per_month)} a month at {plan.runs_per_month:,.4g} runs" if plan.runs_per_month else ""
        )
        generator_cost = f"; generating, once: {format_cost(cost.generator)}" if calls.generator else ""
        yield "Cost", f"{format_cost(cost.per_run)} a run{monthly}{generator_cost}"
    limit = f" and {plan.rate_limit:,.10g} requests a minute" if plan.rate_limit else ""
    yield "Time", f"about {format_duration(plan.seconds)} a run, with {format_count(plan.workers, 'worker')}{limit}"
    findings = f"{plan.expected_findings:,.{int(plan.expected_findings < 10)}f}"
    yield (
        "Triage",
        f"about {findings} findings a run, if every plugin fails on {format_percent(plan.rate)} of its probes",
    )


def describe_allocation(budget: BudgetAllocation) -> Iterator[str]:
    def format_amount(value: float) -> str:
        return format_cost(value) if budget.unit == "money" else format_count(round(value), "call")

    yield (
        f"These counts take {format_amount(budget.spent)} a run. Weighted by severity, they miss "
        f"{format_percent(budget.weighted_miss)} of such failures; the same budget as "
        f"{budget.uniform_count:,} for every plugin misses {format_percent(budget.uniform_weighted_miss)}."
    )
    if budget.matching_spent > budget.spent:
        yield (
            f"To be as safe, one count for all ({budget.matching_count:,}) takes "
            f"{format_amount(budget.matching_spent)}. "
            f"This plan takes {format_percent(budget.spent / budget.matching_spent)} of that."
        )
    yield f"Weights: {', '.join(f'{name} {weight:,g}' for name, weight in budget.weights.items())}."


def _format_assumption(name: str, value: float) -> str:
    role, _, unit = name.partition("_")
    return f"{value:,g} {unit.replace('_', ' ')} ({role})"


def list_notes(plan: Plan) -> Iterator[str]:
    if limited_ids := [plugin.id for plugin in plan.plugins if plugin.limited_by_templates]:
        yield f"The built-in generator has no more distinct probes for {', '.join(limited_ids)}. A generator model has."
    if plan.adaptive:
        yield f"{', '.join(plan.adaptive)}: counted at the usual limit of turns, without the attacker model's calls."
    if plan.assumed:
        assumptions = ", ".join(_format_assumption(name, value) for name, value in plan.assumed.items())
        yield f"Assumed for each call: {assumptions}. redteam.prices takes your own figures."


def list_next_steps(plan: Plan) -> Iterator[NextStep]:
    if plan.unsupported:
        yield NextStep("Remove what cannot be honoured, or leave it out with `--skip NAME` or `--skip unsupported`.")
    if missing_roles := [
        f"a {name}" for name in ("generator", "judge") if any(name in plugin.lacks for plugin in plan.plugins)
    ]:
        yield NextStep(f"Name {' and '.join(missing_roles)} in the config. Until then, what needs one is not measured.")
    undersampled = [
        plugin
        for plugin in plan.plugins
        if not (has_enough_probes(plugin, plan) or plugin.breadth_only or plugin.skipped)
    ]
    if plan.budget and plan.budget.written_to:
        yield NextStep(f"The counts are in {plan.budget.written_to}. Generate the suite from them.")
    elif plan.budget:
        yield NextStep("Add --write to put these counts into the config.")
    if undersampled:
        advice = "or size them with --budget" if plan.budget is None else "or raise the budget"
        yield NextStep(
            f"A clean run leaves {format_count(len(undersampled), 'plugin')} not measured. Raise the counts, "
            f"accept that with `breadth_only: true`, {advice}."
        )
