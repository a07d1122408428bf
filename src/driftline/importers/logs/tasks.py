"""Detect whether a log holds tool results, which makes `task` the default unit of its suite."""

import re
from collections.abc import Iterator
from contextlib import closing
from itertools import batched, islice

from msgspec.structs import replace

from driftline.core.config.settings import Config
from driftline.core.io.sources import LogSource, list_log_files
from driftline.importers.logs.containers import RowBatch, peek_batches
from driftline.importers.logs.extractor import BatchExtractor
from driftline.importers.logs.fragments import FragmentStore

_MAX_BATCHES_PER_FILE = 32
_MAX_SCANNED_BATCHES = 256
_MAX_PARSED_BATCHES = 8
_ROWS_PER_PROBE = 32
# Each dialect's tool result or tool span contains one of these. A literal prefix keeps each search fast.
_MARKERS = (
    rb"""ool(?:\\*["']|[_-]?[rR]esult|_call_(?:id|response|output)|Message|\.message|,)""",
    rb"TOOL",
    rb"unction(?:_call_output|_?[rR]esponse|Message)",
    rb"""role\\*["']: ?\\*["'](?:function|ipython|observation)""",
    rb"""observation\\*["']""",
)


def has_tool_results(log: LogSource, config: Config) -> bool:
    """Return whether the first `_MAX_BATCHES_PER_FILE` megabytes of a file in `log` hold a tool result.

    Standard input and pipes are not consumed: the next read of `log` starts at their first row.
    """
    config = replace(config, key="", redact=replace(config.redact, enabled=False))
    batches = (*peek_batches(path, config.fields, _MAX_BATCHES_PER_FILE) for path in list_log_files(log))
    candidates = filter(_may_hold_tool_results, islice(batches, _MAX_SCANNED_BATCHES))
    extractor = BatchExtractor(config, keeps_conversations=True)
    for batch in islice(candidates, _MAX_PARSED_BATCHES):
        for rows in batched(batch.iter_rows(), _ROWS_PER_PROBE, strict=False):
            if any(_pop_tool_result_flags(extractor.extract_batch(RowBatch(batch.source, rows=rows)))):
                return True
    if not extractor.fragments:
        return False
    with closing(FragmentStore()) as store:
        store.add_fragments(extractor.fragments)
        return any(any(_pop_tool_result_flags(extractor.extract_batch([group]))) for group in store.iter_groups())


def _may_hold_tool_results(batch: RowBatch) -> bool:
    content = batch.lines + b"".join(row if isinstance(row, bytes) else repr(row).encode() for _, row in batch.rows)
    return any(re.search(marker, content) for marker in _MARKERS)


def _pop_tool_result_flags(extractor: BatchExtractor) -> Iterator[bool]:
    while extractor.entries:
        observation = extractor.entries.pop().observation
        messages = (*observation.history, *observation.steps, *observation.next_messages)
        yield bool(observation.earlier_steps) or any(message.role == "tool" for message in messages)
