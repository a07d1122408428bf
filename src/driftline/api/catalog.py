"""An index of the stored runs, the runs named by the caller, and their suite files."""

from collections.abc import Sequence
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

import msgspec

from driftline.analysis.audit import audit_run, collect_open_hits, find_unretried_hits
from driftline.analysis.lines import get_application_name
from driftline.analysis.rates import RATE_METHOD, get_history_key
from driftline.analysis.trend import Trend, build_trend, parse_start_time
from driftline.api.trends import load_named_runs
from driftline.core.config.loader import get_project_path, resolve_project_path
from driftline.core.config.settings import Config
from driftline.core.errors import InputError
from driftline.core.io.files import is_same_file
from driftline.core.io.suite_file import is_suite_file, load_suite
from driftline.core.models.audit import Audit, UnretriedHit
from driftline.core.models.gate_report import GateReport
from driftline.core.models.run import RunRecord
from driftline.core.text.hashing import compute_digest
from driftline.runner.history import list_runs
from driftline.runner.store import RunState, open_run_store


class NotFoundError(InputError):
    """The requested run or page does not exist."""


def compute_run_key(record: RunRecord) -> str:
    """Return a key for URLs and file names. `record.id` is unsafe there, since it can come from any file."""
    return compute_digest([record.id, record.series])


class CatalogEntry(NamedTuple):
    """A run's header. `is_stored` means that it is in the run store, `is_named` that the caller passed it."""

    run: RunRecord
    key: str
    state: RunState = "finished"
    is_stored: bool = False
    is_named: bool = False

    @property
    def is_redteam(self) -> bool:
        return self.run.kind == "redteam"


class CatalogSources:
    """The `suite` file and `runs` that the caller named, read once. A catalog shows the newest `last` runs."""

    def __init__(self, suite: str | None, runs: Sequence[str], config: Config, last: int) -> None:
        self.case_ids = {case.id for case in load_suite(suite).cases} if suite else set()
        self.suite, self.config, self.last = suite and resolve_project_path(get_project_path(suite)), config, last
        records, self.skipped = load_named_runs(runs, config)
        self.records = {compute_run_key(record): record for record in records}

    def list_entries(self) -> list[CatalogEntry]:
        """Return all entries, newest first. The run store is read on each call, since other processes add runs."""
        entries = {key: CatalogEntry(record.get_header(), key, is_named=True) for key, record in self.records.items()}
        for header, state, resume_key in reversed(list_runs(config=self.config)):
            if resume_key.purpose == "gate":
                key = compute_run_key(header)
                entries[key] = CatalogEntry(header, key, state, is_stored=True, is_named=key in self.records)
        return sorted(entries.values(), key=_get_start_timestamp)[::-1]


def _get_start_timestamp(entry: CatalogEntry) -> float:
    start_time = parse_start_time(entry.run.started)
    return start_time.timestamp() if start_time else 0


class RunCatalog:
    """A snapshot of the runs. `entries` is the newest `sources.last`; `concluded` omits those still running."""

    def __init__(self, sources: CatalogSources, all_entries: list[CatalogEntry]) -> None:
        self.sources, self.config, self.all_entries = sources, sources.config, all_entries
        self.entries = all_entries[: sources.last]
        self.concluded = {entry.key: entry for entry in self.entries if entry.state != "running"}
        self._entries_by_history_key: dict[object, list[CatalogEntry]] = {}
        self._previous_entries: dict[str, CatalogEntry | None] = {}
        latest: dict[object, CatalogEntry] = {}
        for entry in reversed(all_entries):
            history_key = get_history_key(entry.run)
            self._entries_by_history_key.setdefault(history_key, []).append(entry)
            application_key = history_key, get_application_name(entry.run.target)
            self._previous_entries[entry.key] = latest.get(application_key) or latest.get(history_key)
            if entry.key in self.concluded and not entry.run.suite.exploratory:
                latest[history_key] = latest[application_key] = entry
        self.load_record = lru_cache(4)(lambda key: self._read_record(self.concluded[key]))
        self.load_report = lru_cache(2)(self._read_report)
        self._is_local = cache(self._has_local_report)
        self._get_unretried_hits = cache(self._collect_unretried_hits)

    def _read_record(self, entry: CatalogEntry) -> RunRecord:
        if not entry.is_stored:
            return self.sources.records[entry.key]
        with open_run_store(self.config, create=False) as run_store:
            return run_store.load_record(entry.run.id)

    def _read_report(self, key: str) -> GateReport | None:
        if not self.concluded[key].is_stored:
            return None
        with open_run_store(self.config, create=False) as run_store:
            report = run_store.load_report(self.concluded[key].run.id)
        if report and report.audit and report.audit.method != RATE_METHOD:
            # The stored confidence limits were computed by another method, so recompute them.
            current_audit = audit_run(self.load_record(key), report.audit.rate)
            current_audit = msgspec.structs.replace(current_audit, unretried=report.audit.unretried)
            return msgspec.structs.replace(report, audit=current_audit)
        return report

    def get_entry(self, key: str) -> CatalogEntry:
        if key not in self.concluded:
            raise NotFoundError(
                f"There is no run with the key {key!r}.", "It may have been pruned, or be older than --last includes."
            )
        return self.concluded[key]

    def get_previous_entry(self, entry: CatalogEntry) -> CatalogEntry | None:
        """Return the nearest earlier concluded run of the whole suite, preferring one of the same application."""
        return self._previous_entries[entry.key]

    def get_newer_entry(self, entry: CatalogEntry) -> CatalogEntry | None:
        """Return the latest run of `entry`'s suite, concluded or not, unless it is `entry` itself."""
        latest = self._entries_by_history_key[get_history_key(entry.run)][-1]
        return latest if entry.run.suite.name and latest.key != entry.key else None

    def get_audit(self, entry: CatalogEntry) -> Audit:
        if (report := self.load_report(entry.key)) and report.audit:
            return report.audit
        unretried_hits = self._get_unretried_hits(get_history_key(entry.run))[entry.key] if entry.is_redteam else ()
        return msgspec.structs.replace(audit_run(self.load_record(entry.key)), unretried=unretried_hits)

    def _collect_unretried_hits(self, history_key: object) -> dict[str, tuple[UnretriedHit, ...]]:
        """Map each run key to the earlier hits that it did not retry, in one pass over `all_entries`."""
        open_hits: dict[str, UnretriedHit] = {}
        hits_by_key = {}
        for entry in self._entries_by_history_key[history_key]:
            if entry.state != "running":
                record = self._read_record(entry)
                hits_by_key[entry.key] = find_unretried_hits(record, open_hits) if entry.key in self.concluded else ()
                collect_open_hits([record], open_hits)
        return hits_by_key

    @cached_property
    def trend(self) -> Trend:
        trend = build_trend(map(self.load_record, reversed(self.concluded)))
        return msgspec.structs.replace(trend, skipped=tuple(self.sources.skipped))

    def find_suite_path(self, entry: CatalogEntry) -> str | None:
        """Return the suite file of a local run. A path in an imported record is untrusted and never opened."""
        name = entry.run.suite.name
        if not name or not self._is_local(entry.key):
            return None
        name, selected_path = resolve_project_path(name), self.sources.suite
        if selected_path and (
            is_same_file(name, selected_path) or (not Path(name).exists() and self._is_moved_suite(entry))
        ):
            return selected_path
        return name if is_suite_file(name) else None

    def _is_moved_suite(self, entry: CatalogEntry) -> bool:
        """Return whether `sources.suite` contains more than half of the run's cases."""
        cases = self.load_record(entry.key).cases
        return 2 * sum(case.id in self.sources.case_ids for case in cases) > len(cases)

    def list_suite_paths(self) -> dict[str, str]:
        """Return the suite files by key: `sources.suite` first, then the most recently run."""
        latest: dict[str | None, CatalogEntry] = {}
        for entry in self.concluded.values():
            if entry.is_stored:
                latest.setdefault(entry.run.suite.name, entry)
        return {
            compute_digest(name): name
            for name in (self.sources.suite, *map(self.find_suite_path, latest.values()))
            if name
        }

    def _has_local_report(self, key: str) -> bool:
        """Return whether the run was executed in this project. An ingested record has no report."""
        return not self.concluded[key].run.is_imported and self.load_report(key) is not None
