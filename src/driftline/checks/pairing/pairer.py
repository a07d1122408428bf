"""Pair rows with cases by each method in turn: key, request, masked request, conversation, question."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import cycle, islice
from typing import NamedTuple

from driftline.checks.matching import CaseMatch, CaseMatcher, RequestKeys
from driftline.checks.pairing.volatile import mask_volatile_values
from driftline.core.models.messages import Request
from driftline.core.models.suite import Case
lazy from driftline.checks.pairing.keys import KeyMatcher
lazy from driftline.checks.pairing.question import (
    RequestSample,
    Template,
    compute_setup_digest,
    has_substituted_value,
    infer_templates,
)

# Yields the keys of each row, with a function that loads its request. Each call starts at the first row.
type RowReader = Callable[[], Iterable[tuple[RequestKeys, Callable[[], Request]]]]


class _QuestionGroup(NamedTuple):
    """The cases and rows with one question. They pair only if each side has a single setup."""

    template: frozenset[str]
    cases: list[Case]
    case_setups: set[str]
    row_setups: set[str]


class RequestPairer:
    """Call `add_request` for each row, then `resolve_matches`. Memory grows with the cases and their rows only."""

    def __init__(self, cases: Sequence[Case], *, is_key_declared: bool) -> None:
        self._cases, self._is_key_declared = cases, is_key_declared
        has_keys = any(case.key for case in cases)
        self._key_matcher = KeyMatcher(cases, is_declared=is_key_declared) if has_keys else None
        self._matcher = CaseMatcher(cases)
        self._question_groups: dict[str, _QuestionGroup] = {}
        self._question_matches: dict[str, list[CaseMatch]] = {}

    @property
    def ambiguous_reasons(self) -> dict[str, str]:
        """By case id, why a case was not paired with a row that may be its own."""
        return self._matcher.ambiguous

    def add_request(self, keys: RequestKeys) -> bool:
        """Record a row's request. Return whether `resolve_matches` must be able to read the row."""
        if self._key_matcher:
            self._key_matcher.add_request(keys)
            return True
        return self._matcher.add_request(keys) or not self._matcher.is_complete

    def resolve_matches(self, read_rows: RowReader) -> None:
        if self._key_matcher:
            self._key_matcher.resolve_matches()
            self._matcher.matched_ids |= self._key_matcher.matched_ids
            for keys, _ in read_rows():
                if not self._key_matcher.find_matches(keys):
                    self._matcher.add_request(keys)
        self._matcher.resolve_matches()
        if not self._matcher.is_complete:
            self._match_questions(read_rows)

    def find_matches(self, keys: RequestKeys) -> list[CaseMatch]:
        if self._key_matcher and (matches := self._key_matcher.find_matches(keys)):
            return matches
        matches = self._matcher.find_matches(keys) or self._question_matches.get(keys.masked_identity, [])
        if self._key_matcher is None:
            return matches
        if self._is_key_declared and keys.key:
            return [match for match in matches if not match.case.key]
        return [match for match in matches if match.case.id not in self._key_matcher.matched_ids] or matches[:1]

    def is_other_case(self, keys: RequestKeys, case: Case) -> bool:
        """Return whether the keys show that the row is not a sample of `case`, whatever its request."""
        if not (self._key_matcher and keys.key and case.key) or keys.key == case.key:
            return False
        return self._is_key_declared or case.id in self._key_matcher.matched_ids

    def is_duplicate(self, keys: RequestKeys) -> bool:
        """Return whether a new case for this row may duplicate an existing one."""
        cases = [match.case for match in self.find_matches(keys)] + self._matcher.find_ambiguous_cases(keys)
        if group := self._question_groups.get(keys.masked_identity):
            cases += [case for case in group.cases if case.id in self.ambiguous_reasons]
        return not all(self.is_other_case(keys, case) for case in cases)

    def _read_unmatched_rows(self, read_rows: RowReader) -> Iterator[tuple[RequestKeys, Callable[[], Request]]]:
        return (row for row in read_rows() if not self.find_matches(row[0]))

    def _iter_masked_cases(self) -> Iterator[tuple[Case, Request]]:
        for case in self._cases:
            if not case.probe:  # Probes that differ only in their template are different attacks.
                yield case, mask_volatile_values(case.request, case.baselines)

    def _infer_templates(self, read_rows: RowReader) -> tuple[Template, Template] | None:
        """Return the templates of the cases and of the log, or None if every row has a case."""
        baseline, candidate = RequestSample(), RequestSample()
        for keys, load_request in self._read_unmatched_rows(read_rows):
            if candidate.accepts_digest(keys.conversation.digest):
                candidate.add_request(keys.conversation.digest, mask_volatile_values(load_request()))
        if not candidate:
            return None
        for case, request in self._iter_masked_cases():
            digest = request.compute_conversation_id()
            for sample in (baseline, candidate) if case.id in self._matcher.matched_ids else (baseline,):
                if sample.accepts_digest(digest):
                    sample.add_request(digest, request)
        return infer_templates(baseline, candidate)

    def _match_questions(self, read_rows: RowReader) -> None:
        if (templates := self._infer_templates(read_rows)) is None:
            return
        groups: dict[str, _QuestionGroup] = {}
        shared_templates: dict[frozenset[str], frozenset[str]] = {}
        for case, request in self._iter_masked_cases():
            if question := templates[0].extract_question(request):
                template = shared_templates.setdefault(question.template, question.template)
                group = groups.setdefault(question.digest, _QuestionGroup(template, [], set(), set()))
                group.cases.append(case)
                group.case_setups.add(compute_setup_digest(request, question))
        identities = defaultdict(list)
        for keys, load_request in self._read_unmatched_rows(read_rows):
            if keys.masked_identity in self._question_groups:
                continue
            request = mask_volatile_values(load_request())
            if not (question := templates[1].extract_question(request)) or question.digest not in groups:
                continue
            group = groups[question.digest]
            if not has_substituted_value(group.template, question.template):
                group.row_setups.add(compute_setup_digest(request, question))
                self._question_groups[keys.masked_identity] = group
                identities[question.digest].append(keys.masked_identity)
        for digest, row_identities in identities.items():
            # Such cases and rows are interchangeable, so they are assigned in rotation, which keeps the work linear.
            cases = self._resolve_question(groups[digest])
            pairs = zip(cycle(row_identities), cycle(cases), strict=False)
            for identity, case in islice(pairs, max(len(row_identities), len(cases))):
                self._question_matches.setdefault(identity, []).append(CaseMatch(case, (), "question"))

    def _resolve_question(self, group: _QuestionGroup) -> list[Case]:
        """Return the cases that receive the rows of `group`."""
        unmatched = [case for case in group.cases if case.id not in self._matcher.matched_ids]
        if len(group.case_setups) > 1 or len(group.row_setups) > 1:
            for case in unmatched:
                self.ambiguous_reasons.setdefault(case.id, "its question is there under several templates")
            return []
        # A row that reorders the passages of a paired case is another reply to it. One with another setup is not.
        return unmatched or (group.cases[:1] if group.case_setups == group.row_setups else [])
