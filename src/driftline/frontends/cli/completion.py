"""Shell completion. It extends click's to complete paths, and to list the commands without importing them."""

from collections.abc import Mapping
from typing import Any, get_args

import click
from click.shell_completion import CompletionItem, get_completion_class

lazy from driftline.core.config.settings import Blocker

COMPLETION_VARIABLE = "_DRIFTLINE_COMPLETE"
_PATH_METAVARS = {"FILE", "DIR", "LOG", "SUITE", "RUN", "RUNS", "BEFORE", "AFTER"}


def run_completion(root: click.Group, summaries: Mapping[str, str], instruction: str) -> str:
    """Return the registration script if `instruction` is SHELL_source, or the completions if it is SHELL_complete."""
    shell, _, action = instruction.partition("_")
    base_class: Any = get_completion_class(shell)
    if base_class is None or action not in ("source", "complete"):
        raise click.UsageError(
            f"{COMPLETION_VARIABLE} must be bash_source, zsh_source or fish_source; got {instruction!r}."
        )

    class Completer(base_class):  # type: ignore[misc]
        def get_completions(self, args: list[str], incomplete: str) -> Any:
            args = [word for word in args if word != "="]  # bash splits --option=value in three
            command_summaries: Mapping[str, str] = {} if args else summaries
            items = []
            if args and (command := root.get_command(click.Context(root), args[0])):
                _assign_completion_types(command)
                if len(args) == 1 and isinstance(command, click.Group):
                    command_summaries = {
                        name: item.get_short_help_str() for name, item in _load_subcommands(command).items()
                    }
            if args or incomplete.startswith("-"):
                items = [
                    item
                    for item in super().get_completions(args, incomplete)
                    if item.value not in command_summaries or item.type != "plain"
                ]
            return items + [
                CompletionItem(name, help=command_summaries[name])
                for name in command_summaries
                if name.startswith(incomplete)
            ]

    completer = Completer(root, {}, "driftline", COMPLETION_VARIABLE)
    return str(completer.source() if action == "source" else completer.complete())


def _assign_completion_types(command: click.Command) -> None:
    """Give path and choice types to the string parameters that `api` validates, so that click completes them."""
    for parameter in command.params:
        metavar = parameter.metavar or (parameter.human_readable_name if isinstance(parameter, click.Argument) else "")
        if parameter.type is click.STRING and metavar.strip("[].").partition(" ")[0] in _PATH_METAVARS:
            parameter.type = click.Path()
        elif parameter.type is click.STRING and parameter.name == "fail_on":
            parameter.type = click.Choice(get_args(Blocker))
    for subcommand in _load_subcommands(command).values() if isinstance(command, click.Group) else ():
        _assign_completion_types(subcommand)


def _load_subcommands(group: click.Group) -> dict[str, click.Command]:
    context = click.Context(group)
    return {name: command for name in group.list_commands(context) if (command := group.get_command(context, name))}
