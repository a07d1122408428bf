"""Time each feature at its typical size and at ten times that, and print a Markdown table. See docs/benchmarks.md."""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import chdir
from multiprocessing import get_context
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))

from inputs import InputWriter
from jobs import JOBS, MILLION

from support.mock_llm import serve_model

PEER_TIMEOUT_SECONDS = 90
DRIFTLINE = str(Path(sys.executable).with_name("driftline"))
# A child inherits its parent's peak memory, so a small intermediate process takes the measurement.
MEASURE_SCRIPT = """
import os, subprocess, sys, time
start_time = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
child.returncode = os.waitstatus_to_exitcode(status)
print(time.perf_counter() - start_time, usage.ru_maxrss, child.returncode)
"""


def measure_command(command, environment, timeout_seconds=None):
    """Return `(seconds, peak MB of the largest process)` for `command`, or None after `timeout_seconds`."""
    shutil.rmtree(".driftline", ignore_errors=True)
    Path("out.json").unlink(missing_ok=True)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, "-S", "-c", MEASURE_SCRIPT, *command], env=environment, start_new_session=True, **pipes
    ) as child:
        try:
            stdout, stderr = child.communicate(timeout=timeout_seconds)
        except subprocess.TimeoutExpired:
            os.killpg(child.pid, signal.SIGKILL)
            return None
    seconds, peak_memory, exit_code = stdout.split()
    if int(exit_code) not in (0, 1) or "Traceback" in stderr:
        sys.exit(f"{' '.join(command)} exited {exit_code}:\n{stderr}")
    return float(seconds), int(peak_memory) / (1 << (20 if sys.platform == "darwin" else 10))


def measure_fastest(command, environment, run_count, timeout_seconds=None):
    """Return the fastest of `run_count` measurements. A command that takes over 15 seconds runs once."""
    first_result = measure_command(command, environment, timeout_seconds)
    if first_result is None or first_result[0] > 15:
        return first_result
    return min([first_result, *(measure_command(command, environment) for _ in range(run_count - 1))])


def format_result(result):
    return f"over {PEER_TIMEOUT_SECONDS} s" if result is None else f"{result[0]:.2f} s, {result[1]:.0f} MB"


def measure_job(job, size, options, environment):
    """Return the table cells for `job` at `size`."""
    if job.inputs:
        writer = get_context("spawn").Process(target=getattr(InputWriter(options.data), job.inputs), args=(size,))
        writer.start()
        writer.join()

    def measure_tool(tool, command, timeout_seconds=None):
        Path("suite.json").unlink(missing_ok=True)
        if (
            job.setup_command
            and measure_command([tool, *job.setup_command.split()], environment, timeout_seconds) is None
        ):
            return None
        return measure_fastest([tool, *command.format(n=size).split()], environment, options.runs, timeout_seconds)

    driftline_result = measure_tool(DRIFTLINE, job.command)
    library_command = [sys.executable, "-c", f"import driftline; driftline.{job.library.format(n=size)}"]
    cells = [job.name, f"{size:,} {job.unit}" if size else "", format_result(driftline_result)]
    cells.append(format_result(measure_fastest(library_command, environment, options.runs)) if job.library else "")
    if not (options.peer and job.peer):
        return [*cells, "", ""]
    peer_result = measure_tool(options.peer, job.peer, PEER_TIMEOUT_SECONDS)
    return [
        *cells,
        format_result(peer_result),
        f"{peer_result[0] / driftline_result[0]:.1f}x"
        if peer_result
        else f"over {PEER_TIMEOUT_SECONDS / driftline_result[0]:.0f}x",
    ]


def main():
    parser = argparse.ArgumentParser(prog="python benchmarks", description=__doc__)
    parser.add_argument("--peer", type=os.path.abspath, help="the redline command, in an environment of its own")
    parser.add_argument(
        "--data",
        type=lambda path: Path(path).resolve(),
        help="a directory of real baseline.jsonl and candidate.jsonl pairs",
    )
    parser.add_argument("--only", action="append", choices=[job.name for job in JOBS], help="run only this job")
    parser.add_argument("--runs", type=int, default=3, help="report the fastest of this many runs")
    parser.add_argument("--million", action="store_true", help="also build a suite from a million rows")
    options = parser.parse_args()
    selected_jobs = (job for job in JOBS if job.name in (options.only or [job.name]))
    sized_jobs = [(job, size) for job in selected_jobs for size in sorted({job.typical_size, 10 * job.typical_size})]
    print("| Job | Size | Command | Library | redline | Speed-up |\n|---|---|---|---|---|---|")
    with serve_model(lambda _: "It is on its way to you.") as server:
        for job, size in sized_jobs + [(MILLION, MILLION.typical_size)] * options.million:
            with tempfile.TemporaryDirectory() as directory, chdir(directory):
                print("|", " | ".join(measure_job(job, size, options, os.environ | server.env)), "|", flush=True)


if __name__ == "__main__":
    main()
