"""The `redteam plan` command."""

import re
from typing import Any

import click
from msgspec.structs import replace

from driftline import api
from driftline.core.config.settings import Price, ResolvedConfig
from driftline.core.errors import InputError
from driftline.frontends.cli.options import json_option, override_settings
from driftline.frontends.cli.output import print_result
from driftline.frontends.cli.parameter_types import POSITIVE_NUMBER, RATE, create_integer_type
from driftline.frontends.cli.redteam_options import redteam_config_option, skip_option
from driftline.reporting.terminal.plan import render_plan

_RUNS_PER_MONTH = {"hourly": 720, "daily": 30, "nightly": 30, "weekdays": 22, "weekly": 52 / 12, "monthly": 1}
_PRICE_PATTERN = re.compile(r"(target|grader|generator)=\$?(\d*\.?\d+)(?:/\$?(\d*\.?\d+))?")


@click.command("plan")
@click.option("--rate", type=RATE, help="The failure rate to rule out.  [default: 0.05]")
@click.option(
    "--confidence", type=RATE, default=0.95, show_default=True, help="The wanted chance of seeing such a failure."
)
@click.option("--budget", metavar="AMOUNT", help="Share one run's calls (2000) or money (20usd) among the plugins.")
@click.option("--write", is_flag=True, help="Put the budget's counts into the config.")
@click.option(
    "--price",
    multiple=True,
    metavar="ROLE=PRICE",
    help="What the target, grader or generator costs: per call (target=0.002), or per million tokens in and out "
    "(grader=3/15). Repeatable.",
)
@click.option("--schedule", type=click.Choice(list(_RUNS_PER_MONTH)), help="How often the suite runs.")
@click.option("--runs-per-month", type=POSITIVE_NUMBER, metavar="N", help="The schedule as a number.")
@click.option("--seconds", type=POSITIVE_NUMBER, metavar="S", help="How long one call takes.  [default: 2]")
@click.option("--workers", type=create_integer_type(1, 1000), metavar="N", help="Calls at a time.")
@click.option("--rate-limit", type=POSITIVE_NUMBER, metavar="N", help="The most requests a minute.")
@skip_option
@json_option
@redteam_config_option
def plan_command(
    config: ResolvedConfig, as_json: bool, schedule: str | None, runs_per_month: float | None, **kwargs: Any
) -> None:
    """Say what a config would cost and what it could miss. No call is made."""
    redteam = override_settings(
        config.redteam,
        prices=_parse_prices(config, kwargs.pop("price"), kwargs.pop("seconds")),
        runs_per_month=runs_per_month or _RUNS_PER_MONTH.get(schedule or ""),
        skip=(*config.redteam.skip, *kwargs.pop("skip")),
    )
    run = override_settings(config.run, workers=kwargs.pop("workers"), rate_limit=kwargs.pop("rate_limit"))
    print_result(api.redteam_plan(override_settings(config, redteam=redteam, run=run), **kwargs), as_json, render_plan)


def _parse_prices(config: ResolvedConfig, texts: tuple[str, ...], seconds: float | None) -> dict[Any, Price]:
    prices: dict[Any, Price] = {"target": Price(), "grader": Price(), "generator": Price(), **config.redteam.prices}
    for text in texts:
        if not (match := _PRICE_PATTERN.fullmatch(text)):
            raise InputError(
                f"--price must be ROLE=PRICE; got {text!r}.",
                "Write target=0.002 for a call, or grader=3/15 for tokens.",
            )
        role, price_text, output_price_text = match.groups()
        token_prices = (
            {"per_call": None, "input": float(price_text), "output": float(output_price_text)}
            if output_price_text
            else {}
        )
        prices[role] = replace(prices[role], **token_prices or {"per_call": float(price_text)})
    return {role: override_settings(price, seconds=seconds) for role, price in prices.items()}
