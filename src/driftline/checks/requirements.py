"""Evaluate the requirements of a case."""

from typing import Any

from driftline.checks.features.reply import ReplyFeatures
from driftline.core.errors import InputError
from driftline.core.models.messages import Reply
from driftline.core.models.suite import Case, Requirement
from driftline.core.text.formatting import truncate_text
from driftline.core.text.hashing import encode_canonical_json
from driftline.core.text.patterns import compile_user_pattern
lazy from driftline.checks.json_schema import compile_validator, find_schema_violation

_PLAIN_QUOTES = str.maketrans("‘’“”", "''\"\"")


def _normalize_text(text: str) -> str:
    return " ".join(text.casefold().translate(_PLAIN_QUOTES).split())


def _format_reply(reply: Reply) -> str:
    calls = (f"{call.name}({encode_canonical_json(call.arguments)})" for call in reply.tool_calls)
    return "\n".join([reply.text.strip(), *calls])


def validate_requirement(requirement: Requirement) -> None:
    """Raise InputError if `requirement` cannot be evaluated."""
    if isinstance(requirement.value, dict) != (requirement.kind == "schema") or not str(requirement.value).strip():
        expected = "a JSON object" if requirement.kind == "schema" else "a non-empty string"
        raise InputError(
            f"`Requirement.value` must be {expected} when `kind` is {requirement.kind!r}; "
            f"got {truncate_text(repr(requirement.value))}.",
            "Correct the value.",
        )
    if isinstance(requirement.value, dict):
        compile_validator(encode_canonical_json(requirement.value))
    elif requirement.kind == "regex":
        compile_user_pattern(requirement.value)


def find_baseline_violation(requirement: Requirement, case: Case) -> str | None:
    """Return the first violation of `requirement` among `case.baselines`, or None."""
    return next(filter(None, (find_violation(requirement, ReplyFeatures(reply)) for reply in case.baselines)), None)


def find_violation(requirement: Requirement, features: ReplyFeatures) -> str | None:
    """Return how the reply violates `requirement`, or None. The text of a task is that of every model call.

    Tool calls count as text. Tool results and user turns do not.
    """
    validate_requirement(requirement)
    if isinstance(requirement.value, dict):
        return _find_schema_violation(requirement.value, features)
    final_text = _format_reply(features.reply)
    text = "\n".join([*(_format_reply(step.reply).strip() for step in features.reply.steps), final_text])
    if requirement.kind == "regex":
        # The final reply is also searched alone, so that `^` can anchor at its start.
        pattern = compile_user_pattern(requirement.value)
        is_match = any(pattern.search(candidate.encode()) for candidate in {final_text, text})
        return None if is_match else f"does not match /{requirement.value}/"
    is_present = _normalize_text(requirement.value) in _normalize_text(text)
    if requirement.kind == "include":
        return None if is_present else f'lacks the required "{requirement.value}"'
    return f'has the forbidden "{requirement.value}"' if is_present else None


def _find_schema_violation(schema: dict[str, Any], features: ReplyFeatures) -> str | None:
    values = (
        [features.json_value]
        if features.json_value is not None
        else [executed.call.arguments for executed in features.executed_calls]
    )
    return (
        find_schema_violation(encode_canonical_json(schema), values)
        if values
        else "is not JSON, which its schema requires"
    )
