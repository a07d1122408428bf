"""Look up the implementations of an extension point by name."""

from collections.abc import Mapping
from functools import cached_property
lazy from importlib.metadata import entry_points
lazy from pkgutil import resolve_name

from driftline.core.errors import InputError, suggest_name


class Registry[Extension]:
    """The built-in and installed implementations of one protocol.

    `builtins` maps each name to a `module:attribute` reference, as the entry points of `group` do. A reference is
    imported on first use. Entry points are scanned only when the built-ins do not suffice, because a scan takes about
    30 ms, and they cannot replace a built-in.
    """

    def __init__(self, group: str, noun: str, builtins: Mapping[str, str]) -> None:
        self._group = group
        self._noun = noun
        self._builtins = builtins
        self._loaded: dict[str, Extension] = {}

    @property
    def builtin_names(self) -> tuple[str, ...]:
        return tuple(self._builtins)

    @property
    def installed_names(self) -> tuple[str, ...]:
        return tuple(sorted(self._installed))

    @cached_property
    def _installed(self) -> dict[str, str]:
        return {
            entry.name: entry.value for entry in entry_points(group=self._group) if entry.name not in self._builtins
        }

    def __contains__(self, name: str) -> bool:
        return name in self._builtins or name in self._installed

    def load_extension(self, name: str) -> Extension:
        """Return the implementation called `name`. Raise InputError if there is none, or if its import fails."""
        if name not in self._loaded:
            is_builtin = name in self._builtins
            self._loaded[name] = resolve_name(self._builtins[name]) if is_builtin else self._import_installed(name)
        return self._loaded[name]

    def _import_installed(self, name: str) -> Extension:
        if name not in self._installed:
            next_step = suggest_name(name, (*self.builtin_names, *self.installed_names))
            raise InputError(f"Unknown {self._noun} {name!r}.", next_step or "Install the package that provides it.")
        try:
            extension: Extension = resolve_name(self._installed[name])
        except Exception as error:
            raise InputError(
                f"Cannot load the {self._noun} {name!r} from {self._installed[name]}: {error!r}.",
                f"Repair or uninstall the package that declares it under `{self._group}`.",
            ) from error
        return extension
