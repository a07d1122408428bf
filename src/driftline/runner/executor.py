"""Execute trials from the reply cache or the target, and redact and store each result on arrival."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from driftline.core.config.settings import Config
from driftline.core.errors import InputError
from driftline.core.execution import progress
from driftline.core.execution.coroutines import run_concurrently
from driftline.core.models.base import Record
from driftline.core.models.messages import Reply, Request, Tool
from driftline.core.models.suite import Case
from driftline.core.models.trial import TrialResult, compute_baseline_hash
from driftline.core.text.hashing import compute_digest
from driftline.providers.targets import TargetClient, TargetError
from driftline.providers.targets.template import PROMPT_PLACEHOLDER, fill_text
from driftline.redaction import list_pseudonym_spellings, restore_pseudonyms, substitute_test_accounts
from driftline.redaction.translation import find_pseudonyms
from driftline.runner.revisions.target_revision import TargetRevision
from driftline.runner.session import RunSession
from driftline.runner.tasks.conversation import TaskConversation, count_baseline_steps
from driftline.runner.tasks.recorded_results import RecordedResults, list_user_messages
from driftline.runner.tasks.tool_inference import infer_tools

_MAX_ERROR_CHARACTERS = 500


class PromptOverride(Record, frozen=True):
    """The prompt under test. `system` and `tools` replace a request's own, and `prompt` is a template around it."""

    system: str | None = None
    prompt: str | None = None
    tools: tuple[Tool, ...] = ()

    def __post_init__(self) -> None:
        if self.prompt is not None and PROMPT_PLACEHOLDER not in self.prompt:
            raise InputError(
                f"The prompt template has no {PROMPT_PLACEHOLDER}.", "Add it where each case's prompt is inserted."
            )

    def apply_override(self, request: Request) -> Request:
        if self.system is None and self.prompt is None and not self.tools:
            return request
        return replace(
            request,
            system=request.system if self.system is None else self.system,
            prompt=request.prompt if self.prompt is None else fill_text(self.prompt, {"prompt": request.prompt}),
            tools=self.tools or request.tools,
        )

    def compute_prompt_hash(self, cases: Sequence[Case]) -> str | None:
        """Hash the template and the system text. Return None if there is no template and no common system text."""
        systems = {case.request.system for case in cases} if self.system is None else {self.system}
        system = systems.pop() if len(systems) == 1 else ""
        return compute_digest((system, self.prompt)) if self.prompt else compute_digest(system) if system else None


class TrialSpec(NamedTuple):
    case: Case
    repeat: int
    is_resample: bool = False


def compute_task_key(case: Case, config: Config) -> tuple[str, ...]:
    """Return a hash of what determines the later requests of `case`, or () if it is a single call."""
    if count_baseline_steps(case) == 1:
        return ()
    return (compute_digest((compute_baseline_hash(case), config.run.max_steps, config.tools)),)


class TrialExecutor:
    """Executes the trials of `session`. `suite_cases` are all cases of the suite, also those that are not selected."""

    def __init__(
        self,
        session: RunSession,
        client: TargetClient,
        override: PromptOverride,
        revision: TargetRevision,
        suite_cases: Sequence[Case],
    ) -> None:
        self._suite_cases = suite_cases
        self._session, self._config, self._client, self._override = session, session.config, client, override
        self._revision, self._target_key = revision, (client.key, revision.cache_key)
        self._accounts = self._config.redact.stand_ins
        # A key that is not a pseudonym cannot be looked up from a case, so it applies to every case.
        self._common_accounts = {
            text: value for text, value in self._accounts.items() if list_pseudonym_spellings(text) != (text,)
        }

    def _get_accounts(self, case: Case) -> dict[str, str]:
        """Return the test accounts for the pseudonyms in `case` and in the prompt under test."""
        if not self._accounts:
            return {}
        pseudonyms = list_pseudonym_spellings((case, self._override))
        return self._common_accounts | {text: self._accounts[text] for text in pseudonyms if text in self._accounts}

    def _is_task(self, case: Case) -> bool:
        is_application_task = self._session.suite.unit == "task" and not self._client.is_model
        return case.probe is None and (is_application_task or count_baseline_steps(case) > 1)

    def needs_inferred_tools(self, case: Case) -> bool:
        """Return whether `case` calls tools that a model target would not be offered."""
        if not self._client.is_model or case.request.tools or self._override.tools:
            return False
        return any(step.reply.tool_calls for baseline in case.baselines for step in baseline.steps)

    @cached_property
    def _inferred_tools(self) -> tuple[Tool, ...]:
        return infer_tools(self._suite_cases, self._session.pipeline.tools)

    def estimate_call_count(self, case: Case) -> int:
        """Return the number of requests in one trial of `case`, if the target follows the longest baseline."""
        if not self._client.is_model:
            return 1 + max((len(list_user_messages(baseline)) for baseline in case.baselines), default=0)
        step_count = count_baseline_steps(case)
        return min(step_count, self._config.run.max_steps or step_count)

    def _build_first_request(self, case: Case) -> Request:
        request = self._override.apply_override(case.request)
        return replace(request, tools=self._inferred_tools) if self.needs_inferred_tools(case) else request

    def build_request(self, case: Case) -> Request:
        request, accounts = self._build_first_request(case), self._get_accounts(case)
        return substitute_test_accounts(request, accounts) if accounts else request

    def _compute_cache_key(self, spec: TrialSpec) -> str:
        redact = replace(self._config.redact, stand_ins=self._get_accounts(spec.case))
        request, task_key = self.build_request(spec.case), compute_task_key(spec.case, self._config)
        return compute_digest((self._target_key, request, spec.case.id, spec.repeat, redact, *task_key))

    def find_cached_trial(self, spec: TrialSpec) -> TrialResult | None:
        run_store = self._session.run_store
        trial = run_store.load_cached_trial(self._compute_cache_key(spec)) if self._config.run.cache else None
        return trial if trial and self._session.can_replay(spec.case, trial) else None

    async def execute_trials(self, specs: Sequence[TrialSpec], progress_noun: str = "tries") -> None:
        counts: Counter[str] = Counter()

        def format_progress() -> str:
            kinds = ", ".join(f"{counts[kind]:,} {kind}" for kind in ("live", "replayed", "errored"))
            return f"{counts.total():,} of {len(specs):,} {progress_noun}: {kinds}"

        async def execute_trial(spec: TrialSpec) -> None:
            if cached_trial := self.find_cached_trial(spec):
                trial = replace(cached_trial, replayed="driftline's cache", resample=spec.is_resample)
                self._session.save_trial(self._session.grader.reset_grade(spec.case, trial))
            else:
                trial = await self._session.receive_trial(spec.case, *await self._call_target(spec))
                if self._config.run.cache and trial.reply:
                    self._session.run_store.cache_trial(self._compute_cache_key(spec), trial)
            counts["errored" if trial.reply is None else "replayed" if trial.replayed else "live"] += 1
            progress.report_progress(format_progress)

        await run_concurrently(specs, execute_trial, self._count_workers(specs))

    def _count_workers(self, specs: Sequence[TrialSpec]) -> int:
        """Start only as many tasks at once as `max_calls` can complete, because an unfinished task is not stored."""
        settings = self._config.run
        if not (settings.max_calls and specs):
            return settings.workers
        call_count = max(self.estimate_call_count(spec.case) for spec in specs)
        return max(1, min(settings.workers, settings.max_calls // call_count))

    async def _call_target(self, spec: TrialSpec) -> tuple[TrialResult, Reply | None]:
        """Return the redacted trial, and the target's reply, which is None after an error."""
        case, redactor, accounts = spec.case, self._session.redactor, self._get_accounts(spec.case)
        task = None
        try:
            if self._is_task(case):
                task = TaskConversation(
                    case, self._client, RecordedResults(case, self._session.pipeline.tools), accounts
                )
                response = await task.execute_task(self._build_first_request(case), self._config.run.max_steps)
            else:
                response = await self._client.send_request(self.build_request(case))
        except TargetError as error:
            message = redactor.redact_text(str(error))[:_MAX_ERROR_CHARACTERS]
            return TrialResult(
                case.id, spec.repeat, error=message, resample=spec.is_resample, tokens=task.tokens if task else None
            ), None
        finally:
            self._revision.record_call()
        raw_reply = restore_pseudonyms(response.reply, accounts) if accounts else response.reply
        _, (redacted_reply,) = redactor.redact_exchange(case.request, (raw_reply,))
        trial = TrialResult(
            case.id,
            spec.repeat,
            redacted_reply,
            replayed=response.cache_hit_reason,
            resample=spec.is_resample,
            served_model=response.served_model,
            fingerprint=response.fingerprint,
            tokens=task.tokens if task else response.tokens,
            is_call_path_missing=response.is_call_path_missing,
            # Before redaction, a task has only the suite's own pseudonyms, from recorded messages and test accounts.
            resolved=tuple(pseudonym.text for pseudonym in find_pseudonyms(raw_reply)) if task else (),
        )
        return self._session.evaluate_raw_reply(case, trial, raw_reply), response.reply
