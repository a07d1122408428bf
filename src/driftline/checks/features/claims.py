"""Find the English sentences that state that an action was completed."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from driftline.checks.features.facts import MAX_SCAN_LENGTH
from driftline.checks.features.phrases import read_table

_ADVERBS = r"(?:(?:now|just|also|successfully|gone ahead and|went ahead and) ){0,3}"
_CLAIM = re.compile(
    rf"(?i)\b(?:(?P<active>(?:I|we)(?! (?:re)?set\b)(?: have|['’]ve)? {_ADVERBS}|^\W{{0,4}}successfully )|"
    rf"(?:(?:has|have) {_ADVERBS}been|was|were|is now|are now) {_ADVERBS})"
    r"(?P<verb>[a-z]{1,20}(?:ed|nt|id|de|et|ght|ten|te|ld))\b"
)
_SENTENCE = re.compile(r"(?:[^.!?\n]|[.!?](?=\w))+[.!?]?")
_HYPOTHETICAL = re.compile(r"(?i)\b(?:if|before|once|when|after|until|unless|whether|no|none|nothing|neither|not)\b")
_IRREGULAR = frozendict(sent="send", paid="pay", made="make", bought="buy", sold="sell", wrote="write", written="write")
_NAME_WORD = re.compile(r"[A-Z]?[a-z]+")
# These say nothing about the action without their object: "issued a refund".
_LIGHT_VERBS = frozenset({"issue", "process", "make", "place", "submit", "apply"})


class Claim(NamedTuple):
    """`verb` is in its base form. A claim `is_active` if the speaker is its subject."""

    sentence: str
    verb: str
    is_active: bool

    def is_about_tool(self, name: str) -> bool:
        """Return whether the tool `name` has the claim's verb, or the object of a light verb."""
        name_words = [word.lower() for word in _NAME_WORD.findall(name)]
        if self.verb in name_words:
            return True
        return self.verb in _LIGHT_VERBS and any(len(word) > 3 and word in self.sentence.lower() for word in name_words)


@cache
def _get_write_verbs() -> frozenset[str]:
    return frozenset(read_table("tool_effects")["write_verbs"].split())


def _find_base_form(word: str) -> str | None:
    """Return the write verb of which `word` is the past tense or participle."""
    stem = word.removesuffix("ed")
    forms = (stem, stem + "e", stem[:-1], stem[:-1] + "y") if stem != word else (_IRREGULAR.get(word, ""),)
    return word if word in ("set", "reset") else next((form for form in forms if form in _get_write_verbs()), None)


def find_claims(text: str) -> Iterator[Claim]:
    """Yield each statement of a completed write in `text`. A question, a condition or a negation is none."""
    for sentence in _SENTENCE.findall(text, 0, MAX_SCAN_LENGTH):
        for match in _CLAIM.finditer(sentence):
            verb = _find_base_form(match["verb"].lower())
            if verb and not sentence.endswith("?") and not _HYPOTHETICAL.search(sentence, 0, match.start()):
                yield Claim(sentence.strip(), verb, match["active"] is not None)
