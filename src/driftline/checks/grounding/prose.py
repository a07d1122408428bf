"""The sentences of a text, with the tokens, names and negations of each."""

import re
from collections.abc import Iterator
from functools import cache, cached_property
from itertools import pairwise
from typing import NamedTuple

from driftline.checks.features.phrases import read_table
from driftline.checks.grounding.sentences import split_sentences
from driftline.checks.grounding.tokens import CLAUSE_END, MARKERS, NEGATION, NUMBER_PREFIX, tokenize_text

_SCOPE_LENGTH = 3
# Links, and numbers that index or count a part of the text. Neither is a claim.
_NOT_CLAIMED = re.compile(
    r"^\W{0,8}\d{1,3}[.):](?!\d)|(?:https?://|www\.)\S+|\[\^?\d{1,3}(?:[,–-] ?\d{1,3})*\]|"
    r"\b\d+[- ](?:word|sentence)s?\b|"
    r"(?i:\b(?:passage|document|source|step|option|method|tip|word count)s?:? #?\d{1,3}(?:(?:,| and|, and| &) \d\b)*)"
)
_MAY_HAVE_UNCLAIMED = re.compile(r"[\d/]|www")
_CAPITALIZED = re.compile(r"[A-ZÀ-ÞĀ-ŽА-ЯΑ-Ω](?<![A-Za-zÀ-žА-я].)[A-Za-zÀ-žА-яά-ω]+")
_LABEL = re.compile(r"[\W\d]{0,8}(?:[^\s:]+ ){0,5}[^\s:]+:(?!\d)|[\W\d]{0,8}\*\*[^*]+\*\*")
# These limit a statement and do not deny it.
_NOT_ONLY = re.compile(r"\b[Nn]ot (?=only |just |all |every |always |necessarily )")
_FIELD_END = re.compile(r""",\s*(?=\{?["'][^"'\n]{1,60}["']\s*:)""")
_CAMEL_CASE_KEY = re.compile(r"""(?<=["'])[A-Z]?[a-z]+(?:[A-Z][a-z]+)+(?=["']\s*:)""")
_KEY_WORD = re.compile(r"[A-Z]?[a-z]+")
_FALSE_FIELD = re.compile(r"""["'](\w{5,60})["']\s*: ?[Ff]alse\b""")
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|[nrt])")
_SPELLING = re.compile(r"\d+(?:[.,]\d+)*|[^\W\d_]+")
_ABOUT_SOURCE = re.compile(
    r"(?i)(?:\bnot|n['’]t) (?:\w+ly )?(?:provide|mention|specif|contain|state|say)|"
    r"\bno (?:\w+ )?(?:information|mention)"
)
_WORD = re.compile(r"[\w']+")


@cache
def _get_implicit_negations() -> frozenset[str]:
    return frozenset(read_table("claims")["implicit_negations"].split())


def _split_key(match: re.Match[str]) -> str:
    """Return a key in camel case, followed by its words and by each pair of them as one word."""
    words = _KEY_WORD.findall(match[0])
    return " ".join([match[0], *words, *map("".join, pairwise(words))])


def _decode_escape(match: re.Match[str]) -> str:
    if not match[1]:
        return "\n"
    code_point = int(match[1], 16)
    return " " if 0xD800 <= code_point < 0xE000 else chr(code_point)


class Negation(NamedTuple):
    """The token `before` a negation, and the first tokens that follow it in its clause."""

    before: str
    scope: tuple[str, ...]


class Sentence:
    """`text` is verbatim. `claim` is `text` without links and indexes, and `terms` are its content tokens."""

    # For a field of a record whose value is false, the terms of its key.
    denied_terms: frozenset[str] = frozenset()

    def __init__(self, text: str, claim: str) -> None:
        if "ot " in claim:
            claim = _NOT_ONLY.sub("", claim)
        self.text, self.claim = text, claim
        self.tokens = tokenize_text(claim)
        self.terms = set(self.tokens) - MARKERS
        self.is_question = text.endswith(("?", "？", "؟"))

    @property
    def is_lead_in(self) -> bool:
        """Whether the sentence is a heading, or introduces a list."""
        return self.text.startswith("#") or self.text.rstrip("*").endswith((":", "："))

    @property
    def is_about_source(self) -> bool:
        """Whether the sentence says what the source lacks, which no source states."""
        return NEGATION in self.tokens and _ABOUT_SOURCE.search(self.claim) is not None

    @cached_property
    def sequence(self) -> list[str]:
        return [token for token in self.tokens if token not in MARKERS]

    @cached_property
    def numbers(self) -> set[str]:
        return {term for term in self.terms if term[0] == NUMBER_PREFIX}

    @cached_property
    def names(self) -> dict[str, str]:
        """The spelling of each word, by token, whose capital is not explained by its position or by a heading."""
        label = _LABEL.match(self.claim)
        names, start = {}, label.end() if label else 0
        for match in _CAPITALIZED.finditer(self.claim, start):
            previous = self.claim[max(start, match.start() - 3) : match.start()].rstrip(" ")[-1:]
            is_name = previous.isalnum() or previous == "," or not match[0][1:].islower()
            if is_name and (tokens := tokenize_text(match[0])) and tokens[0][0].isalpha():
                names[tokens[0]] = match[0]
        is_heading = len(names) > 1 and len(names) >= len(self.terms) - 1 and self.claim[-1].isalpha()
        return {} if is_heading else names

    @cached_property
    def words(self) -> list[str]:
        return _WORD.findall(self.claim.lower().replace("’", "'"))

    @cached_property
    def phrase_text(self) -> str:
        """`words`, each between spaces, for finding a phrase."""
        return f" {' '.join(self.words)} "

    @cached_property
    def negations(self) -> list[Negation]:
        negations = []
        for index, token in enumerate(self.tokens if NEGATION in self.tokens else ()):
            if token == NEGATION:
                following = [*self.tokens[index + 1 : index + 1 + _SCOPE_LENGTH], CLAUSE_END]
                scope = tuple(term for term in following[: following.index(CLAUSE_END)] if term != NEGATION)
                negations.append(Negation(self.tokens[index - 1] if index else CLAUSE_END, scope))
        return negations

    @cached_property
    def is_negative(self) -> bool:
        """Whether the sentence has a negation, or a word that can stand in for one."""
        return NEGATION in self.tokens or not _get_implicit_negations().isdisjoint(self.words)

    def get_spelling(self, token: str) -> str:
        """Return the first word or number of the sentence that has `token`."""
        words = (word for word in _SPELLING.findall(self.claim) if token in tokenize_text(word))
        return (
            token if token in self.claim and not token.isascii() and len(token) < 3 else next(words, token.lstrip("#"))
        )

    def find_adjacent_words(self, token: str) -> set[str]:
        """Return the word before and the word after the spelling of `token`, each with `_` in its position."""
        parts = self.phrase_text.split(f" {self.get_spelling(token).lower()}", 1)
        before, after = parts[0].split()[-1:], parts[-1].partition(" ")[2].split()[:1]
        return {*(f"{word} _" for word in before), *(f"_ {word}" for word in after)} if parts[1:] else set()

    def iterate_neighbors(self, values: set[str]) -> Iterator[tuple[str, str, str]]:
        """Yield each of `values` with the terms before and after it, which are empty at the ends of the sentence."""
        padded = ["", *self.sequence, ""]
        for index, term in enumerate(padded):
            if term in values:
                yield padded[index - 1], term, padded[index + 1]


def _parse_field(field: str) -> Sentence:
    sentence = Sentence(field, _CAMEL_CASE_KEY.sub(_split_key, field))
    if match := _FALSE_FIELD.search(field):
        sentence.denied_terms = frozenset(tokenize_text(" ".join(_KEY_WORD.findall(match[1]))))
    return sentence


def parse_source(text: str) -> list[Sentence]:
    """Return the sentences of the source `text`. In a record, each field is one."""
    if text.lstrip().startswith(("{", "[")):
        text = _FIELD_END.sub("\n", _ESCAPE.sub(_decode_escape, text))
        fields = (span.get_text(text) for span in split_sentences(text))
        return list(map(_parse_field, fields))
    return [Sentence(sentence := span.get_text(text), sentence) for span in split_sentences(text)]


def parse_reply(text: str) -> list[Sentence]:
    """Return the sentences of the reply `text` that lie outside code fences."""
    sentences = (span.get_text(part) for part in text.split("```")[::2] for span in split_sentences(part))
    return [
        Sentence(sentence, _NOT_CLAIMED.sub(" ", sentence) if _MAY_HAVE_UNCLAIMED.search(sentence) else sentence)
        for sentence in sentences
    ]


def collect_terms(sentences: list[Sentence]) -> set[str]:
    return set().union(*[sentence.terms for sentence in sentences])


def find_nearest(terms: set[str], references: list[Sentence]) -> Sentence | None:
    """Return the first of `references` that has the most of `terms`, or None if none has any."""
    nearest = max(references, key=lambda reference: len(terms & reference.terms), default=None)
    return nearest if nearest and not terms.isdisjoint(nearest.terms) else None
