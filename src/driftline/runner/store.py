"""The run store ("ledger" in the docs): one SQLite file with the runs, their trials and the reply cache."""

import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from functools import cache
from itertools import batched
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec

from driftline.core.config.settings import Config
from driftline.core.errors import DriftlineError, InputError
from driftline.core.io.files import acquire_lock, ensure_state_directory
from driftline.core.models.base import Record
from driftline.core.models.run import RunRecord
lazy from driftline.core.models.gate_report import CaseResult, GateReport
lazy from driftline.core.models.trial import TrialResult

DATABASE_FILE_NAME = "ledger.sqlite3"
_BUSY_TIMEOUT_SECONDS = 120
_RUN_LOCK_SUFFIX = ".running"
_RESULTS_PER_ROW = 200
# Append only. A database's `user_version` is the number of migrations applied to it.
_MIGRATIONS = (
    (
        """CREATE TABLE run (
            id TEXT PRIMARY KEY, started TEXT NOT NULL, state TEXT NOT NULL,
            plan BLOB NOT NULL, header BLOB NOT NULL, record BLOB, report BLOB)""",
        """CREATE TABLE attempt (
            run TEXT NOT NULL REFERENCES run ON DELETE CASCADE, case_id TEXT NOT NULL, repeat INTEGER NOT NULL,
            errored INTEGER NOT NULL, data BLOB NOT NULL, UNIQUE (run, case_id, repeat))""",
        """CREATE TABLE result (
            run TEXT NOT NULL REFERENCES run ON DELETE CASCADE, part INTEGER NOT NULL, cases BLOB NOT NULL,
            UNIQUE (run, part))""",
        "CREATE TABLE cache (key TEXT PRIMARY KEY, case_id TEXT NOT NULL, stored REAL NOT NULL, data BLOB NOT NULL)",
        "CREATE INDEX cache_by_case ON cache (case_id)",
    ),
)

type RunState = Literal["running", "stopped", "finished"]

_encode = msgspec.json.Encoder().encode
_get_decoder: Callable[[Any], msgspec.json.Decoder[Any]] = cache(msgspec.json.Decoder)


def _decode[Value](data: bytes, value_type: type[Value]) -> Value:
    try:
        value: Value = _get_decoder(value_type).decode(data)
    except (ValueError, TypeError) as error:
        raise sqlite3.DatabaseError(f"a row cannot be read ({error})") from None
    return value


class ResumeKey(Record, frozen=True):
    """The values that must be equal to resume a run. `cases` is a hash of the requests.

    `revision` identifies the target's files and environment.
    """

    cases: str = ""
    target: str = ""
    repeat: int = 1
    purpose: Literal["gate", "baseline"] = "gate"
    revision: str = ""


class Listed(NamedTuple):
    """A stored run without its cases and outcomes."""

    header: RunRecord
    state: RunState
    plan: ResumeKey

    @property
    def has_verdict(self) -> bool:
        return self.state != "running" and self.plan.purpose == "gate"


class RunStore:
    def __init__(self, database: sqlite3.Connection, directory: Path) -> None:
        self._database = database
        self.directory = directory

    @contextmanager
    def open_transaction(self) -> Iterator[None]:
        self._database.execute("BEGIN IMMEDIATE")
        with self._database:
            yield

    @contextmanager
    def lock_run(self, run_id: str) -> Iterator[None]:
        """Hold the exclusive write lock of `run_id`. Raise InputError if another process holds it."""
        with ExitStack() as stack:
            stack.callback(self.find_locked_runs)
            with _lock_database(self.directory / DATABASE_FILE_NAME):
                stack.enter_context(
                    acquire_lock(self.directory / f"{run_id}{_RUN_LOCK_SUFFIX}", f"the run {run_id}", timeout_seconds=0)
                )
            yield

    def find_locked_runs(self) -> set[str]:
        """Return the ids of the runs that a process is writing. Delete stale lock files, as left by a kill."""
        if not any(self.directory.glob(f"*{_RUN_LOCK_SUFFIX}")):
            return set()
        with _lock_database(self.directory / DATABASE_FILE_NAME):
            for lock in self.directory.glob(f"*{_RUN_LOCK_SUFFIX}"):
                with suppress(InputError, OSError):
                    with acquire_lock(lock, lock, timeout_seconds=0):
                        pass
                    lock.unlink()
            return {lock.name.removesuffix(_RUN_LOCK_SUFFIX) for lock in self.directory.glob(f"*{_RUN_LOCK_SUFFIX}")}

    def begin_run(self, header: RunRecord, resume_key: ResumeKey) -> None:
        self._database.execute(
            "INSERT OR IGNORE INTO run VALUES (?, ?, 'running', ?, ?, NULL, NULL)",
            (header.id, header.started or "", _encode(resume_key), _encode(header.get_header())),
        )

    def finish_run(self, record: RunRecord, report: GateReport, state: RunState = "finished") -> None:
        """Store `record` and `report`. `report.cases` are encoded in batches, to bound memory use."""
        summary = _encode(msgspec.structs.replace(report, cases=()))
        parts = (
            (record.id, index, _encode(part))
            for index, part in enumerate(batched(report.cases, _RESULTS_PER_ROW, strict=False))
        )
        with self.open_transaction():
            self._database.execute(
                "UPDATE run SET state = ?, header = ?, record = ?, report = ? WHERE id = ?",
                (state, _encode(record.get_header()), _encode(record), summary, record.id),
            )
            self._database.execute("DELETE FROM result WHERE run = ?", (record.id,))
            self._database.executemany("INSERT INTO result VALUES (?, ?, ?)", parts)

    def insert_record(self, record: RunRecord) -> bool:
        """Store an imported `record`. Return False, and change nothing, if its id is already stored."""
        row = (record.id, record.started or "", _encode(ResumeKey()), _encode(record.get_header()), _encode(record))
        cursor = self._database.execute("INSERT OR IGNORE INTO run VALUES (?, ?, 'finished', ?, ?, ?, NULL)", row)
        return cursor.rowcount == 1

    def update_record(self, record: RunRecord) -> None:
        """Replace the stored record with the id of `record`. Its state and report are kept."""
        row = (record.started or "", _encode(record.get_header()), _encode(record), record.id)
        self._database.execute("UPDATE run SET started = ?, header = ?, record = ? WHERE id = ?", row)

    def update_header(self, header: RunRecord) -> None:
        """Replace the header of a run in progress, so that a resumed run starts from it."""
        self._database.execute("UPDATE run SET header = ? WHERE id = ?", (_encode(header.get_header()), header.id))

    def evict_cached_trials(self, case_ids: Iterable[str]) -> None:
        with self.open_transaction():
            self._database.executemany("DELETE FROM cache WHERE case_id = ?", ((case_id,) for case_id in case_ids))

    def save_trials(self, run_id: str, trials: Iterable[TrialResult]) -> None:
        rows = ((run_id, trial.case, trial.repeat, trial.reply is None, _encode(trial)) for trial in trials)
        self._database.executemany("INSERT OR REPLACE INTO attempt VALUES (?, ?, ?, ?, ?)", rows)

    def load_trials(self, run_id: str, case_id: str) -> list[TrialResult]:
        query = "SELECT data FROM attempt WHERE run = ? AND case_id = ? ORDER BY repeat"
        return [_decode(data, TrialResult) for (data,) in self._database.execute(query, (run_id, case_id))]

    def load_error_flags(self, run_id: str) -> dict[tuple[str, int], bool]:
        """Return whether each stored trial of `run_id` ended in an error, by case id and repeat."""
        rows = self._database.execute("SELECT case_id, repeat, errored FROM attempt WHERE run = ?", (run_id,))
        return {(case_id, repeat): bool(errored) for case_id, repeat, errored in rows}

    def list_runs(self) -> list[Listed]:
        """Return all runs, newest first."""
        rows = self._database.execute("SELECT header, state, plan FROM run ORDER BY started DESC, rowid DESC")
        return [Listed(_decode(header, RunRecord), state, _decode(plan, ResumeKey)) for header, state, plan in rows]

    def find_run(self, name: str) -> Listed:
        """Return the run whose id starts or ends with `name`. `latest` and `latest~N` count runs with a verdict."""
        runs = self.list_runs()
        prefix, _, offset = name.partition("~")
        if prefix == "latest" and (offset.isdecimal() or name == prefix):
            matches = [run for run in runs if run.has_verdict][int(offset or 0) :][:1]
        else:
            matches = [run for run in runs if name and (run.header.id.startswith(name) or run.header.id.endswith(name))]
        if len(matches) != 1:
            cause = f"{len(matches)} runs match {name!r}." if matches else f"There is no run or file {name!r}."
            raise InputError(cause, "`driftline runs` lists the runs.")
        return matches[0]

    def load_record(self, run_id: str) -> RunRecord:
        (data,) = self._database.execute("SELECT record FROM run WHERE id = ?", (run_id,)).fetchone()
        if data is None:
            raise InputError(f"The run {run_id} has not concluded.", "Finish it with `driftline eval --resume`.")
        return _decode(data, RunRecord)

    def load_report(self, run_id: str) -> GateReport | None:
        (data,) = self._database.execute("SELECT report FROM run WHERE id = ?", (run_id,)).fetchone()
        parts = self._database.execute("SELECT cases FROM result WHERE run = ? ORDER BY part", (run_id,))
        cases = tuple(case for (part,) in parts for case in _decode(part, list[CaseResult]))
        return msgspec.structs.replace(_decode(data, GateReport), cases=cases) if data else None

    def load_cached_trial(self, key: str) -> TrialResult | None:
        row = self._database.execute("SELECT data FROM cache WHERE key = ?", (key,)).fetchone()
        return _decode(row[0], TrialResult) if row else None

    def has_cached_trial(self, case_id: str) -> bool:
        return self._database.execute("SELECT 1 FROM cache WHERE case_id = ?", (case_id,)).fetchone() is not None

    def cache_trial(self, key: str, trial: TrialResult) -> None:
        row = (key, trial.case, time.time(), _encode(trial))
        self._database.execute("INSERT OR REPLACE INTO cache VALUES (?, ?, ?, ?)", row)

    def delete_runs(self, run_ids: Iterable[str], *, cache: bool) -> int:
        """Delete `run_ids`, and with `cache` all cached replies. Return the number of cached replies deleted."""
        with self.open_transaction():
            self._database.executemany("DELETE FROM run WHERE id = ?", ((run_id,) for run_id in run_ids))
            deleted_count = self._database.execute("DELETE FROM cache").rowcount if cache else 0
        self._database.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)")
        return deleted_count


def _lock_database(path: Path) -> AbstractContextManager[None]:
    return acquire_lock(path.with_suffix(".lock"), path)


def _apply_migrations(database: sqlite3.Connection, path: Path) -> None:
    def get_version() -> int:
        return int(database.execute("PRAGMA user_version").fetchone()[0])

    if get_version() > len(_MIGRATIONS):
        raise InputError(f"{path} was written by a newer driftline.", "Upgrade driftline. The ledger is untouched.")
    database.executescript("PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON")
    if get_version() == len(_MIGRATIONS):
        return
    # Unlike a transaction, the switch to WAL does not wait for other connections.
    with _lock_database(path):
        database.executescript(
            "PRAGMA page_size = 16384; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL; BEGIN IMMEDIATE"
        )
        with database:
            for migration in _MIGRATIONS[get_version() :]:
                for statement in migration:
                    database.execute(statement)
            database.execute(f"PRAGMA user_version = {len(_MIGRATIONS)}")


@contextmanager
def open_run_store(config: Config, *, create: bool = True) -> Iterator[RunStore]:
    """Open the store in `config.state_folder`. Without `create`, a missing store is empty and no file is written."""
    path = Path(config.state_folder, DATABASE_FILE_NAME)
    is_in_memory = not create and not path.exists()
    if not is_in_memory:
        ensure_state_directory(Path(), config.state_folder)
    try:
        with closing(
            sqlite3.connect(":memory:" if is_in_memory else path, timeout=_BUSY_TIMEOUT_SECONDS, isolation_level=None)
        ) as database:
            if is_in_memory:
                database.executescript(";".join(statement for migration in _MIGRATIONS for statement in migration))
            else:
                _apply_migrations(database, path)
            yield RunStore(database, path.parent)
    except sqlite3.IntegrityError:
        raise DriftlineError("The run was pruned while it was being written.", "Run it again.") from None
    except sqlite3.DatabaseError as error:
        # SQLITE_ERROR means that a statement does not match the schema.
        if isinstance(error, sqlite3.OperationalError) and getattr(error, "sqlite_errorname", "") != "SQLITE_ERROR":
            raise DriftlineError(
                f"Cannot use {path}: {error}.",
                "Check the disk and the permissions. What was stored is safe; `eval --resume` goes on from it.",
            ) from None
        raise InputError(f"{path} is damaged: {error}.", "Restore it, or move it aside to start a new one.") from None
