"""The redactor through which all stored data passes."""

import functools
import re
from collections.abc import Sequence
from itertools import product
from typing import Any

import msgspec

from driftline.core.config.settings import RedactSettings
from driftline.core.models.messages import Observation, Reply, Request, Step, get_observation_texts
from driftline.redaction.detectors.rules import SensitiveSpan, encode_text
from driftline.redaction.pseudonyms import Pseudonym, create_pseudonym, get_labelled_kind
from driftline.redaction.regexes import redact_regex
from driftline.redaction.scanner import DetectedValues, ScannedText, TextScanner
from driftline.redaction.secret_key import get_redaction_key
from driftline.redaction.traversal import map_texts


def _partition_fields(record_type: type[msgspec.Struct], *parts: tuple[str, ...]) -> tuple[tuple[str, ...], ...]:
    """Return `parts`, followed by every other field of `record_type`."""
    return (*parts, tuple(name for name in record_type.__struct_fields__ if not any(name in part for part in parts)))


# A value that is detected in one part is also replaced in the parts after it, but never in those before it.
_REQUEST_PARTS = _partition_fields(Request, ("history", "prompt", "attachments", "steps"))
_OBSERVATION_PARTS = _partition_fields(
    Observation, *_REQUEST_PARTS, ("earlier_steps", "response", "tool_calls", "finish_reason")
)
# A replacement can expose an adjacent value, such as a phone number that was joined to a card number.
_MAX_PASS_COUNT = 4
_MAX_VALUE_WORDS = 12
_PUNCTUATION = ".,;:!?()[]\"'"
_ENCODER = msgspec.json.Encoder()
_MAX_CACHED_BYTES = 1 << 14
# Every row of a log repeats the tools, and each pass over a task repeats its steps.
_may_match_cached = functools.lru_cache(maxsize=512)(TextScanner.may_match)


def _encode_json(value: Any) -> bytes | None:
    """Return `value` as JSON, or None if it is not encodable, such as a lone surrogate."""
    try:
        return _ENCODER.encode(value)
    except TypeError, ValueError:
        return None


class RedactionScope:
    """Texts in which a value that was detected once is replaced wherever it recurs, such as one observation.

    `originals` maps each pseudonym that this scope or a branch of it created to its value. It must never be stored.
    """

    def __init__(self, scanner: TextScanner, key: bytes | None, detected: DetectedValues | None = None) -> None:
        self.originals: dict[str, str] = {}
        self._scanner = scanner
        self._key = key
        self._detected = detected or DetectedValues()
        self._replacements: list[tuple[ScannedText, SensitiveSpan]] = []

    def create_branch(self) -> RedactionScope:
        branch = RedactionScope(self._scanner, self._key, self._detected.copy())
        branch.originals = self.originals
        return branch

    def pop_replacements(self) -> list[tuple[ScannedText, SensitiveSpan]]:
        """Return the spans that were replaced since the previous call."""
        replacements, self._replacements = self._replacements, []
        return replacements

    def redact_value[Value](self, value: Value) -> Value:
        for _ in range(_MAX_PASS_COUNT):
            previous, value = value, self._redact_once(value)
            if value is previous:
                break
        return value

    def _redact_once[Value](self, value: Value) -> Value:
        scans: dict[tuple[str, str], ScannedText] = {}

        def scan_once(text: str, key: str) -> str:
            if (text, key) not in scans:
                scan = scans[text, key] = self._scanner.scan_text(encode_text(text), key)
                for span in scan.spans:
                    self._detected.add_value(scan.get_value(span), span.kind)
            return text

        map_texts(value, scan_once, should_visit=self._may_match)
        if self._detected:
            map_texts(value, scan_once, should_visit=self._may_change)
            for scan in scans.values():
                scan.add_spans(self._detected.find_spans(scan.decoded.data))
        if not any(scan.spans for scan in scans.values()):
            return value

        def replace_text(text: str, key: str) -> str:
            scan = scans.get((text, key))
            return self._replace_spans(scan) if scan and scan.spans else text

        redacted: Value = map_texts(value, replace_text, should_visit=self._may_change)
        return redacted

    def _may_match(self, value: object) -> bool:
        if (encoded := _encode_json(value)) is None:
            return True
        return (_may_match_cached if len(encoded) <= _MAX_CACHED_BYTES else TextScanner.may_match)(
            self._scanner, encoded
        )

    def _may_change(self, value: object) -> bool:
        """Return False only if `value` has neither a sensitive value nor a repetition of a detected one."""
        return self._may_match(value) or (bool(self._detected) and self._detected.may_occur_in(_ENCODER.encode(value)))

    def _create_pseudonym(self, scan: ScannedText, span: SensitiveSpan) -> str:
        self._key = self._key or get_redaction_key()
        value = scan.get_value(span).decode(errors="replace")
        pseudonym = create_pseudonym(self._key, span.kind, value)
        self.originals.setdefault(pseudonym, value)
        return pseudonym

    def recognize_values(self, text: str, pseudonyms: Sequence[Pseudonym]) -> None:
        """Detect each run of words in `text` that is the value behind one of `pseudonyms`, though it has no label."""
        kinds = {kind for pseudonym in pseudonyms if (kind := get_labelled_kind(pseudonym))}
        if not kinds:
            return
        self._key = self._key or get_redaction_key()
        expected = {pseudonym.text for pseudonym in pseudonyms}
        word_spans = [word.span() for word in re.finditer(r"\S+", text)]
        for index, (start, _) in enumerate(word_spans):
            for _, end in word_spans[index : index + _MAX_VALUE_WORDS]:
                for value, kind in product({text[start:end], text[start:end].strip(_PUNCTUATION)}, kinds):
                    if create_pseudonym(self._key, kind, value) in expected:
                        self._detected.add_value(encode_text(value), kind)

    def redact_regex(self, source: str) -> str:
        """Return a regular expression that matches the pseudonym of each value that `source` spells literally."""

        def find_replacements(literal_text: bytes) -> list[tuple[int, int, str]]:
            scan = self._scanner.scan_text(literal_text)
            scan.add_spans(self._detected.find_spans(scan.decoded.data))
            get_offset = scan.decoded.get_source_offset
            return [
                (get_offset(span.start), get_offset(span.end), self._create_pseudonym(scan, span))
                for span in scan.spans
            ]

        return redact_regex(source, find_replacements)

    def redact_request(self, request: Request) -> Request:
        return self.redact_fields(request, _REQUEST_PARTS)

    def _replace_spans(self, scan: ScannedText) -> str:
        parts = []
        offset = 0
        for span in scan.spans:
            pseudonym = self._create_pseudonym(scan, span)
            parts += [scan.source[offset : scan.decoded.get_source_offset(span.start)], pseudonym.encode()]
            offset = scan.decoded.get_source_offset(span.end)
            self._replacements.append((scan, span))
        return b"".join([*parts, scan.source[offset:]]).decode(errors="surrogatepass")

    def _may_change_part(self, values: list[Any]) -> bool:
        # Steps are searched one at a time when they are traversed.
        return any(
            (isinstance(value, tuple) and isinstance(value[0], Step)) or self._may_change(value)
            for value in filter(None, values)
        )

    def redact_fields[RecordType: (Observation, Request)](
        self, record: RecordType, parts: Sequence[Sequence[str]]
    ) -> RecordType:
        changes: dict[str, Any] = {}
        for fields in parts:
            values = [getattr(record, field) for field in fields]
            if self._may_change_part(values) and (redacted := self.redact_value(values)) is not values:
                changes.update(zip(fields, redacted, strict=True))
        return msgspec.structs.replace(record, **changes) if changes else record


class Redactor:
    """Replaces sensitive values with pseudonyms. An argument that contains none is returned as the same object."""

    def __init__(self, settings: RedactSettings, key: bytes | None = None) -> None:
        self._key = key
        self.enabled = settings.enabled
        self._scanner = TextScanner(settings)

    def may_match(self, data: bytes) -> bool:
        """Return False only if nothing in the JSON or UTF-8 text `data` would be redacted."""
        return self.enabled and self._scanner.may_match(data)

    def redact_observation(self, observation: Observation) -> Observation:
        if observation.earlier_steps and self.enabled:  # The scope searches each step, and caches the tools' result.
            return self.create_scope().redact_fields(observation, _OBSERVATION_PARTS)
        # Joined texts have far fewer escapes to decode than their JSON encoding.
        if self.is_clean("\n".join(get_observation_texts(observation)) if observation.is_text_only else observation):
            return observation
        return self.create_scope().redact_fields(observation, _OBSERVATION_PARTS)

    def redact_exchange(self, request: Request, replies: Sequence[Reply]) -> tuple[Request, tuple[Reply, ...]]:
        """Redact each of `replies` in a separate scope with `request`, which may already be redacted."""
        if self.is_clean((request, tuple(replies))):
            return request, tuple(replies)
        scope = self.create_scope()
        redacted = scope.redact_request(request)
        return redacted, tuple(scope.create_branch().redact_value(reply) for reply in replies)

    def redact_text(self, text: str) -> str:
        return self.redact_value(text)

    def redact_value[Value](self, value: Value) -> Value:
        """Redact any JSON value or record as one scope."""
        return value if self.is_clean(value) else self.create_scope().redact_value(value)

    def create_scope(self) -> RedactionScope:
        return RedactionScope(self._scanner, self._key)

    def is_clean(self, value: Any) -> bool:
        if not self.enabled:
            return True
        encoded = encode_text(value) if isinstance(value, str) else _encode_json(value)
        return encoded is not None and not self._scanner.may_match(encoded)


@functools.cache
def _create_redactor(enabled: bool, patterns: tuple[str, ...], keep: tuple[str, ...], key: bytes | None) -> Redactor:
    return Redactor(RedactSettings(enabled, patterns, keep), key)


def get_redactor(settings: RedactSettings, key: bytes | None = None) -> Redactor:
    """Return the cached redactor for `settings`. `key` defaults to the user's key, which is read on first use."""
    return _create_redactor(settings.enabled, tuple(settings.patterns), tuple(settings.keep), key)
