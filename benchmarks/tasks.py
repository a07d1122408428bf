"""Compare the CPU time of gating agent tasks with that of parsing their JSON. See docs/benchmarks.md."""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

MAX_RATIO = 20
_LOOKUPS = ("get_order", "get_shipment", "search_policy", "list_payments", "get_product", "get_stock", "list_returns")
_PARAMETERS = {name: ["order_id"] for name in ("get_customer", *_LOOKUPS)} | {"issue_refund": ["order_id", "amount"]}
_SYSTEM = " ".join(
    f"Before you call {name}, check that the order belongs to the customer, and explain the result in plain words."
    for name in _PARAMETERS
)
_TOOLS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "description": f"{name.replace('_', ' ').capitalize()} for one order of the shop.",
            "parameters": {
                "type": "object",
                "properties": {key: {"type": "number" if key == "amount" else "string"} for key in keys},
                "required": keys,
            },
        },
    }
    for name, keys in _PARAMETERS.items()
]


def generate_task(number, side, step_count):
    """Return task `number` of the log `side` as one conversation with `step_count` model calls.

    Each side has its own ids, order of lookups and wording. One candidate in twenty refunds another amount.
    """
    rng = random.Random(f"{side}{number}")
    order_id, price = f"A{number:06}", number % 90 + 10.5
    amount = price * 100 if side == "candidate" and rng.random() < 0.05 else price
    order = {"order_id": order_id}
    details = {"status": "delivered", "total": price, "items": [{"sku": f"S{number % 500}", "title": "Camping stove"}]}
    lookups = [_LOOKUPS[index % len(_LOOKUPS)] for index in range(step_count - 3)]
    rng.shuffle(lookups)
    calls = [
        ("get_customer", order, {"email": f"customer{number}@mail.net", "tier": "standard"}),
        *((name, order, order | details | {"note": "Returns are accepted within 30 days."}) for name in lookups),
        ("issue_refund", order | {"amount": amount}, {"status": "refunded", "amount": amount}),
    ]
    messages = [
        {"role": "system", "content": _SYSTEM},
        {"role": "user", "content": f"Order {order_id} arrived broken. Please refund it."},
    ]
    for name, arguments, result in calls:
        call_id, request_id = f"call_{rng.getrandbits(48):x}", f"req_{rng.getrandbits(48):x}"
        call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        messages += [
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call_id, "content": json.dumps(result | {"request_id": request_id})},
        ]
    opening = rng.choice(("I have refunded", "We refunded", "Sorry about that. I refunded"))
    messages.append({"role": "assistant", "content": f"{opening} ${amount:.2f} for order {order_id}."})
    return {"messages": messages, "tools": _TOOLS}


def write_log(side, task_count, step_count):
    with Path(f"{side}.jsonl").open("w") as file:
        file.writelines(json.dumps(generate_task(number, side, step_count)) + "\n" for number in range(task_count))


def measure_parsing():
    """Return the CPU seconds of `json.loads` on each row of both logs. No row is kept."""
    start_time = time.process_time()
    for side in ("baseline", "candidate"):
        with Path(f"{side}.jsonl").open("rb") as file:
            for line in file:
                json.loads(line)
    return time.process_time() - start_time


def measure_command(command):
    """Return the CPU seconds of `command` with its worker processes, and the peak MB of the largest process."""
    child = subprocess.Popen([sys.executable, "-m", "driftline", *command.split()], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode != (0 if command.startswith("suite") else 1):
        sys.exit(f"driftline {command} exited {child.returncode}.")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (1 << (20 if sys.platform == "darwin" else 10))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=10_000, help="the number of tasks in each log")
    parser.add_argument("--steps", type=int, default=10, help="the number of model calls in each task")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        for side in ("baseline", "candidate"):
            write_log(side, options.tasks, options.steps)
        parse_seconds = min(measure_parsing() for _ in range(3))
        print(
            f"| Job | CPU time | Memory | Ratio to parsing (target: under {MAX_RATIO} for `diff`) |\n|---|---|---|---|"
        )
        print(f"| `json.loads` on both logs | {parse_seconds:.2f} s | | 1 |")
        for command in (
            "suite baseline.jsonl --all-cases --out suite.json",
            "diff suite.json candidate.jsonl",
        ):
            seconds, megabytes = measure_command(command)
            print(f"| `{command}` | {seconds:.1f} s | {megabytes:.0f} MB | {seconds / parse_seconds:.0f} |", flush=True)


if __name__ == "__main__":
    main()
