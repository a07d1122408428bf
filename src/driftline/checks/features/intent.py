"""Detect the kind of task that a request asks for."""

from functools import lru_cache
from typing import Literal

from driftline.checks.features.phrases import encode_prefix, join_phrases, load_table
from driftline.core.text.patterns import PatternSet

Intent = Literal["classify", "summarize", "transform", "generate", "answer"]

# An instruction precedes or follows the input data.
_HEAD_LENGTH = 240
_TAIL_LENGTH = 160
_SYSTEM_LENGTH = 1000


_INTENTS = PatternSet[Intent](
    {intent: join_phrases(*phrases) for intent, phrases in load_table("intent")["intents"].items()}
)


def detect_intent(prompt: str, system: str = "") -> Intent:
    """Return the intent of `prompt`, else that of `system`, else `answer`."""
    intents = _INTENTS.find_matching_names(encode_prefix(prompt, _HEAD_LENGTH))
    if not intents and len(prompt) > _HEAD_LENGTH:
        # The underscore keeps the first word of the slice from matching as the start of an imperative.
        intents = _INTENTS.find_matching_names(encode_prefix("_" + prompt[-_TAIL_LENGTH:], _TAIL_LENGTH + 1))
    return intents[0] if intents else _detect_system_intent(system[:_SYSTEM_LENGTH])


@lru_cache(maxsize=64)
def _detect_system_intent(system: str) -> Intent:
    intents = _INTENTS.find_matching_names(encode_prefix(system, _SYSTEM_LENGTH))
    return intents[0] if intents else "answer"
