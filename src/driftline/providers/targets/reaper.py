"""A process that kills the commands still running when driftline exits.

It reads "+GROUP_ID" and "-GROUP_ID" lines. Its standard input closes on any exit of driftline, even by SIGKILL.
"""

import os
import signal
import sys
from contextlib import suppress


def kill_group(group_id: int) -> None:
    """Send SIGKILL to the process group `group_id`, if it still exists."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group_id, signal.SIGKILL)


def main() -> None:
    group_ids: set[int] = set()
    for line in sys.stdin:
        (group_ids.add if line[0] == "+" else group_ids.discard)(int(line[1:]))
    for group_id in group_ids:
        kill_group(group_id)


if __name__ == "__main__":
    main()
