"""Format numbers and text for display."""

from collections import Counter
from collections.abc import Iterable, Iterator


def format_percent(rate: float) -> str:
    """Format `rate` as a percentage. Only exactly 0 and 1 give "0%" and "100%"."""
    if 0 < rate < 0.001:
        return "<0.1%"
    if 0.999 < rate < 1:
        return ">99.9%"
    return f"{rate:.1%}".replace(".0%", "%") if rate < 0.1 or rate > 0.99 else f"{rate:.0%}"


def format_count(count: int, noun: str, plural_noun: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural_noun or noun + 's'}"


def disambiguate_names(names: Iterable[str]) -> Iterator[str]:
    """Yield `names`, with " (2)", " (3)" and so on after each repetition."""
    counts: Counter[str] = Counter()
    for name in names:
        counts[name] += 1
        yield name if counts[name] == 1 else f"{name} ({counts[name]})"


def truncate_text(text: str, max_length: int = 80) -> str:
    """Return `text` on one line, truncated with an ellipsis to at most `max_length` characters."""
    line = " ".join(text[: max_length * 4].split())
    return line if len(line) <= max_length and len(text) <= max_length * 4 else line[: max_length - 1].rstrip() + "…"
