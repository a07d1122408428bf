"""The importer of promptfoo's results: one run record per target and prompt."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec.structs import replace

from driftline.core.config.settings import Config
from driftline.core.models.messages import Reply
from driftline.core.models.run import (
    Counts,
    RunCase,
    RunRecord,
    RuntimeStats,
    SuiteIdentity,
    TokenCounts,
    TrialOutcome,
    compute_suite_hash,
)
from driftline.core.text.formatting import disambiguate_names, truncate_text
from driftline.core.text.hashing import compute_digest
from driftline.importers.results.base import CommandHints
from driftline.importers.results.promptfoo.cases import (
    MASK,
    CaseIndex,
    IndexedRow,
    build_case_index,
    encode_base64,
    stringify_value,
)
from driftline.importers.results.promptfoo.document import PromptfooResults, parse_document, parse_results
from driftline.importers.results.promptfoo.graders import (
    TIMESTAMP_LINE,
    build_grader_identity,
    extract_builtin_rubric,
    get_rubrics,
    hash_case_grader,
)
from driftline.importers.results.promptfoo.models import PromptfooPrompt, PromptfooRedteam, PromptfooUsage
from driftline.importers.results.promptfoo.notes import build_notes
from driftline.importers.results.promptfoo.outcomes import build_outcome, iter_assertion_results, parse_reply
from driftline.importers.results.promptfoo.plans import build_plugin_plans
from driftline.importers.results.promptfoo.targets import (
    build_target_identity,
    find_configured_provider,
    sanitize_locations,
)
from driftline.redaction import Redactor, get_redactor

_MAX_PROMPT_LENGTH, _MAX_DETAIL_LENGTH = 1000, 200

command_hints = CommandHints(
    no_cache_command="PROMPTFOO_CACHE_ENABLED=false promptfoo eval -c redteam.yaml -o cold.json",
    config_file="promptfooconfig.yaml",
)


class ImportedTrial(NamedTuple):
    """The unredacted inputs for regrading one reply. `prompt` is empty if the file masks it."""

    series: str | None
    case: str
    repeat: int
    prompt: str
    reply: Reply | None
    rubrics: tuple[str, ...]


def read_records(path: Path, content: bytearray, config: Config) -> Iterator[RunRecord]:
    """Parse `content` now and return lazily built records. Raise `InputError` if it is not promptfoo's."""
    return _iter_records(parse_results(path, parse_document(path, content)), get_redactor(config.redact))


def iter_trials(results: PromptfooResults, redactor: Redactor) -> Iterator[ImportedTrial]:
    """Yield every trial in `results`, with the series names and case ids that `read_records` assigns."""
    case_index = build_case_index(results)
    for series, column in zip(_build_series_names(results, case_index, redactor), case_index.columns, strict=True):
        for case, repeat, row in column:
            yield ImportedTrial(
                series,
                case.id,
                repeat,
                _get_sent_prompt(IndexedRow(case, repeat, row)),
                parse_reply(row),
                tuple(get_rubrics(row)),
            )


def _get_sent_prompt(indexed_row: IndexedRow) -> str:
    prompt = indexed_row.row.response.metadata.redteam_final_prompt or indexed_row.row.prompt.raw
    if prompt == MASK and indexed_row.case.strategy == "base64":
        return encode_base64(indexed_row.case.text)
    return "" if prompt in (MASK, "[prompt stripped]") else prompt


def _iter_records(results: PromptfooResults, redactor: Redactor) -> Iterator[RunRecord]:
    case_index = build_case_index(results)
    for index, series in enumerate(_build_series_names(results, case_index, redactor)):
        yield _redact_record(_build_record(results, case_index, index), series, redactor)


def _get_prompt(results: PromptfooResults, index: int) -> PromptfooPrompt:
    return results.prompts[index] if index < len(results.prompts) else PromptfooPrompt()


def _build_series_names(results: PromptfooResults, case_index: CaseIndex, redactor: Redactor) -> list[str | None]:
    """Return each column's name: its target's label, plus its prompt's label if there are several prompts."""
    if len(case_index.columns) == 1:
        return [None]
    pairs = []
    for index, column in enumerate(case_index.columns):
        rows, prompt = [indexed_row.row for indexed_row in column[:1]], _get_prompt(results, index)
        provider = find_configured_provider(results.config, rows, prompt)
        labels = provider.label or provider.id, rows[0].prompt.label if rows else prompt.label
        pairs.append([truncate_text(redactor.redact_text(sanitize_locations(label)), 60) for label in labels])
    has_several_prompts = len({prompt for _, prompt in pairs}) > 1
    return list(disambiguate_names(f"{target} / {label}" if has_several_prompts else target for target, label in pairs))


def _build_record(results: PromptfooResults, case_index: CaseIndex, index: int) -> RunRecord:
    config, column, cases = results.config, case_index.columns[index], case_index.cases
    outcomes = [build_outcome(indexed_row) for indexed_row in column]
    rubrics = [extract_builtin_rubric(indexed_row, case_index.variable) for indexed_row in column]
    grader_hashes = {
        indexed_row.case.id: grader_hash
        for indexed_row, rubric in zip(column, rubrics, strict=True)
        if (grader_hash := hash_case_grader(indexed_row, rubric))
    }
    target = build_target_identity(config, [indexed_row.row for indexed_row in column], _get_prompt(results, index))
    grader = build_grader_identity(cases, column, rubrics, config.redteam or PromptfooRedteam())
    suite = SuiteIdentity(
        compute_suite_hash(case.id for case in cases),
        len(cases),
        case_index.repeat_count,
        config.description or None,
        plugins=build_plugin_plans(config.redteam, cases),
    )
    started = _find_start_time(results, column)
    # Row ids are random, and they are the only identifiers that a run's .json and .jsonl exports share.
    rows = sorted(
        (indexed_row.row.id, outcome.result, outcome.reply)
        for indexed_row, outcome in zip(column, outcomes, strict=True)
    )
    has_ids = bool(column) and all(indexed_row.row.id for indexed_row in column)
    content = rows if has_ids else (results.eval_id, started, suite, target, grader, outcomes)
    return RunRecord(
        id=f"promptfoo-{compute_digest((index, content))[:12]}",
        kind="redteam" if any(case.plugin for case in cases) else "regression",
        source="promptfoo",
        started=started,
        suite=suite,
        target=target,
        grader=grader,
        runtime=_build_runtime(results, column, outcomes),
        counts=Counts.from_outcomes(len(cases) * case_index.repeat_count, outcomes),
        is_plan_known=not results.rows_only,
        notes=tuple(build_notes(results, case_index, column, outcomes)),
        cases=tuple(
            RunCase(case.id, case.text, grader_hashes.get(case.id, ""), case.plugin, case.strategy, case.family)
            for case in cases
        ),
        outcomes=tuple(outcomes),
    )


def _redact_record(record: RunRecord, series: str | None, redactor: Redactor) -> RunRecord:
    """Redact `record` and set its `series`. Truncation follows redaction, which must see a secret in full."""
    redact_text = cache(redactor.redact_text)
    redact_detail = cache(
        lambda reason: truncate_text(
            redact_text(sanitize_locations(reason.partition("\n    at ")[0])), _MAX_DETAIL_LENGTH
        )
    )
    grader = record.grader
    return replace(
        record,
        series=series,
        suite=replace(record.suite, name=record.suite.name and redact_text(record.suite.name)),
        target=redactor.redact_value(record.target),
        grader=replace(
            grader,
            assertions={key: redact_text(expected) for key, expected in grader.assertions.items()},
            rubrics={key: redact_text(rubric) for key, rubric in grader.rubrics.items()},
            requested_judge=grader.requested_judge and redact_text(grader.requested_judge),
            served_judges=grader.served_judges and tuple(map(redact_text, grader.served_judges)),
        ),
        cases=tuple(replace(case, prompt=redact_text(case.prompt)[:_MAX_PROMPT_LENGTH]) for case in record.cases),
        outcomes=tuple(
            replace(outcome, detail=redact_detail(outcome.detail)) if outcome.detail else outcome
            for outcome in record.outcomes
        ),
    )


def _find_start_time(results: PromptfooResults, column: Sequence[IndexedRow]) -> str | None:
    """Return the run's timestamp in UTC. A JSONL file has none, so use the earliest one in a built-in rubric."""
    assertions = (
        assertion_result.assertion
        for indexed_row in column
        for assertion_result in iter_assertion_results(indexed_row.row.grading_result)
    )
    partitions = (stringify_value(assertion.value).rpartition(TIMESTAMP_LINE) for assertion in assertions if assertion)
    timestamp = results.timestamp or min((time[:24] for _, separator, time in partitions if separator), default="")
    with suppress(ValueError, OverflowError):
        time = datetime.fromisoformat(timestamp)
        utc_time = time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC)
        return utc_time.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    return None


def _sum_tokens(usages: Iterable[tuple[PromptfooUsage, bool | None]]) -> TokenCounts:
    """Sum `(usage, replayed)` pairs. A cache hit repeats the original counts but consumed no tokens."""
    known_usages = [
        PromptfooUsage(0, 0) if replayed else usage
        for usage, replayed in usages
        if replayed or usage != PromptfooUsage()
    ]
    if not known_usages:
        return TokenCounts()
    return TokenCounts(
        sum(usage.prompt or 0 for usage in known_usages), sum(usage.completion or 0 for usage in known_usages)
    )


def _build_runtime(
    results: PromptfooResults, column: Sequence[IndexedRow], outcomes: Sequence[TrialOutcome]
) -> RuntimeStats:
    replay_counts = Counter(outcome.replayed for outcome in outcomes)
    is_known = bool(outcomes) and (
        not replay_counts[None] or any(row.response.cached is not None for _, _, row in column)
    )
    is_cache_enabled = True if replay_counts[True] else results.options.cache
    cache_mode: Literal["on", "off"] | None = None if is_cache_enabled is None else "on" if is_cache_enabled else "off"
    duration_ms = results.stats.evaluation_duration_ms or results.stats.duration_ms
    assertion_results = (
        assertion_result
        for indexed_row in column
        for assertion_result in iter_assertion_results(indexed_row.row.grading_result)
    )
    return RuntimeStats(
        cache=cache_mode,
        live=replay_counts[False] if is_known else None,
        replayed=replay_counts[True] if is_known else None,
        duration_seconds=duration_ms / 1000 if duration_ms else None,
        target_tokens=_sum_tokens((row.response.token_usage, row.response.cached) for _, _, row in column),
        grader_tokens=_sum_tokens(
            (assertion_result.tokens_used, assertion_result.metadata.cached_response)
            for assertion_result in assertion_results
        ),
        tool=f"promptfoo {results.version}".strip(),
    )
