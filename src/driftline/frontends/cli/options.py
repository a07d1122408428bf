"""Options that several commands share."""

import functools
import gc
import os
from collections.abc import Callable
from typing import Any, get_args

import click
import msgspec

from driftline.api import TARGET_ID_FORMATS
from driftline.core.config.loader import CONFIG_FILE, load_config
from driftline.core.config.settings import CaseUnit, Config
from driftline.core.execution import parallel, progress
from driftline.frontends.cli.parameter_types import create_integer_type
from driftline.frontends.cli.progress_line import PROGRESS_LINE
lazy from driftline.core.execution.dask_cluster import on_cluster

type CommandCallback = Callable[..., Any]

TARGET_HELP = f"What to call: {TARGET_ID_FORMATS}."

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
suite_argument = click.argument("suite", type=click.Path())
logs_argument = click.argument("logs", nargs=-1, required=True, metavar="LOG...", type=click.Path(allow_dash=True))
reviewed_run_option = click.option(
    "--run", metavar="RUN", help="The run that got the replies.  [default: the suite's last run]"
)
last_option = click.option(
    "--last", default=200, show_default=True, type=create_integer_type(1), metavar="N", help="Only the newest N runs."
)


def compose_decorators(
    *decorators: Callable[[CommandCallback], CommandCallback],
) -> Callable[[CommandCallback], CommandCallback]:
    return lambda command: functools.reduce(lambda inner, decorate: decorate(inner), reversed(decorators), command)


def override_settings[Settings: msgspec.Struct](settings: Settings, **kwargs: object) -> Settings:
    """Return `settings` with `kwargs` applied, except None and (), which click passes for an absent option."""
    overrides = {name: value for name, value in kwargs.items() if value is not None and value != ()}
    return msgspec.structs.replace(settings, **overrides)


def config_option(
    command: CommandCallback,
    load: Callable[[str | None], Config] = load_config,
    default: str = f"the nearest {CONFIG_FILE} or .yml",
) -> CommandCallback:
    """Add --config, and pass the result of `load` as `config`. Place it above the options that modify `config`."""

    @click.option("-c", "--config", "config_path", metavar="FILE", help=f"The settings.  [default: {default}]")
    @functools.wraps(command)
    def wrapper(*, config_path: str | None, **kwargs: Any) -> Any:
        # Records have no reference cycles, so frequent garbage collections would only rescan them.
        gc.set_threshold(50_000, 20, 100)
        try:
            with progress.observe_progress(PROGRESS_LINE):
                return command(config=load(config_path), **kwargs)
        finally:
            PROGRESS_LINE.clear()

    return wrapper


def no_redact_option(command: CommandCallback) -> CommandCallback:
    @click.option("--no-redact", is_flag=True, help="Keep secrets and personal details in what is shown and written.")
    @functools.wraps(command)
    def wrapper(*, config: Config, no_redact: bool, **kwargs: Any) -> Any:
        if no_redact:
            config = override_settings(config, redact=override_settings(config.redact, enabled=False))
        return command(config=config, **kwargs)

    return wrapper


def parallel_options(command: CommandCallback) -> CommandCallback:
    @click.option(
        "--processes",
        type=create_integer_type(1),
        metavar="N",
        help="Processes for a large input.  [default: all cores]",
    )
    @click.option("--scheduler", metavar="ADDRESS", help="Work on this Dask cluster, such as tcp://10.0.0.5:8786.")
    @functools.wraps(command)
    def wrapper(*, processes: int | None, scheduler: str | None, **kwargs: Any) -> Any:
        if scheduler and processes:
            raise click.UsageError("Give --processes or --scheduler, not both.")
        with on_cluster(scheduler) if scheduler else parallel.on_processes(processes or os.process_cpu_count() or 1):
            return command(**kwargs)

    return wrapper


def field_options(command: CommandCallback) -> CommandCallback:
    @click.option("--prompt-field", metavar="PATH", help="Where a row keeps its prompt, such as request.text.")
    @click.option("--response-field", metavar="PATH", help="Where a row keeps its response.")
    @click.option("--system-field", metavar="PATH", help="Where a row keeps its system text.")
    @functools.wraps(command)
    def wrapper(*, config: Config, **kwargs: Any) -> Any:
        paths = {name: kwargs.pop(f"{name}_field") for name in ("prompt", "response", "system")}
        return command(config=override_settings(config, fields=override_settings(config.fields, **paths)), **kwargs)

    return wrapper


def case_options(command: CommandCallback) -> CommandCallback:
    @click.option("--key", metavar="FIELD", help="The row field that identifies a case.")
    @click.option("--unit", type=click.Choice(get_args(CaseUnit)), help="A case is a whole task, or one model call.")
    @functools.wraps(command)
    def wrapper(*, config: Config, key: str | None, unit: CaseUnit | None, **kwargs: Any) -> Any:
        return command(config=override_settings(config, key=key, unit=unit), **kwargs)

    return wrapper


# Cumulative option sets, for commands that read user text, also process many replies, and also parse logs.
redaction_options = compose_decorators(config_option, no_redact_option)
processing_options = compose_decorators(redaction_options, parallel_options)
log_options = compose_decorators(processing_options, field_options)
