"""Grade the replies to red-team probes."""
