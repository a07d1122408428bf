"""The `suite` command."""

from typing import Any

import click
import msgspec

from driftline import api
from driftline.core.config.settings import Config
from driftline.core.models.messages import Reply, Request
from driftline.core.text.formatting import format_count
from driftline.frontends.cli.groups import DefaultCommandGroup
from driftline.frontends.cli.options import (
    case_options,
    json_option,
    log_options,
    logs_argument,
    override_settings,
    redaction_options,
    suite_argument,
)
from driftline.frontends.cli.output import print_output, print_result
from driftline.frontends.cli.parameter_types import create_integer_type
from driftline.frontends.cli.requirement_options import requirement_options
from driftline.reporting.terminal import suite as terminal


@click.group("suite", cls=DefaultCommandGroup, subcommand_metavar="LOG... | COMMAND [ARGS]...")
def suite_command() -> None:
    """Build a suite from logs, or refresh one. A refresh adds cases and never changes those that are there."""


@suite_command.command("build")
@logs_argument
@click.option("-o", "--out", default=api.DEFAULT_SUITE_FILE, show_default=True, metavar="FILE", help="The suite file.")
@click.option("--all-cases", is_flag=True, help="Make a case of every distinct request.")
@click.option(
    "--max-cases",
    type=create_integer_type(1),
    metavar="N",
    help=f"Choose at most N cases.  [default: {api.DEFAULT_MAX_CASES}]",
)
@json_option
@log_options
@case_options
def build_command(
    logs: tuple[str, ...], out: str, all_cases: bool, max_cases: int | None, as_json: bool, config: Config
) -> None:
    """Build or refresh a suite. `driftline suite LOG` is short for this."""
    if all_cases and max_cases:
        raise click.UsageError("Give --all-cases or --max-cases, not both.")
    build_result = api.build_suite(
        logs, out, all_cases=all_cases, config=override_settings(config, max_cases=max_cases)
    )
    document = msgspec.structs.asdict(build_result.suite) | msgspec.structs.asdict(build_result)
    print_result(
        document | {"suite": out, "cases": len(build_result.suite.cases)},
        as_json,
        lambda _: terminal.render_build_result(
            build_result, out, api.format_pseudonym_warning(build_result.suite.cases)
        ),
    )


@suite_command.command("add")
@suite_argument
@click.option("--prompt", required=True, help="The user's message.")
@click.option("--response", help="A good reply, as the baseline.")
@click.option("--system", default="", help="The system text.")
@click.option("--owner", default="", help="Who answers for this case.")
@requirement_options
@redaction_options
def add_command(suite: str, prompt: str, response: str | None, system: str, **kwargs: Any) -> None:
    """Add a pinned case, and create SUITE if there is none."""
    case = api.add_case(suite, Request(prompt, system), None if response is None else Reply(response), **kwargs)
    print_output(f"Pinned the case {case.id} in {suite}.")


@suite_command.command("pin")
@suite_argument
@click.argument("ids", nargs=-1, required=True, metavar="ID...")
@click.option("--off", is_flag=True, help="Unpin them.")
def pin_command(suite: str, ids: tuple[str, ...], off: bool) -> None:
    """Pin cases: they are always kept, and any suspect on them blocks. Any unambiguous start of an id will do."""
    api.pin(suite, ids, pinned=not off)
    print_output(f"{'Unpinned' if off else 'Pinned'} {format_count(len(set(ids)), 'case')} in {suite}.")


@suite_command.command("remove")
@suite_argument
@click.argument("ids", nargs=-1, required=True, metavar="ID...")
def remove_command(suite: str, ids: tuple[str, ...]) -> None:
    """Take cases out of a suite."""
    remaining_cases = api.remove_cases(suite, ids).cases
    print_output(f"Removed {format_count(len(set(ids)), 'case')}; {suite} has {len(remaining_cases):,} left.")
