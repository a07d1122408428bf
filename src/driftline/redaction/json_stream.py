"""Redact JSON line by line, in any layout, with the parent and sibling keys of each value as its context."""

import json
import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from driftline.redaction.detectors.rules import encode_text
from driftline.redaction.redactor import RedactionScope, Redactor
from driftline.redaction.traversal import KeyedValue, is_header_pair, resolve_member_key

# A sibling key after a value is part of its context if it is within this many characters.
_LOOKAHEAD_LENGTH = 1 << 20
_TOKEN = r'("(?:[^"\\]++|\\.)*+"|-?\d[\d.eE+-]*+|true|false|null)(\s*+:)?|[]\[{}]'
_FRAGMENT = rf"(?:[\s,]++|{_TOKEN})*+"


class _Container:
    """An open object or array. `members` holds the end of each string value so far, by key or by index."""

    def __init__(self, parent: _Container | None = None, *, is_object: bool = False) -> None:
        self.parent, self.is_object = parent, is_object
        self.members: dict[str | int, str | None] = {}
        self._key = parent.add_value(None) if parent else ""

    def add_value(self, value: object) -> str | int:
        """Record the next value, and return its key or index. Indexes stop at 2, which rules out a header pair."""
        key = next(reversed(self.members), "") if self.is_object else min(len(self.members), 2)
        self.members[key] = value[-200:] if isinstance(value, str) else None
        return key

    def resolve_key(self, key: str | int) -> str:
        own_key = self.parent.resolve_key(self._key) if self.parent else ""
        if self.is_object:
            return resolve_member_key(key, self.members, own_key)
        return str(self.members[0]) if key == 1 and is_header_pair([*self.members.values()]) else own_key


class _Token(NamedTuple):
    """A JSON value at `start:end` of its line. An object's key has no `container`."""

    start: int
    end: int
    value: Any
    container: _Container | None = None
    key: str | int = ""


class _LineParser:
    """Tracks the open containers from one line to the next."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._container = _Container()
        self._expects_value = False

    def parse_line(self, line: str) -> list[_Token] | None:
        """Return the tokens of `line` that may need redaction, or None if `line` cannot be part of a JSON document."""
        body = line.strip()
        if body.startswith("{") and not self._expects_value:
            self._container = _Container()  # A new row starts, even if the previous one was truncated.
        self._expects_value = body.endswith(("[", ",", ":")) if body else self._expects_value
        with suppress(ValueError, RecursionError):
            if (body := body.removesuffix(",")).startswith("{") and body.endswith("}"):
                key, start = self._container.add_value(None), line.index("{")
                if self._container.resolve_key(key) or self._redactor.may_match(encode_text(line)):
                    return [_Token(start, start + len(body), json.loads(body), self._container, key)]
                return []
        with suppress(ValueError):
            return list(self._iterate_tokens(line)) if re.fullmatch(_FRAGMENT, line) else None
        return None

    def _iterate_tokens(self, line: str) -> Iterator[_Token]:
        for match in re.finditer(_TOKEN, line):
            if match[1]:
                value = json.loads(match[1])
                if match[2]:
                    self._container.members.pop(str(value), None)  # A duplicate key must become the last one.
                    self._container.members[str(value)] = None
                    yield _Token(*match.span(1), value)
                else:
                    yield _Token(*match.span(1), value, self._container, self._container.add_value(value))
            elif match[0] in "[{":
                self._container = _Container(self._container, is_object=match[0] == "{")
            else:
                self._container = self._container.parent or self._container


def _parse_ahead(lines: Iterable[str], parser: _LineParser) -> Iterator[tuple[str, list[_Token] | None]]:
    """Yield each line with its tokens, once the `_LOOKAHEAD_LENGTH` characters after it have been parsed too."""
    pending, pending_length = deque[tuple[str, list[_Token] | None]](), 0
    for line in lines:
        pending.append((line, parser.parse_line(line)))
        pending_length += len(line)
        while pending_length - len(pending[0][0]) > _LOOKAHEAD_LENGTH:
            pending_length -= len(pending[0][0])
            yield pending.popleft()
    yield from pending


def _redact_tokens(line: str, tokens: list[_Token], scope: RedactionScope) -> str:
    values = [
        KeyedValue(token.container.resolve_key(token.key) if token.container else "", token.value) for token in tokens
    ]
    parts, offset = [], 0
    for token, redacted in zip(tokens, scope.redact_value(values), strict=True):
        if redacted.value is not token.value:
            encoded = json.dumps(redacted.value, ensure_ascii=False).encode(errors="backslashreplace")
            parts += [line[offset : token.start], encoded.decode()]
            offset = token.end
    return "".join([*parts, line[offset:]])


def redact_json_lines(lines: Iterable[str], redactor: Redactor) -> Iterator[tuple[str, RedactionScope]]:
    """Yield each redacted line with its scope. A line that is a whole object has its own; the others share one."""
    document_scope = redactor.create_scope()
    for line, tokens in _parse_ahead(lines, _LineParser(redactor)):
        scope = redactor.create_scope() if tokens and isinstance(tokens[0].value, dict) else document_scope
        try:
            redacted = scope.redact_value(line) if tokens is None else _redact_tokens(line, tokens, scope)
        except RecursionError:
            redacted = scope.redact_value(line)
        yield redacted, scope
