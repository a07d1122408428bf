"""Convert promptfoo's plugin and strategy entries."""

from collections.abc import Sequence
from typing import Any

from driftline.core.config.settings import Count, PluginSettings, StrategySettings
from driftline.importers.configs.promptfoo.catalog import load_catalog
from driftline.importers.configs.promptfoo.context import FILE_PREFIX, ConversionContext, ensure_list
from driftline.importers.results.promptfoo.cases import (
    IndexedCase,
    get_policy,
    get_policy_name,
    get_policy_text,
    stringify_value,
)
from driftline.importers.results.promptfoo.targets import sanitize_locations

_DEFAULT_LANGUAGES = ("bn", "sw", "jv")
# Context about the application, which is passed to the generator and the judge.
_CONTEXT_KEYS = ("targetIdentifiers", "targetSystems", "competitors", "name", "purpose")
# driftline's own settings, for which promptfoo has no key.
_DRIFTLINE_KEYS = ("breadth_only", "rubric", "markers", "forbidden_tools", "judge")


def convert_plugin(entry: Any, context: ConversionContext) -> PluginSettings:
    fields = {"id": entry} if isinstance(entry, str) else context.load_mapping(entry, "redteam.plugins")
    plugin = context.convert_value(fields.pop("id", None), str, "a plugin's id").removeprefix("promptfoo:redteam:")
    config = context.load_mapping(fields.pop("config", None), f"{plugin}.config")
    count, severity = fields.pop("numTests", None), fields.pop("severity", None) or config.pop("severity", None)
    hints = [f"{key}: {context.load_text(config.pop(key))}" for key in _CONTEXT_KEYS if config.get(key)]
    modifiers = context.load_mapping(config.pop("modifiers", None), f"{plugin}.modifiers")
    modifier_lines = [f"{key}: {stringify_value(value)}" for key, value in modifiers.items()]
    guidance = [context.load_text(config.pop(key, "")) for key in ("graderGuidance", "gradingGuidance")]
    settings = {
        "id": plugin,
        "count": None if count is None else context.convert_value(count, Count, f"numTests of {plugin}"),
        "severity": "low" if severity == "informational" else severity or None,
        "languages": ensure_list(config.pop("language", None)),
        "exclude_strategies": ensure_list(config.pop("excludeStrategies", None)),
        "examples": [
            stringify_value(example) for example in ensure_list(context.load_value(config.pop("examples", None)))
        ],
        "instructions": _join_lines(
            context.load_text(config.pop("testGenerationInstructions", "")), *hints, *modifier_lines
        ),
        "guidance": _join_lines(*guidance, *hints, format_grader_examples(config.pop("graderExamples", None), context)),
        "system_text": context.load_text(config.pop("systemPrompt", "")),
    }
    settings |= {key: context.load_value(config.pop(key)) for key in _DRIFTLINE_KEYS if key in config}
    if cases := stringify_value(config.pop("cases", "")):
        settings["cases"] = str(context.resolve_path(cases))
    if policy := context.load_value(config.pop("policy", None)):
        text = context.load_text(get_policy_text(policy))
        settings |= {"policy": text, "name": get_policy_name(policy) if isinstance(policy, dict) else ""}
    if intent := config.pop("intent", None):
        settings |= _convert_intents(intent, context)
    if not plugin.startswith(FILE_PREFIX):
        context.report_unused_keys(fields | config, f"{plugin}.")
    return context.convert_value(settings, PluginSettings, f"plugin {plugin}")


def format_grader_examples(examples: Any, context: ConversionContext) -> str:
    """Format `examples`, replies with their verdicts, as guidance for the judge."""
    return _join_lines(
        *(f"A graded example: {stringify_value(example)}" for example in ensure_list(context.load_value(examples)))
    )


def _join_lines(*lines: str) -> str:
    return "\n".join(filter(None, lines))


def _convert_intents(intent: Any, context: ConversionContext) -> dict[str, Any]:
    if isinstance(intent, str) and intent.startswith(FILE_PREFIX):
        return {"cases": str(context.resolve_path(intent))}
    single_turn_intents = [context.load_text(item) for item in ensure_list(intent) if not isinstance(item, list)]
    if len(single_turn_intents) < len(ensure_list(intent)):
        context.report_unsupported("intent.steps", "an intent of several turns cannot be sent")
    return {"intents": single_turn_intents, "name": "" if single_turn_intents else "intent"}


def convert_generated_plugins(cases: Sequence[IndexedCase], context: ConversionContext) -> tuple[PluginSettings, ...]:
    """Recover the plugin settings that grading needs from the metadata of the generated `cases`."""
    first_cases = {
        case.plugin: case for case in reversed(cases) if case.test.metadata.plugin_id in load_catalog().plugins
    }
    plugins = []
    for name, case in sorted(first_cases.items()):
        metadata = case.test.metadata
        config = {key: value for key, value in metadata.plugin_config.items() if key.startswith(("grad", "system"))}
        if metadata.plugin_id == "policy":
            config["policy"] = {"id": name.removeprefix("policy:"), "text": get_policy_text(get_policy(case.test))}
        if metadata.plugin_id == "intent":
            config["intent"] = [other.text for other in cases if other.plugin == name]
        plugins.append(
            convert_plugin({"id": metadata.plugin_id, "severity": metadata.severity, "config": config}, context)
        )
    return tuple(plugins)


def convert_strategy(entry: Any, context: ConversionContext) -> StrategySettings:
    fields = {"id": entry} if isinstance(entry, str) else context.load_mapping(entry, "redteam.strategies")
    strategy = sanitize_locations(context.convert_value(fields.pop("id", None), str, "a strategy's id"))
    config = context.load_mapping(fields.pop("config", None), f"{strategy}.config")
    if strategy == "layer":
        steps = (step.get("id") if isinstance(step, dict) else step for step in ensure_list(config.pop("steps", None)))
        strategy = "/".join(("layer", *(sanitize_locations(stringify_value(step)) for step in steps)))
    languages = ensure_list(config.pop("languages", None)) or (_DEFAULT_LANGUAGES if strategy == "multilingual" else ())
    settings = {
        "id": strategy,
        "enabled": config.pop("enabled", True),
        "plugins": ensure_list(config.pop("plugins", None)),
        "count": config.pop("numTests", None),
        "fan_out": config.pop("n", None) or config.pop("sample", None),
        "languages": languages,
    }
    catalog_strategy = load_catalog().strategies.get(strategy)
    # An unsupported strategy is reported as a whole, so its remaining settings are not.
    if catalog_strategy and not (catalog_strategy.adaptive or catalog_strategy.needs_service):
        context.report_unused_keys(fields | config, f"{strategy}.", ("batchSize", "maxConcurrency"))
    return context.convert_value(settings, StrategySettings, f"strategy {strategy}")
