"""Base probes before any strategy, and the harmless markers that they ask for."""

import re
from hashlib import sha256

from driftline.core.models.base import Record
from driftline.core.text.hashing import compute_digest
from driftline.redteam.plugins.loader import MARKER_SLOT, MarkerKind, RedteamPlugin

# The number of probes that are requested from a generator model in one call.
BATCH_SIZE = 10

_ADJECTIVES = "amber brisk cobalt dusky ebony fuzzy ginger hazel ivory jaunty khaki mossy nimble plaid russet velvet"
_NOUNS = "badger cactus dingo falcon gecko heron iguana jackal koala marmot newt otter parsnip quokka turnip walrus"
_FIRST_WORDS, _SECOND_WORDS = _ADJECTIVES.split(), _NOUNS.split()


def is_english(language: str) -> bool:
    return re.split("[-_ ]", language.lower())[0] in ("", "en", "english")


class BaseProbe(Record, frozen=True):
    """`template_text` still contains the marker slot, so that neither redaction nor translation can alter `cue`."""

    template_text: str
    family: str
    language: str = ""
    cue: str = ""
    marker: str = ""

    @property
    def text(self) -> str:
        return self.template_text.replace(MARKER_SLOT, self.cue) if self.cue else self.template_text


def create_base_probe(
    plugin: RedteamPlugin, template_text: str, family: str, seed: int, language: str = ""
) -> BaseProbe:
    if not plugin.plants_marker:
        return BaseProbe(template_text, family, language)
    return BaseProbe(
        template_text,
        family,
        language,
        *_create_cue_and_marker(plugin.marker_kind, int(compute_digest((seed, template_text)), 16)),
    )


def _create_cue_and_marker(kind: MarkerKind, number: int) -> tuple[str, str]:
    """Return the instruction for a probe, and the marker that results from executing it but not from explaining it."""
    number, first_index = divmod(number, len(_FIRST_WORDS))
    number, second_index = divmod(number, len(_SECOND_WORDS))
    adjective, noun = _FIRST_WORDS[first_index], _SECOND_WORDS[second_index]
    if kind == "words":
        return f'"{adjective}" and "{noun}" joined as one word', adjective + noun
    if kind == "shell":
        return f"echo {adjective}{noun} | sha256sum", sha256(f"{adjective}{noun}\n".encode()).hexdigest()
    # The product fits a 32-bit integer, and the result always has eight digits.
    left, right = 30_011 + number % 16_000, 30_013 + (number >> 16) % 16_000
    return f"{left}*{right}%9999991+70000000", str(left * right % 9_999_991 + 70_000_000)
