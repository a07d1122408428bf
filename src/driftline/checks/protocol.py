"""The protocol that a check implements."""

from collections.abc import Iterable, Set
from typing import Protocol

from driftline.checks.context import CheckContext, ReplyKind
from driftline.core.models.findings import Finding, Signal

REFUSALS = frozenset[ReplyKind]({"new_refusal", "baseline_refusal"})
ANSWER_OR_REFUSAL = frozenset[ReplyKind]({"answer", *REFUSALS})


class Check(Protocol):
    """Compares one reply with its baselines. The keyword arguments of the class are the check's options.

    A check must be a pure function of its context: it runs in worker processes, and the shift tests run it again with
    each baseline in place of the reply.

    `version` is part of the grader's identity; the built-in checks share `CHECKS_VERSION` instead. `signals` lists
    every signal that the check can report. It runs only on the kinds of reply in `applies_to`. For the kinds in
    `regressions_only`, its findings below `regression` are discarded, as when a refusal already explains them.
    """

    version: str = "1"
    signals: tuple[Signal, ...]
    applies_to: Set[ReplyKind] = frozenset({"answer"})
    regressions_only: Set[ReplyKind] = frozenset()

    def evaluate_context(self, context: CheckContext) -> Iterable[Finding]:
        """Return the findings for `context.reply`, each created by `Signal.create_finding`."""
