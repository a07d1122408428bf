"""Explain the change between two runs, and audit a single run."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from driftline.analysis.audit import DEFAULT_RATE, audit_run, collect_open_hits
from driftline.analysis.explain import Explanation, explain_runs
from driftline.analysis.holdout import add_holdout_comparison
from driftline.analysis.lines import get_application_name
from driftline.analysis.rates import get_history_key
from driftline.api.runs import RunReference, load_run, load_runs, require_results
from driftline.core.config.loader import ensure_config
from driftline.core.config.settings import Config
from driftline.core.errors import InputError
from driftline.core.models.audit import Audit
from driftline.core.models.run import RunRecord
lazy from driftline.runner.history import list_runs
lazy from driftline.runner.store import open_run_store


def explain(
    before: RunReference,
    after: RunReference,
    *,
    fresh: tuple[RunReference, RunReference] | None = None,
    config: Config | None = None,
) -> Explanation:
    """Attribute the change in failure count from the run `before` to the run `after`.

    `fresh` is a pair of holdout runs: new cases on the earlier target, then on the later one.
    """
    before_record, after_record, *holdout_records = (
        require_results(load_run(run, config=config), run) for run in (before, after, *(fresh or ()))
    )
    explanation = explain_runs(before_record, after_record)
    if fresh is None:
        return explanation
    return add_holdout_comparison(explanation, (*before_record.cases, *after_record.cases), *holdout_records)


def explain_series(
    before: RunReference,
    after: RunReference,
    *,
    fresh: tuple[RunReference, RunReference] | None = None,
    config: Config | None = None,
) -> list[Explanation]:
    """Return `explain` for each series (a target and prompt pair) that both `before` and `after` contain."""
    before_records, after_records = load_runs(before, config=config), load_runs(after, config=config)
    if len(before_records) == len(after_records) == 1:
        return [explain(before_records[0], after_records[0], fresh=fresh, config=config)]
    after_by_series = {record.series: record for record in after_records}
    if fresh or after_by_series.keys() != {record.series for record in before_records}:
        names = dict.fromkeys(record.series for record in (*before_records, *after_records) if record.series)
        raise InputError(
            f"The files contain several series: {'; '.join(names)}.", "Select one from each, as FILE#1 or FILE#NAME."
        )
    return [explain(record, after_by_series[record.series], config=config) for record in before_records]


def find_previous_run_id(config: Config) -> str:
    """Return the id of the latest run's predecessor, preferring the same suite and application, then the same suite."""
    headers = [run.header for run in list_runs(config=config) if run.has_verdict]
    if len(headers) < 2:
        raise InputError(
            f"Two runs are needed, and the ledger has {len(headers)}.", "Specify both: `driftline explain A B`."
        )
    latest, *earlier = headers
    same_suite = [
        run for run in earlier if get_history_key(run) == get_history_key(latest) and not run.suite.exploratory
    ]
    application = get_application_name(latest.target)
    same_application = [run for run in same_suite if get_application_name(run.target) == application]
    return (same_application or same_suite or earlier)[0].id


def audit(
    run: RunReference = "latest",
    *,
    rate: float = DEFAULT_RATE,
    earlier: Sequence[RunReference] = (),
    config: Config | None = None,
) -> Audit:
    """Report whether `run`, or a suite that has not run, can rule out a failure rate of `rate`.

    Hits that `run` did not retry are collected from `earlier`, by default the stored runs of the same suite.
    """
    if not 0 < rate < 1:
        raise InputError(f"`rate` must be between 0 and 1; got {rate}.", "For 5%, pass 0.05.")
    record = load_run(run, config=config)
    if not earlier:
        return audit_run(record, rate, collect_open_hits(_iter_stored_predecessors(record, ensure_config(config))))
    predecessors = [
        other
        for reference in earlier
        for other in load_runs(reference, config=config)
        if other.series == record.series or None in (other.series, record.series)
    ]
    return audit_run(record, rate, collect_open_hits(sorted(predecessors, key=lambda other: other.started or "")))


def audit_series(
    run: RunReference, *, rate: float = DEFAULT_RATE, earlier: Sequence[RunReference] = (), config: Config | None = None
) -> list[Audit]:
    """Return `audit` for each series (a target and prompt pair) in `run`."""
    return [audit(record, rate=rate, earlier=earlier, config=config) for record in load_runs(run, config=config)]


def _iter_stored_predecessors(record: RunRecord, config: Config) -> Iterator[RunRecord]:
    """Yield the concluded red-team runs of `record`'s suite that started no later than it, oldest first."""
    if record.kind != "redteam" or not Path(config.state_folder).exists():
        return
    with open_run_store(config, create=False) as run_store:
        for header, state, _ in reversed(run_store.list_runs()):
            is_earlier = header.id != record.id and (header.started or "") <= (record.started or "9999")
            if state != "running" and is_earlier and get_history_key(header) == get_history_key(record):
                yield run_store.load_record(header.id)
