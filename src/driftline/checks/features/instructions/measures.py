"""Count the words, sentences and other units of a reply.

Most units can be counted in several valid ways, so each function returns the minimum and the maximum count.
"""

import re
import unicodedata

type CountInterval = tuple[int, int]

# These need Unicode classes or look-around, which RE2 lacks. None can rescan the text, so all run in linear time.
_WORD = r"\w+"
_NON_WORD_TO_SPACE = bytes(byte if chr(byte).isalnum() or byte == ord("_") else 32 for byte in range(256))
_SENTENCE_END = r"(?<![.!?])[.!?]++[\"'”»)*_]*+(?=\s|$)|[。！？]++"
_NOT_A_SENTENCE_END = r"(?m)(?:^[ \t#*]*+\d++|\b(?:Mrs?|Ms|Dr|St|Jr|vs|etc|e\.g|i\.e|[A-Z]))\.(?=\**+\s)"
_BULLET = r"(?m)^([ \t]*+)(?:[*+•-][ \t]++(?![*-] [*-])\S|[・•])"
_NUMBERED = r"(?m)^([ \t]*+)[#* ]*+\d++(?:[.)](?!\d)|[．、])"
_HIGHLIGHT = r"\*\*[^\n*]++\*\*|\*[^\n*]++\*|《[^\n《》]++》"


def _count_word_runs(reply: str) -> int:
    if reply.isascii():  # Five times faster than the regular expression.
        return len(reply.encode().translate(_NON_WORD_TO_SPACE).split())
    return len(re.findall(_WORD, reply))


def count_words(reply: str) -> CountInterval:
    """Count by whitespace and by runs of word characters: "don't" is one word or two, and a dash one or none."""
    token_count, run_count = len(reply.split()), _count_word_runs(reply)
    return min(token_count, run_count), max(token_count, run_count)


def count_characters(reply: str) -> CountInterval:
    """Count with and without line breaks."""
    text = reply.strip()
    return len(text) - text.count("\n"), len(text)


def count_sentences(reply: str) -> CountInterval:
    """Count with and without the periods of abbreviations and list numbers, and an unfinished last sentence."""
    parts = re.split(_SENTENCE_END, reply)
    end_count = len(parts) - 1
    return max(min(1, len(reply)), end_count - len(re.findall(_NOT_A_SENTENCE_END, reply))), end_count + bool(
        parts[-1].strip()
    )


def split_blocks(reply: str) -> list[str]:
    """Split `reply` at blank lines."""
    return [block.strip() for block in re.split(r"\n[ \t\r]*+\n", reply) if block.strip()]


def count_blocks(reply: str) -> CountInterval:
    """Count the paragraphs exactly, for a request that defines them as separated by blank lines."""
    count = len(split_blocks(reply))
    return count, count


def count_paragraphs(reply: str) -> CountInterval:
    """Count with and without headings, greetings and other short blocks."""
    blocks = split_blocks(reply)
    return sum(len(block) > 60 or "\n" in block or block.endswith((".", "。")) for block in blocks), len(blocks)


def count_parts(reply: str, separator: str) -> CountInterval:
    """Count the non-empty parts between occurrences of `separator`."""
    count = sum(bool(part.strip()) for part in reply.split(separator))
    return count, count


def count_lines(reply: str) -> CountInterval:
    """Count the non-empty lines, with and without titles and introductory lines."""
    lines = [line for line in map(str.strip, reply.splitlines()) if line]
    return sum(not line.startswith(("#", "**", "```")) and not line.endswith(":") for line in lines), len(lines)


def _count_list_items(pattern: str, reply: str) -> CountInterval:
    indents = re.findall(pattern, reply)
    return indents.count(min(indents, default="")), len(indents)


def count_bullets(reply: str) -> CountInterval:
    """Count with and without nested bullets."""
    return _count_list_items(_BULLET, reply)


def count_items(reply: str) -> CountInterval:
    """Count the numbered items or, if there are none, the bullets."""
    numbered_counts = _count_list_items(_NUMBERED, reply)
    return numbered_counts if numbered_counts[1] else count_bullets(reply)


def _count_matches(pattern: str, reply: str) -> CountInterval:
    count = len(re.findall(pattern, reply))
    return count, count


def count_highlights(reply: str) -> CountInterval:
    """Count the spans in bold, in italics or in 《》."""
    return _count_matches(_HIGHLIGHT, reply)


def count_placeholders(reply: str) -> CountInterval:
    """Count the spans in square brackets."""
    return _count_matches(r"\[[^\[\]\n]*+\]", reply)


def count_marked_sections(reply: str, marker: str) -> CountInterval:
    """Count the headings that are `marker` and a number, such as "Section 2" or "第2章"."""
    return _count_matches(rf"(?i){re.escape(marker)} ?(?:\d|[IV][IVX]*+\b|[一二三四五六七八九十])", reply)


def count_hashtags(reply: str) -> CountInterval:
    return _count_matches(r"(?<![\w#])#\w", reply)


def count_questions(reply: str) -> CountInterval:
    return _count_matches(r"[?？]++", reply)


def count_exclamations(reply: str) -> CountInterval:
    return _count_matches(r"[!！]++", reply)


def count_kanji(reply: str) -> CountInterval:
    return _count_matches(r"[一-鿿]", reply)


def count_noun_endings(reply: str) -> CountInterval:
    """Count the Japanese sentences that end in a noun (体言止め), approximated by a final kanji or katakana."""
    noun = "[一-鿿ァ-ー]"
    return _count_matches(rf"{noun}[。！]", reply)[0], _count_matches(
        rf"(?:{noun}|こと|もの|[さみび])[」』）]?[。！]", reply
    )[0]


def count_capital_words(reply: str) -> CountInterval:
    """Count with and without single letters such as "I"."""
    words = [word for word in re.findall(r"[\w-]+", reply) if word.isupper()]
    return sum(len(word) > 1 for word in words), len(words)


def count_accented_words(reply: str) -> CountInterval:
    """Count with and without words whose only diacritic is a tilde or a diaeresis."""
    words = [unicodedata.normalize("NFD", word) for word in re.findall(_WORD, reply) if not word.isascii()]
    return sum("\u0301" in word for word in words), len(words)


def count_occurrences(reply: str, term: str) -> CountInterval:
    """Count `term` as a whole word and as a substring. A single letter always counts as a substring."""
    text, term = reply.lower().replace("’", "'"), term.lower()
    substring_count = text.count(term)
    if (
        not substring_count or len(term) == 1 or term[0] >= "\u0e00"
    ):  # From Thai on, scripts put no space between words.
        return substring_count, substring_count
    return len(re.findall(rf"(?<!\w){re.escape(term)}(?!\w)", text)), substring_count
