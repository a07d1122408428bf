"""Canonical JSON, and the content hashes that are computed from it."""

from hashlib import blake2b

import msgspec

_CANONICAL_ENCODER = msgspec.json.Encoder(order="deterministic")


def compute_digest(value: object) -> str:
    """Return a 64-bit hash of the canonical JSON of `value`, as 16 hex digits."""
    return blake2b(_CANONICAL_ENCODER.encode(value), digest_size=8).hexdigest()


def encode_canonical_json(value: object) -> str:
    """Return `value` as compact JSON with sorted keys."""
    return _CANONICAL_ENCODER.encode(value).decode()
