"""Pass the calls that `capture` sees to the Python target that is running them."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

# JSON snapshots of a request and its reply. The reply is None if it could not be recorded.
type CollectedCall = tuple[Any, Any]

# Each trial runs in its own context, so concurrent trials never share a list.
COLLECTED_CALLS: ContextVar[list[CollectedCall] | None] = ContextVar("driftline_collected_calls", default=None)


@contextmanager
def collect_calls() -> Iterator[list[CollectedCall]]:
    """Yield a list that receives each captured call of the current context, in order of completion."""
    calls: list[CollectedCall] = []
    with COLLECTED_CALLS.set(calls):
        yield calls
