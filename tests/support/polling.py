"""Wait for a condition that another thread or process makes true."""

import time
from collections.abc import Callable

POLL_INTERVAL_SECONDS = 0.002


def wait_until(condition: Callable[[], object], timeout_seconds: float = 60) -> None:
    """Poll `condition` until it is true. Raise TimeoutError after `timeout_seconds`."""
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        if time.monotonic() >= deadline:
            raise TimeoutError(f"`condition` was still false after {timeout_seconds} seconds.")
        time.sleep(POLL_INTERVAL_SECONDS)
