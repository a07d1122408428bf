"""Call models and applications, and translate between their wire formats and the core types."""
