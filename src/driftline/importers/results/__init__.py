"""Conversion of result files to run records."""
