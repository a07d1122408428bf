"""Utilities for text, regular expressions, hashes and decoded JSON."""
