"""Split a JSONL, JSON, CSV or TSV log into batches of rows. The container is detected from the content."""

import io
import json
import re
import sys
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import IO, NamedTuple

from driftline.core.config.settings import Fields
from driftline.core.execution.parallel import batch_by_weight
from driftline.core.io.files import PathLike
from driftline.core.io.sources import open_log
from driftline.core.text.json_rows import MAX_ROW_BYTES, TOO_DEEP, TOO_LARGE, MalformedRow, RawRow
from driftline.importers.logs.tables import iter_table_rows

BATCH_BYTES = 1 << 20
_ROW_OVERHEAD_BYTES = 200
_SEPARATORS = re.compile(r"(?:[\s,]+|(?://|#|```).*)*")
_COMMENT_PREFIXES = (b"//", b"#", b"```")


class RowBatch(NamedTuple):
    """Complete JSON `lines` starting at `first_line`, which a worker splits, or `rows` that are already split."""

    source: str
    first_line: int = 1
    lines: bytes = b""
    rows: tuple[tuple[int, RawRow], ...] = ()

    def iter_rows(self) -> Iterator[tuple[int, RawRow]]:
        yield from self.rows
        if not self.lines.isspace():
            yield from (
                (number, line) for number, line in enumerate(self.lines.split(b"\n"), self.first_line) if line.strip()
            )


# The batches of each pipe that `peek_batches` has started to read, which cannot be opened again.
_peeked_pipes: dict[object, Iterator[RowBatch]] = {}


def get_source_name(path: PathLike) -> str:
    return "<stdin>" if path == "-" else str(path)


def read_batches(path: PathLike, fields: Fields) -> Iterator[RowBatch]:
    return _peeked_pipes.pop(_get_pipe_key(path), None) or _read_new_batches(path, fields)


def peek_batches(path: PathLike, fields: Fields, max_count: int) -> Iterator[RowBatch]:
    """Return the first `max_count` batches of `path`. A later `read_batches` includes them, even for a pipe."""
    batches = read_batches(path, fields)
    if path != "-" and Path(path).is_file():
        return islice(batches, max_count)
    first_batches = list(islice(batches, max_count))
    _peeked_pipes[_get_pipe_key(path)] = chain(first_batches, batches)
    return iter(first_batches)


def _get_pipe_key(path: PathLike) -> object:
    return sys.stdin if path == "-" else str(path)


def _read_new_batches(path: PathLike, fields: Fields) -> Iterator[RowBatch]:
    source = get_source_name(path)
    with open_log(path) as (head, stream):
        lines = [
            line.rstrip()
            for line in head[: 1 << 18].lstrip().split(b"\n", 40)[:40]
            if line.strip() and not line.startswith(_COMMENT_PREFIXES)
        ] or [b"{}"]
        is_jsonl = any(line[:1] == b"{" and line[-1:] == b"}" for line in lines[:5]) and b"\r{" not in lines[0]
        opens_array = re.match(rb"\[\s*(?:[\[{\]]|$)", lines[0])
        if not opens_array and (is_jsonl or (lines[0][:1] == b"{" == lines[-1][:1] and b"\r{" not in lines[0])):
            yield from _read_jsonl_batches(source, stream)
            return
        text = io.TextIOWrapper(stream, "utf-8", "surrogateescape")
        is_json = opens_array or lines[0][:1] == b"{"
        yield from _batch_rows(
            source, _iter_json_values(text) if is_json else iter_table_rows(source, head, text, fields)
        )


def _read_jsonl_batches(source: str, stream: IO[bytes]) -> Iterator[RowBatch]:
    line = 1
    while block := stream.read(BATCH_BYTES):
        remainder = b"" if block.endswith(b"\n") else stream.readline(MAX_ROW_BYTES)
        if len(remainder) < MAX_ROW_BYTES:
            yield RowBatch(source, line, block + remainder)
            line += block.count(b"\n") + remainder.count(b"\n")
            continue
        yield RowBatch(source, line, block[: block.rfind(b"\n") + 1])
        line += block.count(b"\n")
        yield RowBatch(source, rows=((line, MalformedRow(TOO_LARGE)),))
        while remainder and not remainder.endswith(b"\n"):
            remainder = stream.readline(BATCH_BYTES)
        line += 1


def _batch_rows(source: str, rows: Iterator[tuple[int, RawRow]]) -> Iterator[RowBatch]:
    def estimate_size(numbered_row: tuple[int, RawRow]) -> int:
        row = numbered_row[1]
        return _ROW_OVERHEAD_BYTES + (sum(map(len, filter(None, row.values()))) if isinstance(row, dict) else len(row))

    return (RowBatch(source, rows=tuple(batch)) for batch in batch_by_weight(rows, estimate_size, BATCH_BYTES))


class _TextWindow:
    """A read buffer over a text stream. `offset` indexes `text`, and `line` is the line number at `offset`."""

    def __init__(self, stream: IO[str]) -> None:
        self.text, self.offset, self.line = "", 0, 1
        self._stream = stream

    def read_more(self) -> bool:
        """Double the unread text, so that a large value is parsed only a few times. Return False at end of file."""
        unread = self.text[self.offset :]
        chunk = self._stream.read(max(BATCH_BYTES, len(unread)))
        self.text, self.offset = unread + chunk, 0
        return bool(chunk)

    def advance_to(self, end: int) -> str:
        consumed = self.text[self.offset : end]
        self.line += consumed.count("\n")
        self.offset = end
        return consumed

    def skip_separators(self) -> str | None:
        """Advance past whitespace, commas and comments. Return the next value's indent, or None at end of file."""
        skipped = ""
        while True:
            match = _SEPARATORS.match(self.text, self.offset)
            skipped = skipped[-200:] + self.advance_to(match.end() if match else self.offset)
            if self.offset < len(self.text):
                return skipped[skipped.rfind("\n") + 1 :] if "\n" in skipped else ""
            if not self.read_more():
                return None

    def skip_to_marker(self, marker: str) -> None:
        while (index := self.text.find(marker, self.offset)) < 0:
            self.advance_to(max(self.offset, len(self.text) - len(marker)))
            if not self.read_more():
                index = len(self.text)
                break
        self.advance_to(index)


def _iter_json_values(stream: IO[str]) -> Iterator[tuple[int, RawRow]]:
    """Yield each top-level value, or each element of a top-level array, without loading the whole file."""
    window, is_in_array = _TextWindow(stream), False
    while (indent := window.skip_separators()) is not None:
        if window.text[window.offset] == ("]" if is_in_array else "["):
            is_in_array = not is_in_array
            window.advance_to(window.offset + 1)
            continue
        line, row = window.line, _read_json_value(window)
        yield line, row
        if isinstance(row, MalformedRow):
            # In an indented file, the next row has the same indent as the malformed one.
            window.skip_to_marker(f"\n{indent}{{")
            is_in_array = is_in_array and window.offset < len(window.text)
    if is_in_array:
        yield window.line, MalformedRow("the file is cut off here")


def _read_json_value(window: _TextWindow) -> RawRow:
    while True:
        try:
            _, end = json.JSONDecoder(strict=False).raw_decode(window.text, window.offset)
            return window.advance_to(end).encode(errors="surrogateescape")
        except json.JSONDecodeError as error:
            is_truncated = error.pos >= len(window.text) - 16 or error.msg.startswith("Unterminated")
            if is_truncated and len(window.text) - window.offset >= MAX_ROW_BYTES:
                return MalformedRow(TOO_LARGE)
            if not (is_truncated and window.read_more()):
                return MalformedRow("cut-off JSON" if is_truncated else "not valid JSON")
        except RecursionError, ValueError:
            return MalformedRow(TOO_DEEP)
