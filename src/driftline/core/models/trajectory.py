"""Everything that an application did in answer to one request."""

from functools import reduce
from operator import add
from typing import Any, Literal, Self

from msgspec.structs import replace

from driftline.core.models.base import Record, Result
from driftline.core.models.messages import Reply, Step, ToolCall
from driftline.core.models.usage import Usage


class Trajectory(Record, frozen=True):
    """The model calls of one task, in order. A plain call has one step.

    Suites and runs store a trajectory as its final `Reply`, whose `steps` are the earlier calls.
    """

    steps: tuple[Step, ...]

    @classmethod
    def from_reply(cls, reply: Reply) -> Self:
        return cls((*reply.steps, Step(replace(reply, steps=(), results=()), reply.results)))

    @property
    def final_reply(self) -> Reply:
        return self.steps[-1].reply

    @property
    def tool_calls(self) -> tuple[ToolCall, ...]:
        return tuple([*step.reply.tool_calls for step in self.steps])

    @property
    def usage(self) -> Usage:
        """The sum over all steps."""
        return reduce(add, (step.reply.usage or Usage() for step in self.steps))


class AlignedCall(Result, frozen=True):
    """One row of two trajectories side by side: a tool call of the baseline, of the candidate, or of both.

    `differing_arguments` holds the paths of the arguments that differ if `change` is `changed`. For a write,
    `differing_values` holds the baseline's and the candidate's value at each path, or None for an absent one: list
    items match in any order, so a path does not locate both. A `failed` call had an error result, and is matched with
    no other.
    """

    effect: Literal["read", "write"]
    change: Literal["same", "changed", "lost", "added", "repeated", "reordered", "failed"]
    baseline: ToolCall | None
    candidate: ToolCall | None
    baseline_result: str = ""
    candidate_result: str = ""
    differing_arguments: tuple[str, ...] = ()
    differing_values: tuple[tuple[Any, Any], ...] = ()
