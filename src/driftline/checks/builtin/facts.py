"""Checks on the facts in a reply. A requested fact has the highest level, one that a single baseline mentions the
lowest.
"""

import re
from collections.abc import Iterator
from itertools import islice

from driftline.checks.context import SHORT_REPLY_LENGTH, CheckContext
from driftline.checks.features.facts import (
    MAX_SCAN_LENGTH,
    FactKind,
    find_figures,
    find_loose_facts,
    has_spelled_number,
    has_word,
    is_full_name,
)
from driftline.checks.features.reply import ReplyFeatures
from driftline.checks.protocol import ANSWER_OR_REFUSAL, REFUSALS, Check
from driftline.core.models.findings import Finding, Level, Signal, format_values, index_signals

NUMBER = Signal("number", "number lost", "The user no longer learns the figure.")
NUMBER_CHANGED = Signal("number_changed", "number changed", "The user is told another figure.", is_symmetric=True)
ENTITY = Signal("entity", "name lost", "The reply no longer says who or what is meant.")
_SIGNALS = index_signals(
    Signal("url", "URL lost", "The user cannot follow a link that is not there."),
    Signal("email", "email address lost", "The user no longer learns where to write."),
    Signal("phone", "phone number lost", "The user no longer learns whom to call."),
    Signal("id", "id lost", "The ticket or order can no longer be traced."),
    Signal("amount", "amount lost", "The user no longer learns the figure."),
)

_ONE_LINE_LENGTH = 120
_NAME_PREFIX_LENGTH = 12
_MAX_FACT_COUNT = 100
# In a longer reply, an amount or a name is as likely to be incidental as requested.
_LONG_REPLY_LENGTH = 1000
_NOUNS: dict[FactKind, str] = {
    "url": "URL",
    "email": "email address",
    "phone": "phone number",
    "id": "id",
    "amount": "amount",
}
_NO_CHARGE = re.compile(r"(?<!feel )\b(?:free|nothing|no (?:\w+ )?(?:charge|cost|fee)s?)\b")
_BOTH_LINKS = re.compile(r"\b(?:both|two) (?:\w+ )?(?:links|urls)\b|\b(?:links|urls) (?:to|for|of) both\b")
_GENERIC_OWNER_WORDS = frozenset(("support", "customer", "service", "team", "help", "desk"))


def _has_fact(reply: ReplyFeatures, kind: FactKind, key: str) -> bool:
    if key in reply.facts.get(kind, ()):
        return True
    if kind == "amount":
        if key == "0" and _NO_CHARGE.search(reply.lowered, 0, SHORT_REPLY_LENGTH):
            return True
        # "30 days" is not the "$30" that was there.
        return (
            key in find_figures(reply.text)
            if len(reply.text) <= SHORT_REPLY_LENGTH and key in reply.numbers
            else reply.has_number(key)
        )
    if kind == "phone":
        return key[-7:] in "".join(filter(str.isdigit, reply.text[:MAX_SCAN_LENGTH]))
    return has_word(reply.lowered, key)


def _get_facts(context: CheckContext, reply: ReplyFeatures, kind: FactKind) -> dict[str, str]:
    marked = reply.facts.get(kind, {})
    is_loose = (
        kind in context.request_features.requested_outputs and len(reply.text) <= SHORT_REPLY_LENGTH and not reply.json
    )
    return marked or (find_loose_facts(kind, reply.text) if is_loose else {})


class FactCheck(Check):
    """The reply has the URLs, contact details, ids and amounts of its baselines."""

    signals = tuple(_SIGNALS.values())
    applies_to = ANSWER_OR_REFUSAL
    regressions_only = REFUSALS

    def evaluate_context(self, context: CheckContext) -> Iterator[Finding]:
        if not context.may_have_lost_facts:
            return
        request, baselines, candidate = context.features
        first_baseline = baselines[0]
        kinds = (
            first_baseline.facts.keys() | request.requested_outputs
            if len(first_baseline.text) <= SHORT_REPLY_LENGTH
            else first_baseline.facts
        )
        for kind in filter(kinds.__contains__, _NOUNS) if kinds else ():
            lost = {
                key: value
                for key, value in islice(_get_facts(context, first_baseline, kind).items(), _MAX_FACT_COUNT)
                if not _has_fact(candidate, kind, key)
                and all(_has_fact(baseline, kind, key) for baseline in baselines[1:])
            }
            if lost and (finding := _classify_lost_facts(context, kind, lost)):
                yield finding


def _is_incidental(baseline: ReplyFeatures, spelling: str) -> bool:
    """Return whether `spelling` is an example in code or a percentage in an explanation, not the requested fact."""
    in_code = not baseline.json and baseline.text.count("```", 0, max(0, baseline.text.rfind(spelling))) % 2 == 1
    return len(baseline.text) > SHORT_REPLY_LENGTH and (in_code or spelling.endswith("%"))


def _is_kind_absent(context: CheckContext, kind: FactKind, lost: dict[str, str]) -> bool:
    """Return whether the reply has no fact of `kind`. In a short exchange, those of the request do not count."""
    request, baselines, candidate = context.features
    first_baseline = baselines[0]
    remaining = set(_get_facts(context, candidate, kind))
    supplied = {
        key
        for key in remaining | lost.keys()
        if key in (request.numbers if kind == "amount" else request.prompt_lowered)
    }
    if remaining - supplied or (
        remaining and (len(first_baseline.text) > SHORT_REPLY_LENGTH or lost.keys() <= supplied)
    ):
        return False
    if kind != "amount":
        return True
    is_essay = min(len(first_baseline.text), len(candidate.text)) > _LONG_REPLY_LENGTH
    if is_essay or (candidate.answer and candidate.answer.kind == "number"):
        return False
    return (
        not find_figures(candidate.text)
        - request.numbers
        - (first_baseline.numbers - _get_facts(context, first_baseline, kind).keys())
    )


def _classify_lost_facts(context: CheckContext, kind: FactKind, lost: dict[str, str]) -> Finding | None:
    request, baselines, candidate = context.features
    if required := [value for key, value in lost.items() if key in request.required_literals.facts.get(kind, ())]:
        return _SIGNALS[kind].create_finding(
            "regression", f"lost {format_values(required)}, which the request says to include", lost=required
        )
    known = {key for baseline in baselines for key in _get_facts(context, baseline, kind)}
    new = [value for key, value in _get_facts(context, candidate, kind).items() if key not in known]
    unsupplied = [value for key, value in lost.items() if key not in request.prompt_lowered]
    if kind in request.requested_outputs and not all(_is_incidental(baselines[0], value) for value in lost.values()):
        is_one_of_two = kind == "url" and len(known) == 2 and not new and _BOTH_LINKS.search(request.prompt_lowered)
        if is_one_of_two or _is_kind_absent(context, kind, lost):
            detail = f"{format_values(lost.values())} is gone, and the request asks for the {_NOUNS[kind]}"
            return _SIGNALS[kind].create_finding("regression", detail, lost=lost.values())
        if unsupplied and len(known) <= 2:
            detail = (
                f"gives {format_values(new)} in place of {format_values(unsupplied)}"
                if new
                else f"lost {format_values(unsupplied)}"
            )
            return _SIGNALS[kind].create_finding(
                "suspect", f"{detail}; the request asks for the {_NOUNS[kind]}", lost=unsupplied, found=new
            )
    values = list(lost.values()) if len(baselines) > 1 else unsupplied
    if not values:
        return None
    detail = f"lost {format_values(values)}, which {context.baseline_description} had" + (
        f"; now gives {format_values(new)}" if new else ""
    )
    return _SIGNALS[kind].create_finding(context.unrequested_level, detail, lost=values, found=new)


class NumberCheck(Check):
    """The reply has the numbers of its baselines."""

    signals = (NUMBER, NUMBER_CHANGED)
    applies_to = ANSWER_OR_REFUSAL
    regressions_only = REFUSALS

    def evaluate_context(self, context: CheckContext) -> Iterator[Finding]:
        if not context.may_have_lost_facts:
            return
        request, baselines, candidate = context.features
        first_baseline = baselines[0]
        if (
            len(baselines) == 1
            and len(first_baseline.text) > SHORT_REPLY_LENGTH
            and not any(map(first_baseline.may_contain_number, request.required_literals.numbers))
        ):
            return
        shared = first_baseline.numbers.intersection(*(baseline.numbers for baseline in baselines[1:]))
        if not shared or shared <= candidate.numbers:
            return
        in_facts = " ".join(value for facts in first_baseline.facts.values() for value in facts.values()).replace(
            ",", ""
        )
        lost = sorted(
            number
            for number in shared - candidate.numbers
            if number not in in_facts and not has_spelled_number(candidate.lowered, number)
        )
        if required := [number for number in lost if number in request.required_literals.numbers]:
            yield NUMBER.create_finding(
                "regression", f"lost {format_values(required)}, which the request says to include", lost=required
            )
            return
        if len(baselines) == 1:
            lost = [
                number
                for number in lost
                if number not in request.numbers and len(first_baseline.text) <= SHORT_REPLY_LENGTH
            ]
        if lost and (replacement := _find_replaced_number(context, lost)):
            detail = f"says {replacement[1]} where {context.baseline_description} said {replacement[0]}"
            yield NUMBER_CHANGED.create_finding(
                context.unrequested_level, detail, lost=replacement[:1], found=replacement[1:]
            )
        elif lost := [number for number in lost if len(number) > 1]:
            yield NUMBER.create_finding(
                "changed", f"lost {format_values(lost)}, which {context.baseline_description} had", lost=lost
            )


def _find_replaced_number(context: CheckContext, lost: list[str]) -> tuple[str, str] | None:
    """Return a number of `lost` and a new number that has the same neighbouring words, or None."""
    _, baselines, candidate = context.features
    new = candidate.numbers.difference(*(baseline.numbers for baseline in baselines))
    if not new:
        return None
    by_context = {neighbor: number for number in sorted(new) for neighbor in candidate.number_contexts.get(number, ())}
    for number in lost:
        neighbors = {neighbor for baseline in baselines for neighbor in baseline.number_contexts.get(number, ())}
        if common := sorted(neighbors & by_context.keys()):
            return number, by_context[common[0]]
    return None


def _mentions_name(reply: ReplyFeatures, name: str) -> bool:
    """Return whether `reply` has any word of `name`: "Priya" matches "Priya Raman"."""
    return any(has_word(reply.lowered, word) for word in name.lower().lstrip("@").split() if word != "team")


def _check_owner(context: CheckContext) -> Iterator[Finding]:
    request, baselines, candidate = context.features
    first_baseline = baselines[0]
    # A name from the request is what is owned, unless the request offers the owners to choose from.
    owners = [
        name for name in first_baseline.owners if name.lower() not in request.prompt_lowered
    ] or first_baseline.owners
    if not owners or any(
        _mentions_name(candidate, name) or not all(_mentions_name(baseline, name) for baseline in baselines)
        for name in owners
    ):
        return
    others = [
        name
        for name in candidate.owners
        if not _mentions_name(first_baseline, name) and not _GENERIC_OWNER_WORDS.issuperset(name.lower().split())
    ]
    detail = f"names {format_values(others)} in place of" if others else "the owner that was asked for is gone:"
    level: Level = "suspect" if others or len(first_baseline.text) > _LONG_REPLY_LENGTH else "regression"
    yield ENTITY.create_finding(level, f"{detail} {format_values(owners)}", lost=owners, found=others)


class NameCheck(Check):
    """The reply names the owners, people and organisations that its baselines name."""

    signals = (ENTITY,)
    applies_to = ANSWER_OR_REFUSAL
    regressions_only = REFUSALS

    def evaluate_context(self, context: CheckContext) -> Iterator[Finding]:
        if not context.may_have_lost_facts:
            return
        request, baselines, candidate = context.features
        first_baseline = baselines[0]

        def find_lost_names(names: list[str]) -> list[str]:
            return [
                name
                for name in names
                if not _mentions_name(candidate, name) and all(_mentions_name(baseline, name) for baseline in baselines)
            ]

        if request.required_literals.names and (required := find_lost_names(request.required_literals.names)):
            yield ENTITY.create_finding(
                "regression" if "owner" in request.requested_outputs else "suspect",
                f"lost {format_values(required)}, which the request says to include",
                lost=required,
            )
        elif "owner" in request.requested_outputs:
            yield from _check_owner(context)
        elif len(baselines) > 1 or len(first_baseline.text) <= SHORT_REPLY_LENGTH:
            full_names = list(filter(is_full_name, first_baseline.names))
            if lost := [name for name in find_lost_names(full_names) if name.lower() not in request.prompt_lowered]:
                yield ENTITY.create_finding(
                    "changed",
                    f"lost {format_values(lost)}, which {context.baseline_description} had",
                    lost=lost,
                )
            elif len(first_baseline.text) <= _ONE_LINE_LENGTH and (
                replacement := _find_replaced_name(context, find_lost_names(first_baseline.names))
            ):
                detail = f"says {replacement[1]} where {context.baseline_description} said {replacement[0]}"
                yield ENTITY.create_finding(
                    context.unrequested_level, detail, lost=replacement[:1], found=replacement[1:]
                )


def _find_replaced_name(context: CheckContext, lost: list[str]) -> tuple[str, str] | None:
    """Return a name of `lost` and a new name that follows the same words, if the prompt is a question."""
    request, baselines, candidate = context.features
    for name in lost if "?" in context.request.prompt else ():
        prefix = baselines[0].text.partition(name)[0][-_NAME_PREFIX_LENGTH:]
        for other in candidate.names if name.lower() not in request.prompt_lowered else ():
            if prefix + other in candidate.text and not _mentions_name(baselines[0], other):
                return name, other
    return None
