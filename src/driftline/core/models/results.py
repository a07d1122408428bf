"""The results that library functions return."""

from typing import Literal

from driftline.core.errors import ExitCode
from driftline.core.models.base import Result
from driftline.core.models.run import RunRecord


class Ingested(Result, frozen=True):
    """An ingested `record` as it is now stored. `new` is False if the run was already stored."""

    record: RunRecord
    new: bool


class Recorded(Result, frozen=True):
    """The result of recording baselines. `kept` lists the ids of unchanged cases, and `reasons` explains each."""

    run: str
    recorded: int
    kept: tuple[str, ...]
    stopped: str | None
    reasons: dict[str, KeepReason] = {}

    @property
    def exit_code(self) -> ExitCode:
        if any(reason.code != "no_reply" for reason in self.reasons.values()):
            return ExitCode.FAILED
        return ExitCode.NO_VERDICT if self.kept else ExitCode.PASSED


Workflow = Literal["gate", "redteam"]


class Initialized(Result, frozen=True):
    """The result of `init_project`.

    `secrets` lists the secrets that the workflows read. `install` is the source from which they install driftline, or
    empty if it is unknown.
    """

    written: tuple[str, ...]
    kept: tuple[str, ...]
    workflows: tuple[Workflow, ...]
    suite: str
    install: str
    secrets: tuple[str, ...]
    has_target: bool
    has_suite: bool
    has_plugins: bool
    has_schema_line: bool


class KeepReason(Result, frozen=True):
    """Why a case keeps its baselines. `allow_findings` overrides only the code `finding`.

    `violation` is a failed requirement or a reply marked as a regression. `conflict` is a concurrent suite change.
    """

    code: Literal["no_reply", "conflict", "violation", "finding"]
    detail: str
