"""The `capture` decorator, which logs an application's model calls."""
