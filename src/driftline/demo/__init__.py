"""A fictional support assistant, which the demo uses as its target."""
