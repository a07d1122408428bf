"""The `ReportFormat` protocol, and one module for each built-in format."""
