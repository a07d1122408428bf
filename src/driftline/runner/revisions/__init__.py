"""Detect changes to a target's files and environment between runs."""
