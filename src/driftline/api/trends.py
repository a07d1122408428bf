"""Load run records from several sources, and build their trend."""

import os
from collections.abc import Iterable
from pathlib import Path

import msgspec

from driftline.analysis.trend import SkippedFile, Trend, build_trend
from driftline.api.runs import RunReference, apply_stored_deployments, list_run_files, read_runs, require_results
from driftline.core.config.loader import ensure_config
from driftline.core.config.settings import Config
from driftline.core.errors import InputError
from driftline.core.io.files import PathLike
from driftline.core.models.run import RunRecord
from driftline.core.text.formatting import format_count
from driftline.redaction import get_redactor
lazy from driftline.runner.store import open_run_store


def _load_concluded_runs(config: Config) -> list[RunRecord]:
    with open_run_store(config, create=False) as run_store:
        runs = [run for run in reversed(run_store.list_runs()) if run.has_verdict]
        return [run_store.load_record(run.header.id) for run in runs]


def _load_records(run: PathLike, config: Config) -> list[RunRecord]:
    return [require_results(record, run) for record in read_runs(run, config)]


def _load_directory(directory: Path, config: Config) -> tuple[list[RunRecord], list[SkippedFile]]:
    paths = [Path(path) for path in list_run_files(directory)]
    other_paths = sorted({path for path in directory.glob("[!.]*") if path.is_file()} - set(paths))
    records, reasons = [], {path.name: f"{path.name} is not named as JSON or JSONL." for path in other_paths}
    for path in paths:
        try:
            records += _load_records(path, config)
        except InputError as error:
            # Reports are shared, so the reason must not contain the local directory.
            name = str(path.relative_to(directory))
            reasons[name] = error.cause.replace(str(path), name)
    if not records:
        cause = " ".join([f"{directory} holds no run.", *list(reasons.values())[len(other_paths) :][:3]])
        raise InputError(cause, "Give a folder of promptfoo results or exported records.")
    redact_text = get_redactor(config.redact).redact_text
    return records, [
        SkippedFile(*(redact_text(os.fsencode(text).decode(errors="replace")) for text in pair))
        for pair in reasons.items()
    ]


def load_named_runs(runs: Iterable[RunReference], config: Config) -> tuple[list[RunRecord], list[SkippedFile]]:
    """Return the records of `runs` (ids, records, files or directories), and the files that were skipped."""
    records, skipped = [], []
    for run in runs:
        if isinstance(run, RunRecord):
            records.append(require_results(run, run))
        elif os.path.isdir(run):  # noqa: PTH112
            directory_records, skipped_files = _load_directory(Path(run), config)
            records += directory_records
            skipped += skipped_files
        else:
            records += _load_records(run, config)
    return apply_stored_deployments(records, config), skipped


def trend(runs: Iterable[RunReference] | PathLike = (), *, config: Config | None = None) -> Trend:
    """Return the trend of `runs` (ids, records, files or directories), by default of all concluded stored runs."""
    config = ensure_config(config)
    references = [runs] if isinstance(runs, str | os.PathLike) else list(runs)
    records, skipped = load_named_runs(references, config) if references else (_load_concluded_runs(config), [])
    result = build_trend(records)
    if result.exploratory and not result.points:
        raise InputError(
            "There is no run of a whole suite to draw, "
            f"only {format_count(len(result.exploratory), 'exploratory run')}.",
            "Run the whole suite, or compare two runs with `driftline explain`.",
        )
    if not result.points:
        raise InputError("There are no runs yet.", "Name result files or a folder, or store some: `driftline ingest`.")
    return msgspec.structs.replace(result, skipped=tuple(skipped))
