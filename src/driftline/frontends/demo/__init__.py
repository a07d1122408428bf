"""The `driftline demo` walkthrough."""
