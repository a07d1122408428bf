"""Generate red-team suites from templates or with a model."""
