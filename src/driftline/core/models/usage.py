"""The resources that model calls consumed."""

from msgspec.structs import astuple

from driftline.core.models.base import Record


class Usage(Record, frozen=True):
    """The tokens, time and money of one call or, as a sum, of several. None is unknown, never zero.

    `input_tokens` includes `cached_input_tokens`, whichever way the provider reports them. `cost` is in US dollars.
    """

    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_input_tokens: int | None = None
    latency_seconds: float | None = None
    cost: float | None = None

    def __add__(self, other: Usage) -> Usage:
        """Return the sum of each field, which is unknown if either term is."""
        terms = zip(astuple(self), astuple(other), strict=True)
        return Usage(*(None if left is None or right is None else left + right for left, right in terms))
