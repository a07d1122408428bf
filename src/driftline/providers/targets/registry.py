"""Select the `Target` class for an id by its prefix.

Every command imports this module for its help text, so it imports no target until one is needed.
"""

import re
from collections.abc import Callable
from typing import Any

from driftline.core.errors import InputError
from driftline.core.registry import Registry
lazy from driftline.core.config.settings import TargetSettings
lazy from driftline.providers.targets.base import Target
lazy from driftline.providers.targets.function import FunctionTarget

# Each prefix, with its id format for help text and the class in this package.
_BUILTINS = frozendict(
    openai=("openai:MODEL", "openai:OpenAITarget"),
    anthropic=("anthropic:MODEL", "anthropic:AnthropicTarget"),
    http=("a URL", "http:HttpTarget"),
    https=("a URL", "http:HttpTarget"),
    exec=("exec:COMMAND", "command:CommandTarget"),
    python=("python:MODULE:FUNCTION", "function:FunctionTarget"),
)
TARGETS: Registry[type[Target]] = Registry(
    "driftline.targets",
    "target prefix",
    {prefix: f"driftline.providers.targets.{reference}" for prefix, (_, reference) in _BUILTINS.items()},
)


def describe_id_formats(*, include_installed: bool = False) -> str:
    """Return the target id formats as an English list. `include_installed` scans the entry points."""
    formats = [*dict.fromkeys(id_format for id_format, _ in _BUILTINS.values())]
    formats += [f"{prefix}:..." for prefix in TARGETS.installed_names] if include_installed else []
    return f"{', '.join(formats[:-1])} or {formats[-1]}"


def get_target_class(target_id: str) -> type[Target]:
    """Return the class for the prefix of `target_id`, or `Target` itself if the prefix is empty or unknown."""
    prefix = target_id.partition(":")[0]
    target_class = TARGETS.load_extension(prefix) if prefix and prefix in TARGETS else Target
    if not (isinstance(target_class, type) and issubclass(target_class, Target)):
        raise InputError(
            f"The entry point for the target prefix {prefix!r} is not a subclass of `driftline.Target`.",
            "Repair or uninstall the package that declares it.",
        )
    return target_class


def create_target(settings: TargetSettings, function: Callable[..., Any] | None = None) -> Target:
    """Return the unopened target that calls `function` if there is one, or else the target for `settings.id`."""
    if function is not None:
        return FunctionTarget(settings, function)
    prefix, _, address = settings.id.partition(":")
    if not settings.id:
        cause = "No target is named."
    elif prefix not in TARGETS:
        # The rest of the id may contain a credential.
        cause = f"Unknown target prefix {re.split(r'[?@\s]', prefix.strip())[0][:40]!r}."
    elif not address.strip():
        cause = f"The target id has nothing after '{prefix}:'."
    else:
        return get_target_class(settings.id)(settings)
    raise InputError(cause, f"Use {describe_id_formats(include_installed=True)}.")
