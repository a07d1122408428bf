"""List, export and prune stored runs."""

from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

from driftline.core.config.loader import ensure_config
from driftline.core.config.settings import Config
from driftline.core.io.files import PathLike, encode_pretty_json, write_bytes
from driftline.core.io.output_guard import validate_output_paths
from driftline.core.models.base import Result
from driftline.core.models.run import RunRecord
from driftline.runner.store import Listed, open_run_store


class Pruned(Result, frozen=True):
    runs: tuple[str, ...]
    cached_replies: int


def list_runs(*, config: Config | None = None) -> list[Listed]:
    """Return the header and state of each stored run, newest first."""
    with open_run_store(ensure_config(config), create=False) as run_store:
        return run_store.list_runs()


def load_stored_run(name: str, *, config: Config | None = None) -> RunRecord:
    """Return the full record of the run that `name` identifies, as in `RunStore.find_run`."""
    with open_run_store(ensure_config(config), create=False) as run_store:
        return run_store.load_record(run_store.find_run(name).header.id)


def export_run(record: RunRecord, out: PathLike) -> None:
    """Write `record` to `out` as portable JSON, which contains no replies."""
    validate_output_paths({"--out": out})
    write_bytes(out, encode_pretty_json(record))


def build_record_schema() -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(RunRecord)}


def prune_runs(
    *, keep: int | None = None, older_than_days: float | None = None, cache: bool = False, config: Config | None = None
) -> Pruned:
    """Delete runs beyond the newest `keep` that are older than `older_than_days`, and with `cache` the reply cache.

    A limit that is None does not apply. If both are None, no run is deleted.
    """
    with open_run_store(ensure_config(config), create=False) as run_store:
        runs = run_store.list_runs()[keep or 0 :] if keep is not None or older_than_days is not None else []
        # A run in the state "running" may be in progress, so it must also be at least a day old.
        cutoffs = {
            state: datetime.now(UTC) - timedelta(max(older_than_days or 0, state == "running")) for _, state, _ in runs
        }
        expired_ids = [run.id for run, state, _ in runs if (run.started or "") <= cutoffs[state].isoformat()]
        locked_ids = run_store.find_locked_runs()
        deleted_ids = tuple(run_id for run_id in expired_ids if run_id not in locked_ids)
        return Pruned(deleted_ids, run_store.delete_runs(deleted_ids, cache=cache))
