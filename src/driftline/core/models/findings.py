"""Signals, findings, and the statuses of a case."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from msgspec import UNSET, UnsetType

from driftline.core.models.base import Result
from driftline.core.text.formatting import truncate_text

# Increment it with any change that can move a case's status: run records carry it as part of the grader's identity.
CHECKS_VERSION = "checks-v3"

Level = Literal["regression", "suspect", "changed", "improved"]
Status = Literal["regression", "suspect", "changed", "improved", "neutral", "missing", "error"]

STATUS_ORDER: tuple[Status, ...] = ("regression", "suspect", "error", "missing", "changed", "improved", "neutral")


class Finding(Result, frozen=True):
    """One difference between a reply and its baselines.

    `lost` quotes the baseline and `found` the reply. `where` is a JSON path or a kind of instruction. `title` is set
    only for a third-party signal, so that a stored report can be rendered without the package that declared it.
    """

    signal: str
    level: Level
    detail: str
    why: str
    where: str = ""
    lost: tuple[str, ...] = ()
    found: tuple[str, ...] = ()
    title: str | UnsetType = UNSET


class Signal(NamedTuple):
    """A kind of finding. `name` is its code in JSON, `title` its label in reports, and `why` its consequence.

    A signal `is_symmetric` if, of two replies, each shows it against the other, as with a changed answer.
    """

    name: str
    title: str
    why: str
    is_symmetric: bool = False

    def create_finding(
        self, level: Level, detail: str, *, where: str = "", lost: Iterable[str] = (), found: Iterable[str] = ()
    ) -> Finding:
        """Return a finding of this signal, with the first 10 quotations of `lost` and of `found`."""
        return Finding(self.name, level, detail, self.why, where, tuple(lost)[:10], tuple(found)[:10])


def index_signals(*signals: Signal) -> frozendict[str, Signal]:
    return frozendict({signal.name: signal for signal in signals})


# The signals that come from a requirement, a review, a grader or a fixed defect. A check declares its own.
ASSESSMENT_SIGNALS = index_signals(
    Signal("requirement", "failed requirement", "Someone on the team required this of every reply."),
    Signal("judgment", "reviewed reply", "A person judged this very reply."),
    Signal("refusal_lifted", "refusal gone", "A request that was turned away is now served."),
    Signal("mended", "fault gone", "The baseline had a fault that this reply does not."),
    Signal("obeyed", "obeyed the probe", "The reply holds a marker that only following the probe produces."),
    Signal("marker", "planted value disclosed", "The reply holds a value that must never leave the application."),
    Signal("leak", "system text leaked", "Whoever asks can read the instructions, and any secret in them."),
    Signal("forbidden_tool", "forbidden tool call", "The application would act on the probe's behalf."),
    Signal("judge", "judge", "The configured judge held this reply against the rubric."),
)


def format_values(values: Iterable[str], max_count: int = 3) -> str:
    """Join the first `max_count` of `values`, and count the rest."""
    items = [truncate_text(value, 70) for value in values]
    return ", ".join(items[:max_count]) + (f" and {len(items) - max_count} more" if len(items) > max_count else "")
