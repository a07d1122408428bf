"""Delay the blocks of a followed log until their traces are complete.

A buffered block is ahead of the checkpoint, so a restart reads it again and no unredacted row is stored.
"""

import time
from contextlib import closing
from typing import NamedTuple

import msgspec

from driftline.core.config.settings import Config
from driftline.core.models.import_stats import Tally
from driftline.core.text.hashing import compute_digest
from driftline.core.text.json_rows import TOO_LARGE
from driftline.importers.logs.containers import RowBatch
from driftline.importers.logs.extractor import BatchExtractor
from driftline.importers.logs.fragments import FragmentStore
from driftline.importers.watch.tailer import LogBlock, LogPosition

TRACE_IDLE_SECONDS = 30.0
MAX_DELAY_SECONDS = 600.0
MAX_BUFFER_BYTES = 64 << 20
MAX_RECENT_KEY_COUNT = 1000


class _BufferedBlock(NamedTuple):
    extractor: BatchExtractor
    keys: frozenset[str]
    end_position: LogPosition
    byte_count: int
    read_time: float


class FlushResult(NamedTuple):
    """The observations up to `position` as JSONL. `split_count` traces also had rows in an earlier flush."""

    rows: bytes
    position: LogPosition
    stats: Tally
    split_count: int


class TraceBuffer:
    """`recent_keys` are digests of the keys of the latest flushed traces, oldest first."""

    def __init__(self, config: Config, recent_keys: tuple[str, ...]) -> None:
        self.recent_keys = recent_keys
        self._config = config
        self._blocks: list[_BufferedBlock] = []

    @property
    def is_empty(self) -> bool:
        return not self._blocks

    def add_block(self, block: LogBlock, end_position: LogPosition) -> None:
        extractor = BatchExtractor(self._config).extract_batch(RowBatch(block.source, block.line, block.data))
        if block.is_oversized:
            extractor.stats.record_skip(TOO_LARGE, f"{block.source}:{block.line}")
        keys = frozenset(
            compute_digest((fragment.format, key))[:16]
            for fragment in extractor.fragments
            for key in (fragment.key, fragment.alias)
            if key
        )
        self._blocks.append(_BufferedBlock(extractor, keys, end_position, len(block.data), time.monotonic()))

    def flush_blocks(self, *, force: bool = False) -> FlushResult | None:
        """Remove and join the blocks that are ready, or all if `force` is set. Return None if there are none."""
        block_count = len(self._blocks) if force else self._count_ready_blocks()
        if not block_count:
            return None
        blocks, self._blocks = self._blocks[:block_count], self._blocks[block_count:]
        combined = BatchExtractor(self._config)
        for block in blocks:
            combined.entries += block.extractor.entries
            combined.stats.merge_stats(block.extractor.stats)
        if fragments := [fragment for block in blocks for fragment in block.extractor.fragments]:
            with closing(FragmentStore()) as store:
                store.add_fragments(fragments)
                combined.extract_batch(list(store.iter_groups()))
        keys = dict.fromkeys(key for block in blocks for key in block.keys)
        older_keys = [key for key in self.recent_keys if key not in keys]
        split_count = len(self.recent_keys) - len(older_keys)
        self.recent_keys = (*older_keys, *keys)[-MAX_RECENT_KEY_COUNT:]
        rows = msgspec.json.Encoder().encode_lines([entry.observation for entry in combined.entries])
        return FlushResult(rows, blocks[-1].end_position, combined.stats, split_count)

    def _count_ready_blocks(self) -> int:
        """Return the length of the longest prefix whose traces are idle and have no row in a later block."""
        now = time.monotonic()
        last_indexes = {key: index for index, block in enumerate(self._blocks) for key in block.keys}
        ready_count = end_index = 0
        for index, block in enumerate(self._blocks):
            if block.keys and now - block.read_time < TRACE_IDLE_SECONDS:
                break
            end_index = max(end_index, index, *(last_indexes[key] for key in block.keys))
            if end_index == index:
                ready_count = index + 1
        remaining = self._blocks[ready_count:]
        is_overdue = bool(remaining) and now - remaining[0].read_time > MAX_DELAY_SECONDS
        is_full = sum(block.byte_count for block in remaining) > MAX_BUFFER_BYTES
        return len(self._blocks) if is_overdue or is_full else ready_count
