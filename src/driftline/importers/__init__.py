"""Conversion of external logs, results and configs to driftline's types."""
