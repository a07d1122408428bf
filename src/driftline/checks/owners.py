"""Compute the group of a case, and assign its owner."""

from collections.abc import Iterable, Sequence

import msgspec

from driftline.checks.features.signature import Signature, compute_signature
from driftline.core.config.settings import OwnerRule
from driftline.core.models.messages import Reply
from driftline.core.models.suite import Case
from driftline.core.text.patterns import compile_user_pattern


def compute_case_signature(case: Case) -> Signature:
    return compute_signature(case.request, case.baselines[0] if case.baselines else Reply())


def assign_owners(cases: Iterable[Case], rules: Sequence[OwnerRule]) -> list[Case]:
    """Return `cases`, where each case without an owner has that of the first matching rule."""
    patterns = [(compile_user_pattern(f"(?i){rule.match}"), rule.owner) for rule in rules]

    def assign_owner(case: Case) -> Case:
        if case.owner or not patterns:
            return case
        texts = [
            text.encode() for text in (case.request.prompt, case.request.system, compute_case_signature(case).name)
        ]
        owner = next((owner for pattern, owner in patterns if any(map(pattern.search, texts))), "")
        return msgspec.structs.replace(case, owner=owner)

    return [assign_owner(case) for case in cases]
