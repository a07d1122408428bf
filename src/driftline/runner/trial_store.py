"""The trials of one run: always in the run store, and also in memory until they exceed a size limit."""

from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from driftline.core.models.suite import Case
from driftline.core.models.trial import TrialResult, compute_baseline_hash
from driftline.runner.store import RunStore

_MAX_BUFFER_CHARACTERS = 30_000_000
_TRIAL_OVERHEAD_CHARACTERS = 300


class TrialStore:
    """A trial of one of `cases` gets its `baseline_hash` when it is first saved."""

    def __init__(self, run_store: RunStore, run_id: str, cases: Iterable[Case]) -> None:
        self._cases = {case.id: case for case in cases}
        self._run_store, self._run_id = run_store, run_id
        self._buffer: dict[str, dict[int, TrialResult]] | None = None if run_store.load_error_flags(run_id) else {}
        self._character_count = 0

    def load_trials(self, case_id: str) -> list[TrialResult]:
        """Return the trials of `case_id`, ordered by repeat."""
        if self._buffer is None:
            return self._run_store.load_trials(self._run_id, case_id)
        trials = self._buffer.get(case_id, {})
        return [trials[repeat] for repeat in sorted(trials)]

    def save_trials(self, trials: Iterable[TrialResult]) -> None:
        self._run_store.save_trials(self._run_id, map(self._buffer_trial, trials))

    def _buffer_trial(self, trial: TrialResult) -> TrialResult:
        if not trial.baseline_hash and (case := self._cases.get(trial.case)):
            trial = replace(trial, baseline_hash=compute_baseline_hash(case))
        if self._buffer is not None:
            self._buffer.setdefault(trial.case, {})[trial.repeat] = trial
            if reply := trial.reply:
                is_text_only = not (reply.tool_calls or reply.steps)
                self._character_count += len(reply.text if is_text_only else msgspec.json.encode(reply))
            self._character_count += _TRIAL_OVERHEAD_CHARACTERS
            self._buffer = self._buffer if self._character_count < _MAX_BUFFER_CHARACTERS else None
        return trial
