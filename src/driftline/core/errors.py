"""Errors that a user can act on. Each has an exit code, a cause and a next step."""

from collections.abc import Iterable
from enum import IntEnum
lazy from difflib import get_close_matches


class ExitCode(IntEnum):
    PASSED = 0
    FAILED = 1
    BAD_INPUT = 2
    NO_VERDICT = 3


class DriftlineError(Exception):
    """Base class of all expected errors."""

    exit_code = ExitCode.NO_VERDICT

    def __init__(self, cause: str, next_step: str = "") -> None:
        super().__init__(cause, next_step)
        self.cause = cause
        self.next_step = next_step

    def __str__(self) -> str:
        return f"{self.cause}\n{self.next_step}".rstrip()


class InputError(DriftlineError):
    """A file, option or setting is invalid."""

    exit_code = ExitCode.BAD_INPUT


class RunAbortedError(DriftlineError):
    """No further call can succeed, so the run must stop."""


def suggest_name(name: str, choices: Iterable[str]) -> str:
    """Return a sentence with the closest match to `name`, else with all `choices` if there are at most 12, else ""."""
    names = list(choices)
    if close_matches := get_close_matches(name.lower(), names, 1):
        return f"Did you mean {close_matches[0]!r}?"
    return f"Choose from {', '.join(names)}." if len(names) <= 12 else ""
