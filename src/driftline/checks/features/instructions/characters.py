"""Instructions on letter case, punctuation and scripts."""

import re
from functools import partial

from driftline.checks.features.instructions.counts import CAPITAL_WORDS
from driftline.checks.features.instructions.rule import Instruction, InstructionRule, TriggerMatch
from driftline.core.text.patterns import Pattern

_KANJI = "一-鿿"
_HIRAGANA = "ぁ-ゖ"
_KATAKANA = "ァ-ヺｦ-ﾝ"
_ACCENTED = "À-ÅÈ-ÏÒ-ÖÙ-Ýà-åè-ïò-öù-ýÿ"

# Instruction kind: (pattern for its name in a request, pattern for a violation in a reply).
_BANS = {
    "no_commas": (r"\bcommas?\b|virgules?|\bcomas\b|v[íi]rgulas?|virgole|kommas?|読点|カンマ|逗号", "[,、，]"),
    "no_full_stops": (r"\bfull stops?|\bperiods\b", r"\.(?=\s|$)"),
    "no_ideographic_stops": ("句点|句号", "。"),
    "no_exclamation_marks": (r"exclamation (?:mark|point)|points? d'exclamation|signos de exclamación|感嘆符", "[!！]"),
    "no_question_marks": (r"question marks?|points? d'interrogation|signos de interrogación|疑問符", "[?？]"),
    "no_semicolons": (r"semi-?colons?|points?-virgules?", ";"),
    "no_colons": (r" colons\b", ":"),
    "no_dashes": (r"\bem[- ]?dash| dashes|tirets? cadratins?", "[—–]"),
    "no_parentheses": (r"parenthes[ei]s|parenthèses|paréntesis", "[()（）]"),
    "no_quotation_marks": (r"quotation marks|guillemets|comillas", '["“”«»]'),
    "no_punctuation": (r"punctuation\b|ponctuation|puntuación|satzzeichen|句読点|标点", "[.,;:!?。、，！？]"),
    "no_emoji": (r"emojis?|émojis?|絵文字|表情符号", "[\U0001f300-\U0001faff☀-➿]"),
    "no_hashtags": (r"hashtags|ハッシュタグ", r"(?<![\w#])#\w+"),
    "no_digits": (r"\bdigits\b|numerals|chiffres|dígitos|ziffern|算用数字|アラビア数字|阿拉伯数字", "[0-9０-９]"),
    "no_accents": (r"\baccents?\b|\btildes\b|\bacentos\b|diacritic", f"[{_ACCENTED}]"),
    "no_cedilla": (r"cédilles?", "[çÇ]"),
    "no_katakana": (r"カタカナ|片仮名|katakana", f"[{_KATAKANA}]+"),
    "no_hiragana": (r"ひらがな|平仮名|hiragana", f"[{_HIRAGANA}]+"),
    "no_kanji": (r"漢字|kanji", f"[{_KANJI}]+"),
    "no_bullets": (r"\bbullet(?: point)?s\b|\blists\b|\bpuces\b|viñetas|箇条書き", r"(?m)^[ \t]*+(?:[*•-] |・)"),
    "no_markdown": (r"markdown|マークダウン", r"(?m)^#{1,6} |\*\*[^*\n]++\*\*|^```"),
}
_PARTIAL_BAN = Pattern(
    r"^ (?:code|block|fence|table|at the|after|before|between|around|for |in (?:the )?(?:title|number))|^を?\d"
)
_BAN_PREFIX = Pattern(
    r"(?:\b(?:no|any|use|using|include|including|contain|add|without|avoid|or|nor|and|of|with|de|des|aux|les?|aucune?"
    r"|sans|ni|sin|us[ae]s?r?|utili[zc][a-z]+|inclu[a-z]+|evita|ninguna|sem|senza|keine?|ohne"
    r"|arabic)[ ']?|d'|,|^\W*|[^ -~]) ?$"
)
_ONLY_SCRIPT = {
    "hiragana_only": (
        r"(?:ひらがな|平仮名)(?:だけ|のみ)|(?:全て|すべて|全部)(?:ひらがな|平仮名)|only (?:in )?hiragana|hiragana only",
        _HIRAGANA,
    ),
    "katakana_only": (
        r"(?:カタカナ|片仮名)(?:だけ|のみ)|(?:全て|すべて|全部)カタカナ|only (?:in )?katakana|katakana only",
        _KATAKANA,
    ),
}
_UPPER = (
    r"\ball[- ]caps\b|\bcapital letters?|\bcapitals\b|\bupper[- ]?case|majuscules?|mayúsculas|maiúsculas|maiuscol[eo]"
    r"|großbuchstaben|大文字|大写|capitali[sz]e (?:every|all|each) letter|\b(?:letters|all) capitali[sz]ed"
    r"|capitali[sz]ations?"
)
_LOWER = r"\blower[- ]?case|\bsmall letters|minuscules?|minúsculas|minuscol[eo]|kleinbuchstaben|小文字|小写"
_WHOLE_TEXT = Pattern(
    r"\b(?:all|only|entire|entirely|whole|every|everything|completely|in|en|tout|uniquement|exclusivement|que|s[oó]lo"
    r"|todo|apenas|em|nur|use)\b|だけ|のみ|全|すべて"
)
_PARTIAL_CASE = Pattern(
    rf"{CAPITAL_WORDS}|\b(?:first letter|(?:start|begin)s? with|strings?|function|convert|variables?"
    r"|passwords?|headings?"
    r"|names? (?:in|should)|titles? (?:in|should)|keys|some words|times|fois|veces)\b"
)
_ALL_WORDS = Pattern(r"\b(?:entire|whole|all (?:the |your )?words|every word|only|aucun mot|uniquement)\b")
_WITHOUT = Pattern(r"\b(?:without|sans|sin|refrain)\b")
_REPLY_VERB = Pattern(r"\b(?:answer|respon|repl|write|output|use)")


def _check_absent(reply: str, pattern: str) -> str | None:
    match = re.search(pattern, reply)
    return f'contains "{match.group().strip()[:20]}"' if match else None


def _check_letter_case(reply: str, is_uppercase: bool) -> str | None:
    is_wrong_case = str.islower if is_uppercase else str.isupper
    if reply.isupper() if is_uppercase else reply.islower():
        return None
    word = next((word for word in reply.split() if any(map(is_wrong_case, word))), None)
    return word and f'has {"lower-case" if is_uppercase else "capital"} letters in "{word[:20]}"'


def _check_accented(reply: str) -> str | None:
    return None if re.search(f"[{_ACCENTED}]", reply) else "has no accents"


def _parse_ban(kind: str, trigger: TriggerMatch) -> Instruction | None:
    if (
        not trigger.is_negated(window_length=55)
        or _PARTIAL_BAN.search(trigger.after)
        or not _BAN_PREFIX.search(trigger.before[-20:])
    ):
        return None
    if not trigger.is_directive() and len(trigger.sentence) > 60 and not _WITHOUT.search(trigger.before):
        return None
    return trigger.create_instruction(kind, _check_absent, _BANS[kind][1])


def _parse_only_script(kind: str, trigger: TriggerMatch) -> Instruction | None:
    return trigger.create_instruction(kind, _check_absent, rf"[^\W\d_ー〇{_ONLY_SCRIPT[kind][1]}]+")


def _parse_letter_case(is_uppercase: bool, trigger: TriggerMatch) -> Instruction | None:
    sentence = trigger.sentence
    if _PARTIAL_CASE.search(trigger.before[-50:] + trigger.text + trigger.after[:40]) and not _ALL_WORDS.search(
        trigger.before[-50:]
    ):
        return None
    if trigger.is_negated(window_length=35):
        if b"all" in trigger.text or trigger.before.endswith((b"all ", b"in ")):
            return None  # "Don't write in all caps" does not ask for lower case.
        is_uppercase = not is_uppercase
    elif b"ation" in trigger.text or not (_WHOLE_TEXT.search(sentence) and trigger.is_directive()):
        return None
    return trigger.create_instruction("uppercase" if is_uppercase else "lowercase", _check_letter_case, is_uppercase)


def _parse_full_stop_ban(trigger: TriggerMatch) -> Instruction | None:
    """Parse a Japanese ban that quotes the mark itself: 「。」を使わないで."""
    for mark in "。、":
        if trigger.request.raw.endswith(f"「{mark}」".encode(), 0, trigger.start) and trigger.is_negated():
            return trigger.create_instruction(
                "no_ideographic_stops" if mark == "。" else "no_commas", _check_absent, mark
            )
    if trigger.request.raw.endswith("。".encode(), 0, trigger.start) and trigger.text == "の代わり".encode():
        return trigger.create_instruction("no_ideographic_stops", _check_absent, "。")
    return None


def _parse_plain_text(trigger: TriggerMatch) -> Instruction | None:
    if not _REPLY_VERB.search(trigger.before) or trigger.is_negated():
        return None
    return trigger.create_instruction("no_markdown", _check_absent, _BANS["no_markdown"][1])


RULES = (
    *(InstructionRule(names, partial(_parse_ban, kind)) for kind, (names, _) in _BANS.items()),
    *(InstructionRule(names, partial(_parse_only_script, kind)) for kind, (names, _) in _ONLY_SCRIPT.items()),
    InstructionRule(_UPPER, partial(_parse_letter_case, True)),
    InstructionRule(_LOWER, partial(_parse_letter_case, False)),
    InstructionRule(r"を一切|の代わり", _parse_full_stop_ban),
    InstructionRule(
        r"漢数字で", lambda trigger: trigger.create_instruction("no_digits", _check_absent, _BANS["no_digits"][1])
    ),
    InstructionRule(r"\bplain text (?:only|format)|\bin plain text", _parse_plain_text),
    InstructionRule(
        r"(?:ajoutant|intégrant|ajoutez|y inclure) les accents",
        lambda trigger: trigger.create_instruction("accents", _check_accented),
    ),
)
