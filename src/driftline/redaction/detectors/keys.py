"""Secrets that are identified by their own format."""

from driftline.core.text.patterns import Pattern, PatternMatch
from driftline.redaction.detectors.rules import (
    DetectorRule,
    SensitiveKind,
    Span,
    compile_regex,
    create_locator,
    load_word_list,
)

_BOUNDARY = r"(?:\b|_|%3[Dd]|%20)"
_WEBHOOK = (
    r"(?:hooks\.slack\.com/(?:services|workflows|triggers)|discord(?:app)?\.com/api/webhooks|office\.com/webhookb2)"
    r"/([A-Za-z0-9_/@-]{20,})|/bot(\d{8,10}:[A-Za-z0-9_-]{30,})"
)
_KEY_BODY = (
    rb"""[\s"'+,\\]{0,40}+(?:(?:Proc-Type|DEK-Info|Version|Comment): [^\n"]{0,80}+\s*+)*+"""
    rb"(?:([A-Za-z0-9+/=\s]{8,}+)(?=-----END)"
    rb"|([A-Za-z0-9+/=]{12,}+(?:\s++[A-Za-z0-9+/=]{16,}+)*+(?:\r?\n[A-Za-z0-9+/=]++(?! \w))?))"
)


def _expand_shapes(shapes: list[str]) -> str:
    return "|".join(shapes).replace("~", "[A-Za-z0-9]").replace("%", "[A-Za-z0-9_-]")


def _create_shape_rule(kind: SensitiveKind) -> DetectorRule:
    shapes = load_word_list(f"{kind}_shapes")
    # A shape with no literal prefix would track the length of every word, so the trigger starts at its first dot.
    prefixed = [shape for shape in shapes if not shape.startswith(("~", "[MNO]"))]
    suffixes = [shape[shape.index(r"\.") :] for shape in shapes if shape not in prefixed]
    trigger = f"{_BOUNDARY}(?:{_expand_shapes(prefixed)})|{_expand_shapes(suffixes)}" if suffixes else ""
    return DetectorRule(kind, Pattern(f"{_BOUNDARY}({_expand_shapes(shapes)})"), create_locator(_is_generated), trigger)


def _is_generated(text: str) -> bool:
    """Whether `text` is neither a slug such as `sk-learn-pipeline-tutorial` nor a placeholder such as `sk-xxxx`."""
    data = text.encode()
    if compile_regex(rb"(?i)x{12}|your[_-]?(?:api|key|token|secret|\w{1,12}[_-](?:api|key|token))").search(data):
        return False
    words = compile_regex(rb"[_-]").split(data)
    return len(words) < 4 or not all(compile_regex(rb"[A-Za-z]?[a-z]{0,16}\d{0,4}").fullmatch(word) for word in words)


def _locate_key_body(data: bytes, match: PatternMatch) -> Span | None:
    """Locate the body after a private key's BEGIN line, whether or not the END line is present."""
    body = compile_regex(_KEY_BODY).match(data, match.span()[1])
    if not body or not body.lastindex:
        return None
    start = body.start(body.lastindex)
    return start, start + len(body[body.lastindex].rstrip())


RULES = (
    DetectorRule("private-key", Pattern(r"BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)? ?-{4,5}"), _locate_key_body),
    # The continuation lines of a key that is written as one string literal per line.
    DetectorRule("private-key", Pattern(r"""["']([A-Za-z0-9+/]{64}(?:[A-Za-z0-9+/]{6})?)\r?\n\\*["']""")),
    _create_shape_rule("key"),
    _create_shape_rule("token"),
    DetectorRule("token", Pattern(_WEBHOOK), create_locator(_is_generated)),
    DetectorRule("password", Pattern(r"\$2[aby]\$\d\d\$[A-Za-z0-9./]{53}|\$argon2(?:id|i|d)\$[A-Za-z0-9$=,+/]{40,}")),
)
