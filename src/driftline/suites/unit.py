"""Decide the unit and the key under which logs are read for a suite."""

from msgspec.structs import replace

from driftline.core.config.settings import Config
from driftline.core.errors import InputError
from driftline.core.io.sources import LogSource
from driftline.core.models.suite import Suite
from driftline.importers.logs.row_fields import DEFAULT_KEY_FIELDS
lazy from driftline.importers.logs.tasks import has_tool_results


def apply_default_unit(log: LogSource, config: Config) -> Config:
    """Return `config` with a `unit`. If it has none, that is `task` for a `log` that holds tool results."""
    return config if config.unit else replace(config, unit="task" if has_tool_results(log, config) else "call")


def apply_suite_identity(suite: Suite, config: Config, name: object = None) -> Config:
    """Return `config` with the `unit` and `key` of `suite`, whose path is `name`.

    Raise InputError if `config` states others, under which rows would not pair with the cases. Neither setting applies
    to a red-team suite.
    """
    is_detected_key = not suite.key and config.key in DEFAULT_KEY_FIELDS and any(case.key for case in suite.cases)
    key = "" if is_detected_key else config.key
    for setting, stored, requested in (("unit", suite.unit, config.unit), ("key", suite.key, key)):
        if requested and requested != stored and not suite.redteam:
            description = f"the {setting} {stored!r}" if stored else f"no {setting}"
            raise InputError(
                f"{name or 'The suite'} was built with {description}, but --{setting} or the config has {requested!r}.",
                f"Omit it, or build a new suite: `driftline suite LOG --{setting} {requested} --out NEW_FILE`.",
            )
    return replace(config, unit=suite.unit, key=suite.key)
