"""Convert a batch of rows to redacted observations. This stage runs in worker processes."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import msgspec
from msgspec.structs import replace

from driftline.core.config.settings import Config
from driftline.core.models.import_stats import Tally
from driftline.core.models.messages import Observation, Reply
from driftline.core.models.suite import MAX_TASK_STEPS, exceeds_step_limit
from driftline.core.text.json_rows import TOO_DEEP, MalformedRow, RawRow, decode_row, is_too_deep
from driftline.importers.logs import plain
from driftline.importers.logs.containers import RowBatch
from driftline.importers.logs.fragments import BufferedFragment, FragmentGroup
from driftline.importers.logs.row_fields import find_case_key, get_shared_fields
from driftline.providers.dialects import InvalidObservationError
from driftline.providers.dialects.observation import NO_REPLY
from driftline.redaction import get_redactor
lazy from driftline.importers.logs.call_links import BufferedCall, CallGroup, create_buffered_call
lazy from driftline.importers.logs.formats.base import ParsedCall, ParsedItem, SkippedRow
lazy from driftline.importers.logs.formats.registry import join_fragments, parse_builtin_row, parse_installed_row
lazy from driftline.importers.logs.task_builder import build_tasks

PLAIN_FORMAT = "plain rows"
UNKNOWN_SHAPE = "unknown shape"


class LogEntry(NamedTuple):
    """A redacted observation, with its `source` file and 1-based `line`.

    `raw_reply` is the reply as logged, if redaction changed it. It serves the checks and must never be stored.
    """

    source: str
    line: int
    observation: Observation
    raw_reply: Reply | None = None


class BatchExtractor:
    """Accumulates the `entries`, unjoined `fragments` and `stats` of the batches passed to `extract_batch`.

    With a `link_key`, rows yield `calls` instead of entries, and `extract_tasks` converts groups of those to entries.
    `keeps_conversations` accepts the rows that can only be read as a task.
    """

    def __init__(
        self,
        config: Config,
        redaction_key: bytes | None = None,
        *,
        link_key: bytes = b"",
        keeps_conversations: bool = False,
    ) -> None:
        self.calls: list[BufferedCall] = []
        self.has_case_key = False
        self._link_key, self._keeps_conversations = link_key, keeps_conversations
        self.entries: list[LogEntry] = []
        self.fragments: list[BufferedFragment] = []
        self.stats = Tally()
        self._fields = config.fields
        self._key_field = config.key
        self._has_field_paths = bool(config.fields.prompt or config.fields.response or config.fields.system)
        self._redactor = get_redactor(config.redact, redaction_key)

    def extract_batch(self, batch: RowBatch | list[FragmentGroup]) -> Self:
        if not isinstance(batch, RowBatch):
            for group in batch:
                self._extract_group(group)
            return self
        for line, row in batch.iter_rows():
            try:
                self._extract_row(batch.source, line, row)
            except InvalidObservationError as error:
                self.stats.record_skip(str(error), f"{batch.source}:{line}")
            except RecursionError:
                self.stats.record_skip(TOO_DEEP, f"{batch.source}:{line}")
        return self

    def extract_tasks(self, groups: list[CallGroup]) -> Self:
        for first_row, task in (*build_tasks(group) for group in groups):
            self._add_entry(first_row.source, first_row.line, first_row.format, task)
        return self

    def _extract_row(self, source: str, line: int, raw_row: RawRow) -> None:
        row = decode_row(raw_row) if isinstance(raw_row, bytes) else raw_row
        if isinstance(row, MalformedRow):
            raise InvalidObservationError(row.reason)
        if self._has_field_paths:
            self._extract_mapped_row(source, line, row)
        elif plain.is_native_row(row) and not _has_encoded_bodies(row) and (observation := plain.parse_native_row(row)):
            self._add_observation(source, line, PLAIN_FORMAT, observation, (row,))
        else:
            self._extract_export_row(source, line, row)

    def _extract_mapped_row(self, source: str, line: int, row: Any) -> None:
        try:
            self._add_observation(source, line, PLAIN_FORMAT, plain.parse_mapped_row(row, self._fields), (row,))
        except InvalidObservationError:
            # The configured paths describe the application's log. An imported log has the standard field names.
            if inner_rows := _get_wrapped_rows(row):
                self._extract_inner_rows(source, line, inner_rows)
            elif plain.is_native_row(row) and (observation := plain.parse_plain_row(row)) and "tool_calls" in row:
                self._add_observation(source, line, PLAIN_FORMAT, observation, (row,))
            else:
                raise

    def _extract_export_row(self, source: str, line: int, row: Any) -> None:
        if (items := parse_builtin_row(row)) is not None:
            self._add_items(source, line, items, row)
        elif observation := plain.parse_plain_row(row):
            self._add_observation(source, line, PLAIN_FORMAT, observation, (row,))
        else:
            # An installed format's row may look like a wrapper, so it is offered whole unless it wraps native rows.
            inner_rows = _get_wrapped_rows(row)
            is_unknown = isinstance(row, dict) and not (inner_rows and plain.is_native_row(inner_rows[0]))
            if is_unknown and (items := parse_installed_row(row)):
                self._add_items(source, line, items, row)
            elif inner_rows:
                self._extract_inner_rows(source, line, inner_rows)
            else:
                raise InvalidObservationError(UNKNOWN_SHAPE)

    def _extract_inner_rows(self, source: str, line: int, rows: list[Any]) -> None:
        self.extract_batch(RowBatch(source, rows=tuple((line, row) for row in rows)))

    def _extract_group(self, group: FragmentGroup) -> None:
        try:
            case_keys, payloads = zip(*map(msgspec.json.decode, group.payloads), strict=True)
            row = dict(filter(None, reversed(case_keys)))
            self._add_items(group.source, group.line, join_fragments(group.format, list(payloads)), row)
        except RecursionError:
            self.stats.record_skip(TOO_DEEP, f"{group.source}:{group.line}")

    def _add_items(self, source: str, line: int, items: Iterable[ParsedItem], row: Any) -> None:
        for item in items:
            if isinstance(item, ParsedCall) and item.is_conversation_only and not self._keeps_conversations:
                self.stats.record_skip(f"{NO_REPLY} ({item.format})", f"{source}:{line}")
            elif isinstance(item, ParsedCall):
                observation = item.observation
                if shared_fields := get_shared_fields(row):
                    observation = replace(observation, metadata=observation.metadata | shared_fields)
                self._add_observation(source, line, item.format, observation, (*item.span_fields, row))
            elif isinstance(item, SkippedRow):
                self.stats.record_skip(f"{item.reason} ({item.format})", f"{source}:{line}")
            else:
                payload = msgspec.json.encode((find_case_key((row,), self._key_field), item.payload))
                self.fragments.append(BufferedFragment(source, line, item.format, item.key, payload, item.alias))

    def _add_observation(self, source: str, line: int, label: str, raw: Observation, rows: Sequence[Any]) -> None:
        """Add `raw`, whose case key is in one of `rows` or in its metadata."""
        if not raw.is_text_only and is_too_deep(_list_untyped_values(raw)):
            self.stats.record_skip(TOO_DEEP, f"{source}:{line}")
            return
        if self._key_field or raw.metadata or label != PLAIN_FORMAT:
            raw = self._set_case_key(raw, rows)
        if self._link_key:
            self.calls.append(create_buffered_call(source, line, label, raw, self._link_key))
        else:
            self._add_entry(source, line, label, raw)

    def _set_case_key(self, observation: Observation, rows: Sequence[Any]) -> Observation:
        """Return `observation` with its `key`. The metadata keeps the field, for a reader of the imported row."""
        metadata = observation.metadata
        if observation.key and not self._key_field:
            return observation
        if (case_key := find_case_key((*rows, metadata), self._key_field)) is None:
            return replace(observation, key="") if observation.key else observation
        self.has_case_key = True
        name, value = case_key
        is_kept = find_case_key((metadata,), self._key_field) == case_key
        return replace(observation, key=value, metadata=metadata if is_kept else metadata | {name: value})

    def _add_entry(self, source: str, line: int, label: str, raw: Observation) -> None:
        if raw.earlier_steps and exceeds_step_limit(raw.earlier_steps):
            self.stats.record_skip(
                f"a task of more than {MAX_TASK_STEPS:,} steps (use --unit call)", f"{source}:{line}"
            )
            return
        redacted = self._redactor.redact_observation(raw)
        is_reply_changed = redacted is not raw and redacted.reply != raw.reply
        self.entries.append(LogEntry(source, line, redacted, raw.reply if is_reply_changed else None))
        self.stats.record_observation(label, redacted=redacted is not raw)


def _has_encoded_bodies(row: dict[str, Any]) -> bool:
    """Return whether `row` holds a provider's request and response bodies as JSON strings, which a format decodes."""
    has_markers = row["response"].startswith("{") and '"choices"' in row["response"] and '"role"' in row["prompt"]
    return has_markers and not plain.is_imported_row(row)


def _get_wrapped_rows(document: Any) -> list[Any]:
    """Return the only list in a `document` such as `{"rows": [...], "total": 2}`, if its items are objects."""
    lists = [value for value in document.values() if isinstance(value, list)] if isinstance(document, dict) else []
    is_wrapper = len(lists) == 1 and all(isinstance(row, dict) and "role" not in row for row in lists[0])
    return lists[0] if is_wrapper and not plain.PLAIN_COLUMNS & document.keys() else []


def _list_untyped_values(observation: Observation) -> list[Any]:
    """Return the fields of `observation` that hold arbitrary JSON, and so can nest to any depth."""
    calls = [*message.tool_calls for message in (*observation.history, *observation.steps, *observation.next_messages)]
    arguments = [call.arguments for call in (*observation.tool_calls, *calls)]
    return [
        observation.metadata,
        observation.parameters,
        *(*(tool.parameters, tool.annotations) for tool in observation.tools),
        *arguments,
    ]
