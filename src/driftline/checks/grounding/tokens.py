"""Reduce text to tokens that are equal across inflection, letter case and the spelling of a number."""

import re
import unicodedata
from collections.abc import Collection
from functools import cache
from itertools import chain
from typing import NamedTuple

from driftline.checks.features.facts import normalize_number
from driftline.checks.features.phrases import get_words, read_table

NEGATION = "!"
CLAUSE_END = ","
NUMBER_PREFIX = "#"
MARKERS = frozenset((NEGATION, CLAUSE_END))

_STEM_LENGTH = 5
_MAX_CACHED_CHUNK_COUNT = 50_000
_MAX_CACHED_CHUNK_LENGTH = 30
_UNSEGMENTED = "一-鿿ァ-ヺー가-힣ก-๛"
_MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0981-\u0dff"
_SUFFIX = re.compile(r"(?<=...)(?:ie[sd]|ing|ed|es|ly|(?<!s)s|e|y)$")
_DOUBLED_END = re.compile(r"(.)\1$")
_ACCENTS = dict.fromkeys(range(0x300, 0x370))


class _Lexicon(NamedTuple):
    pattern: re.Pattern[str]
    special_tokens: dict[str, str]
    filler_stems: frozenset[str]


def _strip_suffix(word: str) -> str:
    return _DOUBLED_END.sub(r"\1", _SUFFIX.sub("", word))


@cache
def _load_lexicon() -> _Lexicon:
    table = read_table("claims")
    prefixes, suffixes = ("|".join(table[f"negation_{kind}"].split()) for kind in ("prefixes", "suffixes"))
    pattern = re.compile(
        rf"(?P<number>\d+(?:,\d{{3}})*(?:\.\d+)?)(?:st|nd|rd|th)?|(?P<negation>(?i:[a-z]+n['’]{{1,2}}t)\b|{prefixes})|"
        rf"(?P<initials>(?:[A-Z]\.)+[A-Z]\b)|(?P<suffix>{suffixes})|(?P<run>(?:(?!{prefixes}|{suffixes})[{_UNSEGMENTED}])+)|"
        rf"(?P<word>(?:[^\W\d_{_UNSEGMENTED}ぁ-ん]|[{_MARKS}])+)(?:['’][a-z]{{1,2}}\b)?|(?P<end>[,;:(、，；])"
    )
    special_tokens = dict.fromkeys(" ".join(read_table("language")["function_words"].values()).split(), "")
    values = [*range(21), *range(30, 101, 10)]
    special_tokens |= {
        word: f"#{value}" for word, value in zip(get_words("numbers"), values, strict=True) if value != 1
    }
    special_tokens |= dict.fromkeys(table["negations"].split(), NEGATION) | {"but": CLAUSE_END, "am": "", "pm": ""}
    return _Lexicon(pattern, special_tokens, frozenset(map(_strip_suffix, table["filler"].split())))


def _reduce_word(word: str) -> str:
    """Return the token of `word`, which is empty for a word that states no fact."""
    _, special_tokens, filler_stems = _load_lexicon()
    lowered = word.lower()
    if lowered in special_tokens:
        return special_tokens[lowered]
    if len(word) < 3:
        return lowered if len(word) == 2 and word.isupper() else ""
    if not lowered.isascii():
        lowered = unicodedata.normalize("NFD", lowered).translate(_ACCENTS)
    stem = _strip_suffix(lowered)
    return "" if stem in filler_stems else stem[:_STEM_LENGTH]


def _tokenize_chunk(chunk: str) -> tuple[str, ...]:
    tokens: list[str] = []
    for match in _load_lexicon().pattern.finditer(unicodedata.normalize("NFKC", chunk)):
        kind = match.lastgroup or ""
        text = match[kind]
        if kind == "word":
            tokens.append(_reduce_word(text))
        elif kind == "initials":
            tokens.append(_reduce_word(text.replace(".", "")))
        elif kind == "number":
            digits = text if text.isascii() else "".join(str(unicodedata.digit(sign, sign)) for sign in text)
            tokens.append(NUMBER_PREFIX + (normalize_number(digits).lstrip("0") or "0"))
        elif kind == "run":
            tokens += [text[index : index + 2] for index in range(max(1, len(text) - 1))]
        elif kind == "suffix":
            tokens.insert(max(0, len(tokens) - 2), NEGATION)
        else:
            tokens.append(NEGATION if kind == "negation" else CLAUSE_END)
    return tuple(filter(None, tokens))


class _ChunkCache(dict[str, tuple[str, ...]]):
    """The tokens of each string between spaces. Most recur, so a text costs one look-up a word."""

    def __missing__(self, chunk: str) -> tuple[str, ...]:
        tokens = _tokenize_chunk(chunk)
        if len(chunk) <= _MAX_CACHED_CHUNK_LENGTH:
            if len(self) >= _MAX_CACHED_CHUNK_COUNT:
                self.clear()
            self[chunk] = tokens
        return tokens


_get_chunk_tokens = _ChunkCache().__getitem__


def count_words(tokens: Collection[str]) -> float:
    """Return the number of words in `tokens`. Character pairs overlap, so each counts as half."""
    return len(tokens) - sum(token >= "ก" and len(token) <= 2 for token in tokens) / 2


def tokenize_terms(text: str) -> set[str]:
    """Return the tokens of `text` that carry content."""
    return set(tokenize_text(text)) - MARKERS


def tokenize_text(text: str) -> list[str]:
    """Return the word stems, numbers, negations and clause ends of `text`. Unsegmented scripts give character pairs."""
    return list(chain.from_iterable(map(_get_chunk_tokens, text.split())))
