"""Run the real command, and write and read JSONL."""

import json
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def run_cli(*args, stdin=None, env=None, expected_exit_code=None):
    """Run `driftline` with the additional variables `env`. `expected_exit_code` may be True (0) or False (nonzero)."""
    process = subprocess.run(
        [sys.executable, "-m", "driftline", *map(str, args)],
        input=stdin or "",
        env={**os.environ, **(env or {})},
        capture_output=True,
        encoding="utf-8",
        timeout=300,
    )
    output = process.stdout + process.stderr
    assert "Traceback (most recent call last)" not in output, output
    assert "Internal error" not in output, output
    if isinstance(expected_exit_code, bool):
        assert (process.returncode == 0) == expected_exit_code, output
    elif expected_exit_code is not None:
        assert process.returncode == expected_exit_code, output
    return process


def write_rows(path, rows):
    """Write `rows` to `path` as JSONL, and return the path."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def read_rows(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines() if line.strip()]
