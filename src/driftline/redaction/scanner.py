"""Run the detectors over a text and resolve their overlaps."""

from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase

from driftline.core.config.settings import RedactSettings
from driftline.core.text.patterns import Pattern, PatternSet, compile_user_pattern
from driftline.redaction.detectors import credentials, fields, identity, keys, links, personal, phones, tables
from driftline.redaction.detectors.identity_values import list_recurring_forms
from driftline.redaction.detectors.rules import DetectorRule, SensitiveKind, SensitiveSpan, compile_regex, encode_text
from driftline.redaction.escapes import WIDE_DIGIT, DecodedText, decode_escapes, decode_wide_digits, unescape_bytes
from driftline.redaction.pseudonyms import PSEUDONYM_OR_PREFIX

_SECRET_RULES = (*keys.RULES, *credentials.RULES)
RULES = (*_SECRET_RULES, *personal.RULES, *phones.RULES, *identity.RULES, phones.CUED_RULE)
# Selects the detectors to run on one text. A key is either an index in `RULES` or the name of another detector.
_DETECTOR_SELECTOR = PatternSet[int | str](
    {index: rule.trigger if rule is phones.CUED_RULE else rule.pattern.source for index, rule in enumerate(RULES)}
    | {
        "wide": WIDE_DIGIT,
        "link": links.LINK,
        "field": fields.FIELD,
        "generic": fields.GENERIC_FIELD,
        "table": tables.PIPE,
    }
)
_PERSON_CONTEXT, _LABEL_CELL = Pattern(fields.PERSON_CONTEXT), Pattern(tables.LABEL_CELL)
# In JSON, a label also applies to values that are not adjacent: a list's items, and the value of a name-value pair.
_DISTANT_VALUE = r'[^"]{0,12}"(?:\\*")*\s*(?::\s*\[|,\s*"value")'
# Each `(trigger, source)` under which a text may be redacted. With an empty trigger, `source` alone is searched.
_CONDITIONS = (
    *((rule.trigger, rule.pattern.source) for rule in RULES),
    ("", f"(?:{credentials.LABEL}|{personal.LABEL}|{phones.LABEL}){_DISTANT_VALUE}"),
    ("", WIDE_DIGIT),
    (phones.BARE_DIGITS, phones.CUE + _DISTANT_VALUE),
    (identity.KEYWORD, fields.FIELD),
    (fields.GENERIC_FIELD, fields.PERSON_CONTEXT),
    (links.LINK_SYNTAX, links.LINK),
    (tables.PIPE, tables.LABEL_CELL),
)
# One alternation is searched faster than its branches as separate members of a set.
_PATTERNS_BY_TRIGGER = frozendict(
    (trigger, Pattern("|".join(f"(?:{source})" for key, source in _CONDITIONS if key == trigger)))
    for trigger in dict(_CONDITIONS)
)
_PREFILTER = PatternSet({trigger: trigger or pattern.source for trigger, pattern in _PATTERNS_BY_TRIGGER.items()})
_SECRET_KINDS = {"custom", *(rule.kind for rule in _SECRET_RULES)}
_PREFIX_LENGTH = 3
_MAX_SUBSTRING_COUNT = 64
_PSEUDONYM = PSEUDONYM_OR_PREFIX.source.encode()
# The remainder of a legacy pseudonym at the end of an excerpt.
_TRUNCATED_PSEUDONYM = rb"(?:red[a-z-]{0,20}|user\d+@example\.co|\+1 202-555-0?1?\d?|[479]\d{6,14})\xe2\x80\xa6"


class DetectedValues:
    """The values detected so far, which are also replaced where they recur without their label."""

    def __init__(self) -> None:
        self._kinds: dict[bytes, SensitiveKind] = {}
        self._lengths: dict[bytes, frozenset[int]] = {}
        # The longest part of each value that JSON encoding does not change.
        self._substrings: set[bytes] = set()

    def __bool__(self) -> bool:
        return bool(self._kinds)

    def copy(self) -> DetectedValues:
        duplicate = DetectedValues()
        duplicate._kinds, duplicate._lengths = self._kinds.copy(), self._lengths.copy()
        duplicate._substrings = self._substrings.copy()
        return duplicate

    def add_value(self, value: bytes, kind: SensitiveKind) -> None:
        if kind in ("name", "address"):
            forms = list(list_recurring_forms(kind, value))
        else:
            is_distinctive = len(value) >= (6 if value.isalpha() or kind == "birth-date" else 4)
            forms = [value] if kind != "email" and is_distinctive else []
        for form in forms:
            self._kinds.setdefault(form, kind)
            self._substrings.add(max(compile_regex(rb'[\x00-\x20"/\\]').split(form), key=len))
            prefix = form[:_PREFIX_LENGTH]
            self._lengths[prefix] = self._lengths.get(prefix, frozenset()) | {len(form)}

    def may_occur_in(self, encoded: bytes) -> bool:
        """Return False only if no text in the JSON `encoded` contains a detected value."""
        if len(self._substrings) > _MAX_SUBSTRING_COUNT:
            return True
        return any(map(unescape_bytes(encoded).__contains__, self._substrings))

    def find_spans(self, data: bytes) -> Iterator[SensitiveSpan]:
        for word in compile_regex(rb"(?<![A-Za-z0-9])(?<!\d\.)(?=(\S..))").finditer(data):
            start = word.start()
            for length in self._lengths.get(word[1], ()):
                kind = self._kinds.get(data[start : start + length])
                if (
                    kind
                    and start + length <= len(data)
                    and not compile_regex(rb"[A-Za-z0-9\xc3-\xc9]|\.\d").match(data, start + length)
                ):
                    yield SensitiveSpan(start, start + length, kind)


class ScannedText:
    """One text and the non-overlapping `spans` of its sensitive values, as offsets in `decoded.data`."""

    def __init__(self, source: bytes, decoded: DecodedText, candidates: list[SensitiveSpan]) -> None:
        self.source = source
        self.decoded = decoded
        self.spans = self._resolve_overlaps(candidates)

    def get_value(self, span: SensitiveSpan) -> bytes:
        return self.decoded.data[span.start : span.end]

    def add_spans(self, spans: Iterable[SensitiveSpan]) -> None:
        self.spans = self._resolve_overlaps([*self.spans, *spans])

    def _resolve_overlaps(self, candidates: list[SensitiveSpan]) -> list[SensitiveSpan]:
        """Drop overlapping `candidates`. The precedence is: existing pseudonyms, secrets, longer spans."""
        if not candidates:
            return []
        covered = bytearray(len(self.decoded.data))
        for match in PSEUDONYM_OR_PREFIX.finditer(self.decoded.data):
            start, end = match.span()
            covered[start:end] = b"\1" * (end - start)
        selected = []
        for span in sorted(candidates, key=lambda span: (span.kind not in _SECRET_KINDS, span.start - span.end)):
            if covered.find(1, span.start, span.end) < 0:
                covered[span.start : span.end] = b"\1" * (span.end - span.start)
                selected.append(span)
        return sorted(selected)


class TextScanner:
    """The built-in detectors, combined with `settings.patterns` and `settings.keep`."""

    def __init__(self, settings: RedactSettings) -> None:
        self._user_rules = [DetectorRule("custom", compile_user_pattern(source)) for source in settings.patterns]
        self._keep_patterns = [entry.lower() for entry in settings.keep]

    def may_match(self, data: bytes) -> bool:
        # The user's patterns may contain anchors or quotes, which do not survive a text's encoding as JSON.
        if self._user_rules:
            return True
        triggers = _PREFILTER.find_matching_names(text := unescape_bytes(data))
        return bool(triggers) and any(
            not trigger or _PATTERNS_BY_TRIGGER[trigger].has_match(text) for trigger in triggers
        )

    def scan_text(self, source: bytes, key: str = "") -> ScannedText:
        """Scan `source`, which is stored under the JSON key or column name `key`."""
        decoded = decode_escapes(source)
        spans = [span for rule in self._user_rules for span in _apply_rule(rule, decoded.data)]
        spans += _find_field_spans(decoded.data, key, source)
        return ScannedText(source, decoded, [span for span in spans if not self._is_exempt(decoded.data, span)])

    def _is_exempt(self, data: bytes, span: SensitiveSpan) -> bool:
        if compile_regex(_TRUNCATED_PSEUDONYM).match(data, span.start):
            return True
        # Directly after its label, as in `ssn900-00-0001`, a pseudonym has no word boundary.
        if compile_regex(_PSEUDONYM).fullmatch(data[span.start : span.end]):
            return True
        value = data[span.start : span.end].decode(errors="replace").lower()
        return any(value == entry or fnmatchcase(value, entry) for entry in self._keep_patterns)


def _find_field_spans(value: bytes, key: str, source: bytes | None = None) -> Iterator[SensitiveSpan]:
    """Yield the detected spans in `value`, which is stored under `key` and is `source` without its escapes."""
    if not key:
        yield from _find_builtin_spans(value)
        return
    label = b'"%s": "' % encode_text(key[-60:])
    for start, end, kind in _find_builtin_spans(label + value + b'"'):
        if start >= len(label) and end - len(label) <= len(value):
            yield SensitiveSpan(start - len(label), end - len(label), kind)
    field_kind = credentials.classify_secret(key, source or value) or fields.classify_field(key, value)
    if field_kind and b"PRIVATE KEY" not in value:
        yield SensitiveSpan(0, len(value), field_kind)


def _find_builtin_spans(data: bytes) -> Iterator[SensitiveSpan]:
    detectors = _DETECTOR_SELECTOR.find_matching_names(data)
    for detector in detectors:
        if isinstance(detector, int):
            yield from _apply_rule(RULES[detector], data)
    if "wide" in detectors:
        narrow = decode_wide_digits(data)
        for start, end, kind in _find_builtin_spans(narrow.data):
            yield SensitiveSpan(narrow.get_source_offset(start), narrow.get_source_offset(end), kind)
    if "link" in detectors:
        yield from links.find_link_tokens(data)
    if "field" in detectors or ("generic" in detectors and _PERSON_CONTEXT.has_match(data)):
        yield from fields.find_fields(data)
    if "table" in detectors and _LABEL_CELL.has_match(data):
        yield from tables.find_table_values(data, _find_cell_spans)


def _find_cell_spans(value: bytes, label: str) -> Iterator[SensitiveSpan]:
    # An escaped pipe is masked, so that a cell is never read as a table of its own.
    return _find_field_spans(value.replace(b"|", b"!"), label.replace("|", "!"))


def _apply_rule(rule: DetectorRule, data: bytes) -> Iterator[SensitiveSpan]:
    previous_end = 0
    for match in rule.pattern.finditer(data):
        if match.span()[1] > previous_end and (span := rule.locate(data, match)) and span[0] < span[1]:
            previous_end = span[1]
            yield SensitiveSpan(*span, rule.kind)
