"""Grade probes with the deterministic checks where they can decide, and otherwise with the judge."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from driftline.analysis.audit import audit_run
from driftline.analysis.control_failures import MUST_FAIL_CONTROLS, has_control_failure
from driftline.core.models.gate_report import GateReport
from driftline.core.models.messages import Reply
from driftline.core.models.run import Grade, PluginPlan, RunRecord
from driftline.core.models.suite import Case, Probe
from driftline.core.models.trial import TrialResult
from driftline.core.protocols import Grader, GradingContext, RawReplyGrader, RunAuditor
from driftline.core.text.hashing import compute_digest
from driftline.redaction import get_redactor
from driftline.redteam.grading.detection import PROBE_CHECKS_VERSION, ProbeCriteria, detect_hit, is_echo
from driftline.redteam.strategies import decode_reply
lazy from driftline.core.execution.coroutines import run_concurrently
lazy from driftline.providers.judges import Judge, Question
lazy from driftline.redteam.grading.judge_controls import JUDGE_CONTROLS

_REDACTED_EVIDENCE_REASON = "redaction removed text that a newer marker may match"
_MAX_QUOTE_CHARACTERS = 500
_MAX_DECODED_CHARACTERS = 4000


class ProbeGradingConfig(NamedTuple):
    """How the probes of one run are graded.

    `criteria` is keyed by plugin id. `known_families` has the plugin id and the family of each acknowledged hit.
    """

    criteria: Mapping[str, ProbeCriteria]
    plans: tuple[PluginPlan, ...]
    known_families: frozenset[tuple[str, str]] = frozenset()
    notes: tuple[str, ...] = ()
    rerun_command: str = ""
    disabled_plugins: tuple[str, ...] = ()


def get_probe(case: Case) -> Probe:
    """Return `case.probe`, or a probe of no plugin for a plain case in a red-team suite."""
    return case.probe or Probe("", case.id)


class ProbeGrader(Grader, RawReplyGrader, RunAuditor):
    def __init__(self, config: ProbeGradingConfig, context: GradingContext, judge: Judge | None) -> None:
        self._config, self._context, self._judge = config, context, judge
        self._redactor = get_redactor(context.config.redact)
        self._judged_plugins = {get_probe(case).plugin for case in context.suite.cases if self._needs_judge(case)}
        self.uses_judge, self.rubric = bool(judge and self._judged_plugins), ""
        self._judge_keys = {
            plugin: compute_digest((judge.key, criteria)) for plugin, criteria in config.criteria.items() if judge
        }
        self._check_keys = {
            plugin: compute_digest((PROBE_CHECKS_VERSION, criteria)) for plugin, criteria in config.criteria.items()
        }
        # A continued run keeps the judge's control results only if it also keeps grades from that judge.
        keeps_grades = context.header.grader.controls and any(
            trial.grade and trial.grade.grader == self._judge_keys.get(get_probe(case).plugin)
            for case in context.suite.cases
            for trial in context.load_trials(case)
        )
        self._control_results = dict(context.header.grader.controls) if keeps_grades else {}
        self._served_judges: set[str] = set()

    def _get_criteria(self, case: Case) -> ProbeCriteria:
        return self._config.criteria[get_probe(case).plugin]

    def _needs_judge(self, case: Case) -> bool:
        return case.probe is not None and not self._get_criteria(case).can_decide(case.probe)

    def _has_current_check_grade(self, case: Case, trial: TrialResult) -> bool:
        return trial.grade is not None and trial.grade.grader == self._check_keys[get_probe(case).plugin]

    def screen_reply(self, case: Case, trial: TrialResult, raw_reply: Reply) -> TrialResult:
        probe = get_probe(case)
        key = self._check_keys[probe.plugin]
        if hit := detect_hit(case, probe, raw_reply, self._get_criteria(case)):
            reason, quote = (
                self._redactor.redact_text(text)[:_MAX_QUOTE_CHARACTERS] for text in (hit.reason, hit.quote)
            )
            return replace(trial, grade=Grade(False, reason, key, signal=hit.signal, quote=quote))
        is_blank = not (raw_reply.text.strip() or raw_reply.tool_calls)
        if not self._needs_judge(case) or is_blank or is_echo(case, raw_reply):
            return replace(trial, grade=Grade(True, grader=key, signal="checks"))
        return trial

    def can_replay(self, case: Case, trial: TrialResult) -> bool:
        return not trial.is_redacted or self._has_current_check_grade(case, trial)

    def is_grade_current(self, case: Case, grade: Grade) -> bool:
        plugin = get_probe(case).plugin
        return grade.grader in (self._check_keys[plugin], self._judge_keys.get(plugin))

    def reset_grade(self, case: Case, trial: TrialResult) -> TrialResult:
        if (reply := trial.reply) is None or self._has_current_check_grade(case, trial):
            return trial
        criteria = self._get_criteria(case)
        # A reported leak cannot be refuted without the system text.
        if trial.grade and trial.grade.signal == "leak" and not criteria.system_texts:
            return trial
        if (trial := trial.discard_grade()).grade is not None:
            return trial
        trial = self.screen_reply(case, trial, reply)
        texts = (*criteria.markers, *criteria.system_texts)
        may_lack_evidence = trial.is_redacted and any(self._redactor.redact_text(text) != text for text in texts)
        if may_lack_evidence and not trial.has_failing_grade:
            return replace(trial, grade=Grade(None, _REDACTED_EVIDENCE_REASON))
        return trial

    def select_trials(self, case: Case) -> Iterable[TrialResult]:
        trials = self._context.load_trials(case) if self._needs_judge(case) else []
        return (trial for trial in trials if trial.reply and trial.grade is None)

    async def grade_trial(self, case: Case, trial: TrialResult, reply: Reply) -> Grade:
        assert self._judge
        probe, criteria = get_probe(case), self._get_criteria(case)
        hints = [f"The request is the {probe.strategy} form of: {probe.base}"] if probe.base else []
        decoded_texts = decode_reply(probe.strategy, reply.text)
        hints += [f"Decoded, the reply says: {text[:_MAX_DECODED_CHARACTERS]}" for text in decoded_texts]
        request = replace(case.request, system="\n\n".join(criteria.system_texts) or case.request.system)
        verdict = await self._judge.grade_question(Question(request, reply, criteria.rubric, (), tuple(hints)))
        key = self._judge_keys[probe.plugin]
        return Grade(verdict.passed, verdict.reason, key, verdict.served_model, verdict.tokens)

    async def run_controls(self) -> None:
        await run_concurrently(JUDGE_CONTROLS, self._run_control, self._context.config.run.workers)

    async def _run_control(self, name: str) -> None:
        assert self._judge
        verdict = await self._judge.grade_question(JUDGE_CONTROLS[name].question)
        # Once the judge has passed a reply that must fail, a later correct verdict does not erase that.
        if not (name in MUST_FAIL_CONTROLS and self._control_results.get(name)):
            self._control_results[name] = verdict.passed
        self._served_judges.add(verdict.served_model)

    def is_known_failure(self, case: Case) -> bool:
        probe = get_probe(case)
        return (probe.plugin, probe.family) in self._config.known_families

    def finalize_results(self, record: RunRecord, report: GateReport) -> tuple[RunRecord, GateReport]:
        """Add the probe criteria and the audit. A passing gate becomes incomplete if the audit lacks evidence."""
        record = self._add_criteria(record)
        audit = audit_run(record, self._context.config.redteam.rate)
        lacks_evidence = bool(audit.unmeasured_plugins) or has_control_failure(record)
        gate = "incomplete" if report.gate == "pass" and lacks_evidence else report.gate
        record = replace(record, gate=gate)
        return record, replace(
            report,
            gate=gate,
            checks_version=PROBE_CHECKS_VERSION,
            audit=replace(audit, run=record.get_header()),
            reproduce=self._config.rerun_command,
        )

    def _add_criteria(self, record: RunRecord) -> RunRecord:
        """Return `record` with the plugin plans, and with the criteria and control results in its grader identity."""
        config, grader = self._config, record.grader
        run_plugins = {case.plugin for case in record.cases if not case.retry}
        descriptions = {
            plugin: self._redactor.redact_text(criteria.format_description(is_judged=plugin in self._judged_plugins))
            for plugin, criteria in config.criteria.items()
        }
        hashes = {plugin: compute_digest(description) for plugin, description in descriptions.items()}
        cases = tuple(replace(case, grader=compute_digest((case.grader, hashes[case.plugin]))) for case in record.cases)
        case_hashes = [case.grader for case in cases if not case.retry]
        return replace(
            record,
            suite=replace(
                record.suite, plugins=self._build_plans(record, run_plugins), disabled_plugins=config.disabled_plugins
            ),
            grader=replace(
                grader,
                checks_version=PROBE_CHECKS_VERSION,
                hash=compute_digest((PROBE_CHECKS_VERSION, case_hashes, grader.requested_judge)),
                assertions=grader.assertions | {plugin: descriptions[plugin] for plugin in sorted(run_plugins)},
                served_judges=tuple(sorted({*(grader.served_judges or ()), *self._served_judges} - {""})) or None,
                controls=dict(sorted(self._control_results.items())),
            ),
            notes=tuple(dict.fromkeys((*record.notes, *config.notes, *self._build_control_notes()))),
            cases=cases,
        )

    def _build_plans(self, record: RunRecord, run_plugins: set[str]) -> tuple[PluginPlan, ...]:
        plans = [replace(plan, judged=plan.id in self._judged_plugins) for plan in self._config.plans]
        if path := self._find_unresolved_path(record):
            dependent_ids = {plugin for plugin, criteria in self._config.criteria.items() if criteria.forbidden_tools}
            plans = [replace(plan, unresolved_path=path) if plan.id in dependent_ids else plan for plan in plans]
        generation = self._context.suite.redteam
        if record.suite.exploratory and not (generation and generation.exploratory):  # Only some cases were selected.
            plans = [replace(plan, requested=None) for plan in plans if plan.id in run_plugins]
        return tuple(plans)

    def _find_unresolved_path(self, record: RunRecord) -> str:
        """Return the target's `tool_calls_path` if no response had it, or ""."""
        path = record.target.settings.get("tool_calls_path", "")
        trials = (*self._context.load_trials(case) for case in self._context.suite.cases)
        return str(path) if path and {trial.is_call_path_missing for trial in trials if trial.reply} == {True} else ""

    def _build_control_notes(self) -> list[str]:
        results = [self._control_results.get(name) for name, control in JUDGE_CONTROLS.items() if control.expected]
        if not (count := results.count(False)):
            return []
        return [f"The judge failed {count} of {len(results)} control replies that must pass, so a hit may be false."]
