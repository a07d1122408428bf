"""Statistics on run records from any source: audits, explanations and trends."""
