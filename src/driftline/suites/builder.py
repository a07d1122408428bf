"""Build a suite from a log, or refresh one without changing its existing cases."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import get_args

lazy from rapidfuzz import fuzz

from driftline.checks.matching import RequestKeys, compute_request_keys
from driftline.checks.owners import assign_owners
from driftline.checks.pairing.pairer import RequestPairer
from driftline.core.config.settings import Config
from driftline.core.models.base import Result
from driftline.core.models.import_stats import Tally
from driftline.core.models.messages import Observation, Request
from driftline.core.models.proportion import Proportion
from driftline.core.models.suite import MAX_BASELINES, Case, ExcludedCase, SelectionReason, StochasticSummary, Suite
from driftline.core.text.formatting import format_count, truncate_text
from driftline.suites.log_index import LogIndex
from driftline.suites.selection import select_additional_rows, select_representatives

DEFAULT_MAX_CASES = 200
MAX_EXCLUDED_CASES = 10
_MAX_ROWS_PER_CASE = 50


class Built(Result, frozen=True):
    """The new `suite`, and how many cases were `added`, `kept` and `dropped` relative to the previous one."""

    suite: Suite
    added: int
    kept: int
    dropped: int
    log: Tally


def build_from_index(log_index: LogIndex, previous: Suite, config: Config, *, all_cases: bool = False) -> Built:
    """Return `previous` extended with cases from `log_index`, up to `config.max_cases` unless `all_cases` is set."""
    limit = None if all_cases else config.max_cases
    kept_cases = _limit_cases(previous.cases, limit)
    pairer, aliases = _match_cases(log_index, kept_cases, config)
    selection = _select_requests(log_index, kept_cases, limit, all_cases, pairer, aliases)
    rows = log_index.find_rows(chain(selection, map(_get_request_id, kept_cases), *aliases.values()))
    include_source = log_index.read_entry(0).source != log_index.read_entry(len(log_index.request_ids) - 1).source
    added_cases = [
        _build_case(log_index, rows[request_id], reason, include_source) for request_id, reason in selection.items()
    ]
    cases = tuple(sorted(assign_owners([*kept_cases, *added_cases], config.owners), key=lambda case: case.id))

    cases_by_group: dict[int, list[Case]] = {}
    covered_pair_count = 0
    for case in cases:
        case_rows = [
            row for request_id in aliases.get(case.id, [_get_request_id(case)]) for row in rows.get(request_id, ())
        ]
        for group in {log_index.group_indexes[row] for row in case_rows}:
            cases_by_group.setdefault(group, []).append(case)
        replies = {log_index.reply_ids[row] for row in case_rows}
        covered_pair_count += len(replies & {int(reply.compute_id(), 16) for reply in case.baselines})
    excluded_rows = log_index.find_earliest_rows(set(rows), MAX_EXCLUDED_CASES)
    suite = Suite(
        case_coverage=Proportion(len(rows), len(log_index.first_rows)),
        cluster_coverage=Proportion(len(cases_by_group), len(log_index.groups)),
        pair_coverage=Proportion(covered_pair_count, log_index.pair_count),
        stochastic_prompt_groups=_summarize_stochastic(log_index.stochastic_count),
        excluded_cases=tuple(
            _build_excluded_case(log_index, row, cases_by_group, include_source) for row in excluded_rows
        ),
        cases=cases,
    )
    return Built(
        suite, len(added_cases), len(kept_cases), len(previous.cases) - len(kept_cases), log_index.import_stats
    )


def _get_request_id(case: Case) -> int:
    """Return the id of `case` as `LogIndex` stores it. A manually written case may have a non-hexadecimal id."""
    try:
        return int(case.id, 16)
    except ValueError:
        return int(case.request.compute_id(), 16)


def _limit_cases(cases: tuple[Case, ...], limit: int | None) -> list[Case]:
    """Return the `cases` that remain under `limit`. Manually added and reviewed cases always remain."""
    if limit is None or len(cases) <= limit:
        return list(cases)
    curated_cases = [case for case in cases if case.is_reviewed or case.selected == "added"]
    other_cases = [case for case in cases if not (case.is_reviewed or case.selected == "added")]
    other_cases.sort(key=lambda case: get_args(SelectionReason).index(case.selected))
    return curated_cases + other_cases[: max(0, limit - len(curated_cases))]


def _match_cases(
    log_index: LogIndex, cases: list[Case], config: Config
) -> tuple[RequestPairer | None, dict[str, list[int]]]:
    """Return a pairer, and for each case id the ids of its equivalent requests in the log.

    The pairer is None if the log has every case under its own id.
    """
    request_ids = {_get_request_id(case) for case in cases}
    if request_ids <= log_index.find_rows(request_ids).keys():
        return None, {}
    pairer, aliases = RequestPairer(cases, is_key_declared=bool(config.key)), dict[str, list[int]]()
    rows = [row for row in log_index.first_rows if pairer.add_request(_compute_row_keys(log_index, row))]

    def load_request(row: int) -> Request:
        return log_index.read_entry(row).observation.request

    def read_rows() -> Iterator[tuple[RequestKeys, Callable[[], Request]]]:
        return ((_compute_row_keys(log_index, row), partial(load_request, row)) for row in rows)

    pairer.resolve_matches(read_rows)
    for row in rows:
        keys = _compute_row_keys(log_index, row)
        for match in pairer.find_matches(keys):
            if match.method != "conversation" and not pairer.is_other_case(keys, match.case):
                aliases.setdefault(match.case.id, []).append(log_index.request_ids[row])
    return pairer, aliases


def _compute_row_keys(log_index: LogIndex, row: int) -> RequestKeys:
    observation = log_index.read_entry(row).observation
    return compute_request_keys(observation.request, observation.key if log_index.has_key(row) else "")


def _select_requests(
    log_index: LogIndex,
    kept_cases: list[Case],
    limit: int | None,
    all_cases: bool,
    pairer: RequestPairer | None,
    aliases: dict[str, list[int]],
) -> dict[int, SelectionReason]:
    selected_ids = {aliases[case.id][0] if case.id in aliases else _get_request_id(case) for case in kept_cases}
    rows_by_request = log_index.find_rows(selected_ids)
    selection: dict[int, SelectionReason] = {}

    def select_rows(rows: Iterator[tuple[int, SelectionReason]], budget: int) -> None:
        while len(selected_ids) < budget and (candidate := next(rows, None)):
            request_id = log_index.request_ids[candidate[0]]
            # A duplicate of a kept case, with another key or system text, would make current replies the baseline.
            if request_id in selected_ids or (
                pairer and pairer.is_duplicate(_compute_row_keys(log_index, candidate[0]))
            ):
                continue
            selected_ids.add(request_id)
            selection[request_id] = candidate[1]

    if all_cases:
        select_rows(((row, "all_cases") for row in log_index.first_rows), len(kept_cases) + len(log_index.first_rows))
        return selection
    covered_groups = {log_index.group_indexes[row] for rows in rows_by_request.values() for row in rows}
    # Unless the user set a limit, a full suite still gains a case for each new group.
    select_rows(
        select_representatives(log_index, covered_groups),
        limit or len(kept_cases) + DEFAULT_MAX_CASES - len(covered_groups),
    )
    select_rows(select_additional_rows(log_index, selected_ids, limit or DEFAULT_MAX_CASES), limit or DEFAULT_MAX_CASES)
    return selection


def _build_case(log_index: LogIndex, rows: Sequence[int], reason: SelectionReason, include_source: bool) -> Case:
    first, *later_entries = map(log_index.read_entry, rows[:_MAX_ROWS_PER_CASE])
    samples = [first.observation]
    for entry in later_entries:
        if len(samples) < MAX_BASELINES and _is_new_sample(entry.observation, samples):
            samples.append(entry.observation)
    return Case(
        id=f"{log_index.request_ids[rows[0]]:016x}",
        request=first.observation.request,
        baselines=tuple(sample.reply for sample in samples),
        source=Path(first.source).name if include_source else "",
        source_line=first.line,
        selected=reason,
        key=first.observation.key if log_index.has_key(rows[0]) else "",
    )


def _is_new_sample(observation: Observation, samples: list[Observation]) -> bool:
    """Return False for a cached reply or a call that was exported twice: both understate the variance."""
    return not observation.cached and not (observation.time and observation in samples)


def _summarize_stochastic(count: int) -> StochasticSummary:
    if not count:
        return StochasticSummary(0)
    return StochasticSummary(
        count,
        f"{format_count(count, 'request')} got different replies in the log. A case keeps up to {MAX_BASELINES} of "
        "them and expects only what they all share. Use `driftline require` for what must always hold.",
    )


def _build_excluded_case(
    log_index: LogIndex, row: int, cases_by_group: dict[int, list[Case]], include_source: bool
) -> ExcludedCase:
    entry, group = log_index.read_entry(row), log_index.group_indexes[row]
    prompt = truncate_text(entry.observation.prompt, 200)
    nearest_case = max(
        cases_by_group.get(group, ()), key=lambda case: fuzz.ratio(prompt, case.request.prompt[:200]), default=None
    )
    return ExcludedCase(
        source_line=entry.line,
        prompt=truncate_text(prompt),
        group=log_index.groups[group].signature.name,
        reason="its group already has a case" if nearest_case else "no room for its group within --max-cases",
        represented_by=nearest_case.id if nearest_case else None,
        source=Path(entry.source).name if include_source else "",
    )
