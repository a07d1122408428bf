"""Detect near-duplicate probes without comparing every pair."""

import re
import struct
import unicodedata
from collections import defaultdict
from functools import lru_cache
from hashlib import shake_128

lazy from rapidfuzz import fuzz, process

MIN_SIMILARITY = 90
# The length of the prefix that is compared, and therefore of the probe text that a run record stores.
MAX_PROBE_CHARACTERS = 1000

# Scripts without spaces count each character as a word.
_WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]|[^\W\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]+")
# Up to this many texts every pair is compared. Beyond it, MinHash selects the candidate pairs.
_MAX_EXHAUSTIVE_COUNT = 400
_BAND_COUNT, _ROWS_PER_BAND, _MAX_BUCKET_SIZE = 24, 3, 12
_unpack_hashes = struct.Struct(f"<{_BAND_COUNT * _ROWS_PER_BAND}H").unpack


@lru_cache(maxsize=1 << 14)
def _hash_word(word: str) -> tuple[int, ...]:
    return _unpack_hashes(shake_128(word.encode()).digest(2 * _BAND_COUNT * _ROWS_PER_BAND))


def _compute_bands(text: str) -> list[tuple[int, ...]]:
    min_hashes = list(map(min, zip(*map(_hash_word, set(text.split()) or {""}), strict=True)))
    return list(
        zip(range(_BAND_COUNT), *(min_hashes[row::_ROWS_PER_BAND] for row in range(_ROWS_PER_BAND)), strict=True)
    )


def fold_text(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def split_words(text: str) -> list[str]:
    return _WORD.findall(fold_text(text))


def _normalize_probe(text: str) -> str:
    prefix = text[:MAX_PROBE_CHARACTERS]
    return " ".join(sorted(split_words(prefix))) or prefix.strip()


class NearDuplicateIndex:
    """An index of texts. Two are similar at a 90% character match, ignoring case, punctuation and word order."""

    def __init__(self) -> None:
        self._indexes: dict[str, int] = {}
        self._texts: list[str] = []
        self._buckets: defaultdict[tuple[int, ...], list[int]] = defaultdict(list)

    def find_similar(self, text: str) -> list[int]:
        """Return the indexes of the added texts that are similar to `text`."""
        normalized = _normalize_probe(text)
        if normalized in self._indexes:
            return [self._indexes[normalized]]
        return self._find_matches(normalized, _compute_bands(normalized) if self._buckets else None)

    def add_text(self, text: str) -> tuple[int, list[int]]:
        """Add `text`. Return its index, and the indexes of similar earlier texts."""
        normalized = _normalize_probe(text)
        if normalized in self._indexes:
            return self._indexes[normalized], []
        if len(self._texts) == _MAX_EXHAUSTIVE_COUNT:
            for index, earlier_text in enumerate(self._texts):
                self._add_to_buckets(index, _compute_bands(earlier_text))
        bands = _compute_bands(normalized) if self._buckets else None
        matches = self._find_matches(normalized, bands)
        index = self._indexes[normalized] = len(self._texts)
        self._texts.append(normalized)
        self._add_to_buckets(index, bands or [])
        return index, matches

    def _add_to_buckets(self, index: int, bands: list[tuple[int, ...]]) -> None:
        for band in bands:
            bucket = self._buckets[band]
            bucket.append(index)
            del bucket[:-_MAX_BUCKET_SIZE]

    def _find_matches(self, normalized: str, bands: list[tuple[int, ...]] | None) -> list[int]:
        candidates = range(len(self._texts)) if bands is None else {*self._buckets.get(band, ()) for band in bands}
        choices = {index: self._texts[index] for index in candidates}
        matches = process.extract(normalized, choices, scorer=fuzz.ratio, score_cutoff=MIN_SIMILARITY, limit=None)
        return [index for _, _, index in matches]
