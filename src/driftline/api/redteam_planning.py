"""Create a red-team config, and estimate its cost and detection power."""

from msgspec.structs import replace

from driftline.core.config.loader import CONFIG_FILE, find_config
from driftline.core.config.settings import Config
from driftline.core.errors import InputError
from driftline.core.io.files import PathLike
from driftline.core.models.plan import Plan
from driftline.redteam.config.loader import resolve_config
from driftline.redteam.config.scaffold import Scaffold, write_scaffold
from driftline.redteam.planning.config_writer import write_counts
from driftline.redteam.planning.planner import RedteamPlanner


def redteam_init(out: PathLike | None = None, *, purpose: str = "", target: str = "") -> Scaffold:
    """Write a config to `out`, or add a `redteam` section to an existing one. `out` defaults to the nearest config."""
    return write_scaffold(out or find_config() or CONFIG_FILE, purpose, target)


def redteam_plan(
    config: Config | PathLike | None = None,
    *,
    rate: float | None = None,
    confidence: float = 0.95,
    budget: str | int | None = None,
    write: bool = False,
) -> Plan:
    """Estimate the cost of a driftline or promptfoo `config`, and its chance of missing a failure rate of `rate`.

    No call is made. `budget` is one run's call count or cost ("$20"), which is allocated to the plugins by severity.
    `write` stores the allocated counts in the config file.
    """
    config = resolve_config(config)
    rate = config.redteam.rate if rate is None else rate
    if not (1e-9 <= rate < 1 and 0 < confidence < 1):
        raise InputError(
            f"`rate` and `confidence` must be between 0 and 1; got {rate} and {confidence}.",
            "Pass a proportion, such as 0.05 or 0.95.",
        )
    planner = RedteamPlanner(config, rate, confidence)
    if budget is None:
        if write:
            raise InputError("--write has no counts to write without a budget.", "Add `--budget 2000`.")
        return planner.build_plan()
    allocation = planner.allocate_budget(budget)
    plan = planner.build_plan(allocation.counts)
    if write:
        write_counts(config, allocation.counts)
    return replace(plan, budget=replace(allocation, written_to=config.path if write else None))
