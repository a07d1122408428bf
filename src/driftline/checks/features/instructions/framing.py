"""Instructions on how a reply starts, ends or is wrapped."""

import re

from driftline.checks.features.instructions import measures
from driftline.checks.features.instructions.ranges import parse_first_number
from driftline.checks.features.instructions.request_text import QUOTE_MARKS, QUOTED, normalize_text
from driftline.checks.features.instructions.rule import Instruction, InstructionRule, TriggerMatch
from driftline.core.text.patterns import Pattern, PatternSet

_DECORATION = QUOTE_MARKS + "*_#<> \t\r\n"
_PHRASE = Pattern(rf'^[^"\n]*?(?:\n+[^"\n]{{0,3}})?({QUOTED})')
_BARE_PHRASE = Pattern(
    r"^[^\n:]*?(?:(?:phrase|sentence|question|frase)(?: exact[ae])?(?: of)? ?:|exact phrase:?|(?:with"
    r"|like):)\s*([^\n:][^\n]*)"
)
_BARE_WORD = Pattern(r"\b(?:word|mot|terme|palabra):? ([a-zà-ÿ]+)")
_LINKING_WORD = Pattern(r"\b(?:with|read|like|be|by|par|avec|con|por|com|mit)\b")
_PARTIAL_SCOPE = Pattern(
    r"\b(?:each|every|lines?|sentences|bullets?|sections?|post-?script(?:um)?|posdata|chaque|cada|words"
    r"|names?|that|which|qui"
    r"|strings?|if|when)\b|各|追伸"
)
_PARAGRAPH = Pattern(r"paragraph|párrafo|段落")
_PARAGRAPH_NUMBER = Pattern(
    r"(?:paragraphe?|párrafo) #?\d|\d(?:st|nd|rd|th|e|ème|º)? (?:paragraph|párrafo)"
    r"|[\d一二三四五六七八九](?:段落|つ|番)目"
)
_ORDINALS = PatternSet(
    {
        paragraph_number: rf"\b(?:{words}) (?:paragraph|párrafo)|párrafo (?:{words})"
        for paragraph_number, words in {
            1: "first|premier|primero?",
            2: "second|deuxième|segundo",
            3: "third|troisième|tercero?",
            4: "fourth|quatrième|cuarto",
            5: "fifth|cinquième|quinto",
            6: "sixth|sixième|sexto",
            7: "seventh|septième|séptimo",
            0: "last|final|dernier|último",
        }.items()
    }
)
_QUOTATION = Pattern(QUOTED)
_WRAPPING = Pattern(
    r"wrap|enclos|surround|around|\bput\b|\bin(?:side)?\b|encadr|envelop|entour|entre|envuel|囲|括[っり]|\btra\b"
)
_WHOLE_REPLY = Pattern(
    r"entire|whole|response|answer|reply|output|réponse|texte|intégralité|respuesta|resposta|risposta|antwort"
    r"|全体|応答|回答"
)
_POSTSCRIPT_MARKER = Pattern(rf"\b(p\.? ?-?(?:p\.? ?)?s)\b|(?:with|par|por|con) ({QUOTED}|[^ -~\n]+)")
_REQUEST_NOUN = Pattern(
    r"request|prompt|question|sentence|demande|requête|petición|solicitud|pregunta|anfrage|above|リクエスト"
    r"|プロンプト|指示|質問"
)
_VERBATIM = Pattern(
    r"word for word|verbatim|exact|without change|first|before|mot pour mot|sans|avant|abord|antes|primero"
    r"|最初|はじめ|そのまま|変えず"
)
_FORWARD_REFERENCE = Pattern(r"below|following|suivant|siguiente|次の|以下")
_REPEAT_MENTION = Pattern(r"\b(?:before|after|need to|antes de|necesitas|avant de|avant la|à) $")
_TITLES = {"<<": r"<<[^<>\n]++>>", "##": r"##[^#\n]++##", "『": r"『[^『』\n]++』"}


def _normalize_phrase(text: str) -> str:
    return " ".join(normalize_text(text).lower().split()).strip(_DECORATION)


def _check_start(reply: str, phrase: str) -> str | None:
    return None if _normalize_phrase(reply).startswith(_normalize_phrase(phrase)) else f'does not start with "{phrase}"'


def _check_end(reply: str, phrase: str) -> str | None:
    ending, expected = _normalize_phrase(reply[-len(phrase) - 200 :]), _normalize_phrase(phrase)
    is_satisfied = ending.endswith(expected) or ending.rstrip(".!。" + _DECORATION).endswith(expected)
    return None if is_satisfied else f'does not end with "{phrase}"'


def _check_paragraph_start(reply: str, paragraph_number: int, phrase: str) -> str | None:
    paragraphs = [block for block in measures.split_blocks(reply) if block.strip("*-")]
    if (
        paragraphs
        and paragraph_number <= len(paragraphs)
        and not _check_start(paragraphs[paragraph_number - 1], phrase)
    ):
        return None
    return f'paragraph {paragraph_number or len(paragraphs)} does not start with "{phrase}"'


def _check_wrapped(reply: str) -> str | None:
    text = reply.strip()
    return (
        None if len(text) > 1 and text[0] in '"“„«「' and text[-1] in '"”“»」' else "is not wrapped in quotation marks"
    )


def _check_title(reply: str, opening: str) -> str | None:
    return None if re.search(_TITLES[opening], reply) else f"has no title that opens with {opening}"


def _check_postscript(reply: str, marker: str) -> str | None:
    letters = re.sub(r"[. -]", "", marker.lower())
    pattern = r"\b" + r"\.? ?-?".join(letters) + r"\b" if letters in ("ps", "pps") else re.escape(marker.lower())
    return None if re.search(pattern, reply.lower()) else f'has no postscript marked "{marker}"'


def _check_full_repetition(reply: str, request: str) -> str | None:
    return _check_start(reply, request) and "does not start by repeating the request"


def _check_partial_repetition(reply: str, request: str) -> str | None:
    """Require `reply` to open with any sentence of `request`, which seldom marks the part to repeat."""
    opening = re.split(r"(?<=[.?!] )|(?<=[。？\n])", normalize_text(reply).strip(), maxsplit=1)[0]
    is_satisfied = len(opening) > 5 and " ".join(opening.lower().split()) in " ".join(request.lower().split())
    return None if is_satisfied else "does not start by repeating the request"


def _find_phrase_after(trigger: TriggerMatch) -> str:
    following = trigger.request.masked[trigger.end : trigger.end + 400]
    match = _PHRASE.search(following)
    if not match or match.span(1)[0] > 90:
        match = _BARE_PHRASE.search(following) or _BARE_WORD.search(trigger.after[:70])
    if not match or not _LINKING_WORD.search(trigger.text + following[: match.span(1)[0]]):
        return ""
    start, end = match.span(1)
    if _PARTIAL_SCOPE.search(following[:start].replace(b"words", b"")):
        return ""
    return trigger.request.get_unquoted_text(trigger.end + start, trigger.end + end)


def _parse_paragraph_number(words: bytes) -> int | None:
    if numbered := _PARAGRAPH_NUMBER.search(words):
        return parse_first_number(numbered.group())
    return next(iter(_ORDINALS.find_matching_names(words)), None)


def _parse_start(trigger: TriggerMatch) -> Instruction | None:
    phrase = _find_phrase_after(trigger)
    if not phrase or trigger.is_negated(window_length=20):
        return None
    context = trigger.before[-45:] + trigger.text + trigger.after[:45]
    if _PARAGRAPH.search(context):
        paragraph_number = _parse_paragraph_number(context)
        return (
            None
            if paragraph_number is None
            else trigger.create_instruction("paragraph_start", _check_paragraph_start, paragraph_number, phrase)
        )
    if _PARTIAL_SCOPE.search(trigger.before[-30:].replace(b"sure that", b"")) or not trigger.is_directive():
        return None
    return trigger.create_instruction("starts_with", _check_start, phrase)


def _parse_end(trigger: TriggerMatch) -> Instruction | None:
    phrase = _find_phrase_after(trigger)
    if (
        not phrase
        or _PARTIAL_SCOPE.search(trigger.before[-20:].replace(b"sure that", b""))
        or trigger.is_negated(window_length=20)
    ):
        return None
    return trigger.create_instruction("ends_with", _check_end, phrase) if trigger.is_directive() else None


def _parse_cjk_start_or_end(trigger: TriggerMatch) -> Instruction | None:
    sentence, offset = trigger.sentence, trigger.start - len(trigger.before)
    if _PARTIAL_SCOPE.search(sentence):
        return None
    quotation = _QUOTATION.search(
        trigger.request.masked[: trigger.end + len(trigger.after) + 200], max(offset, trigger.start - 90)
    )
    if not quotation or (quotation.span()[0] > offset + len(sentence) and "次の".encode() not in sentence):
        return None
    phrase = trigger.request.get_unquoted_text(*quotation.span())
    if "始".encode() not in trigger.text and "开".encode() not in trigger.text:
        return trigger.create_instruction("ends_with", _check_end, phrase) if len(phrase) > 1 else None
    if (paragraph_number := _parse_paragraph_number(sentence)) is not None:
        return trigger.create_instruction("paragraph_start", _check_paragraph_start, paragraph_number, phrase)
    return None if "ように".encode() in sentence else trigger.create_instruction("starts_with", _check_start, phrase)


def _parse_sentence_endings(trigger: TriggerMatch) -> Instruction | None:
    quotation = _QUOTATION.search(trigger.after)
    if not quotation:
        return None
    start, end = quotation.span()
    return trigger.create_instruction(
        "sentence_endings",
        _check_sentence_endings,
        trigger.request.get_unquoted_text(trigger.end + start, trigger.end + end),
    )


def _check_sentence_endings(reply: str, ending: str) -> str | None:
    sentences = re.split(r"[。！？]", reply)[:-1]
    is_satisfied = all(
        sentence.rstrip("」』").endswith(ending.strip("〜～。")) for sentence in sentences if sentence.strip()
    )
    return None if is_satisfied else f'has a sentence that does not end with "{ending}"'


def _parse_wrapping(trigger: TriggerMatch) -> Instruction | None:
    context = trigger.before[-110:] + trigger.after[:50]
    if not (_WRAPPING.search(context) and _WHOLE_REPLY.search(context)) or trigger.is_negated(window_length=60):
        return None
    return None if trigger.before.endswith("二重".encode()) else trigger.create_instruction("quoted", _check_wrapped)


def _parse_title(trigger: TriggerMatch) -> Instruction | None:
    words = trigger.text.decode()
    opening = "##" if "diès" in words else "『" if "二重" in words else "<<"
    if words == "<<" and not (b">>" in trigger.after and b"tit" in trigger.sentence):
        return None
    return trigger.create_instruction("title", _check_title, opening)


def _parse_postscript(trigger: TriggerMatch) -> Instruction | None:
    if trigger.is_negated(window_length=20) or not trigger.is_directive():
        return None
    is_marker = trigger.text.startswith(b"p.")
    if is_marker and not trigger.before.strip():
        return None  # The writer's own postscript.
    marker = "追伸" if trigger.text == "追伸".encode() else "P.S."
    start = trigger.start if is_marker else max(0, trigger.start - 24)
    if match := _POSTSCRIPT_MARKER.search(trigger.request.masked[start : trigger.end + 90].replace(b".\n", b". ")):
        marker_start, marker_end = match.span(1 if match.group(1) else 2)
        marker = trigger.request.get_unquoted_text(start + marker_start, start + marker_end)
    return trigger.create_instruction("postscript", _check_postscript, marker) if marker else None


def _parse_repeat(trigger: TriggerMatch) -> Instruction | None:
    if not (_REQUEST_NOUN.search(trigger.sentence) and _VERBATIM.search(trigger.sentence)) or trigger.is_negated(
        window_length=14
    ):
        return None
    if _REPEAT_MENTION.search(trigger.before):
        return None
    preceding_text = trigger.request.raw[: trigger.start].rpartition(b"\n")[0].decode().strip()
    if preceding_text and not _FORWARD_REFERENCE.search(trigger.sentence):
        return trigger.create_instruction("repeat_request", _check_full_repetition, preceding_text)
    return trigger.create_instruction("repeat_request", _check_partial_repetition, trigger.request.raw.decode())


RULES = (
    InstructionRule(
        r"\b(?:start|begin|open)s? (?:with|your|the|paragraph|it)\b"
        r"|\b(?:commence[rz]?|débute[rz]?|empie[zc][ae]|empezar"
        r"|comien[zc][ae]|comenzar|comece|inizia|beginnen?) ",
        _parse_start,
    ),
    InstructionRule(
        r"\b(?:end|finish|conclude|close|sign off)(?:e?s|ing)? (?:with|your|the|it)\b|\bend of your (?:\w+ )+should"
        r"|\blast (?:sentence|line|words?) (?:of \w+ \w+ )?(?:should|must)"
        r"|\b(?:termin[ae][rz]?|conclu(?:re|ez|ir|ye|a)|finissez|finali[zc][ae]r?|acab[ae]r?|beenden?) ",
        _parse_end,
    ),
    InstructionRule(r"最後[には]|で(?:終わ|終え|締め)|で(?:書き)?始め|结尾|开头", _parse_cjk_start_or_end),
    InstructionRule(r"語尾[をは]|文末[をは]", _parse_sentence_endings),
    InstructionRule(
        r"double quot|quotation marks|\bquotes\b|guillemets|comillas|aspas|virgolette|anführungszeichen"
        r"|鉤括弧|かぎ括弧|双引号",
        _parse_wrapping,
    ),
    InstructionRule(
        r"<<|double angular|double angle|corchetes angulares|doubles dièses|二重(?:鉤|かぎ)括弧", _parse_title
    ),
    InstructionRule(
        r"post[- ]?script|add a note (?:start|beginn)ing|posdata|postdata|\bp\.(?:p\.)?s\b|追伸", _parse_postscript
    ),
    InstructionRule(r"\brepeat|\brép[éè]t|\brep[ie]t[eia]|wiederhol|繰り返|そのまま出力|重复", _parse_repeat),
)
