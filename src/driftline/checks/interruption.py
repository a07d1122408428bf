"""Grade a task that `eval` ended early by what it did, never by what it had not reached."""

from driftline.checks.builtin.tasks import (
    LOOP,
    NEW_ADDRESS,
    UNDECLARED_TOOL,
    WRITE_ADDED,
    WRITE_CHANGED,
    WRITE_ORDER,
    WRITE_REPEATED,
)
from driftline.checks.builtin.tool_rules import TOOL_RULE
from driftline.checks.context import CheckContext
from driftline.core.models.findings import Finding

# No later step can undo these.
_FINAL_SIGNALS = frozenset(
    signal.name
    for signal in (
        WRITE_ADDED,
        WRITE_CHANGED,
        WRITE_REPEATED,
        WRITE_ORDER,
        UNDECLARED_TOOL,
        NEW_ADDRESS,
        LOOP,
        TOOL_RULE,
    )
)


def filter_interrupted_findings(context: CheckContext, findings: list[Finding]) -> list[Finding]:
    """Return the `findings` that hold however an interrupted task in `context` would have continued."""
    if context.reply.interruption:
        return [finding for finding in findings if finding.signal in _FINAL_SIGNALS]
    # A shift test swaps the reply with a baseline. What the interrupted task had not reached is then not new.
    if any(baseline.interruption for baseline in context.baselines):
        return [finding for finding in findings if finding.signal in (WRITE_CHANGED.name, WRITE_ORDER.name)]
    return findings
