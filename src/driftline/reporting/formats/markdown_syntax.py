"""Build Markdown in which untrusted text cannot produce markup, a link, an image or a mention."""

import re
from collections.abc import Iterable, Sequence

from driftline.core.text.formatting import truncate_text
from driftline.reporting.terminal.buffer import escape_control_characters

_MARKUP = re.compile(r"[\\`*_\[\]<>|~&$]|^[-+=#]")
# GitHub links these even when they are escaped, so a zero-width space is inserted after each.
_AUTOLINK = re.compile(r"(?i)@(?=\w)|#(?=\d)|:(?=//)|\bwww(?=\.)")
_BACKTICK_RUN = re.compile("`+")


def escape_text(text: str, max_length: int = 600) -> str:
    escaped = _MARKUP.sub(r"\\\g<0>", escape_control_characters(truncate_text(text, max_length)))
    return _AUTOLINK.sub("\\g<0>\u200b", escaped)


def format_code_block(text: str, language: str = "text") -> str:
    fence = "`" * max([3, *(len(backticks) + 1 for backticks in _BACKTICK_RUN.findall(text))])
    return f"{fence}{language}\n{escape_control_characters(text)}\n{fence}"


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]], max_row_count: int = 60) -> str:
    """Return a table, or "" if `rows` is empty. The cells of `rows` are escaped; `header` is not."""
    body = ["| " + " | ".join(escape_text(str(cell), 300) for cell in row) + " |" for row in rows]
    table = "\n".join(["| " + " | ".join(header) + " |", "|---" * len(header) + "|", *body[:max_row_count]])
    if len(body) > max_row_count:
        return f"{table}\n\nand {len(body) - max_row_count:,} more"
    return table if body else ""


def format_details(title: str, *blocks: str) -> str:
    """Return a collapsed section. `title` is not escaped."""
    return "\n\n".join([f"<details><summary>{title}</summary>", *filter(None, blocks), "</details>"])
