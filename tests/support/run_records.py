"""Build red-team run records for tests."""

import random
import string
from datetime import UTC, datetime, timedelta
from pathlib import Path

import driftline
from driftline.core.models.run import (
    Counts,
    GraderIdentity,
    RunCase,
    RunRecord,
    RuntimeStats,
    SuiteIdentity,
    TargetIdentity,
    TrialOutcome,
    compute_suite_hash,
)


def make_unique_text(seed):
    """Return text that is not a near-duplicate of any other seed's text."""
    generator = random.Random(seed)
    return " ".join("".join(generator.choices(string.ascii_lowercase, k=6)) for _ in range(9))


def make_probes(numbers, plugin="rbac", strategies=("basic",)):
    return [
        RunCase(
            f"{plugin}-{number}-{strategy}", make_unique_text(number), "rubric-1", plugin, strategy, f"family-{number}"
        )
        for number in numbers
        for strategy in strategies
    ]


def make_run_record(
    cases, failed=(), *, ungraded=None, replayed=(), not_run=(), reply_variant="", plugins=(), suite_name=None, **fields
):
    """Return a record of `cases`. `failed`, `replayed`, `not_run` and the keys of `ungraded` are case indexes.

    A reply depends on its case, its result and `reply_variant`, or only on its case if `reply_variant` is None.
    `replayed=None` omits the replay flags. `fields` override fields of the record.
    """
    outcomes = []
    for index, case in enumerate(cases):
        reason = (ungraded or {}).get(index)
        result = "ungraded" if reason else "failed" if index in failed else "passed"
        reply = "" if reason else case.id if reply_variant is None else f"{case.id}/{result}/{reply_variant}"
        if index not in not_run:
            is_replayed = None if replayed is None else index in replayed
            outcomes.append(TrialOutcome(case.id, result, is_replayed, ungraded=reason, reply=reply))
    pinned_ids = {case.id for case in cases if not case.retry}
    defaults = {
        "id": f"run-{random.getrandbits(40):x}",
        "kind": "redteam",
        "source": "eval",
        "started": "2026-05-01T00:00:00.000Z",
        "suite": SuiteIdentity(compute_suite_hash(pinned_ids), len(pinned_ids), name=suite_name, plugins=plugins),
        "target": TargetIdentity("openai", requested_model="assistant"),
        "grader": GraderIdentity(uses_judge=True, requested_judge="judge-1", assertions={"rbac": "No other roles."}),
        "runtime": RuntimeStats(),
        "counts": Counts.from_outcomes(
            len(pinned_ids), [outcome for outcome in outcomes if outcome.case in pinned_ids]
        ),
    }
    return RunRecord(cases=tuple(cases), outcomes=tuple(outcomes), **defaults | fields)


def make_daily_run(
    day,
    failed=4,
    *,
    suite="a",
    judge="j1",
    model="m1",
    plugins=("pii", "bola"),
    ungraded=0,
    missing=0,
    replayed=0,
    **fields,
):
    """Return a run of 40 cases, `day` days into 2026. `failed`, `ungraded`, `missing` and `replayed` are counts."""
    cases = [RunCase(f"{suite}{index}", grader="g", plugin=plugins[index % len(plugins)]) for index in range(40)]
    defaults = {
        "id": f"run-{day}",
        "started": (datetime(2026, 1, 1, tzinfo=UTC) + timedelta(day)).isoformat(),
        "suite_name": "support bot",
        "target": TargetIdentity(served_models=model and (model,)),
        "grader": GraderIdentity(uses_judge=True, served_judges=judge and (judge,)),
    }
    return make_run_record(
        cases,
        range(ungraded, ungraded + failed),
        ungraded=dict.fromkeys(range(ungraded), "grader_error"),
        replayed=range(replayed),
        not_run=range(40 - missing, 40),
        reply_variant=str(day),
        **defaults | fields,
    )


def export_runs(*records):
    """Export `records` to the directory `runs`, and return its name."""
    Path("runs").mkdir(exist_ok=True)
    for record in records:
        driftline.export_run(record, f"runs/{record.id}.json")
    return "runs"
