"""Render results for terminals, files and pages. No other package parses the text that is produced here."""
