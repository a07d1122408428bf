"""The `cases` command."""

import click

from driftline import api
from driftline.core.config.settings import Config
from driftline.frontends.cli.options import config_option, json_option, suite_argument
from driftline.frontends.cli.output import print_result
from driftline.reporting.terminal import suite as terminal


@click.command("cases")
@suite_argument
@click.argument("case_id", required=False, metavar="[ID]")
@json_option
@config_option
def cases_command(suite: str, case_id: str | None, as_json: bool, config: Config) -> None:
    """List the cases of SUITE, or show the one whose id starts with ID."""
    if case_id:
        print_result(
            api.resolve_suite(suite, config).get_case(case_id),
            as_json,
            lambda case: terminal.render_case(case, api.compute_case_signature(case).name),
        )
    else:
        cases = api.list_cases(suite, config=config)
        print_result({"cases": cases}, as_json, lambda _: terminal.render_case_list(cases))
