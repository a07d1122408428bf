"""Check a reply whose pseudonyms may come from another key than those of its case."""

from collections.abc import Collection

from driftline.checks.features.reply import ReplyFeatures
from driftline.checks.requirements import find_violation
from driftline.core.models.messages import Reply
from driftline.core.models.suite import Case, Requirement
from driftline.redaction.secret_key import KEY_VARIABLE
from driftline.redaction.translation import (
    PseudonymAlignment,
    align_pseudonyms,
    drop_displaced_check_digits,
    find_pseudonyms,
    has_pseudonyms,
)

UNDECIDED_BASELINE = (
    f"its baseline has a value that was redacted under another key or none; set {KEY_VARIABLE} to the suite's key, "
    "or accept the reply"
)
UNDECIDED_REQUIREMENT = (
    f"cannot be checked against a requirement that was redacted under another key or none; set {KEY_VARIABLE} to the "
    "suite's key, or add the requirement again"
)


def _align_reply(
    case: Case, expected_value: object, reply: Reply, resolved: Collection[str], *, is_one_to_one: bool = True
) -> PseudonymAlignment[Reply]:
    expected = [pseudonym for pseudonym in find_pseudonyms(expected_value) if pseudonym.text not in resolved]
    if not expected:
        return PseudonymAlignment(reply, reply)
    in_request = find_pseudonyms(case.request)
    shared = {pseudonym.text for pseudonym in in_request}
    return align_pseudonyms(
        reply, drop_displaced_check_digits(expected, in_request), shared, is_one_to_one=is_one_to_one
    )


def align_with_baselines(case: Case, reply: Reply, resolved: Collection[str]) -> PseudonymAlignment[Reply]:
    """`resolved` are the pseudonyms that pairing translated by position, which no other one in `reply` can equal."""
    if not has_pseudonyms(reply):
        return PseudonymAlignment(reply, reply)
    return _align_reply(case, (case.baselines, case.request), reply, resolved)


def find_redacted_violation(
    case: Case, requirement: Requirement, reply: ReplyFeatures, resolved: Collection[str]
) -> str | None:
    """Return how a redacted `reply` violates `requirement`, `UNDECIDED_REQUIREMENT`, or None."""
    if requirement.kind == "exclude":
        # A legacy requirement was numbered apart from its request, so an equal counter may mean another value.
        counters = {pseudonym.text for pseudonym in find_pseudonyms(requirement.value) if not pseudonym.key_id}
        resolved = set(resolved) - counters
    alignment = _align_reply(case, requirement.value, reply.reply, resolved, is_one_to_one=False)
    violation = find_violation(
        requirement, reply if alignment.if_equal is reply.reply else ReplyFeatures(alignment.if_equal)
    )
    if alignment.if_different is alignment.if_equal:
        return violation
    is_decided = bool(violation) == bool(find_violation(requirement, ReplyFeatures(alignment.if_different)))
    return violation if is_decided else UNDECIDED_REQUIREMENT


def find_raw_violation(
    case: Case,
    requirement: Requirement,
    redacted_reply: Reply,
    raw_reply: Reply,
    resolved: Collection[str],
) -> str | None:
    """Check `raw_reply`, and `redacted_reply` too if `requirement` has a pseudonym, which only that one can hold."""
    raw_violation = find_violation(requirement, ReplyFeatures(raw_reply))
    if not find_pseudonyms(requirement.value):
        return raw_violation
    violation = find_redacted_violation(case, requirement, ReplyFeatures(redacted_reply), resolved)
    return raw_violation or violation if requirement.kind == "exclude" else raw_violation and violation
