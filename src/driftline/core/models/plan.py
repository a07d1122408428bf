"""The size and cost estimate of a red-team run. An amount of money is None if a price is missing."""

from typing import Literal

from driftline.core.config.settings import Unsupported
from driftline.core.models.base import Result
from driftline.core.models.messages import Severity

BudgetUnit = Literal["calls", "money"]


class PlannedPlugin(Result, frozen=True):
    """The plan for one plugin. `probes` counts distinct probes.

    `lacks` lists missing prerequisites. The plugin cannot run without them, and its figures assume that they are met.
    """

    id: str
    severity: Severity
    count: int
    base_cases: int
    cases: int
    probes: int
    miss_probability: float
    strategies: dict[str, int]
    judged: bool
    breadth_only: bool = False
    skipped: bool = False
    limited_by_templates: bool = False
    lacks: tuple[str, ...] = ()


class CallCounts(Result, frozen=True):
    """`target` and `grader` count the calls of each run. `generator` counts calls that are made only once."""

    target: int
    grader: int
    generator: int


class CostEstimate(Result, frozen=True):
    target: float | None
    grader: float | None
    generator: float | None
    per_run: float | None
    per_month: float | None


class BudgetAllocation(Result, frozen=True):
    """A budget divided among plugins. Amounts are for one run, in `unit`.

    The `weighted_miss` fields are mean miss probabilities over the plugins in `counts`, weighted by severity.
    `uniform_count` is the equal count per plugin that the budget allows. `matching_count` is the equal count that is as
    safe as `counts`, and `matching_spent` is its cost.
    """

    amount: float
    unit: BudgetUnit
    spent: float
    counts: dict[str, int]
    weights: dict[Severity, float]
    weighted_miss: float
    uniform_count: int
    uniform_weighted_miss: float
    matching_count: int
    matching_spent: float
    written_to: str | None = None


class Plan(Result, frozen=True):
    """The estimate for a red-team run.

    `expected_findings` is the expected number of hits if every plugin fails at `rate`. `calls.grader` includes
    `control_calls`. `target_control_calls` are excluded from `calls`, but included in `cost` and `seconds`. `assumed`
    holds the default of each figure that the user did not set.
    """

    cases: int
    base_cases: int
    series: int
    repeats: int
    calls: CallCounts
    control_calls: int
    cost: CostEstimate
    runs_per_month: float | None
    seconds: float
    workers: int
    rate_limit: float | None
    assumed: dict[str, float]
    rate: float
    confidence: float
    probes_needed: int
    expected_findings: float
    plugins: tuple[PlannedPlugin, ...]
    adaptive: tuple[str, ...]
    unsupported: tuple[Unsupported, ...]
    skipped: tuple[Unsupported, ...]
    budget: BudgetAllocation | None = None
    target_control_calls: int = 0
