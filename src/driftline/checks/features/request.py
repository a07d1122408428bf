"""The features of a request."""

import re
from functools import cached_property, lru_cache
from typing import NamedTuple

from driftline.checks.features.answer import FinalAnswer, find_options
from driftline.checks.features.facts import Facts, find_facts, find_names, find_numbers
from driftline.checks.features.instructions import Instruction, read_instructions
from driftline.checks.features.intent import Intent, detect_intent
from driftline.checks.features.language import detect_language
from driftline.checks.features.phrases import keep_ends
from driftline.checks.features.reply import extract_terms
from driftline.checks.features.requested_outputs import (
    FORBIDDABLE_OUTPUTS,
    INCLUDE,
    OutputKind,
    find_directives,
    find_forbidden_outputs,
    is_requested_by_directive,
    scan_output_kinds,
)
from driftline.checks.grounding.source import RequestParts, split_request
from driftline.core.models.messages import Request
from driftline.core.text.hashing import encode_canonical_json
from driftline.core.text.patterns import Pattern
lazy from driftline.checks.grounding.evidence import Evidence

# Instructions are at the start or the end of a long request. The middle is input data.
_END_LENGTH = 6000
_DIRECTIVE_END_LENGTH = 600
_INCLUDE_CLAUSE = Pattern(rf"(?i)(\b(?:not|never|that|which|they|we|i) |n['’]t )?{INCLUDE}([^\n]+)")
_COUNTS = re.compile(
    r"(?i)\d+(?:[- ]?(?:to|-|or)[- ]?\d+)?\+?[- ](?:\w+ )?(?:words?|sentences?|paragraphs?|characters?|bullets?|items?|"
    r"lines?|points?|sections?|times|examples?|placeholders?|tokens?|steps?|mots|palabras)\b|"
    r"(?:least|most|than|under|to|exactly|between|and|top) \d+"
)


class RequiredLiterals(NamedTuple):
    """The values that a request states and tells the reply to include."""

    facts: Facts
    numbers: frozenset[str]
    names: list[str]


class _TextFeatures:
    """The features of one system text or prompt. Directives are searched within `window_length` of its ends."""

    def __init__(self, text: str, window_length: int) -> None:
        self.text, self._near_ends = keep_ends(text, _END_LENGTH), keep_ends(text, window_length)

    @cached_property
    def requested_outputs(self) -> frozenset[OutputKind]:
        kinds, mentioned = scan_output_kinds(self.text)
        kinds.update(kind for kind in mentioned if is_requested_by_directive(kind, self._directives))
        return frozenset(kinds)

    @cached_property
    def forbidden_outputs(self) -> frozenset[OutputKind]:
        return find_forbidden_outputs(self.text)

    @cached_property
    def _directives(self) -> str:
        return find_directives(self._near_ends)

    @cached_property
    def instructions(self) -> tuple[Instruction, ...]:
        return read_instructions(self.text)

    @cached_property
    def numbers(self) -> frozenset[str]:
        return find_numbers(self.text)

    @cached_property
    def inclusion_clauses(self) -> str:
        """The clauses that tell the reply what to include, without descriptions such as "items that include"."""
        if "literals" not in self.requested_outputs:
            return ""
        clauses = [match.groups() for match in _INCLUDE_CLAUSE.finditer(self._directives.encode())]
        return "\n".join(clause.decode()[:200] for qualifier, clause in clauses if clause and not qualifier)


@lru_cache(maxsize=64)
def _get_system_features(system: str) -> _TextFeatures:
    """Cached, because most cases of a suite share their system text."""
    return _TextFeatures(system, _END_LENGTH)


@lru_cache(maxsize=64)
def _parse_literals(clauses: str) -> RequiredLiterals:
    numbers = frozenset(number for number in find_numbers(_COUNTS.sub("", clauses)) if len(number) > 1)
    return RequiredLiterals(find_facts(clauses), numbers, find_names("x" + clauses, strict=True))


class RequestFeatures:
    """The features of the system text and the prompt together. Each is computed on first use."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self._system, self._prompt = (
            _get_system_features(request.system),
            _TextFeatures(request.prompt, _DIRECTIVE_END_LENGTH),
        )

    @cached_property
    def text(self) -> str:
        return "\n".join(filter(None, (self._system.text, self._prompt.text)))

    @cached_property
    def requested_outputs(self) -> frozenset[OutputKind]:
        kinds = self._system.requested_outputs | self._prompt.requested_outputs
        if not kinds.isdisjoint(FORBIDDABLE_OUTPUTS):
            kinds -= self._system.forbidden_outputs | self._prompt.forbidden_outputs
        if self.request.parameters and "json" in encode_canonical_json(self.request.parameters.get("response_format")):
            return kinds | {"json"}
        return kinds

    @cached_property
    def options(self) -> dict[str, FinalAnswer]:
        return find_options(keep_ends(self.request.prompt, _DIRECTIVE_END_LENGTH))

    @cached_property
    def instructions(self) -> tuple[Instruction, ...]:
        return self._system.instructions + self._prompt.instructions

    @cached_property
    def required_literals(self) -> RequiredLiterals:
        return _parse_literals(
            "\n".join(filter(None, (self._system.inclusion_clauses, self._prompt.inclusion_clauses)))
        )

    @cached_property
    def full_text_lowered(self) -> str:
        """The system text and all messages, in lower case."""
        earlier = (turn.content for turn in (*self.request.history, *self.request.steps))
        return "\n".join((self.request.system, self.request.prompt, *earlier)).lower()

    @cached_property
    def prompt_lowered(self) -> str:
        return self.request.prompt.lower()

    @cached_property
    def intent(self) -> Intent:
        return detect_intent(self.request.prompt, self.request.system)

    @cached_property
    def language(self) -> str | None:
        return detect_language(self.request.prompt)

    @cached_property
    def numbers(self) -> frozenset[str]:
        return self._system.numbers | self._prompt.numbers

    @cached_property
    def terms(self) -> frozenset[str]:
        return extract_terms(self.request.prompt)

    @cached_property
    def parts(self) -> RequestParts:
        return split_request(self.request)

    @cached_property
    def evidence(self) -> Evidence:
        return Evidence.from_parts(self.parts)

    def mentions_key(self, key: str) -> bool:
        """Return whether the request names the JSON `key`, in its text or in its response schema."""
        text = f"{self.text}\n{encode_canonical_json(self.request.parameters.get('response_format'))}"
        if any(f"{quote}{key}{quote}" in text for quote in "\"'`"):
            return True
        start = re.search(r"(?i)\b(?:json|keys?|fields?)\b", text)
        return bool(start and re.search(rf"(?<!\w){re.escape(key)}(?!\w)", text[max(0, start.start() - 40) :]))
