"""The local review server and the static dashboard."""
