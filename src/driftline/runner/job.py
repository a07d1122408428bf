"""The inputs of a run."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from driftline.core.config.settings import Config
from driftline.core.models.messages import Tool
from driftline.core.models.suite import Suite
from driftline.core.protocols import Grader, GradingContext
from driftline.runner.regression_grader import RegressionGrader
lazy from driftline.providers.judges import Judge

type GraderFactory = Callable[[GradingContext, Judge | None], Grader]


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """The options of one run that are not settings. `target` and `judge` are callables that override the config.

    `series` selects one of a red-team config's targets and prompts. `command` is the rerun command that reports show.
    """

    system: str | None = None
    prompt: str | None = None
    resume: bool = False
    rerun: Literal["errored", "failed"] | None = None
    cases: tuple[str, ...] = ()
    target: Callable[..., Any] | None = None
    judge: Callable[..., Any] | None = None
    series: str | None = None
    command: str = ""


class RunJob(NamedTuple):
    """A suite with its settings and its grader.

    `tools` replace those of each request. `control_prompts` are sent to a live target before and after the cases.
    """

    suite: Suite
    name: str | None
    config: Config
    options: RunOptions
    create_grader: GraderFactory = RegressionGrader
    tools: tuple[Tool, ...] = ()
    control_prompts: tuple[str, ...] = ()
