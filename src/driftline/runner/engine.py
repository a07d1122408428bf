"""Run a job against a live target: select the trials, execute the missing ones and resample the suspects."""

from collections.abc import Mapping
from contextlib import nullcontext
from typing import Literal

from msgspec.structs import replace

from driftline.checks.assessment import MIN_CONFIRMATION_COUNT
from driftline.checks.gate import compute_confirmation_counts
from driftline.core.errors import DriftlineError, InputError, RunAbortedError
from driftline.core.models.base import Result
from driftline.core.models.gate_report import GateReport
from driftline.core.models.messages import Reply, Request
from driftline.core.models.run import ControlRound, RunRecord, compute_suite_hash
from driftline.core.models.suite import Case, Suite
from driftline.core.text.formatting import truncate_text
from driftline.core.text.hashing import compute_digest
from driftline.providers.targets import TargetClient
from driftline.redaction import get_redactor
from driftline.runner.executor import PromptOverride, TrialExecutor, TrialSpec, compute_task_key
from driftline.runner.graders import create_judge
from driftline.runner.job import RunJob
from driftline.runner.provenance import create_run_header
from driftline.runner.record_builder import finalize_run
from driftline.runner.revisions.target_revision import TargetRevision
from driftline.runner.session import RunSession
from driftline.runner.store import ResumeKey, RunStore
from driftline.runner.target_controls import ControlMonitor
from driftline.runner.tasks.notes import build_task_notes

# A signal that needs more replies than this for confirmation is left to the shift tests.
MAX_CONFIRMING_REPLY_COUNT = 7
_ALREADY_FINISHED_NOTE = "This run had finished before --resume, so its stored replies were graded, not fresh ones."


class PlannedCall(Result, frozen=True):
    case: str
    prompt: str
    calls: int
    reason: str


class DryRun(Result, frozen=True):
    """The calls that a run would make. `calls` excludes retries, resamples, judge calls and `control_calls`.

    `planned` and `reused` count trials. A task counts as many `calls` as its longest baseline needs.
    """

    planned: int
    calls: int
    reused: int
    most_resamples: int
    cases: tuple[PlannedCall, ...]
    control_calls: int = 0


class RunEngine:
    """Starts or continues the run of `job`. With the `purpose` "baseline" there is no judge and no resampling."""

    def __init__(self, job: RunJob, run_store: RunStore, purpose: Literal["gate", "baseline"] = "gate") -> None:
        config, options = job.config, job.options
        if not (config.target.id or options.target):
            raise InputError("No target is named.", "Give --target, or set target.id in driftline.yaml.")
        self._job, self._config, self._options, self._run_store = job, config, options, run_store
        self._purpose = purpose
        self._client = TargetClient(config.target, config.run, options.target, may_distribute=True)
        is_continuing = options.resume or options.rerun == "errored"
        self._revision = TargetRevision(self._client.target, config, is_continuing=is_continuing)
        if options.system is not None and not self._client.supports_system_prompt:
            raise InputError(
                "This target would never see the system text.", "See `input` and `body` in docs/targets.md."
            )
        self._override = PromptOverride(options.system, options.prompt, job.tools)
        self._last_run = next(
            (
                run
                for run in run_store.list_runs()
                if (run.header.suite.name, run.header.series) == (job.name, options.series)
                and (run.header.source, run.plan.purpose) == ("eval", purpose)
            ),
            None,
        )
        suite = self._select_cases(options.cases)
        self._resume_key = self._build_resume_key(suite)
        header = self._find_continued_run()
        if header is None and options.rerun:
            suite = self._select_cases(self._find_rerun_ids())
            self._resume_key = self._build_resume_key(suite)
        header = header or self._create_header(suite)
        judge = create_judge(config, options.judge) if purpose == "gate" else None
        self.session = RunSession(job._replace(suite=suite), header, run_store, judge)
        self._executor = TrialExecutor(self.session, self._client, self._override, self._revision, job.suite.cases)
        self._control_prompts = job.control_prompts if suite.cases else ()

    def _select_cases(self, case_ids: tuple[str, ...]) -> Suite:
        """Return the job's suite with only the cases that `case_ids` name, or with all of them if it is empty."""
        suite = self._job.suite
        if not case_ids:
            return suite
        cases = {case.id: case for case in suite.cases}
        selected_cases = (cases.get(case_id) or suite.get_case(case_id) for case_id in case_ids)
        return replace(suite, cases=()).upsert_cases(*selected_cases)

    def _build_resume_key(self, suite: Suite) -> ResumeKey:
        cases_hash = compute_suite_hash(
            "".join((compute_digest(case.request), *compute_task_key(case, self._config)))
            for case in suite.cases
            if not case.is_retry
        )
        target_hash = compute_digest((self._client.key, self._override, self._config.redact, self._options.series))
        return ResumeKey(cases_hash, target_hash, self._config.run.repeat, self._purpose, self._revision.resume_key)

    def _create_header(self, suite: Suite) -> RunRecord:
        target = replace(self._client.identity, prompt_hash=self._override.compute_prompt_hash(suite.cases))
        header = create_run_header("eval", suite, self._job.name, target, get_redactor(self._config.redact))
        is_partial = len(suite.cases) < len(self._job.suite.cases)
        is_exploratory = header.suite.exploratory or is_partial or self._purpose != "gate"
        return replace(
            header,
            suite=replace(header.suite, repeats=self._config.run.repeat, exploratory=is_exploratory),
            series=self._options.series,
            runtime=replace(header.runtime, cache="on" if self._config.run.cache else "off"),
        )

    def _find_continued_run(self) -> RunRecord | None:
        """Return the header of the run that `--rerun errored` or `--resume` continues, or None for a new run."""
        key = self._resume_key
        if self._options.rerun == "errored" and self._last_run and self._last_run.plan == key:
            return self._last_run.header
        if not self._options.resume:
            return None
        runs = [run for run in self._run_store.list_runs() if run.header.source == "eval"]
        match = next((run for run in runs if run.plan == key), None)
        unfinished = next((run for run in runs if run.state != "finished"), None)
        if match and (match.state != "finished" or not unfinished or runs.index(match) < runs.index(unfinished)):
            if match.state != "finished" or _ALREADY_FINISHED_NOTE in match.header.notes:
                return match.header
            return replace(match.header, notes=(*match.header.notes, _ALREADY_FINISHED_NOTE))
        if unfinished is None:
            raise InputError("There is no unfinished run to resume.", "Run without --resume.")
        labels = {
            "cases": "suite",
            "target": "target or prompt",
            "repeat": "number of repeats",
            "purpose": "purpose",
            "revision": self._revision.describe_change(),
        }
        changes = [label for field, label in labels.items() if getattr(unfinished.plan, field) != getattr(key, field)]
        raise InputError(
            f"The unfinished run {unfinished.header.id} had another {' and '.join(changes)}.",
            "Resume with the same suite, options, files and environment, or run without --resume.",
        )

    def _find_rerun_ids(self) -> tuple[str, ...]:
        if self._last_run is None:
            raise InputError("This suite has no earlier run to take cases from.", "Run it once without --rerun.")
        result = "failed" if self._options.rerun == "failed" else "ungraded"
        outcomes = self._run_store.load_record(self._last_run.header.id).outcomes
        matching_ids = {outcome.case for outcome in outcomes if outcome.result == result}
        if not (case_ids := tuple(case.id for case in self._job.suite.cases if case.id in matching_ids)):
            raise self._build_empty_rerun_error()
        return case_ids

    def _build_empty_rerun_error(self) -> DriftlineError:
        return DriftlineError(
            f"No case {self._options.rerun} in the last run, so nothing was selected and nothing was run."
        )

    def _list_pending_trials(self) -> list[TrialSpec]:
        """Return the planned trials that are not stored, and with `--rerun errored` those that ended in an error."""
        error_flags = self._run_store.load_error_flags(self.session.header.id)
        retries_errors = self._options.rerun == "errored"
        specs = [
            TrialSpec(case, repeat)
            for repeat in range(self._config.run.repeat)
            for case in self.session.cases
            if (case.id, repeat) not in error_flags or (retries_errors and error_flags[case.id, repeat])
        ]
        if retries_errors and not specs and not self.session.header.counts.ungraded:
            raise self._build_empty_rerun_error()
        return specs

    @property
    def _max_resample_count(self) -> int:
        return self._config.run.max_resamples if self._client.is_idempotent else 0

    def plan_calls(self) -> DryRun:
        last_error_flags = self._run_store.load_error_flags(self._last_run.header.id) if self._last_run else {}
        specs_by_case: dict[str, list[TrialSpec]] = {}
        for spec in self._list_pending_trials():
            if not self._executor.find_cached_trial(spec):
                specs_by_case.setdefault(spec.case.id, []).append(spec)

        def explain_call(spec: TrialSpec) -> str:
            if last_error_flags.get((spec.case.id, spec.repeat)):
                return "it errored in the last run"
            if not self._config.run.cache:
                return "not run yet" if self._options.resume else "the cache is off"
            was_cached = self._run_store.has_cached_trial(spec.case.id)
            return "the target, prompt or a rule changed" if was_cached else "new or edited"

        def plan_case(specs: list[TrialSpec]) -> PlannedCall:
            case, reason = specs[0].case, explain_call(specs[0])
            call_count = self._executor.estimate_call_count(case)
            reason += f"; a task of about {call_count:,} calls" if call_count > 1 else ""
            return PlannedCall(case.id, truncate_text(case.request.prompt), len(specs) * call_count, reason)

        calls = tuple(map(plan_case, specs_by_case.values()))
        trial_count, call_count = len(self.session.cases) * self._config.run.repeat, sum(call.calls for call in calls)
        control_count = 2 * len(self._control_prompts)
        reused_count = trial_count - sum(map(len, specs_by_case.values()))
        return DryRun(trial_count, call_count, reused_count, self._max_resample_count, calls, control_count)

    async def execute_run(self) -> GateReport:
        session = self.session
        with self._run_store.lock_run(session.header.id), self._revision.track_run():
            specs, stored_count = self._list_pending_trials(), len(self._run_store.load_error_flags(session.header.id))
            async with self._client, session.judge or nullcontext():
                self._run_store.begin_run(session.header, self._resume_key)
                try:
                    await self._execute_and_grade(specs)
                except RunAbortedError as error:
                    session.stop_reason = session.redactor.redact_text(" ".join(str(error).split()))
                    session.assess_cases(session.cases)
            has_inferred_tools = any(map(self._executor.needs_inferred_tools, session.cases))
            session.header = replace(
                session.header, notes=build_task_notes(session, has_inferred_tools=has_inferred_tools)
            )
            # A killed process records no request count, but each trial that it stored took a request.
            runtime = session.header.runtime
            earlier_count = stored_count if runtime.requests is None else runtime.requests
            return finalize_run(
                session,
                request_count=self._client.request_count + earlier_count,
                control_request_count=self._client.control_request_count + runtime.control_requests,
            )

    async def _execute_and_grade(self, specs: list[TrialSpec]) -> None:
        if self._control_prompts:
            await self._execute_with_controls(specs)
        else:
            await self._executor.execute_trials(specs)
        if self._options.rerun == "errored":
            self.session.discard_grader_errors()
        self.session.assess_cases(self.session.cases)
        if self._purpose == "gate":
            await self.session.judge_trials()
            await self._resample_suspects()

    async def _execute_with_controls(self, specs: list[TrialSpec]) -> None:
        """Execute `specs` between two rounds of control requests."""
        session = self.session
        # When a run is continued, an earlier failure still applies to the stored replies, unless it left them ungraded.
        rounds = [control_round for control_round in session.header.target.controls if not control_round.is_ungradable]

        def store_round(control_round: ControlRound) -> None:
            rounds.append(control_round)
            session.header = replace(session.header, target=replace(session.header.target, controls=tuple(rounds)))
            self._run_store.update_header(session.header)

        def build_request(prompt: str) -> Request:
            return self._executor.build_request(Case("control", Request(prompt)))

        self._client.observer = monitor = ControlMonitor(
            self._client, self._control_prompts, build_request, store_round, self._config.run.workers
        )
        try:
            await monitor.send_round("start")
            await self._executor.execute_trials(specs)
            await monitor.send_round("end")
        finally:
            if not all(control_round.passed for control_round in rounds):
                self._run_store.evict_cached_trials(spec.case.id for spec in specs)

    async def _resample_suspects(self) -> None:
        """Request one more reply at a time for each case whose suspect repeats and is not yet confirmed."""
        session, settings = self.session, self._config.run
        stored_trials = self._run_store.load_error_flags(session.header.id)
        budget = self._max_resample_count - sum(repeat >= settings.repeat for _, repeat in stored_trials)
        cases = [case for case in session.cases if case.id in session.assessments]
        if settings.max_calls:
            call_count = max(map(self._executor.estimate_call_count, cases), default=1)
            budget = min(budget, (settings.max_calls - self._client.request_count) // call_count)
        while budget > 0:
            confirmation_counts = compute_confirmation_counts(session.assessments.values())
            remaining_counts = {case.id: self._count_remaining_samples(case, confirmation_counts) for case in cases}
            cases = [
                case
                for case in cases
                if remaining_counts[case.id] > 0 and not any(trial.error for trial in session.load_trials(case))
            ]
            # An incomplete confirmation decides nothing, so only as many cases continue as the budget can complete.
            cases = cases[: budget // max((remaining_counts[case.id] for case in cases), default=1)]
            if not cases:
                return
            specs = [TrialSpec(case, len(session.load_trials(case)), is_resample=True) for case in cases]
            await self._executor.execute_trials(specs, "re-samples")
            budget -= len(cases)
            session.assess_cases(cases)
            await session.judge_trials()

    def _count_remaining_samples(self, case: Case, confirmation_counts: Mapping[str, int]) -> int:
        assessment = self.session.assessments[case.id]
        if assessment.status != "suspect" or not assessment.consistent_signals:
            return 0
        count = min(confirmation_counts.get(signal, MIN_CONFIRMATION_COUNT) for signal in assessment.consistent_signals)
        return count - assessment.reply_count if count <= MAX_CONFIRMING_REPLY_COUNT else 0

    def collect_fresh_replies(self) -> dict[str, tuple[Reply, ...]]:
        """Return the replies, by case id, of each case whose planned trials all have a live and complete reply."""
        fresh_replies = {}
        for case in self.session.cases:
            trials = (trial for trial in self.session.load_trials(case) if not trial.replayed)
            replies = tuple(
                reply for trial in trials if (reply := trial.reply) and not (reply.is_empty or reply.interruption)
            )
            if len(replies) == self._config.run.repeat:
                fresh_replies[case.id] = replies
        return fresh_replies
