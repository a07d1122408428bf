"""Match rows to cases by the value of a key field."""

from collections import defaultdict
from collections.abc import Sequence

from driftline.checks.matching import CaseMatch, RequestKeys, compute_case_keys
from driftline.core.models.suite import Case


class KeyMatcher:
    """Call `add_request` for each row, then `resolve_matches`.

    A key that `is_declared` by the user is trusted. One that was detected by its field name is used only if its rows
    share a conversation, and if the requests do not show that the cases were renumbered.
    """

    def __init__(self, cases: Sequence[Case], *, is_declared: bool) -> None:
        self.matched_ids: set[str] = set()
        self._is_declared = is_declared
        self._cases: dict[str, list[tuple[Case, RequestKeys]]] = defaultdict(list)
        self._conversations: set[str] = set()
        for case in cases:
            keys = compute_case_keys(case)
            self._conversations.add(keys.conversation.digest)
            if case.key:
                self._cases[case.key].append((case, keys))
        self._logged_conversations: set[str] = set()
        self._variants: dict[str, set[str | int]] = defaultdict(set)
        self._assigned: dict[tuple[str, str | int], list[tuple[Case, RequestKeys]]] = {}

    def _get_variant(self, keys: RequestKeys) -> str | int:
        """Return what distinguishes the rows of one key. Under a declared key, that is only their step in a task."""
        return keys.reply_count if self._is_declared else keys.conversation.digest

    def add_request(self, keys: RequestKeys) -> None:
        if keys.conversation.digest in self._conversations:
            self._logged_conversations.add(keys.conversation.digest)
        if keys.key in self._cases and (self._is_declared or len(self._variants[keys.key]) < 2):
            self._variants[keys.key].add(self._get_variant(keys))

    def resolve_matches(self) -> None:
        for key, variants in self._variants.items():
            entries = self._cases[key]
            is_unique = len(entries) == len(variants) == 1
            for case, keys in entries:
                variant = next(iter(variants)) if is_unique else keys.reply_count
                if self._is_declared:
                    is_match = variant in variants
                else:
                    is_match = is_unique and not self._is_renumbered(keys.conversation.digest, variant)
                if is_match:
                    self._assigned.setdefault((key, variant), []).append((case, keys))
                    self.matched_ids.add(case.id)

    def _is_renumbered(self, case_conversation: str, row_conversation: str | int) -> bool:
        return case_conversation != row_conversation and (
            row_conversation in self._conversations or case_conversation in self._logged_conversations
        )

    def find_matches(self, keys: RequestKeys) -> list[CaseMatch]:
        return [
            _build_match(case, case_keys, keys)
            for case, case_keys in self._assigned.get((keys.key, self._get_variant(keys)), ())
        ]


def _build_match(case: Case, case_keys: RequestKeys, row_keys: RequestKeys) -> CaseMatch:
    """Pseudonyms correspond by position only in texts that are otherwise equal."""
    for expected, actual in ((case_keys.request, row_keys.request), (case_keys.conversation, row_keys.conversation)):
        if expected.digest == actual.digest and len(expected.pseudonyms) == len(actual.pseudonyms):
            return CaseMatch(case, expected.pseudonyms, "key")
    return CaseMatch(case, (), "key")
