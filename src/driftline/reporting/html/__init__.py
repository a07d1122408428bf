"""The Jinja environment, and the variables of each HTML template."""
