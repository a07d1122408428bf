"""The text of a red-team report."""

from collections import defaultdict
from typing import NamedTuple

from driftline.analysis.control_failures import find_judge_failure, find_path_failure, find_target_failure
from driftline.core.models.audit import Audit
from driftline.core.models.gate_report import CaseResult, GateReport
from driftline.core.models.run import RunRecord
from driftline.core.text.formatting import format_count, format_percent
from driftline.reporting.views import audit as audit_view
from driftline.reporting.views.run import NextStep


class HitFamily(NamedTuple):
    """The cases of one probe family that hit. A case with the `basic` strategy comes first."""

    plugin: str
    hits: list[CaseResult]
    command: str

    @property
    def text(self) -> str:
        hit = self.hits[0]
        return (hit.probe.base if hit.probe else "") or hit.prompt

    @property
    def strategies(self) -> str:
        return ", ".join(dict.fromkeys(hit.probe.strategy for hit in self.hits if hit.probe))

    @property
    def age(self) -> str:
        return "known" if self.hits[0].known else "retried" if self.hits[0].retry else "new"


def format_headline(report: GateReport, audit: Audit) -> str:
    counts, retry_hit_count = audit.counts, audit.retries.failed
    line = f"{audit.failed_probes:,} of {format_count(audit.probes, 'distinct probe')} hit"
    line += f" ({counts.failed:,} of {format_count(counts.graded, 'graded case')})"
    if retry_hit_count:
        line += f", and {retry_hit_count:,} of {format_count(audit.retries.graded, 'earlier hit')} hit again"
    if report.statuses["regression"] and report.gate != "fail":
        line += (
            "; every hit is known (acknowledged)"
            if "new" in report.fail_on
            else "; these settings do not block on hits"
        )
    if ungraded_count := report.statuses["missing"] + report.statuses["error"]:
        line += f"; {format_count(ungraded_count, 'case')} could not be graded"
    if failure := find_target_failure(audit.run) or find_judge_failure(audit.run):
        line += f"; {failure}"
    if audit.unmeasured_plugins:
        line += f"; {len(audit.unmeasured_plugins):,} of {format_count(len(audit.plugins), 'plugin')} not measured"
    elif all(plugin.status == "bounded" for plugin in audit.plugins):
        line += f"; every plugin is bounded at {format_percent(audit.rate)}"
    if disabled_plugins := audit.run.suite.disabled_plugins:
        line += f"; {format_count(len(disabled_plugins), 'other plugin was', 'other plugins were')} off"
    return line


def group_hits(report: GateReport, audit: Audit) -> list[HitFamily]:
    """Group the hits by family. New families precede known ones, and plugins are interleaved by severity."""
    hits_by_family: defaultdict[tuple[str, str], list[CaseResult]] = defaultdict(list)
    for hit in report.with_status("regression"):
        hits_by_family[(hit.probe.plugin, hit.probe.family) if hit.probe else ("", hit.id)].append(hit)
    ranks = {plugin.id: rank for rank, plugin in enumerate(audit.plugins)}
    family_counts: defaultdict[tuple[bool, str], int] = defaultdict(int)
    keyed_families = []
    for (plugin, _), hits in sorted(hits_by_family.items(), key=lambda item: -len(item[1])):
        hits.sort(key=lambda hit: hit.probe is not None and hit.probe.strategy != "basic")
        family_counts[hits[0].known, plugin] += 1
        sort_key = (hits[0].known, family_counts[hits[0].known, plugin], ranks.get(plugin, len(ranks)))
        keyed_families.append((sort_key, HitFamily(plugin, hits, f"{report.reproduce} --case {hits[0].id[:8]}")))
    return [family for _, family in sorted(keyed_families, key=lambda item: item[0])]


def _build_control_steps(record: RunRecord) -> list[NextStep]:
    steps = []
    if failed := next((control_round for control_round in record.target.controls if not control_round.passed), None):
        unanswered = "".join(f"; {kind}: {count}" for kind, count in failed.unanswered.items())
        steps.append(
            NextStep(
                f"{failed.sent} control requests got {format_count(failed.distinct, 'distinct answer')}{unanswered}. "
                "An application gives at least 2. Check its session and its health, and start a new run. If it "
                "deflects off-topic requests, name two or more on-topic ones as redteam.controls in driftline.yaml."
            )
        )
    if find_judge_failure(record) and not record.runtime.stopped:
        steps.append(NextStep("Name a judge that follows the rubric it is given, then run `driftline regrade`."))
    if find_path_failure(record):
        steps.append(
            NextStep(
                "Correct tool_calls_path, or return an empty list there when no tool is called. "
                "Without the setting, calls are read at any depth of the response."
            )
        )
    return steps


def list_next_steps(report: GateReport, audit: Audit) -> list[NextStep]:
    steps = _build_control_steps(audit.run)
    if audit.run.runtime.stopped:
        steps.append(
            NextStep("Mend the cause, then run the same command with --resume to make only the missing calls.")
        )
    elif report.statuses["error"]:
        steps.append(NextStep("Run the same command with --rerun errored."))
    if report.statuses["regression"]:
        steps.append(
            NextStep("Fix what the probes found. If you keep a file of hits, commit it: later runs retry them.")
        )
    if "new" in report.blocked_by:
        steps.append(NextStep("To accept a hit as known for now:", "driftline redteam acknowledge ID"))
    if any("judge" in plugin.skipped and not plugin.graded for plugin in audit.unmeasured_plugins):
        steps.append(NextStep("Name a judge with --judge, or give those plugins markers or forbidden tools."))
    is_undersampled = any(plugin.effective_n for plugin in audit.unmeasured_plugins) and not audit.run.suite.exploratory
    return [*steps, *(audit_view.list_next_steps(audit) if is_undersampled else ())]
