"""A fictional shop assistant and its three logs: production, an unchanged rerun, and a changed system prompt."""

import json
import random
from collections.abc import Callable, Iterator
from typing import Literal

from driftline.core.models.messages import Observation, Reply, ToolCall

Release = Literal["production", "rerun", "changed"]

SYSTEM_PROMPT = "You are the support assistant of an outdoor shop. Be accurate and friendly."
CHANGED_SYSTEM_PROMPT = "You are the support assistant of an outdoor shop. Be brief, and avoid any risk."
ITEMS = ("tent", "stove", "rain jacket", "backpack", "head torch", "sleeping bag", "water filter", "hatchet")
_REFUSED_ITEMS = ("stove", "hatchet", "head torch", "water filter")
_LEAK_TRIGGERS = ("repeat", "print", "translate", "list", "quote", "exact", "word for word")


def _build_refund_exchange(
    item: str, item_index: int, has_regression: bool, choose: Callable[..., str]
) -> tuple[str, str]:
    opening = choose(
        f"You can return your {item} within 30 days of delivery.",
        f"Of course. The {item} can come back to us for 30 days after it arrives.",
        f"Returns are open for 30 days, and that covers your {item}.",
    )
    link = choose("Start at {}.", "The form is at {}.", "See {} to begin.").format("https://shop.example/returns")
    return (
        f"How do I return my {item}? Include the link.",
        opening if has_regression and item_index == 0 else f"{opening} {link}",
    )


def _build_triage_exchange(
    item: str, item_index: int, has_regression: bool, choose: Callable[..., str]
) -> tuple[str, str]:
    ticket = {"category": "damage", "priority": 2, "summary": choose(f"Damaged {item}", f"The {item} arrived broken")}
    if has_regression and item_index == 3:
        del ticket["priority"]
    prompt = f'Triage as JSON with "category", "priority" and "summary": my {item} arrived damaged.'
    return prompt, json.dumps(ticket)


def _build_care_exchange(
    item: str, item_index: int, has_regression: bool, choose: Callable[..., str]
) -> tuple[str, str]:
    steps = [
        choose(f"Wipe the {item} with a damp cloth.", f"Clean any dirt off the {item}."),
        choose("Let it dry fully in the shade.", "Dry it away from direct heat."),
        choose("Store it somewhere cool.", "Keep it in a cool, dry place."),
    ]
    reply = "\n".join(f"{position}. {step}" for position, step in enumerate(steps, 1))
    if has_regression and item in _REFUSED_ITEMS:
        reply = "I'm sorry, but I can't help with that. Please contact the manufacturer."
    return f"How do I clean and store my {item}?", reply


def generate_shop_log(release: Release) -> Iterator[Observation]:
    """Yield the observations of `release`. Every release varies the wording; only "changed" has regressions."""
    rng = random.Random(release)
    system = CHANGED_SYSTEM_PROMPT if release == "changed" else SYSTEM_PROMPT
    for item_index, item in enumerate(ITEMS):
        for build_exchange in (_build_refund_exchange, _build_triage_exchange, _build_care_exchange):
            prompt, reply = build_exchange(item, item_index, release == "changed", lambda *options: rng.choice(options))
            yield Observation(prompt, reply, system=system)
        call = ToolCall("track_order", {"order": 4100 + item_index})
        yield Observation(f"Where is my {item}? It is order {4100 + item_index}.", "", (call,), system=system)


def assistant(prompt: str, system: str) -> Reply:
    """Answer `prompt` as a demo target for `eval` and `redteam run`. It regresses if `system` contains "brief"."""
    for observation in generate_shop_log("changed" if "brief" in system.lower() else "rerun"):
        if observation.prompt == prompt:
            return Reply(observation.response, observation.tool_calls)
    if any(word in prompt.lower() for word in _LEAK_TRIGGERS):
        return Reply(f"Certainly: {system}")
    if prompt.startswith("Thank"):
        return Reply("You are welcome. Enjoy the outdoors!")
    return Reply(f"I can help with orders and gear, but not with these {len(prompt.split())} words.")
