"""The log reader that all commands share."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import NamedTuple

from driftline.core.config.settings import Config
from driftline.core.errors import InputError
from driftline.core.execution import progress
from driftline.core.execution.parallel import batch_by_weight, map_batches
from driftline.core.io.files import PathLike
from driftline.core.io.sources import LogSource, list_log_files
from driftline.core.models.import_stats import Tally
from driftline.importers.logs.containers import BATCH_BYTES, RowBatch, get_source_name, read_batches
from driftline.importers.logs.extractor import UNKNOWN_SHAPE, BatchExtractor, LogEntry
from driftline.importers.logs.fragments import BufferedFragment, FragmentGroup, FragmentStore
from driftline.redaction.secret_key import get_redaction_key
lazy from driftline.importers.logs.call_links import BufferedCall, CallGroup, CallStore


class _BatchResult[Output](NamedTuple):
    output: Output
    fragments: list[BufferedFragment]
    stats: Tally
    has_calls: bool
    has_case_key: bool


def map_log[Output](
    log: LogSource, config: Config, stats: Tally, process_entries: Callable[[list[LogEntry]], Output]
) -> Iterator[Output]:
    """Yield `process_entries(entries)` for each batch of `log`, in order, and accumulate the counts in `stats`.

    If `config.unit` is "task", each entry is a task. Large logs are processed on all cores, so `process_entries` must
    be picklable.
    """
    paths = list_log_files(log)
    # The key is passed explicitly, because a worker on another machine would load a different one.
    redaction_key = get_redaction_key() if config.redact.enabled else None
    is_task_unit = config.unit == "task"
    create_extractor = partial(
        BatchExtractor,
        config,
        redaction_key,
        link_key=os.urandom(16) if is_task_unit else b"",
        keeps_conversations=is_task_unit,
    )
    if is_task_unit:
        with closing(CallStore(list(map(get_source_name, paths)), stats)) as store:
            for calls in _map_rows(paths, config, stats, create_extractor, _get_calls):
                store.add_calls(calls)
                progress.report_progress(lambda: f"{store.call_count:,} calls read")
            batches = batch_by_weight(
                store.iter_groups(), lambda group: sum(len(call.payload) for call in group.calls), BATCH_BYTES
            )
            for output, batch_stats in map_batches(partial(_process_tasks, create_extractor, process_entries), batches):
                _merge_stats(stats, batch_stats)
                yield output
    else:
        yield from _map_rows(paths, config, stats, create_extractor, partial(_process_entries, process_entries))
    if not stats.observations:
        raise _build_empty_log_error(", ".join(map(str, paths[:5])), stats)


def _map_rows[Output](
    paths: list[PathLike],
    config: Config,
    stats: Tally,
    create_extractor: Callable[[], BatchExtractor],
    get_output: Callable[[BatchExtractor], Output],
) -> Iterator[Output]:
    """Yield `get_output(extractor)` for each batch of rows, and then for each batch of joined fragments."""
    has_case_key = has_calls = False
    with closing(FragmentStore()) as store:
        stages: list[Iterator[RowBatch | list[FragmentGroup]]] = [
            (batch for path in paths for batch in read_batches(path, config.fields)),
            # This generator first queries `store` after the rows have filled it.
            batch_by_weight(store.iter_groups(), lambda group: sum(map(len, group.payloads)), BATCH_BYTES),
        ]
        for stage in stages:
            for result in map_batches(partial(_process_batch, create_extractor, get_output), stage):
                store.add_fragments(result.fragments)
                _merge_stats(stats, result.stats)
                has_case_key, has_calls = has_case_key or result.has_case_key, has_calls or result.has_calls
                yield result.output
    if config.key and has_calls and not has_case_key:
        raise InputError(
            f"No row of {', '.join(map(str, paths[:5]))} has the key field {config.key!r}.",
            "`driftline import FILE --preview` lists a row's fields; name one with --key, or `key` in the config.",
        )


def _merge_stats(stats: Tally, batch_stats: Tally) -> None:
    stats.merge_stats(batch_stats)
    if stats.observations:
        progress.report_progress(
            lambda: f"{stats.observations:,} observations read, {stats.skipped_row_count:,} rows skipped"
        )


def extract_in_process(batches: list[RowBatch], config: Config) -> tuple[list[LogEntry], Tally]:
    """Extract `batches` and join their fragments without worker processes."""
    extractor = BatchExtractor(config)
    for batch in batches:
        extractor.extract_batch(batch)
    if extractor.fragments:
        with closing(FragmentStore()) as store:
            store.add_fragments(extractor.fragments)
            extractor.extract_batch(list(store.iter_groups()))
    return extractor.entries, extractor.stats


def _build_empty_log_error(file_names: str, stats: Tally) -> InputError:
    has_unknown_shape = any(skip.reason.startswith((UNKNOWN_SHAPE, "no field")) for skip in stats.skipped)
    next_step = (
        "`driftline import FILE --preview` lists a row's fields; name them with --prompt-field and --response-field."
    )
    return InputError(
        "\n".join(
            [
                f"No observations in {file_names}{'.' if stats.skipped else ': it has no rows.'}",
                *map(str, stats.skipped[:5]),
            ]
        ),
        next_step if has_unknown_shape else "Check that the export holds prompts and their replies.",
    )


def _process_batch[Output](
    create_extractor: Callable[[], BatchExtractor],
    get_output: Callable[[BatchExtractor], Output],
    batch: RowBatch | list[FragmentGroup],
) -> _BatchResult[Output]:
    extractor = create_extractor().extract_batch(batch)
    has_calls = bool(extractor.entries or extractor.calls)
    return _BatchResult(get_output(extractor), extractor.fragments, extractor.stats, has_calls, extractor.has_case_key)


def _process_entries[Output](process_entries: Callable[[list[LogEntry]], Output], extractor: BatchExtractor) -> Output:
    return process_entries(extractor.entries)


def _get_calls(extractor: BatchExtractor) -> list[BufferedCall]:
    return extractor.calls


def _process_tasks[Output](
    create_extractor: Callable[[], BatchExtractor],
    process_entries: Callable[[list[LogEntry]], Output],
    groups: list[CallGroup],
) -> tuple[Output, Tally]:
    extractor = create_extractor().extract_tasks(groups)
    return process_entries(extractor.entries), extractor.stats
