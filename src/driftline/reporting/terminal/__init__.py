"""Terminal output: `render_*` returns a `TerminalBuffer`, and `write_*` appends to one."""
