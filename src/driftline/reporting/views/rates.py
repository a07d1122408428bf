"""Formatting of per-strategy rates, shared by audits, trends and explanations."""

from collections.abc import Mapping

from driftline.core.models.proportion import Proportion


def format_strategy_rates(strategies: Mapping[str, Proportion]) -> str:
    """Return each strategy with its counts and rate, or "" for a single strategy, whose rate is the overall one."""
    return ", ".join(f"{name} {share}" for name, share in strategies.items()) if len(strategies) > 1 else ""
