"""Time each pairing method on logs of two sizes, and print a Markdown table. See docs/pairing.md."""

import argparse
import json
import random
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import driftline
from driftline.runner.pairing import pair_log

PASSAGES = [f"Policy {number} allows a return within {number % 60} days of delivery." for number in range(5000)]
METHODS = ("request", "key", "masked_request", "question", "missing")


def build_row(method, index, *, is_candidate):
    """Return a row that pairs with its counterpart by `method`, or by none if `method` is "missing"."""
    order = f"A{index}" + ("x" if is_candidate and method == "missing" else "")
    passages = random.Random(index).sample(PASSAGES, 3)
    instruction = "Answer from the context."
    if is_candidate and method in ("key", "question"):
        instruction, passages = "Use only the context, and be brief.", passages[::-1]
    header = f"Current time: 2026-03-{10 + is_candidate}T09:{index % 60:02}:07Z" if method == "masked_request" else ""
    prompt = "\n".join([header, instruction, "Context:", *passages, f"Question: Can I return order {order}?"])
    return {"prompt": prompt, "response": f"Yes, you can return order {order}.", "id": f"case-{index}"}


def measure_pairing(method, row_count):
    """Return the CPU seconds that reading, redacting and pairing a log of `row_count` rows takes in one process."""
    for name, is_candidate in (("baseline.jsonl", False), ("candidate.jsonl", True)):
        with Path(name).open("w") as file:
            file.writelines(
                json.dumps(build_row(method, index, is_candidate=is_candidate)) + "\n" for index in range(row_count)
            )
    config = driftline.Config(key="id" if method == "key" else "")
    cases = driftline.build_suite("baseline.jsonl", all_cases=True, config=config).suite.cases
    start_time = time.process_time()
    with driftline.on_processes(1), pair_log(cases, "candidate.jsonl", config) as paired_log:
        reply_count = sum(1 for _ in paired_log.replies)
    seconds = time.process_time() - start_time
    expected_count = 0 if method == "missing" else row_count
    if reply_count != expected_count:
        raise SystemExit(f"{method}: {reply_count} rows were paired; expected {expected_count}.")
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000, help="the larger size; the smaller is a tenth of it")
    parser.add_argument("--method", action="append", choices=METHODS)
    arguments = parser.parse_args()
    sizes = arguments.rows // 10, arguments.rows
    print(f"| Pairs by | {sizes[0]:,} rows | {sizes[1]:,} rows | Ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        for method in arguments.method or METHODS:
            small, large = (measure_pairing(method, size) for size in sizes)
            print(f"| {method.replace('_', ' ')} | {small:.2f} s | {large:.1f} s | {large / small:.1f} |", flush=True)


if __name__ == "__main__":
    main()
