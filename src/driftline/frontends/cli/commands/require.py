"""The `require` command."""

import click

from driftline import api
from driftline.core.config.settings import Config
from driftline.core.models.suite import Requirement
from driftline.frontends.cli.options import redaction_options, suite_argument
from driftline.frontends.cli.output import print_output
from driftline.frontends.cli.requirement_options import requirement_options
from driftline.reporting.terminal import suite as terminal


@click.command("require")
@suite_argument
@click.argument("case_id", metavar="ID")
@requirement_options
@click.option("--clear", is_flag=True, help="Remove the case's earlier requirements first.")
@redaction_options
def require_command(
    suite: str, case_id: str, requirements: list[Requirement], clear: bool, config: Config, note: str
) -> None:
    """Give a case rules that every reply must meet. A reply that fails one is a regression."""
    if not requirements and not clear:
        raise click.UsageError("Give --include, --exclude, --regex, --schema or --clear.")
    case = api.require(suite, case_id, requirements, replace=clear, config=config)
    violations = [text for requirement in case.requirements if (text := api.find_baseline_violation(requirement, case))]
    has_pseudonyms = any(map(api.list_pseudonym_spellings, case.baselines))
    print_output(terminal.render_requirements(case, violations, has_pseudonyms=has_pseudonyms))
