"""Progress messages of long jobs. They are discarded unless a front end observes them."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar

type ProgressListener = Callable[[Callable[[], str]], None]

_listener: ContextVar[ProgressListener | None] = ContextVar("listener", default=None)


def report_progress(format_message: Callable[[], str]) -> None:
    """Pass `format_message` to the listener, if any. It is called only on display, so frequent reports are cheap."""
    if listener := _listener.get():
        listener(format_message)


def observe_progress(listener: ProgressListener) -> AbstractContextManager[object]:
    """Within this block, send progress reports to `listener`."""
    return _listener.set(listener)
