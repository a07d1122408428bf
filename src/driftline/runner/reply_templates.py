"""Compare replies while ignoring the values that change on every call."""

import re
from collections.abc import Iterable

lazy from rapidfuzz.distance import Levenshtein

from driftline.core.models.messages import Reply
from driftline.core.text.similarity import fold_text, split_words

type ReplyTemplate = tuple[str, ...]

_TOKEN = re.compile(r"[a-z0-9_+/=-]+")
_DIGIT = re.compile(r"\d")
_MAX_CHARACTERS = 4000
# Fewer changed words than this can be an identifier or a weekday with no digit in it.
_MIN_CHANGED_WORDS = 3
_MIN_ECHO_WORDS = 3


def extract_template(reply: Reply, prompt: str) -> ReplyTemplate:
    """Return the words of `reply`, without tokens that contain a digit and without any echo of `prompt`."""
    text = "\n".join([*(call.name for call in reply.tool_calls), reply.text[:_MAX_CHARACTERS]])
    words, prompt_words = _extract_stable_words(text), _extract_stable_words(prompt[:_MAX_CHARACTERS])
    size = min(_MIN_ECHO_WORDS, len(prompt_words))
    prompt_ngrams = {prompt_words[start : start + size] for start in range(len(prompt_words) - size + 1)}
    echoed_indexes = {
        start + offset
        for start in range(len(words))
        if words[start : start + size] in prompt_ngrams
        for offset in range(size)
    }
    return tuple(word for index, word in enumerate(words) if index not in echoed_indexes)


def _extract_stable_words(text: str) -> tuple[str, ...]:
    masked = _TOKEN.sub(lambda token: " " if _DIGIT.search(token[0]) else token[0], fold_text(text))
    return tuple(split_words(masked))


def is_same_template(first: ReplyTemplate, second: ReplyTemplate) -> bool:
    """Return whether fewer than `_MIN_CHANGED_WORDS` words differ, and at most half of the longer template."""
    limit = min(_MIN_CHANGED_WORDS - 1, max(len(first), len(second)) // 2)
    return Levenshtein.distance(first, second, score_cutoff=limit) <= limit


def count_distinct_templates(templates: Iterable[ReplyTemplate]) -> int:
    distinct: list[ReplyTemplate] = []
    for template in templates:
        if not any(is_same_template(template, other) for other in distinct):
            distinct.append(template)
    return len(distinct)
