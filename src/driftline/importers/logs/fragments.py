"""Buffer the rows that must be joined (a trace's spans, a batch's requests and results) until the log ends."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import blake2b, shake_256
from typing import NamedTuple

from driftline.core.errors import InputError


class BufferedFragment(NamedTuple):
    source: str
    line: int
    format: str
    key: str
    payload: bytes
    alias: str


class FragmentGroup(NamedTuple):
    """The `payloads` that share a key. `source` and `line` locate the first one."""

    source: str
    line: int
    format: str
    payloads: list[bytes]


class EncryptedDatabase:
    """A temporary SQLite database, which spills to disk once it exceeds its cache.

    Payloads are not redacted yet, so they are encrypted with a key stream whose key exists only in memory.
    """

    def __init__(self, schema: str) -> None:
        self._key = os.urandom(32)
        self._database = sqlite3.connect("")
        self._database.executescript(f"PRAGMA journal_mode = OFF; {schema}")

    def _apply_key_stream(self, number: int, data: bytes) -> bytes:
        stream = shake_256(self._key + number.to_bytes(8)).digest(len(data))
        return (int.from_bytes(data) ^ int.from_bytes(stream)).to_bytes(len(data))

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise InputError(
                f"Cannot buffer the log's traces: {error}.", "Set TMPDIR to a directory with free space."
            ) from None

    def close(self) -> None:
        self._database.close()


class FragmentStore(EncryptedDatabase):
    """Groups fragments by their format and key."""

    def __init__(self) -> None:
        super().__init__(
            "CREATE TABLE fragment "
            "(number INTEGER PRIMARY KEY, key BLOB, source TEXT, line INT, format TEXT, payload BLOB);"
            "CREATE INDEX by_key ON fragment (key, number);"
            "CREATE TABLE alias (name BLOB PRIMARY KEY, key BLOB) WITHOUT ROWID"
        )
        self._count = 0

    def _hash_key(self, label: str, key: str) -> bytes:
        return blake2b(f"{label}\0{key}".encode(), digest_size=16, key=self._key).digest()

    def add_fragments(self, fragments: list[BufferedFragment]) -> None:
        rows = [
            (
                number,
                self._hash_key(fragment.format, fragment.key),
                fragment.source,
                fragment.line,
                fragment.format,
                self._apply_key_stream(number, fragment.payload),
            )
            for number, fragment in enumerate(fragments, self._count)
        ]
        aliases = [
            (self._hash_key(fragment.format, fragment.alias), row[1])
            for fragment, row in zip(fragments, rows, strict=True)
            if fragment.alias
        ]
        self._count += len(rows)
        with self.translate_errors():
            self._database.executemany("INSERT INTO fragment VALUES (?, ?, ?, ?, ?, ?)", rows)
            self._database.executemany("INSERT OR IGNORE INTO alias VALUES (?, ?)", aliases)

    def iter_groups(self) -> Iterator[FragmentGroup]:
        """Yield one group per key, in order of first appearance."""
        self._database.execute(
            "UPDATE fragment SET key = (SELECT key FROM alias WHERE name = fragment.key) "
            "WHERE key IN (SELECT name FROM alias)"
        )
        keys = self._database.execute("SELECT key FROM fragment GROUP BY key ORDER BY min(number)")
        for (key,) in keys:
            query = "SELECT source, line, format, number, payload FROM fragment WHERE key = ? ORDER BY number"
            rows = self._database.execute(query, (key,)).fetchall()
            payloads = [self._apply_key_stream(number, payload) for *_, number, payload in rows]
            yield FragmentGroup(rows[0][0], rows[0][1], rows[0][2], payloads)
