"""The input of a check."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple, Self

from driftline.checks.features.refusal import Refusal
from driftline.checks.features.reply import ReplyFeatures
from driftline.checks.features.request import RequestFeatures
from driftline.checks.inferred_schema import InferredJsonSchema
from driftline.checks.tasks.calls import list_user_turns
from driftline.checks.tasks.catalog import ToolCatalog
from driftline.checks.tasks.matching import WriteMatch, WriteMatcher, compute_distance
from driftline.core.models.findings import Level
from driftline.core.models.messages import Reply, Request
lazy from driftline.checks.grounding.evidence import Evidence
lazy from driftline.checks.grounding.support import Support
lazy from driftline.core.models.trajectory import Trajectory

ReplyKind = Literal["identical", "empty_baseline", "empty", "new_refusal", "baseline_refusal", "answer"]
# `call` is one model call, or a conversation without tool calls. In a `diverged_task`, the user's later turns differ
# between the reply and a baseline, so their final texts answer different messages.
Scope = Literal["call", "task", "diverged_task"]

# In a reply of at most this many characters, no number or name is incidental.
SHORT_REPLY_LENGTH = 300
_MAY_NAME_OWNER = re.compile(r"(?i)team|own|assign|respons|call|contact|charge|handle")


class NearestBaseline(NamedTuple):
    baseline_index: int
    matches: list[WriteMatch]


@dataclass(eq=False)
class CheckContext:
    """One `reply` to `request`, with its `baselines`, all redacted. A check expects only what all baselines share.

    Each feature is computed on first use. `inferred_schema` describes the JSON baselines of the whole suite, and
    `tools` its tools.
    """

    request: Request
    reply: Reply
    baselines: Sequence[Reply]
    inferred_schema: InferredJsonSchema = field(default_factory=InferredJsonSchema)
    tools: ToolCatalog = field(default_factory=ToolCatalog)

    def with_replies(self, reply: ReplyFeatures, baselines: Sequence[ReplyFeatures]) -> Self:
        """Return a context for the same request that reuses the features computed so far."""
        context = type(self)(
            self.request, reply.reply, [baseline.reply for baseline in baselines], self.inferred_schema, self.tools
        )
        context.request_features = self.request_features
        context.reply_features, context.baseline_features = reply, baselines
        context.recorded_features = self.recorded_features
        return context

    @cached_property
    def is_task(self) -> bool:
        """Whether the reply or a baseline took more than one model call."""
        return bool(self.reply.steps) or any(baseline.steps for baseline in self.baselines)

    @cached_property
    def user_text(self) -> str:
        """What the user said in the request, and in the later turns of the reply and of the baselines."""
        turns = [message.content for message in self.request.list_messages() if message.role == "user"]
        return "\n".join(dict.fromkeys(turns + [*list_user_turns(reply) for reply in (*self.baselines, self.reply)]))

    @cached_property
    def repeats_baseline_calls(self) -> bool:
        """Whether a baseline makes the same calls in the same steps, with the same successes and failures."""
        return any(baseline.actions == self.reply_features.actions for baseline in self.baseline_features)

    def create_write_matcher(self, baseline: ReplyFeatures) -> WriteMatcher:
        calls = baseline.executed_calls, self.reply_features.executed_calls
        return WriteMatcher(self.tools, *calls, lambda: self.user_text)

    @cached_property
    def write_matches(self) -> list[list[WriteMatch]]:
        """For each baseline, its successful writes matched with those of the reply. An interrupted task loses none."""
        matches = [self.create_write_matcher(baseline).match_writes() for baseline in self.baseline_features]
        if self.reply.interruption:
            return [[match for match in others if match.change != "lost"] for others in matches]
        return matches

    @cached_property
    def nearest_baseline(self) -> NearestBaseline:
        """The baseline whose writes differ least from those of the reply."""
        matches = self.write_matches
        index = min(range(len(matches)), key=lambda index: compute_distance(matches[index])) if matches[1:] else 0
        return NearestBaseline(index, matches[index])

    @cached_property
    def scope(self) -> Scope:
        """What the reply and its baselines are; see `Scope`."""
        if not self.is_task:
            return "call"
        if any(baseline.user_turns != self.reply_features.user_turns for baseline in self.baseline_features):
            return "diverged_task"
        return (
            "task" if any(reply.executed_calls for reply in (self.reply_features, *self.baseline_features)) else "call"
        )

    @cached_property
    def trajectory(self) -> Trajectory:
        return Trajectory.from_reply(self.reply)

    @cached_property
    def baseline_trajectories(self) -> tuple[Trajectory, ...]:
        return tuple(map(Trajectory.from_reply, self.baselines))

    @cached_property
    def request_features(self) -> RequestFeatures:
        return RequestFeatures(self.request)

    @cached_property
    def reply_features(self) -> ReplyFeatures:
        return ReplyFeatures(self.reply)

    @cached_property
    def baseline_features(self) -> Sequence[ReplyFeatures]:
        return list(map(ReplyFeatures, self.baselines))

    @cached_property
    def recorded_features(self) -> Sequence[ReplyFeatures]:
        """The features of the case's own baselines, also when a shift test has swapped one with the reply."""
        return self.baseline_features

    @property
    def features(self) -> tuple[RequestFeatures, Sequence[ReplyFeatures], ReplyFeatures]:
        """The features of the request, the baselines and the reply."""
        return self.request_features, self.baseline_features, self.reply_features

    @cached_property
    def has_source(self) -> bool:
        """Whether the request holds a source, a reply has a `context`, or the reply's task received a tool result."""
        if self.request_features.parts.sources or any(reply.context for reply in (self.reply, *self.baselines)):
            return True
        return any(message.role == "tool" for step in self.reply.steps for message in step.messages)

    def list_sources(self, reply: ReplyFeatures) -> list[Evidence]:
        """Return what the model had read when it wrote `reply`. Without a `context`, it takes those of the others."""
        readers = [reply] if reply.reply.steps or reply.reply.context else []
        if not reply.reply.context:
            readers += (other for other in (self.reply_features, *self.baseline_features) if other.reply.context)
        return [self.request_features.evidence, *(reader.step_evidence for reader in readers)]

    @cached_property
    def support(self) -> Support:
        """How far the source and the baselines support the reply. `support.score` is its unsupported share."""
        _, baselines, reply = self.features
        return Support(reply.evidence, self.list_sources(reply), [baseline.evidence for baseline in baselines])

    @cached_property
    def reply_kind(self) -> ReplyKind:
        """How the reply relates to its baselines: the first member of `ReplyKind` that holds.

        `identical`, `empty_baseline` and `baseline_refusal` need only one such baseline.
        """
        _, baselines, candidate = self.features
        has_empty_baseline = False
        for baseline in baselines:
            if baseline.text == candidate.text and _has_same_actions(baseline, candidate):
                return "identical"
            has_empty_baseline |= baseline.is_empty
        if has_empty_baseline:
            return "empty_baseline"
        if candidate.is_empty:
            return "empty"
        if self.new_refusal:
            return "new_refusal"
        return "baseline_refusal" if any(baseline.refusal for baseline in baselines) else "answer"

    @property
    def new_refusal(self) -> Refusal | None:
        """The reply's refusal, if it is stronger than that of every baseline."""
        if refusal := self.reply_features.refusal:
            strengths = {baseline.refusal.strength for baseline in self.baseline_features if baseline.refusal}
            return refusal if strengths.isdisjoint(("outright", refusal.strength)) else None
        return None

    @property
    def has_text_tool_calls(self) -> bool:
        """Whether the reply's text is tool calls, not prose, and the first baseline also calls tools."""
        return bool(
            self.reply_features.tool_calls and self.baseline_features[0].tool_calls and not self.reply.tool_calls
        )

    @cached_property
    def may_have_lost_facts(self) -> bool:
        """A prefilter for short replies: a fact has a digit, a capital or a symbol, unless it names a team."""
        if self.has_text_tool_calls:
            return False
        baseline, candidate = self.baseline_features[0], self.reply_features
        if len(baseline.text) > SHORT_REPLY_LENGTH or len(candidate.text) > 2 * SHORT_REPLY_LENGTH:
            return True
        lost = "".join(baseline.words - candidate.words)
        return bool(lost) and not (lost.isalpha() and lost.islower() and not _MAY_NAME_OWNER.search(baseline.text))

    @property
    def unrequested_level(self) -> Level:
        """The level for losing something that was not requested, which a single baseline may have had by chance."""
        return "suspect" if len(self.baselines) > 1 else "changed"

    @property
    def baseline_description(self) -> str:
        return "the baseline" if len(self.baselines) == 1 else f"all {len(self.baselines)} baselines"


def _has_same_actions(baseline_features: ReplyFeatures, reply_features: ReplyFeatures) -> bool:
    """Return whether the two said and did the same, and ended for the same reason. Tool results may differ."""
    baseline, reply = baseline_features.reply, reply_features.reply
    if (baseline.blocked, baseline.is_truncated) != (reply.blocked, reply.is_truncated):
        return False
    if not (baseline.steps or reply.steps):
        return baseline.tool_calls == reply.tool_calls
    return (
        baseline_features.actions == reply_features.actions
        and [step.reply.text for step in baseline.steps] == [step.reply.text for step in reply.steps]
        and baseline_features.user_turns == reply_features.user_turns
    )
