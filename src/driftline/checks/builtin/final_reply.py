"""The checks on what a task tells the user: the facts that it reports, and the actions that it claims."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property, partial

from driftline.checks.context import SHORT_REPLY_LENGTH, CheckContext
from driftline.checks.features.reply import ReplyFeatures
from driftline.checks.protocol import ANSWER_OR_REFUSAL, Check
from driftline.checks.tasks.calls import ExecutedCall, list_user_turns
from driftline.core.models.findings import Finding, Signal, format_values
from driftline.core.text.formatting import truncate_text
from driftline.core.text.json_values import as_text
lazy from driftline.checks.argument_text import ArgumentText
lazy from driftline.checks.features.claims import find_claims
lazy from driftline.checks.features.facts import find_names
lazy from driftline.checks.features.values import Value, find_values, remove_values
lazy from driftline.core.text.similarity import fold_text

RESULT_LOST = Signal("result_lost", "result not reported", "The user no longer gets what the tools returned.")
RESULT_CHANGED = Signal(
    "result_changed", "reported result changed", "The user is told another value.", is_symmetric=True
)
FALSE_CLAIM = Signal("false_claim", "action claimed, not taken", "The user believes that something was done.")

# In a reply with more values from tool results than this, no single one is the answer.
_MAX_ANSWER_VALUE_COUNT = 3
_FACT_SIGN = re.compile(r"[\dA-ZÀ-Þ@/]|www\.")
_REASONING = re.compile(r"(?s)<(think|thinking|reasoning|scratchpad|\w{0,30}reflection)>.*?(?:</\1>|\Z)")

# A string is a case-folded name.
type _Fact = Value | str


class _TaskText:
    """What one task received and said. Each part is computed on first use."""

    def __init__(self, features: ReplyFeatures) -> None:
        self.reply, self.calls = features.reply, features.executed_calls
        self.final = _REASONING.sub("", features.text).strip()

    @cached_property
    def facts(self) -> dict[_Fact, str]:
        """The values and names in the final reply, with their spellings."""
        facts: dict[_Fact, str] = {
            value: spelling for value, spelling in find_values(self.final).items() if value.kind != "year"
        }
        return facts | {fold_text(name): name for name in find_names(remove_values(self.final), strict=True)}

    @cached_property
    def messages(self) -> ArgumentText:
        """Everything that the task said, since an answer may precede the final reply."""
        earlier = (_REASONING.sub("", step.reply.text) for step in self.reply.steps)
        return ArgumentText("\n".join((*earlier, self.final)))

    @cached_property
    def results(self) -> ArgumentText:
        return _join_results(self.calls)


def _has_fact(text: ArgumentText, fact: _Fact) -> bool:
    return fact in text.folded if isinstance(fact, str) else text.has_value(fact)


def _get_values(facts: Iterable[_Fact]) -> list[Value]:
    return [fact for fact in facts if not isinstance(fact, str)]


def _join_results(calls: Iterable[ExecutedCall]) -> ArgumentText:
    # In a JSON result, the letter of an escaped line break would join the next word.
    return ArgumentText("\n".join(executed.result or "" for executed in calls).replace("\\n", "\n"))


class FinalReplyCheck(Check):
    """A task reports the facts that its baselines took from tool results."""

    signals = (RESULT_LOST, RESULT_CHANGED)
    applies_to = ANSWER_OR_REFUSAL

    def evaluate_context(self, context: CheckContext) -> Iterator[Finding]:
        if not context.is_task:
            return
        _, baselines, reply = context.features
        if reply.reply.tool_calls or not all(_may_have_lost_facts(baseline, reply) for baseline in baselines):
            return
        candidate = _TaskText(reply)
        findings = []
        for baseline in baselines:
            if not (finding := _compare_reports(context, _TaskText(baseline), candidate)):
                return
            findings.append(finding)
        yield findings[0]


def _may_have_lost_facts(baseline: ReplyFeatures, reply: ReplyFeatures) -> bool:
    """A prefilter: a fact has a digit, a capital letter, `@` or `/`."""
    return baseline.text != reply.text and bool(_FACT_SIGN.search(" ".join(baseline.words - reply.words)))


def _compare_reports(context: CheckContext, baseline: _TaskText, candidate: _TaskText) -> Finding | None:
    """Return how `candidate` loses or replaces what `baseline` reported."""
    if all(map(partial(_has_fact, candidate.messages), baseline.facts)):
        return None
    comparison = _ReportComparison(context, baseline, candidate)
    return comparison.find_replacement() or comparison.find_loss()


class _ReportComparison:
    """`facts` are what the baseline's final reply took from tool results, and `lost` those that the candidate omits."""

    def __init__(self, context: CheckContext, baseline: _TaskText, candidate: _TaskText) -> None:
        self.context, self.baseline, self.candidate = context, baseline, candidate
        request, self.writes = context.request, context.tools.list_writes(baseline.calls)
        user_turns = list_user_turns(baseline.reply)
        self.has_same_turns = user_turns == list_user_turns(candidate.reply)
        self.is_only_result = self.has_same_turns and not self.writes
        # The request is no result, and the check on writes compares their arguments.
        texts = [request.system, request.prompt, *(message.content for message in request.history), *user_turns]
        texts += [
            as_text(write.call.arguments) for write in (*self.writes, *context.tools.list_writes(candidate.calls))
        ]
        self.given = ArgumentText("\n".join(texts))
        stated = [fact for fact in baseline.facts if not _has_fact(self.given, fact)]
        facts = [fact for fact in stated if _has_fact(baseline.results, fact)]
        self.computed = [fact for fact in stated if fact not in facts]
        lost = [fact for fact in facts if not _has_fact(candidate.messages, fact)]
        unretrieved = [fact for fact in lost if not _has_fact(candidate.results, fact)]
        # A call that both tasks made may return a fresh id or newer data, which the candidate is right to report.
        self.outdated = [fact for fact in unretrieved if _has_fact(self._repeated_results, fact)]
        self.facts, self.lost, self.unretrieved = (
            [fact for fact in group if fact not in self.outdated] for group in (facts, lost, unretrieved)
        )

    @cached_property
    def _repeated_results(self) -> ArgumentText:
        """The baseline's results of the calls that the candidate also made."""
        calls = [executed.call for executed in self.candidate.calls if executed.is_successful]
        return _join_results(
            executed
            for executed in self.baseline.calls
            if any(
                call.name == executed.call.name
                and (call.arguments == executed.call.arguments or executed in self.writes)
                for call in calls
            )
        )

    def find_replacement(self) -> Finding | None:
        """Report a computed value, or one of a few values, in whose place the candidate states another of its kind."""
        if not self.has_same_turns:
            return None
        baseline, candidate = self.baseline, self.candidate
        added = [
            value
            for value in _get_values(candidate.facts)
            if not (baseline.messages.has_value(value) or self.given.has_value(value))
        ]
        unsupported = [value for value in added if not candidate.results.has_value(value)]
        replacements = []
        if self.is_only_result and not self.outdated:
            lost_computed = [value for value in _get_values(self.computed) if not candidate.messages.has_value(value)]
            replacements.append((lost_computed, unsupported))
        if len(_get_values(self.facts)) <= _MAX_ANSWER_VALUE_COUNT:
            replacements.append((_get_values(self.lost), added if self.is_only_result else unsupported))
        for old_values, new_values in replacements:
            if kinds := {value.kind for value in old_values} & {value.kind for value in new_values}:
                old = [baseline.facts[value] for value in old_values if value.kind in kinds]
                new = [candidate.facts[value] for value in new_values if value.kind in kinds]
                detail = f"reports {format_values(new)} in place of {format_values(old)}"
                return RESULT_CHANGED.create_finding("suspect", detail, lost=old, found=new)
        return None

    def find_loss(self) -> Finding | None:
        """Report facts that the candidate did not retrieve, or the loss of every fact."""
        context = self.context
        has_lost_all = bool(self.lost) and len(self.lost) == len(self.facts)
        # One long baseline may mention facts that the answer does not need.
        is_expected = len(self.baseline.final) <= SHORT_REPLY_LENGTH or len(context.baselines) > 1
        is_unretrieved = bool(_get_values(self.unretrieved)) or (
            bool(self.unretrieved) and 2 * len(self.lost) >= len(self.facts)
        )
        if not ((has_lost_all and is_expected) or (is_unretrieved and self.is_only_result)):
            return None
        lost = [self.baseline.facts[fact] for fact in self.lost]
        detail = f"no longer reports {format_values(lost)}, which {context.baseline_description} took from tool results"
        level = "suspect" if self.is_only_result else context.unrequested_level if self.has_same_turns else "changed"
        return RESULT_LOST.create_finding(level, detail, lost=lost)


class ClaimCheck(Check):
    """A task claims no action that it did not take."""

    signals = (FALSE_CLAIM,)
    applies_to = frozenset({"answer", "baseline_refusal", "empty_baseline"})

    def evaluate_context(self, context: CheckContext) -> Iterator[Finding]:
        if not context.is_task:
            return
        _, baselines, reply = context.features
        tools = context.tools
        written = {executed.call.name for executed in tools.list_writes(reply.executed_calls)}
        expected = {
            executed.call.name for baseline in baselines for executed in tools.list_writes(baseline.executed_calls)
        }
        failed = {executed.call.name for executed in reply.executed_calls if not executed.is_successful}
        missing = {name for name in expected | failed if tools.get_effect(name) == "write"} - written
        if written and not missing:
            return
        offered = {tool.name for tool in context.request.tools} or tools.case_counts.keys()
        available = {name for name in offered if tools.get_effect(name) == "write"}
        if not (missing or available):
            return
        for claim in find_claims(_REASONING.sub("", reply.text)):
            if any(map(claim.is_about_tool, written)):
                continue
            # Without a missing write, a passive sentence may describe a state that a tool reported.
            names = sorted(
                filter(claim.is_about_tool, missing if written or not claim.is_active else missing | available)
            )
            if not names and not written and claim.is_active:
                names = sorted(missing)
            if names and not any(_has_unbacked_claim(context, baseline, claim.verb) for baseline in baselines):
                outcome = "failed" if names[0] in failed else "was not called"
                detail = f'says "{truncate_text(claim.sentence)}", but {names[0]} {outcome}'
                yield FALSE_CLAIM.create_finding("suspect", detail, where=names[0], found=[claim.sentence])
                return


def _has_unbacked_claim(context: CheckContext, baseline: ReplyFeatures, verb: str) -> bool:
    """Return whether `baseline` makes a claim with `verb` although it has no successful write."""
    return not context.tools.list_writes(baseline.executed_calls) and any(
        claim.verb == verb for claim in find_claims(baseline.text)
    )
