"""The options that write a result to report files. A failed command never leaves an earlier result in those files."""

import itertools
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, cast

import click

from driftline.core.errors import InputError
from driftline.core.io.files import PathLike, is_same_file, write_bytes
from driftline.core.io.output_guard import OutputConflictError, detect_protected_kind, validate_output_paths
from driftline.frontends.cli.options import CommandCallback, compose_decorators
from driftline.reporting.formats.base import BuiltinReportFormat
from driftline.reporting.renderer import REPORT_FORMATS, load_report_format, render
lazy from driftline.core.models.run import RunRecord

_BACKUP_KEY = "driftline.report_backup:"
_SIGNATURE_BYTES = 2000


def add_report_options(*names: str) -> Callable[[CommandCallback], CommandCallback]:
    """Add `--out-NAME` for each built-in format in `names`, and `--out NAME=FILE` for the installed formats."""
    builtin_options = [
        click.option(
            f"--out-{name}",
            metavar="FILE",
            is_eager=True,
            callback=partial(_invalidate_builtin_report, name),
            help=cast("BuiltinReportFormat", REPORT_FORMATS.load_extension(name)).option_help,
        )
        for name in names
    ]
    generic_option = click.option(
        "--out",
        "out_assignments",
        multiple=True,
        metavar="NAME=FILE",
        is_eager=True,
        callback=_invalidate_assigned_reports,
        help="Write a report in a format that an installed package adds.",
    )
    return compose_decorators(*builtin_options, generic_option)


def pop_report_paths(arguments: dict[str, Any], *result_types: type) -> dict[str, str]:
    """Remove the report options from a command's `arguments`, and return the validated path for each format name.

    With `result_types`, also reject an `--out` format that accepts none of them, before the command makes a call.
    """
    paths = {name: path for name in REPORT_FORMATS.builtin_names if (path := arguments.pop(f"out_{name}", None))}
    for assignment in arguments.pop("out_assignments"):
        name, _, path = assignment.partition("=")
        if not (name and path):
            raise InputError(f"--out must be NAME=FILE; got {assignment!r}.", "For example: --out md=report.md")
        if name in paths:
            raise InputError(f"The report format {name!r} is requested twice.", f"Remove --out {assignment}.")
        load_report_format(name, *result_types)
        paths[name] = path
    validate_report_paths(paths)
    return paths


def validate_report_paths(paths: Mapping[str, str], *inputs: PathLike, series_count: int = 1) -> None:
    """Validate the report paths of each series. `inputs` adds the files that the command has not read yet."""
    outputs = {
        _format_option(name) + (f" (series {number})" if number > 1 else ""): _get_series_path(path, number)
        for number in range(1, series_count + 1)
        for name, path in paths.items()
    }
    validate_output_paths(outputs, inputs)


def write_reports(
    paths: Mapping[str, str], results: Sequence[Any], get_record: Callable[[Any], RunRecord] | None = None
) -> None:
    """Write each of `results` in each format of `paths`. Results after the first go to numbered paths.

    A format that accepts a `RunRecord` but not the result receives `get_record(result)`.
    """
    validate_report_paths(paths, series_count=len(results))
    for number, result in enumerate(results, 1):
        for name, path in paths.items():
            is_accepted = isinstance(result, REPORT_FORMATS.load_extension(name).result_types)
            value = get_record(result) if get_record and not is_accepted else result
            content = load_report_format(name, type(value)).render_result(value)
            write_bytes(_get_series_path(path, number), content.encode() if isinstance(content, str) else content)
            _delete_backup(_get_series_path(path, number))
        _append_step_summary(result)


def invalidate_named_reports(arguments: list[str]) -> None:
    """Invalidate the reports in `arguments` after a usage error, which can precede the parsing of those options."""
    lenient_settings = {"ignore_unknown_options": True, "allow_extra_args": True, "help_option_names": []}
    add_options = add_report_options(*REPORT_FORMATS.builtin_names)
    with suppress(click.UsageError, InputError):
        click.command(context_settings=lenient_settings)(add_options(lambda: None)).make_context("driftline", arguments)


def invalidate_series_reports(paths: Mapping[str, str], series_count: int) -> None:
    """Invalidate the numbered reports of an earlier run, and validate the paths of all series."""
    for (name, path), number in itertools.product(paths.items(), range(2, series_count + 1)):
        _invalidate_existing_report(click.get_current_context(), name, _get_series_path(path, number))
    validate_report_paths(paths, series_count=series_count)


def _format_option(name: str) -> str:
    return f"--out-{name}" if name in REPORT_FORMATS.builtin_names else f"--out {name}"


def _get_series_path(path: str, number: int) -> Path:
    return Path(path).with_stem(f"{Path(path).stem}-{number}") if number > 1 else Path(path)


def _invalidate_builtin_report(name: str, context: click.Context, _: click.Parameter, path: str | None) -> str | None:
    _invalidate_report(context, name, path)
    return path


def _invalidate_assigned_reports(
    context: click.Context, _: click.Parameter, assignments: tuple[str, ...]
) -> tuple[str, ...]:
    for name, _separator, path in (assignment.partition("=") for assignment in assignments):
        # An error here would leave the other reports stale. `pop_report_paths` raises it later.
        with suppress(InputError):
            _invalidate_report(context, name, path)
    return assignments


def _invalidate_report(context: click.Context, name: str, path: str | None) -> None:
    """Write the placeholder before anything else can fail. This also tests `path` before any call is paid for."""
    if not path or context.resilient_parsing or not {"-h", "--help", "--dry-run"}.isdisjoint(sys.argv):
        return
    placeholder = REPORT_FORMATS.load_extension(name).placeholder
    if os.path.lexists(path):
        # A path that occurs twice is an input or another output, which validation rejects. It may be a record, or a
        # log that matches an installed format's signature, so only a built-in placeholder may replace it.
        use_count = sum(is_same_file(argument.rpartition("=")[2], path) for argument in sys.argv[1:])
        if use_count < 2 or (placeholder and name in REPORT_FORMATS.builtin_names):
            _invalidate_existing_report(context, name, Path(path))
    elif placeholder and not detect_protected_kind(path):
        context.find_root().with_resource(_create_placeholder(path, placeholder))


def _invalidate_existing_report(context: click.Context, name: str, path: Path) -> None:
    """If `path` is a report in the format `name`, replace it with the placeholder, or rename it if there is none."""
    report_format = REPORT_FORMATS.load_extension(name)
    if not _matches_signature(path, report_format.signature) or detect_protected_kind(path):
        return
    if report_format.placeholder:
        write_bytes(path, report_format.placeholder)
        return
    source = path.resolve()
    candidates = (f"{source}.previous{f'-{number}' if number > 1 else ''}" for number in itertools.count(1))
    backup = next(candidate for candidate in candidates if not os.path.lexists(candidate))
    try:
        context.meta[f"{_BACKUP_KEY}{source}"] = source.rename(backup)
    except OSError as error:
        next_step = f"Give {_format_option(name)} another path."
        raise InputError(f"Cannot rename {path}: {error.strerror}.", next_step) from None


def _matches_signature(path: Path, signature: bytes) -> bool:
    if not (signature and path.is_file()):
        return False
    try:
        with path.open("rb") as file:
            return re.match(signature, file.read(_SIGNATURE_BYTES)) is not None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.", "Give the report another name.") from None


def _delete_backup(path: Path) -> None:
    if backup := click.get_current_context().meta.pop(f"{_BACKUP_KEY}{path.resolve()}", None):
        with suppress(OSError):
            backup.unlink()


@contextmanager
def _create_placeholder(path: str, content: bytes) -> Iterator[None]:
    """Create `path`, and delete it if it proves to be the path of an input, such as a hits file yet to be written."""
    write_bytes(path, content)
    try:
        yield
    except OutputConflictError as error:
        if is_same_file(error.path, path):
            Path(path).unlink(missing_ok=True)
        raise


def _append_step_summary(result: Any) -> None:
    """In GitHub Actions, append `result` to the step summary if it has a Markdown form."""
    path = os.environ.get("GITHUB_STEP_SUMMARY") if os.environ.get("GITHUB_ACTIONS") == "true" else None
    if not path or not issubclass(type(result), REPORT_FORMATS.load_extension("md").result_types):
        return
    try:
        with Path(path).open("a", encoding="utf-8") as summary:
            summary.write(render(result, "md") + "\n")
    except OSError as error:
        click.echo(f"Note: cannot write the step summary: {error.strerror}.", err=True)
