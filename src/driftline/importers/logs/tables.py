"""Read CSV and TSV with any common delimiter, title rows above the header, and empty rows."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import IO

from driftline.core.config.settings import Fields
from driftline.core.errors import InputError
from driftline.core.models.messages import Observation
from driftline.core.text.field_paths import normalize_column_name
from driftline.core.text.json_rows import MAX_ROW_BYTES, NOT_UTF8, MalformedRow, RawRow
from driftline.importers.logs.plain import PLAIN_COLUMNS

_DELIMITERS = ",\t;|"
_MAX_HEADER_ROW_COUNT = 30
# How databases and data frames write a missing value.
_NULLS = ("NULL", "null", "\\N")
_EXPORT_COLUMNS = {"id", "name", "type", "model", "instruction", "conversations", "request_body", "span_kind"}
# A spreadsheet's aggregate label, optionally with a count: "Total", "Grand total:", "Total (12 rows)".
_SUMMARY_LABEL = re.compile(
    r"(?i)\W*(?:(?:grand |sub-?)?total(?:s|e|es)?|sum(?:me)?|gesamt(?:ergebnis)?|average|mean|count|合計|合计)"
    r"(?: (?:rows|records|count|général|general))?[\W\d]*(?:(?:rows|records)\W*)?"
)
_SUMMARY_VALUE = re.compile(r"(?i)[\W\d]*(?:\d ?(?:rows|records|tokens|ms|s|usd|eur))?|=\w+\(.*\)")


def _get_named_columns(fields: Fields) -> set[str]:
    paths = (fields.prompt, fields.response, fields.system)
    return {normalize_column_name(name) for path in paths for name in (path, re.split(r"[.\[]", path)[0]) if name}


def _is_summary_row(cells: list[str]) -> bool:
    """Return whether the first non-empty cell is an aggregate label and the others are numbers or formulas."""
    label, *values = filter(str.strip, cells)
    is_label = len(label) < 80 and _SUMMARY_LABEL.fullmatch(label) is not None
    return is_label and all(len(value) < 80 and _SUMMARY_VALUE.fullmatch(value) for value in values)


def _deduplicate_header(header: list[str], fields: Fields, location: str) -> list[str]:
    """Suffix a repeated metadata column with its number. Raise `InputError` for a repeated column that is parsed."""
    parsed_names = {*PLAIN_COLUMNS, *_EXPORT_COLUMNS, *Observation.__struct_fields__, "timestamp"} - {"id", "name"}
    parsed_names |= _get_named_columns(fields)
    first_numbers: dict[str, int] = {}
    unique_names = []
    for number, name in enumerate(header, 1):
        first_number = first_numbers.setdefault(normalize_column_name(name), number)
        is_duplicate = bool(name) and first_number != number
        if is_duplicate and normalize_column_name(name) in parsed_names:
            raise InputError(
                f"{location}: duplicate column {name!r} (columns {first_number} and {number}).",
                "Rename or delete one of them.",
            )
        unique_names.append(f"{name} (column {number})" if is_duplicate else name)
    return unique_names


def _find_header(head: str, fields: Fields) -> tuple[str, int]:
    """Return the delimiter and row index that yield the most known column names, or else at least two cells."""
    known_columns = PLAIN_COLUMNS | _EXPORT_COLUMNS | _get_named_columns(fields)
    scores = [((0, 0, 0), ",", 0)]
    for delimiter in _DELIMITERS:
        rows = csv.reader(io.StringIO(head, newline=None), delimiter=delimiter, skipinitialspace=True)
        for number, cells in enumerate(islice(rows, _MAX_HEADER_ROW_COUNT)):
            names = {normalize_column_name(cell) for cell in cells if 0 < len(cell.strip()) < 80}
            known_count = len(names & known_columns) if len(names) > 1 else 0
            scores.append(((known_count, 0 if known_count else min(2, len(names)), -number), delimiter, number))
    return max(scores, key=lambda score: score[0])[1:]


def iter_table_rows(source: str, head: bytes, text: IO[str], fields: Fields) -> Iterator[tuple[int, RawRow]]:
    csv.field_size_limit(MAX_ROW_BYTES)
    delimiter, header_index = _find_header(head[: 1 << 16].decode(errors="replace"), fields)
    lines = iter(lambda: text.readline(MAX_ROW_BYTES), "")
    header_reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    header = [cell.strip() for cell in next(islice(header_reader, header_index, None), [])]
    names = _deduplicate_header(header, fields, f"{source}:{header_reader.line_num}")
    width = max((number for number, name in enumerate(header, 1) if name), default=0)
    is_header_utf8 = all(map(_is_utf8, header))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        line = header_reader.line_num + reader.line_num + 1
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error:
            yield line, MalformedRow("a quotation mark is out of place, or never closed")
            consumed_lines = range(line + 1, header_reader.line_num + reader.line_num + 1)
            yield from ((number, MalformedRow("within an earlier row's open quotation")) for number in consumed_lines)
            continue
        if not "".join(cells).strip("-=_ \t") or [cell.strip() for cell in cells] == header:
            continue
        if _is_summary_row(cells):
            yield line, MalformedRow("a summary row, such as Total")
        elif len(cells) < width or any(cells[len(header) :]):
            yield line, MalformedRow("another number of cells than the header has")
        elif not (is_header_utf8 and all(map(_is_utf8, cells))):
            yield line, MalformedRow(NOT_UTF8)
        else:
            yield (
                line,
                {name: None if cell in _NULLS else cell for name, cell in zip(names, cells, strict=False) if name},
            )


def _is_utf8(cell: str) -> bool:
    return cell.isascii() or cell.encode(errors="replace").decode() == cell
