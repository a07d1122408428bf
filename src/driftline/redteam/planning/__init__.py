"""Estimate the cost and detection power of a red-team run."""
