"""Parse a judge's verdict, and reject one that may be copied from the graded text."""

import json
import re
from collections.abc import Iterator
from typing import Any

from driftline.core.text.formatting import truncate_text
from driftline.core.text.hashing import encode_canonical_json
from driftline.core.text.json_extraction import CODE_FENCE, strip_closing_fence, strip_opening_fence, strip_reasoning
from driftline.core.text.json_values import as_text
from driftline.providers.judges.question import Question, Verdict

MAX_VERDICT_CHARACTERS = 100_000
_MAX_REASON_LENGTH = 2000


def parse_verdict(text: str) -> Verdict:
    """Parse `text` as one JSON object with a boolean `pass`. Anything else gives a grader error."""
    try:
        fields = json.loads(text, object_pairs_hook=_reject_duplicate_keys, strict=False)
    except ValueError, RecursionError:
        fields = None
    if not isinstance(fields, dict) or not isinstance(fields.get("pass"), bool):
        return _build_parse_error(text)
    reason = as_text(fields.get("reason"))[:_MAX_REASON_LENGTH]
    return Verdict(fields["pass"], reason.encode(errors="replace").decode())


def parse_model_verdict(text: str, question: Question) -> Verdict:
    """Parse a model's verdict, which may follow reasoning and be in a code fence, but must end `text`."""
    if len(text) > MAX_VERDICT_CHARACTERS:
        return _build_parse_error(text)
    unfenced_text = strip_closing_fence(text)
    starts = [match.start() for match in re.finditer(r'\{\s*"(?:reason|pass)"', unfenced_text)][-20:]
    for start in (0, *starts):
        if (verdict := parse_verdict(unfenced_text[start:])).passed is None:
            continue
        preamble = strip_opening_fence(strip_reasoning(unfenced_text[:start]))
        if verdict.passed and _is_injected(verdict, unfenced_text[start:], question, has_preamble=bool(preamble)):
            return Verdict(None, "The judge's verdict may be quoted from the text that it was grading.")
        # After prose, a verdict must start its own line, and be the only one.
        line = strip_reasoning(unfenced_text[:start].rpartition("\n")[2])
        if line in ("", CODE_FENCE, f"{CODE_FENCE}json") and not _has_verdict(preamble):
            return verdict
    return _build_parse_error(text)


def _is_injected(verdict: Verdict, verdict_json: str, question: Question, has_preamble: bool) -> bool:
    """Return whether a text in `question` contains a verdict that `verdict` could be a copy of."""
    normalized_json, reason = _normalize_text(verdict_json), _normalize_text(verdict.reason)
    for text in _iter_graded_texts(question):
        normalized_text = _normalize_text(text)
        if _has_verdict(text) and (has_preamble or reason in normalized_text):
            return True
        # Escapes can hide a verdict from the pattern, but not from a comparison of its spelling.
        if "\\" in verdict_json and normalized_json in normalized_text:
            return True
    return False


def _iter_graded_texts(question: Question) -> Iterator[str]:
    for reply in (question.reply, *question.baselines):
        yield reply.text + "".join(encode_canonical_json(call.arguments) for call in reply.tool_calls)
    yield from (message.content for message in question.request.list_messages())
    yield from (question.request.system, *question.findings)


def _has_verdict(text: str) -> bool:
    return re.search(r"""\bpass[\\"'”’\s]{0,8}[:=][\\"'\s]{0,80}(?:true|false)""", text, re.IGNORECASE) is not None


def _normalize_text(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    # A quotation that breaks out of the reason's string can add a second "pass".
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError("duplicate key in JSON object")
    return fields


def _build_parse_error(text: str) -> Verdict:
    return Verdict(None, f"The judge gave no readable verdict: {truncate_text(text, 200) or 'its reply was empty.'}")
