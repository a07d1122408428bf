"""The `redact` command."""

import click

from driftline import api
from driftline.core.config.settings import Config
from driftline.core.errors import ExitCode
from driftline.core.text.formatting import format_count
from driftline.frontends.cli.options import config_option, json_option
from driftline.frontends.cli.output import print_result
from driftline.reporting.terminal.buffer import TerminalBuffer

_MAX_FINDING_COUNT = 20


@click.command("redact")
@click.argument("files", nargs=-1, required=True, metavar="FILE...", type=click.Path())
@click.option("--check", is_flag=True, help="Only report. Exit 1 if anything is found.")
@click.option("-o", "--out", type=click.Path(), metavar="FILE", help="Write a redacted copy, in the same format.")
@json_option
@config_option
def redact_command(files: tuple[str, ...], check: bool, out: str | None, as_json: bool, config: Config) -> None:
    """Scan each FILE for secrets and personal details, or write a redacted copy of one."""
    if check == bool(out):
        raise click.UsageError("Give either --check or --out FILE.")
    result = api.scan_or_redact_files(files, out, config=config)
    print_result(result, as_json, lambda _: _render_result(result, out))
    if check and result.found:
        raise click.exceptions.Exit(ExitCode.FAILED)


def _render_result(result: api.RedactionResult, out: str | None) -> TerminalBuffer:
    buffer = TerminalBuffer()
    for scan in result.files:
        if not out:
            for finding in scan.findings[:_MAX_FINDING_COUNT]:
                buffer.add_block(f"{finding.file}:{finding.line}: {finding.kind}", indent=0)
            if scan.found > _MAX_FINDING_COUNT:
                buffer.add_paragraph(f"… and {scan.found - _MAX_FINDING_COUNT:,} more; --json lists them.", "dim")
        if scan.found:
            buffer.add_paragraph(
                f"{scan.file}: " + ", ".join(f"{kind} {count:,}" for kind, count in scan.kinds.items()), "dim"
            )
    value_count, file_count = format_count(result.found, "sensitive value"), format_count(len(result.files), "file")
    buffer.add_blank_line()
    if out:
        buffer.add_paragraph(f"Replaced {value_count} and wrote {out}.", "good")
    elif result.found:
        buffer.add_paragraph(f"Found {value_count} in {file_count}.", "bad")
        buffer.add_paragraph(
            "Write a redacted copy with --out, or list harmless values under redact.keep in driftline.yaml."
        )
    else:
        buffer.add_paragraph(f"Nothing found in {file_count}.", "good")
    buffer.add_paragraph("Patterns cannot find names or street addresses.", "dim")
    return buffer
