"""The protocol that every report format implements."""

from collections.abc import Iterator
from typing import Any, Protocol

PLACEHOLDER_MESSAGE = "The command has not finished, or ended in an error. Its output says which."


class ReportFormat(Protocol):
    """A file format for results. An entry point in `driftline.report_formats` names an instance.

    Plain class attributes satisfy the properties.
    """

    @property
    def result_types(self) -> tuple[type, ...]:
        """The types that `render_result` accepts: `GateReport`, `Explanation`, `Audit`, `Trend` or `RunRecord`."""

    @property
    def signature(self) -> bytes:
        """A regex that matches the start of a file in this format. If empty, an earlier file is not invalidated."""

    @property
    def placeholder(self) -> bytes:
        """The file's content until the result is written. If empty, an earlier file is renamed instead."""

    def render_result(self, result: Any) -> str | Iterator[bytes]:
        """Return the document as text or, to limit memory use, as chunks of UTF-8."""


class BuiltinReportFormat(ReportFormat, Protocol):
    """A format with its own `--out-NAME` option.

    Commands import its module to build their options, so the module imports its renderers lazily.
    """

    option_help: str
