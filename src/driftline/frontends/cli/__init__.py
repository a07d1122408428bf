"""The `driftline` command line."""

from driftline.frontends.cli.application import main

__all__ = ["main"]
