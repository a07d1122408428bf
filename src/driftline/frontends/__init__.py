"""The command line, web app, pytest plugin and demo. Each parses its input, calls `api` and renders the result."""
