"""Write plugin counts into a config file and keep its comments."""

import io
import json
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace
lazy from ruamel.yaml import YAML
lazy from ruamel.yaml.comments import CommentedMap
lazy from ruamel.yaml.error import YAMLError
lazy from ruamel.yaml.util import load_yaml_guess_indent

from driftline.core.config.loader import read_yaml
from driftline.core.config.settings import ResolvedConfig
from driftline.core.errors import InputError
from driftline.core.io.files import read_text, write_bytes
from driftline.redteam.config.generation_plan import build_generation_plan
from driftline.redteam.config.loader import load_resolved_config

_NEXT_STEP = "The file is unchanged. Run without --write, and copy the counts manually."
_BOM = "\ufeff".encode()
# ruamel.yaml drops the document start marker and the comments before it.
_YAML_HEADER = re.compile(r"(?:(?:[ \t]*(?:#.*)?\n)*---[ \t]*(?:#.*)?\n)?")


def write_counts(config: ResolvedConfig, counts: Mapping[str, int]) -> None:
    """Set `counts` in the file `config.path`. Raise InputError and write nothing if another setting would change."""
    if not config.path:
        raise InputError("Cannot write counts: `config` was not loaded from a file.", "Pass the config's path.")
    path, original = Path(config.path), load_resolved_config(config.path)
    text = read_text(path)
    try:
        edit_text = _edit_json if path.suffix == ".json" else _edit_yaml
        content = edit_text(text.replace("\r\n", "\n"), original, counts).encode()
        # The copy is in the config's directory, where its relative paths resolve.
        with tempfile.NamedTemporaryFile(dir=path.parent, prefix=f"{path.stem}.", suffix=".yaml") as copy:
            copy.write(content)
            copy.flush()
            is_valid = _get_settings(load_resolved_config(copy.name), {}) == _get_settings(original, counts)
    except OSError as error:
        raise InputError(f"Cannot write in the directory of {path}: {error.strerror}.", _NEXT_STEP) from None
    except InputError, YAMLError, ValueError, KeyError:
        is_valid = False
    if not is_valid:
        raise InputError(f"Cannot write the counts to `redteam.plugins` in {path} and keep all else.", _NEXT_STEP)
    content = content.replace(b"\n", b"\r\n") if "\r\n" in text else content
    write_bytes(path, _BOM + content if path.read_bytes().startswith(_BOM) else content)


def _get_settings(config: ResolvedConfig, counts: Mapping[str, int]) -> object:
    """Return everything that an edit must preserve, with `counts` in place of the configured counts."""
    plan, document = build_generation_plan(config.redteam), read_yaml(config.path)
    plugins = {
        plugin.name: (counts.get(plugin.name, plugin.count), replace(plugin.settings, id="", count=None))
        for plugin in plan.plugins
    }
    return plugins, set(plan.strategies), document | {"redteam": document["redteam"] | {"plugins": None}}


def _edit_json(text: str, config: ResolvedConfig, counts: Mapping[str, int]) -> str:
    document, indent = json.loads(text), re.search(r"\n([ \t]+)", text)
    _set_counts(document["redteam"]["plugins"], config, counts)
    return json.dumps(document, indent=indent[1] if indent else None, ensure_ascii=False) + "\n"


def _edit_yaml(text: str, config: ResolvedConfig, counts: Mapping[str, int]) -> str:
    body, yaml, output = _YAML_HEADER.sub("", text, count=1), YAML(), io.StringIO()
    yaml.preserve_quotes, yaml.width = True, 1 << 30
    document, sequence_indent, dash_offset = load_yaml_guess_indent(body, yaml=yaml)
    yaml.indent(
        mapping=document["redteam"].lc.col if "\n " in body else 2, sequence=sequence_indent, offset=dash_offset
    )
    _set_counts(document["redteam"]["plugins"], config, counts)
    yaml.dump(document, output)
    return text.removesuffix(body) + output.getvalue()


def _set_counts(entries: list[Any], config: ResolvedConfig, counts: Mapping[str, int]) -> None:
    """Edit `entries`, the list under `redteam.plugins`, in place."""
    key, inserted_count = "numTests" if config.is_promptfoo else "count", 0
    for plugin in build_generation_plan(config.redteam).plugins:
        if (count := counts.get(plugin.name, plugin.count)) == plugin.count:
            continue
        index = plugin.entry_index + inserted_count
        entry, configured = entries[index], config.redteam.plugins[plugin.entry_index]
        if plugin.settings.id != (configured if isinstance(configured, str) else configured.id):
            # An entry for one member overrides its collection, from which it copies the other settings.
            shared = dict(entry) if isinstance(entry, dict) else {}
            entries.insert(index, _create_flow_map(shared | {"id": plugin.settings.id, key: count}))
            inserted_count += 1
        elif isinstance(entry, str):
            entries[index] = _create_flow_map({"id": entry, key: count})
        elif isinstance(entry, CommentedMap) and key not in entry:
            entry.insert(1, key, count)  # The comments before the next entry are attached to the last key.
        else:
            entry[key] = count


def _create_flow_map(items: dict[str, Any]) -> CommentedMap:
    flow_map = CommentedMap(items)
    flow_map.fa.set_flow_style()
    return flow_map
