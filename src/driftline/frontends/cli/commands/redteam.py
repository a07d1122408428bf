"""The `redteam` group. Its subcommands are imported on demand, so `plan` does not load the run engine."""

import click

from driftline.frontends.cli.groups import LazyGroup


@click.group(
    "redteam",
    cls=LazyGroup,
    module_prefix=f"{__name__}_",
    command_names=("init", "plan", "generate", "run", "acknowledge"),
)
def redteam_command() -> None:
    """Scaffold, size, generate and run a red-team suite. A promptfoo config works as it is, with -c."""
