"""The red-team plugin format and the built-in plugins."""
