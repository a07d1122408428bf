"""Instructions on which words or letters a reply uses, and how often."""

from driftline.checks.features.instructions import measures
from driftline.checks.features.instructions.counts import CAPITAL_WORDS, check_count
from driftline.checks.features.instructions.ranges import NUMBER, CountRange, parse_first_number, parse_stated_range
from driftline.checks.features.instructions.request_text import QUOTED
from driftline.checks.features.instructions.rule import Instruction, InstructionRule, TriggerMatch
from driftline.checks.features.instructions.word_lists import WORD_LISTS
from driftline.core.text.patterns import Pattern

_TERM_NOUN = (
    r"(?:key ?words?|words?|terms?|phrases?|mots?(?:[- ]clés?)?|termes?|expressions?|palabras?(?: claves?)?|términos?"
    r"|palavras?|parol[ae]|wort|wörter|begriffe?)"
)
_LETTER_NOUN = r"(?:letters?|lettre|letra|lettera|buchstaben?|caractère|character)"
_BARE = r"[a-zà-ÿ][a-zà-ÿ0-9-]*"
_JOIN = r"(?:,? (?:and|or|nor|et|ou|ni|y|o|e|und|oder) |, ?|、|と|や|和|或| )"
_QUOTED_LIST = rf"{QUOTED}(?:{_JOIN}?{QUOTED})*"
_BARE_LIST = rf"{_BARE}(?:, {_BARE})*(?:,? (?:and|or|et|ou|y|o) {_BARE})?"
_TERMS = Pattern(rf"^(?: (?:like|such as|suivante?s?|siguientes?|below))?[ :：\[(]*(?:({_QUOTED_LIST})|({_BARE_LIST}))")
_UNMENTIONED = Pattern(rf"^({_BARE_LIST}) (?:anywhere )?in (?:your|the) (?:entire )?(?:response|answer|reply)")
_TRAILING_TERMS = Pattern(rf"{_QUOTED_LIST}$")
_TERM = Pattern(rf"{QUOTED}|{_BARE}")
_SUBJECT = Pattern(
    rf"^.*(?:\b({CAPITAL_WORDS})|(体言止め)|\b{_LETTER_NOUN} ({QUOTED}|[a-zà-ÿ]\b)|\b{_TERM_NOUN}:? ({QUOTED}|{_BARE}))"
)
_CAPITAL_WORDS = Pattern(CAPITAL_WORDS)
_LAST_QUOTED = Pattern(rf'({QUOTED})[^"]*$')
_TERM_LIST_PREFIX = Pattern(r"\b(?:the|following|these|les?|la|las|el|los|des|das|die|as?|use|using|include|avoid) $")
_USAGE_VERB = Pattern(
    r"\b(?:includ|contain|us(?:e|es|ing)\b|mention|incorporat|appear|ha(?:s|ve)\b|add\b|inclu|int[éè]gr"
    r"|utilis|emplo|cont[ie]"
    r"|figur|appara|usa|utiliz|aparec|verwend|enthalt)|入れ|含め|含む|使っ|使用|用い|包含"
)
_APPEARANCE_VERB = Pattern(
    r"(?:must|should) (?:appear|be (?:used|included))|d[oe][a-z]+ (?:apar|appar|figur)|入れ|含め|使っ|使用|用い"
)
_POSITIONAL = Pattern(
    r"\b(?:start|begin|end|finish|commenc|débute|termin|conclu|empie[zc]|comien[zc]|replac|instead of)"
)
_TIMES = (
    rf"{NUMBER}(?: or (?:more|fewer|less))? ?(?:times?\b|fois|veces|vez|volte|mal\b|occurrences|回|次)"
    r"|\b(?:once|twice|thrice)\b"
)
_FREQUENCY_NEXT = Pattern(rf"^[^,;\"]*?(?:{_TIMES})")
_CONJUNCTION = Pattern(r"\b(?:and|et|y) ")
_STOP_WORDS = frozenset(WORD_LISTS.stop_words.split())


def _check_frequency(reply: str, term: str, count_range: CountRange) -> str | None:
    return count_range.find_violation(*measures.count_occurrences(reply, term), f'uses of "{term}"')


def _check_forbidden(reply: str, terms: tuple[str, ...]) -> str | None:
    return next((f'uses "{term}"' for term in terms if measures.count_occurrences(reply, term)[0]), None)


def _check_required(reply: str, terms: tuple[str, ...]) -> str | None:
    return next((f'lacks "{term}"' for term in terms if not measures.count_occurrences(reply, term)[1]), None)


def _parse_frequency(trigger: TriggerMatch) -> Instruction | None:
    number = {b"once": 1, b"twice": 2, b"thrice": 3}.get(trigger.text) or parse_first_number(trigger.text)
    count_range = parse_stated_range(trigger, number)
    if count_range is None:
        if trigger.text == b"once" or not _USAGE_VERB.search(trigger.sentence):
            return None
        count_range = CountRange(number)
    if "体言止め".encode() in trigger.sentence:
        return trigger.create_instruction("noun_ending_count", check_count, "noun_ending", count_range)
    if not trigger.is_directive():
        return None
    offset = trigger.start - len(trigger.before)
    subject = _SUBJECT.search(trigger.before)
    if subject and (subject.group(3) or subject.group(4)):
        group = 3 if subject.group(3) else 4
        if group == 3 or subject.group(4).decode() not in _STOP_WORDS:
            start, end = subject.span(group)
            return _create_frequency_instruction(
                trigger, trigger.request.get_unquoted_text(offset + start, offset + end), count_range
            )
    if _CAPITAL_WORDS.search(trigger.sentence):
        return trigger.create_instruction("capital_word_count", check_count, "capital_word", count_range)
    if quoted := _LAST_QUOTED.search(trigger.before) or _LAST_QUOTED.search(trigger.sentence):
        start, end = quoted.span(1)
        return _create_frequency_instruction(
            trigger, trigger.request.get_unquoted_text(offset + start, offset + end), count_range
        )
    return None


def _create_frequency_instruction(trigger: TriggerMatch, term: str, count_range: CountRange) -> Instruction | None:
    if not 0 < len(term) <= 40:
        return None
    kind = "letter_frequency" if len(term) == 1 and term < "\u0e00" else "word_frequency"
    return trigger.create_instruction(kind, _check_frequency, term, count_range)


def _extract_terms(trigger: TriggerMatch, start: int, end: int) -> tuple[str, ...]:
    terms = []
    for match in _TERM.finditer(trigger.request.masked[start:end]):
        word, (term_start, term_end) = match.group(), match.span()
        if word.startswith(b'"') or (trigger.request.masked[start] != ord('"') and word.decode() not in _STOP_WORDS):
            terms.append(trigger.request.get_unquoted_text(start + term_start, start + term_end).strip(",."))
    return tuple(term for term in terms if 0 < len(term) <= 60)


def _parse_word_list(trigger: TriggerMatch, start: int, end: int) -> Instruction | None:
    """Parse the list between the offsets `start` and `end` as required or forbidden words."""
    frequency = _FREQUENCY_NEXT.search(trigger.request.masked[end : trigger.end + len(trigger.after)])
    if (frequency and not _CONJUNCTION.search(frequency.group())) or _POSITIONAL.search(trigger.before[-45:]):
        return None
    terms = _extract_terms(trigger, start, end)
    if not terms:
        return None
    if trigger.is_negated() or trigger.text.startswith(b"avoid"):
        return (
            trigger.create_instruction("forbidden_words", _check_forbidden, terms)
            if trigger.is_directive() or _USAGE_VERB.search(trigger.sentence)
            else None
        )
    is_choice = b"one of" in trigger.before or any(
        word in trigger.request.masked[start:end] for word in (b" or ", b" ou ", b" o ")
    )
    if is_choice or not (
        _USAGE_VERB.search(trigger.before[-45:] + trigger.text) or _APPEARANCE_VERB.search(trigger.after)
    ):
        return None
    return trigger.create_instruction("required_words", _check_required, terms) if trigger.is_directive() else None


def _parse_named_words(trigger: TriggerMatch) -> Instruction | None:
    term_list = _TERMS.search(trigger.after)
    if not term_list:
        return None
    if bare := term_list.group(2):
        is_list_start = (
            trigger.after.startswith(b":") or b"key" in trigger.text or _TERM_LIST_PREFIX.search(trigger.before[-12:])
        )
        if not is_list_start or bare.split()[0].decode() in _STOP_WORDS:
            return None
    start, end = term_list.span(2 if bare else 1)
    return _parse_word_list(trigger, trigger.end + start, trigger.end + end)


def _parse_unmentioned(trigger: TriggerMatch) -> Instruction | None:
    term_list = _UNMENTIONED.search(trigger.after)
    return (
        _parse_word_list(
            TriggerMatch(trigger.request, trigger.end, trigger.end), trigger.end, trigger.end + term_list.span(1)[1]
        )
        if term_list
        else None
    )


def _parse_quoted_words(trigger: TriggerMatch) -> Instruction | None:
    if trigger.text.startswith((b"us", b"say")) and not trigger.is_negated():
        return None  # "Using 'total'" more often names a variable than a word to write.
    term_list = _TERMS.search(trigger.request.masked[trigger.end - 1 : trigger.end + len(trigger.after)])
    return (
        _parse_word_list(trigger, trigger.end - 1, trigger.end - 1 + term_list.span()[1])
        if term_list and term_list.group(1)
        else None
    )


def _parse_words_before(trigger: TriggerMatch) -> Instruction | None:
    term_list = _TRAILING_TERMS.search(trigger.before)
    if not term_list or "始".encode() in trigger.after[:15]:
        return None
    # The verb, which holds any negation, is part of the trigger.
    return _parse_word_list(
        TriggerMatch(trigger.request, trigger.start, trigger.start),
        trigger.start - len(term_list.group()),
        trigger.start,
    )


def _parse_letter_ban(trigger: TriggerMatch) -> Instruction | None:
    letter = _TERM.search(trigger.after[:12])
    if not letter or letter.span()[0] or _POSITIONAL.search(trigger.before[-45:]):
        return None
    if _FREQUENCY_NEXT.search(trigger.after[letter.span()[1] :]):
        return None
    term = trigger.request.get_unquoted_text(trigger.end, trigger.end + letter.span()[1])
    return (
        _create_frequency_instruction(trigger, term, CountRange(0, 0))
        if len(term) == 1 and trigger.is_negated()
        else None
    )


RULES = (
    InstructionRule(r"(?:not|n't|never) (?:mention|say) ", _parse_unmentioned),
    InstructionRule(_TIMES, _parse_frequency),
    InstructionRule(rf"\b{_TERM_NOUN}\b", _parse_named_words),
    InstructionRule(
        r"(?:\b(?:say|saying|use|using|mention|mentioning|include|avoid) |使用|包含|提到)[\"'“「]", _parse_quoted_words
    ),
    InstructionRule(
        r"という(?:単語|言葉|語|キーワード|表現|フレーズ)|をキーワード|[をは](?:使わ|含め|入れ|使用し)",
        _parse_words_before,
    ),
    InstructionRule(rf"\b(?:the|la|le|den|a) {_LETTER_NOUN} ", _parse_letter_ban),
)
