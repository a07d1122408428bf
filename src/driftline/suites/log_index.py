"""Index a log in one pass, for random access to its rows. The index takes about 60 bytes of memory per row."""

import heapq
import tempfile
from array import array
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate, groupby
from typing import IO, NamedTuple

import msgspec

from driftline.checks.features.signature import Signature, compute_signature
from driftline.checks.matching import count_replies
from driftline.checks.pairing.volatile import mask_volatile_values
from driftline.checks.review_id import compute_review_id
from driftline.core.config.settings import Config
from driftline.core.errors import InputError
from driftline.core.io.sources import LogSource
from driftline.core.models.import_stats import Tally
from driftline.core.models.messages import Reply, Request
from driftline.core.models.suite import MAX_BASELINES
from driftline.core.text.hashing import compute_digest
from driftline.importers.logs.extractor import LogEntry
from driftline.importers.logs.reader import map_log

SAMPLES_PER_GROUP = 5
_BUCKET_COUNT = 64
_decode_entry = msgspec.json.Decoder(LogEntry).decode
_encode = msgspec.json.Encoder().encode


class _IndexedBatch(NamedTuple):
    encoded_rows: bytes
    row_sizes: list[int]
    requests: list[int]
    replies: list[int]
    lengths: list[int]
    groups: list[int]
    signatures: list[Signature]
    masked_ids: list[int]
    key_ids: list[int]


def _compute_masked_id(request: Request, reply: Reply) -> int:
    """Return the id of `request` with its volatile values masked, or 0 if it has none."""
    masked = mask_volatile_values(request, (reply,))
    return 0 if masked is request else int(masked.compute_id(), 16)


def _compute_key_id(key: str, request: Request, *, is_key_declared: bool) -> int:
    """Return the case id for `key`, or 0 if it is empty. Under a declared key, each call of a task is a case."""
    return int(compute_digest(("key", key, count_replies(request) if is_key_declared else 0)), 16) if key else 0


def _group_rows(ids: array[int]) -> Iterator[list[int]]:
    """Yield the rows that share each nonzero item of `ids`, in log order. One bucket is sorted at a time."""
    if not any(ids):
        return
    buckets = [array("I") for _ in range(_BUCKET_COUNT)]
    for row, row_id in enumerate(ids):
        if row_id:
            buckets[row_id * _BUCKET_COUNT >> 64].append(row)
    for bucket in buckets:
        for _, rows in groupby(sorted(bucket, key=ids.__getitem__), key=ids.__getitem__):
            yield list(rows)


def _index_batch(entries: list[LogEntry], *, is_key_declared: bool) -> _IndexedBatch:
    encoded_rows = [_encode(entry._replace(raw_reply=None) if entry.raw_reply else entry) for entry in entries]
    pairs = [(entry.observation.request, entry.observation.reply) for entry in entries]
    signature_indexes: dict[Signature, int] = {}
    return _IndexedBatch(
        b"".join(encoded_rows),
        [len(row) for row in encoded_rows],
        [int(request.compute_id(), 16) for request, _ in pairs],
        [int(reply.compute_id(), 16) for _, reply in pairs],
        [len(reply.text) for _, reply in pairs],
        [signature_indexes.setdefault(compute_signature(*pair), len(signature_indexes)) for pair in pairs],
        list(signature_indexes),
        [_compute_masked_id(*pair) for pair in pairs],
        [
            _compute_key_id(entry.observation.key, request, is_key_declared=is_key_declared)
            for entry, (request, _) in zip(entries, pairs, strict=True)
        ],
    )


@dataclass(slots=True)
class BehaviorGroup:
    """The rows that share a `signature`. `sample_rows` are those of the requests with the lowest ids."""

    signature: Signature
    row_count: int = 0
    request_count: int = 0
    shortest_row: int = -1
    longest_row: int = -1
    sample_rows: list[int] = field(default_factory=list)


class LogIndex:
    """Parallel arrays with one item per log row. The rows themselves are stored in the file `spool`.

    The rows of one case have the same item in `request_ids`, which is the id of that case.
    `first_rows` has the first row of each distinct request, in the order of the request ids. `pair_count` counts
    distinct request-reply pairs, and `stochastic_count` the requests with differing replies.
    """

    def __init__(self, spool: IO[bytes]) -> None:
        self.import_stats = Tally()
        self.groups: list[BehaviorGroup] = []
        self.request_ids, self.reply_ids = array("Q"), array("Q")
        self.reply_lengths, self.group_indexes = array("I"), array("I")
        self.first_rows = array("I")
        self.pair_count = self.stochastic_count = 0
        self._masked_ids, self._key_ids = array("Q"), array("Q")
        self._spool = spool
        self._offsets = array("Q", [0])
        self._indexes_by_signature: dict[Signature, int] = {}

    def add_batch(self, batch: _IndexedBatch) -> None:
        for signature in batch.signatures:
            if signature not in self._indexes_by_signature:
                self._indexes_by_signature[signature] = len(self.groups)
                self.groups.append(BehaviorGroup(signature))
        group_indexes = [self._indexes_by_signature[signature] for signature in batch.signatures]
        self._spool.write(batch.encoded_rows)
        self._offsets.extend(accumulate(batch.row_sizes, initial=self._offsets.pop()))
        self.request_ids.extend(batch.requests)
        self.reply_ids.extend(batch.replies)
        self._masked_ids.extend(batch.masked_ids)
        self._key_ids.extend(batch.key_ids)
        self.reply_lengths.extend(batch.lengths)
        self.group_indexes.extend(group_indexes[index] for index in batch.groups)

    def assign_case_ids(self, *, is_key_declared: bool) -> None:
        """Give one id to the rows that differ only in volatile values, and to those that share a declared key."""
        for rows in _group_rows(self._masked_ids):
            for row in rows:
                self.request_ids[row] = self.request_ids[rows[0]]
        del self._masked_ids[:]
        if is_key_declared:
            for row, key_id in enumerate(self._key_ids):
                self.request_ids[row] = key_id or self.request_ids[row]
        elif any(self._key_ids):
            self._apply_detected_keys()

    def _apply_detected_keys(self) -> None:
        """Discard each ambiguous key. Where several keys share a request, make each a case."""
        for rows in _group_rows(self._key_ids):
            if len({self.request_ids[row] for row in rows}) > 1:
                for row in rows:
                    self._key_ids[row] = 0
        for rows in _group_rows(self.request_ids):
            key_count = len({self._key_ids[row] for row in rows} - {0})
            for row in rows if key_count > 1 else ():
                if key_count > MAX_BASELINES:  # So many keys for one request identify calls, not cases.
                    self._key_ids[row] = 0
                self.request_ids[row] = self._key_ids[row] or self.request_ids[row]

    def has_key(self, row: int) -> bool:
        """Return whether `row` has a key that identifies its case."""
        return bool(self._key_ids[row])

    def compute_statistics(self) -> None:
        """Count distinct requests and pairs. Rows are bucketed by request id, to hold one bucket's sets at a time."""
        self._spool.flush()
        buckets = [array("I") for _ in range(_BUCKET_COUNT)]
        for row, request_id in enumerate(self.request_ids):
            buckets[request_id * _BUCKET_COUNT >> 64].append(row)
        for bucket in buckets:
            first_rows: dict[int, int] = {}
            stochastic_ids, pairs, grouped_ids = set(), set(), set()
            for row in sorted(bucket, key=self.request_ids.__getitem__):
                request_id, reply_id = self.request_ids[row], self.reply_ids[row]
                first_row = first_rows.setdefault(request_id, row)
                if request_id not in stochastic_ids and self._has_other_reply(row, first_row):
                    stochastic_ids.add(request_id)
                pairs.add(request_id ^ reply_id)
                self.groups[self.group_indexes[row]].row_count += 1
                if (request_id, self.group_indexes[row]) not in grouped_ids:
                    grouped_ids.add((request_id, self.group_indexes[row]))
                    self._add_to_group(row)
            self.first_rows.extend(first_rows.values())
            self.pair_count += len(pairs)
            self.stochastic_count += len(stochastic_ids)

    def _has_other_reply(self, row: int, first_row: int) -> bool:
        """Return whether the two rows' replies differ in more than the volatile values of their tool results."""
        if self.reply_ids[row] == self.reply_ids[first_row]:
            return False
        if self.groups[self.group_indexes[row]].signature.shape != "task":
            return True
        return len({compute_review_id(self.read_entry(index).observation.reply) for index in (row, first_row)}) > 1

    def _add_to_group(self, row: int) -> None:
        group, length = self.groups[self.group_indexes[row]], self.reply_lengths[row]
        group.request_count += 1
        if group.request_count <= SAMPLES_PER_GROUP:
            group.sample_rows.append(row)
        if group.request_count == 1 or length < self.reply_lengths[group.shortest_row]:
            group.shortest_row = row
        if group.request_count == 1 or length > self.reply_lengths[group.longest_row]:
            group.longest_row = row

    def read_entry(self, row: int) -> LogEntry:
        self._spool.seek(self._offsets[row])
        return _decode_entry(self._spool.read(self._offsets[row + 1] - self._offsets[row]))

    def find_rows(self, request_ids: Iterable[int]) -> dict[int, array[int]]:
        """Return the row indexes, in log order, of each of `request_ids` that occurs in the log."""
        expected_ids = set(request_ids)
        rows_by_request: dict[int, array[int]] = {}
        for row, request_id in enumerate(self.request_ids):
            if request_id in expected_ids:
                rows_by_request.setdefault(request_id, array("I")).append(row)
        return rows_by_request

    def find_earliest_rows(self, excluded_ids: set[int], count: int) -> list[int]:
        return heapq.nsmallest(count, (row for row in self.first_rows if self.request_ids[row] not in excluded_ids))

    def sort_groups_by_size(self) -> list[BehaviorGroup]:
        return sorted(self.groups, key=lambda group: (-group.row_count, group.signature))


@contextmanager
def build_log_index(log: LogSource, config: Config) -> Iterator[LogIndex]:
    """Yield an index of `log`, backed by an anonymous temporary file that is removed even if the process is killed."""
    try:
        with tempfile.TemporaryFile() as spool:
            log_index = LogIndex(spool)
            index_batch = partial(_index_batch, is_key_declared=bool(config.key))
            for batch in map_log(log, config, log_index.import_stats, index_batch):
                log_index.add_batch(batch)
            log_index.assign_case_ids(is_key_declared=bool(config.key))
            log_index.compute_statistics()
            yield log_index
    except OSError as error:
        if error.filename:
            raise
        raise InputError(
            f"Cannot write a temporary file: {error.strerror}.",
            "Set TMPDIR to a directory with space for a copy of the log.",
        ) from None
