"""Progress on stderr: one line redrawn in place on a terminal, otherwise a new line every 10 seconds."""

import shutil
import sys
import time
from collections.abc import Callable


class ProgressLine:
    def __init__(self) -> None:
        self._is_terminal = sys.stderr.isatty()
        self._next_update_time = time.monotonic() + (0.5 if self._is_terminal else 5)
        self._is_visible = False

    def __call__(self, describe: Callable[[], str]) -> None:
        if (now := time.monotonic()) < self._next_update_time:
            return
        self._next_update_time = now + (0.1 if self._is_terminal else 10)
        self._is_visible = True
        line = describe()
        sys.stderr.write(
            f"\r\x1b[K{line[: shutil.get_terminal_size().columns - 1]}" if self._is_terminal else f"{line}\n"
        )
        sys.stderr.flush()

    def clear(self) -> None:
        if self._is_terminal and self._is_visible:
            sys.stderr.write("\r\x1b[K")
            sys.stderr.flush()
            self._is_visible = False


PROGRESS_LINE = ProgressLine()
