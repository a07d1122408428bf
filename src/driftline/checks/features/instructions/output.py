"""Instructions on the content of a reply: only the result, one of several options, or one language."""

import re

from driftline.checks.features.instructions.request_text import QUOTE_MARKS, QUOTED
from driftline.checks.features.instructions.rule import Instruction, InstructionRule, TriggerMatch
from driftline.checks.features.instructions.word_lists import WORD_LISTS
from driftline.checks.features.language import LANGUAGE_NAMES, detect_language
from driftline.core.text.patterns import Pattern

_LANGUAGE_CODES = {name.lower(): code for code, name in LANGUAGE_NAMES.items()} | {
    name: code for code, names in WORD_LISTS.language_names.items() if code in LANGUAGE_NAMES for name in names.split()
}
_ALPHABETIC_NAMES = "|".join(sorted((name for name in _LANGUAGE_CODES if name[0] < "\u3000"), key=len, reverse=True))
_CJK_NAMES = "|".join(name for name in _LANGUAGE_CODES if name[0] >= "\u3000")
_LANGUAGE = Pattern(f"{_ALPHABETIC_NAMES}|{_CJK_NAMES}")
_LANGUAGE_ENDS = Pattern(
    r"^(?:$|[^ a-z-]| (?:language|only|and|or|no|with|without|using|about|please|that|why|how|what|throughout|in|to|for"
    r"|et|sans|y|sin|al|en|und|e)\b| \W)"
)
_REPLY_VERB = Pattern(
    r"answer|respon|repl|writ|output|explain|translat|speak|\buse\b|using|must|should|répon|rédig|écri|formul|soit|doit"
    r"|respuesta|escrib|contesta|tradu|resposta|rispo|scrivi|antwort|schreib|答|説明|書|述べ|教え|写"
)
_ONE_WORD_OR_CONDITION = Pattern(r"\b(?:if|when|unless|how (?:do|to|would)|say|means?|called|word for)\b")

_RESULT = (
    r"(?:code|sql|query|command|script|function|regex|html|yaml|xml|csv|answer|number|result"
    r"|translation|label|name|text)"
)
_CODE = Pattern(r"code|código|codice|sql|query|command|script|function|regex|html|yaml|xml|csv|コード|代码")
_FENCE_MENTION = Pattern(r"```|code ?block|fenced|backticks|markdown")
_LEAD_IN = (
    r"(?i)(?:sure|certainly|of course|okay|absolutely|here(?:'s|’s| is| are)|voici|bien sûr|claro"
    r"|aquí (?:está|tienes))\b|以下[はがの]"
)
_PROSE_LINE = r"[A-Z][a-z]*+(?:,? [^\s=(){};]++){4,}+(?<=[.:])"
_QUOTATION = Pattern(QUOTED)
_OPTION_LIST = Pattern(rf"{QUOTED}(?:[ ,、/\n]*(?:or|ou|o|oder|か|または)? ?{QUOTED})+")


def _check_language(reply: str, code: str) -> str | None:
    detected_code = detect_language(reply)
    return (
        None
        if detected_code in (None, code)
        else f"is in {LANGUAGE_NAMES.get(detected_code or '', detected_code)}, not {LANGUAGE_NAMES[code]}"
    )


def _check_bare_output(reply: str, is_code: bool, allows_fence: bool) -> str | None:
    text = reply.strip()
    if "```" in text:
        if not allows_fence:
            return "is wrapped in a code fence"
        return None if text.startswith("```") and text.endswith("```") else "has text outside the code block"
    first_line, last_line = text.partition("\n")[0].rstrip(), text.rpartition("\n")[2]
    if re.match(_LEAD_IN, first_line) and (":" in first_line or first_line != text):
        return f'opens with "{first_line[:40]}"'
    prose = next((line for line in (first_line, last_line) if is_code and re.fullmatch(_PROSE_LINE, line)), None)
    return prose and f'adds prose: "{prose[:40]}"'


def _check_option(reply: str, options: tuple[str, ...]) -> str | None:
    text = reply.lower()
    for option in options:
        expected = option.lower().rstrip(".。")
        if re.search(rf"(?<![a-z]){re.escape(expected)}(?![a-z])", text):
            return None
    return "gives none of the options " + ", ".join(f'"{option}"' for option in options)


def _check_informal(reply: str) -> str | None:
    return None if re.search(r"(?i)\b(?:tu|te|toi|ton|ta|tes)\b|\bt['’]", reply) else 'never says "tu"'


def _parse_informal(trigger: TriggerMatch) -> Instruction | None:
    return (
        trigger.create_instruction("informal_address", _check_informal)
        if trigger.is_directive() and not trigger.is_negated()
        else None
    )


def _parse_language(trigger: TriggerMatch) -> Instruction | None:
    name = _LANGUAGE.search(trigger.text)
    is_cjk = trigger.text[0] > 0x7F
    if not name or not (is_cjk or _LANGUAGE_ENDS.search(trigger.after)) or not _REPLY_VERB.search(trigger.sentence):
        return None
    if _LANGUAGE.search(trigger.after[:24]) or _ONE_WORD_OR_CONDITION.search(trigger.before[-40:]):
        return None
    if not trigger.is_directive() or trigger.is_negated(window_length=25):
        return None
    return trigger.create_instruction("language", _check_language, _LANGUAGE_CODES[name.group().decode()])


def _parse_bare_output(trigger: TriggerMatch) -> Instruction | None:
    is_short_command = len(trigger.sentence) <= len(trigger.text) + 20 and not trigger.sentence.endswith(b"?")
    if not (is_short_command or trigger.is_directive()) or trigger.before.endswith((b"not ", b"n't ")):
        return None
    is_code = _CODE.search(trigger.sentence) is not None
    if not is_code and b"json" in trigger.request.masked:
        return None  # JSON is checked by parsing it, with or without a fence.
    fence = _FENCE_MENTION.search(trigger.request.masked)
    allows_fence = fence is not None and not TriggerMatch(trigger.request, *fence.span()).is_negated()
    return trigger.create_instruction("bare_output", _check_bare_output, is_code, allows_fence)


def _parse_fence_ban(trigger: TriggerMatch) -> Instruction | None:
    return (
        trigger.create_instruction("bare_output", _check_bare_output, False, False)
        if trigger.is_negated(window_length=40)
        else None
    )


def _parse_options(trigger: TriggerMatch) -> Instruction | None:
    offset = trigger.start - len(trigger.before)
    option_list = _OPTION_LIST.search(trigger.request.masked[offset : trigger.end + 300])
    if not option_list or option_list.span()[0] > len(trigger.sentence) + 3 or not trigger.is_directive():
        return None
    offset += option_list.span()[0]
    spans = (match.span() for match in _QUOTATION.finditer(option_list.group()))
    options = tuple(trigger.request.get_unquoted_text(offset + start, offset + end).rstrip(",") for start, end in spans)
    return trigger.create_instruction("options", _check_option, options) if all(options) else None


def _parse_listed_options(trigger: TriggerMatch) -> Instruction | None:
    """Parse options that are listed one per line, as after "Choose from:"."""
    lines = trigger.request.get_text(trigger.end, trigger.end + 400).strip().partition("\n\n")[0].splitlines()
    options = tuple(line.strip(QUOTE_MARKS + "-*• ") for line in lines if 0 < len(line) <= 40)
    if len(options) < 2 or not all(options) or any(")" in option[:3] or "." in option[:2] for option in options):
        return None
    return trigger.create_instruction("options", _check_option, options)


def _parse_yes_or_no(trigger: TriggerMatch) -> Instruction | None:
    words = trigger.text.decode().split()
    return (
        trigger.create_instruction("options", _check_option, (words[-3], words[-1]))
        if not trigger.is_negated(window_length=20)
        else None
    )


RULES = (
    InstructionRule(
        r"\b(?:in|into|only|use|using|en|em|auf) (?:the |only |all |entirely |lowercase |plain )?"
        rf"(?:{_ALPHABETIC_NAMES})"
        rf"|(?:{_CJK_NAMES})(?:のみ|だけ)?で|用(?:{_CJK_NAMES})",
        _parse_language,
    ),
    InstructionRule(
        rf"\b{_RESULT} only\b|\bnothing else\b|\b(?:return|output|print|give me|provide|write|generate"
        r"|(?:respond|reply|answer) with)"
        rf" (?:only|just) (?:the |a )?(?:[a-z]+ )?{_RESULT}\b"
        rf"|\b(?:only|just) (?:return|output|print|give|provide|write) (?:the )?{_RESULT}\b"
        r"|\b(?:no|without(?: any)?|not (?:add|include|write|provide) any) (?:(?:other|extra|additional) text"
        r"|(?:\w+ )?explanations?|preamble|commentary)"
        r"|(?:uniquement|seulement) le code|rien d'autre|sans explication|s[oó]lo (?:el |con el )?código"
        r"|sin explicaci|nada más"
        r"|nur den code|ohne erklärung|apenas o código|solo il codice|コード(?:のみ|だけ)|説明は不要"
        r"|只(?:输出|返回)代码|不要解释",
        _parse_bare_output,
    ),
    InstructionRule(r"tutoiement|\btutoie", _parse_informal),
    InstructionRule(r"\bcode (?:fences?|blocks?)|\bbackticks", _parse_fence_ban),
    InstructionRule(
        r"\bone of (?:the following|these)|\b(?:choose|pick) from|\b(?:answer|reply|respond) (?:only )?with"
        r"|just say|\b(?:options|alternatives) suivantes"
        r"|(?:siguientes|estas) opciones|following (?:options|phrases)|のいずれか|のどれか|のどちらか",
        _parse_options,
    ),
    InstructionRule(
        r"\b(?:choose from|one of the following(?: \w+)?|following (?:options|phrases)):", _parse_listed_options
    ),
    InstructionRule(
        r"\b(?:answer|reply|respond)(?: only| with| just| a| simple)* (?:yes or no|true or false)"
        r"|\bpar oui ou non|\bcon sí o no",
        _parse_yes_or_no,
    ),
)
