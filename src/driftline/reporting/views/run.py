"""The text of a run record."""

from collections.abc import Iterable
from typing import NamedTuple

from driftline.core.models.messages import Reply, ToolCall
from driftline.core.models.run import Counts, RunRecord, TokenCounts
from driftline.core.text.formatting import format_count
from driftline.core.text.hashing import encode_canonical_json

UNKNOWN = "unknown"
NO_IDENTITY_NOTE = (
    "The target has no identity beyond its endpoint, so a later change of model or deployment will not show. "
    "Declare one with --deployment ID."
)


class NextStep(NamedTuple):
    advice: str
    command: str = ""


def format_p_value(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"


def format_counts(counts: Counts) -> str:
    """Return the failures among the graded trials and, if some are ungraded, the possible range of failures."""
    line = (
        f"{counts.failed:,} of {counts.graded:,} graded failed"
        if counts.graded
        else f"none of {counts.planned:,} graded"
    )
    if unresolved_count := counts.ungraded + counts.not_run:
        parts = [
            f"{count:,} {label}"
            for count, label in ((counts.ungraded, "ungraded"), (counts.not_run, "not run"))
            if count
        ]
        line += f"; {' and '.join(parts)}, "
        line += f"so {counts.failed:,} to {counts.failed + unresolved_count:,} of {counts.planned:,}"
    if counts.replayed:
        live = counts.graded + counts.ungraded - counts.replayed
        line += f"; not cold: {live:,} live, {counts.replayed:,} cached"
    return line


def format_target_name(record: RunRecord) -> str:
    target = record.target
    model = target.requested_model or target.endpoint or ", ".join(target.served_models or ())
    kind = None if model.startswith(("http://", "https://")) else target.provider
    return target.label or ":".join(filter(None, (kind, model))) or UNKNOWN


def _format_list(values: tuple[str, ...] | None) -> str:
    return ", ".join(values) if values else UNKNOWN


def _format_tokens(tokens: TokenCounts) -> str:
    return UNKNOWN if tokens.total is None else f"{tokens.input or 0:,} in, {tokens.output or 0:,} out"


def _format_number(value: float | None, unit: str = "") -> str:
    return UNKNOWN if value is None else f"{value:,.1f}{unit}" if unit else f"{value:,}"


def build_record_sections(record: RunRecord) -> dict[str, dict[str, str]]:
    """Return the fields of `record` as text, by section title and label."""
    suite, target, grader, runtime = record.suite, record.target, record.grader, record.runtime
    judge_fields = {"judge": grader.requested_judge or UNKNOWN, "served judge": _format_list(grader.served_judges)}
    return {
        "Run": {
            "id": record.id,
            "started": record.started or UNKNOWN,
            "made by": f"{runtime.tool or UNKNOWN} ({record.source})",
            "result": format_counts(record.counts),
        },
        "Suite": {
            "name": (suite.name or UNKNOWN) + (" (exploratory)" if suite.exploratory else ""),
            "cases": f"{suite.count:,}" + (f", each {suite.repeats} times" if suite.repeats > 1 else ""),
            "hash": suite.hash,
            "methodology": suite.methodology or UNKNOWN,
        },
        "Target": {
            "provider": target.provider or UNKNOWN,
            "endpoint": target.endpoint or UNKNOWN,
            "requested model": target.requested_model or UNKNOWN,
            "served model": _format_list(target.served_models),
            "fingerprint": _format_list(target.fingerprints),
            "prompt hash": target.prompt_hash or UNKNOWN,
            "deployment": ", ".join(filter(None, [target.deployment, *map("=".join, target.tags.items())])) or UNKNOWN,
            "git commit": target.git_commit or UNKNOWN,
            "git branch": target.git_branch or UNKNOWN,
        },
        "Grader": {
            "checks": grader.checks_version or UNKNOWN,
            "hash": grader.hash or UNKNOWN,
            **(judge_fields if grader.uses_judge else {"judge": "none"}),
        },
        "Runtime": {
            "cache": runtime.cache or UNKNOWN,
            "live / replayed": f"{_format_number(runtime.live)} / {_format_number(runtime.replayed)}",
            "requests": f"{_format_number(runtime.requests)} to the target, "
            f"{_format_number(runtime.grader_requests)} to the judge",
            "duration": _format_number(runtime.duration_seconds, " s"),
            "target tokens": _format_tokens(runtime.target_tokens),
            "grader tokens": _format_tokens(runtime.grader_tokens),
        },
    }


def list_record_notes(record: RunRecord) -> list[str]:
    notes = [f"The run stopped early: {record.runtime.stopped}"] if record.runtime.stopped else []
    if (record.source == "eval" or record.is_imported) and not record.target.is_identified:
        notes.append(NO_IDENTITY_NOTE)
    if len(record.target.served_models or ()) > 1:
        notes.append(f"More than one model answered: {_format_list(record.target.served_models)}.")
    if record.runtime.resamples:
        notes.append(f"{format_count(record.runtime.resamples, 're-sample')} went to settling suspects.")
    return [*notes, *record.notes]


def join_tool_calls(text: str, tool_calls: Iterable[ToolCall], separator: str = "\n") -> str:
    """Return `text`, unless it is empty, followed by each of `tool_calls` as `name(arguments)`."""
    calls = (f"{call.name}({encode_canonical_json(call.arguments)})" for call in tool_calls)
    return separator.join(filter(None, (text, *calls)))


def format_reply(reply: Reply) -> str:
    text = join_tool_calls(reply.text.strip(), reply.tool_calls)
    return text or ("(blocked by a guardrail)" if reply.blocked else "(empty)")
