"""Load, resolve and scaffold red-team configs."""
