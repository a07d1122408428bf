"""The `driftline.graders` extension point: installed graders that take the place of a judge."""

from collections.abc import Callable
from typing import Any, Protocol

from msgspec.structs import replace

from driftline.checks.registry import load_signals, parse_check_settings
from driftline.core.config.settings import Config
from driftline.core.errors import InputError
from driftline.core.registry import Registry
from driftline.core.text.hashing import compute_digest
lazy from driftline.providers.judges import Judge, Question, Verdict

_GRADER_PREFIX = "grader:"


class QuestionGrader(Protocol):
    """A grader that `judge.id: grader:NAME` selects, for regression and red-team suites alike.

    `version` is part of the run's grader identity. Change it with anything that can change a verdict.
    """

    version: str

    async def grade_question(self, question: Question) -> Verdict:
        """Return the verdict on `question.reply`. An exception or a timeout leaves the trial ungraded."""


GRADERS = Registry[Callable[[], QuestionGrader]]("driftline.graders", "grader", {})


def create_judge(config: Config, function: Callable[..., Any] | None) -> Judge | None:
    """Return the judge that calls `function`, else the one that `config.judge.id` names, else None."""
    if not (config.judge.id or function):
        return None
    limits = replace(config.run, max_calls=None)
    signal_names = load_signals(parse_check_settings(config.checks))
    if function or not config.judge.id.startswith(_GRADER_PREFIX):
        return Judge(config.judge, limits, function, signal_names)
    create_grader = GRADERS.load_extension(config.judge.id.removeprefix(_GRADER_PREFIX))
    try:
        grader = create_grader()
        name, grade_question = f"{config.judge.id}@{grader.version}", grader.grade_question
    except Exception as error:
        raise InputError(
            f"Cannot create the grader of `judge.id` {config.judge.id!r}: {error!r}.",
            "Its class must take no arguments, and have `version` and `grade_question`.",
        ) from error
    judge = Judge(config.judge, limits, grade_question, signal_names)
    judge.name, judge.key = name, compute_digest((judge.key, name))
    return judge
