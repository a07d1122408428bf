"""Conversion of other tools' config files to driftline's settings."""
