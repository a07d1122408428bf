"""Data types, configuration and I/O. This package imports no other part of driftline."""
