"""The options that add requirements to a case."""

import functools
from typing import Any

import click
import msgspec

from driftline.core.errors import InputError
from driftline.core.io.files import format_json_error, read_bytes
from driftline.core.models.suite import Requirement
from driftline.frontends.cli.options import CommandCallback


def _read_json_schema(path: str) -> dict[str, Any]:
    content = read_bytes(path)
    try:
        return msgspec.json.decode(content, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{format_json_error(path, content, error)}.", "--schema takes a JSON Schema file.") from None


def requirement_options(command: CommandCallback) -> CommandCallback:
    """Add the requirement options, and pass them to `command` as `requirements`."""

    @click.option("--include", multiple=True, metavar="TEXT", help="Replies must have this text, in any letter case.")
    @click.option("--exclude", multiple=True, metavar="TEXT", help="Replies must not have this text.")
    @click.option("--regex", multiple=True, metavar="PATTERN", help="Replies must match this RE2 pattern.")
    @click.option("--schema", multiple=True, metavar="FILE", help="Replies must be JSON that fits this JSON Schema.")
    @click.option("--note", default="", metavar="TEXT", help="Why, for whoever sees it fail.")
    @functools.wraps(command)
    def wrapper(**kwargs: Any) -> Any:
        kwargs["schema"] = map(_read_json_schema, kwargs["schema"])
        kinds: Any = ("include", "exclude", "regex", "schema")
        requirements = [Requirement(kind, value, kwargs["note"]) for kind in kinds for value in kwargs.pop(kind)]
        return command(requirements=requirements, **kwargs)

    return wrapper
