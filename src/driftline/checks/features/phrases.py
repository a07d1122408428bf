"""Load the phrase and word tables in `data/`, and build patterns from them."""

import re
import tomllib
from functools import cache
from pathlib import Path
from typing import Any

_APOSTROPHE = "(?:'|’|‘|ʼ)"
_FRAGMENT_OR_LINE_BREAK = re.compile(r"\{([a-z_]+)\}|\n *")


@cache
def read_table(name: str) -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("data").joinpath(f"{name}.toml").read_text(encoding="utf-8"))


def get_words(list_name: str) -> tuple[str, ...]:
    return tuple(read_table("words")[list_name].split())


def load_table(name: str) -> dict[str, Any]:
    """Return the patterns in `data/NAME.toml`, with each `{fragment}` expanded and continuation lines joined."""
    table = read_table(name)

    def expand_value(value: Any) -> Any:
        if isinstance(value, str):
            return _FRAGMENT_OR_LINE_BREAK.sub(
                lambda match: expand_value(table["fragments"][match[1]]) if match[1] else "", value
            )
        if isinstance(value, list):
            return list(map(expand_value, value))
        return {key: expand_value(item) for key, item in value.items()}

    return {section: expand_value(patterns) for section, patterns in table.items()}


def join_phrases(*phrases: str) -> str:
    """Return a case-insensitive RE2 alternation of `phrases`.

    An apostrophe also matches its typographic forms, so it must not be written inside a character class.
    """
    return "(?i:" + "|".join(phrases).replace("'", _APOSTROPHE) + ")"


def encode_prefix(text: str, length: int) -> bytes:
    """Return the first `length` characters of `text` as UTF-8, for an RE2 pattern."""
    return text[:length].encode(errors="replace")


def keep_ends(text: str, length: int, separator: str = "\n…") -> str:
    """Return `text`, or its first and last `length` characters joined by `separator` if it is longer than both."""
    return text if len(text) <= 2 * length else text[:length] + separator + text[-length:]
