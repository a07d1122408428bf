"""The catalog of promptfoo's plugins and strategies. Each array in catalog.json lists a record's fields in order."""

import functools
from pathlib import Path
from typing import Literal

import msgspec

from driftline.core.models.base import Record
from driftline.core.models.messages import Severity

DEFAULT_NUM_TESTS = 5
BASIC_STRATEGY = "basic"


class CatalogPlugin(Record, frozen=True, array_like=True):
    severity: Severity | None
    cases_from: Literal["generator", "service", "dataset", "config"]
    needs_service: bool
    takes_strategies: bool
    required_setting: str | None


class CatalogGroup(Record, frozen=True, array_like=True):
    """A collection or a framework alias. Both fields are space-separated ids."""

    plugins: str
    strategies: str


class CatalogStrategy(Record, frozen=True, array_like=True):
    """`fan_out` is the case count per base case, and `calls` the maximum target calls per case.

    Both are None if they depend on the config. An `adaptive` strategy generates a new attack in each run.
    """

    fan_out: int | None
    calls: int | None
    adaptive: bool
    needs_service: bool | None


class PromptfooCatalog(Record, frozen=True):
    """The group `default` applies to a config that names no plugins, or no strategies."""

    version: str
    plugins: dict[str, CatalogPlugin]
    groups: dict[str, CatalogGroup]
    strategies: dict[str, CatalogStrategy]
    strategy_groups: dict[str, tuple[str, ...]]

    def expand_plugin(self, plugin: str) -> list[str]:
        """Return the leaf ids of `plugin`. An unknown id, or a group with unknown members, expands to itself."""
        if plugin not in self.groups or self.groups[plugin].plugins == plugin:
            return [plugin]
        return list(
            dict.fromkeys(leaf for member in self.groups[plugin].plugins.split() for leaf in self.expand_plugin(member))
        )

    def get_group_strategies(self, plugin: str) -> list[str]:
        return self.groups[plugin].strategies.split() if plugin in self.groups else []


@functools.cache
def load_catalog() -> PromptfooCatalog:
    return msgspec.json.decode(Path(__file__).with_name("catalog.json").read_bytes(), type=PromptfooCatalog)


@functools.cache
def is_adaptive(strategy: str) -> bool:
    """Return whether `strategy` is adaptive. It may be a layer of slash-separated steps, or `custom:NAME`."""
    strategies = load_catalog().strategies
    steps = ("custom" if step.startswith("custom:") else step for step in strategy.split("/"))
    return any(step in strategies and strategies[step].adaptive for step in steps)
