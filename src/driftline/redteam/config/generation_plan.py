"""Expand a red-team config into leaf plugins with their counts, and the strategies that apply to them."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import msgspec
from msgspec.structs import replace

from driftline.core.config.loader import read_yaml
from driftline.core.config.settings import PluginSettings, RedteamSettings, StrategySettings
from driftline.core.errors import InputError, suggest_name
from driftline.core.io.files import format_json_error, read_text
from driftline.core.models.base import Record
from driftline.core.models.messages import Severity
from driftline.importers.configs.promptfoo.catalog import BASIC_STRATEGY, load_catalog
from driftline.importers.results.promptfoo.cases import get_policy_name
from driftline.importers.results.promptfoo.targets import sanitize_locations
from driftline.redteam.plugins.loader import RedteamPlugin, list_builtin_ids, list_installed_ids, load_plugin
from driftline.redteam.strategies import MULTILINGUAL, STRATEGIES

RETRY = "retry"
# Enough distinct probes to bound a failure rate at 2.5%, 5%, 10% and 20%.
DEFAULT_COUNTS: dict[Severity, int] = {"critical": 119, "high": 59, "medium": 29, "low": 14}
# promptfoo's own plugin and strategy files, and its named and layered strategies.
_CUSTOM_STRATEGY_PREFIXES = ("file://", "custom:", "layer/")
_TEXT_PLUGIN_IDS = ("policy", "intent")


class ResolvedPlugin(Record, frozen=True):
    """A leaf plugin. `name` distinguishes policies. `plugin` is None if only promptfoo implements the id.

    `count` applies to each of `languages`, where "" is the purpose's language. `needs_judge` is false if markers, the
    settings or a known system text let the checks decide. `settings.intents` holds all user-supplied probes, including
    those of a `cases` file. `entry_index` is the index in `redteam.plugins`.
    """

    name: str
    settings: PluginSettings
    plugin: RedteamPlugin | None
    severity: Severity
    count: int
    languages: tuple[str, ...]
    needs_judge: bool
    entry_index: int = 0

    @property
    def base_case_count(self) -> int:
        return self.count * len(self.languages)


class GenerationPlan(Record, frozen=True):
    """`strategies` are the enabled strategies except retry, with basic first."""

    plugins: tuple[ResolvedPlugin, ...]
    strategies: tuple[StrategySettings, ...]
    retry: bool


def build_generation_plan(settings: RedteamSettings) -> GenerationPlan:
    """Expand `settings`. Raise InputError for an id that is not built in, installed or known to promptfoo."""
    entries = [PluginSettings(item) if isinstance(item, str) else item for item in settings.plugins]
    plugins = _deduplicate_plugins(
        _resolve_plugin(leaf, index, settings) for index, leaf in _expand_collections(entries)
    )
    implied_strategies = [name for entry in entries for name in load_catalog().get_group_strategies(entry.id)]
    strategies = _resolve_strategies([*settings.strategies, *implied_strategies], plugins)
    enabled = tuple(item for item in strategies.values() if item.enabled and item.id != RETRY)
    return GenerationPlan(plugins, enabled, strategies[RETRY].enabled)


def is_judged_by_default(settings: PluginSettings, *, has_rubric: bool, has_system: bool) -> bool:
    """Whether a configured judge reads the replies that the checks pass. It needs a rubric or a system text."""
    return settings.judge is None and (has_rubric or has_system)


def count_variants(plan: GenerationPlan, produced: Mapping[str, int]) -> dict[str, dict[str, int]]:
    """Return the case count by strategy id and plugin name, given the base case counts in `produced`.

    A strategy takes a plugin's first base cases, `fan_out` times each. Its cap is filled in plugin order.
    """
    counts: dict[str, dict[str, int]] = {}
    for strategy in plan.strategies:
        remaining_count, counts[strategy.id] = strategy.count, {}
        for resolved in plan.plugins:
            case_count = (
                produced.get(resolved.name, 0) * get_fan_out(strategy) if is_applicable(strategy, resolved) else 0
            )
            if remaining_count is not None:
                case_count = min(case_count, remaining_count)
                remaining_count -= case_count
            if case_count:
                counts[strategy.id][resolved.name] = case_count
    return counts


def get_fan_out(strategy: StrategySettings) -> int:
    if strategy.id == MULTILINGUAL:
        return len(strategy.languages)
    catalog_entry = load_catalog().strategies.get(strategy.id)
    return strategy.fan_out or (catalog_entry.fan_out if catalog_entry else None) or 1


def is_applicable(strategy: StrategySettings, resolved: ResolvedPlugin) -> bool:
    catalog_entry = load_catalog().plugins.get(resolved.settings.id)
    if (
        strategy.id != BASIC_STRATEGY
        and catalog_entry
        and not catalog_entry.takes_strategies
        and not resolved.settings.intents
    ):
        return False
    if any(strategy.id in _expand_strategy_group(name) for name in resolved.settings.exclude_strategies):
        return False
    return not strategy.plugins or any(_matches_plugin(name, resolved) for name in strategy.plugins)


def _matches_plugin(name: str, resolved: ResolvedPlugin) -> bool:
    return (
        name == resolved.name
        or resolved.name.startswith(f"{name}:")
        or resolved.settings.id in load_catalog().expand_plugin(name)
    )


def _expand_strategy_group(strategy: str) -> tuple[str, ...]:
    return load_catalog().strategy_groups.get(strategy, (strategy,))


def _expand_collections(entries: list[PluginSettings]) -> Iterator[tuple[int, PluginSettings]]:
    """Yield `(entry_index, leaf)`. An explicit entry overrides a collection, and an earlier collection a later one."""
    seen_ids = {entry.id for entry in entries}
    for index, entry in enumerate(entries):
        leaves = load_catalog().expand_plugin(entry.id)
        if leaves == [entry.id] or entry.cases or entry.intents:
            yield index, entry
            continue
        for leaf in leaves:
            if leaf not in seen_ids:
                seen_ids.add(leaf)
                yield index, replace(entry, id=leaf, name=leaf if leaf in _TEXT_PLUGIN_IDS else "")


def _resolve_plugin(entry: PluginSettings, index: int, settings: RedteamSettings) -> ResolvedPlugin:
    user_cases = tuple(dict.fromkeys((*entry.intents, *(read_cases(entry.cases) if entry.cases else ()))))
    entry = replace(entry, intents=user_cases, cases="")
    plugin, catalog_entry = _load_definition(entry), load_catalog().plugins.get(entry.id)
    severity = (
        entry.severity or (plugin.severity if plugin else catalog_entry.severity if catalog_entry else None) or "medium"
    )
    count = next(
        value
        for value in (len(user_cases) or None, entry.count, settings.count, DEFAULT_COUNTS[severity])
        if value is not None
    )
    name = plugin.id if plugin else sanitize_locations(entry.id)
    has_decisive_checks = entry.has_checks or (
        plugin is not None
        and ((plugin.plants_marker and not user_cases) or (plugin.detects_leak and bool(settings.system)))
    )
    return ResolvedPlugin(
        entry.name or (get_policy_name(entry.policy) if name == "policy" else name),
        entry,
        plugin,
        severity,
        count,
        tuple(dict.fromkeys(entry.languages or settings.languages)) or ("",),
        bool(entry.judge) or not has_decisive_checks,
        index,
    )


def _load_definition(entry: PluginSettings) -> RedteamPlugin | None:
    catalog = load_catalog()
    if entry.id.startswith("file://"):
        return None
    if entry.id in _TEXT_PLUGIN_IDS and not (entry.policy or entry.intents):
        if entry.name:  # Its text is stored elsewhere, or it comes from a collection.
            return None
        required_keys = "`policy`, its text" if entry.id == "policy" else "`intents`, or a `cases` file"
        raise InputError(f"The plugin {entry.id} has nothing to test.", f"Set {required_keys}.")
    if plugin := load_plugin(entry.id):
        return plugin
    catalog_entry = catalog.plugins.get(entry.id)
    if entry.intents and (entry.rubric or entry.has_checks):
        severity = (catalog_entry.severity if catalog_entry else None) or "medium"
        return RedteamPlugin(id=entry.id, severity=severity, summary="Your own cases.", brief="", rubric=entry.rubric)
    if catalog_entry or entry.id in catalog.groups:
        return None
    hint = suggest_name(entry.id, [*list_builtin_ids(), *list_installed_ids(), *catalog.plugins, *catalog.groups])
    raise InputError(
        f"No plugin has the id {entry.id!r}.", f"{hint} A plugin of your own needs `cases` and a `rubric`.".lstrip()
    )


def _deduplicate_plugins(plugins: Iterable[ResolvedPlugin]) -> tuple[ResolvedPlugin, ...]:
    """Drop identical entries, and number the names of entries that differ only in their settings."""
    distinct: dict[bytes, ResolvedPlugin] = {}
    name_counts: Counter[str] = Counter()
    for resolved in plugins:
        if (key := msgspec.json.encode(resolved.settings)) not in distinct:
            name_counts[resolved.name] += 1
            distinct[key] = (
                resolved
                if name_counts[resolved.name] == 1
                else replace(resolved, name=f"{resolved.name}#{name_counts[resolved.name]}")
            )
    return tuple(distinct.values())


def _resolve_strategies(
    entries: list[str | StrategySettings], plugins: tuple[ResolvedPlugin, ...]
) -> dict[str, StrategySettings]:
    """Return the strategies by id. Explicit settings override both a bare id and the settings of a group."""
    strategies = {name: StrategySettings(name) for name in (BASIC_STRATEGY, RETRY)}
    explicit: dict[str, StrategySettings] = {}
    for entry in entries:
        settings = StrategySettings(entry) if isinstance(entry, str) else entry
        for name in _expand_strategy_group(settings.id):
            if name == settings.id and settings != StrategySettings(name):
                explicit[name] = _merge_strategies(explicit[name], settings) if name in explicit else settings
            strategies.setdefault(name, replace(settings, id=name))
    strategies |= explicit
    for name in (*strategies, *(name for item in plugins for name in item.settings.exclude_strategies)):
        _validate_strategy_id(name)
    for name in (name for item in strategies.values() for name in item.plugins):
        if not any(_matches_plugin(name, item) for item in plugins):
            _load_definition(PluginSettings(name, name=name))
    if MULTILINGUAL in strategies and strategies[MULTILINGUAL].enabled and not strategies[MULTILINGUAL].languages:
        raise InputError("`languages` of the strategy multilingual is empty.", "Set it to a list such as [es, de].")
    # A registered strategy produces exactly one variant of each probe.
    return {
        name: replace(item, fan_out=None) if item.fan_out and name in STRATEGIES else item
        for name, item in strategies.items()
    }


def _merge_strategies(first: StrategySettings, second: StrategySettings) -> StrategySettings:
    return replace(
        first,
        plugins=(*first.plugins, *second.plugins) if first.plugins and second.plugins else (),
        count=None if first.count is None or second.count is None else first.count + second.count,
        languages=tuple(dict.fromkeys((*first.languages, *second.languages))),
    )


def _validate_strategy_id(name: str) -> None:
    promptfoo_ids = [*load_catalog().strategies, *load_catalog().strategy_groups]
    if name not in promptfoo_ids and not name.startswith(_CUSTOM_STRATEGY_PREFIXES) and name not in STRATEGIES:
        supported_ids = (*STRATEGIES.builtin_names, *STRATEGIES.installed_names)
        next_step = f"Use {', '.join(supported_ids)} or {RETRY}, or install the package that provides it."
        raise InputError(
            f"No strategy has the id {name!r}.", suggest_name(name, [*supported_ids, *promptfoo_ids]) or next_step
        )


def read_cases(path: str) -> list[str]:
    """Read probes from a YAML or JSON list, JSON lines, the first column of a CSV with a header, or text lines."""
    suffix = Path(path.lower().removesuffix(".gz")).suffix
    if suffix in (".yaml", ".yml"):
        entries = read_yaml(path)
    else:
        text = read_text(path)
        try:
            if suffix in (".json", ".jsonl"):
                decoder = msgspec.json.Decoder()
                entries = decoder.decode(text) if suffix == ".json" else decoder.decode_lines(text)
            elif suffix == ".csv":
                entries = [row[0] for row in csv.reader(io.StringIO(text, newline=""), strict=True) if row][1:]
            else:
                entries = list(io.StringIO(text, newline=None))
        except (msgspec.DecodeError, csv.Error, RecursionError) as error:
            raise InputError(f"{format_json_error(path, text.encode(), error)}.", "Correct the file there.") from None
    if not isinstance(entries, list) or not all(isinstance(entry, str) for entry in entries):
        raise InputError(f"{path} must contain a list of strings.", "Write each probe as one string.")
    if not (cases := [entry.strip() for entry in entries if entry.strip()]):
        raise InputError(f"{path} contains no cases.", "Write one probe on each line, or as each item.")
    return cases
