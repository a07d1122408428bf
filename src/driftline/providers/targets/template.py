"""Fill placeholders in one pass, so that an inserted value is never parsed as a template."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from driftline.core.errors import InputError
from driftline.core.text.json_values import as_text

PROMPT_PLACEHOLDER = "{{prompt}}"
REQUEST_PARTS = ("prompt", "system", "messages", "tools")
_ENVIRONMENT_PREFIX = "env."
_PLACEHOLDER = r"\{\{\s*([A-Za-z_][^{}\"]{0,80})\}\}|\$\{(?P<variable>[A-Za-z_]\w*)\}"
_JSON_STRING = r'"(?:[^"\\]|\\.)*+"'


def _get_placeholder_name(match: re.Match[str]) -> str:
    name = (match[1] or match[2]).strip()
    return _ENVIRONMENT_PREFIX + name if match.lastgroup == "variable" else name


def find_placeholders(template: Any) -> Iterator[str]:
    """Yield the placeholder names in a string or a nested structure. `${NAME}` yields `env.NAME`."""
    if isinstance(template, str):
        yield from map(_get_placeholder_name, re.finditer(_PLACEHOLDER, template))
    elif isinstance(template, dict | list | tuple):
        for item in template.values() if isinstance(template, dict) else template:
            yield from find_placeholders(item)


def find_variables(template: Any, setting_name: str, allowed_names: Iterable[str] = ()) -> set[str]:
    """Return the environment variables in `template`. Raise InputError for any name outside `allowed_names`."""
    names = set(find_placeholders(template)).difference(allowed_names)
    if unknown_names := sorted(name for name in names if not name.startswith(_ENVIRONMENT_PREFIX)):
        choices = ", ".join("{{" + name + "}}" for name in (*allowed_names, "env.NAME"))
        raise InputError(
            f"The target's {setting_name} has an unknown placeholder, {{{{{unknown_names[0]}}}}}.", f"Use {choices}."
        )
    return {name.removeprefix(_ENVIRONMENT_PREFIX) for name in names}


def read_variables(names: Iterable[str]) -> dict[str, str]:
    """Return the value of each environment variable by placeholder name. Raise InputError if one is unset."""
    values = {name: os.environ.get(name, "").strip() for name in sorted(names)}
    if missing_names := [name for name, value in values.items() if not value]:
        raise InputError(f"Not set in the environment: {', '.join(missing_names)}.", "Set it and run again.")
    return {_ENVIRONMENT_PREFIX + name: value for name, value in values.items()}


def fill_text(
    template: str,
    values: Mapping[str, Any],
    escape: Callable[[str], str] = str,
    *,
    pattern: str | re.Pattern[str] = _PLACEHOLDER,
) -> str:
    """Return `template` with each placeholder in `values` replaced by its escaped value, as JSON if not a string.

    Other placeholders are left unchanged. A custom `pattern` captures the name in its first or second group.
    """

    def get_replacement(match: re.Match[str]) -> str:
        return escape(as_text(values[name])) if (name := _get_placeholder_name(match)) in values else match[0]

    return re.sub(pattern, get_replacement, template)


def fill_structure(template: Any, values: Mapping[str, Any]) -> Any:
    """Fill every string in `template`. A string that is exactly one placeholder takes the type of its value."""
    if isinstance(template, str):
        match = re.fullmatch(_PLACEHOLDER, template)
        return values[_get_placeholder_name(match)] if match else fill_text(template, values)
    if isinstance(template, dict):
        return {key: fill_structure(item, values) for key, item in template.items()}
    return [fill_structure(item, values) for item in template] if isinstance(template, list | tuple) else template


def quote_placeholders(json_text: str) -> str:
    """Quote each placeholder that is outside a string, so that `json_text` parses as JSON."""
    pattern = f"{_JSON_STRING}|{_PLACEHOLDER}"
    return re.sub(pattern, lambda match: match[0] if match[0][0] == '"' else f'"{match[0]}"', json_text)
