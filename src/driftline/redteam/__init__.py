"""Plan, generate and grade red-team suites."""
