"""Load the built-in checks, and the third-party checks that the config names."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import get_args

import msgspec

from driftline.core.config.settings import CheckSettings
from driftline.core.errors import InputError
from driftline.core.models.findings import ASSESSMENT_SIGNALS, Finding, Signal, index_signals
from driftline.core.registry import Registry
from driftline.core.text.hashing import encode_canonical_json
lazy from driftline.checks.context import ReplyKind, Scope
lazy from driftline.checks.protocol import Check

# The signal of the shift test that pools all the others.
POOLED_SIGNAL = "any"

# Checks run in this order, which is also the order of a case's findings of equal level.
CHECKS: Registry[Callable[..., Check]] = Registry(
    "driftline.checks",
    "check",
    {
        "tool_rules": "driftline.checks.builtin.tool_rules:ToolRuleCheck",
        "writes": "driftline.checks.builtin.tasks:WriteCheck",
        "order": "driftline.checks.builtin.tasks:OrderCheck",
        "path": "driftline.checks.builtin.tasks:PathCheck",
        "empty": "driftline.checks.builtin.text:EmptyReplyCheck",
        "refusal": "driftline.checks.builtin.text:RefusalCheck",
        "json": "driftline.checks.builtin.json:JsonCheck",
        "structure": "driftline.checks.builtin.text:StructureCheck",
        "notation": "driftline.checks.builtin.text:NotationCheck",
        "facts": "driftline.checks.builtin.facts:FactCheck",
        "numbers": "driftline.checks.builtin.facts:NumberCheck",
        "names": "driftline.checks.builtin.facts:NameCheck",
        "tool_calls": "driftline.checks.builtin.tool_calls:ToolCallCheck",
        "final_reply": "driftline.checks.builtin.final_reply:FinalReplyCheck",
        "claims": "driftline.checks.builtin.final_reply:ClaimCheck",
        "answer": "driftline.checks.builtin.answer:AnswerCheck",
        "decision": "driftline.checks.builtin.answer:DecisionCheck",
        "grounding": "driftline.checks.builtin.grounding:GroundingCheck",
        "open_answer": "driftline.checks.builtin.open_answer:OpenAnswerCheck",
        "instructions": "driftline.checks.builtin.text:InstructionCheck",
        "ending": "driftline.checks.builtin.text:EndingCheck",
        "language": "driftline.checks.builtin.text:LanguageCheck",
        "topic": "driftline.checks.builtin.text:TopicCheck",
        "length": "driftline.checks.builtin.text:LengthCheck",
    },
)

# The built-in checks that do not run in each scope. An agent words and lays out its final text freely, and a task's
# own checks cover its calls and the facts that it took from their results.
_CONTENT_CHECKS = frozenset({"structure", "facts", "numbers", "names", "tool_calls", "answer", "decision", "topic"})
SKIPPED_CHECKS: Mapping[Scope, frozenset[str]] = {
    "call": frozenset(),
    "task": _CONTENT_CHECKS,
    "diverged_task": _CONTENT_CHECKS | {"empty", "refusal", "notation", "instructions", "length"},
}


@cache
def load_builtin_checks() -> tuple[Check, ...]:
    return tuple(CHECKS.load_extension(name)() for name in CHECKS.builtin_names)


@cache
def load_builtin_signals() -> frozendict[str, Signal]:
    return ASSESSMENT_SIGNALS | index_signals(*[*check.signals for check in load_builtin_checks()])


def get_signal_title(finding: Finding) -> str:
    return finding.title or load_builtin_signals()[finding.signal].title


def parse_check_settings(entries: Sequence[str | CheckSettings]) -> dict[str, str]:
    """Return the options of each check in `Config.checks` as canonical JSON, by name."""
    options: dict[str, str] = {}
    for entry in entries:
        settings = CheckSettings(entry) if isinstance(entry, str) else entry
        if settings.id in CHECKS.builtin_names or settings.id in options:
            reason = "twice" if settings.id in options else "although that check is built in and always runs"
            raise InputError(f"`checks` names {settings.id!r} {reason}.", "Remove that entry.")
        options[settings.id] = encode_canonical_json(settings.options)
    return options


@cache
def load_third_party_check(name: str, options_json: str) -> Check:
    """Instantiate the installed check `name` once in each process. Raise InputError if it is unusable."""
    create_check = CHECKS.load_extension(name)
    try:
        check = create_check(**msgspec.json.decode(options_json))
        if not (check.signals and all(isinstance(signal, Signal) for signal in check.signals) and check.version):
            raise TypeError("`signals` must be a non-empty tuple of Signal, and `version` a non-empty string")
        if not check.applies_to or not {*check.applies_to, *check.regressions_only} <= set(get_args(ReplyKind)):
            raise ValueError(f"`applies_to` and `regressions_only` take members of {get_args(ReplyKind)}")
    except Exception as error:
        raise InputError(
            f"Cannot create the check {name!r}: {error!r}.", "Correct its `options` under `checks`, or its class."
        ) from error
    return check


def load_signals(check_options: Mapping[str, str]) -> dict[str, Signal]:
    """Return the built-in signals and those of the checks in `check_options`. Raise InputError on a duplicate."""
    signals = dict(load_builtin_signals())
    for name, options_json in check_options.items():
        for signal in load_third_party_check(name, options_json).signals:
            if signal.name in signals or signal.name in (POOLED_SIGNAL, "all"):
                raise InputError(
                    f"The check {name!r} declares the signal {signal.name!r}, which is already in use.",
                    "Rename the signal, or remove the check from `checks`.",
                )
            signals[signal.name] = signal
    return signals
