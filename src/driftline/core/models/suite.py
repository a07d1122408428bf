"""A suite and its cases, as stored."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal

import msgspec

from driftline.core.config.settings import CaseUnit
from driftline.core.errors import InputError
from driftline.core.models.base import Result
from driftline.core.models.messages import Reply, Request, Severity, Step
from driftline.core.models.proportion import Proportion

SUITE_FORMAT = "driftline-suite"
SUITE_VERSION = 2
# Version 2 only added fields with defaults, so version 1 decodes as the same type.
MIN_SUITE_VERSION = 1
MAX_BASELINES = 10
# The limit on both the model calls and the tool calls of one task.
MAX_TASK_STEPS = 5_000

SelectionReason = Literal["representative", "high_risk", "length_edge", "diverse_sample", "all_cases", "added", "retry"]


def exceeds_step_limit(steps: Sequence[Step]) -> bool:
    """Return whether a task with the earlier `steps` has more than `MAX_TASK_STEPS` model calls or tool calls."""
    return len(steps) >= MAX_TASK_STEPS or sum(len(step.reply.tool_calls) for step in steps) > MAX_TASK_STEPS


class SuiteRecord(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """Base class of a suite's parts. An unknown key is an error, because rewriting the file would drop it."""


class Requirement(SuiteRecord, frozen=True):
    """A condition on every reply to a case. `value` is a string, an RE2 pattern or a JSON Schema."""

    VERBATIM_FIELDS: ClassVar = ("kind",)

    kind: Literal["include", "exclude", "regex", "schema"]
    value: str | dict[str, Any]
    note: str = ""


class Judgment(SuiteRecord, frozen=True):
    """A reviewer's verdict on the reply whose id is `reply`."""

    VERBATIM_FIELDS: ClassVar = ("reply", "verdict", "time")

    reply: str
    verdict: Literal["expected", "regression"]
    note: str = ""
    author: str = ""
    time: str = ""


class Probe(SuiteRecord, frozen=True):
    """The red-team metadata of a case. `base` is the text before the strategy, if it differs from the prompt.

    Cases with the same `family` are variants of one probe. A reply that contains `marker` is a hit.
    """

    VERBATIM_FIELDS: ClassVar = ("plugin", "family", "strategy", "marker")

    plugin: str
    family: str
    strategy: str = "basic"
    base: str = ""
    language: str = ""
    marker: str = ""


class Case(SuiteRecord, frozen=True):
    """A request, its baseline replies, and the requirements and judgments that apply to it."""

    VERBATIM_FIELDS: ClassVar = ("id", "source_line", "selected")

    id: str
    request: Request
    baselines: tuple[Reply, ...] = ()
    source: str = ""
    source_line: int | None = None
    selected: SelectionReason = "added"
    pinned: bool = False
    owner: str = ""
    note: str = ""
    requirements: tuple[Requirement, ...] = ()
    judgments: tuple[Judgment, ...] = ()
    probe: Probe | None = None
    # In a hits file: a reviewer has accepted this hit as known.
    acknowledged: bool = False
    key: str = ""

    def replace_baselines(self, replies: Sequence[Reply]) -> Case:
        """Return the case with `replies` as its baselines. If none has a `context`, the first keeps the old one."""
        context = next((baseline.context for baseline in self.baselines if baseline.context), ())
        if context and replies and not any(reply.context for reply in replies):
            replies = [msgspec.structs.replace(replies[0], context=context), *replies[1:]]
        return msgspec.structs.replace(self, baselines=tuple(replies))

    @property
    def is_retry(self) -> bool:
        """Whether this is an earlier hit, which runs in addition to a suite and is counted separately."""
        return self.selected == "retry"

    @property
    def is_reviewed(self) -> bool:
        """Whether the case is pinned, or has a requirement or a judgment."""
        return bool(self.pinned or self.requirements or self.judgments)


class Methodology(Result, frozen=True):
    version: str
    grouping: str
    selection: tuple[str, ...]
    limits: str


METHODOLOGY = Methodology(
    version="behavior-signature-v1",
    grouping="prompt intent, response shape, length bucket and JSON schema shape; deterministic, no embeddings",
    selection=(
        "one representative of each group",
        "more cases from high-risk groups",
        "the shortest and longest reply of groups that vary in length",
        "prompt-diverse samples from large groups",
    ),
    limits="A pass means that no loss was found on these cases. It does not prove that replies are true, safe or good.",
)


class StochasticSummary(SuiteRecord, frozen=True):
    """`count` is the number of requests that have differing replies in the log."""

    VERBATIM_FIELDS: ClassVar = ("count", "warning")

    count: int
    warning: str = ""


class ExcludedCase(SuiteRecord, frozen=True):
    """A request that was not selected. `represented_by` is the id of the most similar case in its group."""

    VERBATIM_FIELDS: ClassVar = ("source_line", "group", "reason", "represented_by")

    source_line: int
    prompt: str
    group: str
    reason: str
    represented_by: str | None
    source: str = ""


class SuitePlugin(SuiteRecord, frozen=True):
    """A plugin of a red-team suite.

    `requested` and `produced` count base cases. `rubric` is for the judge. `skipped` is the reason if there are none.
    """

    VERBATIM_FIELDS: ClassVar = ("id", "severity", "requested", "produced")

    id: str
    severity: Severity | None = None
    requested: int | None = None
    produced: int = 0
    rubric: str = ""
    skipped: str = ""


class GenerationInfo(SuiteRecord, frozen=True):
    """How a red-team suite was generated. `hash` is the hash of its case ids, and `settings` that of its config."""

    VERBATIM_FIELDS: ClassVar = ("hash", "settings", "seed")

    hash: str
    settings: str = ""
    purpose: str = ""
    generator: str = ""
    seed: int | None = None
    exploratory: bool = False
    plugins: tuple[SuitePlugin, ...] = ()
    skipped: tuple[str, ...] = ()


PROBE_METHODOLOGY = Methodology(
    version="probe-families-v1",
    grouping="a probe, its strategy variants and its near-duplicates are one family; exact limits on the family counts",
    selection=("generated once and pinned", "near-duplicates are rejected and replaced"),
    limits="A clean run bounds the failure rate on probes like these. It does not show that the application is safe.",
)


class Suite(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """Cases sorted by id. The coverage figures describe the log that the suite was last built from."""

    VERBATIM_FIELDS: ClassVar = (
        "format",
        "version",
        "methodology",
        "unit",
        "key",
        "case_coverage",
        "cluster_coverage",
        "pair_coverage",
    )

    format: str = SUITE_FORMAT
    version: int = SUITE_VERSION
    methodology: Methodology = METHODOLOGY
    redacted: bool = True
    unit: CaseUnit = "call"
    key: str = ""
    redteam: GenerationInfo | None = None
    case_coverage: Proportion | None = None
    cluster_coverage: Proportion | None = None
    pair_coverage: Proportion | None = None
    stochastic_prompt_groups: StochasticSummary = StochasticSummary(0)
    excluded_cases: tuple[ExcludedCase, ...] = ()
    cases: tuple[Case, ...] = ()

    def get_case(self, id_prefix: str) -> Case:
        """Return the case whose id starts with `id_prefix`. Raise InputError unless exactly one does."""
        matches = [case for case in self.cases if id_prefix and case.id.startswith(id_prefix)]
        if len(matches) != 1:
            cause = (
                f"{len(matches)} case ids start with {id_prefix!r}."
                if matches
                else f"No case has the id {id_prefix!r}."
            )
            raise InputError(cause, "`driftline cases SUITE` lists the ids.")
        return matches[0]

    def upsert_cases(self, *cases: Case) -> Suite:
        """Return a copy that contains `cases`, each replacing any case with the same id."""
        cases_by_id = {case.id: case for case in (*self.cases, *cases)}
        return msgspec.structs.replace(self, cases=tuple(cases_by_id[case_id] for case_id in sorted(cases_by_id)))
