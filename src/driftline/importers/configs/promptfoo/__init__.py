"""Conversion of promptfoo's red-team configs and generated case files."""
