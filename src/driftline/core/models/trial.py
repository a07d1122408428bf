"""A trial: one execution of one case, as the run store and the reply cache hold it."""

from typing import Self

import msgspec
from msgspec.structs import replace

from driftline.core.models.base import Record
from driftline.core.models.messages import Reply
from driftline.core.models.run import Grade, RunCase, TokenCounts
from driftline.core.models.suite import Case
from driftline.core.text.formatting import truncate_text
from driftline.core.text.hashing import compute_digest
lazy from driftline.core.text.similarity import MAX_PROBE_CHARACTERS


class TrialResult(Record, frozen=True):
    """The result of repeat number `repeat` of the case whose id is `case`.

    `reply` is redacted, and None after an `error`. `raw_requirement_results` is None unless redaction changed it.
    `replayed` describes the cache that served the reply. A `resample` is an unplanned trial that tests a suspect.
    `baseline_hash` identifies the case's baselines when a run first stored this trial, and is empty if unknown.
    `resolved` is `Candidate.resolved_pseudonyms`.
    """

    case: str
    repeat: int = 0
    reply: Reply | None = None
    error: str = ""
    raw_requirement_results: dict[str, str] | None = msgspec.field(default=None, name="standing")
    grade: Grade | None = None
    replayed: str = ""
    resample: bool = False
    served_model: str = ""
    fingerprint: str = ""
    tokens: TokenCounts | None = None
    baseline_hash: str = ""
    is_call_path_missing: bool = False
    resolved: tuple[str, ...] = ()

    @property
    def is_redacted(self) -> bool:
        """Whether `reply` differs from the raw reply."""
        return self.raw_requirement_results is not None

    @property
    def has_failing_grade(self) -> bool:
        return self.grade is not None and self.grade.passed is False

    def discard_grade(self) -> Self:
        """Return the trial without `grade`. A failing grade is kept if redaction may have removed its evidence."""
        return self if self.is_redacted and self.has_failing_grade else replace(self, grade=None)


def compute_baseline_hash(case: Case) -> str:
    return compute_digest(sorted(baseline.compute_id() for baseline in case.baselines))


def build_run_case(case: Case) -> RunCase:
    """Return the entry for `case` in a run record, with a hash of everything that is expected of its replies."""
    expectations = (
        case.baselines,
        [(requirement.kind, requirement.value) for requirement in case.requirements],
        [(judgment.reply, judgment.verdict) for judgment in case.judgments],
        case.pinned,
    )
    if (probe := case.probe) is None:
        return RunCase(case.id, truncate_text(case.request.prompt), compute_digest(expectations))
    prompt = (probe.base or case.request.prompt)[:MAX_PROBE_CHARACTERS]
    return RunCase(
        case.id, prompt, compute_digest(expectations), probe.plugin, probe.strategy, probe.family, case.is_retry
    )
