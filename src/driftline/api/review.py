"""Apply a reviewer's actions to a suite, and read the review state of a run's cases."""

from typing import Literal

import msgspec

from driftline.api.catalog import CatalogEntry, RunCatalog
from driftline.api.gate import accept, mark
from driftline.api.suites import pin, require
from driftline.checks.features.reply import ReplyFeatures
from driftline.checks.requirements import find_baseline_violation, find_violation
from driftline.checks.review_id import compute_review_id
from driftline.core.config.settings import Config
from driftline.core.errors import InputError
from driftline.core.io.suite_file import compute_suite_revision, load_suite, require_suite_revision
from driftline.core.models.base import Result
from driftline.core.models.gate_report import CaseResult, GateReport
from driftline.core.models.suite import Case, Requirement
from driftline.core.text.formatting import format_count
from driftline.core.text.hashing import encode_canonical_json
from driftline.runner.provenance import get_default_author

Decision = Literal["", "expected", "regression", "accepted", "required", "removed"]


class ReviewAction(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A request to change one case. It contains no path, so a client cannot choose the file that is written.

    `run` is a catalog key, and `version` is the suite revision that the client last read.
    """

    run: str
    case: str
    version: str
    do: Literal["expected", "regression", "accept", "pin", "unpin", "include", "exclude", "regex"]
    value: str = ""
    note: str = ""


class ReviewState(Result, frozen=True):
    """`decision` is empty until this run's reply has been reviewed. `rules` lists the case's requirements."""

    decision: Decision = ""
    pinned: bool = False
    note: str = ""
    rules: tuple[str, ...] = ()


class ReviewActionResult(Result, frozen=True):
    """The suite revision and the case's review state after an action."""

    version: str
    message: str
    state: ReviewState = msgspec.field(name="standing")


def _violates_new_requirement(case: Case, result: CaseResult) -> bool:
    # A requirement that the run already evaluated is a finding, not a review decision.
    if not result.reply or any(finding.signal == "requirement" for finding in result.findings):
        return False
    features = ReplyFeatures(result.reply)
    return any(find_violation(requirement, features) for requirement in case.requirements)


def _get_review_state(case: Case | None, result: CaseResult) -> ReviewState:
    if case is None:
        return ReviewState("removed")
    judgment = next((judgment for judgment in case.judgments if judgment.reply == result.reply_id), None)
    rules = tuple(f"{rule.kind} {encode_canonical_json(rule.value)}" for rule in case.requirements)
    note = " · ".join(filter(None, (judgment.note, judgment.author))) if judgment else ""
    if judgment and judgment.verdict == "regression":
        return ReviewState("regression", case.pinned, note, rules)
    if result.baseline != result.reply and any(compute_review_id(reply) == result.reply_id for reply in case.baselines):
        return ReviewState("accepted", case.pinned, note, rules)
    decision: Decision = "expected" if judgment else "required" if _violates_new_requirement(case, result) else ""
    return ReviewState(decision, case.pinned, note, rules)


def explain_read_only(entry: CatalogEntry, report: GateReport | None) -> str:
    """Return the reason why the run of `entry`, whose stored report is `report`, cannot be reviewed."""
    if entry.run.is_imported:
        return f"This run is {entry.run.source}'s, so it has no driftline suite for a review to go to."
    if report is None:
        return "This is only the record of a run, without its replies. Review it where it was made."
    if (name := entry.run.suite.name) is None:
        return "This run had no suite file for a review to go to. `driftline suite LOG --out FILE` builds one."
    return f"This run's suite, {name}, is not a driftline suite here. If it has moved: `driftline view SUITE`."


def _require_reviewable(catalog: RunCatalog, entry: CatalogEntry) -> tuple[str, GateReport]:
    """Return the suite path and the report of `entry`. Raise InputError if either is unavailable."""
    path, report = catalog.find_suite_path(entry), catalog.load_report(entry.key)
    if path is None or report is None:
        raise InputError(explain_read_only(entry, report))
    return path, report


def load_review_progress(catalog: RunCatalog, entry: CatalogEntry) -> dict[str, object]:
    """Return the suite revision, the non-default review states by case id, and the ids of the cases to review.

    Raises `InputError` if the run of `entry` is read-only.
    """
    path, report = _require_reviewable(catalog, entry)
    # The revision is read first, so a concurrent edit makes the next action stale instead of going unnoticed.
    revision = compute_suite_revision(path)
    cases = {case.id: case for case in load_suite(path).cases}
    return {
        "run": entry.key,
        "version": revision,
        "standings": {
            result.id: state
            for result in report.cases
            if result.status != "neutral"
            and (state := _get_review_state(cases.get(result.id), result)) != ReviewState()
        },
        "queue": [result.id for result in report.cases if result.reply_id and result.status != "improved"],
    }


def _add_requirement(path: str, result: CaseResult, requirement: Requirement, config: Config) -> tuple[Case, str]:
    case = require(path, result.id, [requirement], config=config)
    added = case.requirements[-1]
    sentences = [f"The case now has {format_count(len(case.requirements), 'requirement')}."]
    if result.reply:
        sentences.append(f"This reply {find_violation(added, ReplyFeatures(result.reply)) or 'meets the new one'}.")
    if violation := find_baseline_violation(added, case):
        sentences.append(f"Its own baseline {violation}, so an unchanged application fails.")
    return case, " ".join(sentences)


def _accept_reply(path: str, run_id: str, case_id: str, config: Config) -> tuple[Case, str]:
    result = accept(path, [case_id], run=run_id, config=config)
    if case_id in result.refused:
        raise InputError(f"Not accepted: {result.refused[case_id]}.")
    message = "Accepted: the reply is now the baseline." if result.accepted else "The reply is a baseline already."
    return load_suite(path).get_case(case_id), message


def apply_review_action(catalog: RunCatalog, action: ReviewAction) -> ReviewActionResult:
    """Apply `action` to the suite of its run. Raise StaleSuiteError if the revision is not `action.version`."""
    entry, config = catalog.get_entry(action.run), catalog.config
    path, report = _require_reviewable(catalog, entry)
    if (result := next((result for result in report.cases if result.id == action.case), None)) is None:
        raise InputError(f"The run has no case {action.case!r}.", "Reload the page.")
    with require_suite_revision(action.version) as revision:
        match action.do:
            case "expected" | "regression":
                author = get_default_author()
                suite = mark(
                    path, [result.id], action.do, note=action.note, author=author, run=entry.run.id, config=config
                )
                case = suite.get_case(result.id)
                message = "Marked as expected." if action.do == "expected" else "Marked as a regression."
            case "accept":
                case, message = _accept_reply(path, entry.run.id, result.id, config)
            case "pin" | "unpin":
                case = pin(path, [result.id], pinned=action.do == "pin").get_case(result.id)
                message = "Pinned: it is always kept, and any suspect on it blocks." if case.pinned else "Unpinned."
            case _:
                requirement = Requirement(action.do, action.value, action.note)
                case, message = _add_requirement(path, result, requirement, config)
    return ReviewActionResult(revision.digest, message, _get_review_state(case, result))
