"""Measure the gate's recall on labelled changes and its false alarms on unchanged systems. See docs/benchmarks.md."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path


def read_rows(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def run_gate(tool, baseline, candidate):
    """Return whether `tool` blocks `candidate` under its default settings, and the status of each prompt."""
    with tempfile.TemporaryDirectory() as directory:
        for name, rows in (("old.jsonl", baseline), ("new.jsonl", candidate)):
            Path(directory, name).write_text("".join(json.dumps(row) + "\n" for row in rows))
        run_options = {"cwd": directory, "capture_output": True}
        subprocess.run([tool, "suite", "old.jsonl", "--all-cases", "--out", "suite.json"], check=True, **run_options)
        process = subprocess.run([tool, "diff", "suite.json", "new.jsonl", "--out-json", "report.json"], **run_options)
        if process.returncode not in (0, 1):
            sys.exit(f"{tool} exited {process.returncode}:\n{process.stderr.decode()}")
        report = json.loads(Path(directory, "report.json").read_bytes())
    cases = report.get("diffs") or report["cases"]
    return process.returncode == 1, {baseline[case["source_line"] - 1]["prompt"]: case["status"] for case in cases}


def evaluate_changes(tool, data_directory):
    for labels in sorted(data_directory.rglob("labels.jsonl")):
        is_blocked, statuses = run_gate(
            tool, *(read_rows(labels.with_stem(side)) for side in ("baseline", "candidate"))
        )
        yield "Regressed runs blocked", is_blocked
        for row in read_rows(labels):
            status = statuses.get(row["prompt"])
            if row["label"] == "regression":
                yield "Regressed replies flagged", status in ("regression", "suspect")
                yield f"… of them, in {labels.parent.name}", status in ("regression", "suspect")
            elif row["label"] == "benign":
                yield "Benign changes flagged", status in ("regression", "suspect")
                yield "Benign changes that block alone", status == "regression"


def evaluate_unchanged(tool, data_directory):
    """Use each sample as the candidate, with the next one or three samples as its baselines."""
    for path in sorted(data_directory.rglob("samples.jsonl")):
        rows = read_rows(path)
        sample_count = min(len(row["responses"]) for row in rows)
        logs = [
            [{"prompt": row["prompt"], "response": row["responses"][index]} for row in rows]
            for index in range(sample_count)
        ]
        for baseline_count, name in ((1, "one baseline reply"), (3, "three baseline replies")):
            for candidate_index in range(sample_count if sample_count > baseline_count else 0):
                baseline = [
                    row
                    for step in range(1, baseline_count + 1)
                    for row in logs[(candidate_index + step) % sample_count]
                ]
                yield f"Unchanged runs blocked, {name}", run_gate(tool, baseline, logs[candidate_index])[0]


def compute_rates(tool, data_directory):
    counts = Counter([*evaluate_changes(tool, data_directory), *evaluate_unchanged(tool, data_directory)])
    totals = {name: counts[name, True] + counts[name, False] for name, _ in sorted(counts)}
    return {
        name: f"{counts[name, True]:,} of {total:,} ({counts[name, True] / total:.1%})"
        for name, total in totals.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a directory of labelled changes and repeated samples")
    parser.add_argument("--peer", type=os.path.abspath, help="the redline command, in an environment of its own")
    options = parser.parse_args()
    driftline_rates = compute_rates(str(Path(sys.executable).with_name("driftline")), options.data)
    peer_rates = compute_rates(options.peer, options.data) if options.peer else {}
    print("| Measure | driftline | redline |\n|---|---|---|")
    for name, rate in driftline_rates.items():
        print(f"| {name} | {rate} | {peer_rates.get(name, '')} |")


if __name__ == "__main__":
    main()
