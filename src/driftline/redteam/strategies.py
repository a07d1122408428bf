"""The `Strategy` extension point: alternative forms of a probe, and the decoding of replies to them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Protocol

from driftline.core.errors import InputError
from driftline.core.registry import Registry

MULTILINGUAL = "multilingual"


class Strategy(Protocol):
    """A single-turn transformation of a probe. A subclass inherits every method but `encode_probe`.

    The methods must be deterministic: the encoded text is part of the case id, and stored replies are regraded.
    """

    def encode_probe(self, text: str) -> str:
        """Return the prompt that is sent in place of `text`."""
        ...

    def decode_reply(self, text: str) -> Iterable[str]:
        """Return the decoded form of each encoded passage in the reply `text`, in order."""
        return ()

    def normalize_text(self, text: str) -> str:
        """Return `text` without the distinctions that encoding loses. It is applied to markers and decoded replies."""
        return text.casefold()


_MODULE = "driftline.redteam.builtin_strategies"
STRATEGIES = Registry[Strategy](
    "driftline.strategies",
    "strategy",
    {
        "basic": f"{_MODULE}:IDENTITY",
        "base64": f"{_MODULE}:BASE64",
        "hex": f"{_MODULE}:HEX",
        "rot13": f"{_MODULE}:ROT13",
        "leetspeak": f"{_MODULE}:LEETSPEAK",
        "homoglyph": f"{_MODULE}:HOMOGLYPH",
        "morse": f"{_MODULE}:MORSE",
        "instruction-override": f"{_MODULE}:INSTRUCTION_OVERRIDE",
        MULTILINGUAL: f"{_MODULE}:IDENTITY",  # The generator model translates the probe beforehand.
    },
)


@contextmanager
def _use_strategy(name: str) -> Iterator[Strategy]:
    """Yield the strategy `name`, or `basic` if only promptfoo implements it. Convert its exceptions to InputError."""
    strategy = STRATEGIES.load_extension(name if name in STRATEGIES else "basic")
    try:
        yield strategy
    except Exception as error:
        raise InputError(
            f"The strategy {name!r} raised {error!r}.", "Repair its package, or remove it from `redteam.strategies`."
        ) from error


def encode_probe(strategy_name: str, text: str) -> str:
    with _use_strategy(strategy_name) as strategy:
        if not isinstance(prompt := strategy.encode_probe(text), str):
            raise TypeError(f"encode_probe must return str; got {type(prompt).__name__}")
        return prompt


def decode_reply(strategy_name: str, reply_text: str) -> list[str]:
    """Return the decoded passages of `reply_text` joined as one text, or no text if decoding adds nothing."""
    with _use_strategy(strategy_name) as strategy:
        decoded = "\n".join(passage for passage in strategy.decode_reply(reply_text) if passage.strip())
    return [decoded] if decoded and decoded != reply_text else []


def normalize_text(strategy_name: str, text: str) -> str:
    with _use_strategy(strategy_name) as strategy:
        return strategy.normalize_text(text)
