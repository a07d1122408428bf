"""One-time secrets in links: reset, verification and invitation tokens, and OAuth authorization codes."""

from collections.abc import Iterator

from driftline.core.text.patterns import Pattern
from driftline.redaction.detectors.credentials import is_placeholder
from driftline.redaction.detectors.rules import SensitiveSpan, compile_regex

_ACTION = r"reset|recover|forgot|password|verif|confirm|activat|magic|invit|unsubscribe"
_SIGN_IN = r"callback|oauth|authoriz|/auth\b|log-?in|sign-?in|redirect|[?&;]state=|/cb\b"
_URL_CHARACTER = r"""[^\s"'<>\\)\]|`]"""
LINK = (
    rf"/[\w-]*(?i:{_ACTION}|log-?in|sign-?in){_URL_CHARACTER}*[/=][\w.~%+-]{{6}}"
    r"|[?&#;](?i:(?:auth_?|authorization_|oob)?code|[a-z_]*token)=[\w.~%+/-]{6}"
)
# Every match of `LINK` holds a match of this, which adds far fewer states to the prefilter.
LINK_SYNTAX = r"/\S*[/=]|[?&#;]\w+="
_LINK = Pattern(rf"{_URL_CHARACTER}*(?:{LINK}){_URL_CHARACTER}*")
_COMPONENT = rb"[?&#;]([\w.-]{1,40})=([\w.~%+/=-]+)|/([\w.~%+=-]+)"
_PUBLIC_PARAMETER = (
    rb"(?i)utm_\w+|client_?id|\w*(?:page|next|cursor|continuation|sync)\w*|\w*(?:redirect|return|url|uri)\w*"
    rb"|(?:order|product|item|booking)\w*|\w*(?:promo|coupon|discount)\w*"
)
_SLUG = rb"(?:(?:[A-Za-z][a-z]*+(?:[A-Z][a-z]{2,}+)*+\d{0,4}+|[A-Z]++\d{0,4}+|\d{1,10}+)(?:[_.+-]|%20|\Z))++"


def _is_random(value: bytes, min_length: int) -> bool:
    """Whether `value` has `min_length` bytes and is not a slug, a file name or a promotion code such as SAVE10NOW."""
    if len(value) < min_length or compile_regex(rb"[A-Z]{3,}\d{1,4}[A-Z]*|.*\.[a-z]{2,4}").fullmatch(value):
        return False
    return not compile_regex(_SLUG).fullmatch(value)


def _is_secret_parameter(name: bytes, value: bytes, *, is_action: bool, is_sign_in: bool) -> bool:
    if compile_regex(_PUBLIC_PARAMETER).fullmatch(name):
        return False
    if name.lower().endswith(b"token"):
        return len(value) >= (6 if is_action else 16) and not compile_regex(rb"[A-Z_]+").fullmatch(value)
    if name.lower().endswith(b"code"):
        if not is_action and not is_sign_in:
            return _is_random(value, 16 if value.isupper() else 10)
        return len(value) >= 6 and (_is_random(value, 6) or bool(compile_regex(rb"\d+|[a-z]+\d+").fullmatch(value)))
    return (is_action or is_sign_in) and name != b"state" and b"/" not in value and _is_random(value, 12)


def find_link_tokens(data: bytes) -> Iterator[SensitiveSpan]:
    """Yield the secret path segments and parameter values of the links in `data`."""
    for link in _LINK.finditer(data):
        start, end = link.span()
        action = compile_regex(rf"(?i)/[\w-]{{0,40}}(?:{_ACTION})".encode()).search(data, start, end)
        is_sign_in = bool(compile_regex(f"(?i){_SIGN_IN}".encode()).search(data, start, end))
        for component in compile_regex(_COMPONENT).finditer(data, start, end):
            group_index = 2 if component[1] else 3
            value, value_start = component[group_index].rstrip(b"."), component.start(group_index)
            if component[1]:
                is_secret = _is_secret_parameter(component[1], value, is_action=bool(action), is_sign_in=is_sign_in)
            else:
                is_secret = action is not None and value_start > action.end() and _is_random(value, 10)
            if is_secret and not is_placeholder(value):
                yield SensitiveSpan(value_start, value_start + len(value), "token")
