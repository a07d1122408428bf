"""Compare replies with their baselines, and distinguish regressions from noise."""
