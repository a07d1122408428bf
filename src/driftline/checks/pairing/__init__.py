"""Decide which case a logged request belongs to. See docs/pairing.md."""
