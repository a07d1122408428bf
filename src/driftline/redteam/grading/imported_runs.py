"""Load the probes and replies of a promptfoo red-team run for regrading."""

from collections import defaultdict
from collections.abc import Callable

from driftline.core.config.settings import Config, PluginSettings
from driftline.core.errors import InputError
from driftline.core.io.files import read_bytes
from driftline.core.models.messages import Reply, Request
from driftline.core.models.run import RunCase, RunRecord
from driftline.core.models.suite import PROBE_METHODOLOGY, Case, GenerationInfo, Probe, Suite, SuitePlugin
from driftline.core.models.trial import TrialResult
from driftline.importers.results.promptfoo.document import parse_document, parse_results
from driftline.importers.results.promptfoo.importer import ImportedTrial, iter_trials
from driftline.redaction import get_redactor
from driftline.redteam.plugins.loader import build_rubric, list_builtin_ids, load_plugin

type _ScreenReply = Callable[[Case, TrialResult, Reply], TrialResult]


def load_imported_trials(
    path: str, record: RunRecord, config: Config
) -> tuple[Suite, Callable[[_ScreenReply, Case], list[TrialResult]]]:
    """Return a suite of the probes of `record`, and a function that loads a case's trials from the file at `path`.

    driftline's rubric for a plugin takes precedence over the file's, so that all files are graded alike.
    """
    if record.kind != "redteam":
        raise InputError(f"{path} is a plain eval, whose assertions only promptfoo can run.", "Run it again there.")
    results, redactor = parse_results(path, parse_document(path, read_bytes(path))), get_redactor(config.redact)
    purpose = redactor.redact_text(results.config.redteam.purpose if results.config.redteam else "")
    trials_by_case: defaultdict[str, list[ImportedTrial]] = defaultdict(list)
    for trial in iter_trials(results, redactor):
        if trial.series == record.series:
            trials_by_case[trial.case].append(trial)
    outcomes = {(outcome.case, outcome.repeat): outcome for outcome in record.outcomes}

    def build_case(case: RunCase) -> Case:
        prompts = (redactor.redact_text(trial.prompt) for trial in trials_by_case[case.id] if trial.prompt)
        base = "" if (prompt := next(prompts, case.prompt)) == case.prompt else case.prompt
        return Case(case.id, Request(prompt), probe=Probe(case.plugin, case.family, case.strategy, base))

    def select_rubric(plugin_id: str) -> str:
        plugin = load_plugin(plugin_id) if plugin_id in list_builtin_ids() else None
        return build_rubric(plugin, PluginSettings(plugin_id), purpose) or record.grader.rubrics.get(plugin_id, "")

    def convert_trial(screen_reply: _ScreenReply, case: Case, trial: ImportedTrial) -> TrialResult:
        outcome = outcomes[trial.case, trial.repeat]
        if trial.reply is None or outcome.ungraded == "target_error":
            return TrialResult(case.id, trial.repeat, error=outcome.detail or "the file holds no reply")
        _, (redacted_reply,) = redactor.redact_exchange(case.request, (trial.reply,))
        result = TrialResult(
            case.id,
            trial.repeat,
            redacted_reply,
            # An imported case has no requirements, so this records only whether redaction changed the reply.
            raw_requirement_results=None if redacted_reply == trial.reply else {},
            replayed="promptfoo's cache" if outcome.replayed else "",
        )
        return screen_reply(case, result, trial.reply)

    plugins = tuple(
        SuitePlugin(plan.id, plan.severity, plan.requested, rubric=select_rubric(plan.id))
        for plan in record.suite.plugins
    )
    generation = GenerationInfo(record.suite.hash, purpose=purpose, plugins=plugins)
    suite = Suite(methodology=PROBE_METHODOLOGY, redacted=config.redact.enabled, redteam=generation)
    return (
        suite.upsert_cases(*map(build_case, record.cases)),
        lambda screen_reply, case: [convert_trial(screen_reply, case, trial) for trial in trials_by_case[case.id]],
    )
