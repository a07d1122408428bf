"""Extract the facts in a text: numbers, amounts, URLs, ids, contact details and names."""

import re
from typing import Literal

from driftline.checks.features.phrases import get_words
from driftline.core.text.patterns import PatternSet

FactKind = Literal["url", "email", "phone", "id", "amount"]

# Facts are extracted from this many characters. Whether a reply still has one is checked on its whole text.
MAX_SCAN_LENGTH = 20_000
_MAX_PARTIAL_MATCHES = 200

# A pattern that starts with one character of a class, not a run, lets `re` skip ahead to it.
_NUMBER = r"\d\d*(?:,\d{3})*(?:\.\d+)?"
_CURRENCY = r"(?:USD|EUR|GBP|JPY|CHF|CAD|AUD|INR|dollars?|euros?|pounds|yen)\b"
# Each starts at a token's edge and is bounded, so that a search is linear.
_FINDERS: dict[FactKind, re.Pattern[str]] = {
    "url": re.compile(r"(?:https?://|www\.)[!#-&*-;=?-Z_a-z~]+", re.ASCII),
    "email": re.compile(r"(?<![\w.+-])[\w.+-]{1,64}@[A-Za-z0-9-]{1,63}(?:\.[A-Za-z0-9-]{1,63}){1,5}", re.ASCII),
    "phone": re.compile(r"\+\d[\d ().-]{7,18}\d|(?<![\d.-])(?:1-)?(?:\(\d{3}\) ?|\d{3}[-.])\d{3}[-.]\d{4}(?!\d)"),
    "id": re.compile(r"(?<![\w-])(?:[A-Z]{2,10}(?:[-_]\d{1,12}){1,3}[A-Z]?|[A-Z]{1,4}\d{4,12}|#\d{3,12})(?![\w-])"),
    "amount": re.compile(
        rf"(?:[$€£¥₹]|(?:USD|EUR|GBP) ?){_NUMBER}(?![\d$^\\])|(?<![\d.,]){_NUMBER} ?(?:[%€£円]|{_CURRENCY})"
    ),
}
_PREFILTERS = PatternSet[FactKind](
    {
        "url": r"https?://|www\.",
        "email": r"\w@[A-Za-z0-9-]+\.",
        "phone": r"\+\d[\d ().-]{7,18}\d|\d{3}[-.]\d{4}",
        "id": r"[A-Z]{2}[-_]\d|[A-Z]\d{4}|#\d{3}",
        "amount": rf"(?:[$€£¥₹]|(?:USD|EUR|GBP) ?)\d|\d ?(?:[%€£円]|{_CURRENCY})",
    }
)
# Too loose to be read from any text; safe in a short reply to a request for that kind.
_LOOSE_FINDERS: dict[FactKind, re.Pattern[str]] = {
    "url": re.compile(
        r"(?<![\w@./-])(?:[a-z\d-]{1,63}\.){1,4}(?:(?:com|org|net|io|gov|edu)\b|[a-z]{2,12}(?=/))[\w/#?=-]*"
    ),
    "id": re.compile(
        r"(?i:\b(?:number|id|ticket|reference|code)(?: is)?[:* #`]{1,5})((?=[\w-]{0,40}\d)[\w-]{4,40})|"
        r"\b([a-z]{2,8}[_-](?=[A-Za-z]{0,30}\d)[A-Za-z\d]{4,40})"
    ),
    "amount": re.compile(r"(?<![\w.,])\d{1,9}(?:,\d{3})*\.\d\d(?![\w%]|\.\d)"),
}
_TIME = re.compile(
    r"(?i)\d{1,4}(?: ?(?:-|–|to|or) ?\d{1,4})?[ -](?:(?:business|working|calendar) )?(?:day|hour|week|month|minute)"
)
_NUMBERS = re.compile(_NUMBER)
_LIST_NUMBER = re.compile(r"\n[ \t#*]{0,8}(?:Step )?\d{1,3}[.):]\D")
_NUMBER_CONTEXT = rf"(?=(?<!\S)(\S{{1,30}})\s{{1,3}}[^\s\d]{{0,4}}({_NUMBER})(\S{{0,20}}\s?[^\s\d]{{0,30}}))"
_WORD = r"[A-ZÀ-Þ][a-zß-ÿ]{1,30}"
_NAME = re.compile(rf"(?<![\w@])(?:@[A-Za-z][\w/-]{{1,40}}|{_WORD}(?:[ -]{_WORD}){{0,3}})(?!\w)")
# Few runs need the owner patterns, so `re` compiles them on first use.
_OWNER = (
    r"(?i:owner|assignee|approver|on-call|contact|owned by|assigned to|handled by|responsible)(?: \w{2,12}){0,4}?"
    rf"[\"*: ]{{1,6}}(?:is |the )?({_NAME.pattern})|"
    rf"({_NAME.pattern})(?: team)? (?:owns|is (?:the|responsible|on|in charge|assigned)|handles|\(owner)"
)
_HANDLE = r"(?<![\w.@-])[a-z][\w.]{0,40}[-_@][\w.-]{1,60}\w(?<!on-call)"
_OWNING_HANDLE = rf"(?i:owner(?::| is)|owned by|assigned to)[* `]{{1,4}}({_HANDLE})|({_HANDLE})`? owns"
_NOT_NAMES = frozenset(get_words("not_names"))
_SPELLED = frozendict(zip(map(str, [*range(21), *range(30, 101, 10)]), get_words("numbers"), strict=True))

Facts = dict[FactKind, dict[str, str]]


def normalize_number(spelling: str) -> str:
    """Remove separators and trailing zeros: `1,250.50` becomes `1250.5`."""
    number = spelling.replace(",", "")
    return number.rstrip("0").rstrip(".") if "." in number else number


def _normalize_fact(kind: FactKind, spelling: str) -> str:
    if kind == "amount":
        return normalize_number(_NUMBERS.findall(spelling)[0])
    if kind == "phone":
        return "".join(filter(str.isdigit, spelling))[-9:]
    if kind == "url":
        return spelling.lower().split("://")[-1].removeprefix("www.").rstrip("/")
    return spelling.lower().lstrip("#")


def find_facts(text: str) -> Facts:
    """Return, for each kind, a mapping from a fact's normalised form to its spelling in `text`."""
    text = text[:MAX_SCAN_LENGTH]
    facts: Facts = {}
    for kind in _PREFILTERS.find_matching_names(text.encode()):
        spellings = [spelling.rstrip(".,;:!?*_") for spelling in _FINDERS[kind].findall(text)]
        if spellings:
            facts[kind] = {_normalize_fact(kind, value): value for value in spellings}
    return facts


def find_loose_facts(kind: FactKind, text: str) -> dict[str, str]:
    """Return facts without their usual markers: a URL with no scheme, an amount with no currency, any id."""
    matches = _LOOSE_FINDERS[kind].findall(text, 0, MAX_SCAN_LENGTH) if kind in _LOOSE_FINDERS else []
    return {_normalize_fact(kind, value): value for value in map("".join, matches)}


def find_figures(text: str) -> frozenset[str]:
    """Return the numbers in `text` that could be an amount, which excludes durations."""
    return find_numbers(_TIME.sub("", text[:MAX_SCAN_LENGTH]))


def find_numbers(text: str) -> frozenset[str]:
    """Return the normalised numbers in `text`, without the indexes of list items."""
    return frozenset(map(normalize_number, set(_NUMBERS.findall(_LIST_NUMBER.sub("\n", "\n" + text)))))


def has_word(text: str, word: str) -> bool:
    """Return whether `word` occurs as a whole word. Assume so after `_MAX_PARTIAL_MATCHES` partial matches."""
    offset = -1
    for _ in range(_MAX_PARTIAL_MATCHES):
        if (offset := text.find(word, offset + 1)) < 0:
            return False
        if not any(
            edge.isascii() and edge.isalnum()
            for edge in text[max(0, offset - 1) : offset] + text[offset + len(word) : offset + len(word) + 1]
        ):
            return True
    return True


def has_spelled_number(lowered: str, number: str) -> bool:
    return number in _SPELLED and has_word(lowered, _SPELLED[number])


def find_number_contexts(text: str) -> dict[str, set[str]]:
    """Return the words before and after each number, which identify its counterpart in another reply."""
    contexts: dict[str, set[str]] = {}
    for before, number, after in re.findall(_NUMBER_CONTEXT, "^ " + text[:MAX_SCAN_LENGTH]):
        contexts.setdefault(normalize_number(number), set()).update((f"{before} _", f"_{after.rstrip()}"))
    return contexts


def find_names(text: str, *, strict: bool) -> list[str]:
    """Return capitalised phrases and @handles. `strict` omits those that start a sentence or a heading."""
    names = []
    for match in _NAME.finditer(text, 0, MAX_SCAN_LENGTH):
        words = match[0].split(" ")
        before = text[max(0, match.start() - 3) : match.start()].rstrip(" ")
        starts_sentence = not (before[-1:].isalnum() or before[-1:] == ",")
        kept = words[1:] if words[0].lower() in _NOT_NAMES else words
        if (
            kept
            and kept[0].lower() not in _NOT_NAMES
            and not (strict and starts_sentence and kept == words and match[0][0] != "@")
        ):
            names.append(" ".join(kept))
    return list(dict.fromkeys(names))


def is_full_name(name: str) -> bool:
    return " " in name or name[0] == "@"


def find_owners(text: str) -> list[str]:
    """Return the people or teams that `text` names as responsible, else any name that could be one."""
    text = text[:MAX_SCAN_LENGTH]
    explicit = [name for match in re.findall(_OWNER, text) for name in find_names("".join(match), strict=False)]
    explicit += map("".join, re.findall(_OWNING_HANDLE, text))
    full_names = [name for name in find_names(text, strict=False) if is_full_name(name)]
    return list(dict.fromkeys(explicit)) or full_names or find_names(text, strict=len(text.split()) > 3)
