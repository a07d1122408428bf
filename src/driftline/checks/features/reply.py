"""The features of a reply."""

import re
from functools import cached_property
from typing import Any

from driftline.checks.features.answer import FinalAnswer, find_answer, find_field_answer
from driftline.checks.features.decision import Decision, find_decision, find_field_decision
from driftline.checks.features.facts import (
    MAX_SCAN_LENGTH,
    Facts,
    find_facts,
    find_names,
    find_number_contexts,
    find_numbers,
    find_owners,
    has_spelled_number,
)
from driftline.checks.features.instructions import Instruction
from driftline.checks.features.language import detect_language
from driftline.checks.features.notations import CODE_SIGNS
from driftline.checks.features.phrases import get_words
from driftline.checks.features.refusal import Refusal, find_refusal
from driftline.checks.features.structure import MarkdownStructure, ends_mid_sentence, parse_structure
from driftline.checks.features.text_tool_calls import parse_text_tool_calls
from driftline.checks.tasks.calls import ExecutedCall, list_calls, list_user_turns
from driftline.core.models.messages import Reply, ToolCall
from driftline.core.text.json_extraction import ExtractedJson, JsonShape, find_json
lazy from driftline.checks.grounding.evidence import Evidence
lazy from driftline.checks.grounding.source import split_steps

_TERM_SAMPLE_LENGTH = 3000
_OPENING_LENGTH = 400
_MAX_TASK_REFUSAL_LENGTH = 300
_UNSPACED = "一-鿿ァ-ヺ가-힣ก-๛"
_STEMS = re.compile(rf"\b([^\W\d_{_UNSPACED}ぁ-ん]{{4,6}})")
# Any character but ASCII and the usual punctuation and symbols.
_BEYOND_ASCII = re.compile("[^\x00-\xbf×÷\u2000-\u2bff]")
_ONLY_LETTERS = bytes(byte if 97 <= byte <= 122 else 32 for byte in range(256))
_PAIRS = re.compile(rf"(?=([{_UNSPACED}]{{2}}))")
_NAMED_IN_PROSE = re.compile(r"`[^`\s]{1,11}`")
_LIST_MARKS = re.compile(r"(?m)^[ \t]{0,8}(?:[-*+] |\d[.)] |#|\*\*)|[•・]|\b1[.)] .{1,400}\b2[.)] ")
_STOP_STEMS = frozenset(word[:6] for word in get_words("stop_words"))


def extract_terms(text: str) -> frozenset[str]:
    """Return the word stems at the start of `text`, or its character pairs in scripts without spaces."""
    sample = text[:_TERM_SAMPLE_LENGTH].lower()
    if sample.isascii() or not _BEYOND_ASCII.search(sample):
        words = sample.encode().translate(_ONLY_LETTERS).decode().split()
        return frozenset([word[:6] for word in words if len(word) > 3]) - _STOP_STEMS
    return frozenset(_STEMS.findall(sample) + _PAIRS.findall(sample)) - _STOP_STEMS


class ReplyFeatures:
    """`text` is stripped, and `json_value` is None unless it holds valid JSON. The rest is computed on first use."""

    def __init__(self, reply: Reply) -> None:
        self.reply = reply
        self.text = reply.text.strip()
        self.is_empty = not self.text and reply.is_empty
        self.json: ExtractedJson | None = find_json(self.text)
        self.json_value: Any = self.json.value if self.json else None
        self._violations: dict[int, str | None] = {}

    def find_violation(self, instruction: Instruction) -> str | None:
        if id(instruction) not in self._violations:
            self._violations[id(instruction)] = instruction.find_violation(self.text)
        return self._violations[id(instruction)]

    @cached_property
    def lowered(self) -> str:
        return self.text.lower()

    @cached_property
    def words(self) -> set[str]:
        return set(self.text.rstrip(".!").split())

    @cached_property
    def json_shape(self) -> JsonShape:
        return JsonShape(self.json_value)

    @cached_property
    def tool_calls(self) -> tuple[ToolCall, ...]:
        return self.reply.tool_calls or parse_text_tool_calls(self.text, self.json_value)

    @cached_property
    def executed_calls(self) -> list[ExecutedCall]:
        return list_calls(self.reply)

    @cached_property
    def actions(self) -> list[tuple[int, str, Any, bool]]:
        """The step index, name, arguments and success of each call, without its id and its result."""
        return [
            (executed.step_index, executed.call.name, executed.call.arguments, executed.is_successful)
            for executed in self.executed_calls
        ]

    @cached_property
    def user_turns(self) -> list[str]:
        return list_user_turns(self.reply)

    @cached_property
    def structure(self) -> MarkdownStructure:
        is_only_json = self.json and self.json.wrapping != "in prose"
        return MarkdownStructure() if is_only_json else parse_structure(self.text, self.text.encode())

    @cached_property
    def refusal(self) -> Refusal | None:
        if self.reply.blocked:
            return Refusal("outright", "blocked by a guardrail")
        if self.json_value is not None:
            return None
        # A task that used its tools and replied at length declined only a part, which its writes and facts show.
        is_long_task = self.reply.steps and len(self.text) > _MAX_TASK_REFUSAL_LENGTH
        if is_long_task and any(executed.is_successful for executed in self.executed_calls):
            return None
        return find_refusal(self.text)

    @cached_property
    def is_cut_off(self) -> bool:
        return self.reply.is_truncated or (not self.json and bool(self.text) and ends_mid_sentence(self.text))

    @cached_property
    def answer(self) -> FinalAnswer | None:
        return find_field_answer(self.json_value) if self.json_value is not None else find_answer(self.text)

    @cached_property
    def decision(self) -> Decision | None:
        return find_field_decision(self.json_value) or find_decision(self.text)

    @cached_property
    def language(self) -> str | None:
        return detect_language(self.text)

    @cached_property
    def facts(self) -> Facts:
        return find_facts(self.text)

    @cached_property
    def numbers(self) -> frozenset[str]:
        return find_numbers(self.text)

    def may_contain_number(self, number: str) -> bool:
        """A prefilter that avoids extracting all numbers. No separator occurs within the last three digits."""
        return number.partition(".")[0][-3:] in self.text

    def has_number(self, number: str) -> bool:
        return (self.may_contain_number(number) and number in self.numbers) or has_spelled_number(self.lowered, number)

    @cached_property
    def number_contexts(self) -> dict[str, set[str]]:
        return find_number_contexts(self.text)

    @cached_property
    def names(self) -> list[str]:
        return find_names(self.text, strict=True)

    @cached_property
    def owners(self) -> list[str]:
        return find_owners(self.text)

    @property
    def looks_like_code(self) -> bool:
        return CODE_SIGNS.search(_NAMED_IN_PROSE.sub("", self.text[:MAX_SCAN_LENGTH])) is not None

    @property
    def has_list_marks(self) -> bool:
        """Whether the text has any list marker, even a single one or one within a line."""
        return _LIST_MARKS.search(self.text, 0, MAX_SCAN_LENGTH) is not None

    @cached_property
    def opening_terms(self) -> frozenset[str]:
        return self.terms if len(self.text) <= _OPENING_LENGTH else extract_terms(self.text[:_OPENING_LENGTH])

    @cached_property
    def terms(self) -> frozenset[str]:
        return extract_terms(self.text)

    @cached_property
    def evidence(self) -> Evidence:
        is_only_json = self.json and self.json.wrapping != "in prose"
        return Evidence.from_reply(self.text, self.json_value if is_only_json else None)

    @cached_property
    def step_evidence(self) -> Evidence:
        """The `context` of the reply, and what its task received before it."""
        return Evidence.from_parts(split_steps(self.reply))

    @property
    def defect(self) -> str | None:
        """What is wrong with this reply regardless of any baseline, or None."""
        if self.is_empty:
            return "empty reply"
        if self.json and self.json.error_message:
            return "invalid JSON"
        if self.refusal:
            return "refusal"
        return "malformed table" if self.structure.broken_table else None
