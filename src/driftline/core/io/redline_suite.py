"""Convert a redline suite file to a `Suite`."""

from typing import Any

import msgspec

from driftline.core.errors import InputError
from driftline.core.io.files import PathLike
from driftline.core.models.messages import Reply, Request
from driftline.core.models.suite import MAX_BASELINES, Case, Requirement, Suite


class _RedlineCase(msgspec.Struct):
    id: str
    prompt: str
    baseline_response: str
    source_line: int | None = None
    pinned: bool = False
    owner: str | None = None
    note: str | None = None


class _RedlineRequirements(msgspec.Struct):
    include: list[str] = []
    exclude: list[str] = []
    note: str = ""


class _RedlineSuite(msgspec.Struct):
    cases: list[_RedlineCase]
    requirements: dict[str, _RedlineRequirements] = {}
    judgments: dict[str, dict[str, Any]] = {}


def is_redline_suite(head: bytes | bytearray) -> bool:
    return b'"cases"' in head and (b'"baseline_response"' in head or b"redline-suite.schema" in head)


def convert_redline_suite(path: PathLike, content: bytes | bytearray) -> Suite:
    """Convert `content`, read from `path`.

    A redline judgment applies to every reply of its case, so it becomes a note and overrides no finding.
    """
    try:
        redline_suite = msgspec.json.decode(content, type=_RedlineSuite)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{path} is not a whole redline suite: {error}.", "Restore it from git.") from None
    cases: dict[str, Case] = {}
    for redline_case in redline_suite.cases:
        request, rules = (
            Request(redline_case.prompt),
            redline_suite.requirements.get(redline_case.id, _RedlineRequirements()),
        )
        case = cases.get(request.compute_id()) or Case(
            request.compute_id(), request, source_line=redline_case.source_line
        )
        new_requirements = [Requirement("include", text, rules.note) for text in rules.include]
        new_requirements += [Requirement("exclude", text, rules.note) for text in rules.exclude]
        judgment = redline_suite.judgments.get(redline_case.id)
        notes = [
            case.note,
            redline_case.note,
            judgment and f"Marked {judgment.get('status')} in redline. {judgment.get('note', '')}".strip(),
        ]
        cases[case.id] = msgspec.structs.replace(
            case,
            baselines=(*case.baselines, Reply(redline_case.baseline_response))[:MAX_BASELINES],
            pinned=case.pinned or redline_case.pinned,
            owner=case.owner or redline_case.owner or "",
            note=" ".join(note for note in notes if isinstance(note, str) and note),
            requirements=(*case.requirements, *(rule for rule in new_requirements if rule not in case.requirements)),
        )
    return Suite(redacted=False).upsert_cases(*cases.values())
