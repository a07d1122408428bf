"""Allocate a budget among plugins to minimize the severity-weighted probability of missing a failure."""

import heapq
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from driftline.core.errors import InputError
from driftline.core.models.messages import Severity
from driftline.core.models.plan import BudgetUnit

# Severity scales are read as orders of magnitude of harm, as in a risk matrix.
SEVERITY_WEIGHTS: dict[Severity, float] = {"critical": 1000, "high": 100, "medium": 10, "low": 1}
_TOLERANCE = 1e-9


class BudgetItem(NamedTuple):
    """One plugin. Each increment of its count costs `cost` and adds `probe_count` probes, up to `max_count`."""

    weight: float
    cost: float
    probe_count: int
    max_count: int

    def compute_risk(self, count: int, rate: float) -> float:
        return self.weight * (1 - rate) ** (self.probe_count * min(count, self.max_count))


def parse_budget(budget: str | float) -> tuple[float, BudgetUnit]:
    """Return the amount and unit of `budget`: an integer number of calls, or money such as $20 or 20usd."""
    text = re.sub(r"[\s_]|,(?=\d{3}(?!\d))", "", str(budget).lower())
    if match := re.fullmatch(r"(\d{1,15})(?:\.0)?(?:calls)?", text):
        return int(match[1]), "calls"
    if match := re.fullmatch(r"[$€£](\d{0,15}\.?\d{1,9})|(\d{0,15}\.?\d{1,9})(?:usd|eur|gbp|[$€£])", text):
        return float(match[1] or match[2]), "money"
    raise InputError(
        f"{str(budget)!r} is not a valid budget.", "Pass calls, such as 2000, or money, such as 20usd or '$20'."
    )


def compute_total_cost(items: Sequence[BudgetItem], counts: Sequence[int]) -> float:
    return sum(item.cost * min(count, item.max_count) for item, count in zip(items, counts, strict=True))


def compute_weighted_miss(items: Sequence[BudgetItem], counts: Sequence[int], rate: float) -> float:
    risks = (item.compute_risk(count, rate) for item, count in zip(items, counts, strict=True))
    return sum(risks) / sum(item.weight for item in items)


def allocate_counts(items: Sequence[BudgetItem], budget: float, rate: float) -> list[int]:
    """Return the optimal integer count of each item, at least 1. `budget` must cover a count of 1 for every item."""
    counts = [1 if item.cost else item.max_count for item in items]
    remaining_budget = budget + _TOLERANCE - compute_total_cost(items, counts)

    def compute_next_step(index: int) -> tuple[float, int]:
        item, count = items[index], counts[index]
        return (item.compute_risk(count + 1, rate) - item.compute_risk(count, rate)) / item.cost, index

    steps = sorted(compute_next_step(index) for index, item in enumerate(items) if counts[index] < item.max_count)
    while steps:
        risk_per_cost, index = heapq.heappop(steps)
        if items[index].cost > remaining_budget:
            return _optimize_remainder(items, counts, remaining_budget, -risk_per_cost, rate)
        counts[index] += 1
        remaining_budget -= items[index].cost
        if counts[index] < items[index].max_count:
            heapq.heappush(steps, compute_next_step(index))
    return counts


def _optimize_remainder(
    items: Sequence[BudgetItem], counts: list[int], remaining_budget: float, gain_per_cost: float, rate: float
) -> list[int]:
    """Improve the greedy `counts`, which are within `remaining_budget * gain_per_cost` of the optimum.

    Only changes that lose less than that bound can improve the result, and all of those are searched.
    """
    max_loss = remaining_budget * gain_per_cost

    def iterate_changes(item: BudgetItem, count: int) -> Iterator[tuple[float, float, int]]:
        yield 0, 0, count
        for new_counts in (range(count + 1, item.max_count + 1), range(count - 1, 0, -1)):
            for new_count in new_counts:
                cost, risk = (
                    item.cost * (new_count - count),
                    item.compute_risk(new_count, rate) - item.compute_risk(count, rate),
                )
                if risk + cost * gain_per_cost >= max_loss:
                    break
                yield cost, risk, new_count

    pareto_front: list[tuple[float, float, tuple[int, ...]]] = [(0, 0, ())]
    for item, count in zip(items, counts, strict=True):
        options = list(iterate_changes(item, count)) if item.cost else [(0, 0, count)]
        states = sorted(
            (round(cost + extra_cost, 12), risk + extra_risk, (*selected_counts, new_count))
            for cost, risk, selected_counts in pareto_front
            for extra_cost, extra_risk, new_count in options
            if risk + extra_risk + (cost + extra_cost) * gain_per_cost <= max_loss
        )
        pareto_front = []
        for state in states:
            if not pareto_front or state[1] < pareto_front[-1][1]:
                pareto_front.append(state)
    return list(
        min((risk, selected_counts) for cost, risk, selected_counts in pareto_front if cost <= remaining_budget)[1]
    )


def find_max_uniform_count(items: Sequence[BudgetItem], budget: float) -> int:
    """Return the largest count that `budget` covers for every item."""
    counts = range(1, max(item.max_count for item in items) + 1)
    return bisect_right(counts, budget + _TOLERANCE, key=lambda count: compute_total_cost(items, [count] * len(items)))


def find_min_uniform_count(items: Sequence[BudgetItem], miss: float, rate: float) -> int:
    """Return the smallest count for every item whose weighted miss probability is at most `miss`."""
    counts = range(1, max(item.max_count for item in items) + 1)
    limit = -miss * (1 + _TOLERANCE)
    return 1 + bisect_left(counts, limit, key=lambda count: -compute_weighted_miss(items, [count] * len(items), rate))
