"""The `import` command."""

import click

from driftline import api
from driftline.core.config.settings import Config
from driftline.frontends.cli.options import json_option, log_options, logs_argument
from driftline.frontends.cli.output import print_result
from driftline.reporting.terminal.log import render_import, render_preview


@click.command("import")
@logs_argument
@click.option("-o", "--out", metavar="FILE", help="The JSONL file to write.")
@click.option(
    "--preview", "is_preview", is_flag=True, help="Show what would be read, and a row's fields. Write nothing."
)
@json_option
@log_options
def import_command(logs: tuple[str, ...], out: str | None, is_preview: bool, as_json: bool, config: Config) -> None:
    """Turn exports into redacted observations. The format is detected.

    LOG is a JSONL, JSON, CSV or TSV file, gzipped or not; a folder of them; or - for standard input.
    """
    if is_preview:
        print_result(api.preview(logs, config=config), as_json, render_preview)
    elif out:
        import_stats = api.import_logs(logs, out, config=config)
        print_result(import_stats, as_json, lambda _: render_import(import_stats, out, redacted=config.redact.enabled))
    else:
        raise click.UsageError("Give --out FILE, or --preview.")
