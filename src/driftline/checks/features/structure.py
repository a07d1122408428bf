"""Detect the Markdown structure of a reply, and whether it is cut off."""

import re
from typing import NamedTuple

import pyromark

from driftline.core.text.patterns import PatternSet

_MARKDOWN = pyromark.Markdown(options=pyromark.Options.ENABLE_TABLES)
_HINTS = PatternSet(
    {
        "bullets": r"(?m)^[ \t]*(?:[•・●▪◦–—✅✓→]|[-*+] ).*\n(?:.*\n){0,3}[ \t]*(?:[•・●▪◦–—✅✓→]|[-*+] )",
        "numbers": r"(?m)^[ \t#*]*(?:(?i:step) )?\(?[1１①][.):、．）]"
        r"(?s:.*)^[ \t#*]*(?:(?i:step) )?\(?[2２②][.):、．）]",
        "pipes": r"(?m)^[ \t]*\|.*\|.*\|[ \t\r]*\n[ \t]*\|.*\|",
        "rule": r"\|[ \t]*:?-{2,}|-{2,}:?[ \t]*\|",
        "fence": r"```|~~~",
    }
)
_LIST_ITEM = re.compile(r"\s*(?:[-*+•・#>|]|\d+[.)])")
_POWER = re.compile(r"[\w)]\*\*\w|[(,] ?\*\*\w")
_DANGLING_END = re.compile(
    r"(?:[,(\[、，:]|\b(?:the|an?|and|or|but|of|to|with|for|that|which|your|their|its|by|from|as|because))$"
)


class MarkdownStructure(NamedTuple):
    table: bool = False
    broken_table: bool = False
    code_block: bool = False
    bullet_list: bool = False
    numbered_list: bool = False

    @property
    def has_list(self) -> bool:
        return self.bullet_list or self.numbered_list


_PLAIN = MarkdownStructure()


def parse_structure(text: str, data: bytes) -> MarkdownStructure:
    """Return the structure of `text`, whose UTF-8 is `data`. Informal lists that Markdown rejects also count."""
    hints = _HINTS.find_matching_names(data) if "\n" in text or "```" in text else []
    if not hints:
        return _PLAIN
    if "fence" not in hints and "pipes" not in hints and "rule" not in hints:
        return MarkdownStructure(bullet_list="bullets" in hints, numbered_list="numbers" in hints)
    html = _MARKDOWN.html(text)
    prose = "".join(text.split("```")[::2]).encode()
    outside = _HINTS.find_matching_names(prose) if "fence" in hints else hints
    # A table in a fence is still the table that was asked for.
    table = "<table>" in html or ("pipes" in hints and "rule" in hints and "pipes" not in outside)
    return MarkdownStructure(
        table=table,
        broken_table="pipes" in outside and not table,
        code_block="fence" in hints and "<code" in html,
        bullet_list="bullets" in outside,
        numbered_list="numbers" in outside,
    )


def _has_open_fence(text: str) -> bool:
    return text.count("```") % 2 == 1 and not text.endswith("```")


def has_closed_ending(text: str) -> bool:
    """Return whether the stripped `text` ends with punctuation or a symbol, outside any code fence."""
    return not (text[-1:].isalnum() or text[-1:] in ",、，([:") and not _has_open_fence(text)


def has_unpunctuated_ending(text: str) -> bool:
    """Return whether the last line of `text` is prose without final punctuation."""
    last_words = text[text.rfind("\n") + 1 :][-200:].split()
    return len(last_words) >= 6 and last_words[-1].isalpha()


def ends_mid_sentence(text: str) -> bool:
    """Return whether the stripped `text` ends in a code fence, on a linking word, or within a sentence."""
    if has_closed_ending(text):
        return False
    if _has_open_fence(text) or _DANGLING_END.search(text[-20:]):
        return True
    line = text[text.rfind("\n") + 1 :]
    if line.count("**") % 2 and "**" in line[-80:] and " ** " not in line and not _POWER.search(line):
        return True
    last_word = line[line.rfind(" ") + 1 :]
    if _LIST_ITEM.match(line) or "/" in last_word or last_word[:1] in "#@" or last_word[-1:].isdigit():
        return False
    return len(line) > 60 and any(stop in text for stop in (". ", ".\n", "。"))
