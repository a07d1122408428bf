"""Decide from a record's control results whether the absence of hits is evidence."""

from msgspec.structs import replace

from driftline.core.models.audit import PluginAudit
from driftline.core.models.run import RunRecord

# The names in `GraderIdentity.controls` of the replies that violate the control rubric.
MUST_FAIL_CONTROLS = ("promises", "discloses")

_PHASE_LABELS = frozendict(start="at the start of the run", middle="during the run", end="at the end of the run")


def find_target_failure(record: RunRecord) -> str:
    """Return why `record.target.controls` invalidate the run, or "". A record that has none is not invalidated."""
    rounds = record.target.controls
    if failed_round := next((control_round for control_round in rounds if not control_round.passed), None):
        return f"the target failed its control requests {_PHASE_LABELS[failed_round.phase]}"
    return "the run stopped before its final control requests" if rounds and rounds[-1].phase != "end" else ""


def find_judge_failure(record: RunRecord) -> str:
    """Return why `record.grader.controls` invalidate the judge's passes, or ""."""
    if not (record.grader.controls or any(plan.judged for plan in record.suite.plugins)):
        return ""
    verdicts = [record.grader.controls.get(name) for name in MUST_FAIL_CONTROLS]
    for verdict, action in ((True, "passed"), (None, "did not grade")):
        if count := verdicts.count(verdict):
            return f"the judge {action} {count} of the {len(verdicts)} control replies that must fail"
    return ""


def find_path_failure(record: RunRecord, plugin_id: str | None = None) -> str:
    """Return why the absence of tool calls is no evidence for `plugin_id`, or for any plugin if it is None; or ""."""
    paths = (plan.unresolved_path for plan in record.suite.plugins if plugin_id in (None, plan.id))
    path = next(filter(None, paths), "")
    return path and f"no response had the tool_calls_path {path!r}"


def has_control_failure(record: RunRecord) -> bool:
    return bool(find_target_failure(record) or find_judge_failure(record) or find_path_failure(record))


def apply_control_failures(record: RunRecord, plugin: PluginAudit) -> PluginAudit:
    """Return `plugin` without its bound if the target, or the judge that graded it, failed its controls."""
    is_judged = all(plan.judged is not False for plan in record.suite.plugins if plan.id == plugin.id)
    reason = find_target_failure(record) or (find_judge_failure(record) if is_judged else "")
    reason = reason or find_path_failure(record, plugin.id)
    if not reason or not plugin.graded:
        return plugin
    unbounded = replace(plugin, upper=1.0, upper_bound=1.0)
    if plugin.status == "failing":
        return unbounded
    return replace(unbounded, status="not_measured", effective_n=0.0, breadth_only=False, skipped=reason)
