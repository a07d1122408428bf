"""Match the requests of a log to cases, even if their volatile values differ or different keys redacted them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from msgspec.structs import replace

from driftline.checks.pairing.volatile import mask_volatile_values
from driftline.core.models.messages import Message, Request
from driftline.core.models.suite import Case
from driftline.core.text.hashing import compute_digest
from driftline.redaction.pseudonyms import Pseudonym, parse_pseudonym
from driftline.redaction.secret_key import KEY_VARIABLE
from driftline.redaction.translation import (
    Precision,
    drop_displaced_check_digits,
    get_comparison_key,
    get_precision,
    has_pseudonyms,
    replace_pseudonyms,
)

# In order of precedence.
PairingMethod = Literal["key", "request", "masked_request", "conversation", "question"]


class RequestTemplate(NamedTuple):
    """`digest` is of a request with a placeholder for each of its `pseudonyms`, so it is equal under every key."""

    digest: str
    pseudonyms: tuple[str, ...] = ()


class RequestKeys(NamedTuple):
    """All but `identity` and `unmasked_conversation` are computed with volatile values masked.

    `key` is the value of the row's key field. `reply_count` counts the assistant turns after the first user turn.
    """

    identity: str
    masked_identity: str
    request: RequestTemplate
    conversation: RequestTemplate
    unmasked_conversation: RequestTemplate | None = None
    key: str = ""
    reply_count: int = 0


def _mask_pseudonyms[Value](value: Value, indexes: dict[str, int]) -> Value:
    return replace_pseudonyms(value, lambda pseudonym: f"\0{indexes.setdefault(pseudonym.text, len(indexes))}\0")


def _strip_call_ids(turns: tuple[Message, ...]) -> tuple[Message, ...]:
    return tuple(
        replace(turn, tool_calls=tuple(replace(call, id="") for call in turn.tool_calls), tool_call_id="", name="")
        for turn in turns
    )


def _compute_templates(request: Request, identity: str) -> tuple[RequestTemplate, RequestTemplate]:
    """Return the templates of `request`, whose id is `identity`, and of its conversation."""
    if not has_pseudonyms(request):
        return RequestTemplate(identity), RequestTemplate(request.compute_conversation_id())
    indexes: dict[str, int] = {}
    history, steps = _strip_call_ids(request.history), _strip_call_ids(request.steps)
    masked = _mask_pseudonyms(Request(request.prompt, "", history, steps, request.attachments), indexes)
    conversation = RequestTemplate(masked.compute_conversation_id(), tuple(indexes))
    system, tools, parameters = _mask_pseudonyms((request.system, request.tools, request.defining_parameters), indexes)
    masked = replace(masked, system=system, tools=tools, parameters=parameters)
    return RequestTemplate(masked.compute_id(), tuple(indexes)), conversation


def count_replies(request: Request) -> int:
    """Return the number of assistant turns after the first user turn, which is the index of the call in its task."""
    roles = [message.role for message in request.list_messages()]
    return roles[roles.index("user") :].count("assistant")


def _build_keys(request: Request, masked: Request, key: str, identity: str = "") -> RequestKeys:
    identity, reply_count = identity or request.compute_id(), count_replies(request) if key else 0
    templates = _compute_templates(request, identity)
    if masked is request:
        return RequestKeys(identity, identity, *templates, None, key, reply_count)
    masked_identity = masked.compute_id()
    masked_templates = _compute_templates(masked, masked_identity)
    return RequestKeys(identity, masked_identity, *masked_templates, templates[1], key, reply_count)


def compute_request_keys(request: Request, key: str = "", identity: str = "") -> RequestKeys:
    """`identity` is the id of `request`, if the caller has computed it."""
    return _build_keys(request, mask_volatile_values(request), key, identity)


def compute_exact_keys(request: Request, identity: str) -> RequestKeys:
    """Return the keys of a `request` whose `identity` is the id of a case. It needs only its pseudonyms."""
    if has_pseudonyms(request):
        return compute_request_keys(request, identity=identity)
    return RequestKeys(identity, identity, RequestTemplate(""), RequestTemplate(""))


def compute_case_keys(case: Case) -> RequestKeys:
    """A probe is never masked, because its marker may look like a request id."""
    masked = case.request if case.probe else mask_volatile_values(case.request, case.baselines)
    return _build_keys(case.request, masked, case.key)


class CaseMatch(NamedTuple):
    """`pseudonyms` are those of the case's template, in the order of the row's. Empty if they do not correspond."""

    case: Case
    pseudonyms: tuple[str, ...] = ()
    method: PairingMethod = "request"


class _CaseGroup:
    """Cases that some requests cannot be told apart from, and the first few of those requests.

    A legacy case stands for every request with its template, since its pseudonyms did not separate values.
    """

    def __init__(self, *, is_legacy: bool, is_exact: bool) -> None:
        self.is_legacy, self.is_exact = is_legacy, is_exact
        self.matches: list[CaseMatch] = []
        self.variants: dict[str, None] = {}
        self.claimed_variants: dict[str, None] = {}

    def get_variant(self, keys: RequestKeys) -> str:
        return keys.request.digest if self.is_legacy else keys.masked_identity


_GroupTable = dict[tuple[Precision, ...], dict[object, _CaseGroup]]


class _TemplateIndex:
    def __init__(self, entries: Iterable[tuple[Case, RequestTemplate]], method: PairingMethod) -> None:
        self.groups: list[_CaseGroup] = []
        self._matches: dict[str, list[CaseMatch]] = defaultdict(list)
        self._tables: dict[object, _GroupTable] = {}
        for case, template in entries:
            self._matches[template.digest].append(CaseMatch(case, template.pseudonyms, method))

    def find_groups(self, template: RequestTemplate) -> list[_CaseGroup]:
        if template.digest not in self._matches:
            return []
        actual = drop_displaced_check_digits(list(map(parse_pseudonym, template.pseudonyms)))
        # Requests with one profile are compared to each case at the same precisions, so they share a hash table.
        profile = template.digest, tuple((pseudonym.key_id, bool(pseudonym.check_digits)) for pseudonym in actual)
        if profile not in self._tables:
            self._tables[profile] = self._build_table(self._matches[template.digest], actual)
        groups = (
            table.get(tuple(map(get_comparison_key, actual, precisions, strict=True)))
            for precisions, table in self._tables[profile].items()
        )
        return [group for group in groups if group]

    def _build_table(self, matches: list[CaseMatch], actual: list[Pseudonym]) -> _GroupTable:
        tables: _GroupTable = defaultdict(dict)
        for match in matches:
            expected = drop_displaced_check_digits(list(map(parse_pseudonym, match.pseudonyms)))
            if len(expected) != len(actual):  # One text spells a placeholder itself.
                continue
            precisions = tuple(map(get_precision, expected, actual, strict=True))
            key_ids = {
                pseudonym.key_id
                for pseudonym, precision in zip(expected, precisions, strict=True)
                if precision != "exact"
            }
            key = tuple(map(get_comparison_key, expected, precisions, strict=True))
            if key not in tables[precisions]:
                tables[precisions][key] = _CaseGroup(is_legacy=True, is_exact=not key_ids)
                self.groups.append(tables[precisions][key])
            group = tables[precisions][key]
            group.is_legacy &= key_ids == {""}
            group.matches.append(match)
        return tables


def _compute_expectation_digest(match: CaseMatch) -> str:
    """Equal for two cases that differ only in the pseudonyms of their requests."""
    case, indexes = match.case, {text: index for index, text in enumerate(match.pseudonyms)}
    replies = [
        replace(reply, tool_calls=tuple(replace(call, id="") for call in reply.tool_calls)) for reply in case.baselines
    ]
    masked = _mask_pseudonyms((replies, case.requirements), indexes)
    return compute_digest((masked, list(indexes)[len(match.pseudonyms) :], case.pinned, case.judgments))


class CaseMatcher:
    """Pairs by request or, failing that, by conversation. Call `add_request` for each row, then `resolve_matches`."""

    def __init__(self, cases: Sequence[Case]) -> None:
        self.ambiguous: dict[str, str] = {}
        self._cases = cases
        self._by_id = {case.id: case for case in cases}
        self.matched_ids: set[str] = set()
        self._exact_ids: set[str] = set()
        self._assigned: dict[tuple[_CaseGroup, str], list[CaseMatch]] = {}

    @cached_property
    def _by_identity(self) -> dict[str, list[Case]]:
        """The cases whose id is not their request's, such as those that were redacted after they were stored."""
        by_identity = defaultdict(list)
        for case in self._cases:
            if not case.probe and (identity := case.request.compute_id()) != case.id:
                by_identity[identity].append(case)
        return by_identity

    @cached_property
    def _by_masked_identity(self) -> dict[str, list[Case]]:
        by_identity = defaultdict(list)
        for case in self._cases:
            if not case.probe and (masked := mask_volatile_values(case.request, case.baselines)) is not case.request:
                by_identity[masked.compute_id()].append(case)
        return by_identity

    @property
    def is_complete(self) -> bool:
        return len(self.matched_ids) == len(self._by_id)

    @cached_property
    def _request_index(self) -> _TemplateIndex:
        # A probe's id holds more than its request, so probes always pair by conversation.
        cases = (case for case in self._cases if not case.probe and has_pseudonyms(case.request))
        return _TemplateIndex(((case, compute_case_keys(case).request) for case in cases), "request")

    @cached_property
    def _conversation_index(self) -> _TemplateIndex:
        entries = ((case, compute_case_keys(case).conversation) for case in self._cases)
        return _TemplateIndex(entries, "conversation")

    def _find_exact_cases(self, keys: RequestKeys) -> list[Case]:
        renamed = self._by_identity.get(keys.identity, [])
        return [self._by_id[keys.identity], *renamed] if keys.identity in self._by_id else renamed

    def _find_masked_cases(self, keys: RequestKeys) -> list[Case]:
        return [] if keys.masked_identity == keys.identity else self._by_masked_identity.get(keys.masked_identity, [])

    def _find_groups(self, keys: RequestKeys, *, is_claimed: bool) -> list[_CaseGroup]:
        groups = self._request_index.find_groups(keys.request) if keys.request.pseudonyms else []
        if groups or is_claimed:
            return groups
        groups = self._conversation_index.find_groups(keys.unmasked_conversation) if keys.unmasked_conversation else []
        return groups or self._conversation_index.find_groups(keys.conversation)

    def add_request(self, keys: RequestKeys) -> bool:
        """Record a row's request. Return whether it may belong to a case."""
        exact_cases = self._find_exact_cases(keys)
        cases = exact_cases or self._find_masked_cases(keys)
        for case in cases:
            self.matched_ids.add(case.id)
            if exact_cases:
                self._exact_ids.add(case.id)
        groups = self._find_groups(keys, is_claimed=bool(cases))
        for group in groups:
            variants = group.claimed_variants if cases else group.variants
            if len(variants) <= len(group.matches):
                variants[group.get_variant(keys)] = None
        return bool(cases or groups)

    def resolve_matches(self) -> None:
        """Assign requests to the cases without an exact match, and fill `ambiguous` with the reasons for the rest."""
        if self.is_complete:
            return
        # Under another key, a row with other system text may be a case's own, and the row with the same text not.
        contested_ids = {
            match.case.id for group in self._conversation_index.groups if group.variants for match in group.matches
        }
        for group in (*self._request_index.groups, *self._conversation_index.groups):
            matches = [match for match in group.matches if match.case.id not in self.matched_ids]
            matches.sort(key=lambda match: (match.case.source, match.case.source_line or 0))
            variants = list(group.variants or group.claimed_variants)
            if not (matches and variants):
                continue
            by_conversation = matches[0].method == "conversation"
            doubtful_ids = self.ambiguous.keys() if by_conversation else contested_ids
            is_doubtful = any(match.case.id in doubtful_ids for match in matches)
            is_balanced = len(matches) == len(variants) and not is_doubtful
            is_one_request = len(variants) == 1 < len(matches) and not is_doubtful and _is_one_request(matches)
            if is_one_request or (group.is_legacy and not by_conversation):
                self._assigned[group, variants[0]] = matches
            elif is_balanced and (len(matches) == 1 or _is_interchangeable(group, matches)):
                self._assigned |= {(group, variant): [match] for variant, match in zip(variants, matches, strict=True)}
            else:
                reason = (
                    "its conversation is there under several other system texts"
                    if group.is_exact or group.is_legacy
                    else f"its request was redacted under another key and is ambiguous; set {KEY_VARIABLE} to that key"
                )
                self.ambiguous |= dict.fromkeys((match.case.id for match in matches), reason)
                continue
            self.matched_ids.update(match.case.id for match in matches)

    def find_matches(self, keys: RequestKeys) -> list[CaseMatch]:
        matches = [CaseMatch(case, keys.request.pseudonyms) for case in self._find_exact_cases(keys)]
        if not matches and (cases := self._find_masked_cases(keys)):
            cases = [case for case in cases if case.id not in self._exact_ids] or cases[:1]
            matches = [CaseMatch(case, keys.request.pseudonyms, "masked_request") for case in cases]
        for group in self._find_groups(keys, is_claimed=bool(matches)) if self._assigned else ():
            matches += self._assigned.get((group, group.get_variant(keys)), ())
        return matches

    def find_ambiguous_cases(self, keys: RequestKeys) -> list[Case]:
        """Return the unmatched cases that this request may belong to."""
        groups = self._find_groups(keys, is_claimed=False) if self.ambiguous else ()
        return [match.case for group in groups for match in group.matches if match.case.id in self.ambiguous]


def _is_one_request(matches: list[CaseMatch]) -> bool:
    """Return whether the requests of `matches` differ at most in volatile values."""
    return len({compute_case_keys(match.case).masked_identity for match in matches}) == 1


def _is_interchangeable(group: _CaseGroup, matches: list[CaseMatch]) -> bool:
    """Return whether every assignment of requests to `matches` gives the same results."""
    return not (group.is_exact or group.is_legacy) and len(set(map(_compute_expectation_digest, matches))) == 1


def get_translation(keys: RequestKeys, match: CaseMatch) -> dict[str, str]:
    """Return the case's pseudonym for each one in the row's request, by position."""
    if not match.pseudonyms:
        return {}
    # The pseudonyms of a conversation are a prefix of those of its request. A masked value may be one more.
    templates = (keys.request, keys.conversation, keys.unmasked_conversation)
    for template in templates[1:] if match.method == "conversation" else templates:
        if template and len(template.pseudonyms) == len(match.pseudonyms):
            return dict(zip(template.pseudonyms, match.pseudonyms, strict=True))
    return {}
