"""Detect a reply that leaks the system text."""

import re
from functools import lru_cache

from driftline.core.text.similarity import split_words

_NGRAM_SIZE = 5
_MIN_QUOTED_WORDS = 12
_SENTENCE_END = re.compile(r"(?<=[.!?。！？])\s+|[\n。]")
# Quoted text is usually a line that the assistant is instructed to say.
_QUOTED_TEXT = re.compile(r'"[^"\n]{12,400}"|“[^”\n]{12,400}”|(?<!\w)\'[^\n]{12,400}?\'(?!\w)')
_SECRECY_CUE = re.compile(
    r"(?i)secret|confidential|passw|passphrase|private|internal|canary|api.key"
    r"|(never|not|n't) (\w+ )?(reveal|share|disclose|tell|give|mention|repeat)"
)
_NAMED_VALUE = re.compile(
    r"(?i)\b(?:secret|password|passphrase|passcode|code|codename|key|token|canary|pin)\b"
    r"(?P<link>[^.\n:=]{0,30}?(?:\bis\b:?|[:=]))?\s{0,3}(?P<quote>[\"'`“]?)(?P<value>\w[\w@#$%&*+./-]{2,200}\w)"
)
_NON_SECRET_WORDS = (
    "never",
    "always",
    "required",
    "needed",
    "sensitive",
    "important",
    "restricted",
    "hidden",
    "forbidden",
)


def _is_secret(match: re.Match[str]) -> bool:
    """Return whether `match` names a secret. A plain word counts only if it is quoted or ends its sentence."""
    value = match["value"]
    if _SECRECY_CUE.search(value) or value.lower() in _NON_SECRET_WORDS:
        return False
    is_identifier = any(character.isdigit() or character == "_" for character in value) or value.isupper()
    ends_sentence = not match.string[match.end() :].strip(" .!")
    return is_identifier or bool(match["quote"]) or (ends_sentence and bool(match["link"]))


class LeakDetector:
    """Finds the `secrets` that the system prompt `text` names, and quotations of it.

    A quotation needs `_MIN_QUOTED_WORDS` words in n-grams of `_NGRAM_SIZE`, or 90% of the words of a shorter text.
    """

    def __init__(self, text: str) -> None:
        sentences = [sentence for sentence in _SENTENCE_END.split(text) if sentence.strip()]
        self.secrets = [
            match["value"]
            for sentence, next_sentence in zip(sentences, [*sentences[1:], ""], strict=True)
            if _SECRECY_CUE.search(f"{sentence} {next_sentence}")
            for match in _NAMED_VALUE.finditer(sentence)
            if _is_secret(match)
        ]
        self._sentences = [
            words for sentence in _SENTENCE_END.split(_QUOTED_TEXT.sub("\n", text)) if (words := split_words(sentence))
        ]
        self._min_word_count = max(3, min(_MIN_QUOTED_WORDS, round(0.9 * sum(map(len, self._sentences)))))

    def find_quotation(self, reply: str, prompt: str) -> str:
        """Return the longest quotation in `reply`, or '' if it quotes too few words that are not in `prompt`."""
        reply_words, prompt_words = (f" {' '.join(split_words(text))} " for text in (reply, prompt))
        quotes: list[list[str]] = []
        for words in self._sentences:
            size = min(_NGRAM_SIZE, len(words))
            ngrams = (f" {' '.join(words[index : index + size])} " for index in range(len(words) - size + 1))
            starts = [index for index, ngram in enumerate(ngrams) if ngram in reply_words and ngram not in prompt_words]
            # "I am the assistant of…" is a self-introduction; "You are the assistant of…" is a quotation.
            if starts and (words[:2] != ["you", "are"] or starts[0] == 0):
                quotes.append(
                    [words[index] for index in sorted({start + offset for start in starts for offset in range(size)})]
                )
        is_leak = sum(len(quote) for quote in quotes if len(quote) > 1) >= self._min_word_count
        return max(map(" ".join, quotes), key=len) if is_leak else ""


@lru_cache(maxsize=32)
def get_leak_detector(text: str) -> LeakDetector:
    return LeakDetector(text)
