"""Conversion of promptfoo's result files to run records."""
