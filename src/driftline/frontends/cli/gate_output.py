"""The options that all gating commands share, and their reports and exit code."""

import functools
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any, get_args

import click

from driftline import api
from driftline.core.config.settings import Blocker, Config, Profile
from driftline.core.errors import ExitCode, suggest_name
from driftline.core.models.gate_report import GateReport
from driftline.core.models.run import RunRecord
from driftline.frontends.cli.options import CommandCallback, json_option, override_settings
from driftline.frontends.cli.output import print_results
from driftline.frontends.cli.report_files import (
    add_report_options,
    pop_report_paths,
    validate_report_paths,
    write_reports,
)
from driftline.reporting.terminal.gate import render_gate
lazy from driftline.reporting.github_annotations import format_annotations


@dataclass(frozen=True)
class GateOutput:
    """The output options of a gating command. `emit_reports` exits with the gate's code."""

    report_paths: dict[str, str]
    as_json: bool
    show_all: bool

    def validate_paths(self, *inputs: str) -> None:
        validate_report_paths(self.report_paths, *inputs)

    def emit_reports(self, reports: Sequence[GateReport], config: Config) -> None:
        write_reports(self.report_paths, reports, lambda report: api.load_stored_run(report.run.id, config=config))
        print_results(reports, self.as_json, lambda report: render_gate(report, show_all=self.show_all))
        if os.environ.get("GITHUB_ACTIONS") == "true":
            click.echo("\n".join(line for report in reports for line in format_annotations(report)), err=True)
        exit_codes = {report.exit_code for report in reports}
        raise click.exceptions.Exit(ExitCode.FAILED if ExitCode.FAILED in exit_codes else max(exit_codes))


def _parse_blockers(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...]:
    names = tuple(name.strip().lower() for value in values for name in value.split(","))
    for name in names:
        if name not in get_args(Blocker):
            raise click.BadParameter(f"{name!r} is unknown. {suggest_name(name, get_args(Blocker))}")
    return names


def parse_tags(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    if (invalid := next((tag for tag in values if "=" not in tag), None)) is not None:
        raise click.BadParameter(f"expected KEY=VALUE; got {invalid!r}.")
    return dict(tag.split("=", 1) for tag in values)


def add_gate_options(command: CommandCallback) -> CommandCallback:
    """Add the gate's options to `command`, which receives their values in `config` and `output`."""

    @click.option(
        "--profile",
        type=click.Choice(get_args(Profile)),
        help="default blocks on regressions and shifts; strict also on each suspect; review on regressions alone.",
    )
    @click.option(
        "--fail-on",
        multiple=True,
        callback=_parse_blockers,
        metavar="LIST",
        help=f"What blocks, in place of a profile: {', '.join(get_args(Blocker))}.",
    )
    @add_report_options("json", "md", "html", "junit", "record")
    @click.option("--judge", metavar="J", help="A model, exec:COMMAND or python:MODULE:FUNCTION that reads suspects.")
    @click.option("--deployment", metavar="ID", help="What is deployed behind the target, for the record.")
    @click.option("--tag", "tags", multiple=True, callback=parse_tags, metavar="KEY=VALUE", help="More such labels.")
    @click.option("--all", "show_all", is_flag=True, help="Print every case with a finding.")
    @json_option
    @functools.wraps(command)
    def wrapper(*, config: Config, profile: Profile | None, fail_on: tuple[Blocker, ...], **arguments: Any) -> Any:
        gate = override_settings(config.gate, profile=profile, fail_on=fail_on or ([] if profile else None))
        output = GateOutput(
            pop_report_paths(arguments, GateReport, RunRecord), arguments.pop("as_json"), arguments.pop("show_all")
        )
        target = override_settings(
            config.target, deployment=arguments.pop("deployment"), tags=config.target.tags | arguments.pop("tags")
        )
        judge = api.replace_endpoint(config.judge, arguments.pop("judge"))
        if output.report_paths:
            output.validate_paths(*api.list_program_paths(target), *api.list_program_paths(judge))
        with redirect_stdout(sys.stderr):
            return command(
                config=override_settings(config, gate=gate, target=target, judge=judge), output=output, **arguments
            )

    return wrapper
