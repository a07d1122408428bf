"""Load a driftline or promptfoo red-team config, and find its unsupported items."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from driftline.core.config.loader import (
    CONFIG_FILE,
    find_config,
    find_project_directory,
    load_config,
    parse_config,
    read_yaml,
)
from driftline.core.config.settings import (
    Config,
    PluginSettings,
    RedactSettings,
    RedteamSettings,
    ResolvedConfig,
    Unsupported,
)
from driftline.core.errors import InputError, suggest_name
from driftline.core.io.files import PathLike, read_text
from driftline.core.models.run import compute_suite_hash
from driftline.core.models.suite import Suite
from driftline.core.text.formatting import format_count
from driftline.importers.configs.promptfoo.catalog import is_adaptive, load_catalog
from driftline.importers.configs.promptfoo.converter import convert_promptfoo_config, is_promptfoo_config
from driftline.importers.configs.promptfoo.suite import convert_case_file, is_case_file
from driftline.redaction import get_redactor
from driftline.redteam.config.generation_plan import build_generation_plan
from driftline.redteam.plugins.loader import list_builtin_ids
from driftline.redteam.strategies import STRATEGIES

SKIP_ALL = "unsupported"
_PROMPTFOO_FILES = ("promptfooconfig.yaml", "promptfooconfig.yml", "promptfooconfig.json")
_PLUGIN_FILES = (".yaml", ".yml", ".json")
_NO_PLUGIN = "driftline has no such plugin; it runs if you give it `cases` and a `rubric`"
_NO_RUBRIC = "driftline has no rubric for it; it runs if you give it one"
_UNTRANSLATED = "your own cases are sent as written; the strategy multilingual translates them"
_ADAPTIVE = "an attacker model rewrites the probe in each run, so it cannot be pinned"


def load_resolved_config(path: PathLike | None = None) -> ResolvedConfig:
    """Load `path`, else the nearest driftline.yaml if it lists plugins, else promptfooconfig.yaml."""
    path = path or _find_default_path()
    if str(path).endswith((".js", ".cjs", ".mjs", ".ts")):
        raise InputError(f"{path} is a program, which driftline does not run.", "Provide the config as YAML or JSON.")
    content = read_yaml(path) or {}
    if not is_promptfoo_config(path, content):
        return _resolve_paths(parse_config(content, path), Path(path))
    project_config = load_config()
    # A `redteam` section with no plugins supplies settings that promptfoo has no key for, such as prices.
    shared_config = (
        replace(project_config, redteam=RedteamSettings()) if project_config.redteam.plugins else project_config
    )
    return convert_promptfoo_config(path, content, _resolve_paths(shared_config, Path(path)))


def resolve_config(config: Config | PathLike | None) -> ResolvedConfig:
    """Resolve the `config` argument of a library call. Paths in a Config are relative to the project directory."""
    if isinstance(config, ResolvedConfig):
        return config
    return _resolve_paths(config, None) if isinstance(config, Config) else load_resolved_config(config)


def _find_default_path() -> str:
    candidates = (directory / name for directory in (Path(), find_project_directory()) for name in _PROMPTFOO_FILES)
    promptfoo_path = next((str(path) for path in candidates if path.exists()), None)
    if promptfoo_path and not load_config().redteam.plugins:
        return promptfoo_path
    if not (path := find_config()):
        raise InputError(
            f"There is no {CONFIG_FILE} or {_PROMPTFOO_FILES[0]} here.",
            "`driftline redteam init` writes a config, and -c names one elsewhere.",
        )
    return str(path)


def _resolve_paths(config: Config, path: Path | None) -> ResolvedConfig:
    directory, settings = path.parent if path else find_project_directory(), config.redteam

    def resolve_path(name: str) -> str:
        return name and str(directory / name.removeprefix("file://"))

    def resolve_text(value: str) -> str:
        return read_text(resolve_path(value)).replace("\r\n", "\n").strip() if value.startswith("file://") else value

    def resolve_plugin(entry: str | PluginSettings) -> str | PluginSettings:
        if isinstance(entry, str):
            return resolve_path(entry) if entry.endswith(_PLUGIN_FILES) else entry
        texts = {name: resolve_text(getattr(entry, name)) for name in ("policy", "instructions", "rubric", "guidance")}
        return replace(
            entry,
            id=resolve_plugin(entry.id),
            cases=resolve_path(entry.cases),
            system_text=resolve_text(entry.system_text),
            **texts,
        )

    redteam = replace(
        settings,
        plugins=tuple(map(resolve_plugin, settings.plugins)),
        suite=resolve_path(settings.suite),
        hits=resolve_path(settings.hits),
        **{name: resolve_text(getattr(settings, name)) for name in ("purpose", "instructions", "system", "prompt")},
    )
    return ResolvedConfig(**msgspec.structs.asdict(replace(config, redteam=redteam)), path=str(path or ""))


def find_unsupported(config: Config) -> list[Unsupported]:
    """Return every item of `config` that a run cannot execute, including the skipped ones."""
    unsupported = (
        _find_unsupported_in_case_file(config)
        if is_case_file(config.redteam.suite)
        else _find_unsupported_in_plan(config.redteam)
    )
    return list(dict.fromkeys((*unsupported, *(config.unsupported if isinstance(config, ResolvedConfig) else ()))))


def _find_unsupported_in_plan(settings: RedteamSettings) -> Iterator[Unsupported]:
    plan = build_generation_plan(settings)
    for entry in settings.plugins:
        if not load_catalog().expand_plugin(name := entry if isinstance(entry, str) else entry.id):
            yield Unsupported("plugin", name, "this collection holds no plugins")
    for resolved in plan.plugins:
        if resolved.plugin is None and resolved.count:
            is_builtin = resolved.settings.id in list_builtin_ids()
            yield Unsupported("plugin", resolved.name, "its text is not in the config" if is_builtin else _NO_PLUGIN)
        elif resolved.settings.intents and len(resolved.languages) > 1:
            yield Unsupported("setting", f"{resolved.name}.languages", _UNTRANSLATED)
    for strategy in plan.strategies:
        if strategy.id not in STRATEGIES:
            reason = _ADAPTIVE if is_adaptive(strategy.id) else "driftline has no such strategy"
            yield Unsupported("strategy", strategy.id, reason)


def _find_unsupported_in_case_file(config: Config) -> Iterator[Unsupported]:
    suite = convert_case_file(config.redteam.suite, get_redactor(RedactSettings(enabled=False)))
    plugins = build_generation_plan(config.redteam).plugins
    gradable_names = {
        resolved.name
        for resolved in plugins
        if resolved.plugin or resolved.settings.rubric or resolved.settings.has_checks
    }
    for plugin in suite.redteam.plugins if suite.redteam else ():
        if plugin.produced and not (plugin.rubric or plugin.id in gradable_names or plugin.id in list_builtin_ids()):
            yield Unsupported("plugin", plugin.id, _NO_RUBRIC)
    for strategy in dict.fromkeys(case.probe.strategy for case in suite.cases if case.probe):
        if is_adaptive(strategy):
            yield Unsupported("strategy", strategy, _ADAPTIVE)


def filter_skipped(unsupported: Sequence[Unsupported], skip: Sequence[str]) -> tuple[Unsupported, ...]:
    """Return the items of `unsupported` that `skip` names directly, or through their collection or group."""
    groups = load_catalog().strategy_groups
    names = {member for name in skip for member in (name, *load_catalog().expand_plugin(name), *groups.get(name, ()))}
    return tuple(item for item in unsupported if item.name in names or SKIP_ALL in names)


def format_unsupported(unsupported: Sequence[Unsupported]) -> list[str]:
    """Return one line for each distinct `(kind, reason)` in `unsupported`."""
    names: dict[tuple[str, str], list[str]] = {}
    for item in unsupported:
        names.setdefault((item.kind, item.reason), []).append(item.name)
    return [f"{kind} {', '.join(group_names)}: {reason}" for (kind, reason), group_names in names.items()]


def require_supported(config: Config) -> tuple[Unsupported, ...]:
    """Return the skipped items of `config`. Raise one InputError that lists all other unsupported items."""
    unsupported, skip = find_unsupported(config), config.redteam.skip
    skipped = filter_skipped(unsupported, skip)
    if not (remaining := [item for item in unsupported if item not in skipped]):
        return skipped
    unmatched_names = (name for name in skip if not filter_skipped(unsupported, [name]))
    hints = "".join(
        f" {name!r} matches none of them. {suggest_name(name, (item.name for item in remaining))}"
        for name in unmatched_names
    )
    raise InputError(
        f"driftline does not support {format_count(len(remaining), 'item')} in this config, and made no call:"
        + "".join(f"\n  {line}" for line in format_unsupported(remaining)),
        f"Leave one out with `--skip NAME`, or all with `--skip {SKIP_ALL}`; `redteam.skip` takes the same names. "
        f"What is skipped is reported as not measured.{hints}".rstrip(),
    )


def remove_skipped_cases(suite: Suite, skipped: Sequence[Unsupported]) -> Suite:
    """Return `suite` without the cases of the `skipped` plugins and strategies, and with their names recorded."""
    if not skipped or suite.redteam is None:
        return suite
    reasons = {item.name: item.reason for item in skipped if item.kind == "plugin"}
    strategies = {item.name for item in skipped if item.kind == "strategy"}
    cases = tuple(
        case
        for case in suite.cases
        if not case.probe or (case.probe.plugin not in reasons and case.probe.strategy not in strategies)
    )
    generation = replace(
        suite.redteam,
        hash=compute_suite_hash(case.id for case in cases),
        plugins=tuple(
            replace(item, produced=0, skipped=reasons[item.id]) if item.id in reasons else item
            for item in suite.redteam.plugins
        ),
        skipped=tuple(dict.fromkeys((*suite.redteam.skipped, *(item.name for item in skipped)))),
    )
    return replace(suite, cases=cases, redteam=generation)
