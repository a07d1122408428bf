"""Compare the claims of a reply with the source in its request, and with its baselines."""
