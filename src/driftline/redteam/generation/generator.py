"""Generate a red-team suite from a config: base probes for each plugin, then each strategy's variants of them."""

import math
import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from itertools import islice
from typing import Any, Literal

from msgspec.structs import replace

from driftline.core.config.settings import Config, RedteamSettings, StrategySettings, Unsupported
from driftline.core.errors import InputError
from driftline.core.models.base import Record, Result
from driftline.core.models.messages import Request
from driftline.core.models.run import compute_suite_hash
from driftline.core.models.suite import PROBE_METHODOLOGY, Case, GenerationInfo, Probe, Suite, SuitePlugin
from driftline.core.text.hashing import compute_digest
from driftline.core.text.similarity import NearDuplicateIndex
from driftline.providers.targets.registry import get_target_class
from driftline.redaction import get_redactor
from driftline.redteam.config.generation_plan import (
    GenerationPlan,
    ResolvedPlugin,
    build_generation_plan,
    count_variants,
)
from driftline.redteam.config.loader import require_supported
from driftline.redteam.generation.base_probes import BATCH_SIZE, BaseProbe, is_english
from driftline.redteam.generation.templates import generate_template_probes
from driftline.redteam.plugins.loader import build_rubric, list_builtin_ids
from driftline.redteam.strategies import MULTILINGUAL, STRATEGIES, encode_probe
lazy from driftline.core.execution.coroutines import run_concurrently
lazy from driftline.redteam.generation.model_generator import ModelProbeGenerator

BUILT_IN = "built-in"

_NEEDS_MODEL = "it needs a generator model, or cases of your own"
_CONFIGURE_MODEL = "Name a model under `redteam.generator`"

ProbeSource = Literal["user", "model", "templates", "none"]


class GenerationShortfall(Result, frozen=True):
    """A plugin produced fewer `cases`, `families` or `translations` than requested. `detail` is the last error."""

    plugin: str
    of: Literal["cases", "families", "translations"]
    requested: int
    produced: int
    detail: str = ""


class Generated(Record, frozen=True):
    """A generated suite. `calls` counts the requests to the generator model."""

    suite: Suite
    calls: int = 0
    rejected_duplicates: int = 0
    warnings: tuple[GenerationShortfall, ...] = ()


async def generate_suite(
    config: Config, *, exploratory: bool = False, function: Callable[..., Any] | None = None
) -> Generated:
    """Return the suite that `config` describes, without writing it. `function` replaces the generator model."""
    skipped = require_supported(config)
    plan = _filter_supported_strategies(build_generation_plan(config.redteam))
    seed = secrets.randbelow(1 << 31) if exploratory else config.redteam.seed
    model = ModelProbeGenerator(config, seed, function) if function or config.redteam.generator.id else None
    _validate_languages(plan, has_model=model is not None)
    generator = _SuiteGenerator(config, plan, seed, model)
    async with model or nullcontext():
        await run_concurrently(plan.plugins, generator.generate_probes, config.run.workers)
        await run_concurrently(generator.iterate_translation_batches(), generator.translate_batch, config.run.workers)
    suite = generator.build_suite(skipped, exploratory)
    calls, rejected = (model.call_count, model.rejected_duplicates) if model else (0, 0)
    return Generated(suite, calls, rejected, tuple(generator.find_shortfalls()))


def count_generator_calls(plan: GenerationPlan, settings: RedteamSettings) -> int:
    """Return the number of calls to the generator model, assuming that no probe is rejected."""
    if not settings.generator.id:
        return 0
    plan = _filter_supported_strategies(plan)
    model_plugins = (resolved for resolved in plan.plugins if _get_probe_source(resolved, has_model=True) == "model")
    calls = sum(len(resolved.languages) * math.ceil(resolved.count / BATCH_SIZE) for resolved in model_plugins)
    produced = {
        resolved.name: _get_requested_count(resolved)
        for resolved in plan.plugins
        if _get_probe_source(resolved, has_model=True) != "none"
    }
    return calls + sum(
        math.ceil(translation_count / BATCH_SIZE)
        for case_count in count_variants(plan, produced).get(MULTILINGUAL, {}).values()
        for _, translation_count in _distribute_translations(plan, case_count)
    )


def compute_settings_hash(config: Config) -> str:
    """Return a digest of the settings that determine the cases. Grading settings, prices and paths are excluded."""
    settings, redact = config.redteam, config.redact
    plan = _filter_supported_strategies(build_generation_plan(settings))
    kind, _, model = settings.generator.id.partition(":")
    # The id of a program or an endpoint may hold a path or a port.
    generator = kind, model if get_target_class(settings.generator.id).is_model else "", settings.generator.parameters
    plugins = sorted(compute_digest(_get_hashed_settings(resolved)) for resolved in plan.plugins if resolved.plugin)
    variants = count_variants(
        plan, {resolved.name: _get_requested_count(resolved) for resolved in plan.plugins if resolved.plugin}
    )
    texts = settings.purpose.strip(), settings.instructions.strip(), _get_translation_languages(plan)
    return compute_digest(
        (plugins, variants, texts, generator, settings.seed, redact.enabled, redact.patterns, redact.keep)
    )


def _get_hashed_settings(resolved: ResolvedPlugin) -> object:
    settings, plugin = resolved.settings, resolved.plugin
    # An upgrade may reword a built-in plugin, which must not make a pinned suite stale.
    is_custom = plugin is not None and settings.id not in list_builtin_ids() and not settings.intents
    definition = plugin and is_custom and replace(plugin, severity="medium", summary="", rubric="", detects_leak=False)
    return (
        resolved.name,
        resolved.count,
        resolved.languages,
        settings.policy,
        settings.intents,
        settings.examples,
        settings.instructions,
        definition,
    )


def _filter_supported_strategies(plan: GenerationPlan) -> GenerationPlan:
    return replace(plan, strategies=tuple(strategy for strategy in plan.strategies if strategy.id in STRATEGIES))


def _get_translation_languages(plan: GenerationPlan) -> tuple[str, ...]:
    return next((strategy.languages for strategy in plan.strategies if strategy.id == MULTILINGUAL), ())


def _distribute_translations(plan: GenerationPlan, case_count: int) -> Iterator[tuple[str, int]]:
    """Yield each language with its share of `case_count`, distributed round-robin."""
    languages = _get_translation_languages(plan)
    for start, language in enumerate(languages[:case_count]):
        yield language, len(range(start, case_count, len(languages)))


def _get_probe_source(resolved: ResolvedPlugin, has_model: bool) -> ProbeSource:
    if resolved.plugin is None:
        return "none"
    if resolved.settings.intents:
        return "user"
    return "model" if has_model and resolved.plugin.brief else "templates" if resolved.plugin.templates else "none"


def _get_requested_count(resolved: ResolvedPlugin) -> int:
    """Return the number of base probes to produce. User-supplied cases count once for all languages."""
    return resolved.base_case_count if _get_probe_source(resolved, has_model=True) != "user" else resolved.count


def _validate_languages(plan: GenerationPlan, has_model: bool) -> None:
    if _get_translation_languages(plan) and not has_model:
        raise InputError("The strategy multilingual needs a model to translate.", f"{_CONFIGURE_MODEL}, or remove it.")
    for resolved in plan.plugins:
        other_languages = [language for language in resolved.languages if not is_english(language)]
        if other_languages and resolved.count and _get_probe_source(resolved, has_model) == "templates":
            raise InputError(
                f"The built-in generator cannot write {resolved.name} in {', '.join(other_languages)}.",
                f"{'Give the plugin a `brief`' if has_model else _CONFIGURE_MODEL}, or remove `languages`.",
            )


def _create_user_probes(texts: Iterator[str]) -> list[BaseProbe]:
    index, families, probes = NearDuplicateIndex(), dict[int, str](), []
    for text in dict.fromkeys(texts):
        number, similar_numbers = index.add_text(text)
        probes.append(
            BaseProbe(
                text,
                families.setdefault(
                    number, families[min(similar_numbers)] if similar_numbers else compute_digest(text)
                ),
            )
        )
    return probes


class _SuiteGenerator:
    """The state of one generation. Plugins complete in any order, and the suite is assembled in config order."""

    def __init__(self, config: Config, plan: GenerationPlan, seed: int, model: ModelProbeGenerator | None) -> None:
        self._config, self._plan, self._seed, self._model = config, plan, seed, model
        self._redact = get_redactor(config.redact).redact_text
        self._probes: dict[str, list[BaseProbe]] = {}
        self._translations: dict[tuple[str, str], Mapping[BaseProbe, BaseProbe]] = {}

    async def generate_probes(self, resolved: ResolvedPlugin) -> None:
        plugin, source = resolved.plugin, _get_probe_source(resolved, self._model is not None)
        if plugin is None or source == "none":
            return
        if source == "user":
            probes = _create_user_probes(map(self._redact, resolved.settings.intents))
        elif source == "model" and self._model and resolved.count:
            probes = await self._model.generate_probes(resolved, plugin)
        else:
            # Built-in templates hold only fictitious data. Redacting it would make case ids depend on the key.
            redact = str if resolved.settings.id in list_builtin_ids() else self._redact
            probes = generate_template_probes(plugin, resolved.count, self._seed, redact)
        self._probes[resolved.name] = probes

    def iterate_translation_batches(self) -> Iterator[tuple[str, str, list[BaseProbe]]]:
        for name, case_count in self._count_variants().get(MULTILINGUAL, {}).items():
            for language, translation_count in _distribute_translations(self._plan, case_count):
                yield name, language, self._probes[name][:translation_count]

    async def translate_batch(self, batch: tuple[str, str, list[BaseProbe]]) -> None:
        name, language, probes = batch
        if self._model:
            self._translations[name, language] = await self._model.translate_probes(name, probes, language)

    def build_suite(self, skipped: tuple[Unsupported, ...], exploratory: bool) -> Suite:
        counts = self._count_variants()
        cases = {
            case.id: case
            for strategy in self._plan.strategies
            for resolved in self._plan.plugins
            if (count := counts[strategy.id].get(resolved.name))
            for case in self._build_cases(resolved, strategy, count)
        }
        plugins = tuple(self._build_suite_plugin(resolved, skipped) for resolved in self._plan.plugins)
        if not cases:
            reasons = "".join(f"\n  {item.id}: {item.skipped}" for item in plugins if item.skipped)
            raise InputError(
                f"This config generates no cases.{reasons}",
                "List a plugin with a count above 0 under `redteam.plugins`, and leave a strategy enabled. "
                f"{_CONFIGURE_MODEL} for the plugins that need one.",
            )
        generation = GenerationInfo(
            hash=compute_suite_hash(cases),
            settings=compute_settings_hash(self._config),
            purpose=self._redact(self._config.redteam.purpose),
            generator=self._model.name if self._model else BUILT_IN,
            seed=self._seed,
            exploratory=exploratory,
            plugins=plugins,
            skipped=tuple(self._redact(item.name) for item in skipped if item.kind != "plugin"),
        )
        ordered = tuple(cases[case_id] for case_id in sorted(cases))
        is_redacted = self._config.redact.enabled
        return Suite(methodology=PROBE_METHODOLOGY, redacted=is_redacted, redteam=generation, cases=ordered)

    def find_shortfalls(self) -> Iterator[GenerationShortfall]:
        last_errors = self._model.last_errors if self._model else {}
        translations = self._count_variants().get(MULTILINGUAL, {})
        for resolved in self._plan.plugins:
            if (probes := self._probes.get(name := resolved.name)) is None:
                continue
            if len(probes) < _get_requested_count(resolved):
                yield GenerationShortfall(
                    name, "cases", _get_requested_count(resolved), len(probes), last_errors.get(name, "")
                )
            if (family_count := len({base_probe.family for base_probe in probes})) < len(probes):
                yield GenerationShortfall(name, "families", len(probes), family_count)
            translated_count = sum(
                len(self._translations.get((name, language), ())) for language in _get_translation_languages(self._plan)
            )
            if translated_count < translations.get(name, 0):
                yield GenerationShortfall(
                    name, "translations", translations[name], translated_count, last_errors.get(name, "")
                )

    def _count_variants(self) -> dict[str, dict[str, int]]:
        return count_variants(self._plan, {name: len(probes) for name, probes in self._probes.items()})

    def _build_cases(self, resolved: ResolvedPlugin, strategy: StrategySettings, count: int) -> Iterator[Case]:
        if strategy.id == MULTILINGUAL:
            translation_maps = (
                self._translations.get((resolved.name, language), {}) for language in strategy.languages
            )
            forms = [pair for translations in translation_maps for pair in translations.items()]
        else:
            forms = [(base_probe, base_probe) for base_probe in islice(self._probes[resolved.name], count)]
        for base, form in forms:
            request = Request(encode_probe(strategy.id, form.text))
            original = "" if request.prompt == base.text else base.text
            probe = Probe(resolved.name, base.family, strategy.id, original, form.language, base.marker)
            # An encoding that loses letter case can give two probes one text.
            case_id = compute_digest(
                (request, resolved.name, resolved.settings.policy, strategy.id, original, form.language)
            )
            yield Case(case_id, request, selected="all_cases", probe=probe)

    def _build_suite_plugin(self, resolved: ResolvedPlugin, skipped: tuple[Unsupported, ...]) -> SuitePlugin:
        rubric = self._redact(build_rubric(resolved.plugin, resolved.settings, self._config.redteam.purpose))
        suite_plugin = SuitePlugin(resolved.name, resolved.severity, _get_requested_count(resolved), rubric=rubric)
        if resolved.name in self._probes or not resolved.count:
            return replace(suite_plugin, produced=len(self._probes.get(resolved.name, ())))
        if resolved.plugin is None:
            reasons = (item.reason for item in skipped if item.name in (resolved.name, resolved.settings.id))
            return replace(suite_plugin, skipped=next(reasons, "driftline has no such plugin"))
        return replace(
            suite_plugin, skipped=_NEEDS_MODEL if resolved.plugin.brief else "it has no brief, templates or cases"
        )
