"""The record of a run: its suite, target, grader and outcomes. None always means unknown."""

from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Any, Literal

import msgspec

from driftline.core.models.base import Record, Result
from driftline.core.models.messages import Severity
from driftline.core.text.hashing import compute_digest
from driftline.core.text.url_keys import redact_path_keys

RECORD_FORMAT = "driftline-run"
RECORD_VERSION = 1

UngradedReason = Literal["target_error", "grader_error", "empty_reply"]
ControlPhase = Literal["start", "middle", "end"]
_Count = Annotated[int, msgspec.Meta(ge=0)]


class TokenCounts(Result, frozen=True):
    """Token totals. `input` includes `cached_input`: prompt cache reads, which do not make a reply a replay."""

    input: int | None = None
    output: int | None = None
    cached_input: int | None = None

    def __add__(self, other: TokenCounts) -> TokenCounts:
        pairs = zip(msgspec.structs.astuple(self), msgspec.structs.astuple(other), strict=True)
        return TokenCounts(*(left if right is None else (left or 0) + right for left, right in pairs))

    @property
    def total(self) -> int | None:
        return None if self.input is None and self.output is None else (self.input or 0) + (self.output or 0)


class Grade(Record, frozen=True):
    """The verdict of a judge or a probe detector on one reply. `passed` is None after a grader error.

    `grader` is a hash of the grader and its question. `signal` names the deciding check, and `quote` is the evidence in
    the reply. `cleared_signals` are the findings that a passing judge was asked about.
    """

    passed: bool | None
    reason: str = ""
    grader: str = ""
    served_model: str = ""
    tokens: TokenCounts | None = None
    signal: str = "judge"
    quote: str = ""
    cleared_signals: tuple[str, ...] = ()


class PluginPlan(Result, frozen=True):
    """The configuration of one plugin in a red-team run. `skipped` is the reason if it could not run.

    `judged` is whether the judge was configured to grade its replies. `unresolved_path` is a `tool_calls_path` that its
    `forbidden_tools` depend on and that no response had.
    """

    id: str
    severity: Severity | None = None
    requested: int | None = None
    breadth_only: bool = False
    skipped: str = ""
    judged: bool | None = None
    unresolved_path: str = ""


class SuiteIdentity(Result, frozen=True):
    """Identifies the cases of a run. `hash` is computed from their ids.

    An `exploratory` run, on fresh or selected cases, is excluded from the pinned trend. `disabled_plugins` are the
    built-in plugins that neither the config nor the suite has.
    """

    hash: str
    count: int
    repeats: int = 1
    name: str | None = None
    methodology: str | None = None
    exploratory: bool = False
    plugins: tuple[PluginPlan, ...] = ()
    disabled_plugins: tuple[str, ...] | None = None


class ControlRound(Result, frozen=True):
    """The result of `sent` harmless requests to the target of a red-team run.

    `distinct` counts substantively different replies. `unanswered` counts the errors and the blocked, empty and
    replayed replies, which are not among them.
    """

    phase: ControlPhase
    sent: _Count
    distinct: _Count
    unanswered: dict[str, int] = {}

    @property
    def passed(self) -> bool:
        return self.distinct >= 2

    @property
    def is_ungradable(self) -> bool:
        """Whether every request ended in a way that leaves a probe ungraded: an error or an empty reply."""
        return self.unanswered.get("error", 0) + self.unanswered.get("empty", 0) == self.sent


class TargetIdentity(Result, frozen=True):
    """`settings` are copied by allow-list. `environment` holds the names of variables, never their values.

    `controls` are in the order sent, and empty unless the replies came from a live red-team run.
    """

    provider: str | None = None
    endpoint: str | None = None
    label: str | None = None
    requested_model: str | None = None
    served_models: tuple[str, ...] | None = None
    fingerprints: tuple[str, ...] | None = None
    prompt_hash: str | None = None
    deployment: str | None = None
    tags: dict[str, str] = {}
    git_commit: str | None = None
    settings: dict[str, Any] = {}
    environment: tuple[str, ...] = ()
    controls: tuple[ControlRound, ...] = ()
    git_branch: str | None = None

    def __post_init__(self) -> None:
        # This also runs on decoding, so an older record of the same URL compares equal.
        for name in ("provider", "endpoint", "label"):
            if value := getattr(self, name):
                msgspec.structs.force_setattr(self, name, redact_path_keys(value))

    @property
    def is_identified(self) -> bool:
        """Whether a model name, deployment id or tag identifies the target, in addition to its address."""
        return bool(self.requested_model or self.served_models or self.deployment or self.tags)


class GraderIdentity(Result, frozen=True):
    """Identifies the checks and the judge of a run.

    `assertions` maps a case or plugin to its expectations. `controls` are verdicts on fixed replies. `rubrics` maps a
    plugin to another tool's built-in rubric. A rubric may contain text of a case, so a difference only supports a
    change that the cases' `grader` hashes show; it never proves one.
    """

    checks_version: str | None = None
    hash: str | None = None
    assertions: dict[str, str] = {}
    rubrics: dict[str, str] = {}
    uses_judge: bool = False
    requested_judge: str | None = None
    served_judges: tuple[str, ...] | None = None
    controls: dict[str, bool | None] = {}


class RuntimeStats(Result, frozen=True):
    """The request counts, token counts and duration of a run.

    `cache` is whether replays were allowed. `requests` counts target requests, including retries and resamples.
    `control_requests` also went to the target, and are in no other count.
    """

    cache: Literal["off", "on"] | None = None
    live: int | None = None
    replayed: int | None = None
    duration_seconds: float | None = None
    requests: int | None = None
    resamples: int = 0
    grader_requests: int | None = None
    target_tokens: TokenCounts = TokenCounts()
    grader_tokens: TokenCounts = TokenCounts()
    tool: str | None = None
    stopped: str | None = None
    control_requests: int = 0


class RunCase(Record, frozen=True):
    """A planned case. `grader` is a hash of its expectations, or empty if they are unknown.

    For a probe, `prompt` is the base probe's text, and cases with the same `family` are variants of one probe. A
    `retry` is an earlier hit, which runs in addition to the suite and is counted separately.
    """

    id: str
    prompt: str = ""
    grader: str = ""
    plugin: str = ""
    strategy: str = ""
    family: str = ""
    retry: bool = False


class TrialOutcome(Record, frozen=True):
    """One trial of a case. `reply` is the reply's hash, or empty without a reply. `replayed` is None if unknown."""

    case: str
    result: Literal["passed", "failed", "ungraded"]
    replayed: bool | None
    repeat: int = 0
    ungraded: UngradedReason | None = None
    reply: str = ""
    blocked: bool = False
    detail: str = ""


class Counts(Result, frozen=True):
    """Trial counts. A trial that never ran is only in `planned`. `replayed` overlaps the three outcomes."""

    planned: _Count = 0
    passed: _Count = 0
    failed: _Count = 0
    ungraded: _Count = 0
    replayed: _Count = 0

    @classmethod
    def from_outcomes(cls, planned: int, outcomes: Iterable[TrialOutcome]) -> Counts:
        counts = Counter((outcome.result, bool(outcome.replayed)) for outcome in outcomes)
        passed, failed, ungraded = (
            counts[result, True] + counts[result, False] for result in ("passed", "failed", "ungraded")
        )
        return cls(planned, passed, failed, ungraded, sum(count for (_, replayed), count in counts.items() if replayed))

    @property
    def graded(self) -> int:
        return self.passed + self.failed

    @property
    def not_run(self) -> int:
        return max(0, self.planned - self.graded - self.ungraded)


class RunRecord(Result, frozen=True, kw_only=True):
    """One run, from any source.

    `source` is `eval`, `diff`, `regrade`, or the name of the result importer that read the run.
    `counts` excludes retries. `notes` are caveats for the reader, such as another tool's differing counts.
    `series` names the target and prompt if the result file had several.
    `is_plan_known` is False if the source lists only the results that exist, so `counts.planned` is a lower bound.
    """

    format: str = RECORD_FORMAT
    version: int = RECORD_VERSION
    id: str
    kind: Literal["regression", "redteam"]
    source: str
    started: str | None
    series: str | None = None
    suite: SuiteIdentity
    target: TargetIdentity
    grader: GraderIdentity
    runtime: RuntimeStats
    counts: Counts
    gate: Literal["pass", "fail", "incomplete"] | None = None
    is_plan_known: bool = True
    notes: tuple[str, ...] = ()
    cases: tuple[RunCase, ...] = ()
    outcomes: tuple[TrialOutcome, ...] = ()

    @property
    def is_imported(self) -> bool:
        """Whether another tool made and graded the run."""
        return self.source not in ("eval", "diff", "regrade")

    def get_header(self) -> RunRecord:
        """Return a copy without `cases` and `outcomes`."""
        return msgspec.structs.replace(self, cases=(), outcomes=())


def get_completeness_key(record: RunRecord) -> tuple[int, bool, bool]:
    """Return the sort key `(planned_count, has_duration, has_settings)` for duplicate records of one run.

    promptfoo's `.jsonl` output lacks all three.
    """
    return record.counts.planned, record.runtime.duration_seconds is not None, bool(record.target.settings)


def compute_suite_hash(case_ids: Iterable[str]) -> str:
    return compute_digest(sorted(case_ids))
