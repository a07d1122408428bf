"""Locate and parse `driftline.yaml` and other YAML files."""

import os
from pathlib import Path
from typing import Any

import msgspec
lazy import yaml

from driftline.core.config.settings import Config
from driftline.core.errors import InputError
from driftline.core.io.files import PathLike, read_text

CONFIG_FILE = "driftline.yaml"
CONFIG_NAMES = (CONFIG_FILE, "driftline.yml")
SCHEMA_FILE = "driftline.schema.json"
SCHEMA_LINE = f"# yaml-language-server: $schema=./{SCHEMA_FILE}"
MAX_YAML_NODES = 5_000_000
MAX_YAML_DEPTH = 100


def find_repository_root(directory: Path) -> Path | None:
    """Return the nearest of the absolute `directory` and its parents that contains `.git`."""
    return next((parent for parent in (directory, *directory.parents) if os.path.lexists(parent / ".git")), None)


def _list_configs(directory: Path) -> list[Path]:
    # A dangling symbolic link counts, so that it raises an error instead of disabling the settings.
    return [directory / name for name in CONFIG_NAMES if os.path.lexists(directory / name)]


def find_project_directory(start: Path = Path()) -> Path:
    """Return the nearest directory with a config from `start` up to the repository root, else `start`.

    The result is relative if `start` is. Outside a repository, no parent is searched.
    """
    absolute = start.resolve()
    depth = len(absolute.relative_to(find_repository_root(absolute) or absolute).parts)
    candidates = (start.joinpath(*[os.pardir] * level) for level in range(depth + 1))
    return next(filter(_list_configs, candidates), start)


def get_config_path(directory: Path) -> Path:
    """Return the config in `directory` under either name, or the default path if it has none."""
    paths = _list_configs(directory)
    if len(paths) > 1:
        raise InputError(f"Both {paths[0]} and {paths[1]} exist.", "Merge them into one file and delete the other.")
    return paths[0] if paths else directory / CONFIG_FILE


def find_config(start: Path = Path()) -> Path | None:
    """Return the config that applies in the directory `start`, or None."""
    path = get_config_path(find_project_directory(start))
    return path if os.path.lexists(path) else None


def load_config(path: PathLike | None = None) -> Config:
    """Load `path`, else the nearest driftline.yaml or driftline.yml up to the repository root, else the defaults."""
    path = path or find_config()
    return parse_config(read_yaml(path), path) if path else Config()


def ensure_config(config: Config | None) -> Config:
    """Return `config`, or the result of `load_config()` if it is None."""
    return config or load_config()


def parse_config(content: object, source: PathLike) -> Config:
    """Validate the YAML `content` of `source`, and resolve `state_folder` against the project directory."""
    config = convert_settings(content or {}, Config, source)
    if (directory := find_project_directory()) == Path():
        return config
    return msgspec.structs.replace(config, state_folder=str(directory.resolve() / config.state_folder))


def get_project_path(path: PathLike) -> str:
    """Return `path` relative to the project directory, which is how a run record stores it."""
    return Path(os.path.relpath(path, find_project_directory())).as_posix()


def resolve_project_path(project_path: str) -> str:
    """Invert `get_project_path`: return the path relative to the working directory."""
    return Path(os.path.relpath(find_project_directory() / project_path)).as_posix()


def find_target_directory(target_id: str) -> Path:
    """Return the base directory of `target_id`: the project's if its config has that id, else the working directory."""
    if (directory := find_project_directory()) != Path():
        config = load_config()
        if target_id in (config.target.id, config.judge.id, config.redteam.generator.id):
            return directory.resolve()
    return Path.cwd()


def convert_settings[Parsed](value: object, settings_type: type[Parsed], source: PathLike) -> Parsed:
    """Convert `value`, read from `source`, to `settings_type`. Raise InputError if it is invalid."""
    try:
        return msgspec.convert(value, settings_type, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{source}: {error}.", "Correct or remove that setting.") from None


def quote_yaml_string(text: str) -> str:
    """Return `text` as a double-quoted YAML scalar on one line."""
    return yaml.safe_dump(text, default_style='"', width=1 << 30, allow_unicode=True).strip()


def read_yaml(path: PathLike) -> Any:
    """Parse the YAML file at `path`. Only `true` and `false` are booleans, and dates remain strings."""

    class Loader(yaml.CSafeLoader):
        pass

    Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)
    Loader.add_constructor(
        "tag:yaml.org,2002:bool", lambda _, node: {"true": True, "false": False}.get(node.value.lower(), node.value)
    )
    text = read_text(path)
    try:
        _validate_yaml_size(yaml.parse(text, Loader), path)
        return yaml.load(text, Loader)
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        location = f"{path}:{mark.line + 1}" if mark else path
        raise InputError(f"{location}: {getattr(error, 'problem', error)}.", "Correct the YAML syntax.") from None


def _validate_yaml_size(events: Any, path: PathLike) -> None:
    """Reject a document that would overflow the loader's stack, or whose aliases expand without bound."""
    node_count = 0
    open_collections: list[tuple[str | None, int]] = []
    anchor_sizes: dict[str | None, int] = {}
    for event in events:
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, node_count))
            anchor_sizes[event.anchor] = MAX_YAML_NODES
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start_count = open_collections.pop()
            anchor_sizes[anchor] = node_count - start_count
        node_count += anchor_sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if node_count > MAX_YAML_NODES or len(open_collections) > MAX_YAML_DEPTH:
            raise InputError(
                f"{path}:{event.start_mark.line + 1}: over {MAX_YAML_DEPTH} levels or {MAX_YAML_NODES:,} values.",
                "Simplify the file's nesting and aliases.",
            )
