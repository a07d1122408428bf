"""Options that several `redteam` subcommands share."""

from typing import Any

import click

from driftline import api
from driftline.core.config.loader import CONFIG_FILE
from driftline.core.config.settings import ResolvedConfig
from driftline.frontends.cli.options import CommandCallback, compose_decorators, config_option, override_settings

skip_option = click.option(
    "--skip",
    multiple=True,
    metavar="NAME",
    help="Leave out a plugin, strategy or setting that driftline cannot run. `unsupported` names them all.",
)


def redteam_config_option(command: CommandCallback) -> CommandCallback:
    """Add --config for a red-team config in driftline's or promptfoo's format."""
    return config_option(command, api.load_resolved_config, f"the nearest {CONFIG_FILE} or promptfooconfig.yaml")


suite_options = compose_decorators(
    click.option("--suite", metavar="FILE", help="The pinned suite.  [default: redteam-suite.json]"),
    click.option("--generator", metavar="MODEL", help="The model that writes probes.  [default: built-in templates]"),
    skip_option,
)


def apply_suite_options(config: ResolvedConfig, kwargs: dict[str, Any]) -> ResolvedConfig:
    """Return `config` with the values of `suite_options` in `kwargs` applied."""
    settings = config.redteam
    generator = api.replace_endpoint(settings.generator, kwargs["generator"])
    skip = (*settings.skip, *kwargs["skip"])
    return override_settings(
        config, redteam=override_settings(settings, suite=kwargs["suite"], generator=generator, skip=skip)
    )
