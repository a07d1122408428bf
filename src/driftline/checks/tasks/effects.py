"""Infer from a tool's annotations, name and description whether it reads or writes."""

import re
from functools import cache, lru_cache
from itertools import pairwise
from typing import Literal

from driftline.checks.features.phrases import read_table
from driftline.core.models.messages import Tool

Effect = Literal["read", "write"]

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_READ_ONLY = re.compile(
    r"(?i)(?:^|\. |\(|\b(?:tool|this|it) is )read[- ]only\b|"
    r"\bread[- ]only (?:sql|quer|tool|operation)|\bno side[- ]effects\b"
)
_DESCRIPTION_PREAMBLE = re.compile(r"(?i)\W*(?:(?:use|call) (?:this|it)(?: \w+)? to|(?:this|a) \w+(?: to| that)?) ")


@cache
def _get_words(list_name: str) -> frozenset[str]:
    return frozenset(read_table("tool_effects")[list_name].split())


@lru_cache(maxsize=4096)
def _split_name(name: str) -> tuple[str, ...]:
    """Return the words of `name` in lower case, without an MCP server prefix such as `mcp__mail__`."""
    return tuple(word.lower() for word in _WORD.findall(name.rpartition("__")[2] or name))


def _get_verb_effect(word: str) -> Effect | None:
    return "write" if word in _get_words("write_verbs") else "read" if word in _get_words("read_verbs") else None


def _infer_from_verbs(words: tuple[str, ...]) -> Effect | None:
    """The first verb decides, unless a particle or a conjunction follows it."""
    effect = next(filter(None, map(_get_verb_effect, words)), None)
    has_second_action = any(
        (first in _get_words("conjunctions") and _get_verb_effect(second) == "write")
        or (first == "check" and second in _get_words("particles") and words[0] == first)
        for first, second in pairwise(words)
    )
    return "write" if has_second_action else effect


def _stem_verb(word: str) -> str:
    stems = (word, word.removesuffix("s"), word.removesuffix("es"), word.removesuffix("ies") + "y")
    return next(filter(_get_verb_effect, stems), word)


def _infer_from_description(description: str) -> Effect | None:
    preamble = _DESCRIPTION_PREAMBLE.match(description)
    sentence = description[preamble.end() if preamble else 0 :][:200].partition(". ")[0]
    words = tuple(_stem_verb(word.lower()) for word in _WORD.findall(sentence))
    return _infer_from_verbs(words) if words and _get_verb_effect(words[0]) else None


def infer_effect(tool: Tool) -> Effect:
    """Return the effect that `tool.annotations`, `tool.name` or `tool.description` shows. Unknown is `write`."""
    if isinstance(is_read_only := tool.annotations.get("readOnlyHint"), bool):
        return "read" if is_read_only else "write"
    if tool.annotations.get("destructiveHint") is True:
        return "write"
    words = _split_name(tool.name)
    named_effect, described_effect = _infer_from_verbs(words), _infer_from_description(tool.description)
    if _READ_ONLY.search(tool.description):
        return "read"
    if described_effect == "write":
        return "write"
    if words and _get_verb_effect(words[0]):
        return named_effect or "write"
    # A later verb may be a noun, as in `refund_status` or `order_lookup`.
    is_query = bool(words) and (words[-1] in _get_words("read_nouns") and named_effect is None)
    return described_effect or ("read" if is_query else named_effect or "write")


@lru_cache(maxsize=4096)
def is_handover(name: str) -> bool:
    """Return whether the tool `name` passes the task to a person or to another agent."""
    words = set(_split_name(name))
    return bool(words & _get_words("handover_words")) or bool(
        words & _get_words("handover_verbs") and words & _get_words("handover_recipients")
    )


def is_precondition(name: str) -> bool:
    """Return whether the tool `name` confirms, verifies or authorizes."""
    return any(word.startswith(tuple(_get_words("precondition_stems"))) for word in _split_name(name))
