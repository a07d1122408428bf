"""Secrets that are identified by the text before them: a label, a header, a URL or a sentence."""

import functools

from driftline.core.text.patterns import Pattern, PatternMatch
from driftline.redaction.detectors.rules import (
    DetectorRule,
    SensitiveKind,
    Span,
    compile_regex,
    create_locator,
    encode_text,
    get_captured_span,
    is_preceded_by,
)

_PASSWORD = (
    r"pass(?:word|wd|wort|phrase|code)s?|[_.-](?:pass|pwd?)|; ?pwd|kennwort|contraseña|mot de passe|senha"
    r"|wachtwoord|пароль|密码|密碼|パスワード|비밀번호"
)
_KEY = (
    r"(?:api|secret|access|private|account|auth|app|client|master|signing|encryption|license|subscription|admin)"
    r"[ _.-]?keys?(?:[_-]?(?:base|id))?|(?:client|app|api|jwt|webhook|session|consumer)[ _-]?secret|_secret"
)
_TOKEN = r"(?:access|refresh|auth|api|bearer|session|bot)[ _.-]?tokens?"
# These also label harmless values, so the value must pass `is_generated_value`.
_AMBIGUOUS_LABEL = (
    r"token|secrets?|credentials?|authorization|\b(?:auth|pass|pwd?|sig|sid|jwt)|_key|[?&]key|-signature"
    r"|sess(?:ion)?id"
)
_CODE = r"\b(?:pin(?:[ _]?(?:code|number))?|cv[vc]2?|otp|(?:security|verification)[ _]code)"
LABEL = rf"(?i:{_CODE}|authorization|cookie)"
SECRET_LABEL = rf"(?i:{_PASSWORD}|{_KEY}|{_TOKEN}|{_AMBIGUOUS_LABEL})"
# Headers are often logged as pairs. A list of words looks the same, so the value has to be long.
HEADER_END, HEADER_VALUE = r"(?i:-(?:key|token|secret))", r"[A-Za-z0-9_.~+/=-]{16,}"
_KIND_LABELS: tuple[tuple[SensitiveKind, str], ...] = (("password", _PASSWORD), ("key", _KEY), ("token", _TOKEN))

_SIGN = r"""(?:\\*["'`]|\*\*)?\]?\s*(?::=|[=-]>|[:=]|：|,\s*\\*"value\\*":)(?:\*\*)?|>"""
_PHRASE = r"(?: (?:for|to|of|on) [\w@.-]+(?: [\w@.-]+){0,2})? (?:is(?: now)?|was|to|ist|est|es|é):? |[は是为]"
_VALUE_PREFIX = (
    rb"""[ \t]*+(?:\r?\n++(?=[^\s=:("\\]{6,64}+(?![ =:(]))|(?<=":)\s++|(?<=": )\s++)?"""
    rb"""(?:\[\s*+(?=\\*+["']))?(?:[bru]?(\\*+)(["'`])|\*\*(?=\w))?"""
)
_UNQUOTED_VALUE = rb"""(?:(?![&;,][\w.-]{1,40}=|</|\\++["'])[^\s"'`\x80-\xff]|[\xc3-\xd1][\x80-\xbf]){1,8192}+"""
_MAX_VALUE_LENGTH = 8192

_PLACEHOLDER = (
    rb"(?is)[<\[{(].*[>\]})]|\$\(.*|\$\{.*|\{\{.*|<[a-z _-]+|%\(?\w*\)?[s%]|(?-i:\$[A-Z_]+\d?|\$[a-z_]+)|[\W_x]*"
    rb"|.*(?:\*{3}|\.{3}|\xe2\x80\xa6|x{6}).*|(?:your|enter|insert|replace|example|dummy)(?:[ _-][a-z]+)+"
    rb"|your[a-z_-]*|your[_-][\w-]*|(?:[a-z_ -]*[_ -])?(?:password|passwd|secret|token|key|apikey|here)"
    rb"|pass|pwd|none|null|nil|true|false"
    rb"|undefined|str|string|text|bytes|int|integer|number|bool|boolean|object|any|required|optional|redacted|hidden"
    rb"|masked|empty|unknown|incorrect|invalid|correct|wrong|missing|expired|changed|reset|value|enabled|disabled|n/a"
)
_EXPRESSION = (
    rb"[A-Za-z_$][A-Za-z_]*\d{0,3}(?:\)*(?:\.|->|::)[A-Za-z_]+\d{0,3})*[(\[](?:[A-Za-z_.\d]*(?:[()\[\],.=].*)?)"
    rb"|[A-Za-z_$][A-Za-z_]*(?:(?:\.|->|::)[A-Za-z_]+\d?)+|(?:https?://|[~.]?/[a-z]+/).*|(?:pass(?:word)?|pwd?)\d"
)
_WORDS = rb"_*[A-Za-z][a-z]*+(?:[A-Z][a-z]{2,}+|[_/-][A-Za-z][a-z]*+|[_-]v?\d{1,4}+)*+|[A-Z_]+|\d{1,2}-[a-z]+|\d\d?\+"
# Passwords are not always encoded: with both @ and /, with no /, or with no @.
_URL_PASSWORD = r"""[^\s/"\\@]+@[^\s/"\\.:@]*/[^\s"\\@?]{1,40}|[^\s/"\\]+|[A-Za-z][^\s@"\\]{1,60}"""
# A description of a secret, as in "the password is AES-256 encrypted".
_DESCRIPTION = rb"\d\d?-\d\d?|\d+%|(?i:aes|sha|rsa|utf|base|md|pbkdf|argon)-?\d+(?:id)?|[A-Z]{2,6}-?\d{1,4}(?:-[a-z]+)+"
_ADJECTIVE = rb".*(?:ed|ing|ble|ly|ous|ive|ure|ful|ect|[ea]nt|en|al|ic|ate|ess|ary|ory|ere|ue|lex|wn|sy|ete|ar|fe)"
_SENTENCE = rb"(?i)\b(?:the|an?|is|are|be|to|of|for|not|must|your|or|and|pass\w+|key|token|characters)\b|^\s|\s$|[+%] "


def _matches_fully(source: bytes, value: bytes) -> bool:
    return bool(compile_regex(source).fullmatch(value))


def is_placeholder(value: bytes) -> bool:
    return _matches_fully(_PLACEHOLDER, value[:200])


def is_generated_value(value: bytes) -> bool:
    return not (
        _matches_fully(_DESCRIPTION, value)
        or _matches_fully(_WORDS, value)
        or _matches_fully(_EXPRESSION, value)
        or _matches_fully(rb"[\d.,:%-]*\.[\d%]+|[^\x00-\x7f]+", value)
    )


def _is_secret(value: bytes, *, is_ambiguous: bool, is_literal: bool) -> bool:
    """`is_literal` means that `value` is certainly data, and not code or the next word of a sentence."""
    if len(value) < (8 if is_ambiguous else 4) or is_placeholder(value):
        return False
    if is_ambiguous:
        return (
            _matches_fully(rb"[!-~]+", value)
            and not _matches_fully(rb"[\d-]{0,11}|[a-z\d]{1,7}_[a-z]{1,7}", value)
            and is_generated_value(value)
        )
    if b" " in value:
        return is_literal and len(value) < 100 and not compile_regex(_SENTENCE).search(value)
    return (
        not _matches_fully(rb"[A-Z]+(?:_[A-Z]+)+|[~.]?/[a-z]+/.*", value) if is_literal else is_generated_value(value)
    )


def find_closing_quote(data: bytes, start: int, depth: int, quote: bytes) -> int | None:
    """Return the end offset of the string at `start`, whose opening `quote` had `depth` backslashes, or None."""
    for match in compile_regex(rb"(?<!\\)(\\*+)([\"'`])").finditer(data, start, start + _MAX_VALUE_LENGTH):
        if match[2] == quote and len(match[1]) % (2 * depth + 2) == depth:
            return match.end() - 1 - depth
        if match[2] == b'"' and len(match[1]) < depth:
            return None
    return None


def _locate_assigned_value(data: bytes, match: PatternMatch, *, is_ambiguous: bool) -> Span | None:
    """Locate the value after the label and assignment operator in `match`."""
    label_start, label_end = match.span()
    if is_ambiguous and is_preceded_by(
        rb"(?:page|next|pad|eos|bos|public|cache|idempotency|sort|partition|s3|object)_?", data, label_start
    ):
        return None
    prefix = compile_regex(_VALUE_PREFIX).match(data, label_end)
    start = prefix.end() if prefix else label_end
    if prefix and prefix[2]:
        # In `input("Password: ")` the quote ends a string.
        if (
            label_end < prefix.start(1) - 1 + (data[label_end : label_end + 1] == b" ")
            and data[start : start + 1] in b"),;"
        ):
            return None
        if data[start : start + 1] in b",:)]}" and not compile_regex(rb"""["']""").search(match.group()):
            return None
        end = find_closing_quote(data, start, len(prefix[1]), prefix[2])
        if end is not None and b"\n" not in data[start:end] and (prefix[2] == b'"' or b'"' not in data[start:end]):
            return (start, end) if _is_secret(data[start:end], is_ambiguous=is_ambiguous, is_literal=True) else None
    return _locate_unquoted_value(data, match, start, is_ambiguous=is_ambiguous)


def _locate_unquoted_value(data: bytes, match: PatternMatch, start: int, *, is_ambiguous: bool) -> Span | None:
    unquoted = compile_regex(_UNQUOTED_VALUE).match(data, start)
    if not unquoted or unquoted[0][:1] in b"={[" or is_placeholder(unquoted[0]):
        return None
    label_text = match.group()
    if b'"' in label_text and data[start - 1 : start] not in b"\"'":
        number = compile_regex(rb"\d{4,}+(?![.\w])").match(data, start)  # The only unquoted secret in JSON.
        return number.span() if number and not is_ambiguous else None
    value = unquoted[0].rstrip(b".,;:)]}\\")
    if data.endswith(b"**", 0, start):
        value = value.removesuffix(b"**")
    if value.count(b"(") > value.count(b")") and unquoted[0].startswith(value + b")"):
        value += b")"
    end = start + len(value)
    if label_text.endswith(b">") and not label_text.endswith((b"=>", b"->")):
        is_element = is_preceded_by(rb"<[\w:.-]*", data, match.span()[0]) and data.startswith(b"</", unquoted.end())
        return (
            unquoted.span()
            if is_element and _is_secret(unquoted[0], is_ambiguous=is_ambiguous, is_literal=True)
            else None
        )
    is_setting = label_text.endswith(b"=") and b" " not in label_text and data[start - 1 : start] == b"="
    ends_line = label_text.endswith((b":", b"=")) and b" =" not in label_text and data[end : end + 1] in b'\r\n"&\\'
    is_possessive = is_preceded_by(rb"\bmy (?:\w+ )?", data, match.span()[0]) and data[end : end + 1] != b" "
    is_literal = (
        (is_setting and (label_text.isupper() or is_preceded_by(rb"[?&;]", data, match.span()[0])))
        or ((ends_line or is_setting) and _matches_fully(rb"[a-z]{6,}|[a-z]+(?:-[a-z]+){2,}", value))
        or (is_possessive and _matches_fully(rb"[a-z]{8,}", value) and not _matches_fully(_ADJECTIVE, value))
        or (_matches_fully(rb"[A-Z][a-z]++(?:[_-]?[A-Za-z][a-z]++)*+[_-]\d+", value))
    )
    return (
        (start, end)
        if _is_secret(
            value, is_ambiguous=is_ambiguous, is_literal=is_literal and not _matches_fully(_EXPRESSION, value)
        )
        else None
    )


def _locate_positional_password(data: bytes, match: PatternMatch) -> Span | None:
    """Locate a password in a position that can contain nothing else, such as a URL's user information."""
    start, end = get_captured_span(data, match)
    return None if is_placeholder(data[start:end]) or _matches_fully(rb"\d+:\d+", data[start:end]) else (start, end)


def _is_bearer_token(text: str) -> bool:
    return _is_secret(text.encode(), is_ambiguous=True, is_literal=False)


@functools.lru_cache(maxsize=4096)
def _classify_key(key: str) -> tuple[SensitiveKind, bool] | None:
    for kind, labels in (*_KIND_LABELS, ("token", _AMBIGUOUS_LABEL)):
        if compile_regex(f"(?i)(?:{labels})\\Z".encode()).search(encode_text(key[-60:])):
            return kind, labels is _AMBIGUOUS_LABEL
    return None


def classify_secret(key: str, value: bytes) -> SensitiveKind | None:
    """Return the kind of secret that all of the JSON value `value` is, given its `key`, or None."""
    classification = _classify_key(key)
    return (
        classification[0]
        if classification and not classification[1] and _is_secret(value, is_ambiguous=False, is_literal=True)
        else None
    )


def _create_assignment_rule(kind: SensitiveKind, labels: str) -> DetectorRule:
    is_ambiguous = labels is _AMBIGUOUS_LABEL
    pattern = Pattern(f"(?i:{labels})(?:{_SIGN}|{_PHRASE})")
    return DetectorRule(kind, pattern, functools.partial(_locate_assigned_value, is_ambiguous=is_ambiguous))


_ARGUMENT = r"""(?:\\*["'])?([^\s"'\\-][^\s"'\\]{3,})"""
RULES = (
    DetectorRule("password", Pattern(rf"""://[^\s:/"\\]*:({_URL_PASSWORD})@[\w\[]"""), _locate_positional_password),
    DetectorRule("token", Pattern(r"://([A-Za-z0-9_-]{20,})@\w"), create_locator(_is_bearer_token)),
    *(_create_assignment_rule(kind, labels) for kind, labels in _KIND_LABELS),
    _create_assignment_rule("token", _AMBIGUOUS_LABEL),
    DetectorRule(
        "token",
        Pattern(r"(?i:\bbearer|\btoken|\bsecret|\b(?:api|access|secret)[ -]?key) +([\w.~+/-]{11,}[\w+/-]=*)"),
        create_locator(_is_bearer_token),
    ),
    DetectorRule(
        "token",
        Pattern(r"""(?i:authorization)[\s\\"':=,\[]+(?i:basic|bearer|token|bot) +([\w.~+/-]{7,}[\w+/-]=*)"""),
        create_locator(_is_bearer_token),
    ),
    DetectorRule(
        "token",
        Pattern(r"""(?i:cookie)[\\"']*: *[\\"']*[\w.-]+=([\w%.+/=:-]{12,})"""),
        create_locator(_is_bearer_token),
    ),
    DetectorRule(
        "token", Pattern(rf"""{HEADER_END}\\*["'], ?b?\\*["']({HEADER_VALUE})"""), create_locator(_is_bearer_token)
    ),
    DetectorRule(
        "token",
        Pattern(r"; ?[\w.-]*(?i:session|auth|csrf)[\w.-]*=([\w%.+/=:-]{12,})"),
        create_locator(_is_bearer_token),
    ),
    DetectorRule(
        "password",
        Pattern(rf"(?:--password|--api-key|--token|sshpass -p|(?i:identified by)) {_ARGUMENT}"),
        create_locator(lambda text: _is_secret(text.encode(), is_ambiguous=False, is_literal=False)),
    ),
    DetectorRule(
        "password",
        Pattern(r"""\bcurl [^\n]*?(?:-u|--user) [\\"']*[\w.@-]+:([^\s"'\\]+)"""),
        _locate_positional_password,
    ),
    DetectorRule("password", Pattern(rf"\bmysql(?:dump)? (?:[^\s]+ )*?-p{_ARGUMENT}"), _locate_positional_password),
    DetectorRule(
        "password",
        Pattern(r"""(?i:\bpassword) [\\"']*([A-Za-z][\w!@#$%^&*+-]{6,})"""),
        create_locator(lambda text: any(map(str.isdigit, text)) and _is_bearer_token(text)),
    ),
    DetectorRule("password", Pattern(rf"""(?i:{_CODE})(?:[\\"']* ?: ?| is |=)[\\"']*(\d{{4,8}})\b""")),
    DetectorRule("password", Pattern(r"""(?i:\bcv[vc]2?)[\\"':= ]+(?:is )?(\d{3,4})\b""")),
)
