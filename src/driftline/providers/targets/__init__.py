"""The systems under test. A `Target` makes one attempt; a `TargetClient` adds rate limits, timeouts and retries."""

lazy from driftline.core.errors import RunAbortedError
lazy from driftline.providers.client import TargetClient
lazy from driftline.providers.targets.base import Target, TargetError, TargetResponse
lazy from driftline.providers.targets.registry import create_target

__all__ = ["RunAbortedError", "Target", "TargetClient", "TargetError", "TargetResponse", "create_target"]
