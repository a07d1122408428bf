"""The text that describes how candidate rows were paired with cases, and why a case is missing."""

from driftline.core.models.gate_report import CaseResult, GateReport, PairingStats
from driftline.core.text.formatting import format_count, truncate_text
from driftline.reporting.views.run import NextStep

PART_LABELS = frozendict(
    key="key",
    prompt="prompt",
    history="earlier turns",
    steps="tool steps",
    system="system text",
    tools="tools",
    attachments="attachments",
    parameters="parameters",
)


def format_pairing(pairing: PairingStats | None) -> str:
    """Return the number of cases that each method paired, or "" if none was paired."""
    if pairing is None:
        return ""
    counts = {
        "by key": pairing.by_key,
        "by the same request": pairing.by_request,
        "with volatile values masked": pairing.by_masked_request,
        "under other system text or tools": pairing.by_conversation,
        "by question": pairing.by_question,
    }
    methods = [method for method, count in counts.items() if count]
    total = f"Paired {format_count(sum(counts.values()), 'case')}"
    if len(methods) > 1:
        return f"{total}: {', '.join(f'{counts[method]:,} {method}' for method in methods)}."
    return f"{total} {methods[0]}." if methods else ""


def format_nearest_lines(case: CaseResult) -> list[str]:
    """Return the nearest request of `case`, then its differences with "-" for the case and "+" for the candidate."""
    if not (nearest := case.nearest_request):
        return []
    lines = [f'Nearest request, candidate line {nearest.source_line}: "{truncate_text(nearest.prompt, 200)}"']
    for difference in nearest.differences:
        excerpts = (("-", difference.baseline), ("+", difference.candidate))
        lines += [
            f"{sign} {PART_LABELS[difference.part]}: {truncate_text(text, 200)}" for sign, text in excerpts if text
        ]
    return lines


def suggest_pairing_step(report: GateReport) -> NextStep:
    """Return the next step for the missing cases of `report`, based on how their nearest requests differ."""
    differing_parts = [
        {difference.part for difference in case.nearest_request.differences}
        for case in report.cases
        if case.nearest_request
    ]
    has_suite = bool(report.run and report.run.suite.name)
    action = "rebuild the suite with" if has_suite else "run the command with"
    if any("key" in parts for parts in differing_parts):
        return NextStep("The nearest requests have other keys. Log the same key for a case in both logs.")
    if any(parts & {"steps", "history"} and "prompt" not in parts for parts in differing_parts):
        return NextStep(
            "The nearest requests differ in their turns or tool results. "
            f"To compare whole tasks instead of single calls, {action} --unit task."
        )
    if differing_parts or (report.candidate and report.candidate.unmatched):
        return NextStep(
            "If the unmatched rows are the missing cases, log a field that identifies each case, "
            f"and {action} --key FIELD. Otherwise add a reply for each missing case to the candidate log."
        )
    return NextStep("Add a reply for each missing case to the candidate log.")
