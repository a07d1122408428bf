"""Find the calls of each task in a log of any size, from digests of their conversations.

A call's parent is the call whose request and reply its own request repeats. Each parent has one child at most, so
repeats of a task remain separate chains. Chains that share a trace id form one group.
"""

from array import array
from collections.abc import Iterator, Sequence
from hashlib import blake2b
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import msgspec

from driftline.core.models.import_stats import Tally
from driftline.core.models.messages import Message, Observation
from driftline.importers.logs.fragments import EncryptedDatabase
from driftline.importers.logs.row_fields import get_trace_id

DUPLICATE_CALL = "repeats an earlier call"
NO_PARENT = -1
# A larger trace has a constant id, such as that of a whole test run, and its calls are linked by their messages only.
MAX_TRACE_CALLS = 2000
_DIGEST_BYTES = 12
_MAX_CANDIDATE_COUNT = 16
_encode = msgspec.json.Encoder(order="deterministic").encode


class BufferedCall(NamedTuple):
    """An unredacted observation as the JSON `payload`, with keyed digests. An absent digest is empty.

    `state` covers the messages and the reply. `ancestors` concatenates the states at the request's assistant turns.
    `exact_state` also covers the system text, case key, trace id and tool call ids. `call_ids` covers the reply's tool
    call ids alone. The `parent_` digests are those of the request's last assistant turn. `fingerprint` covers the
    whole row, if it has an id that a repeat of the same call would not have.
    """

    source: str
    line: int
    format: str
    payload: bytes
    state: bytes
    ancestors: bytes
    exact_state: bytes
    parent_exact_state: bytes
    call_ids: bytes
    parent_call_ids: bytes
    trace: bytes
    case_key: bytes
    fingerprint: bytes
    has_tool_calls: bool


class LinkedCall(NamedTuple):
    """`parent` is another call's `number`. `is_first_request` means that the request's history is a fixed preamble."""

    number: int
    parent: int
    source: str
    line: int
    format: str
    payload: bytes
    is_first_request: bool


class CallGroup(NamedTuple):
    """The `calls` that are connected by parents and trace ids, in log order."""

    calls: list[LinkedCall]


def create_buffered_call(source: str, line: int, label: str, observation: Observation, link_key: bytes) -> BufferedCall:
    def hash_value(value: object) -> bytes:
        return blake2b(link_key + _encode(value), digest_size=_DIGEST_BYTES).digest() if value else b""

    def hash_call_ids(message: Message) -> bytes:
        # Some providers reuse an id in another conversation, so the tool must match too.
        return hash_value([(call.id, call.name) for call in message.tool_calls if call.id])

    reply = Message("assistant", observation.response, observation.tool_calls)
    hasher = blake2b(link_key, digest_size=_DIGEST_BYTES)
    states: list[bytes] = []
    previous_turn = last_turn = reply
    for message in (*observation.request.list_messages(), reply):
        calls = [(call.name, call.arguments) for call in message.tool_calls]
        hasher.update(_encode((message.role, message.content.strip(), calls, message.attachments)))
        if message.role == "assistant":
            states.append(hasher.digest())
            previous_turn, last_turn = last_turn, message
    state = states.pop()
    trace_id, payload = get_trace_id(observation.metadata), msgspec.json.encode(observation)
    scope = hash_value((observation.system, observation.key, trace_id))
    call_ids, parent_call_ids = hash_call_ids(reply), hash_call_ids(previous_turn) if states else b""
    has_id = trace_id or not observation.metadata.keys().isdisjoint(("response_id", "request_id"))
    return BufferedCall(
        *(source, line, label, payload, state, b"".join(states)),
        exact_state=state + scope + call_ids,
        parent_exact_state=states[-1] + scope + parent_call_ids if states else b"",
        call_ids=call_ids,
        parent_call_ids=parent_call_ids,
        trace=hash_value(trace_id),
        case_key=hash_value(observation.key),
        fingerprint=hash_value(msgspec.Raw(payload)) if has_id else b"",
        has_tool_calls=bool(observation.tool_calls),
    )


class CallStore(EncryptedDatabase):
    """Buffers the calls of the files `sources`. Linking them takes 13 bytes of memory for each."""

    def __init__(self, sources: Sequence[str], stats: Tally) -> None:
        columns = ", ".join(name for name in BufferedCall._fields if name != "payload")
        super().__init__(
            f"CREATE TABLE call (number INTEGER PRIMARY KEY, source_index INT, {columns});"
            "CREATE TABLE payload (number INTEGER PRIMARY KEY, content BLOB)"
        )
        self.call_count = 0
        self._source_indexes = {source: index for index, source in enumerate(sources)}
        self._stats = stats
        self._parents, self._has_child = array("i"), bytearray()

    def add_calls(self, calls: list[BufferedCall]) -> None:
        numbered = list(enumerate(calls, self.call_count))
        self.call_count += len(calls)
        with self.translate_errors():
            self._database.executemany(
                f"INSERT INTO call VALUES (?{', ?' * len(BufferedCall._fields)})",
                ((number, self._source_indexes[call.source], *call[:3], *call[4:]) for number, call in numbered),
            )
            self._database.executemany(
                "INSERT INTO payload VALUES (?, ?)",
                ((number, self._apply_key_stream(number, call.payload)) for number, call in numbered),
            )

    def iter_groups(self) -> Iterator[CallGroup]:
        """Link the calls, and yield the groups in the order of their first rows."""
        with self.translate_errors():
            self._parents, self._has_child = array("i", [NO_PARENT]) * self.call_count, bytearray(self.call_count)
            self._delete_calls(
                "SELECT number FROM (SELECT number, row_number() OVER (PARTITION BY fingerprint ORDER BY number) AS "
                "copy FROM call WHERE fingerprint != x'') WHERE copy > 1"
            )
            self._database.execute(
                "UPDATE call SET trace = x'' WHERE trace IN "
                "(SELECT trace FROM call WHERE trace != x'' GROUP BY trace HAVING count(*) > ?)",
                (MAX_TRACE_CALLS,),
            )
            self._link_exact_parents()
            self._delete_unlinked_copies()
            self._link_approximate_parents()
            yield from self._read_groups()

    def _link_calls(self, child: int, parent: int) -> None:
        self._parents[child], self._has_child[parent] = parent, True

    def _link_exact_parents(self) -> None:
        """Link the n-th call that continues a state to the n-th call that produced it."""
        links = self._database.execute(
            "WITH child AS MATERIALIZED (SELECT number, parent_exact_state AS state, row_number() OVER "
            "(PARTITION BY parent_exact_state ORDER BY number) AS copy FROM call WHERE parent_exact_state != x''), "
            "parent AS MATERIALIZED (SELECT number, exact_state AS state, row_number() OVER "
            "(PARTITION BY exact_state ORDER BY number) AS copy FROM call) "
            "SELECT child.number, parent.number FROM child JOIN parent USING (state, copy)"
        )
        for child, parent in links:
            self._link_calls(child, parent)
        self._database.create_function("get_parent", 1, self._parents.__getitem__)
        self._database.create_function("has_child", 1, self._has_child.__getitem__)

    def _delete_unlinked_copies(self) -> None:
        """Delete each call that lacks the parent, or the answer to its tool calls, that an identical call has."""
        self._delete_calls(
            "SELECT number FROM (SELECT number, has_tool_calls, max(get_parent(number) >= 0) OVER copies AS "
            "any_parent, max(has_child(number)) OVER copies AS any_child FROM call WHERE exact_state IN "
            "(SELECT exact_state FROM call GROUP BY exact_state HAVING count(*) > 1) "
            "WINDOW copies AS (PARTITION BY exact_state)) WHERE NOT has_child(number) "
            "AND get_parent(number) < 0 AND (any_parent OR (any_child AND has_tool_calls))"
        )

    def _delete_calls(self, query: str) -> None:
        self._database.execute(f"CREATE TABLE duplicate AS {query}")
        for source, line in self._database.execute("SELECT source, line FROM duplicate JOIN call USING (number)"):
            self._stats.record_skip(DUPLICATE_CALL, f"{source}:{line}")
        self._database.executescript("DELETE FROM call WHERE number IN duplicate; DROP TABLE duplicate")

    def _link_approximate_parents(self) -> None:
        """Link calls whose system text or trace id changed, whose history was edited, or whose parent is absent."""
        self._database.executescript(
            "CREATE TABLE leaf (number INTEGER PRIMARY KEY, state, call_ids, trace, case_key);"
            "INSERT INTO leaf SELECT number, state, call_ids, trace, case_key FROM call WHERE NOT has_child(number);"
            "CREATE INDEX leaf_by_state ON leaf (state, trace, number);"
            "CREATE INDEX leaf_by_state_and_ids ON leaf (state, call_ids, case_key, number);"
            "CREATE TABLE unique_ids AS SELECT call_ids, min(number) AS number FROM call WHERE call_ids != x'' "
            "GROUP BY call_ids HAVING count(*) = 1;"
            "CREATE INDEX by_call_ids ON unique_ids (call_ids)"
        )
        # `_find_ancestor` accepts only a leaf that has a trace id or tool calls.
        has_open_leaves = self._database.execute(
            "SELECT 1 FROM leaf JOIN call USING (number) WHERE has_tool_calls OR leaf.trace != x'' LIMIT 1"
        ).fetchone()
        orphans = self._database.execute(
            "SELECT number, ancestors, parent_call_ids, trace, case_key FROM call "
            "WHERE ancestors != x'' AND get_parent(number) < 0 ORDER BY length(ancestors), number"
        )
        for number, ancestors, call_ids, trace, case_key in orphans:
            states = [ancestors[start : start + _DIGEST_BYTES] for start in range(0, len(ancestors), _DIGEST_BYTES)]
            parent = self._find_parent(states[-1], call_ids, trace, case_key)
            if parent is None and call_ids:
                parent = self._find_parent_by_ids(call_ids, trace, case_key)
            while parent is None and has_open_leaves and states.pop() and states:
                parent = self._find_ancestor(states[-1], trace, case_key)
            if parent is not None and number not in self._iter_chain(parent):
                self._link_calls(number, parent)
                self._database.execute("DELETE FROM leaf WHERE number = ?", (parent,))

    def _find_parent(self, state: bytes, call_ids: bytes, trace: bytes, case_key: bytes) -> int | None:
        """Return a childless call with `state` that is in `trace`, or that has the same `call_ids` and `case_key`."""
        if trace and (parent := self._find_ancestor(state, trace, case_key)) is not None:
            return parent
        query = "SELECT number FROM leaf WHERE state = ? AND call_ids IN (?, x'') AND case_key IN (?, x'') LIMIT 1"
        leaf = self._database.execute(query, (state, call_ids, case_key)).fetchone()
        return leaf[0] if leaf else None

    def _find_ancestor(self, state: bytes, trace: bytes, case_key: bytes) -> int | None:
        """Return a childless call with `state` in `trace`. Without a trace, a final reply is a task of its own."""
        candidates = self._database.execute(
            "SELECT leaf.number, leaf.case_key, has_tool_calls FROM leaf JOIN call USING (number) "
            "WHERE leaf.state = ? AND leaf.trace = ? ORDER BY leaf.number LIMIT ?",
            (state, trace, _MAX_CANDIDATE_COUNT),
        )
        for number, other_key, has_tool_calls in candidates:
            if (trace or has_tool_calls) and _are_compatible(case_key, other_key):
                return int(number)
        return None

    def _find_parent_by_ids(self, call_ids: bytes, trace: bytes, case_key: bytes) -> int | None:
        """Return the childless call whose reply is the only one in the log with `call_ids`."""
        query = "SELECT number, trace, case_key FROM unique_ids JOIN call USING (number) "
        for parent, other_trace, other_key in self._database.execute(
            query + "WHERE unique_ids.call_ids = ?", (call_ids,)
        ):
            is_free = not self._has_child[parent]
            if is_free and _are_compatible(trace, other_trace) and _are_compatible(case_key, other_key):
                return int(parent)
        return None

    def _iter_chain(self, number: int) -> Iterator[int]:
        while number != NO_PARENT:
            yield number
            number = self._parents[number]

    def _assign_groups(self) -> None:
        """Define the SQL function `get_group`, by union-find over parents and trace ids."""
        roots = array("q", range(self.call_count))

        def find_root(number: int) -> int:
            while roots[number] != number:
                roots[number] = roots[roots[number]]
                number = roots[number]
            return number

        trace_links = self._database.execute(
            "SELECT number, min(number) OVER (PARTITION BY trace) FROM call WHERE trace != x''"
        )
        for number, other in (*links for links in (enumerate(self._parents), trace_links)):
            if other != NO_PARENT:
                roots[find_root(number)] = find_root(other)
        self._database.create_function("get_group", 1, find_root)

    def _read_groups(self) -> Iterator[CallGroup]:
        self._assign_groups()
        # A preamble, such as few-shot examples, is the history of a call that starts a chain.
        self._database.executescript(
            "CREATE TABLE preamble (ancestors BLOB PRIMARY KEY) WITHOUT ROWID;"
            "INSERT OR IGNORE INTO preamble SELECT ancestors FROM call "
            "WHERE ancestors != x'' AND has_child(number) AND get_parent(number) < 0"
        )
        rows = self._database.execute(
            "SELECT get_group(number) AS group_id, number, source, line, format, ancestors IN preamble, "
            "min((source_index << 40) + line) OVER members AS first_row, min(number) OVER members AS first_number "
            "FROM call WINDOW members AS (PARTITION BY get_group(number)) "
            "ORDER BY first_row, first_number, source_index, line, number"
        )
        for _, members in groupby(rows, itemgetter(0)):
            yield CallGroup(
                [
                    LinkedCall(number, self._parents[number], source, line, label, self._read_payload(number), is_first)
                    for _, number, source, line, label, is_first, _, _ in members
                ]
            )

    def _read_payload(self, number: int) -> bytes:
        (content,) = self._database.execute("SELECT content FROM payload WHERE number = ?", (number,)).fetchone()
        return self._apply_key_stream(number, content)


def _are_compatible(digest: bytes, other: bytes) -> bool:
    return not (digest and other) or digest == other
