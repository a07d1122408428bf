"""Grade existing replies, from a log or an earlier run, without calling the target."""

from collections.abc import Callable

from msgspec.structs import replace

from driftline.core.errors import InputError
from driftline.core.io.sources import LogSource
from driftline.core.models.gate_report import GateReport
from driftline.core.models.import_stats import Tally
from driftline.core.models.messages import Reply
from driftline.core.models.run import RunRecord, TargetIdentity
from driftline.core.models.suite import Case
from driftline.core.models.trial import TrialResult
from driftline.redaction import get_redactor
from driftline.runner.graders import create_judge
from driftline.runner.job import RunJob
from driftline.runner.pairing import LoggedReply, PairedLog, pair_log
from driftline.runner.provenance import create_run_header
from driftline.runner.record_builder import finalize_run
from driftline.runner.session import RunSession
from driftline.runner.store import ResumeKey, RunStore
lazy from driftline.core.execution.coroutines import run_sync

# Returns the trials of a case. A source that has raw replies passes each to the first argument, `screen_reply`.
type TrialLoader = Callable[[Callable[[Case, TrialResult, Reply], TrialResult], Case], list[TrialResult]]


def grade_log(job: RunJob, log: LogSource, run_store: RunStore, baseline_log: Tally | None = None) -> GateReport:
    """Grade the replies in `log` as a new run. `baseline_log` describes the log that the suite was built from."""
    with pair_log(job.suite.cases, log, job.config) as paired_log:
        session = _store_paired_replies(job, paired_log, run_store)
    _grade_stored_trials(session)
    return finalize_run(
        session, pairing=paired_log.pairing, nearest_requests=paired_log.nearest_requests, baseline_log=baseline_log
    )


def _store_paired_replies(job: RunJob, paired_log: PairedLog, run_store: RunStore) -> RunSession:
    replies, reply_counts, system_hashes, ambiguous_reasons, *_ = paired_log
    target = TargetIdentity(
        provider="log",
        prompt_hash=system_hashes.pop() or None if len(system_hashes) == 1 else None,
        deployment=job.config.target.deployment or None,
        tags=job.config.target.tags,
    )
    header = create_run_header("diff", job.suite, job.name, target, get_redactor(job.config.redact))
    header = replace(header, suite=replace(header.suite, repeats=min(reply_counts.values(), default=1)))
    session = RunSession(job, header, run_store, create_judge(job.config, job.options.judge))
    cases = {case.id: case for case in job.suite.cases}

    def build_trial(case_id: str, repeat: int, logged: LoggedReply) -> TrialResult:
        trial = TrialResult(
            case_id,
            repeat,
            logged.reply,
            replayed="the log marks it as cached" if logged.is_cached else "",
            served_model=logged.model,
            resolved=logged.resolved_pseudonyms,
        )
        if logged.raw_reply:
            trial = session.evaluate_raw_reply(cases[case_id], trial, logged.raw_reply)
        return session.screen_reply(cases[case_id], trial, logged.raw_reply or logged.reply)

    for case_id in cases.keys() - reply_counts.keys():
        session.missing_reasons[case_id] = ambiguous_reasons.get(case_id, "no row of the log has this request")
    with run_store.open_transaction():
        run_store.begin_run(header, ResumeKey())
        session.trial_store.save_trials(build_trial(*reply) for reply in replies)
    return session


def regrade_run(original: RunRecord, load_trials: TrialLoader, job: RunJob, run_store: RunStore) -> GateReport:
    """Grade the trials of `original` against the current `job.suite`, as a new run."""
    case_ids, judge = {case.id for case in original.cases}, create_judge(job.config, job.options.judge)
    suite = replace(job.suite, cases=tuple(case for case in job.suite.cases if case.id in case_ids))
    if original.grader.uses_judge and judge is None:
        raise InputError(
            f"The run {original.id} had a judge, and none is configured.", "Set judge.id, or give --judge."
        )
    if not suite.cases:
        raise InputError(f"The run {original.id} has no case of this suite.", "Name its suite with --suite.")
    header = create_run_header("regrade", suite, original.suite.name, original.target, get_redactor(job.config.redact))
    header = replace(
        header,
        suite=replace(header.suite, repeats=original.suite.repeats, exploratory=original.suite.exploratory),
        series=original.series,
        runtime=replace(header.runtime, cache=original.runtime.cache),
        notes=(f"These are the replies of the run {original.id}, graded again.",),
    )
    session = RunSession(job._replace(suite=suite), header, run_store, judge)
    with run_store.open_transaction():
        run_store.begin_run(header, ResumeKey())
        for case in suite.cases:
            trials = load_trials(session.screen_reply, case)
            session.trial_store.save_trials(session.grader.reset_grade(case, trial) for trial in trials)
    _grade_stored_trials(session)
    return finalize_run(session)


def _grade_stored_trials(session: RunSession) -> None:
    session.assess_cases(session.cases)
    if (judge := session.judge) is None:
        return

    async def judge_trials() -> None:
        async with judge:
            await session.judge_trials()

    run_sync(judge_trials())
