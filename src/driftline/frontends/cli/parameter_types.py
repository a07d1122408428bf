"""Click parameter types for bounded numbers and rates."""

import math
from typing import Any

import click


class BoundedNumber(click.ParamType):  # type: ignore[type-arg]
    """A number within `bounds`. Unlike click's range types, it rejects NaN and omits the range from --help."""

    name = "number"

    def __init__(self, bounds: click.IntRange | click.FloatRange) -> None:
        self._bounds = bounds

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if math.isnan(click.FLOAT.convert(value, param, ctx)):
            self.fail(f"{value!r} is not a number.", param, ctx)
        return self._bounds.convert(value, param, ctx)


class _Rate(click.ParamType):  # type: ignore[type-arg]
    """A proportion strictly between 0 and 1, written as 0.05 or 5%."""

    name = "rate"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        text: Any = str(value)
        rate = click.FLOAT.convert(text.removesuffix("%"), param, ctx) / (100 if text.endswith("%") else 1)
        if not 0 < rate < 1:
            self.fail(f"{text} is not between 0 and 1. Write a proportion, such as 0.05, or 5%.", param, ctx)
        return rate


RATE = _Rate()
POSITIVE_NUMBER = BoundedNumber(click.FloatRange(0, 1e9, min_open=True))


def create_integer_type(minimum: int, maximum: int | None = None) -> BoundedNumber:
    return BoundedNumber(click.IntRange(minimum, maximum))
