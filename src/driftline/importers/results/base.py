"""The `ResultImporter` protocol."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, Protocol

from driftline.core.config.settings import Config
from driftline.core.models.run import RunRecord


class CommandHints(NamedTuple):
    """The tool-specific parts of the next steps that reports suggest for an imported run. Empty means unknown.

    `no_cache_command` repeats the run without a cache. `config_file` is the tool's default red-team config.
    """

    no_cache_command: str = ""
    config_file: str = ""


class ResultImporter(Protocol):
    """A reader for the result files of one evaluation tool.

    An entry point in the group `driftline.result_importers` names a class, which is instantiated without arguments.
    The entry point's name becomes `RunRecord.source`. An optional attribute `command_hints` holds `CommandHints`.
    """

    def read_records(self, path: Path, content: bytearray, config: Config) -> Iterable[RunRecord] | None:
        """Return one record per target and prompt in `content`, or None if the file has another format.

        `content` is the decompressed file at `path`. Raise `InputError` if the file is recognised but malformed.
        """
