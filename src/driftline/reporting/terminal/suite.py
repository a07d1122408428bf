"""Groups, suites, cases and readiness in a terminal."""

import shlex
from collections import Counter
from collections.abc import Sequence

from driftline.core.models.suite import Case
from driftline.core.models.trajectory import Trajectory
from driftline.core.text.formatting import format_count
from driftline.core.text.hashing import encode_canonical_json
from driftline.reporting.terminal.buffer import Span, TerminalBuffer
from driftline.reporting.views.run import format_reply, join_tool_calls
lazy from driftline.suites.builder import Built
lazy from driftline.suites.clusters import CaseSummary, Clusters
lazy from driftline.suites.readiness import Readiness

MAX_GROUP_COUNT = 12


def render_clusters(clusters: Clusters, *, show_all: bool) -> TerminalBuffer:
    buffer = TerminalBuffer()
    rows, requests = format_count(clusters.log.observations, "observation"), format_count(clusters.requests, "request")
    buffer.add_line((f"{format_count(len(clusters.groups), 'group')} in {rows} of {requests}", "bold"))
    buffer.add_blank_line()
    listed_groups = [
        group for rank, group in enumerate(clusters.groups) if show_all or rank < MAX_GROUP_COUNT or group.risk
    ]
    for group in listed_groups:
        buffer.add_line((group.name, "accent"), f"  {group.rows}", ("  high risk" if group.risk else "", "bad"))
        buffer.add_paragraph(group.why, indent=2)
        buffer.add_line((f"line {group.example_line}: {group.example_prompt}", "dim"), indent=2)
    buffer.add_blank_line()
    if len(listed_groups) < len(clusters.groups):
        buffer.add_line(
            (f"{len(clusters.groups) - len(listed_groups):,} smaller groups are left out; --all shows them.", "dim")
        )
    buffer.add_notes(clusters.log.skipped)
    return buffer


def render_build_result(result: Built, path: str, pseudonym_warning: str) -> TerminalBuffer:
    buffer, suite = TerminalBuffer(), result.suite
    change = (
        f" ({result.kept:,} kept as they were, {result.added:,} added, {result.dropped:,} dropped)"
        if result.kept
        else ""
    )
    source = format_count(result.log.observations, "observation")
    buffer.add_paragraph(f"{path}: {format_count(len(suite.cases), 'case')} from {source}{change}", "bold")
    reasons = Counter(case.selected.replace("_", " ") for case in suite.cases)
    buffer.add_table(
        (),
        [
            [("groups covered", "dim"), str(suite.cluster_coverage or "unknown")],
            [("requests covered", "dim"), str(suite.case_coverage or "unknown")],
            [("chosen as", "dim"), ", ".join(f"{reason} {count:,}" for reason, count in reasons.most_common())],
        ],
    )
    buffer.add_blank_line()
    buffer.add_notes([*result.log.skipped, pseudonym_warning])
    if suite.stochastic_prompt_groups.count:
        buffer.add_notes([suite.stochastic_prompt_groups.warning])
    buffer.add_line(("Next: ", "bold"), "commit the suite, then gate new replies against it:")
    buffer.add_command(f"driftline diff {shlex.quote(path)} NEW_LOG", 6)
    return buffer


def render_case_list(cases: Sequence[CaseSummary]) -> TerminalBuffer:
    buffer = TerminalBuffer()
    rows: list[list[Span]] = []
    for case in cases:
        rule_count = format_count(case.requirements, "rule") if case.requirements else ""
        labels = filter(
            None, ("pinned" if case.pinned else "", rule_count, case.owner, "stand-in" if case.stand_ins else "")
        )
        group: Span = (case.group, "warn" if case.risk else "dim")
        rows.append([(case.id[:8], "accent"), str(case.source_line or "-"), group, ", ".join(labels), case.prompt])
    buffer.add_table(("id", "line", "group", "", "prompt"), rows, indent=0)
    buffer.add_blank_line()
    buffer.add_line((f"{format_count(len(cases), 'case')}. `driftline cases SUITE ID` shows one in full.", "dim"))
    return buffer


def _write_trajectory(buffer: TerminalBuffer, trajectory: Trajectory) -> None:
    """Write each model call of `trajectory`, followed by the tool results or user turns that answered it."""
    number_width = len(str(len(trajectory.steps)))
    for number, step in enumerate(trajectory.steps, 1):
        calls = [("call", join_tool_calls("", [call])) for call in step.reply.tool_calls]
        turns = [("assistant", format_reply(step.reply))] if not calls else [("assistant", step.reply.text), *calls]
        turns += [
            ("result" if message.role == "tool" else message.role, message.content.strip() or "(empty)")
            for message in step.messages
        ]
        prefix = str(number)
        for role, text in turns:
            for index, line in enumerate(filter(str.strip, text.splitlines())):
                label = f"{prefix:>{number_width}} {'' if index else role:<10}"
                buffer.add_paragraph(line, "dim" if role == "result" else "plain", 2, (label, "accent"))
                prefix = ""


def render_case(case: Case, group_name: str) -> TerminalBuffer:
    buffer = TerminalBuffer()
    metadata = [group_name, "pinned" if case.pinned else "", case.owner, case.note]
    buffer.add_line((case.id, "accent"), ("  " + " · ".join(filter(None, metadata)), "dim"))
    turns = [("system", case.request.system)] if case.request.system else []
    turns += [(turn.role, join_tool_calls(turn.content, turn.tool_calls)) for turn in case.request.list_messages()]
    for title, text in turns:
        buffer.add_heading(title)
        buffer.add_block(text, 2)
    for number, reply in enumerate(case.baselines, 1):
        buffer.add_heading(f"baseline {number}", format_count(len(reply.steps) + 1, "step") if reply.steps else "")
        if reply.steps:
            _write_trajectory(buffer, Trajectory.from_reply(reply))
        else:
            buffer.add_block(format_reply(reply), 2)
    if case.requirements or case.judgments:
        buffer.add_heading("expected")
    for requirement in case.requirements:
        buffer.add_paragraph(
            encode_canonical_json(requirement.value) + (f"  ({requirement.note})" if requirement.note else ""),
            indent=2,
            label=f"{requirement.kind} ",
        )
    for judgment in case.judgments:
        buffer.add_paragraph(
            f"reply {judgment.reply[:8]} is {judgment.verdict}. {judgment.note} {judgment.author} {judgment.time}",
            indent=2,
        )
    return buffer


def render_requirements(case: Case, violations: Sequence[str], *, has_pseudonyms: bool) -> TerminalBuffer:
    """Return the requirement count of `case`, with a note for each of its baselines' `violations`."""
    buffer = TerminalBuffer()
    buffer.add_line(f"The case {case.id} has {format_count(len(case.requirements), 'requirement')}.")
    exception = ", unless a stand-in is the cause: rules are checked on the raw reply" if has_pseudonyms else ""
    buffer.add_notes(
        f"Its own baseline {violation}, so an unchanged application fails{exception}." for violation in violations
    )
    return buffer


def describe_detectable_shift(readiness: Readiness) -> str:
    smallest, cases = readiness.smallest_shift, readiness.cases
    if smallest.lost_signal is None:
        return "This suite is too small to show a shift. Only regressions, which block alone, can fail it."
    text = (
        f"The smallest shift that this suite can detect is one signal lost in {smallest.lost_signal} of {cases:,} cases"
    )
    text += f", with none gained and {format_count(smallest.baselines_per_case, 'baseline')} a case."
    if smallest.changed_answers and smallest.changed_answers != smallest.lost_signal:
        text += f" Answers that change in assorted ways take {smallest.changed_answers:,} of {cases:,}."
    return text


def render_readiness(readiness: Readiness) -> TerminalBuffer:
    buffer = TerminalBuffer()
    buffer.add_line((f"Readiness {readiness.score}/100", "bold"), f"  {format_count(readiness.cases, 'case')}")
    buffer.add_line((readiness.scope, "dim"))
    buffer.add_blank_line()
    for component in readiness.parts:
        points: Span = (f"{component.points:>2}/{component.possible:<3}", "warn" if component.next_step else "good")
        counts = (
            str(component.counts) if component.counts.of else "unknown" if component.next_step else "does not apply"
        )
        buffer.add_line(points, f" {component.name}  ", (counts, "dim"), indent=2)
        if component.next_step:
            buffer.add_paragraph(component.next_step, indent=9)
    buffer.add_blank_line()
    buffer.add_paragraph(describe_detectable_shift(readiness))
    buffer.add_notes(readiness.warnings)
    return buffer
