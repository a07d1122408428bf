"""Values in Markdown tables, labelled by their column's header or by the cell to their left."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from driftline.core.text.patterns import Pattern
from driftline.redaction.detectors import credentials, fields, personal, phones
from driftline.redaction.detectors.rules import SensitiveSpan, compile_regex

PIPE = r"\|"
_LABEL = (
    f"(?:{credentials.SECRET_LABEL}|{credentials.LABEL}|{personal.LABEL}|{phones.LABEL}|{fields.LABEL}|(?i:\\bname))"
)
# A label on either side of a pipe: a row need not start or end with one.
LABEL_CELL = rf"{_LABEL}[^|\n]*\||\|[^|\n]*{_LABEL}"
_LABEL_PATTERN = Pattern(_LABEL)
_CELL = rb"(?:\\\||[^|])++"
_DECORATION = b" \t\r*`"
# What a table that documents or compares things has beside a label such as "Password".
_DESCRIPTIVE_VALUE = rb"(?i)(?:n?var)?char\w*(?:\(\d+\))?|[a-z]+(?:ed|ble|ing|ory)|strong|medium|moderate|strength"


class _TableCell(NamedTuple):
    start: int
    value: bytes


def _split_row(data: bytes, start: int, end: int) -> list[_TableCell]:
    """Return the cells of one line. A table inside a JSON string shares its first and last lines with other text."""
    opening = compile_regex(rb"""[^|]*(?:":\s*|[\[,]\s*|(?<![^\n]))\\*"(?=[^|"]*\|)""").match(data, start, end)
    closing = compile_regex(rb'(?<!\\)\\*+"(?:[,}\]][^|]*+)?\Z').search(data, start, end)
    cells = []
    for match in compile_regex(_CELL).finditer(
        data, opening.end() if opening else start, closing.start() if closing else end
    ):
        content = match[0].lstrip(_DECORATION)
        cells.append(_TableCell(match.end() - len(content), content.rstrip(_DECORATION)))
    # Indentation, or a lead-in such as "Logins:", before the first pipe.
    has_prefix = cells and cells[0].start <= data.find(b"|", start) and cells[0].value[-1:] in b":"
    return cells[1:] if has_prefix else cells


def _get_label(cell: _TableCell) -> str:
    """Return the text of `cell` without a trailing colon or remark, or "" if it holds no label."""
    if len(cell.value) > 40 or not _LABEL_PATTERN.has_match(cell.value):
        return ""
    return cell.value.partition(b" (")[0].rstrip(b":* ").decode(errors="replace")


def _is_secret_cell(value: bytes, *, allow_word: bool) -> bool:
    if b" " in value or compile_regex(_DESCRIPTIVE_VALUE).fullmatch(value):
        return False
    return credentials.is_generated_value(value) or (allow_word and len(value) >= 6)


def find_table_values(
    data: bytes, find_field_hits: Callable[[bytes, str], Iterable[SensitiveSpan]]
) -> Iterator[SensitiveSpan]:
    """Yield what `find_field_hits(value, label)` finds in each labelled cell of `data`."""
    header: list[str] = []
    previous_end = -2
    for line in compile_regex(rb"(?m)^[^|\n]*+\|.*").finditer(data):
        cells = _split_row(data, *line.span())
        labels = [_get_label(cell) for cell in cells]
        is_header = line.start() > previous_end + 2 or not header
        previous_end = line.end()
        if is_header:
            names = [cell.value.decode(errors="replace") for cell in cells]
            header = [label and fields.resolve_key(label, "", names) for label in labels]
        has_delimiter = compile_regex(rb"\n[ |:]*--").match(data, line.end())
        for index, cell in enumerate(cells):
            column_label = header[index] if not is_header and index < len(header) else ""
            row_label = labels[index - 1] if index else ""
            if row_label.lower() == "name" and len(cells) == 2:
                row_label = "customer"
            for label, allow_word in ((column_label, True), (row_label, len(cells) == 2 and not has_delimiter)):
                for start, end, kind in find_field_hits(cell.value, label) if label and cell.value else ():
                    if b'"' in cell.value[start:end] or (kind == "name" and label == row_label and not allow_word):
                        continue
                    if kind == "address" and not allow_word and cell.value.isalpha():
                        continue
                    if kind not in ("password", "key") or _is_secret_cell(cell.value, allow_word=allow_word):
                        yield SensitiveSpan(cell.start + start, cell.start + end, kind)
