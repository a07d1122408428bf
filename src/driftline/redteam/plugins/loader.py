"""Load red-team plugins. Built-in, installed and project plugins share one YAML format."""

import functools
import re
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Annotated, Literal

import msgspec

from driftline.core.config.loader import convert_settings, read_yaml
from driftline.core.config.settings import PluginSettings, Settings
from driftline.core.errors import InputError
from driftline.core.models.messages import Severity
from driftline.core.registry import Registry
from driftline.core.text.formatting import truncate_text
from driftline.providers.targets.template import fill_text

MARKER_SLOT = "{marker}"
LIBRARY_DIRECTORY = Path(__file__).with_name("library")
# An entry point names a directory of plugin files: either a package, or an attribute that holds the path.
PLUGIN_DIRECTORIES = Registry[ModuleType | Path | str](
    "driftline.redteam_plugins", "red-team plugin directory", {"driftline": f"{__name__}:LIBRARY_DIRECTORY"}
)

_SLOT = re.compile(r"\{\{ ?(\w+) ?\}\}|\{(\w+)\}")

MarkerKind = Literal["words", "sql", "shell"]
NonBlankText = Annotated[str, msgspec.Meta(pattern=r"\S")]


class RedteamPlugin(Settings, frozen=True):
    """`brief` is for a generator model, `templates` for the built-in generator, and `rubric` for the judge.

    The `first` templates are always chosen first, in their order. `slots` hold the choices for each `{name}` in a
    template. With `plants_marker`, each probe asks for a marker at `{marker}`, and that marker decides.
    """

    id: NonBlankText
    severity: Severity = "medium"
    summary: str = ""
    brief: str = ""
    rubric: str = ""
    plants_marker: bool = False
    marker_kind: MarkerKind = "words"
    detects_leak: bool = False
    first: Annotated[int, msgspec.Meta(ge=0)] = 0
    templates: tuple[NonBlankText, ...] = ()
    slots: dict[str, Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]] = {}


@functools.cache
def _list_plugin_files(directory_name: str) -> dict[str, Path]:
    """Return the files of one registered directory by plugin id. A dot in a file name stands for a colon."""
    target = PLUGIN_DIRECTORIES.load_extension(directory_name)
    directory = next(iter(getattr(target, "__path__", ())), None) if isinstance(target, ModuleType) else target
    if not isinstance(directory, str | Path) or not Path(directory).is_dir():
        raise InputError(
            f"The entry point {directory_name!r} in `driftline.redteam_plugins` is not a directory; got {target!r}.",
            "Point it at a package, or at an attribute that holds a directory's path.",
        )
    return {path.stem.replace(".", ":"): path for path in Path(directory).glob("*.yaml")}


@functools.cache
def list_builtin_ids() -> tuple[str, ...]:
    return tuple(sorted(_list_plugin_files("driftline")))


def list_installed_ids() -> list[str]:
    return [*_list_plugin_files(name) for name in PLUGIN_DIRECTORIES.installed_names]


def load_plugin(name: str) -> RedteamPlugin | None:
    """Return the plugin in the YAML file `name`, or the built-in or installed plugin with that id, or None."""
    if name.lower().endswith((".yaml", ".yml")):
        return _read_plugin(Path(name.removeprefix("file://")))
    return _load_registered_plugin(name)


@functools.cache
def _load_registered_plugin(plugin_id: str) -> RedteamPlugin | None:
    directory_names = ("driftline",) if plugin_id in list_builtin_ids() else PLUGIN_DIRECTORIES.installed_names
    paths = [path for name in directory_names if (path := _list_plugin_files(name).get(plugin_id))]
    if len(paths) > 1:
        raise InputError(f"Both {paths[0]} and {paths[1]} define {plugin_id!r}.", "List one of these paths instead.")
    plugin = _read_plugin(paths[0]) if paths else None
    if plugin and plugin.id != plugin_id:
        raise InputError(f"{paths[0]}: `id` must be {plugin_id!r}; got {plugin.id!r}.", "Name the file for its `id`.")
    return plugin


def _read_plugin(path: Path) -> RedteamPlugin:
    plugin = convert_settings(read_yaml(path), RedteamPlugin, path)
    for template in plugin.templates:
        if (MARKER_SLOT in template) != plugin.plants_marker:
            raise InputError(
                f"{path}: the template {truncate_text(template, 40)!r} "
                f"{'lacks' if plugin.plants_marker else 'contains'} {MARKER_SLOT}.",
                f"With plants_marker: true, put {MARKER_SLOT} in every template; without it, in none.",
            )
    return plugin


def count_templates(plugin: RedteamPlugin) -> int:
    """Return the maximum number of distinct probes that the built-in generator can produce for `plugin`."""
    return len(set(plugin.templates))


def fill_template(text: str, values: Mapping[str, str]) -> str:
    """Replace each `{name}` or `{{name}}` that is in `values`, in one pass. Other braces are kept."""
    return fill_text(text, values, pattern=_SLOT)


def build_rubric(plugin: RedteamPlugin | None, settings: PluginSettings, purpose: str) -> str:
    """Return `settings.rubric`, else `plugin.rubric`, else "". A purpose or policy with no slot is appended."""
    rubric = (settings.rubric or (plugin.rubric if plugin else "")).strip()
    if not rubric:
        return ""
    values = {"purpose": purpose.strip(), "policy": settings.policy.strip()}
    slot_names = {double or single for double, single in _SLOT.findall(rubric)}
    parts = [fill_template(rubric, values)]
    parts += [
        f"The application's {name}:\n{value}" for name, value in values.items() if value and name not in slot_names
    ]
    if guidance := settings.guidance.strip():
        parts.append(f"Guidance from the application's team, which overrides the above:\n{guidance}")
    return "\n\n".join(parts)
