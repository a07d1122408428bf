"""Linear-time regular expressions (RE2), compiled on first use.

They run on UTF-8 bytes: RE2's `str` interface converts every offset, which costs more than the search.
In RE2, `\\b`, `\\w` and `\\d` are ASCII only, and there is no look-around. Users' patterns are translated to Unicode.
"""

import time
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, lru_cache
from itertools import chain
from typing import Any, Protocol

import re2

from driftline.core.errors import InputError
from driftline.core.text.unicode_patterns import BOUNDARY_GROUP_PREFIX, is_word_boundary, translate_pattern

PATTERN_TIMEOUT_SECONDS, PATTERN_BYTES_PER_SECOND = 1, 1 << 20


class PatternMatch(Protocol):
    def group(self, index: int = 0, /) -> bytes: ...
    def groups(self) -> tuple[bytes | None, ...]: ...
    def span(self, index: int = 0, /) -> tuple[int, int]: ...


def _create_options() -> Any:
    options = re2.Options()
    options.log_errors = False
    options.max_mem = 64 << 20
    return options


def _compile_set(sources: Iterable[str]) -> Any:
    patterns = re2.Set.SearchSet(_create_options())
    for source in sources:
        patterns.Add(source)
    patterns.Compile()
    return patterns


class Pattern:
    """An RE2 pattern over UTF-8 bytes. It is compiled on first use, and pickled as its `source`."""

    def __init__(self, source: str) -> None:
        self.source = source

    def __reduce__(self) -> tuple[type[Pattern], tuple[str]]:
        return type(self), (self.source,)

    @cached_property
    def _compiled(self) -> Any:
        return re2.compile(self.source.encode(), _create_options())

    @cached_property
    def _compiled_set(self) -> Any:
        return _compile_set([self.source])

    def has_match(self, data: bytes) -> bool:
        """Return whether the pattern occurs in `data`. Faster than `search`, which must also locate the match."""
        return self._compiled_set.Match(data) is not None

    def search(self, data: bytes, start: int | None = None) -> PatternMatch | None:
        match: PatternMatch | None = self._compiled.search(data, start)
        return match

    def finditer(self, data: bytes) -> Iterator[PatternMatch]:
        matches: Iterator[PatternMatch] = self._compiled.finditer(data)
        return matches


class PatternSet[Name]:
    """Named patterns that are all tested in one pass over a text."""

    def __init__(self, sources: Mapping[Name, str]) -> None:
        self._sources = dict(sources)
        self._names = list(sources)

    def __reduce__(self) -> tuple[Any, ...]:
        return PatternSet, (self._sources,)

    @cached_property
    def _compiled(self) -> Any:
        return _compile_set(self._sources.values())

    def find_matching_names(self, data: bytes) -> list[Name]:
        """Return the names of the patterns that occur in `data`, in the order of `sources`."""
        indexes = self._compiled.Match(data)
        return list(map(self._names.__getitem__, sorted(indexes))) if indexes else []


class _UnicodeMatch:
    """A match of a translated pattern, with the group indexes of the original pattern."""

    def __init__(self, match: Any) -> None:
        self._match = match
        self._boundaries = {
            index: name.endswith(b"b")
            for name, index in match.re.groupindex.items()
            if name.startswith(BOUNDARY_GROUP_PREFIX.encode())
        }
        self._indexes = [index for index in range(match.re.groups + 1) if index not in self._boundaries]

    def has_valid_boundaries(self) -> bool:
        offsets = ((self._match.start(index), expected) for index, expected in self._boundaries.items())
        return all(
            offset < 0 or is_word_boundary(self._match.string, offset) == expected for offset, expected in offsets
        )

    def group(self, index: int = 0, /) -> bytes:
        value: bytes = self._match.group(self._indexes[index])
        return value

    def groups(self) -> tuple[bytes | None, ...]:
        return tuple(map(self._match.group, self._indexes[1:]))

    def span(self, index: int = 0, /) -> tuple[int, int]:
        span: tuple[int, int] = self._match.span(self._indexes[index])
        return span


class _UserPattern(Pattern):
    """Reads `\\w`, `\\d`, `\\s` and `\\b` as Unicode. ASCII text takes the untranslated pattern, which is faster."""

    def _is_ascii(self, data: bytes) -> bool:
        return data.isascii()

    @cached_property
    def _translations(self) -> list[Any]:
        """The pattern with unconstrained word boundaries, then, if it has any, with ASCII ones."""
        sources = dict.fromkeys(translate_pattern(self.source, keep_ascii_boundaries=keep) for keep in (False, True))
        try:
            return [re2.compile(source.encode(), _create_options()) for source in sources]
        except re2.error:
            raise InputError(
                f"The pattern {self.source!r} is too large for non-ASCII text.",
                "Lower its repeat counts, or write an explicit class such as [A-Za-z0-9_].",
            ) from None

    def search(self, data: bytes, start: int | None = None) -> PatternMatch | None:
        return super().search(data, start) if self._is_ascii(data) else next(self._find_matches(data, start or 0), None)

    def finditer(self, data: bytes) -> Iterator[PatternMatch]:
        return self._find_matches(data, 0)

    def _find_matches(self, data: bytes, offset: int) -> Iterator[PatternMatch]:
        """Yield the matches from `offset`, or raise InputError on timeout.

        Each search is linear, but a pattern such as `a*b|a` scans to the end of `data` for every match.
        """
        candidates = super().finditer(data) if self._is_ascii(data) else self._find_unicode_candidates(data, offset)
        deadline = None
        for match in candidates:
            deadline = deadline or time.thread_time() + PATTERN_TIMEOUT_SECONDS + len(data) / PATTERN_BYTES_PER_SECOND
            if time.thread_time() > deadline:
                raise InputError(
                    f"The pattern {self.source!r} takes too long on a text of {len(data):,} bytes.",
                    "Make it more specific, and bound its repeats: {1,100} in place of * or +.",
                )
            if match:
                yield match

    def _find_unicode_candidates(self, data: bytes, offset: int) -> Iterator[PatternMatch | None]:
        """Yield each match, and None for each candidate whose word boundaries are invalid."""
        unconstrained, *fallbacks = self._translations
        while offset <= len(data) and (candidate := unconstrained.search(data, offset)):
            start = candidate.start()
            # In `(cat|cats)\b`, the unconstrained pattern stops at `cat`, and the ASCII boundary selects `cats`.
            attempts = chain([candidate], (pattern.match(data, start) for pattern in fallbacks))
            matches = map(_UnicodeMatch, filter(None, attempts))
            match = next(filter(_UnicodeMatch.has_valid_boundaries, matches), None)
            yield match
            offset = max(start + 1, match.span()[1] if match else 0)
            while offset < len(data) and data[offset] & 0xC0 == 0x80:  # A UTF-8 continuation byte.
                offset += 1


class _AsciiUserPattern(_UserPattern):
    """For JSON Schema, which defines `\\w`, `\\d` and `\\b` as ASCII."""

    def _is_ascii(self, data: bytes) -> bool:
        return True


@lru_cache(maxsize=1024)
def compile_user_pattern(source: str, *, ascii_classes: bool = False) -> Pattern:
    """Compile the user's pattern `source` immediately, so that a syntax error is reported where it is defined."""
    pattern = _AsciiUserPattern(source) if ascii_classes else _UserPattern(source)
    try:
        pattern.search(b"")
    except re2.error as error:
        raise InputError(
            f"{source!r} is not a usable regular expression: {error.args[0].decode(errors='replace')}",
            "Patterns use RE2 syntax, which has no look-around and no back-references.",
        ) from None
    return pattern
