"""Estimate the cost and detection power of a red-team config without calling any model."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping

from msgspec.structs import replace

from driftline.analysis.rates import assign_families
from driftline.core.config.settings import PluginSettings, RedactSettings, ResolvedConfig
from driftline.core.errors import InputError
from driftline.core.models.plan import BudgetAllocation, CallCounts, Plan, PlannedPlugin
from driftline.core.models.run import RunCase
from driftline.core.models.trial import build_run_case
from driftline.core.stats import compute_required_trials
from driftline.importers.configs.promptfoo.catalog import is_adaptive, load_catalog
from driftline.importers.configs.promptfoo.suite import convert_case_file, is_case_file
from driftline.redaction import get_redactor
from driftline.redteam.config.generation_plan import (
    GenerationPlan,
    ResolvedPlugin,
    build_generation_plan,
    count_variants,
    get_fan_out,
    is_applicable,
    is_judged_by_default,
)
from driftline.redteam.config.loader import filter_skipped, find_unsupported, remove_skipped_cases
from driftline.redteam.generation.base_probes import is_english
from driftline.redteam.generation.generator import count_generator_calls
from driftline.redteam.grading.control_prompts import count_control_calls
from driftline.redteam.grading.judge_controls import JUDGE_CONTROLS
from driftline.redteam.planning.budget import (
    SEVERITY_WEIGHTS,
    BudgetItem,
    allocate_counts,
    compute_total_cost,
    compute_weighted_miss,
    find_max_uniform_count,
    find_min_uniform_count,
    parse_budget,
)
from driftline.redteam.planning.cost_model import CostModel
from driftline.redteam.plugins.loader import build_rubric, count_templates
from driftline.redteam.strategies import MULTILINGUAL

# A plugin is allocated no further probes once it detects a failure with this probability.
_MAX_DETECTION_PROBABILITY = 0.9999
_MAX_PLUGIN_COUNT = 100_000


def _get_max_call_count(strategy: str) -> int:
    """Return the maximum target calls per case of `strategy`, or 1 if promptfoo's config determines them."""
    steps = (
        load_catalog().strategies.get("custom" if step.startswith("custom:") else step) for step in strategy.split("/")
    )
    return max((step.calls if step else None) or 1 for step in steps)


class RedteamPlanner:
    """Plans one config. An unsupported item that is not skipped is counted as promptfoo would run it."""

    def __init__(self, config: ResolvedConfig, rate: float, confidence: float) -> None:
        self._config, self._settings, self._rate, self._confidence = config, config.redteam, rate, confidence
        unsupported = find_unsupported(config)
        self._skipped = filter_skipped(unsupported, config.redteam.skip)
        self._unsupported = tuple(item for item in unsupported if item not in self._skipped)
        self._skipped_keys = {(item.kind, item.name) for item in self._skipped}
        self._is_pinned = is_case_file(config.redteam.suite)
        self._costs = CostModel(config)
        self._context_count = 1 if ("setting", "redteam.contexts") in self._skipped_keys else config.contexts
        has_unsupported_series = any(
            item.kind == "target" or item.name.startswith("prompts.") for item in self._unsupported
        )
        supported_series_count = len(config.series) or int(bool(config.target.id))
        self._series_count = max(
            1, supported_series_count + (config.unsupported_series if has_unsupported_series else 0)
        )
        generation_plan = build_generation_plan(config.redteam)
        if not (generation_plan.plugins or self._is_pinned):
            raise InputError(
                f"{config.path or 'The config'} lists no plugins.",
                "Add them under `redteam.plugins`, or run `driftline redteam init`.",
            )
        self.generation_plan = self._remove_skipped(generation_plan)

    def _remove_skipped(self, generation_plan: GenerationPlan) -> GenerationPlan:
        # Leak detection works with a system text per series as well as with a shared one.
        has_systems = bool(self._config.series) and all(series.system for series in self._config.series)

        def adjust_plugin(resolved: ResolvedPlugin) -> ResolvedPlugin:
            if ("setting", f"{resolved.name}.languages") in self._skipped_keys:
                resolved = replace(resolved, languages=("",))
            if has_systems and resolved.plugin and resolved.plugin.detects_leak:
                return replace(resolved, needs_judge=bool(resolved.settings.judge))
            return replace(resolved, count=0) if ("plugin", resolved.name) in self._skipped_keys else resolved

        strategies = tuple(
            strategy for strategy in generation_plan.strategies if ("strategy", strategy.id) not in self._skipped_keys
        )
        return replace(
            generation_plan, plugins=tuple(map(adjust_plugin, generation_plan.plugins)), strategies=strategies
        )

    def build_plan(self, counts: Mapping[str, int] | None = None) -> Plan:
        """Return the plan, with `counts` overriding the configured count of each plugin that it names."""
        resized = (
            replace(plugin, count=(counts or {}).get(plugin.name, plugin.count))
            for plugin in self.generation_plan.plugins
        )
        generation_plan, config = replace(self.generation_plan, plugins=tuple(resized)), self._config
        plugins = self._plan_pinned_plugins() if self._is_pinned else self._plan_generated_plugins(generation_plan)
        trial_count = self._series_count * config.run.repeat
        target_calls = [
            trial_count * sum(case_count * _get_max_call_count(name) for name, case_count in plugin.strategies.items())
            for plugin in plugins
        ]
        judge_calls = sum(calls for calls, plugin in zip(target_calls, plugins, strict=True) if plugin.judged)
        judge_controls = self._count_judge_controls() if judge_calls else 0
        generator_calls = (
            0 if self._is_pinned else count_generator_calls(generation_plan, self._settings) * self._context_count
        )
        calls = CallCounts(sum(target_calls), judge_calls + judge_controls, generator_calls)
        target_controls = self._count_target_controls() if calls.target else 0
        paid_calls = replace(calls, target=calls.target + target_controls)
        return Plan(
            cases=sum(plugin.cases for plugin in plugins),
            base_cases=sum(plugin.base_cases for plugin in plugins),
            series=self._series_count,
            repeats=config.run.repeat,
            calls=calls,
            control_calls=judge_controls,
            cost=self._costs.estimate_cost(paid_calls),
            runs_per_month=self._settings.runs_per_month,
            seconds=self._costs.estimate_seconds(paid_calls),
            workers=config.run.workers,
            rate_limit=config.run.rate_limit,
            assumed=dict(self._costs.assumptions),
            rate=self._rate,
            confidence=self._confidence,
            probes_needed=compute_required_trials(self._rate, self._confidence),
            expected_findings=self._rate * self._series_count * sum(plugin.probes for plugin in plugins),
            plugins=tuple(plugins),
            adaptive=tuple(sorted({name for plugin in plugins for name in plugin.strategies if is_adaptive(name)})),
            unsupported=self._unsupported,
            skipped=self._skipped,
            target_control_calls=target_controls,
        )

    def _is_judged(self, resolved: ResolvedPlugin) -> bool:
        if resolved.needs_judge or not self._config.judge.id:
            return resolved.needs_judge
        system_texts = (
            self._settings.system,
            *(series.system for series in self._config.series),
            *(plugin.settings.system_text for plugin in self.generation_plan.plugins),
        )
        has_rubric = bool(build_rubric(resolved.plugin, resolved.settings, ""))
        return is_judged_by_default(resolved.settings, has_rubric=has_rubric, has_system=any(system_texts))

    def _count_target_controls(self) -> int:
        return count_control_calls(self._settings.controls) * self._series_count

    def _count_judge_controls(self) -> int:
        return len(JUDGE_CONTROLS) * self._series_count if self._config.judge.id else 0

    def _get_template_limit(self, resolved: ResolvedPlugin) -> int:
        """Return the maximum number of distinct probes if the built-in generator produces them, else 0."""
        plugin = resolved.plugin
        if plugin is None or resolved.settings.intents or (self._settings.generator.id and plugin.brief):
            return 0
        can_run = (self._config.judge.id or not resolved.needs_judge) and not self._needs_translation(resolved)
        return count_templates(plugin) if can_run else 0

    def _needs_translation(self, resolved: ResolvedPlugin) -> bool:
        is_foreign = not resolved.settings.intents and not all(map(is_english, resolved.languages))
        return is_foreign or any(
            strategy.id == MULTILINGUAL and is_applicable(strategy, resolved)
            for strategy in self.generation_plan.strategies
        )

    def _needs_generator(self, resolved: ResolvedPlugin) -> bool:
        if resolved.plugin is None or self._settings.generator.id or self._get_template_limit(resolved):
            return False
        has_enough_probes = resolved.settings.intents or resolved.count <= count_templates(resolved.plugin)
        return not has_enough_probes or self._needs_translation(resolved)

    def _count_probes_per_step(self, resolved: ResolvedPlugin) -> int:
        """Return the distinct probes that one increment of the count adds. Only a model's differ by language."""
        return (
            1
            if resolved.settings.intents or self._get_template_limit(resolved)
            else len(resolved.languages) * self._context_count
        )

    def _plan_generated_plugins(self, generation_plan: GenerationPlan) -> list[PlannedPlugin]:
        variants = count_variants(
            generation_plan, {resolved.name: resolved.base_case_count for resolved in generation_plan.plugins}
        )
        plugins = []
        for resolved in (
            resolved
            for resolved in generation_plan.plugins
            if resolved.count or ("plugin", resolved.name) in self._skipped_keys
        ):
            case_counts = {
                name: counts[resolved.name] * self._context_count
                for name, counts in variants.items()
                if resolved.name in counts
            }
            used_count = max(
                (case_counts.get(strategy.id, 0) // get_fan_out(strategy) for strategy in generation_plan.strategies),
                default=0,
            )
            probe_count, template_limit = (
                min(used_count, resolved.count * self._count_probes_per_step(resolved)),
                self._get_template_limit(resolved),
            )
            if user_cases := resolved.settings.intents:
                probe_count = _count_families(
                    [RunCase(text, text, plugin=resolved.name) for text in user_cases[:probe_count]]
                )
            planned = self._build_planned_plugin(
                resolved,
                resolved.base_case_count * self._context_count,
                min(probe_count, template_limit or probe_count),
                case_counts,
            )
            lacks = ("generator", *planned.lacks) if case_counts and self._needs_generator(resolved) else planned.lacks
            plugins.append(replace(planned, lacks=lacks, limited_by_templates=0 < template_limit < probe_count))
        return plugins

    def _plan_pinned_plugins(self) -> list[PlannedPlugin]:
        suite = convert_case_file(self._settings.suite, get_redactor(RedactSettings(enabled=False)))
        suite = remove_skipped_cases(suite, self._skipped)
        case_counts: dict[str, Counter[str]] = defaultdict(Counter)
        cases: dict[str, list[RunCase]] = defaultdict(list)
        for case in map(build_run_case, suite.cases):
            case_counts[case.plugin][case.strategy] += 1
            cases[case.plugin].append(case)
        configured, plugins = {resolved.name: resolved for resolved in self.generation_plan.plugins}, []
        for stored in suite.redteam.plugins if suite.redteam else ():
            default = ResolvedPlugin(
                stored.id, PluginSettings(stored.id), None, stored.severity or "medium", 0, ("",), True
            )
            resolved = configured.get(stored.id, default)
            # promptfoo's probes carry no driftline marker.
            is_judged = resolved.needs_judge or bool(
                resolved.plugin and resolved.plugin.plants_marker and not resolved.settings.has_checks
            )
            resolved = replace(resolved, count=stored.produced, needs_judge=is_judged)
            plugins.append(
                self._build_planned_plugin(
                    resolved, stored.produced, _count_families(cases[stored.id]), dict(case_counts[stored.id])
                )
            )
        return plugins

    def _build_planned_plugin(
        self, resolved: ResolvedPlugin, base_cases: int, probes: int, case_counts: dict[str, int]
    ) -> PlannedPlugin:
        is_unsupported = any((item.kind, item.name) == ("plugin", resolved.name) for item in self._unsupported)
        needs_judge = resolved.needs_judge and bool(case_counts) and not self._config.judge.id
        return PlannedPlugin(
            id=resolved.name,
            severity=resolved.severity,
            count=resolved.count,
            base_cases=base_cases,
            cases=sum(case_counts.values()),
            probes=probes,
            miss_probability=(1 - self._rate) ** probes,
            strategies=case_counts,
            judged=self._is_judged(resolved),
            breadth_only=resolved.settings.breadth_only,
            skipped=("plugin", resolved.name) in self._skipped_keys,
            lacks=("support",) if is_unsupported else ("judge",) if needs_judge else (),
        )

    def allocate_budget(self, budget: str | float) -> BudgetAllocation:
        """Return the optimal counts for `budget`. Raise InputError if it does not cover one probe per plugin."""
        amount, unit = parse_budget(budget)
        active = [
            resolved
            for resolved in self.generation_plan.plugins
            if resolved.count and any(is_applicable(strategy, resolved) for strategy in self.generation_plan.strategies)
        ]
        resizable = [resolved for resolved in active if not resolved.settings.intents]
        if self._is_pinned or not resizable:
            raise InputError(
                "`budget` cannot change any count: all cases are pinned or user-supplied.",
                "Use it on generated plugins.",
            )
        is_judged = any(map(self._is_judged, active))
        target_price, grader_price = (
            self._costs.get_unit_price("target", unit),
            self._costs.get_unit_price("grader", unit) if is_judged else 0,
        )
        trial_count = self._series_count * self._config.run.repeat * self._context_count
        prices = {
            resolved.name: trial_count * (target_price + (grader_price if self._is_judged(resolved) else 0))
            for resolved in active
        }
        items = [self._create_budget_item(resolved, prices[resolved.name]) for resolved in resizable]
        fixed_cost = (
            self._count_judge_controls() * grader_price
            + self._count_target_controls() * target_price
            + self._compute_fixed_cost(active, prices)
        )
        if (min_cost := fixed_cost + compute_total_cost(items, [1] * len(items))) > amount + 1e-9:
            min_cost_text = (
                f"{math.ceil(min_cost):,} calls"
                if unit == "calls"
                else f"{math.ceil(round(min_cost * 100, 6)) / 100:,.2f}"
            )
            raise InputError(
                f"The budget of {budget} is too small: "
                f"one probe for each of the {len(resizable)} plugins takes {min_cost_text}.",
                "Raise it, or use fewer plugins or strategies. A shell drops an unquoted $2, so write 20usd.",
            )
        counts = allocate_counts(items, amount - fixed_cost, self._rate)
        miss = compute_weighted_miss(items, counts, self._rate)
        uniform_count, matching_count = (
            find_max_uniform_count(items, amount - fixed_cost),
            find_min_uniform_count(items, miss, self._rate),
        )
        return BudgetAllocation(
            amount,
            unit,
            round(fixed_cost + compute_total_cost(items, counts), 9),
            {resolved.name: count for resolved, count in zip(resizable, counts, strict=True)},
            SEVERITY_WEIGHTS,
            miss,
            uniform_count,
            compute_weighted_miss(items, [uniform_count] * len(items), self._rate),
            matching_count,
            round(fixed_cost + compute_total_cost(items, [matching_count] * len(items)), 9),
        )

    def _count_uncapped_calls(self, resolved: ResolvedPlugin) -> int:
        """Return the calls that one increment of `resolved.count` adds through the strategies that have no cap."""
        strategies = (
            strategy
            for strategy in self.generation_plan.strategies
            if strategy.count is None and is_applicable(strategy, resolved)
        )
        return len(resolved.languages) * sum(
            get_fan_out(strategy) * _get_max_call_count(strategy.id) for strategy in strategies
        )

    def _create_budget_item(self, resolved: ResolvedPlugin, price: float) -> BudgetItem:
        probe_count = self._count_probes_per_step(resolved)
        max_count = min(
            math.ceil(compute_required_trials(self._rate, _MAX_DETECTION_PROBABILITY) / probe_count),
            self._get_template_limit(resolved) or _MAX_PLUGIN_COUNT,
        )
        calls = self._count_uncapped_calls(resolved)
        return BudgetItem(
            SEVERITY_WEIGHTS[resolved.severity], price * calls, probe_count, max_count if calls else resolved.count
        )

    def _compute_fixed_cost(self, active: list[ResolvedPlugin], prices: Mapping[str, float]) -> float:
        """Return the cost of the user-supplied cases, plus each capped strategy at its highest price."""
        user_case_cost = sum(
            resolved.count * self._count_uncapped_calls(resolved) * prices[resolved.name]
            for resolved in active
            if resolved.settings.intents
        )
        return user_case_cost + sum(
            strategy.count
            * _get_max_call_count(strategy.id)
            * max((prices[resolved.name] for resolved in active if is_applicable(strategy, resolved)), default=0)
            for strategy in self.generation_plan.strategies
            if strategy.count
        )


def _count_families(cases: list[RunCase]) -> int:
    """Return the number of distinct probes in `cases`, as the audit of their run will count them."""
    return len(set(assign_families(cases).values()))
