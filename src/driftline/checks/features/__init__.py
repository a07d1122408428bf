"""Rule-based features of requests and replies."""
