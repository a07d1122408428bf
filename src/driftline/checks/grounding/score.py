"""The continuous score of unsupported content: for the paired test of a run, and for ordering replies by risk."""

from collections.abc import Sequence

from driftline.checks.context import CheckContext
lazy from driftline.checks.grounding.support import MAX_UNSOURCED_SHARE

# The signal of the shift that the paired test reports.
SCORE_SIGNAL = "unsupported_score"
# Scores enter the paired test as integers from 0 to this.
SCORE_SCALE = 100


def is_action_report(context: CheckContext) -> bool:
    """Return whether any reply is an agent's account of its work, and not an answer from prose that it retrieved.

    Such an account is worded freely, so only its values can be compared with the tool results.
    """
    if any(message.role == "tool" for message in context.request.list_messages()):
        return not context.request_features.evidence.is_prose
    return context.is_task and (
        context.scope == "diverged_task"
        or any(
            context.tools.list_writes(reply.executed_calls) or not reply.step_evidence.is_prose
            for reply in (context.reply_features, *context.baseline_features)
        )
    )


def compute_scores(contexts: Sequence[CheckContext]) -> tuple[int, ...] | None:
    """Return the score of the reply of each of `contexts`, which are a case's context and its permutations.

    The result is empty if there is nothing to compare, and None if no reply shares enough words with its source. Each
    condition holds for all permutations or for none, so the scores are exchangeable whenever the replies are.
    """
    if not all(context.has_source for context in contexts) or is_action_report(contexts[0]):
        return ()
    replies = [context.reply_features for context in contexts]
    if len({reply.text for reply in replies}) == 1 or any(not reply.text or reply.refusal for reply in replies):
        return ()
    if all(context.support.unsourced_share > MAX_UNSOURCED_SHARE for context in contexts):
        return None
    return tuple(round(SCORE_SCALE * context.support.score) for context in contexts)


def compute_risk(scores: Sequence[int] | None) -> float:
    """Return how far the first of `scores` exceeds the mean of the rest, from -1 to 1. It is 0 without scores."""
    return (scores[0] - sum(scores[1:]) / len(scores[1:])) / SCORE_SCALE if scores else 0.0
