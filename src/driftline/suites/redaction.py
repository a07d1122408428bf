"""Redact cases and suites that did not come through the log reader."""

from collections.abc import Iterable

from msgspec.structs import replace

from driftline.core.models.messages import Request
from driftline.core.models.suite import Case, Requirement, Suite
from driftline.core.text.formatting import format_count
from driftline.redaction import Redactor, list_pseudonym_spellings
from driftline.redaction.pseudonyms import Pseudonym
from driftline.redaction.redactor import RedactionScope
from driftline.redaction.translation import find_pseudonyms
from driftline.redaction.traversal import map_texts


def _redact_requirement(requirement: Requirement, scope: RedactionScope, pseudonyms: list[Pseudonym]) -> Requirement:
    def redact_string(text: str, name: str) -> str:
        scope.recognize_values(text, pseudonyms)
        if requirement.kind == "regex" or name == "pattern":
            return scope.redact_regex(text)
        return scope.redact_value({name: text}).popitem()[1] if name else scope.redact_value(text)

    value = map_texts(requirement.value, redact_string)
    return replace(scope.redact_value(replace(requirement, value="")), value=value)


def redact_case(case: Case, redactor: Redactor, originals: dict[str, str] | None = None) -> Case:
    """Return `case` with every string redacted and the same id. Add the replaced values to `originals`."""
    # A task's steps are searched one at a time below, so a search of the whole case would repeat that work.
    is_task = any(baseline.steps for baseline in case.baselines)
    if not redactor.enabled or (not (case.requirements or is_task) and redactor.is_clean(case)):
        return case
    scope = redactor.create_scope()
    request = scope.redact_request(case.request)
    baselines = tuple(scope.create_branch().redact_value(reply) for reply in case.baselines)
    # A candidate's row has the request too, so the values that it labels are replaced in every reply that is checked.
    pseudonyms = find_pseudonyms(request) if case.requirements else []
    requirements = tuple(_redact_requirement(rule, scope.create_branch(), pseudonyms) for rule in case.requirements)
    if case.note or case.judgments or case.owner or case.source or case.key:
        scope.redact_value(case.baselines)  # Detects the values that these fields repeat without their label.
    remainder = scope.redact_value(replace(case, request=Request(""), baselines=(), requirements=()))
    if originals is not None:
        originals |= scope.originals
    return replace(remainder, request=request, baselines=baselines, requirements=requirements)


def redact_suite(suite: Suite, redactor: Redactor, originals: dict[str, str] | None = None) -> Suite:
    """Return `suite` under the current rules. A suite that was redacted already keeps its case ids."""
    cases: dict[str, Case] = {}
    for stored_case in suite.cases:
        case = redact_case(stored_case, redactor, originals)
        if not (suite.redacted or case.probe or case.key or case.request == stored_case.request):
            case = replace(case, id=case.request.compute_id())
        if duplicate := cases.get(case.id):  # The two requests spell one value differently.
            case = replace(
                duplicate,
                baselines=duplicate.baselines + case.baselines,
                requirements=duplicate.requirements + case.requirements,
                pinned=duplicate.pinned or case.pinned,
            )
        cases[case.id] = case
    # An excerpt of an unredacted prompt may end inside a value, where no rule detects it.
    excluded_cases = suite.excluded_cases if suite.redacted else ()
    remainder = redactor.redact_value(replace(suite, redacted=True, cases=(), excluded_cases=excluded_cases))
    return (
        replace(remainder, cases=tuple(cases.values())) if suite.redacted else remainder.upsert_cases(*cases.values())
    )


def format_pseudonym_warning(cases: Iterable[Case]) -> str:
    count = sum(bool(list_pseudonym_spellings(case.request)) for case in cases)
    if not count:
        return ""
    return (
        f"{format_count(count, 'request')} with stand-ins, which a live backend cannot look up. Map them to test "
        "accounts under redact.stand_ins in driftline.yaml, or record fresh baselines with "
        "`driftline eval --record-baseline 3`."
    )
