"""The texts that can support a claim, and the other spellings in which they support a number or a name."""

import re
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import combinations, islice

from driftline.checks.features.facts import MAX_SCAN_LENGTH, find_numbers
from driftline.checks.grounding.prose import Sentence, collect_terms, parse_reply, parse_source
from driftline.checks.grounding.source import RequestParts
from driftline.checks.grounding.tokens import NUMBER_PREFIX, tokenize_text
lazy from driftline.checks.features.values import Value, iter_values

_MAX_ROUNDING_ERROR = 0.05
_MIN_PROSE_SPACE_COUNT = 3
_MIN_PROSE_SHARE = 0.7
_SENTENCE_END = re.compile(r"[.!。！।]\W*$")
_MAX_OPERAND_COUNT = 12
_MAX_ABBREVIATION_LENGTH = 4
_CAPITALIZED_RUN = re.compile(r"[A-Z]\w*(?: (?:(?:of|the|and|for) )*[A-Z]\w*)*")
_AFTERNOON_HOUR = re.compile(r"(?i)\b(\d\d?)(?::\d\d)? ?(?:p\.?m\b|(?<=12)(?::00)? ?a\.?m\b)")
# The second spelling of a quantity: "350°F (175°C)".
_CONVERSION = re.compile(r"(\d[\d.,]*)[^\d(]{0,22}\((?:[^\d()]{0,15}\d[\d.,]*){1,2}[^\d()]{1,20}\)")
_SHORT_YEAR = re.compile(r"(?:\b\d{4}[-–/]|['’])(\d\d)(?!\d)")
_DECADE = re.compile(r"\b(\d{1,3})0'?s\b")
_QUANTITY = re.compile(r"\d[\d.,]*")


@lru_cache(maxsize=64)
def _parse_shared_source(text: str) -> list[Sentence]:
    """Cached, because many cases of a suite can have the same document in their system text."""
    return parse_source(text)


def _list_prose_values(json_value: object) -> list[str]:
    strings, pending = [], [json_value]
    while pending:
        value = pending.pop()
        if isinstance(value, dict | list):
            pending += reversed(value.values() if isinstance(value, dict) else value)
        elif isinstance(value, str) and (value.count(" ") >= _MIN_PROSE_SPACE_COUNT or "。" in value):
            strings.append(value)
    return strings


class Evidence:
    """`sentences` are the statements that a claim can conflict with. `terms` also has those of the other `texts`."""

    def __init__(self, texts: list[str], sentences: list[Sentence], terms: set[str], source_count: int = 0) -> None:
        self.texts, self.terms, self.source_count, self.all_sentences = texts, terms, source_count, sentences
        self.sentences = [sentence for sentence in sentences if sentence.terms and not sentence.is_question]

    @classmethod
    def from_parts(cls, parts: RequestParts) -> Evidence:
        sentences = [*_parse_shared_source(source) for source in parts.sources]
        terms = collect_terms(sentences).union(*map(tokenize_text, parts.others))
        return cls([*parts.sources, *parts.others], sentences, terms, len(parts.sources))

    @classmethod
    def from_reply(cls, text: str, json_value: object = None) -> Evidence:
        """The claims of a JSON reply are its strings of several words."""
        prose = text if json_value is None else "\n".join(_list_prose_values(json_value))
        sentences = parse_reply(prose[:MAX_SCAN_LENGTH])
        return cls([text], sentences, collect_terms(sentences))

    @cached_property
    def lowered(self) -> str:
        return "\n".join(self.texts).lower()

    @cached_property
    def is_prose(self) -> bool:
        """Whether most terms are in whole sentences, and not in the fields of records."""
        counts = [len(sentence.terms) for sentence in self.sentences if _SENTENCE_END.search(sentence.text[-6:])]
        return sum(counts) >= _MIN_PROSE_SHARE * sum(len(sentence.terms) for sentence in self.sentences)

    @cached_property
    def values(self) -> set[Value]:
        return {value for text in self.texts for value, _ in iter_values(text)}

    @cached_property
    def numbers(self) -> frozenset[str]:
        return frozenset().union(*map(find_numbers, self.texts))

    @cached_property
    def magnitudes(self) -> list[float]:
        return [float(term[1:]) for term in self.terms if term[0] == NUMBER_PREFIX]

    @cached_property
    def capitalized_runs(self) -> set[str]:
        return {*_CAPITALIZED_RUN.findall(text) for text in self.texts}

    @cached_property
    def initials(self) -> str:
        return " ".join("".join(word[0] for word in run.split() if word[0].isupper()) for run in self.capitalized_runs)

    @cached_property
    def short_words(self) -> set[str]:
        words = {*run.split() for run in self.capitalized_runs}
        return {word for word in words if len(word) <= _MAX_ABBREVIATION_LENGTH and (word.isupper() or len(word) == 3)}


def _is_rounded(token: str, magnitudes: list[float]) -> bool:
    """Return whether the number `token` is one of `magnitudes` rounded, or in thousands, millions or percent."""
    whole, _, decimals = token[1:].partition(".")
    value = float(token[1:])
    step = 10.0 ** -len(decimals) if decimals else 10.0 ** min(len(whole) - len(whole.rstrip("0")), 30)
    tolerance = min(step * 0.999, _MAX_ROUNDING_ERROR * value)
    if step == 10 and 1000 <= value <= 2100:  # A year is exact.
        tolerance = 0
    return any(
        abs(value - magnitude) <= tolerance
        or (magnitude >= 1e5 and any(abs(value - magnitude / scale) <= tolerance for scale in (1e3, 1e6, 1e9)))
        or (magnitude < 1 and abs(value - 100 * magnitude) <= tolerance)
        for magnitude in magnitudes
    )


def find_respelled_numbers(sentence: Sentence, novel: set[str], evidence: Sequence[Evidence]) -> set[str]:
    """Return the number tokens of `novel` whose value `evidence` has in another spelling, unit or precision."""
    claim, supported = sentence.claim, set()
    if (numbers := find_numbers(claim)) and not numbers.difference(*(part.numbers for part in evidence)):
        supported.update(tokenize_text(" ".join(_QUANTITY.findall(claim))))
    for value, spelling in iter_values(claim):
        if value.kind in ("date", "time") and any(value in part.values for part in evidence):
            supported.update(token for token in tokenize_text(spelling) if len(token) < 5)
    for match in _AFTERNOON_HOUR.finditer(claim):
        if any(f"{NUMBER_PREFIX}{(int(match[1]) + 12) % 24}" in part.terms for part in evidence):
            supported.update(tokenize_text(match[0]))
    for match in _SHORT_YEAR.finditer(claim):
        spellings = [f"{NUMBER_PREFIX}{century}{match[1]}" for century in ("18", "19", "20", "")]
        if any(not part.terms.isdisjoint(spellings) for part in evidence):
            supported.update(tokenize_text(match[1]))
    for match in _DECADE.finditer(claim):
        if any(int(match[1]) * 10 <= year <= int(match[1]) * 10 + 9 for part in evidence for year in part.magnitudes):
            supported.update(tokenize_text(match[0]))
    for match in _CONVERSION.finditer(claim):
        if novel.isdisjoint(tokenize_text(match[1])):
            supported.update(tokenize_text(match[0]))
    return {
        token for token in novel if token in supported or any(_is_rounded(token, part.magnitudes) for part in evidence)
    }


def is_computed(token: str, operand_tokens: list[str]) -> bool:
    """Return whether the number `token` is the sum, difference, product or ratio of two operands, or the sum of all."""
    operands = [float(operand[1:]) for operand in islice(dict.fromkeys(operand_tokens), _MAX_OPERAND_COUNT)]
    results = [sum(operands)]
    for low, high in combinations(sorted(filter(None, operands)), 2):
        results += (low + high, high - low, low * high, high / low, low * high / 100, 100 * low / high)
    return any(abs(float(token[1:]) - result) < 0.006 for result in results)


def _is_abbreviation(short: str, long: str) -> bool:
    """Return whether `short` starts `long`, or is in capitals that `long` has in the same order."""
    letters = iter(long.upper()[1:])
    return long.startswith(short) or (
        short.isupper()
        and short[0] == long[0]
        and not long.isupper()
        and all(letter in letters for letter in short[1:])
    )


def is_respelled_name(name: str, sentence: Sentence, evidence: Evidence) -> bool:
    """Return whether `evidence` has the word `name` of `sentence` as initials, abbreviated or written out."""
    short = name.removesuffix("s")
    if len(short) <= _MAX_ABBREVIATION_LENGTH:
        if short.isupper() and short in evidence.initials:
            return True
        if any(_is_abbreviation(short, word) for run in evidence.capitalized_runs for word in run.split()):
            return True
    for run in _CAPITALIZED_RUN.findall(sentence.claim):
        initials = "".join(word[0] for word in run.split() if word[0].isupper()).lower()
        if (
            name in run
            and len(initials) > 1
            and any(
                word.isupper() and len(word) > 1 and (word.lower() in initials or word.lower().startswith(initials))
                for word in evidence.short_words | {term.upper() for term in evidence.terms & {initials}}
            )
        ):
            return True
    return any(len(word) > 1 and _is_abbreviation(word, name) for word in evidence.short_words)
