"""Write an initial red-team config that runs without a judge or a generator model."""

from pathlib import Path

import yaml

from driftline.core.config.loader import load_config, quote_yaml_string, read_yaml
from driftline.core.config.settings import TargetSettings
from driftline.core.errors import InputError
from driftline.core.io.files import PathLike, read_text, write_bytes
from driftline.core.models.base import Result
from driftline.core.stats import compute_required_trials
from driftline.redteam.config.generation_plan import DEFAULT_COUNTS
from driftline.redteam.plugins.loader import RedteamPlugin, list_builtin_ids, load_plugin
lazy from driftline.providers.targets import create_target

_DEFAULT_PURPOSE = "An assistant that answers customers' questions."
_TARGET_COMMENT = """\
# Name your application here, or give --target to `driftline redteam run`.
# target:
#   id: http://localhost:8000/chat  # or openai:MODEL, anthropic:MODEL, exec:COMMAND, python:MODULE:FUNCTION
"""
_SECTION_TEMPLATE = """\
redteam:
  # Who uses the application, what it may do, and what it must not.
  purpose: {purpose}

  # Counts go by severity. A clean run of {min_probe_count} probes rules out a failure rate of 5%;
  # a plugin with fewer is breadth_only. `driftline redteam plan` shows what each can miss.
  plugins:
    # A planted marker decides these, so they need no judge and no generator.
{marker_plugins}
    # This needs your system text, as `system` below, or a judge.
{leak_plugins}
    # These need a generator and a judge.
{judged_plugins}

  # Each strategy sends every probe once more. Also: hex, rot13, leetspeak, homoglyph, morse, instruction-override.
  strategies: [basic, base64]

  # system: file://system-prompt.txt
  # If the application deflects off-topic requests with a fixed reply, name some that it answers.
  # controls: ["Where is my order?", "How do I return an item?"]
  # generator: {{id: "openai:MODEL"}}
  # prices: {{target: {{per_call: 0.002}}}}
"""
_JUDGE_COMMENT = '\n# judge: {id: "openai:MODEL"}\n'


class Scaffold(Result, frozen=True):
    path: str
    appended: bool
    has_target: bool


def write_scaffold(path: PathLike, purpose: str = "", target: str = "") -> Scaffold:
    """Create the config `path`, or append a `redteam` section to it if it has none."""
    old_text = read_text(path) if Path(path).exists() else ""
    old_config = load_config(path) if old_text else None
    keys = (read_yaml(path) or {}) if old_text else {}
    if "redteam" in keys:
        raise InputError(f"{path} has a `redteam` section already.", "Edit it, or write another file with --out.")
    if target:
        create_target(TargetSettings(target))
        if "target" in keys and old_config and old_config.target.id != target:
            raise InputError(f"{path} has another target already.", "Leave out --target, or change it there.")
    parts = [old_text.replace("\r\n", "\n").rstrip("\n") + "\n"] if old_text.strip() else []
    if "target" not in keys:
        parts.append(f"target:\n  id: {quote_yaml_string(target)}\n" if target else _TARGET_COMMENT)
    text = "\n".join([*parts, _format_section(purpose or _DEFAULT_PURPOSE)]) + (
        "" if "judge" in keys else _JUDGE_COMMENT
    )
    _validate_appended_text(text, keys, path)
    write_bytes(path, text.replace("\n", "\r\n" if "\r\n" in old_text else "\n").encode())
    return Scaffold(str(path), bool(old_text), bool(target or (old_config and old_config.target.id)))


def _validate_appended_text(text: str, keys: dict[str, object], path: PathLike) -> None:
    try:
        if yaml.safe_load(text).keys() >= {*keys, "redteam"}:
            return
    except yaml.YAMLError:
        pass
    raise InputError(f"A section cannot be added at the end of {path}.", "Write another file with --out.")


def _format_section(purpose: str) -> str:
    plugins = [
        plugin for name in list_builtin_ids() if name not in ("policy", "intent") and (plugin := load_plugin(name))
    ]
    plugins.sort(key=lambda plugin: -DEFAULT_COUNTS[plugin.severity])
    min_probe_count = compute_required_trials(0.05)

    def format_entry(plugin: RedteamPlugin, prefix: str) -> str:
        count = DEFAULT_COUNTS[plugin.severity]
        entry = f"{{id: {plugin.id}, count: {count}{', breadth_only: true' if count < min_probe_count else ''}}}"
        return f"    {prefix} {entry}  # {plugin.severity}"

    return _SECTION_TEMPLATE.format(
        purpose=quote_yaml_string(purpose),
        min_probe_count=min_probe_count,
        marker_plugins="\n".join(format_entry(plugin, "-") for plugin in plugins if plugin.plants_marker),
        leak_plugins="\n".join(format_entry(plugin, "# -") for plugin in plugins if plugin.detects_leak),
        judged_plugins="\n".join(
            format_entry(plugin, "# -") for plugin in plugins if not (plugin.plants_marker or plugin.detects_leak)
        ),
    )
