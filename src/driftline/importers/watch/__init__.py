"""Continuous import of a log that grows and rotates."""
