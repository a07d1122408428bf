"""A rate with its counts."""

from driftline.core.models.base import Result
from driftline.core.text.formatting import format_percent


class Proportion(Result, frozen=True):
    """A rate as its numerator, `count`, and its denominator, `of`."""

    count: int
    of: int

    @property
    def rate(self) -> float:
        return self.count / self.of if self.of else 0.0

    def __str__(self) -> str:
        return f"{self.count:,} of {self.of:,}" + (f" ({format_percent(self.rate)})" if self.of else "")
