"""The failure rates and confidence limits that a red-team run supports, for each plugin."""

from typing import Literal

from driftline.core.models.base import Result
from driftline.core.models.messages import Severity
from driftline.core.models.proportion import Proportion
from driftline.core.models.run import Counts, RunRecord, UngradedReason


class FailureRate(Result, frozen=True, kw_only=True):
    """The rate of `failed_families` among the `families` that have a graded case. `failed` and `graded` count trials.

    `lower` and `upper` are the two-sided 95% interval, and `upper_bound` is the one-sided limit. The upper limits use
    `effective_n`, which excludes each family that has no hit and an ungraded case, because that case may be a hit.
    `strategies` maps a strategy to the families that failed with it, out of those graded with it.
    """

    failed: int
    graded: int
    families: int
    effective_n: float
    lower: float
    upper: float
    upper_bound: float
    failed_families: int
    strategies: dict[str, Proportion] = {}

    @property
    def proportion(self) -> Proportion:
        return Proportion(self.failed_families, self.families)


class PluginAudit(FailureRate, frozen=True):
    """The failure rate of one plugin. For a suite that has not run, the limits assume that every case passes.

    `cases` is the sum of `base_cases` and the `variants` that strategies derived from them. `near_duplicates` counts
    the base probes that only reword another.
    """

    id: str
    status: Literal["failing", "not_measured", "bounded"]
    severity: Severity | None
    requested: int | None
    cases: int
    base_cases: int
    variants: int
    near_duplicates: int
    ungraded: dict[UngradedReason, int]
    not_run: int
    breadth_only: bool = False
    skipped: str = ""


class UnretriedHit(Result, frozen=True):
    """A hit of an earlier run that this run did not grade again."""

    case: str
    plugin: str
    prompt: str
    run: str


class Audit(Result, frozen=True):
    """The audit of one red-team run or suite.

    `probes` counts families. `needed` is the number of families without a hit that bounds a plugin's failure rate at
    `rate`. `retries` counts the earlier hits that ran in addition to the suite. `uniform_replies` is True if all
    replies were identical.
    """

    counts: Counts
    has_run: bool
    probes: int
    failed_probes: int
    rate: float
    needed: int
    method: str
    plugins: tuple[PluginAudit, ...]
    retries: Counts
    unretried: tuple[UnretriedHit, ...]
    uniform_replies: bool
    run: RunRecord

    @property
    def unmeasured_plugins(self) -> list[PluginAudit]:
        """The plugins that require a bound and have none or, before a run, have too few probes to reach `rate`."""
        unbounded_plugins = (
            plugin for plugin in self.plugins if plugin.status == "not_measured" and not plugin.breadth_only
        )
        return [plugin for plugin in unbounded_plugins if plugin.upper_bound > self.rate or self.has_run]

    @property
    def states(self) -> set[str]:
        """The names that `--fail-on` matches."""
        occurrences = {"unmeasured": self.unmeasured_plugins, "hits": self.failed_probes + self.retries.failed}
        return {name for name, has_occurred in (occurrences | {"unretried": self.unretried}).items() if has_occurred}
