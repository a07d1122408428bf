"""Run a task against a live target."""
