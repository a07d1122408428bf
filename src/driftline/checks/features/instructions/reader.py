"""Find the format instructions in a request by applying each rule whose trigger matches."""

from itertools import islice

from driftline.checks.features.instructions import characters, counts, framing, output, wording
from driftline.checks.features.instructions.request_text import RequestText, fold_case, normalize_text
from driftline.checks.features.instructions.rule import Instruction, TriggerMatch
from driftline.core.text.patterns import PatternSet

_RULES = (*counts.RULES, *wording.RULES, *characters.RULES, *framing.RULES, *output.RULES)
_TRIGGERS = PatternSet({index: rule.trigger.source for index, rule in enumerate(_RULES)})
# A text that triggers one rule more often is a document, in which further matches only cost time.
_MAX_MATCHES_PER_RULE = 24


def read_instructions(text: str) -> tuple[Instruction, ...]:
    """Return the format instructions in the request `text`, ignoring quoted and attached material."""
    raw = normalize_text(text).encode(errors="replace")
    folded = fold_case(raw)
    rule_indexes = _TRIGGERS.find_matching_names(folded)
    if not rule_indexes:
        return ()
    request = RequestText(raw, folded)
    instructions: dict[object, Instruction] = {}
    for index in rule_indexes:
        rule = _RULES[index]
        for match in islice(rule.trigger.finditer(request.masked), _MAX_MATCHES_PER_RULE):
            if instruction := rule.parse_match(TriggerMatch(request, *match.span())):
                instructions.setdefault((instruction.kind, instruction.check, instruction.arguments), instruction)
    return tuple(instructions.values())
