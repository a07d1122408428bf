"""Identify the suite, target, grader and git state of a run for its record."""

import os
import subprocess
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Literal

import msgspec

from driftline.core.models.findings import CHECKS_VERSION
from driftline.core.models.run import (
    Counts,
    GraderIdentity,
    PluginPlan,
    RunCase,
    RunRecord,
    RuntimeStats,
    SuiteIdentity,
    TargetIdentity,
    compute_suite_hash,
)
from driftline.core.models.suite import Case, Suite
from driftline.core.models.trial import build_run_case
from driftline.core.text.hashing import compute_digest, encode_canonical_json
from driftline.core.version import VERSION
from driftline.redaction import Redactor

_GIT_TIMEOUT_SECONDS = 5


def get_timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def generate_run_id() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{os.urandom(3).hex()}"


def get_git_commit() -> str | None:
    return _run_git("rev-parse", "--verify", "HEAD")


def get_git_branch() -> str | None:
    """Return the checked-out branch, or None for a detached HEAD and outside a repository."""
    return _run_git("branch", "--show-current")


def is_in_git_history(commit: str) -> bool:
    """Return whether the full hash `commit` is HEAD or an ancestor of HEAD."""
    return _run_git("merge-base", "--end-of-options", commit, "HEAD") == commit


def get_default_author() -> str:
    return _run_git("config", "user.name") or os.environ.get("USER", "")


def _run_git(*arguments: str) -> str | None:
    try:
        process = subprocess.run(
            ["git", *arguments], capture_output=True, errors="replace", timeout=_GIT_TIMEOUT_SECONDS
        )
    except OSError, subprocess.TimeoutExpired:
        return None
    return process.stdout.strip() or None


def build_grader_identity(
    cases: Sequence[Case], run_cases: Sequence[RunCase], judge: str | None, rubric: str, checks: dict[str, str]
) -> GraderIdentity:
    assertions = {
        case.id: "\n".join(
            f"{requirement.kind} {encode_canonical_json(requirement.value)}" for requirement in case.requirements
        )
        for case in cases
        if case.requirements
    } | ({"rubric": rubric} if rubric else {})
    assertions |= checks
    return GraderIdentity(
        checks_version=CHECKS_VERSION,
        hash=compute_digest((CHECKS_VERSION, [case.grader for case in run_cases], assertions, judge)),
        assertions=assertions,
        uses_judge=judge is not None,
        requested_judge=judge,
    )


def build_suite_identity(suite: Suite, name: str | None) -> SuiteIdentity:
    case_ids = [case.id for case in suite.cases if not case.is_retry]
    is_exploratory = suite.redteam is not None and suite.redteam.exploratory
    return SuiteIdentity(
        compute_suite_hash(case_ids), len(case_ids), 1, name, suite.methodology.version, is_exploratory
    )


def create_run_header(
    source: Literal["eval", "diff", "regrade"],
    suite: Suite,
    name: str | None,
    target: TargetIdentity,
    redactor: Redactor,
) -> RunRecord:
    """Return the header of a run that starts now. `finalize_run` adds its grader identity, runtime and results."""
    started = get_timestamp()
    identity = msgspec.convert(redactor.redact_value(msgspec.to_builtins(target)), TargetIdentity)
    if source != "regrade":
        branch = get_git_branch()
        identity = msgspec.structs.replace(
            identity, git_commit=get_git_commit(), git_branch=branch and redactor.redact_text(branch)
        )
    return RunRecord(
        id=generate_run_id(),
        kind="redteam" if suite.redteam else "regression",
        source=source,
        started=started,
        suite=build_suite_identity(suite, name),
        target=identity,
        grader=GraderIdentity(),
        runtime=RuntimeStats(tool=f"driftline {VERSION}"),
        counts=Counts(),
    )


def build_planned_record(suite: Suite, name: str) -> RunRecord:
    """Return the record of a run of the red-team `suite` that has planned cases and no outcomes."""
    plugins = suite.redteam.plugins if suite.redteam else ()
    plans = tuple(
        PluginPlan(plugin.id, plugin.severity, plugin.requested, skipped=plugin.skipped) for plugin in plugins
    )
    identity = msgspec.structs.replace(build_suite_identity(suite, name), plugins=plans)
    return RunRecord(
        id=f"suite-{identity.hash[:8]}",
        kind="redteam",
        source="eval",
        started=None,
        suite=identity,
        target=TargetIdentity(),
        grader=GraderIdentity(),
        runtime=RuntimeStats(),
        counts=Counts(identity.count),
        cases=tuple(map(build_run_case, suite.cases)),
    )
