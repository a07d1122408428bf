"""Select cases from a log, edit and redact suites, and score their readiness."""
