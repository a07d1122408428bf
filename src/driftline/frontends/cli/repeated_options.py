"""Reject a single-valued option that is given more than once. Click would silently keep the last value."""

from collections import Counter

import click


def reject_repeated_options(parent: click.Context, command: click.Command | None, args: list[str]) -> None:
    """Raise UsageError if `args` repeat a single-valued option of `command`, or of the subcommand that they select."""
    while isinstance(command, click.Group):
        if args and (subcommand := command.get_command(parent, args[0])):
            command, args = subcommand, args[1:]
        else:
            command = next(iter(command.commands.values()), None)  # The default of a DefaultCommandGroup.
    if command is None:
        return
    _, _, occurrences = command.make_parser(click.Context(command, resilient_parsing=True)).parse_args(list(args))
    for option, count in Counter(occurrences).items():
        if count > 1 and isinstance(option, click.Option) and not (option.multiple or option.is_flag or option.count):
            name = max(option.opts, key=len)
            raise click.UsageError(f"{name} takes one value, and was given {count} times. Run once for each value.")
