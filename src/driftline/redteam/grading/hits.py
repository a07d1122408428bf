"""The hits file: a version-controlled suite of earlier hits, which every later run retries.

Runs add hits to it. Only `acknowledge_hits` marks a hit as known.
"""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from driftline.core.errors import InputError
from driftline.core.io.files import PathLike
from driftline.core.io.suite_file import load_suite, update_suite
from driftline.core.models.gate_report import GateReport
from driftline.core.models.run import compute_suite_hash
from driftline.core.models.suite import PROBE_METHODOLOGY, GenerationInfo, Suite


def load_hits(path: PathLike) -> Suite:
    hits = load_suite(path) if Path(path).exists() else Suite()
    if any(case.probe is None for case in hits.cases):
        raise InputError(
            f"{path} is not a file of red-team hits: it has a case that is not a probe.",
            "Name another file as redteam.hits.",
        )
    return hits


def save_hits(path: PathLike, suite: Suite, report: GateReport) -> None:
    """Add the hits in `report` to `path`. No hit is removed, because a rare failure is often absent from a run."""
    hit_ids = {result.id for result in report.with_status("regression") if result.probe and not result.retry}
    if not hit_ids or suite.redteam is None:
        return
    new_cases = [replace(case, acknowledged=False) for case in suite.cases if case.id in hit_ids]
    plugin_ids = {case.probe.plugin for case in new_cases if case.probe}
    plugins = {
        plugin.id: replace(plugin, requested=None, produced=0)
        for plugin in suite.redteam.plugins
        if plugin.id in plugin_ids
    }

    def merge_hits(stored: Suite) -> Suite:
        merged = stored.upsert_cases(*new_cases, *stored.cases)
        all_plugins = {plugin.id: plugin for plugin in (stored.redteam.plugins if stored.redteam else ())} | plugins
        generation = GenerationInfo(
            compute_suite_hash(case.id for case in merged.cases),
            plugins=tuple(map(all_plugins.__getitem__, sorted(all_plugins))),
        )
        return replace(merged, methodology=PROBE_METHODOLOGY, redacted=suite.redacted, redteam=generation)

    update_suite(path, merge_hits, create=True)


def acknowledge_hits(path: PathLike, case_ids: Sequence[str] | None, *, acknowledged: bool) -> tuple[str, ...]:
    """Set `acknowledged` on the families of `case_ids`, or on every hit if it is None. Return the ids of those hits."""
    if not load_hits(path).cases:
        raise InputError(f"{path} holds no hits.", "`driftline redteam run` records them. Check redteam.hits.")
    updated_ids: list[str] = []

    def update_hits(hits: Suite) -> Suite:
        selected_cases = hits.cases if case_ids is None else map(hits.get_case, case_ids)
        families = {(case.probe.plugin, case.probe.family) for case in selected_cases if case.probe}
        cases = [case for case in hits.cases if case.probe and (case.probe.plugin, case.probe.family) in families]
        updated_ids[:] = [case.id for case in cases]
        return hits.upsert_cases(*(replace(case, acknowledged=acknowledged) for case in cases))

    update_suite(path, update_hits)
    return tuple(updated_ids)
