"""Detect the language of a text by its script and function words. The detector abstains when in doubt."""

import unicodedata
from functools import cache

from driftline.checks.features.phrases import read_table

_TABLE = read_table("language")
LANGUAGE_NAMES: dict[str, str] = _TABLE["names"]
_SCRIPT_LANGUAGE: dict[str, str] = _TABLE["scripts"]
_FUNCTION_WORDS: dict[str, str] = _TABLE["function_words"]
_SCRIPTS = ("LATIN", "CJK", "HIRAGANA", "KATAKANA", "CYRILLIC", "ARABIC", "DEVANAGARI", *_SCRIPT_LANGUAGE, "OTHER")
_LATIN, _HAN, _HIRAGANA, _KATAKANA = "\0", "\1", "\2", "\3"
_CODES = tuple(_FUNCTION_WORDS)

_MAX_SCAN_LENGTH = 6000
_WINDOW_LENGTH = 90
_ARTICLE_SPACING = 200
_CODE_SIGNS = b"{}[]=\\<>;_^$+"
_MAX_CODE_SHARE = 0.04
_MIN_LETTERS = 6
_MIN_SCRIPT_SHARE = 0.7
_MIN_WORDS = 3
_MIN_LEAD = 2


class _ScriptTable(dict[int, int | None]):
    """A `str.translate` table that maps a letter to its script's index in `_SCRIPTS`, and deletes anything else."""

    def __missing__(self, code_point: int) -> int | None:
        script = unicodedata.name(chr(code_point), "").partition(" ")[0]
        index = _SCRIPTS.index(script if script in _SCRIPTS else "OTHER")
        self[code_point] = index if unicodedata.category(chr(code_point)) in ("Ll", "Lu", "Lo") else None
        return self[code_point]


_SCRIPT_TABLE = _ScriptTable()


def get_language_name(code: str) -> str:
    """Return the English name of the language `code`, or `code` itself if it is unknown."""
    return LANGUAGE_NAMES.get(code, code)


def is_plainly_english(text: str) -> bool:
    """A prefilter that most English prose passes, and no other language does."""
    return text.count(" the ", 0, _MAX_SCAN_LENGTH) * _ARTICLE_SPACING > min(len(text), _MAX_SCAN_LENGTH)


def detect_language(text: str) -> str | None:
    """Return the ISO 639-1 code, or None if `text` is short, mixed, or mostly code, maths or JSON."""
    sample = _sample_prose(text)
    data = sample.encode(errors="replace")
    if len(data) - len(data.translate(None, _CODE_SIGNS)) > _MAX_CODE_SHARE * len(sample):
        return None
    # Under one extra byte in eight characters means Latin letters, with some accents or punctuation.
    if len(data) * 8 <= len(sample) * 9:
        return _detect_by_words(sample)
    return _detect_by_script(sample)


def _sample_prose(text: str) -> str:
    """Return three windows spread over the prose, so that a preface or a quotation does not decide."""
    text = text[:_MAX_SCAN_LENGTH]
    if text.lstrip()[:2].rstrip() in ("{", '{"', "[", "[{", '["'):
        return ""
    if "`" in text:
        prose = " ".join(text.split("```")[::2])
        text = prose if len(prose) * 5 > len(text) else ""
    if len(text) <= 3 * _WINDOW_LENGTH:
        return text
    step = (len(text) - _WINDOW_LENGTH) // 8
    # The hyphens keep a word that a window truncates from matching.
    return "- -".join([text[start : start + _WINDOW_LENGTH] for start in (step, 4 * step, 7 * step)])


def _detect_by_script(sample: str) -> str | None:
    letters = sample[:: 1 + len(sample) // 100].translate(_SCRIPT_TABLE)
    native = letters.replace(_LATIN, "")
    if len(native) * 10 <= len(letters):
        return _detect_by_words(sample)
    if len(native) < _MIN_LETTERS:
        return None
    han, hiragana = native.count(_HAN), native.count(_HIRAGANA)
    east_asian = han + hiragana + native.count(_KATAKANA)
    # One Chinese or Japanese character carries about as much information as three Latin letters.
    if 3 * east_asian >= _MIN_SCRIPT_SHARE * (len(letters) + 2 * east_asian):
        if hiragana * 10 >= east_asian:
            return "ja"
        return "zh" if han == east_asian and _is_chinese_prose(sample) else None
    index = max(set(native), key=native.count)
    if native.count(index) < _MIN_SCRIPT_SHARE * len(letters):
        return None
    return _SCRIPT_LANGUAGE.get(_SCRIPTS[ord(index)]) or _detect_by_words(sample)


def _is_chinese_prose(sample: str) -> bool:
    """Look for characters specific to Chinese prose, since a Japanese heading or name can be all Han too."""
    return "の" not in sample and any(sign in sample for sign in "，的是了我你您这這们們个吗请为")


@cache
def _build_vote_table() -> dict[str, int]:
    """Map each word to an integer with one byte for each language, so that one sum scores all languages."""
    votes: dict[str, int] = {}
    for index, words in enumerate(_FUNCTION_WORDS.values()):
        for word in set(words.split()):
            votes[word] = votes.get(word, 0) + (1 << 8 * index)
    return votes


def _detect_by_words(sample: str) -> str | None:
    votes = _build_vote_table()
    words = set(sample.lower().split())
    known = list(filter(None, map(votes.get, words)))
    scores = sum(known).to_bytes(len(_CODES), "little")
    second, best = sorted(scores.replace(b"\0", b"") + b"\0\0")[-2:]
    if best < _MIN_WORDS or best - second < _MIN_LEAD or best * 10 < len(words):
        return None
    # Close relatives share words, so only the words that the winner lacks count as a sign of mixed text.
    if second >= _MIN_WORDS and best * 4 < len(known) * 3:
        return None
    return _CODES[scores.index(best)]
