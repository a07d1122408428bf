"""The options of every command that calls a target."""

import functools
from collections.abc import Callable
from typing import Any

import click

from driftline import api
from driftline.core.config.settings import Config, RunSettings
from driftline.core.io.files import read_text
from driftline.frontends.cli.options import TARGET_HELP, CommandCallback, override_settings
from driftline.frontends.cli.parameter_types import POSITIVE_NUMBER, create_integer_type

_DEFAULTS = RunSettings()


def create_limit_option(
    name: str, parameter_type: Any, metavar: str, help_text: str
) -> Callable[[CommandCallback], CommandCallback]:
    """Return the option --`name`, which overrides the `RunSettings` field of that name."""
    default = getattr(_DEFAULTS, name.replace("-", "_"))
    return click.option(
        f"--{name}",
        type=parameter_type,
        metavar=metavar,
        help=help_text + (f"  [default: {default}]" if default else ""),
    )


def target_options(command: CommandCallback) -> CommandCallback:
    """Add the options of a live run, and pass them to `command` in `config` and `options`."""

    @click.option("--target", metavar="TARGET", help=TARGET_HELP)
    @click.option("--system", metavar="FILE", help="A file of system text to test, in place of each case's own.")
    @click.option(
        "--prompt", metavar="FILE", help="A file with a prompt to test, with {{prompt}} where each case's text goes."
    )
    @click.option(
        "--safe-to-repeat",
        is_flag=True,
        default=None,
        help="The target has no side effects: allow retries and re-samples.",
    )
    @create_limit_option("workers", create_integer_type(1, 1000), "N", "Calls at a time.")
    @create_limit_option("rate-limit", POSITIVE_NUMBER, "N", "The most requests a minute.")
    @create_limit_option("timeout", POSITIVE_NUMBER, "SECONDS", "How long one call may take.")
    @create_limit_option("retries", create_integer_type(0), "N", "Further attempts after a transient failure.")
    @create_limit_option("max-calls", create_integer_type(1), "N", "Stop after so many calls to the target.")
    @create_limit_option("repeat", create_integer_type(1, 1000), "N", "Tries of each case.")
    @click.option("--cache/--no-cache", default=None, help="Replay stored replies, and mark them.  [default: off]")
    @click.option("--resume", is_flag=True, help="Make only the calls that an interrupted run is missing.")
    @click.option(
        "--rerun",
        type=click.Choice(["errored", "failed"]),
        help="Run only the cases that errored, or failed, in the last run.",
    )
    @click.option("--case", "cases", multiple=True, metavar="ID", help="Run only this case. Repeatable.")
    @click.option("--dry-run", is_flag=True, help="List the calls that would be made, and make none.")
    @functools.wraps(command)
    def wrapper(*, config: Config, **kwargs: Any) -> Any:
        run_settings = override_settings(
            config.run, **{name: kwargs.pop(name, None) for name in RunSettings.__struct_fields__}
        )
        target = override_settings(
            api.replace_endpoint(config.target, kwargs.pop("target")), safe_to_repeat=kwargs.pop("safe_to_repeat")
        )
        texts = {name: read_text(path).strip() for name in ("system", "prompt") if (path := kwargs.pop(name))}
        options = api.RunOptions(**texts, **{name: kwargs.pop(name) for name in ("resume", "rerun", "cases")})  # type: ignore[arg-type]
        try:
            return command(config=override_settings(config, run=run_settings, target=target), options=options, **kwargs)
        except KeyboardInterrupt:
            click.echo("\nThe replies so far are stored. Add --resume to make only the missing calls.", err=True)
            raise

    return wrapper
