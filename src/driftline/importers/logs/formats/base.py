"""The `LogFormat` protocol and the results of parsing one row."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from driftline.core.models.messages import Observation
from driftline.core.text.json_values import JsonObject
from driftline.providers.dialects import InvalidObservationError, build_observation

NOT_A_MODEL_CALL = "not a model call"
TOO_DEEP = "nested too deeply"


class ParsedCall(NamedTuple):
    """An unredacted observation, and the `format` label under which it is counted.

    `span_fields` are the attributes of its span, then of the rest of its trace, in which the case key is looked up.
    If `is_conversation_only` is set, the row may also be a request without a reply, so it is read only as a task.
    """

    format: str
    observation: Observation
    span_fields: Sequence[JsonObject] = ()
    is_conversation_only: bool = False


class SkippedRow(NamedTuple):
    """A record that yields no observation. `reason` is a constant and never quotes the log."""

    format: str
    reason: str


class Fragment(NamedTuple):
    """A record that can be parsed only together with the other records of the same `format` and `key`.

    `payload` is JSON-serializable. Fragments whose `key` equals this `alias` join the same group.
    """

    format: str
    key: str
    payload: Any
    alias: str = ""


type ParsedItem = ParsedCall | SkippedRow | Fragment
type ParseResult = list[ParsedItem]


class LogFormat[Item = Observation](Protocol):
    """A parser for the rows of one kind of log.

    An entry point in the group `driftline.log_formats` names a class, which is instantiated without arguments once
    per process. The built-in formats are modules, and their items carry labels, skip reasons and trace fragments.
    """

    def parse_row(self, row: JsonObject) -> Sequence[Item] | None:
        """Return the model calls in `row`, a JSON object or a CSV row, or None if `row` has another format.

        An empty result counts `row` as skipped. Rows are distributed over processes, so keep no state between calls.
        """


def parse_call(label: str, request: Any, reply: Any, **details: Any) -> ParsedCall | SkippedRow:
    """Return `build_observation(request, reply, **details)` as a call of the format `label`, or the skip reason."""
    try:
        return ParsedCall(label, build_observation(request, reply, **details))
    except InvalidObservationError as error:
        return SkippedRow(label, str(error))
    except RecursionError:
        return SkippedRow(label, TOO_DEEP)
