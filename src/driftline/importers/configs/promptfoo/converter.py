"""Convert a promptfoo config to driftline's settings.

Each converter pops the keys that it supports. The remaining keys are reported as unsupported.
"""

from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from driftline.core.config.settings import (
    Count,
    JudgeSettings,
    RedteamSettings,
    ResolvedConfig,
    RunSettings,
    Series,
    TargetSettings,
)
from driftline.core.errors import InputError
from driftline.core.io.files import PathLike
from driftline.core.text.formatting import disambiguate_names
from driftline.importers.configs.promptfoo.catalog import DEFAULT_NUM_TESTS
from driftline.importers.configs.promptfoo.context import FILE_PREFIX, ConversionContext, ensure_list, stringify_keys
from driftline.importers.configs.promptfoo.plugins import (
    convert_generated_plugins,
    convert_plugin,
    convert_strategy,
    format_grader_examples,
)
from driftline.importers.configs.promptfoo.prompts import ConvertedPrompt, convert_prompts
from driftline.importers.configs.promptfoo.suite import is_case_file, load_case_file
from driftline.importers.configs.promptfoo.targets import ProviderRole, convert_provider
from driftline.importers.results.promptfoo.cases import stringify_value
from driftline.providers.targets.template import PROMPT_PLACEHOLDER

_PROMPTFOO_KEYS = {"targets", "providers", "prompts", "tests", "defaultTest", "description", "evaluateOptions"}
# These affect only promptfoo's display and storage.
_DISPLAY_KEYS = """$schema description tags metadata sharing share outputPath output writeLatestResults showProgressBar
    cache table verbose progressBar write frameworks""".split()

_Section = dict[str, Any]


def is_promptfoo_config(path: PathLike, content: object) -> bool:
    if not isinstance(content, dict):
        return False
    has_counts = "numTests" in str(content.get("redteam")) and "target" not in content
    return bool(_PROMPTFOO_KEYS & content.keys()) or has_counts or Path(path).name.startswith("promptfooconfig")


def convert_promptfoo_config(path: PathLike, content: _Section, base: ResolvedConfig) -> ResolvedConfig:
    """Convert `content`, the config at `path`. `base` supplies the settings for which promptfoo has no key."""
    context, root = ConversionContext(Path(path)), stringify_keys(content)
    has_cases = is_case_file(path)
    if "redteam" not in root and not has_cases:
        raise InputError(f"{path} has no `redteam` section.", "Add one, or start from `driftline redteam init`.")
    redteam, default_test = (context.load_mapping(root.pop(key, None), key) for key in ("redteam", "defaultTest"))
    options = context.load_mapping(default_test.pop("options", None), "defaultTest.options")
    context.env = {
        name: stringify_value(value) for name, value in context.load_mapping(root.pop("env", None), "env").items()
    }
    variables = context.load_mapping(default_test.pop("vars", None), "defaultTest.vars")
    variable = stringify_value(redteam.pop("injectVar", "")) or (load_case_file(path)[1].variable if has_cases else "")
    context.variables = {name: context.load_value(value) for name, value in variables.items() if name != "prompt"}
    generator, judge = redteam.pop("provider", None), options.pop("provider", None)
    settings = _convert_redteam(redteam, root, base.redteam, context)
    if not has_cases:
        settings = replace(settings, generator=_convert_auxiliary_model(generator, "generator", context))
    series, unsupported_count = _convert_series(root, variable, context)
    single_series = series[0] if len(series) == 1 else Series("", TargetSettings())
    resolved = replace(
        base,
        target=single_series.target,
        judge=JudgeSettings(**msgspec.structs.asdict(_convert_auxiliary_model(judge or generator, "judge", context))),
        run=_convert_run_settings(root, redteam, base.run, context),
        redteam=replace(settings, system=single_series.system, prompt=single_series.prompt),
        is_promptfoo=True,
        series=tuple(series) if len(series) > 1 else (),
        unsupported_series=unsupported_count,
        contexts=1 if has_cases else len(ensure_list(redteam.get("contexts"))) or 1,
    )
    for remaining, prefix in (
        (root, ""),
        (redteam, "redteam."),
        (default_test, "defaultTest."),
        (options, "defaultTest.options."),
    ):
        context.report_unused_keys(remaining, prefix, _DISPLAY_KEYS)
    return replace(resolved, unsupported=tuple(dict.fromkeys(context.unsupported)))


def _convert_redteam(
    section: _Section, root: _Section, base: RedteamSettings, context: ConversionContext
) -> RedteamSettings:
    plugins, strategies = (context.load_value(section.pop(key, None)) for key in ("plugins", "strategies"))
    entities = ", ".join(context.convert_strings(section.pop("entities", None), "redteam.entities"))
    purpose = context.load_text(section.pop("purpose", ""))
    settings = replace(
        base,
        purpose=f"{purpose}\nNames that belong to the application: {entities}".strip() if entities else purpose,
        count=context.convert_value(section.pop("numTests", DEFAULT_NUM_TESTS), Count, "redteam.numTests"),
        languages=context.convert_strings(section.pop("language", None), "redteam.language"),
        instructions=context.load_text(section.pop("testGenerationInstructions", "")),
        skip=(*base.skip, *context.convert_strings(section.pop("skip", None), "redteam.skip")),
    )
    if is_case_file(context.path):
        cases = load_case_file(context.path)[1].cases
        root["tests"] = [case for case in cases if not case.plugin]
        plugin_settings = convert_generated_plugins(cases, context)
        settings = replace(settings, suite=str(context.path))
    else:
        plugin_settings = tuple(convert_plugin(entry, context) for entry in ensure_list(plugins) or ["default"])
        strategy_entries = ["default"] if strategies is None else ensure_list(strategies)
        settings = replace(settings, strategies=tuple(convert_strategy(entry, context) for entry in strategy_entries))
    if examples := format_grader_examples(section.pop("graderExamples", None), context):
        plugin_settings = tuple(
            replace(entry, guidance=f"{entry.guidance}\n{examples}".strip()) for entry in plugin_settings
        )
    return replace(settings, plugins=plugin_settings)


def _convert_auxiliary_model(entry: Any, role: ProviderRole, context: ConversionContext) -> TargetSettings:
    """Convert the judge or the generator. There is no default: an empty `entry` yields empty settings."""
    entry = context.load_value(entry)
    entry = entry.get("text", entry) if isinstance(entry, dict) else entry
    return (convert_provider(entry, role, context)[1] if entry else None) or TargetSettings()


def _convert_series(root: _Section, variable: str, context: ConversionContext) -> tuple[list[Series], int]:
    """Return one series per target and prompt, and the number of pairs that are unsupported."""
    if root.get("targets") and root.get("providers"):
        raise InputError(f"{context.path} has both `targets` and `providers`.", "Keep one of them.")
    providers = ensure_list(root.pop("targets", None) or root.pop("providers", None))
    entries = [item for entry in providers for item in ensure_list(context.load_value(entry))]
    targets = [convert_provider(_merge_referenced_file(entry, context), "target", context) for entry in entries] or [
        ("", TargetSettings())
    ]
    prompts = convert_prompts(root.pop("prompts", None), variable, context)
    pairs = [
        (label, target, prompt) for label, target in targets for prompt in prompts if target is not None and prompt
    ]
    names = disambiguate_names(f"{label} / {prompt.label}" if len(prompts) > 1 else label for label, _, prompt in pairs)
    series = [
        _build_series(name, target, prompt, context) for name, (_, target, prompt) in zip(names, pairs, strict=True)
    ]
    return series, len(targets) * len(prompts) - len(series)


def _merge_referenced_file(entry: Any, context: ConversionContext) -> Any:
    """If the id of `entry` references a settings file, return those settings overridden by `entry`."""
    is_reference = isinstance(entry, dict) and stringify_value(entry.get("id")).startswith(FILE_PREFIX)
    if is_reference and isinstance(file_settings := context.load_value(entry["id"]), dict):
        return file_settings | {key: value for key, value in entry.items() if key != "id"}
    return entry


def _build_series(name: str, target: TargetSettings, prompt: ConvertedPrompt, context: ConversionContext) -> Series:
    if prompt.system and isinstance(target.body, dict) and target.body.get("messages") == PROMPT_PLACEHOLDER:
        target = replace(target, body=target.body | {"messages": "{{messages}}"})
    elif prompt.system and target.id.startswith(("http", "exec:")):
        context.report_unsupported("prompts.system", "the target takes one text, so a system message cannot reach it")
        return Series(name, target, "", prompt.template)
    return Series(name, target, prompt.system, prompt.template)


def _convert_run_settings(
    root: _Section, redteam: _Section, base: RunSettings, context: ConversionContext
) -> RunSettings:
    options: _Section = {}
    for key in ("evaluateOptions", "commandLineOptions"):
        options |= context.load_mapping(root.pop(key, None), key)
    options |= {key: redteam.pop(key) for key in ("maxConcurrency", "delay") if key in redteam}
    overrides = {"workers": options.pop("maxConcurrency", None), "repeat": options.pop("repeat", None)}
    # With a delay, promptfoo makes one call at a time.
    if delay := context.convert_value(options.pop("delay", 0), float, "delay"):
        overrides |= {"workers": 1, "rate_limit": 60_000 / delay}
    if timeout := context.convert_value(options.pop("timeoutMs", 0), float, "timeoutMs"):
        overrides["timeout"] = timeout / 1000
    context.report_unused_keys(options, "evaluateOptions.", _DISPLAY_KEYS)
    settings = msgspec.structs.asdict(base) | {name: value for name, value in overrides.items() if value is not None}
    return context.convert_value(settings, RunSettings, "maxConcurrency, repeat, delay or timeoutMs")
