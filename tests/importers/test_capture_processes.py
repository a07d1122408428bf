"""`capture` in worker processes that exit without running cleanup handlers."""

import subprocess
import sys
from multiprocessing import get_all_start_methods
from pathlib import Path

import pytest

from support.cli import read_rows

APPLICATION = """
import multiprocessing, sys
from concurrent.futures import ProcessPoolExecutor
import driftline

@driftline.capture("log.jsonl")
def answer(prompt):
    return "Write to help@customer.org."

if __name__ == "__main__":
    context = multiprocessing.get_context(sys.argv[1])
    # Leaving the block calls Pool.terminate.
    with context.Pool(2) if sys.argv[2] == "pool" else ProcessPoolExecutor(2, context) as pool:
        list(pool.map(answer, map(str, range(200))))
"""


@pytest.mark.parametrize("pool_kind", ["pool", "executor"])
@pytest.mark.parametrize("start_method", get_all_start_methods())
def test_worker_calls_are_logged(start_method, pool_kind):
    Path("app.py").write_text(APPLICATION)
    subprocess.run([sys.executable, "app.py", start_method, pool_kind], check=True, timeout=120)
    assert sorted(int(row["prompt"]) for row in read_rows("log.jsonl")) == list(range(200))
    assert "help@customer.org" not in Path("log.jsonl").read_text()
