"""Write the read-only site as a directory of static pages."""

import os
import re
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from driftline import api
from driftline.core.config.settings import Config
from driftline.core.errors import InputError
from driftline.core.execution import progress
from driftline.core.io.files import PathLike, read_bytes, write_bytes
from driftline.core.models.base import Result
from driftline.frontends.web.site import Site

_PAGE_NAME = re.compile(r"(index|runs|trend|(run|audit|suite|explain)(-[0-9a-f]{16})+)\.html")
# Part of each page's navigation. User text cannot contain it, because it is HTML-escaped.
_PAGE_MARKER = b'<nav data-site="driftline dashboard"'


class DashboardResult(Result, frozen=True):
    index: str
    runs: int
    left_out: int
    pages: tuple[str, ...]


def _is_dashboard_page(path: Path) -> bool:
    return bool(_PAGE_NAME.fullmatch(path.name)) and path.is_file() and _PAGE_MARKER in read_bytes(path)


def _swap_pages(output_directory: Path, staging_directory: Path, old_names: list[str], new_names: list[str]) -> None:
    """Replace `old_names` with the staged `new_names`. On any failure, undo the renames in reverse order."""
    backup_directory = staging_directory / "previous"
    backup_directory.mkdir()
    with ExitStack() as rollback:
        for name in new_names:
            destination = output_directory / name
            if name in old_names:
                # A copy keeps the earlier page in place until the atomic rename, even if the process is killed.
                backup = destination.copy_into(backup_directory, follow_symlinks=False, preserve_metadata=True)
                rollback.callback(backup.replace, destination)
            else:
                rollback.callback(destination.unlink, missing_ok=True)
            (staging_directory / name).replace(destination)
        rollback.pop_all()
    for name in set(old_names).difference(new_names):
        (output_directory / name).unlink()


def write_dashboard(
    out: PathLike, suite: str | None, runs: Sequence[str], config: Config, last: int
) -> DashboardResult:
    """Render every page into a staging directory, then swap them in. A failure leaves the earlier pages intact."""
    sources = api.CatalogSources(suite, runs, config, last)
    catalog = api.RunCatalog(sources, sources.list_entries())
    site = Site(catalog)
    # The index is written last, so a dashboard that has one is complete.
    names = [*site.list_page_names(), "index.html"]
    output_directory = Path(out)
    old_names = [path.name for path in output_directory.glob("*.html") if _is_dashboard_page(path)]
    for name in names:
        if name not in old_names and os.path.lexists(path := output_directory / name):
            raise InputError(
                f"{path} is not a dashboard's page, and stays as it is.", "Pass another directory as --out."
            )
    try:
        output_directory.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".staging-", dir=output_directory) as staging_directory:
            for page_index, name in enumerate(names):
                progress.report_progress(partial("{:,} of {:,} pages".format, page_index, len(names)))
                page = site.render_page(site.get_start_page_name() if name == "index.html" else name)
                write_bytes(Path(staging_directory, name), page.encode())
            _swap_pages(output_directory, Path(staging_directory), old_names, names)
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror}.", "Check the directory and the disk.") from None
    run_count = len(catalog.entries)
    return DashboardResult(str(Path(out, "index.html")), run_count, len(catalog.all_entries) - run_count, tuple(names))
