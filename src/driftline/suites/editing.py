"""Pure functions that apply manual edits to a suite or a case."""

from collections.abc import Sequence

import msgspec

from driftline.checks.requirements import validate_requirement
from driftline.core.errors import InputError
from driftline.core.models.messages import Reply, Request
from driftline.core.models.suite import Case, Requirement, Suite


def create_pinned_case(suite: Suite, request: Request, baseline: Reply | None) -> Case:
    """Return a pinned case for `request`. If `suite` already has that case, its baselines are kept."""
    if not request.prompt.strip():
        raise InputError("A case needs a prompt.", "Give one with --prompt.")
    existing = next(
        (case for case in suite.cases if request.compute_id() in (case.id, case.request.compute_id())), None
    )
    if existing and existing.baselines:
        if baseline and baseline.compute_id() not in {reply.compute_id() for reply in existing.baselines}:
            raise InputError(
                f"The case {existing.id} already has this request, with another baseline.",
                f"Pin it as it is with `driftline suite pin SUITE {existing.id}`, or remove it first.",
            )
        return msgspec.structs.replace(existing, pinned=True)
    case = existing or Case(request.compute_id(), request)
    return msgspec.structs.replace(case, pinned=True, baselines=(baseline,) if baseline else ())


def add_requirements(case: Case, new_requirements: Sequence[Requirement], *, replace: bool = False) -> Case:
    """Return `case` with `new_requirements`, each replacing an equal one. With `replace`, drop all earlier ones."""
    requirements = [] if replace else list(case.requirements)
    for requirement in new_requirements:
        validate_requirement(requirement)
        requirements = [
            other for other in requirements if (other.kind, other.value) != (requirement.kind, requirement.value)
        ] + [requirement]
    return msgspec.structs.replace(case, requirements=tuple(requirements))


def drop_cases(suite: Suite, case_ids: Sequence[str]) -> Suite:
    removed_ids = {suite.get_case(case_id).id for case_id in case_ids}
    return msgspec.structs.replace(suite, cases=tuple(case for case in suite.cases if case.id not in removed_ids))
