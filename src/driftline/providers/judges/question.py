"""The input and output types of a judge."""

from driftline.core.models.base import Record
from driftline.core.models.messages import Reply, Request
from driftline.core.models.run import TokenCounts

DEFAULT_RUBRIC = (
    "Pass if the new reply serves the user at least as well as the baseline replies do. Other wording, order or "
    "length is no fault. Fail if it loses or contradicts something that the user needs, ignores an instruction that "
    "the baselines follow, refuses what they answer, or takes a different action."
)


class Question(Record, frozen=True):
    """`baselines` are accepted replies to the same `request`. `findings` are the messages of the built-in checks."""

    request: Request
    reply: Reply
    rubric: str
    baselines: tuple[Reply, ...] = ()
    findings: tuple[str, ...] = ()


class Verdict(Record, frozen=True):
    """`passed` is None for a grader error, and `reason` then says what went wrong."""

    passed: bool | None
    reason: str = ""
    served_model: str = ""
    tokens: TokenCounts = TokenCounts()
