"""Scan and redact whole files as streams."""

import csv
import html
import io
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from driftline.core.config.loader import load_config
from driftline.core.config.settings import RedactSettings
from driftline.core.errors import InputError
from driftline.core.io.files import PathLike, open_atomic_output
from driftline.core.io.output_guard import detect_protected_kind, validate_output_paths
from driftline.core.io.sources import open_log
from driftline.core.models.base import Result
from driftline.redaction.detectors.rules import SensitiveKind
from driftline.redaction.json_stream import redact_json_lines
from driftline.redaction.redactor import RedactionScope, Redactor, get_redactor

MAX_LINE_CHARACTERS = 1 << 26
MAX_FINDING_COUNT = 10_000
_BLOCK_LENGTH = 1 << 18
_JSON_START = rb'\s*(?:\{\s*["}]|\[\s*[\[{"\]])'


class SensitiveLocation(Result, frozen=True):
    """The location of a sensitive value. The value itself is never stored."""

    file: str
    line: int
    kind: SensitiveKind


class FileScan(Result, frozen=True):
    """`found` and `kinds` count every value; `findings` lists the first 10,000."""

    file: str
    found: int
    kinds: dict[SensitiveKind, int]
    findings: tuple[SensitiveLocation, ...]


class _RedactedChunk(NamedTuple):
    text: str
    locations: list[tuple[int, SensitiveKind]]


def scan_file(path: PathLike, settings: RedactSettings | None = None) -> FileScan:
    """Return the sensitive values' locations in a JSONL, JSON, CSV or text file. `settings.enabled` is ignored."""
    return _summarize_chunks(path, _redact_chunks(path, settings, unescape_markup=True))


def redact_file(path: PathLike, out: PathLike, settings: RedactSettings | None = None) -> FileScan:
    """Write a redacted copy of `path` to `out` in the same format, and return the locations that were replaced."""
    # The redacted copy of a suite or a YAML file has the kind of its source.
    validate_output_paths({"--out": out}, [path], kind=detect_protected_kind(path))
    with open_atomic_output(out) as file:

        def write_chunks() -> Iterator[_RedactedChunk]:
            for chunk in _redact_chunks(path, settings):
                file.write(chunk.text.encode(errors="surrogateescape"))
                yield chunk

        return _summarize_chunks(path, write_chunks())


def _summarize_chunks(path: PathLike, chunks: Iterator[_RedactedChunk]) -> FileScan:
    kinds: Counter[SensitiveKind] = Counter()
    findings: list[SensitiveLocation] = []
    for chunk in chunks:
        for line_number, kind in chunk.locations:
            kinds[kind] += 1
            if len(findings) < MAX_FINDING_COUNT:
                findings.append(SensitiveLocation(str(path), line_number, kind))
    return FileScan(str(path), kinds.total(), dict(kinds.most_common()), tuple(findings))


def _redact_chunks(
    path: PathLike, settings: RedactSettings | None, *, unescape_markup: bool = False
) -> Iterator[_RedactedChunk]:
    """With `unescape_markup`, HTML and XML entities are decoded first, so the chunks must not be written back."""
    redactor = get_redactor(msgspec.structs.replace(settings or load_config().redact, enabled=True))
    suffix = Path(str(path).lower().removesuffix(".gz")).suffix
    try:
        with open_log(path) as (start, stream):
            head = start[:1024]
            if b"\0" in head:
                raise InputError(
                    f"{path} is not UTF-8 text, so it cannot be scanned.", "Unpack it or save it as UTF-8."
                )
            lines = _read_lines(path, io.TextIOWrapper(stream, "utf-8", "surrogateescape", newline=""))
            if unescape_markup and suffix in (".html", ".htm", ".xml"):
                lines = map(html.unescape, lines)
            if suffix in (".csv", ".tsv"):
                header = head.partition(b"\n")[0].decode(errors="replace")
                yield from _redact_table(lines, max("\t,;" if suffix == ".tsv" else ",;\t", key=header.count), redactor)
            else:
                yield from (_redact_json if re.match(_JSON_START, head) else _redact_plain_text)(lines, redactor)
    except csv.Error as error:
        raise InputError(f"{path} is truncated or malformed: {error}.", "Export or copy it again.") from None


def _read_lines(path: PathLike, stream: io.TextIOBase) -> Iterator[str]:
    for line_number, line in enumerate(iter(lambda: stream.readline(MAX_LINE_CHARACTERS), ""), 1):
        if len(line) == MAX_LINE_CHARACTERS:
            raise InputError(f"{path}:{line_number}: the line exceeds 64 MB.", "Write one row per line.")
        yield line


def _pop_locations(scope: RedactionScope, line_number: int) -> list[tuple[int, SensitiveKind]]:
    return [(line_number, span.kind) for _, span in scope.pop_replacements()]


def _redact_json(lines: Iterator[str], redactor: Redactor) -> Iterator[_RedactedChunk]:
    for line_number, (line, scope) in enumerate(redact_json_lines(lines, redactor), 1):
        yield _RedactedChunk(line, _pop_locations(scope, line_number))


def _redact_table(lines: Iterator[str], delimiter: str, redactor: Redactor) -> Iterator[_RedactedChunk]:
    """Classify each cell under its column's name, as a JSON value is classified under its key."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    reader = csv.reader(lines, delimiter=delimiter)
    header: list[str] = []
    line_number = 1
    for row in reader:
        scope = redactor.create_scope()
        cells = [
            {header[column_index] if column_index < len(header) else "": cell} for column_index, cell in enumerate(row)
        ]
        output = io.StringIO()
        csv.writer(output, delimiter=delimiter).writerow(
            cell for member in scope.redact_value(cells) for cell in member.values()
        )
        yield _RedactedChunk(output.getvalue(), _pop_locations(scope, line_number))
        header = header or scope.redact_value(row)
        line_number = reader.line_num + 1


def _split_blocks(lines: Iterator[str]) -> Iterator[list[str]]:
    """Yield blocks of consecutive lines. A block never ends inside a private key."""
    block: list[str] = []
    size, limit = 0, _BLOCK_LENGTH
    for line in lines:
        block.append(line)
        size += len(line)
        if "BEGIN " in line and "PRIVATE KEY" in line:
            limit = size + _BLOCK_LENGTH
        if size > limit:
            yield block
            block, size, limit = [], 0, _BLOCK_LENGTH
    yield block


def _redact_plain_text(lines: Iterator[str], redactor: Redactor) -> Iterator[_RedactedChunk]:
    scope = redactor.create_scope()
    first_line_number = 1
    for block in _split_blocks(lines):
        redacted = scope.redact_value("".join(block))
        locations: list[tuple[int, SensitiveKind]] = []
        previous_scan, line_number, offset = None, first_line_number, 0
        for scan, span in scope.pop_replacements():
            if scan is not previous_scan:
                previous_scan, line_number, offset = scan, first_line_number, 0
            start = scan.decoded.get_source_offset(span.start)
            line_number, offset = line_number + scan.source.count(b"\n", offset, start), start
            locations.append((line_number, span.kind))
        yield _RedactedChunk(redacted, locations)
        first_line_number += len(block)
