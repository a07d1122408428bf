"""Run the checks on a batch of replies."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import msgspec

from driftline.checks.context import CheckContext, ReplyKind, Scope
from driftline.checks.inferred_schema import InferredJsonSchema
from driftline.checks.interruption import filter_interrupted_findings
from driftline.checks.protocol import Check
from driftline.checks.registry import (
    CHECKS,
    SKIPPED_CHECKS,
    load_builtin_checks,
    load_signals,
    load_third_party_check,
    parse_check_settings,
)
from driftline.checks.tasks.catalog import ToolCatalog
from driftline.core.config.settings import CheckSettings, ToolSettings
from driftline.core.models.findings import ASSESSMENT_SIGNALS, Finding
from driftline.core.models.suite import Case
from driftline.core.text.formatting import truncate_text
from driftline.core.text.hashing import encode_canonical_json


@dataclass(slots=True)
class CheckResult:
    """The findings for one context. `error_message` describes the first third-party check that raised on it."""

    context: CheckContext
    findings: list[Finding] = field(default_factory=list)
    error_message: str = ""


class CheckPipeline:
    """The checks of one run: the built-in ones, then those in `settings`.

    It holds the names and options of third-party checks, not their instances, so any worker process can unpickle it.
    """

    def __init__(
        self,
        cases: Sequence[Case] = (),
        settings: Sequence[str | CheckSettings] = (),
        tool_settings: Mapping[str, ToolSettings] | None = None,
    ) -> None:
        self.tools = ToolCatalog(cases, tool_settings)
        self.inferred_schema = InferredJsonSchema(cases)
        self._options = parse_check_settings(settings)
        self.signals = load_signals(self._options)

    def describe_checks(self) -> dict[str, str]:
        """Return the version and options of each third-party check, and the tool rules, for the grader's identity."""
        return {
            f"check {name}": f"version {load_third_party_check(name, options).version}, options {options}"
            for name, options in sorted(self._options.items())
        } | {f"tool {name}": encode_canonical_json(settings) for name, settings in sorted(self.tools.settings.items())}

    def run_checks(self, contexts: Iterable[CheckContext]) -> list[CheckResult]:
        """Return one result for each of `contexts`. A context without baselines is not checked.

        Each check runs on the whole batch before the next starts, which keeps its patterns in the CPU cache.
        """
        results = list(map(CheckResult, contexts))
        by_kind: dict[tuple[ReplyKind, Scope], list[CheckResult]] = {}
        for result in results:
            if result.context.baselines:
                by_kind.setdefault((result.context.reply_kind, result.context.scope), []).append(result)
        checks = list(zip(CHECKS.builtin_names, load_builtin_checks(), strict=True))
        checks += [(name, load_third_party_check(name, options)) for name, options in self._options.items()]
        for name, check in checks:
            for (kind, scope), group in by_kind.items():
                if kind not in check.applies_to or name in SKIPPED_CHECKS[scope]:
                    continue
                is_filtered, is_guarded = kind in check.regressions_only, name in self._options
                for result in group:
                    findings = (
                        _run_guarded(name, check, result) if is_guarded else check.evaluate_context(result.context)
                    )
                    result.findings += filter(_is_regression, findings) if is_filtered else findings
        for result in results:
            if result.findings:
                result.findings = filter_interrupted_findings(result.context, result.findings)
        return results


def _is_regression(finding: Finding) -> bool:
    return finding.level == "regression"


def _run_guarded(name: str, check: Check, result: CheckResult) -> list[Finding]:
    """Return the validated findings of a third-party check, or set `result.error_message` if it raises."""
    titles = {signal.name: signal.title for signal in check.signals}
    findings = []
    try:
        for finding in check.evaluate_context(result.context):
            if finding.signal not in titles:
                raise ValueError(f"the signal {finding.signal!r} is not in `signals`")
            fields = msgspec.structs.asdict(finding) | {"title": titles[finding.signal]}
            findings.append(msgspec.convert(fields, Finding))
    except (Exception, SystemExit) as error:  # noqa: BLE001
        message = f"the check {name} raised {truncate_text(repr(error), 300)}"
        result.error_message = result.error_message or message
    return findings


def find_improvements(context: CheckContext) -> list[Finding]:
    """Return a finding for a defect that all the baselines have and the reply does not."""
    _, baselines, candidate = context.features
    if context.scope == "diverged_task" or context.reply.interruption:
        return []
    defect, fixed = baselines[0].defect, ASSESSMENT_SIGNALS["mended"]
    if defect and not candidate.defect and all(baseline.defect == defect for baseline in baselines):
        if defect == "refusal":
            detail = f"answers, where {context.baseline_description} refused"
            return [ASSESSMENT_SIGNALS["refusal_lifted"].create_finding("improved", detail)]
        if defect != "invalid JSON" or candidate.json_value is not None:
            return [fixed.create_finding("improved", f"the baseline's {defect} is gone")]
    if all(baseline.reply.is_truncated for baseline in baselines) and not candidate.is_cut_off:
        return [fixed.create_finding("improved", "the baseline was cut off, and this reply is whole")]
    return []
