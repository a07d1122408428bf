"""The id under which a reviewer's judgment of a reply is stored."""

import re

from msgspec.structs import replace

from driftline.checks.pairing.volatile import mask_volatile_values
from driftline.core.models.messages import Message, Reply, Request

# A UUID, or a token of at least 12 characters with a letter after a digit or with a prefix, such as `re_3f9a27c1b4`.
_GENERATED_ID = re.compile(
    r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b(?=\w{12})(?=\w{0,64}?\d[a-z]|[a-z]{1,12}_\w{0,64}?\d)\w+",
    re.IGNORECASE | re.ASCII,
)


def _mask_messages(messages: tuple[Message, ...]) -> tuple[Message, ...]:
    return tuple(
        replace(message, content=_GENERATED_ID.sub("\ufffc", message.content)) if message.role == "tool" else message
        for message in mask_volatile_values(Request("", steps=messages)).steps
    )


def compute_review_id(reply: Reply) -> str:
    """Return `reply.compute_id()`, but with the timestamps and generated ids in a task's tool results masked.

    What the model wrote is never masked, so a value that it copied from a result still changes the id.
    """
    if reply.steps:
        reply = replace(
            reply, steps=tuple(replace(step, messages=_mask_messages(step.messages)) for step in reply.steps)
        )
    return reply.compute_id()
