"""Click groups: one that imports its commands on demand, and one with a default command."""

from collections.abc import Sequence
from importlib import import_module
from keyword import iskeyword
from typing import Any

import click

from driftline.core.errors import suggest_name


class LazyGroup(click.Group):
    """A group whose command NAME is `NAME_command` in the module `module_prefix + NAME`, imported on first use."""

    def __init__(self, *, module_prefix: str, command_names: Sequence[str], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._module_prefix, self._command_names = module_prefix, command_names

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self._command_names)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        module_name = self._module_prefix + (f"{cmd_name}_" if iskeyword(cmd_name) else cmd_name)
        return getattr(import_module(module_name), f"{cmd_name}_command") if cmd_name in self._command_names else None

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in self._command_names and not ctx.resilient_parsing:
            ctx.fail(f"No such command {args[0]!r}. {suggest_name(args[0], self._command_names)}")
        return super().resolve_command(ctx, args)


class DefaultCommandGroup(click.Group):
    """A group that runs its first command when no other is named."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        name, default = next(iter(self.commands.items()))
        takes_arguments = any(isinstance(parameter, click.Argument) for parameter in default.params)
        if not args or (args[0] not in (*self.commands, "-h", "--help") and (takes_arguments or args[0][:1] == "-")):
            args = [name, *args]
        return super().parse_args(ctx, args)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        click.Command.format_options(next(iter(self.commands.values())), ctx, formatter)
        self.format_commands(ctx, formatter)
