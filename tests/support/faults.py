"""Run the real command with an injected fault. A fork server preloads the imports, so each command starts quickly."""

import ctypes
import itertools
import multiprocessing
import os
import pkgutil
import resource
import shlex
import signal
import sys
import time
from pathlib import Path
from types import SimpleNamespace

from driftline import api, reporting
from driftline.api.suites import build_suite
from driftline.frontends.cli import main

from support.cli import write_rows

MEMORY_MB = 400
TIMEOUT_SECONDS = 60
_IO_FUNCTION_NAMES = {
    "open",
    "write",
    "writelines",
    "flush",
    "fsync",
    "replace",
    "unlink",
    "mkdir",
    "flock",
    "close",
    "chmod",
}
_IO_FUNCTION_NAMES |= {"connect", "execute", "executemany", "executescript"}
_PRELOADED_MODULES = [
    module.name
    for package in (api, reporting)
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
]
_FORK_SERVER = multiprocessing.get_context("forkserver")
_FORK_SERVER.set_forkserver_preload(
    ["pytest", "aiohttp", "filelock", "yaml", "driftline.checks.json_schema", *_PRELOADED_MODULES]
)


def _install_step_counter(kill_at):
    """Count each call and return of a file or SQLite operation, and send SIGKILL at step number `kill_at`."""
    steps, command_pid = itertools.count(1), os.getpid()

    def count_step(frame, event, function):
        is_step = event in ("c_call", "c_return") and function.__name__ in _IO_FUNCTION_NAMES
        if (
            is_step
            and "importlib" not in frame.f_code.co_filename
            and os.getpid() == command_pid
            and next(steps) == kill_at
        ):
            os.kill(command_pid, signal.SIGKILL)

    sys.setprofile(count_step)
    return steps


def _run_in_child(arguments, output, *, file_bytes=None, unprivileged=False, kill_at=None, memory_mb=MEMORY_MB):
    sys.stdout, sys.stderr = (os.fdopen(os.dup2(output.fileno(), stream), "w", closefd=False) for stream in (1, 2))
    resource.setrlimit(resource.RLIMIT_DATA, (memory_mb << 20,) * 2)
    if file_bytes is not None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_bytes,) * 2)
    if unprivileged and os.geteuid() == 0:
        # Without its capabilities, root obeys a file's mode. Another user might not be able to read Python itself.
        assert ctypes.CDLL(None).capset((ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()) == 0
    sys.argv = ["driftline", *arguments]
    steps = None if kill_at is None else _install_step_counter(kill_at)
    try:
        main()
    finally:
        sys.setprofile(None)
        if steps:
            print(next(steps), file=sys.stderr)


def start_command(command, **faults):
    """Start `driftline`. With `kill_at=0` it is not killed, and prints its number of steps last."""
    reader, writer = _FORK_SERVER.Pipe(duplex=False)
    with writer:
        process = _FORK_SERVER.Process(target=_run_in_child, args=(shlex.split(command), writer), kwargs=faults)
        process.start()
    return process, reader


def wait_for_command(started, expected_exit_code=None):
    """Wait until the command and every worker that shares its output have ended."""
    (process, reader), output, deadline = started, b"", time.monotonic() + TIMEOUT_SECONDS
    with reader:
        while (is_readable := reader.poll(deadline - time.monotonic())) and (
            chunk := os.read(reader.fileno(), 1 << 16)
        ):
            output += chunk
    if not is_readable:
        process.kill()
    process.join()
    text = output.decode(errors="replace")
    assert is_readable, f"The command or one of its workers did not end: {text}"
    assert not [marker for marker in ("Traceback", "Internal error", "Out of memory") if marker in text], text
    assert expected_exit_code in (None, process.exitcode), text
    return SimpleNamespace(code=process.exitcode, text=" ".join(text.split()))


def run_command(command, expected_exit_code=None, **faults):
    return wait_for_command(start_command(command, **faults), expected_exit_code)


def create_project(case_count=3):
    """Write a log, its suite, and an application that reproduces its replies. Return the first case's id."""
    reply = "Your order {} ships on Friday."
    write_rows("log.jsonl", [{"prompt": f"Where is order {n}", "response": reply.format(n)} for n in range(case_count)])
    Path("app.py").write_text(f"def answer(prompt):\n    return {reply!r}.format(prompt.split()[-1])\n")
    return build_suite("log.jsonl", "suite.json", all_cases=True).suite.cases[0].id


def read_project_files():
    """Return the content of each file directly in the working directory, by name."""
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}
