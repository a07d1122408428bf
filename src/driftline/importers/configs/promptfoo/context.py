"""The state that the converters of one promptfoo config share: its path, variables and unsupported settings."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from driftline.core.config.loader import convert_settings, read_yaml
from driftline.core.config.settings import Unsupported
from driftline.core.io.files import read_text
from driftline.importers.results.promptfoo.cases import stringify_value

FILE_PREFIX = "file://"
PROGRAM_PATTERN = re.compile(r"\.([cm]?[jt]s|py|sh|rb|go)(:\w+)?$")
# These filters only escape a value, which driftline does for each context anyway.
VARIABLE_PATTERN = re.compile(r"\{\{\s*([A-Za-z_][\w.]*)\s*(?:\|\s*(?:dump|safe|urlencode|trim)\s*)*\}\}")
_DATA_SUFFIXES = (".yaml", ".yml", ".json")


class UnsupportedConfigError(Exception):
    """A target or prompt cannot be converted. The message is the reason."""


class ConversionContext:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.env: dict[str, str] = {}
        self.variables: dict[str, Any] = {}
        self.unsupported: list[Unsupported] = []

    def resolve_path(self, reference: str) -> Path:
        return self.path.parent / reference.removeprefix(FILE_PREFIX)

    def read_file(self, reference: str) -> str:
        return read_text(self.resolve_path(reference)).replace("\r\n", "\n").strip()

    def load_value(self, value: Any) -> Any:
        """Return `value`, or the parsed content of the file that it references. A program's reference is kept."""
        if not isinstance(value, str) or not value.startswith(FILE_PREFIX) or PROGRAM_PATTERN.search(value):
            return value
        if value.endswith(_DATA_SUFFIXES):
            return stringify_keys(read_yaml(self.resolve_path(value)))
        return self.read_file(value)

    def load_text(self, value: Any) -> str:
        return stringify_value(self.load_value(value))

    def convert_value[Value](self, value: Any, expected_type: type[Value], key: str) -> Value:
        return convert_settings(value, expected_type, f"{self.path}: {key}")

    def load_mapping(self, value: Any, key: str) -> dict[str, Any]:
        """Return a copy of the mapping `value`, from which a converter pops the keys that it supports."""
        return dict(self.convert_value(self.load_value(value) or {}, dict[str, Any], key))

    def convert_strings(self, value: Any, key: str) -> tuple[str, ...]:
        return self.convert_value(ensure_list(value), tuple[str, ...], key)

    def report_unsupported(self, name: str, reason: str) -> None:
        self.unsupported.append(Unsupported("setting", name, reason))

    def report_unused_keys(self, remaining: Mapping[str, Any], prefix: str, ignored_keys: Iterable[str] = ()) -> None:
        for key, value in remaining.items():
            if key not in ignored_keys and value not in (None, "", [], {}) and value is not False:
                self.report_unsupported(prefix + key, "driftline has nothing like it")

    def get_env(self, name: str) -> str:
        """Return the environment variable `name`. The config's `env` takes precedence."""
        return self.env.get(name) or os.environ.get(name, "").strip()

    def fill_template(self, template: Any) -> Any:
        """Substitute the config's variables into `template`, and strip the filters from the other placeholders."""
        if isinstance(template, dict):
            return {key: self.fill_template(item) for key, item in template.items()}
        if isinstance(template, list):
            return [self.fill_template(item) for item in template]
        values = self.variables | {f"env.{name}": value for name, value in self.env.items()}

        def replace_variable(match: re.Match[str]) -> str:
            return stringify_value(values[match[1]]) if match[1] in values else "{{" + match[1] + "}}"

        return VARIABLE_PATTERN.sub(replace_variable, template) if isinstance(template, str) else template

    def expand_env(self, text: str) -> str:
        """Substitute `{{env.NAME}}` in `text`, for a URL or model name that is needed before connecting."""

        def replace_variable(match: re.Match[str]) -> str:
            if match[1].startswith("env.") and not self.get_env(match[1][4:]):
                raise UnsupportedConfigError(f"{match[1][4:]} is not set in the environment")
            return self.get_env(match[1][4:]) if match[1].startswith("env.") else match[0]

        return VARIABLE_PATTERN.sub(replace_variable, text)


def stringify_keys(value: Any) -> Any:
    """Convert the mapping keys in `value` to strings, recursively, as JavaScript does."""
    if isinstance(value, dict):
        return {str(key): stringify_keys(item) for key, item in value.items()}
    return [stringify_keys(item) for item in value] if isinstance(value, list) else value


def ensure_list(value: Any) -> list[Any]:
    return [] if value is None else value if isinstance(value, list) else [value]
