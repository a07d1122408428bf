"""The check on the answer to a factual question that comes with no source."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import islice
from math import isclose
from typing import Literal, NamedTuple

from rapidfuzz import fuzz

from driftline.checks.context import CheckContext
from driftline.checks.features.phrases import encode_prefix, join_phrases, load_table
from driftline.checks.protocol import Check
from driftline.core.models.findings import Finding, Signal, format_values
from driftline.core.text.patterns import PatternSet
lazy from driftline.checks.grounding.evidence import Evidence, find_respelled_numbers, is_respelled_name
lazy from driftline.checks.grounding.prose import Sentence
lazy from driftline.checks.grounding.tokens import tokenize_terms

OPEN_ANSWER = Signal(
    "open_answer", "answer to a question changed", "The user is given another name, number or date.", is_symmetric=True
)

QuestionKind = Literal["unbounded", "quantity", "date", "name", "entity"]
ValueKind = Literal["year", "number", "name"]

# The kinds of value that answer each kind of question. Each is compared only if every reply states one.
_VALUE_KINDS: frozendict[QuestionKind, tuple[ValueKind, ...]] = frozendict(
    {"quantity": ("number",), "date": ("year", "number"), "name": ("name",), "entity": ("name",)}
)
_MAX_QUESTION_LENGTH = 200
_MAX_REPLY_LENGTH = 1000
# The answer is in one of this many opening sentences.
_LEAD_SENTENCE_COUNT = 2
# "What" also asks for explanations. Its answer is a name only in a sentence with at most this many other new terms.
_MAX_EXTRA_TERM_COUNT = 2
_MAX_BARE_ANSWER_WORD_COUNT = 3
_MIN_SPELLING_SIMILARITY = 75
_MAX_ESTIMATE_ERROR = 0.2
_CAPITALIZED_RUN = re.compile(r"(?<!\w)[A-ZÀ-Þ][\w'’-]*(?:(?: |(?<!\w{3})\. ?)[A-ZÀ-Þ][\w'’-]*)*")
_YEAR = re.compile(r"\b(?:1\d|20)\d\d\b")
_ESTIMATE = re.compile(r"(?i)\b(?:about|around|approximately|roughly|nearly|over|than|up to|estimated) \W?\d")
_DISCLAIMER = re.compile(r"\bI (?:\w+ ?n[o'’]t|am not)\b(?!.*\b(?:but|[Hh]owever)\b)")
_COPULA = re.compile(r" (?:is|was)\b")


class Answer(NamedTuple):
    """The `values` of `sentence` that the request did not supply. `reply` is the whole text."""

    reply: Evidence
    sentence: Sentence
    values: list[str]


@cache
def _load_question_patterns() -> PatternSet[QuestionKind]:
    return PatternSet({kind: join_phrases(*phrases) for kind, phrases in load_table("questions")["kinds"].items()})


def _detect_question_kind(prompt: str) -> QuestionKind:
    if len(prompt) > _MAX_QUESTION_LENGTH:
        return "unbounded"
    kinds = _load_question_patterns().find_matching_names(encode_prefix(prompt, _MAX_QUESTION_LENGTH))
    return kinds[0] if kinds else "unbounded"


def _list_values(sentence: Sentence, kind: ValueKind) -> list[str]:
    """A single word whose position explains its capital is a name only if it is the bare answer or the subject."""
    if kind == "year":
        return _YEAR.findall(sentence.claim)
    if kind == "number":
        numbers = (sentence.get_spelling(term) for term in sentence.sequence if term in sentence.numbers)
        return [number for number in numbers if not _YEAR.fullmatch(number)]
    return [
        match[0]
        for match in _CAPITALIZED_RUN.finditer(sentence.claim)
        if " " in match[0]
        or match[0] in sentence.names.values()
        or len(sentence.words) <= _MAX_BARE_ANSWER_WORD_COUNT
        or _COPULA.match(sentence.claim, match.end())
    ]


def _find_answer(reply: Evidence, kind: ValueKind, supplied_terms: set[str]) -> Answer | None:
    statements = (item for item in reply.sentences if not (item.is_about_source or _DISCLAIMER.search(item.claim)))
    for sentence in islice(statements, _LEAD_SENTENCE_COUNT):
        if values := [value for value in _list_values(sentence, kind) if tokenize_terms(value) - supplied_terms]:
            return Answer(reply, sentence, values)
    return None


def _has_name(other: Evidence, name: str, sentence: Sentence, supplied_terms: set[str]) -> bool:
    """Return whether `other` mentions `name`. A shared first name with another last name is another person."""
    words = [word for word in name.split() if tokenize_terms(word) - supplied_terms]
    shared = [word for word in words if tokenize_terms(word) <= other.terms or is_respelled_name(word, sentence, other)]
    if not shared or words[-1] in shared:
        return bool(shared)
    runs = (run.split() for run in other.capitalized_runs)
    last_words = [run[-1] for run in runs if not set(run).isdisjoint(shared)]
    return not last_words or any(
        last_word in name or fuzz.ratio(last_word, words[-1]) >= _MIN_SPELLING_SIMILARITY for last_word in last_words
    )


def _list_missing_numbers(answer: Answer, other: Answer, kind: ValueKind) -> set[str]:
    """Return the number tokens of `answer` that the reply of `other` lacks in any spelling, or as a close estimate."""
    missing = answer.sentence.numbers - other.reply.terms
    missing -= find_respelled_numbers(answer.sentence, missing, [other.reply])
    if kind == "number" and any(_ESTIMATE.search(item.sentence.claim) for item in (answer, other)):
        magnitudes = [float(token[1:]) for token in other.sentence.numbers]
        return {
            token
            for token in missing
            if not any(isclose(float(token[1:]), value, rel_tol=_MAX_ESTIMATE_ERROR) for value in magnitudes)
        }
    return missing


def _is_missing(answer: Answer, other: Answer, kind: ValueKind, supplied_terms: set[str]) -> bool:
    """Return whether the reply of `other` has none of the names or years of `answer`, or lacks its first number."""
    if kind == "name":
        return not any(_has_name(other.reply, name, answer.sentence, supplied_terms) for name in answer.values)
    missing = _list_missing_numbers(answer, other, kind)
    values = answer.values[:1] if kind == "number" else answer.values
    return all(tokenize_terms(value) & missing for value in values)


def _get_unit(answer: Answer) -> str:
    """Return the token after the first number of `answer`, which is empty at the end of the sentence."""
    return next((after for *_, after in answer.sentence.iterate_neighbors(tokenize_terms(answer.values[0]))), "")


def _have_different_units(answers: list[Answer], supplied_terms: set[str]) -> bool:
    return len(set(map(_get_unit, answers)) - supplied_terms - {""}) > 1


def _is_direct(answer: Answer, supplied_terms: set[str]) -> bool:
    extra_terms = answer.sentence.terms - supplied_terms - tokenize_terms(" ".join(answer.values))
    return len(extra_terms) <= _MAX_EXTRA_TERM_COUNT


class OpenAnswerCheck(Check):
    """The reply to a short factual question gives the name, number or date on which its baselines agree."""

    signals = (OPEN_ANSWER,)

    def evaluate_context(self, context: CheckContext) -> Iterator[Finding]:
        request, baselines, candidate = context.features
        question_kind, replies = _detect_question_kind(context.request.prompt), (candidate, *baselines)
        if question_kind == "unbounded" or context.is_task or not context.may_have_lost_facts:
            return
        if any(len(reply.text) > _MAX_REPLY_LENGTH or reply.json or reply.tool_calls for reply in replies):
            return
        if request.intent != "answer" or context.has_source:
            return
        supplied_terms = request.evidence.terms
        for kind in _VALUE_KINDS[question_kind]:
            answers = [answer for reply in replies if (answer := _find_answer(reply.evidence, kind, supplied_terms))]
            if len(answers) < len(replies):
                continue
            if question_kind == "entity" and not all(_is_direct(answer, supplied_terms) for answer in answers):
                return
            if question_kind == "quantity" and _have_different_units(answers, supplied_terms):
                return
            actual, expected, *others = answers
            if any(_is_missing(expected, other, kind, supplied_terms) for other in others):
                return
            if all(
                _is_missing(answer, actual, kind, supplied_terms) and _is_missing(actual, answer, kind, supplied_terms)
                for answer in (expected, *others)
            ):
                found, lost = (format_values(dict.fromkeys(answer.values)) for answer in (actual, expected))
                detail = f"answers {found} where {context.baseline_description} answered {lost}"
                yield OPEN_ANSWER.create_finding(
                    "suspect", detail, where=kind, found=[actual.sentence.text], lost=[expected.sentence.text]
                )
                return
