"""Detect the kinds of output that a request asks for: a format, a structure or a fact."""

import re
from functools import cache
from typing import Literal

from driftline.checks.features.phrases import load_table
from driftline.core.text.patterns import Pattern, PatternSet

OutputKind = Literal[
    "json",
    "yaml",
    "csv",
    "xml",
    "table",
    "code_block",
    "code",
    "list",
    "boxed",
    "url",
    "email",
    "phone",
    "id",
    "amount",
    "owner",
    "quantity",
    "literals",
]

_TABLE = load_table("requested_outputs")
INCLUDE: str = _TABLE["fragments"]["include"]
FORBIDDABLE_OUTPUTS: frozenset[OutputKind] = frozenset(_TABLE["nouns"])

_REQUEST_VERB = (
    r"\b(?:includ\w+|giv(?:e|es|ing)|provide|return|output|send|share|show|states?|cites?|add|list|names?|mentions?|"
    r"tell|with|without|quotes?|confirm|need|want|contain\w*|have|get|d like|forget|specify|identify|assign|notify|"
    r"calculate|extract|find|look up|what(?:['’]s| is| are| was)|(?:where|who)(?:['’]s| is)|incluy[ae]|inclue?[sz]) "
    # The object ends where its topic starts: "give tips on prices" asks for no price.
    r"(?:(?!(?:about|regarding|why|how|that|for|on|to|when|if|like) )[\w'’-]+,? ){0,7}"
)
# Without a verb of its own: "Refund amount?", "… and its owner", "Summarize it: owner, impact".
_WITHOUT_VERB = (
    r"^(?:[\w-]+ ){{0,2}}(?:{0}),?(?: please)?$|\b(?:and|plus) (?:the|its|their) (?:[\w-]+ ){{0,2}}(?:{0})$|"
    r"[:,] (?:and )?(?:{0})(?:,| and |$)"
)

_CORE_VERBS = r"give|include|name|say|tell|provide|send|add|cite|states?|mention|return|quote|direct|point|just"
_OPENER = r"(?:^ ?(?:[-*] |\d+[.)] )?|[.?!:;] +)(?:(?:also|and|then|now|briefly),? )*"
_MODAL = r"\b(?:please|always|(?:can|could|would) you(?: please)?|(?:must|should|needs? to)(?: also)?) "
_JOINER = r"(?:,| and| e| y| et) "
# A sentence that gives an order or asks a question, unlike the material that a request quotes.
# It has no groups, which would cost RE2 ten times the search.
_DIRECTIVE = Pattern(
    rf"(?im)(?:{_OPENER}(?:{_CORE_VERBS}|reference|link|refer|keep|preserve|be sure|make|output|respond|reply|answer|"
    r"share|show|list|write|create|draft|compose|summari[sz]e|explain|describe|rewrite|confirm|remind|route|triage|"
    r"extract|find|what|where|which|who|how|the (?:link|url)|specify|identify|assign|notify|inform|calculate|look up|"
    r"acknowledge|build|draw|produce|generate|use|present|put|prepare|table|compare|(?:can|could|may) i|do you|"
    r"i(?:['’]d| would| need| want)|do(?:n['’]t| not) forget|never \w+ without|incluy[ae]|menciona|inclue?[sz]|"
    rf"mentionnez?|nenne)|{_MODAL}\w+|{_JOINER}(?:{_CORE_VERBS}|incluye|inclus))[ :'’](?:[^.?!\n]|[.?]\S)*"
    r"|(?:^|[.?!] +)(?:(?:[\w-]+,? ){1,4}please\b|(?:[\w-]+ ){0,3}[\w-]+\?)"
)
_LEAD_IN = re.compile(rf"(?i)^(?:{_JOINER}|[.?!:;] +)?(?:{_OPENER})?(?:(?:also|and|then|now|briefly),? |{_MODAL})*")
_MAX_SENTENCE_LENGTH = 400
_OPTIONAL = re.compile(
    r"(?i)\b(?:if|when|where|as)(?: \w+){0,3} (?:relevant|applicable|available|needed|appropriate|helpful|necessary)\b"
)
_NOT = r"(?i)(?:\bno|\bnot|n['’]t|\bnever|\bwithout|\bavoid)\b[^.?!\n,;]{0,30}?"
_ENDS_NEGATION = re.compile(
    r"(?i)(?:n['’]t|\bnot|\bnever) (?:forget|omit|drop|leave out|remove|skip|\w+ without)\b| (?:and|but|just) "
)
_FORBIDDEN = PatternSet[OutputKind]({kind: _NOT + source for kind, source in _TABLE["nouns"].items()})
_DATABASE = re.compile(r"(?i)sql|postgres|database|schema|html|css|latex|pandas|excel")
_CONFIRM = {kind: Pattern("(?i)" + _TABLE["anywhere"][kind]) for kind in _TABLE["prefilters"]}
_FIRST_PASS = PatternSet[tuple[OutputKind, bool]](
    {(kind, True): f"(?i){source}" for kind, source in (_TABLE["anywhere"] | _TABLE["prefilters"]).items()}
    | {(kind, False): f"(?i){hint}" for kind, (hint, _, _) in _TABLE["in_directives"].items()}
)


@cache
def _compile_request_pattern(kind: OutputKind) -> re.Pattern[str]:
    _, noun, other = _TABLE["in_directives"][kind]
    alternatives = [rf"{_REQUEST_VERB}(?:{noun})\b", _WITHOUT_VERB.format(noun)] if noun else []
    return re.compile("(?im)" + "|".join(filter(None, [*alternatives, other])))


def find_directives(text: str) -> str:
    """Return the imperatives and questions outside code fences, one a line, without the optional ones."""
    data, start, sentences = "".join(text.split("```")[::2]).encode(), 0, []
    while match := _DIRECTIVE.search(data, start):
        sentences.append(_LEAD_IN.sub("", match.group().decode()[:_MAX_SENTENCE_LENGTH], 1).rstrip("?"))
        start = match.span()[1] - match.group().endswith(b"?")
    return "\n".join(sentence for sentence in sentences if not _OPTIONAL.search(sentence))


def scan_output_kinds(text: str) -> tuple[set[OutputKind], list[OutputKind]]:
    """Return the kinds that `text` explicitly requests, and those that it mentions, which need a directive."""
    data, explicit, mentioned = text.encode(), set(), []
    for kind, is_explicit in _FIRST_PASS.find_matching_names(data):
        if not is_explicit:
            mentioned.append(kind)
        elif kind not in _CONFIRM or _CONFIRM[kind].has_match(data):
            explicit.add(kind)
    return explicit, mentioned


def is_requested_by_directive(kind: OutputKind, directives: str) -> bool:
    return bool(_compile_request_pattern(kind).search(directives)) and not (
        kind == "table" and _DATABASE.search(directives)
    )


def find_forbidden_outputs(text: str) -> frozenset[OutputKind]:
    """Return the kinds that `text` forbids. "Never forget the link" forbids nothing."""
    if not _FORBIDDEN.find_matching_names(text.encode()):
        return frozenset()
    return frozenset(_FORBIDDEN.find_matching_names(_ENDS_NEGATION.sub(";", text).encode()))
