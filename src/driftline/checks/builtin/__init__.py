"""The checks that run on every regression suite."""
