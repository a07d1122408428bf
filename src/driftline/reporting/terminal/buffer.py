"""Lay out text for a terminal. Control characters in the text are escaped, so the terminal never interprets them."""

import os
import re
import shutil
import textwrap
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import Literal

import click
lazy import wcwidth

type Style = Literal["plain", "bold", "dim", "bad", "warn", "good", "accent"]
type StyledText = tuple[str, Style]
type Span = str | StyledText

_COLORS = frozendict(bad="red", warn="yellow", good="green", accent="cyan")
_CONTROL_CHARACTERS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_CI_COMMAND = re.compile(r"(?m)^[^\S\n]*(?:\x1b\[[\d;]*m)*:(?=:)|#(?=#\[)")
# Text in which each character is one cell wide. Most output matches, which avoids the 10 ms import of wcwidth.
_SINGLE_WIDTH_TEXT = re.compile("[\x00-\u02ff…→←]*")
_NUMERIC = re.compile(r"[-+<>≤~$]?[\d,.]+%?|-")
_COLUMN_GAP = "  "
_MIN_COLUMN_WIDTH = 16
_MAX_WORD_WIDTH = 32


def escape_control_characters(text: str) -> str:
    return _CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], text)


def sanitize_xml_text(text: str) -> str:
    """Escape or replace each character of `text` that XML forbids."""
    return escape_control_characters(text).replace("\ufffe", "\ufffd").replace("\uffff", "\ufffd")


def escape_ci_commands(output: str) -> str:
    """In GitHub Actions, insert a zero-width space into each workflow command, such as `::error` or `##[group]`."""
    return _CI_COMMAND.sub("\\g<0>\u200b", output) if "GITHUB_ACTIONS" in os.environ else output


def _measure_width(text: str) -> int:
    """Return the number of terminal cells that `text` occupies."""
    return len(text) if _SINGLE_WIDTH_TEXT.fullmatch(text) else wcwidth.width(text)


def _clip_text(text: str, width: int) -> str:
    """Shorten `text` to `width` cells. Unlike `truncate_text`, this keeps whitespace, which aligns the output."""
    if _measure_width(text) <= width:
        return text
    is_single_width = _SINGLE_WIDTH_TEXT.fullmatch(text)
    return (text[: width - 1] if is_single_width else wcwidth.clip(text, 0, width - 1, fillchar="")) + "…"


def _wrap_text(text: str, width: int) -> list[str]:
    wrap = textwrap.wrap if _measure_width(text) == len(text) else wcwidth.wrap
    return wrap(text, width, break_on_hyphens=False)


def _normalize_span(span: Span) -> StyledText:
    if isinstance(span, str):
        return _normalize_span((span, "plain"))
    text, style = span
    return escape_control_characters(text).replace("\n", " ").replace("\t", " "), style


def _apply_style(text: str, style: Style) -> str:
    if style == "plain":
        return text
    is_bold = style in ("bold", "bad", "good")
    return click.style(text, fg=_COLORS.get(style), bold=is_bold or None, dim=style == "dim" or None)


class _TableColumn:
    """A key column identifies the rows, so it is never narrower than its widest cell."""

    def __init__(self, title: str, cells: list[StyledText], *, is_key: bool) -> None:
        self.title, self.cells, self.is_key = title, cells, is_key
        self.is_numeric = all(_NUMERIC.fullmatch(text) for text, _ in cells)
        content_width = max(_measure_width(text) for text, _ in cells)
        self.max_width = max(content_width, _measure_width(title))
        self.min_width = content_width if is_key else min(content_width, _MIN_COLUMN_WIDTH)
        for word in " ".join((title, *(text for text, _ in cells))).split():
            self.min_width = max(self.min_width, min(_measure_width(word), _MAX_WORD_WIDTH))


def _sum_widths(widths: list[int]) -> int:
    return sum(widths) + len(_COLUMN_GAP) * (len(widths) - 1)


def _fit_widths(columns: list[_TableColumn], available_width: int, min_widths: list[int]) -> list[int]:
    """Shrink the widest of `columns` until all fit `available_width` or have reached `min_widths`."""
    widths = [min(column.max_width, available_width) for column in columns]
    while _sum_widths(widths) > available_width and (
        shrinkable := [index for index, width in enumerate(widths) if width > min_widths[index]]
    ):
        widths[max(shrinkable, key=widths.__getitem__)] -= 1
    return widths


def _split_columns(columns: list[_TableColumn], available_width: int) -> list[list[_TableColumn]]:
    """Bisect `columns` into tables that fit `available_width`. Each table repeats the key columns."""
    keys = [column for column in columns if column.is_key]
    values = columns[len(keys) :]
    if len(values) < 2 or _sum_widths([column.min_width for column in columns]) <= available_width:
        return [columns]
    middle = len(values) // 2
    return [*_split_columns(keys + half, available_width) for half in (values[:middle], values[middle:])]


class TerminalBuffer:
    """Styled lines that fit the terminal's width. `str()` returns the output."""

    def __init__(self) -> None:
        self.width = max(60, min(shutil.get_terminal_size((110, 24)).columns, 120))
        self._lines: list[str] = []

    def __str__(self) -> str:
        return "\n".join(self._lines).rstrip()

    def add_blank_line(self) -> None:
        if self._lines and self._lines[-1]:
            self._lines.append("")

    def add_heading(self, title: str, note: str = "") -> None:
        self.add_blank_line()
        if note and _measure_width(title) + 2 + _measure_width(note) <= self.width:
            self.add_line((title, "bold"), (f"  {note}", "dim"))
            return
        self.add_paragraph(title, "bold")
        if note:
            self.add_paragraph(note, "dim", 3)

    def add_line(self, *spans: Span, indent: int = 0) -> None:
        """Add `spans` as one line, clipped to the terminal's width."""
        available_width, parts = self.width - indent, []
        for text, style in map(_normalize_span, spans):
            if available_width > 1 and text:
                parts.append(_apply_style(_clip_text(text, available_width), style))
                available_width -= _measure_width(text)
        self._lines.append(" " * indent + "".join(parts))

    def add_paragraph(self, text: str, style: Style = "plain", indent: int = 0, label: Span | list[Span] = "") -> None:
        """Add `text`, wrapped, with a hanging indent as wide as `label`."""
        label_spans = [_normalize_span(span) for span in (label if isinstance(label, list) else [label])]
        label_width = sum(_measure_width(label_text) for label_text, _ in label_spans)
        width = max(20, self.width - indent - label_width)
        for index, line in enumerate(_wrap_text(escape_control_characters(text), width) or [""]):
            prefix = " " * label_width if index else "".join(_apply_style(*span) for span in label_spans)
            self._lines.append(" " * indent + prefix + _apply_style(line, style))

    def add_paragraphs(self, texts: Iterable[str], style: Style = "plain", indent: int = 0, label: Span = "") -> None:
        """Add each non-empty string in `texts` as a paragraph."""
        for text in filter(None, texts):
            self.add_paragraph(text, style, indent, label)

    def add_notes(self, notes: Iterable[object], indent: int = 0) -> None:
        self.add_paragraphs(map(str, notes), indent=indent, label=("Note: ", "warn"))

    def add_block(self, text: str, indent: int = 4) -> None:
        """Add `text` with its own line breaks and no wrapping."""
        escaped = escape_control_characters(text.replace("\r\n", "\n"))
        self._lines += [" " * indent + line for line in escaped.split("\n")]

    def add_command(self, command: str, indent: int = 4) -> None:
        """Add `command` without wrapping or clipping, so that it can be copied."""
        self._lines.append(" " * indent + _apply_style(escape_control_characters(command), "accent"))

    def add_table(
        self, header: Sequence[str], rows: Sequence[Sequence[Span]], indent: int = 2, key_column_count: int = 0
    ) -> None:
        """Add a table with right-aligned numbers. If it is too wide, the widest columns are clipped.

        With a `key_column_count`, nothing is clipped: the other cells wrap, and a table that is still too wide is
        split into several, each of which repeats the key columns.
        """
        if not rows:
            return
        columns = [
            _TableColumn(
                header[index] if header else "", [*map(_normalize_span, cells)], is_key=index < key_column_count
            )
            for index, cells in enumerate(zip(*rows, strict=True))
        ]
        columns = [column for column in columns if any(text for text, _ in column.cells)]
        available_width, should_wrap = self.width - indent, key_column_count > 0
        for index, table in enumerate(_split_columns(columns, available_width) if should_wrap else [columns]):
            if index:
                self.add_blank_line()
            min_widths = [column.min_width if should_wrap else _MIN_COLUMN_WIDTH for column in table]
            widths = _fit_widths(table, available_width, min_widths)
            titles: list[list[StyledText]] = [[(column.title, "dim") for column in table]] if header else []
            for row in (*titles, *zip(*(column.cells for column in table), strict=True)):
                self._add_row(row, table, widths, indent, should_wrap=should_wrap)

    def _add_row(
        self,
        row: Sequence[StyledText],
        columns: list[_TableColumn],
        widths: list[int],
        indent: int,
        *,
        should_wrap: bool,
    ) -> None:
        cell_lines = [
            _wrap_text(text, width) if should_wrap and _measure_width(text) > width else [_clip_text(text, width)]
            for (text, _), width in zip(row, widths, strict=True)
        ]
        for line in zip_longest(*cell_lines, fillvalue=""):
            padded_cells = []
            for text, (_, style), column, width in zip(line, row, columns, widths, strict=True):
                styled, padding = text and _apply_style(text, style), " " * (width - _measure_width(text))
                padded_cells.append(padding + styled if column.is_numeric else styled + padding)
            self._lines.append((" " * indent + _COLUMN_GAP.join(padded_cells)).rstrip())
