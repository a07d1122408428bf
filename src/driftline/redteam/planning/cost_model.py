"""Estimate the cost and duration of a number of calls."""

from typing import Literal

from driftline.core.config.settings import Price, ResolvedConfig
from driftline.core.errors import InputError
from driftline.core.models.plan import BudgetUnit, CallCounts, CostEstimate

CallRole = Literal["target", "grader", "generator"]

ASSUMED_SECONDS = 2.0
# The input and output tokens of one call.
ASSUMED_TOKENS: dict[CallRole, tuple[int, int]] = {"target": (500, 300), "grader": (900, 100), "generator": (800, 1200)}


class CostModel:
    """The prices in one config. `assumptions` records each default that an estimate has used so far."""

    def __init__(self, config: ResolvedConfig) -> None:
        self.assumptions: dict[str, float] = {}
        self._config, self._settings = config, config.redteam

    def _get_or_assume(self, value: float | None, name: str, assumed: float) -> float:
        return self.assumptions.setdefault(name, assumed) if value is None else value

    def _get_call_price(self, role: CallRole) -> float | None:
        price, (input_tokens, output_tokens) = self._settings.prices.get(role, Price()), ASSUMED_TOKENS[role]
        if price.per_call is not None or (price.input is None and price.output is None):
            return price.per_call
        if price.input is None or price.output is None:
            raise InputError(f"The {role}'s price needs both `input` and `output`.", "Set both, or `per_call`.")
        input_cost = price.input * self._get_or_assume(price.input_tokens, f"{role}_input_tokens", input_tokens)
        return (
            input_cost + price.output * self._get_or_assume(price.output_tokens, f"{role}_output_tokens", output_tokens)
        ) / 1e6

    def estimate_cost(self, calls: CallCounts) -> CostEstimate:
        def compute_role_cost(role: CallRole) -> float | None:
            price = self._get_call_price(role) if getattr(calls, role) else 0.0
            return None if price is None else round(price * int(getattr(calls, role)), 9)

        target, grader, runs = compute_role_cost("target"), compute_role_cost("grader"), self._settings.runs_per_month
        per_run = None if target is None or grader is None else round(target + grader, 9)
        per_month = None if per_run is None or runs is None else round(per_run * runs, 9)
        return CostEstimate(target, grader, compute_role_cost("generator"), per_run, per_month)

    def estimate_seconds(self, calls: CallCounts) -> float:
        run, prices = self._config.run, self._settings.prices
        call_counts: dict[CallRole, int] = {"target": calls.target, "grader": calls.grader}
        total_latency = sum(
            count * self._get_or_assume(prices.get(role, Price()).seconds, f"{role}_seconds", ASSUMED_SECONDS)
            for role, count in call_counts.items()
            if count
        )
        return max(
            total_latency / run.workers, 60 * max(call_counts.values()) / run.rate_limit if run.rate_limit else 0
        )

    def get_unit_price(self, role: CallRole, unit: BudgetUnit) -> float:
        if (price := 1 if unit == "calls" else self._get_call_price(role)) is None:
            raise InputError(
                f"A budget in money needs the {role}'s price.", f"Pass `--price {role}=0.002`, or set redteam.prices."
            )
        return price
