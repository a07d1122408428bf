"""Stored runs, planned calls and reviews in a terminal."""

from collections import Counter
from collections.abc import Sequence

from driftline.core.models.run import RunRecord
from driftline.core.text.formatting import format_count
from driftline.reporting.terminal.buffer import Span, TerminalBuffer
from driftline.reporting.views import run as run_view
lazy from driftline.core.models.results import Recorded
lazy from driftline.runner.engine import DryRun
lazy from driftline.runner.review import Accepted
lazy from driftline.runner.store import Listed

_MAX_CALL_COUNT = 20
_KEEP_REASON_STEPS = frozendict(
    finding=(
        "If the replies with findings are right, as for a new model or a request with stand-ins, repeat the command "
        "with --resume --allow-findings. That records these same replies."
    ),
    violation="Fix the target, or change the requirement (`driftline require`) or mark that rejects the reply.",
    conflict="Check the change to the suite. To replace those baselines too, record again without --resume.",
    no_reply="For the missing replies, add --resume or --rerun errored to try again.",
)


def write_footer(buffer: TerminalBuffer, notes: Sequence[str], steps: Sequence[run_view.NextStep] = ()) -> None:
    buffer.add_blank_line()
    buffer.add_notes(notes)
    for index, step in enumerate(steps):
        buffer.add_paragraph(step.advice, label=("Then: " if index else "Next: ", "bold"))
        if step.command:
            buffer.add_command(step.command, 6)


def render_runs(runs: Sequence[Listed], total: int) -> TerminalBuffer:
    buffer = TerminalBuffer()
    if not runs:
        buffer.add_paragraph("No runs yet. `driftline diff`, `eval` and `ingest` record them.")
        return buffer
    rows: list[list[Span]] = []
    for record, state, plan in runs:
        verdict = (
            "unfinished" if state != "finished" else "baseline" if plan.purpose == "baseline" else record.gate or ""
        )
        verdict_span: Span = (verdict, "good" if verdict == "pass" else "bad" if verdict == "fail" else "warn")
        counts = run_view.format_counts(record.counts) if state != "running" else ""
        rows.append(
            [(record.id, "accent"), verdict_span, record.suite.name or "", run_view.format_target_name(record), counts]
        )
    buffer.add_table(("run", "gate", "suite", "target", "result"), rows, indent=0, key_column_count=1)
    if total > len(runs):
        buffer.add_line((f"{total - len(runs):,} older runs are left out; --last N shows more.", "dim"))
    return buffer


def render_record(record: RunRecord) -> TerminalBuffer:
    buffer = TerminalBuffer()
    for title, fields in run_view.build_record_sections(record).items():
        buffer.add_heading(title)
        for label, value in fields.items():
            buffer.add_paragraph(value, "dim" if value == run_view.UNKNOWN else "plain", 2, (f"{label:<17}", "dim"))
    write_footer(buffer, run_view.list_record_notes(record))
    return buffer


def render_dry_run(plan: DryRun) -> TerminalBuffer:
    buffer = TerminalBuffer()
    buffer.add_line(
        (f"{format_count(plan.calls, 'call')} would be made", "bold"),
        f"; {plan.reused:,} of {plan.planned:,} tries are stored",
    )
    if plan.control_calls:
        buffer.add_paragraph(f"At least {plan.control_calls:,} control requests come on top.", "dim")
    if plan.most_resamples:
        buffer.add_paragraph(f"Retries come on top, and up to {plan.most_resamples:,} re-samples of suspects.", "dim")
    buffer.add_blank_line()
    buffer.add_table(
        (), [[(call.case[:8], "accent"), call.reason, call.prompt] for call in plan.cases[:_MAX_CALL_COUNT]]
    )
    for reason, count in Counter(call.reason for call in plan.cases[_MAX_CALL_COUNT:]).items():
        buffer.add_line((f"and {count:,} more: {reason}", "dim"), indent=2)
    return buffer


def render_baseline_result(result: Recorded, sample_count: int) -> TerminalBuffer:
    buffer = TerminalBuffer()
    buffer.add_line(
        (f"{format_count(result.recorded, 'case')} got {format_count(sample_count, 'fresh baseline')}.", "bold")
    )
    if result.stopped:
        buffer.add_notes([f"The run stopped early: {result.stopped}"])
    if result.kept:
        buffer.add_paragraph(f"{format_count(len(result.kept), 'case')} kept the old ones:", "warn")
        rows: list[list[Span]] = [
            [(case_id[:8], "accent"), reason.detail] for case_id, reason in result.reasons.items()
        ]
        buffer.add_table((), rows, key_column_count=1)
        codes = {reason.code for reason in result.reasons.values()}
        write_footer(
            buffer, (), [run_view.NextStep(advice) for code, advice in _KEEP_REASON_STEPS.items() if code in codes]
        )
    return buffer


def render_accept_result(result: Accepted) -> TerminalBuffer:
    buffer = TerminalBuffer()
    buffer.add_line(
        (f"{format_count(len(result.accepted), 'case')} got new baselines from the run {result.run}.", "bold")
    )
    buffer.add_table(
        (),
        [[(name[:8], "accent"), (f"not accepted: {reason}", "warn")] for name, reason in result.refused.items()],
        key_column_count=1,
    )
    if not result.accepted and not result.refused:
        buffer.add_paragraph(
            "No new reply is marked as expected. Mark some with `driftline mark`, name case ids, or give --all."
        )
    return buffer
