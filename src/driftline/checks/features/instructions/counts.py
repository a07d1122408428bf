"""Instructions on how many words, sentences, paragraphs, bullets or other parts a reply has."""

from collections.abc import Callable

from driftline.checks.features.instructions import measures
from driftline.checks.features.instructions.ranges import (
    ARTICLES,
    NUMBER,
    CountRange,
    create_approximate_range,
    parse_first_number,
    parse_stated_range,
)
from driftline.checks.features.instructions.rule import Instruction, InstructionRule, TriggerMatch
from driftline.core.text.patterns import Pattern, PatternSet

CAPITAL_WORDS = (
    r"(?:words?|mots?|palabras?) (?:[a-zé]+ ){0,7}(?:all[- ]caps|capitali[sz]ed|capital(?:s| letters)"
    r"|upper ?case|majuscules?|mayúsculas)"
    r"|(?:all[- ]caps?|capitali[sz]ed|capital|upper ?case) words?"
)
# The first matching unit wins, so the more specific ones come first.
_UNITS = {
    "capital_word": CAPITAL_WORDS,
    "accented_word": r"palabras? (?:con (?:tilde|acento)s?|acentuadas?)|mots? accentués?|accented words?",
    "word": r"words?|mots?|palabras?|palavras?|parol[ae]|w[öo]rt(?:ern?|en)?|単語|語|单词|词",
    "character": r"characters?|chars|caract[èe]res?|caratteri|zeichen|文字|字",
    "sentence": r"sentences?|phrases?|fras(?:es?|i)|oraci(?:ón|ones)|s[äa]tz(?:en?)?|文|句",
    "paragraph": r"paragraphs?|stanzas?|paragraphes?|strophes?|párrafos?|estrofas?|parágrafos?|paragraf[oi]"
    r"|abs[äa]tz(?:en?)?|段落|段",
    "line": r"lines?|lignes?|líneas?|linhas?|righe|zeilen?|行",
    "bullet": r"bullets?(?: ?points?)?|puces?|viñetas?|stichpunkten?|aufzählungspunkten?|punti elenco|箇条書き",
    "item": r"items?|points?|puntos?|steps|tips|番号付きリスト|項目|手順|要点",
    "placeholder": r"place ?holders?|espaces? réservés?|éléments? manquants?|marcador(?:es)?|platzhalter|segnaposto"
    r"|プレースホルダー?|占位符",
    "section": r"sections?|parts?|parties?|secci(?:ón|ones)|partes?|seções|sezioni|abschnitten?|passages?"
    r"|セクション|章|箇所",
    "hashtag": r"hashtags?",
    "question": r"questions?|preguntas?",
    "exclamation": r"exclamations?|exclamaci(?:ón|ones)",
}
_MEASURES: dict[str, Callable[[str], measures.CountInterval]] = {
    "capital_word": measures.count_capital_words,
    "accented_word": measures.count_accented_words,
    "word": measures.count_words,
    "character": measures.count_characters,
    "sentence": measures.count_sentences,
    "paragraph": measures.count_paragraphs,
    "line": measures.count_lines,
    "bullet": measures.count_bullets,
    "item": measures.count_items,
    "placeholder": measures.count_placeholders,
    "highlight": measures.count_highlights,
    "hashtag": measures.count_hashtags,
    "question": measures.count_questions,
    "exclamation": measures.count_exclamations,
    "kanji": measures.count_kanji,
    "noun_ending": measures.count_noun_endings,
}
_FILLER = (
    r"(?:\+|-| |or (?:more|less|fewer)|short|brief|concise|complete|full|different|distinct|separate|key|main|text"
    r"|total|markdown|italic|italici[sz]ed|bold|highlighted|numbered|relevant|seule?|sol[ao]|courte?s|つ|個|个|の)*"
)
_UNIT = PatternSet({name: rf"^{NUMBER}{_FILLER}(?:{words})(?:\b|[^a-z]|$)" for name, words in _UNITS.items()})
_ANY_UNIT = "|".join(words for name, words in _UNITS.items() if not name.endswith("_word"))

# A count that belongs to one part of the reply, or that describes the input.
_PARTIAL_BEFORE = Pattern(
    r"\b(?:each|every|per|chaque|chacune?|cada|jede[rms]?|ogni)\b[^.]*$|(?:各|それぞれ|每)[^、]*$"
    r"|\b(?:first|last|next|following|these|those|this|the|ces|est[ao]s|l[ao]s? primer[ao]s|given|by"
    r"|with the) $|(?:第|一言|以下の|次の|この)$"
    r"|\b(?:title|headline|subject line|heading|titre|título) (?:[a-z]+ ){0,4}$|\b(?:start|begin|end)s? with (?:a )?$"
)
_PARTIAL_AFTER = Pattern(
    r"^(?: long| max)?,? (?:each|per|apiece|for each|chacune?|par|cada|por|pro|above|below)\b|^目|^ずつ"
    r"|^に(?:つき|[1一])|^も"
)
_WHOLE_REPLY = Pattern(r"\b(?:response|answer|reply|réponse|respuesta|total|entire)\b[^,]*$")
_HIGHLIGHTING = Pattern(
    r"highlight|italic|\bbold|surlign|soulign|en (?:avant|évidence|valeur)|surbrill|resalt|destac|強調"
)
_LISTING = Pattern(r"\blist|bullet|puces|markdown|numbered|リスト|箇条書き|列出")
_BLANK_LINES = Pattern(r"new ?lines|line ?breaks|blank line|sauts de ligne|saltos de línea|改行|\\n\\n")
_DIVIDER = Pattern(r"(?:^|[^*])\*\*\*(?:[^*\w]|$)|(?:3|three|trois|tres) ast[eé]ris|アスタリスク[3３三]")
_SECTION_MARKER = Pattern(
    r"(\pL+) X\b|((?i:section|part|partie|paragraphe?|chapter|sección|day)) (?:1|x)\b|(第)[1１一X]"
)
_SEPARATING = Pattern(r"s[eé]par|ast[eé]ris|divid|format|template|example|区切|分隔|trenn")
_SHORT_ANSWER = Pattern(
    r"\b(?:in|with|en|con)(?: a| just| only)? \w+ (?:\w+ )?(?:word|mot|palabra)|-word (?:answer|re)"
)
_STATED_NUMBER = Pattern(r"^[^,;]*\b(?:should|must|soit|doit|debe)\b[^,;]* (\d+)\b")
_TWO = Pattern(r"\b(?:two|2|deux|dos|zwei|duas|due)\b|[2２二两](?:種|つ|个)|それぞれ")


def check_count(reply: str, unit: str, count_range: CountRange) -> str | None:
    """Describe the violation if the count of `unit` in `reply` is outside `count_range`, else return None."""
    return count_range.find_violation(
        *_MEASURES[unit](reply), unit.replace("_", " ") + ("" if unit == "kanji" else "s")
    )


def _check_block_count(reply: str, count_range: CountRange) -> str | None:
    return count_range.find_violation(*measures.count_blocks(reply), "paragraphs")


def _check_part_count(reply: str, separator: str, count_range: CountRange) -> str | None:
    if not all(part.strip() for part in reply.split(separator)[1:-1]):
        return f"has nothing between two {separator}"
    return count_range.find_violation(*measures.count_parts(reply, separator), f"parts separated by {separator}")


def _check_section_count(reply: str, marker: str, count_range: CountRange) -> str | None:
    return count_range.find_violation(*measures.count_marked_sections(reply, marker), f'sections marked "{marker}"')


def _detect_unit(trigger: TriggerMatch) -> str | None:
    units = _UNIT.find_matching_names(trigger.text + trigger.after)
    if not units:
        return None
    unit = units[0]
    prefix = trigger.before[-50:] if unit == "section" else trigger.before[-22:]
    if unit in ("section", "sentence", "word", "item") and _HIGHLIGHTING.search(prefix + trigger.text):
        return "highlight"
    if unit == "section" and _HIGHLIGHTING.search(trigger.after[:70]):
        return "highlight"
    if unit == "character" and trigger.before.endswith(("漢字を".encode(), "漢字は".encode())):
        return "kanji"
    if unit == "item" and not _LISTING.search(trigger.sentence):
        return None
    return unit


def _infer_unqualified_range(trigger: TriggerMatch, unit: str, number: int) -> CountRange | None:
    """Return the range for a `number` without a qualifier, as in "a 200 word essay" or "in three sentences"."""
    if (
        trigger.text.partition(b" ")[0].decode() in ARTICLES
        and b" seul" not in trigger.text
        and b" sol" not in trigger.text
    ):
        return None
    if trigger.after.startswith(b" or ") or trigger.before.endswith(b" or "):
        return None
    if unit in ("question", "exclamation") or trigger.is_negated(window_length=25):
        return None
    if unit == "line" and _BLANK_LINES.search(trigger.sentence):
        return None
    if unit in ("word", "character"):
        if number > 10:
            return create_approximate_range(number)
        return CountRange(number, number) if unit == "word" and _SHORT_ANSWER.search(trigger.sentence) else None
    return CountRange(number) if unit in ("placeholder", "highlight", "capital_word") else CountRange(number, number)


def _is_partial(trigger: TriggerMatch, unit: str) -> bool:
    if _PARTIAL_AFTER.search(trigger.after) and (
        unit not in ("paragraph", "section", "bullet") or b"each" not in trigger.after[:6]
    ):
        return True
    if unit not in ("word", "character", "sentence", "line", "bullet", "item"):
        return trigger.before.endswith(("第".encode(), b"the ", b"these ", b"following "))
    return bool(_PARTIAL_BEFORE.search(trigger.before)) and not _WHOLE_REPLY.search(trigger.before[-40:])


def _parse_count(trigger: TriggerMatch) -> Instruction | None:
    unit = _detect_unit(trigger)
    if unit is None or not trigger.is_directive() or _is_partial(trigger, unit):
        return None
    number = parse_first_number(trigger.text)
    count_range = parse_stated_range(trigger, number) or _infer_unqualified_range(trigger, unit, number)
    if count_range is None:
        return None
    if unit in ("section", "paragraph"):
        return _parse_division(trigger, unit, count_range)
    return trigger.create_instruction(f"{unit}_count", check_count, unit, count_range)


def _parse_division(trigger: TriggerMatch, unit: str, count_range: CountRange) -> Instruction | None:
    if _DIVIDER.search(trigger.request.folded):
        return trigger.create_instruction(f"{unit}_count", _check_part_count, "***", count_range)
    if marker := _SECTION_MARKER.search(trigger.request.raw):
        name = next(filter(None, marker.groups())).decode()
        if unit == "section" or marker.group(1):
            return trigger.create_instruction("section_count", _check_section_count, name, CountRange(count_range.low))
    if unit == "section":
        return None
    if _BLANK_LINES.search(trigger.request.folded):
        return trigger.create_instruction("paragraph_count", _check_block_count, count_range)
    return trigger.create_instruction("paragraph_count", check_count, unit, count_range)


def _parse_unit_first(trigger: TriggerMatch) -> Instruction | None:
    """Parse a Japanese count whose unit precedes the number: プレースホルダーを5個."""
    names = {"プレースホルダ": "placeholder", "体言止め": "noun_ending", "箇条書き": "bullet", "段落": "paragraph"}
    unit = next(unit for name, unit in names.items() if trigger.text.startswith(name.encode()))
    number = parse_first_number(trigger.text)
    is_minimum = unit in ("placeholder", "noun_ending")
    count_range = parse_stated_range(trigger, number) or (
        CountRange(number) if is_minimum else CountRange(number, number)
    )
    return trigger.create_instruction(f"{unit}_count", check_count, unit, count_range)


def _parse_number_of(trigger: TriggerMatch) -> Instruction | None:
    """Parse a count that ends the sentence: "the number of sentences should be less than 5"."""
    units = _UNIT.find_matching_names(b"1 " + trigger.after)
    number_match = _STATED_NUMBER.search(trigger.after)
    if not units or units[0] not in _MEASURES or not number_match or _PARTIAL_BEFORE.search(number_match.group()):
        return None
    start, end = number_match.span(1)
    count_range = parse_stated_range(
        TriggerMatch(trigger.request, trigger.end + start, trigger.end + end), parse_first_number(number_match.group(1))
    )
    return trigger.create_instruction(f"{units[0]}_count", check_count, units[0], count_range) if count_range else None


def _parse_limit(trigger: TriggerMatch) -> Instruction | None:
    """Parse a limit whose unit precedes the number: "word limit: 100"."""
    unit = "word" if b"word" in trigger.text else "character"
    return trigger.create_instruction(
        f"{unit}_count", check_count, unit, CountRange(0, parse_first_number(trigger.text))
    )


def _parse_separator(trigger: TriggerMatch) -> Instruction | None:
    request = trigger.request
    separator_count = request.masked.count(b"\n***\n")
    if separator_count < 2 and not _SEPARATING.search(request.masked):
        return None
    if trigger.text == b"******" or not trigger.text.startswith(b"*"):
        return trigger.create_instruction(
            "separator", _check_part_count, "******", CountRange(2, 2) if _TWO.search(request.masked) else CountRange(2)
        )
    if trigger.text != b"***":
        return None
    is_whole_template = separator_count > 1 and not request.masked.rstrip().endswith((b"\n...", b"etc."))
    return trigger.create_instruction(
        "separator",
        _check_part_count,
        "***",
        CountRange(separator_count + 1, separator_count + 1) if is_whole_template else CountRange(2),
    )


def _parse_markers(trigger: TriggerMatch) -> Instruction | None:
    marker = _SECTION_MARKER.search(trigger.request.raw, trigger.start)
    if not marker or not marker.group(1):
        return None
    return trigger.create_instruction("section_count", _check_section_count, marker.group(1).decode(), CountRange(1))


def _parse_highlighting(trigger: TriggerMatch) -> Instruction | None:
    if b"*" not in trigger.request.raw[trigger.end : trigger.end + 200] or trigger.is_negated():
        return None
    return trigger.create_instruction("highlight_count", check_count, "highlight", CountRange(1))


RULES = (
    InstructionRule(r"(?:number of|nombre de|número de) ", _parse_number_of),
    InstructionRule(rf"{NUMBER}{_FILLER}(?:{_ANY_UNIT})", _parse_count),
    InstructionRule(
        r"(?:プレースホルダー?|体言止め(?:の文)?|箇条書き|段落)[をはで](?:少なくとも|最低でも"
        rf"|最低)?{NUMBER}[つ個回点]",
        _parse_unit_first,
    ),
    InstructionRule(
        r"\b(?:(?:word|character) limit|max(?:imum)? (?:word|character)(?:s| count))(?::| is| of) \d+", _parse_limit
    ),
    InstructionRule(r"\*\*\*+|\b(?:6|six|seis) ast[eé]ris|アスタリスク6", _parse_separator),
    InstructionRule(r"\b(?:mark|label|start|begin) (?:the beginning of )?each\b", _parse_markers),
    InstructionRule(r"\b(?:highlight|italici[sz]e) (?:some|the|key|each|important)\b", _parse_highlighting),
)
