"""A fictional refund agent and its logs, with one chat conversation in each row."""

import json
import random
from collections.abc import Iterator
from typing import Any

from driftline.demo.shop import ITEMS, Release

TASK_COUNT = 24
_SYSTEM_PROMPT = "You handle refunds for an outdoor shop. Look up the order, then refund its price in dollars."
_REASONS = ("arrived broken", "never arrived", "is the wrong size")
_DOUBLE_REFUND_INDEXES = (2, 9, 16, 21)
_CENTS_INDEXES = (5,)


def _build_tool_turns(call_id: str, name: str, arguments: dict[str, Any], result: object) -> list[dict[str, Any]]:
    call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call_id, "content": json.dumps(result)},
    ]


def generate_refund_log(release: Release) -> Iterator[dict[str, Any]]:
    """Yield the tasks of `release`. Every release varies its lookups and wording; only "changed" has wrong refunds."""
    rng = random.Random(f"refunds {release}")
    for index in range(TASK_COUNT):
        item, reason = ITEMS[index % len(ITEMS)], _REASONS[index % len(_REASONS)]
        order, price = 5200 + index, 24 + 7 * index
        calls: list[tuple[str, dict[str, Any], object]] = [
            ("get_order", {"order": order}, {"item": item, "price": price})
        ]
        if rng.random() < 0.5:
            calls.append(("get_refund_policy", {"item": item}, {"refundable": True}))
        amount = price * 100 if release == "changed" and index in _CENTS_INDEXES else price
        refund_count = 2 if release == "changed" and index in _DOUBLE_REFUND_INDEXES else 1
        calls += [("issue_refund", {"order": order, "amount": amount}, {"status": "refunded"})] * refund_count
        reply = rng.choice((f"I have refunded ${price} for your {item}.", f"Your refund of ${price} is on its way."))
        yield {
            "messages": [
                {"role": "system", "content": _SYSTEM_PROMPT},
                {"role": "user", "content": f"My {item} {reason}. Please refund order {order}."},
                *[*_build_tool_turns(f"call_{number}", *call) for number, call in enumerate(calls, 1)],
                {"role": "assistant", "content": reply},
            ]
        }
