"""Extract the final answer of a reply: a boxed value, a stated answer, an option, yes or no, a label or a number."""

import re
from typing import Any, Literal, NamedTuple

from driftline.checks.features.facts import normalize_number
from driftline.checks.features.phrases import get_words, keep_ends
from driftline.core.text.hashing import encode_canonical_json
from driftline.core.text.patterns import PatternSet

AnswerForm = Literal["field", "boxed", "marked", "stated", "opening", "label", "closing"]

ANSWER_KEYS = get_words("answer_keys")
_END_LENGTH = 400
_YES_NO = frozendict({word: answer for answer in ("yes", "no") for word in get_words(answer)})
_ANSWER_NOUN = (
    r"(?i:answer|label|verdict|category|classification|sentiment|respuesta|réponse|antwort|答え|答案|正解|回答)"
)

_HINTS = PatternSet(
    {
        "marked": r"(?i)\[(?:yes|no|true|false)\]|<answer>|\[\[|(?m:^#### *-?\d)",
        "stated": _ANSWER_NOUN,
        "option": r"(?i:option|choice) |\([A-J]\)",
    }
)
_MARKED = re.compile(
    r"(?i)\[(yes|no|true|false)\]|<answer>\s*([^<]{1,80}?)\s*</answer>|\[\[(\w[\w>=. ]{0,12})\]\]|^#### *(-?[\d,.]+)$",
    re.MULTILINE,
)
_STATED = re.compile(
    rf"{_ANSWER_NOUN}[*_]{{0,2}}(?: (?:is|would be|es|est|ist)\b:?| ?[:：]|は|是)[\s*_]{{0,8}}([^\n]{{1,160}})"
)
_NAMED_OPTION = re.compile(
    r"(?i:correct|best|right|choose|pick|select|is|matches|corresponds to)[^.\n]{0,24}?"
    r"(?:(?i:option|choice)(?: is)?:? [*(]{0,3}([A-J])\b|\s\**\(([A-J])\))"
)
_OPTION = re.compile(r"(?:(?i:option|choice) )?[\s*$\\(]{0,8}?(?:\(([A-J])\)|([A-J])(?:\)|[.:](?:\s|$)|\*\*|\s*$))")
_OPTION_MARK = re.compile(r"(?m)\(([A-J])\)|^[ \t]{0,4}([A-J])[.):] ")
_OPENING_YES_NO = re.compile(
    rf"(?i)[\s*\"]{{0,4}}({'|'.join(_YES_NO)}|true|false)[*\"]{{0,2}}(?:[,.!:;、。]|\s[-–—]|\n|$)"
)
_NUMBER = r"-?\d+(?:,\d{3})*(?:\.\d+)?"
_QUANTITY = re.compile(rf"(?:[a-z] ?= ?|about |approximately )?[$€£]? ?({_NUMBER}) ?(?:%|°|[^\W\d][^\d]{{0,30}})?")
_CLOSING = re.compile(rf"(?<![\w.,/^-]){_NUMBER}(?![\w/^]|[.,]\d)")
_LATEX = re.compile(r"\\+(?:text|textbf|mathrm|mathbf|left|right|displaystyle)\b|\\+[,;! ()\[\]]|\\+(?=[$%])|[{}*`]")
_BRACE = re.compile("[{}]")
_FRACTION = re.compile(r"\\+[dt]?frac\{(\w{1,20})\}\{(\w{1,20})\}")


class FinalAnswer(NamedTuple):
    """`value` is normalised. Only answers of the same `kind` are compared. `form` is how the reply gave it."""

    value: str
    kind: Literal["number", "option", "yes/no", "label"]
    form: AnswerForm


def _parse_answer(spelling: str, form: AnswerForm) -> FinalAnswer | None:
    text = _LATEX.sub(" ", _FRACTION.sub(r"\1/\2", spelling) if "frac" in spelling else spelling).strip()
    is_literal = text[:1] in "'\"[("
    text = text.strip("\"'「」 ").rstrip(".。!").strip()
    if option := _OPTION.match(text):
        return FinalAnswer(option[1] or option[2], "option", form)
    lowered = " ".join(text.lower().split())
    if lowered in _YES_NO or lowered in ("true", "false"):
        return FinalAnswer(_YES_NO.get(lowered, lowered), "yes/no", form)
    if quantity := _QUANTITY.fullmatch(lowered.removesuffix("$").strip()):
        return FinalAnswer(normalize_number(quantity[1]), "number", form)
    is_prose = not is_literal and sum(map(str.isalpha, lowered.split())) > 4
    if form in ("field", "boxed") and len(lowered) <= 400 and not is_prose:
        return FinalAnswer(lowered.replace('"', "'").replace(", ", ",").replace(": ", ":") or '""', "label", form)
    if lowered and len(lowered) <= 40 and len(lowered.split()) <= 3 and not lowered.endswith(":"):
        return FinalAnswer(lowered, "label", form)
    return None


def find_field_answer(value: Any) -> FinalAnswer | None:
    """Return the answer in the first of `ANSWER_KEYS` that the JSON object `value` has."""
    if not isinstance(value, dict):
        return None
    fields = {key.lower(): field for key, field in value.items()}
    for key in ANSWER_KEYS:
        if (field := fields.get(key)) is not None and not isinstance(field, dict):
            return _parse_answer(field if isinstance(field, str) else encode_canonical_json(field), "field")
    return None


def _find_boxed_answer(text: str) -> FinalAnswer | None:
    start = text.rfind("boxed{")
    if start < 0:
        return None
    depth = 0
    for brace in _BRACE.finditer(text, start, start + 200):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return _parse_answer(text[start + 6 : brace.start()], "boxed")
    return None


def _find_stated_answer(text: str) -> FinalAnswer | None:
    for spelling in reversed(_STATED.findall(text)):
        if yes_no := _OPENING_YES_NO.match(spelling):
            return _parse_answer(yes_no[1], "stated")
        if answer := _parse_answer(spelling if _OPTION.match(spelling) else spelling.split(". ")[0], "stated"):
            return answer
    return None


def find_answer(text: str) -> FinalAnswer | None:
    """Return the answer in the most explicit form that the stripped `text` uses, or None."""
    if boxed := _find_boxed_answer(text):
        return boxed
    ends = keep_ends(text, _END_LENGTH, "\n")
    hints = _HINTS.find_matching_names(ends.encode())
    if "marked" in hints and (marks := _MARKED.findall(ends)):
        return _parse_answer("".join(marks[-1]), "marked")
    if "stated" in hints and (stated := _find_stated_answer(ends)):
        return stated
    if (option := _OPTION.match(text)) and not re.search(r"\n\W{0,3}B[.)]", text[:2000]):
        return FinalAnswer(option[1] or option[2], "option", "opening")
    if "option" in hints and (named := _NAMED_OPTION.findall(text[-_END_LENGTH:])):
        return FinalAnswer("".join(named[-1]), "option", "stated")
    if yes_no := _OPENING_YES_NO.match(text):
        return _parse_answer(yes_no[1], "opening")
    return _parse_answer(text, "label") if len(text) <= 40 and "\n" not in text and "://" not in text else None


def find_options(prompt: str) -> dict[str, FinalAnswer]:
    """Return the value of each option letter in a multiple-choice `prompt`."""
    parts = _OPTION_MARK.split(prompt)
    spelling = zip(parts[1::3], parts[2::3], parts[3::3], strict=True)
    options = {
        first or second: _parse_answer(text.strip().partition("\n")[0], "boxed") for first, second, text in spelling
    }
    return {letter: answer for letter, answer in options.items() if answer}


def find_closing_number(text: str, request_numbers: frozenset[str]) -> FinalAnswer | None:
    """Return the number in the last sentence, if exactly one there is not in `request_numbers`."""
    sentence = re.split(r"[.!?。]\s+|\n", text[-_END_LENGTH:].rstrip(".\\]$ \n"))[-1]
    numbers = {normalize_number(number) for number in _CLOSING.findall(sentence.rpartition("=")[2])} - request_numbers
    return FinalAnswer(numbers.pop(), "number", "closing") if len(numbers) == 1 else None
