"""The registry of result importers, and the dispatch of a file to the first importer that recognises it."""

from collections.abc import Iterable
from pathlib import Path

import msgspec

from driftline.core.config.settings import Config
from driftline.core.errors import InputError
from driftline.core.models.run import RunRecord
from driftline.core.registry import Registry
from driftline.importers.results.base import CommandHints, ResultImporter
lazy from driftline.redaction import get_redactor

RESULT_IMPORTERS = Registry[ResultImporter](
    "driftline.result_importers",
    "result importer",
    {
        "driftline": "driftline.importers.results.driftline",
        "promptfoo": "driftline.importers.results.promptfoo.importer",
    },
)


def import_records(path: Path, content: bytearray, config: Config) -> Iterable[RunRecord]:
    """Return the redacted records in `content`, the file at `path`.

    The result may be lazy, so that the caller can release `content` before the records are built.
    """
    if (records := RESULT_IMPORTERS.load_extension("driftline").read_records(path, content, config)) is not None:
        return records
    try:
        return RESULT_IMPORTERS.load_extension("promptfoo").read_records(path, content, config) or ()
    except InputError:
        # promptfoo's files have no marker, so its importer diagnoses every file. An installed importer overrides that.
        for name in RESULT_IMPORTERS.installed_names:
            if (records := _import_installed(name, path, content, config)) is not None:
                return records
        raise


def get_command_hints(source: str) -> CommandHints:
    """Return the hints of the importer named by `RunRecord.source`, or empty hints if there is no such importer."""
    importer = RESULT_IMPORTERS.load_extension(source) if source in RESULT_IMPORTERS else None
    return getattr(importer, "command_hints", CommandHints())


def _import_installed(name: str, path: Path, content: bytearray, config: Config) -> list[RunRecord] | None:
    """Run the installed importer `name`, then validate and redact its records and set their `source`."""
    extension = RESULT_IMPORTERS.load_extension(name)
    try:
        importer = extension() if isinstance(extension, type) else extension
        if (result := importer.read_records(path, content, config)) is None:
            return None
        records = msgspec.json.decode(msgspec.json.encode(list(result)), type=list[RunRecord])
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"The result importer {name!r} failed on {path}: {error!r}.", "Repair or uninstall its package."
        ) from error
    if not records:
        raise InputError(f"The result importer {name!r} found no run in {path}.", "Pass a file that has results.")
    redactor = get_redactor(config.redact)
    return [msgspec.structs.replace(redactor.redact_value(record), source=name) for record in records]
