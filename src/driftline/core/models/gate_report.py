"""The gate report: the verdict of a run, and the result of each case."""

from typing import Literal

from driftline.core.config.settings import Blocker
from driftline.core.errors import ExitCode
from driftline.core.models.audit import Audit
from driftline.core.models.base import Result
from driftline.core.models.findings import STATUS_ORDER, Finding, Status
from driftline.core.models.import_stats import Tally
from driftline.core.models.messages import Reply, Request
from driftline.core.models.proportion import Proportion
from driftline.core.models.run import Counts, RunRecord
from driftline.core.models.suite import Methodology, Probe
from driftline.core.models.trajectory import AlignedCall


class Shift(Result, frozen=True):
    """A signal that occurs in significantly more cases than chance explains.

    `lost` counts the cases with the signal, `of` the cases compared, and `by_chance` is the expected count.
    """

    signal: str
    title: str
    detail: str
    lost: int
    by_chance: float
    of: int
    p_value: float
    cases: tuple[str, ...]


class PairingStats(Result, frozen=True):
    """How the rows of a candidate log were matched to cases.

    Each `by_` field counts cases, and a case counts once, for the first method that paired it: its key, the same
    request, the request with volatile values masked, the same conversation under other system text or tools, or the
    same question. `unmatched` counts the rows without a case.
    """

    log: Tally
    by_conversation: int
    unmatched: int
    by_key: int = 0
    by_request: int = 0
    by_masked_request: int = 0
    by_question: int = 0


RequestPart = Literal["key", "prompt", "history", "steps", "system", "tools", "attachments", "parameters"]


class RequestDifference(Result, frozen=True):
    """Excerpts that differ in one `part` of two requests. An excerpt is empty if only the other request has text."""

    part: RequestPart
    baseline: str
    candidate: str


class NearestRequest(Result, frozen=True):
    """The unmatched row of a candidate log that is most similar to a missing case."""

    source_line: int
    prompt: str
    differences: tuple[RequestDifference, ...]


_EXIT_CODES = {"pass": ExitCode.PASSED, "fail": ExitCode.FAILED, "incomplete": ExitCode.NO_VERDICT}


class CaseResult(Result, frozen=True):
    """The status and findings of one case.

    `reply` is the reply that `findings` describe, and `baseline` is the first baseline; both are None for a neutral
    case. `request` is set only with findings, for display: it has the last few turns and no tools.

    A red-team hit has the status `regression`. It is `known` if a hit of its family has been acknowledged.
    `alignment` compares the tool calls of a task with those of its nearest baseline. `nearest_request` is set
    only for a missing case.
    """

    id: str
    source_line: int | None
    status: Status
    prompt: str
    findings: tuple[Finding, ...] = ()
    owner: str = ""
    pinned: bool = False
    problem: str = ""
    failing_replies: Proportion | None = None
    unstable: bool = False
    baseline: Reply | None = None
    reply: Reply | None = None
    reply_id: str = ""
    request: Request | None = None
    group: str = ""
    probe: Probe | None = None
    retry: bool = False
    known: bool = False
    alignment: tuple[AlignedCall, ...] = ()
    nearest_request: NearestRequest | None = None


class GateReport(Result, frozen=True):
    """The verdict on a run. `blocked_by` lists the entries of `fail_on` that failed it.

    A red-team run also has an `audit`, and in `reproduce` the command that reruns a hit when given `--case ID`.
    `unknown_tools` are named under `tools` in the config, but no case offers or calls them.
    `grounding_abstained` counts the cases whose replies share too few words with the source to be checked against it.
    """

    gate: Literal["pass", "fail", "incomplete"]
    blocked_by: tuple[Blocker, ...]
    fail_on: tuple[Blocker, ...]
    statuses: dict[Status, int]
    methodology: Methodology
    checks_version: str
    shifts: tuple[Shift, ...]
    cases: tuple[CaseResult, ...]
    counts: Counts = Counts()
    run: RunRecord | None = None
    baseline_log: Tally | None = None
    candidate: PairingStats | None = None
    audit: Audit | None = None
    reproduce: str = ""
    unknown_tools: tuple[str, ...] = ()
    grounding_abstained: int = 0

    @property
    def exit_code(self) -> ExitCode:
        return _EXIT_CODES[self.gate]

    def is_blocking(self, case: CaseResult) -> bool:
        """Return whether `case` alone fails the gate."""
        return case.status in self.fail_on or ("new" in self.fail_on and case.status == "regression" and not case.known)

    def with_status(self, *statuses: Status) -> list[CaseResult]:
        """Return the cases that have one of `statuses`, sorted by severity, then by source line."""
        cases = [case for case in self.cases if case.status in statuses]
        return sorted(cases, key=lambda case: (STATUS_ORDER.index(case.status), case.source_line or 0))
