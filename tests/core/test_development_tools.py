"""The fuzz targets and the benchmarks import internal modules, so these tests keep them runnable."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def run_script(path, *arguments):
    command = [sys.executable, ROOT / path, *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, timeout=120).stdout


@pytest.mark.parametrize("target_name", ["logs", "redactor", "runs", "config", "suite", "assess"])
def test_fuzz_target_accepts_seeds(target_name):
    assert int(run_script("fuzz/fuzz.py", target_name).split()[0]) >= 3


@pytest.mark.slow
def test_benchmark_prints_rows():
    rows = run_script("benchmarks", "--only", "plan", "--runs", "1").splitlines()[2:]
    assert [(row.split(" | ")[0], row.count(" MB")) for row in rows] == [("| plan", 2)] * 2
