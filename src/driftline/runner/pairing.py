"""Pair the rows of a candidate log with the cases of a suite."""

import re
from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from typing import NamedTuple, get_args

import msgspec

from driftline.checks.matching import (
    PairingMethod,
    RequestKeys,
    compute_exact_keys,
    compute_request_keys,
    get_translation,
)
from driftline.checks.pairing.pairer import RequestPairer
from driftline.core.config.settings import Config
from driftline.core.execution.parallel import JsonBatch
from driftline.core.io.sources import LogSource
from driftline.core.models.gate_report import NearestRequest, PairingStats
from driftline.core.models.import_stats import Tally
from driftline.core.models.messages import Reply, Request
from driftline.core.models.suite import Case
from driftline.core.text.hashing import compute_digest
from driftline.importers.logs.extractor import LogEntry
from driftline.importers.logs.fragments import BufferedFragment, FragmentStore
from driftline.importers.logs.reader import map_log
from driftline.redaction import get_redactor
from driftline.redaction.translation import translate_pseudonyms
lazy from driftline.checks.pairing.nearest import UnmatchedRow, find_nearest_requests

_DIGEST = re.compile("[0-9a-f]{16}")
_METHOD_RANKS = {method: rank for rank, method in enumerate(get_args(PairingMethod))}


class LoggedReply(NamedTuple):
    """A reply from a log. `resolved_pseudonyms` are the case's, and replace the row's own in `reply`."""

    reply: Reply
    raw_reply: Reply | None
    model: str
    is_cached: bool
    resolved_pseudonyms: tuple[str, ...] = ()


class PairedLog(NamedTuple):
    """`replies` yields each case id, repeat index and reply once. `system_hashes` has at most two items."""

    replies: Iterator[tuple[str, int, LoggedReply]]
    reply_counts: Counter[str]
    system_hashes: set[str]
    ambiguous_reasons: dict[str, str]
    pairing: PairingStats
    nearest_requests: dict[str, NearestRequest]


class _Row(NamedTuple):
    keys: RequestKeys
    system_hash: str
    encoded_reply: msgspec.Raw
    source_line: int
    encoded_request: msgspec.Raw


_encode = msgspec.json.Encoder().encode
_decode_rows = msgspec.json.Decoder(list[_Row]).decode
_NO_REQUEST = msgspec.Raw(b"null")
_decode_request = msgspec.json.Decoder(Request).decode
_decode_reply = msgspec.json.Decoder(LoggedReply).decode


def _pack_case_ids(cases: Sequence[Case]) -> array[int]:
    """Return the sorted ids that pair a row by request alone, in a form that is cheap to send to a worker."""
    if any(case.key for case in cases):
        return array("Q")
    return array("Q", sorted(int(case.id, 16) for case in cases if _DIGEST.fullmatch(case.id)))


def _build_rows(case_ids: array[int], entries: list[LogEntry]) -> JsonBatch[_Row]:
    rows = []
    for entry in entries:
        observation, system = entry.observation, entry.observation.system
        encoded_reply = _encode(LoggedReply(observation.reply, entry.raw_reply, observation.model, observation.cached))
        request = observation.request
        identity = request.compute_id()
        index = bisect_left(case_ids, number := int(identity, 16))
        if index < len(case_ids) and case_ids[index] == number:
            keys, encoded_request = compute_exact_keys(request, identity), _NO_REQUEST
        else:
            keys = compute_request_keys(request, observation.key, identity)
            encoded_request = msgspec.Raw(_encode(request))
        system_hash = system and compute_digest(system)
        rows.append(_Row(keys, system_hash, msgspec.Raw(encoded_reply), entry.line, encoded_request))
    return JsonBatch(rows, list[_Row])


def _read_rows(store: FragmentStore) -> Iterator[_Row]:
    return (*_decode_rows(group.payloads[0]) for group in store.iter_groups())


def _read_requests(store: FragmentStore) -> Iterator[tuple[RequestKeys, Callable[[], Request]]]:
    return ((row.keys, partial(_decode_request, row.encoded_request)) for row in _read_rows(store))


def _read_unmatched_rows(store: FragmentStore, pairer: RequestPairer) -> Iterator[UnmatchedRow]:
    for row in _read_rows(store):
        if not pairer.find_matches(row.keys):
            yield UnmatchedRow(row.source_line, row.keys.key, _decode_request(row.encoded_request))


def _read_replies(store: FragmentStore, pairer: RequestPairer) -> Iterator[tuple[str, int, LoggedReply]]:
    repeat_counts: Counter[str] = Counter()
    for row in _read_rows(store):
        for match in pairer.find_matches(row.keys):
            logged = _decode_reply(row.encoded_reply)
            if translation := get_translation(row.keys, match):
                logged = logged._replace(
                    reply=translate_pseudonyms(logged.reply, translation), resolved_pseudonyms=match.pseudonyms
                )
            yield match.case.id, repeat_counts[match.case.id], logged
            repeat_counts[match.case.id] += 1


@contextmanager
def pair_log(cases: Sequence[Case], log: LogSource, config: Config) -> Iterator[PairedLog]:
    """Read `log` once. Rows that may belong to a case are buffered, encrypted, until all matches are resolved."""
    redactor, stats = get_redactor(config.redact), Tally()
    # Stored probes are sent unredacted, but their rows are redacted by the current rules.
    cases = [
        msgspec.structs.replace(case, request=redactor.redact_exchange(case.request, ())[0]) if case.probe else case
        for case in cases
    ]
    pairer = RequestPairer(cases, is_key_declared=bool(config.key))
    with closing(FragmentStore()) as store:
        for index, batch in enumerate(map_log(log, config, stats, partial(_build_rows, _pack_case_ids(cases)))):
            rows = [row for row in batch.items if pairer.add_request(row.keys)]
            store.add_fragments([BufferedFragment("", index, "", str(index), _encode(rows), "")])
        pairer.resolve_matches(partial(_read_requests, store))
        reply_counts: Counter[str] = Counter()
        system_hashes: set[str] = set()
        methods: dict[str, PairingMethod] = {}
        unmatched_count = stats.observations
        for row in _read_rows(store):
            if matches := pairer.find_matches(row.keys):
                unmatched_count -= 1
                if len(system_hashes) < 2:
                    system_hashes.add(row.system_hash)
            for case, _, method in matches:
                reply_counts[case.id] += 1
                if _METHOD_RANKS[method] < _METHOD_RANKS[methods.setdefault(case.id, method)]:
                    methods[case.id] = method
        method_counts = Counter(methods.values())
        pairing = PairingStats(
            stats, unmatched=unmatched_count, **{f"by_{method}": method_counts[method] for method in _METHOD_RANKS}
        )
        missing_cases = [case for case in cases if case.id not in reply_counts] if unmatched_count else []
        nearest = find_nearest_requests(missing_cases, _read_unmatched_rows(store, pairer)) if missing_cases else {}
        replies = _read_replies(store, pairer)
        yield PairedLog(replies, reply_counts, system_hashes, pairer.ambiguous_reasons, pairing, nearest)
