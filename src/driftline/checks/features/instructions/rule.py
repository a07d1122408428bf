"""Instruction rules, with their input (`TriggerMatch`) and their output (`Instruction`)."""

from collections.abc import Callable, Hashable

import msgspec

from driftline.checks.features.instructions.request_text import RequestText
from driftline.core.text.patterns import Pattern

_CONTEXT_BYTES = 240
_QUOTE_CONTEXT_BYTES = 60

_VERBS = (
    r"write|rewrite|answer|respond|reply|give|provide|use|include|add|keep|limit|make|ensure|be sure|put|wrap|explain"
    r"|describe|summari[sz]e|list|create|compose|draft|generate|return|output|highlight|italici[sz]e|bold|tell|name"
    r"|expand|shorten|condense|translate|format|structure|organi[sz]e|split|separate|start|begin|end|finish|mention"
    r"|contain|stay|aim|produce|craft|suggest|present|outline|say|speak|print|repeat|capitali[sz]e"
    r"|[a-zéè]+ez|écris|rédige|réponds|utilise|inclu[a-z]+|limite|assure|donne|résume|emploie|veiller"
    r"|escrib[ae]|respond[ae]|usa|utiliza|resum[ae]|explica|redacta|asegúrate|proporciona|resalta|limita|haz|contesta"
    r"|elabora|enumera|termina|empieza|comienza|añade|escreva|descreva|scrivi|rispondi|riassumi|spiega|descrivi"
    r"|schreibe?n?|antworten?|verwenden?|fassen?|erklären?|beschreiben?|nennen?|gib"
)
_DIRECTIVE = Pattern(
    rf"(?:^\W*|[,:;] |\b(?:please|you|to|and|then|but|also|only|just|always|now|de|et|y|und) )(?:{_VERBS})\b"
    r"|\b(?:must|should|shall|needs?|ha(?:s|ve) to|want|would like|do not|don't|never|avoid|please|your|responses?"
    r"|answers?|repl(?:y|ies)|doit|doivent|devr[a-z]+|votre|réponse|deb[ea][a-z]*|respuesta|no (?:super|exced|us)[ae]s"
    r"|deve|resposta|risposta|muss|soll[a-z]*|bitte|antwort)\b"
    r"|^\W*(?:no|max|maximum|min|minimum|at (?:most|least)|under|exactly|in|length|up to|only|all)\b"
    r"|\bne (?:dépasse|mets)|\bn'(?:utilise|emploie)"
    r"|ください|下さい|なさい|して|せよ|こと|ように|お願い|ないで|まとめ|答え|请|請|回答|写|用|不要|总结"
)
# Where a negation stops applying: "no commas, but ...", "avoid lists and use ...", "don't forget to ...".
_CLAUSE_START = Pattern(
    r"^.*(?:;|\b(?:but|instead|forget|hesitate|mais|pero|sino|aber|sondern|olvides|oubli[a-z]+ pas|hésite[a-z]* pas)\b"
    rf"|(?:,|\band|\bet|\by|\bund) (?:please |also |only |just )?(?:{_VERBS}|the (?:word|letter)|it|have|be|in|with)\b)"
)
_NEGATION = Pattern(
    r"\b(?:no|not|never|without|avoid[a-z]*|refrain[a-z]*|exclud[a-z]+|omit|cannot|zero|none|nor|forbidden|banned"
    r"|ne|pas|sans|aucune?|jamais|ni|sin|evit[a-z]+|nunca|ningun[ao]?|não|sem|non|senza|kein[a-z]*|ohne|nicht"
    r"|vermeiden?|abstenez|abstente|excluez)\b|n't|\bdont use|évit|不要|不得|不能|请勿|不使用|避免|不超|不少"
)
_FRENCH_ONLY = Pattern(r"\bn(?:e |')(?:[a-zé]+ ){1,2}que (?:des?|les?) ")
_BAN_AFTER = Pattern(
    r"^[^,;]*?\b(?:(?:is|are)(?: not|n't) (?:allowed|permitted)|(?:should|must|may|can) ?(?:not|n't"
    r"|never) (?:appear|be)"
    r"|(?:is|are) (?:strictly )?(?:forbidden|prohibited|banned)|be avoided|(?:est|sont) (?:\w+ )?(?:interdit|proscrit)"
    r"|être évit|ne d[oe][a-z]+ (?:pas|jamais)|no (?:están?|se) permit|no deben? aparecer|están? prohibid|nicht\b)"
    r"|^[^、]*?(?:(?:使わ|用い|含め|含ま|入れ|使用し|使用せ|書か|付け|つけ|超え)(?:ない|ず)|禁止|避け|なしで"
    r"|抜きで|ては(?:いけ|なり))"
)


class Instruction(msgspec.Struct, frozen=True):
    """One requirement on the format of a reply. `quote` is the part of the request that states it."""

    kind: str
    quote: str
    check: Callable[..., str | None]
    arguments: tuple[Hashable, ...] = ()

    def find_violation(self, reply: str) -> str | None:
        """Return a short description of how `reply` violates the instruction, or None if it complies."""
        return self.check(reply, *self.arguments)


class TriggerMatch:
    """One match of a rule's trigger: its `text`, and the parts of its sentence `before` and `after` it."""

    __slots__ = ("after", "before", "end", "request", "start", "text")

    def __init__(self, request: RequestText, start: int, end: int) -> None:
        self.request, self.start, self.end = request, start, end
        self.text = request.masked[start:end]
        self.before = request.masked[max(0, start - _CONTEXT_BYTES) : start].rpartition(b"\n")[2]
        self.after = request.masked[end : end + _CONTEXT_BYTES].partition(b"\n")[0]

    @property
    def sentence(self) -> bytes:
        return self.before + self.text + self.after

    @property
    def clause(self) -> bytes:
        """The text that precedes the match within its clause."""
        boundary = _CLAUSE_START.search(self.before)
        return self.before[boundary.span()[1] :] if boundary else self.before

    def is_directive(self) -> bool:
        """Return whether the sentence gives an order rather than stating a fact."""
        return _DIRECTIVE.search(self.sentence) is not None

    def is_negated(self, window_length: int = 70) -> bool:
        """Return whether a ban follows the match, or a negation precedes it within `window_length` bytes."""
        if _BAN_AFTER.search(self.after):
            return True
        if not _NEGATION.search(self.before):
            return False
        clause = self.clause[-window_length:]
        return bool(_NEGATION.search(clause)) and not _FRENCH_ONLY.search(clause)

    def create_instruction(self, kind: str, check: Callable[..., str | None], *arguments: Hashable) -> Instruction:
        """Return an instruction that calls `check(reply, *arguments)` and quotes the text around this match."""
        start = self.start - min(len(self.before), _QUOTE_CONTEXT_BYTES)
        quote = self.request.get_text(start, self.end + min(len(self.after), _QUOTE_CONTEXT_BYTES))
        if len(self.before) > _QUOTE_CONTEXT_BYTES and " " in quote[:20]:
            quote = quote.partition(" ")[2]
        if len(self.after) > _QUOTE_CONTEXT_BYTES and " " in quote[-20:]:
            quote = quote.rpartition(" ")[0]
        return Instruction(kind, " ".join(quote.split()), check, arguments)


class InstructionRule:
    """A `trigger` pattern for `RequestText.masked`, and the function that parses an instruction at each match."""

    def __init__(self, trigger: str, parse_match: Callable[[TriggerMatch], Instruction | None]) -> None:
        self.trigger = Pattern(trigger)
        self.parse_match = parse_match
