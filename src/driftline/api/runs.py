"""Load run records from the run store or from result files, and store imported ones."""

import os
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from driftline.analysis.rates import has_run
from driftline.core.config.loader import ensure_config, get_project_path
from driftline.core.config.settings import Config
from driftline.core.errors import InputError
from driftline.core.io.files import PathLike, read_bytes
from driftline.core.io.sources import expand_directories
from driftline.core.models.results import Ingested
from driftline.core.models.run import RunRecord, get_completeness_key
from driftline.importers.results.driftline import has_format
from driftline.importers.results.registry import import_records
lazy from driftline.core.io.suite_file import load_suite
lazy from driftline.redaction import get_redactor
lazy from driftline.runner.history import list_runs, load_stored_run
lazy from driftline.runner.provenance import build_planned_record
lazy from driftline.runner.store import open_run_store

RunReference = RunRecord | PathLike

_RUN_SUFFIXES = (".json", ".jsonl", ".json.gz", ".jsonl.gz")


def load_runs(run: RunReference, *, config: Config | None = None) -> list[RunRecord]:
    """Return the records in the file `run`, one per target and prompt, or the stored run whose id is `run`.

    `FILE#2` selects a series by number, and `FILE#text` by name.
    """
    if isinstance(run, RunRecord):
        return [run]
    config = ensure_config(config)
    return apply_stored_deployments(read_runs(run, config), config)


def load_run(run: RunReference, *, config: Config | None = None) -> RunRecord:
    """Return the only record that `load_runs` returns for `run`. Raise `InputError` if there are several."""
    records = load_runs(run, config=config)
    if len(records) > 1:
        raise InputError(
            f"{run} has {len(records)} series, one per target and prompt.", _format_series_choices(str(run), records)
        )
    return records[0]


def ingest(
    files: PathLike | Sequence[PathLike], *, deployment: str | None = None, config: Config | None = None
) -> list[Ingested]:
    """Store each run in `files`, which may include directories, once. If any file is unreadable, store nothing.

    `deployment` is recorded as the deployment id of every run, including those that were already stored.
    """
    config = ensure_config(config)
    records: dict[str, RunRecord] = {}
    for path in list_run_files(files):
        for record in read_runs(Path(path), config):
            duplicates = records.get(record.id, record), require_results(record, path)
            records[record.id] = max(duplicates, key=get_completeness_key)
    results = []
    with open_run_store(config) as store, store.open_transaction():
        for record in records.values():
            is_new = store.insert_record(record)
            stored = record if is_new else store.load_record(record.id)
            if get_completeness_key(record) > get_completeness_key(stored):
                stored = _replace_deployment(record, stored.target.deployment)
                store.update_record(stored)
            if deployment:
                stored = _replace_deployment(stored, get_redactor(config.redact).redact_text(deployment))
                store.update_record(stored)
            results.append(Ingested(stored, is_new))
    return results


def read_runs(run: PathLike, config: Config) -> list[RunRecord]:
    """Return the records of `run` as `load_runs` does, but without the deployment ids that `ingest` stored."""
    name = os.fspath(run)
    if path_and_series := split_run_path(name):
        path, series = path_and_series
        records = _read_file(path, config)
        return [_select_series(path, records, series)] if series else records
    if not isinstance(run, str) or "." in name or os.sep in name:
        raise InputError(f"There is no run or file {name!r}.", "Check the path. `driftline runs` lists the runs.")
    return [load_stored_run(name, config=config)]


def apply_stored_deployments(records: list[RunRecord], config: Config) -> list[RunRecord]:
    """Return `records`, each with the deployment id that `ingest` stored for it, if any."""
    if not records or not Path(config.state_folder).exists():
        return records
    deployments = {run.header.id: run.header.target.deployment for run in list_runs(config=config)}
    return [_replace_deployment(record, deployments.get(record.id)) for record in records]


def require_results(record: RunRecord, reference: RunReference) -> RunRecord:
    """Return `record`, or raise an `InputError` that names `reference` if it has planned cases only."""
    if not has_run(record):
        name = record.suite.name or record.id if isinstance(reference, RunRecord) else reference
        raise InputError(
            f"{name} holds cases that have not run.", "Pass a run's results. `driftline audit` accepts planned cases."
        )
    return record


def list_run_files(source: PathLike | Sequence[PathLike]) -> list[PathLike]:
    """Return the paths in `source`, with each directory replaced by the JSON and JSONL files below it."""
    next_step = "Pass exported records or promptfoo's JSON results: `promptfoo export eval latest -o results.json`."
    return expand_directories(source, _RUN_SUFFIXES, "JSON or JSONL file", next_step)


def split_run_path(name: str) -> tuple[str, str] | None:
    """Split `name` into an existing path and the series after `#`, or return None. Both parts may contain `#`."""
    ends = [len(name), *(index for index, character in enumerate(name) if character == "#")]
    return next(((name[:end], name[end + 1 :]) for end in ends if os.path.exists(name[:end])), None)  # noqa: PTH110


def _replace_deployment(record: RunRecord, deployment: str | None) -> RunRecord:
    return replace(record, target=replace(record.target, deployment=deployment)) if deployment else record


def _read_file(path: str, config: Config) -> list[RunRecord]:
    if Path(path).is_dir():
        raise InputError(f"{path} is a directory.", "Pass one file in it. `driftline trend` accepts a directory.")
    content = read_bytes(path)
    if has_format(content, "driftline-suite"):
        return [_load_planned_record(path)]
    records = import_records(Path(path), content, config)
    del content  # It is most of the memory in use, and `records` may be lazy.
    return list(records)


def _load_planned_record(path: str) -> RunRecord:
    """Return the red-team suite at `path` as the record of a run that has not started."""
    if (suite := load_suite(path)).redteam is None:
        raise InputError(f"{path} is a suite, not a run.", "Pass a run id. `driftline summary` scores a suite.")
    return build_planned_record(suite, get_project_path(path))


def _select_series(path: str, records: Sequence[RunRecord], series: str) -> RunRecord:
    matches = (
        [record for number, record in enumerate(records, 1) if str(number) == series]
        or [record for record in records if record.series == series]
        or [record for record in records if series.lower() in (record.series or record.target.label or "").lower()]
    )
    if len(matches) != 1:
        raise InputError(
            f"{len(matches) or 'No'} series in {path} match {series!r}.", _format_series_choices(path, records)
        )
    return matches[0]


def _format_series_choices(path: str, records: Sequence[RunRecord]) -> str:
    lines = (f"  {path}#{number}  {record.series or ''}".rstrip() for number, record in enumerate(records, 1))
    return "\n".join(["Name one of these:", *lines])
