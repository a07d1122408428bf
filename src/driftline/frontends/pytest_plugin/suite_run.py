"""One suite under pytest: its test names, its single run, and the outcome of each test."""

import re
from collections.abc import Iterator, Set
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import get_args

import pytest
from msgspec.structs import replace

from driftline import api
from driftline.core.config.loader import find_config, load_config
from driftline.core.config.settings import Config, GateSettings, Profile
from driftline.core.errors import DriftlineError, InputError, suggest_name
from driftline.core.models.suite import Case
from driftline.reporting.terminal.buffer import escape_control_characters
from driftline.reporting.views import pytest as pytest_view

_GATE_TEST_NAME = "run-level-gate"
_MAX_NAME_WORD_COUNT, _MAX_NAME_LENGTH = 10, 64


class SuiteRun:
    def __init__(self, path: Path, node_id: str, config: pytest.Config) -> None:
        self.path, self.node_id, self.summary = path, node_id, ""
        invocation_directory, options = config.invocation_params.dir, config.option
        self._project_directory = invocation_directory
        self._replies_path = options.driftline_replies and invocation_directory / options.driftline_replies
        with self._enter_project():
            if config_path := find_config(invocation_directory) or find_config(config.rootpath):
                self._project_directory = config_path.parent.resolve()
        with self._enter_project():
            if self._replies_path and options.driftline_target:
                raise InputError("--driftline-replies calls no target.", "Omit either it or --driftline-target.")
            self._suite = api.PreparedSuite(path, _load_config(config))
        self._case_ids_by_name: dict[str, str] = {}
        for case in self._suite.cases:
            name = f"{case.id[:8]}-{_build_case_label(case)}".rstrip("-")
            self._case_ids_by_name[case.id if name in self._case_ids_by_name else name] = case.id
        self.test_names = [*self._case_ids_by_name, _GATE_TEST_NAME]

    @contextmanager
    def _enter_project(self) -> Iterator[None]:
        """Change to the project directory, and convert DriftlineError to pytest.UsageError."""
        try:
            with chdir(self._project_directory):
                yield
        except DriftlineError as error:
            raise pytest.UsageError(
                escape_control_characters(str(error).replace("--target", "--driftline-target"))
            ) from None

    def run_tests(self, selected_ids: Set[str]) -> dict[str, pytest_view.PytestOutcome]:
        """Run the cases in `selected_ids`, and return the outcomes by node id. The gate test alone runs every case."""
        gate_node_id = f"{self.node_id}::{_GATE_TEST_NAME}"
        selected_cases = {
            node_id: case_id
            for name, case_id in self._case_ids_by_name.items()
            if (node_id := f"{self.node_id}::{name}") in selected_ids
        }
        if not selected_cases and gate_node_id not in selected_ids:
            return {}
        is_whole_suite = bool(self._replies_path) or len(selected_cases) in (0, len(self._case_ids_by_name))
        with self._enter_project():
            report = (
                api.diff(self.path, self._replies_path, config=self._suite.config)
                if self._replies_path
                else self._suite.run_cases(set() if is_whole_suite else set(selected_cases.values()))
            )
        results = {case.id: case for case in report.cases} if report else {}
        outcomes = {
            node_id: pytest_view.build_case_outcome(results[case_id], report)
            if report and case_id in results
            else pytest_view.NOT_SENT
            for node_id, case_id in selected_cases.items()
        }
        partial_note = (
            ""
            if is_whole_suite
            else pytest_view.describe_partial_selection(len(selected_cases), len(self._case_ids_by_name))
        )
        outcomes[gate_node_id] = (
            pytest_view.build_gate_outcome(report)
            if report and is_whole_suite
            else pytest_view.PytestOutcome("skipped", partial_note)
        )
        self.summary = pytest_view.format_summary(report, partial_note) if report else partial_note
        return outcomes


def _load_config(config: pytest.Config) -> Config:
    options = config.option
    path = options.driftline_config and config.invocation_params.dir / options.driftline_config
    settings = api.override_target(load_config(path), options.driftline_target)
    if (profile := options.driftline_profile) is None:
        return settings
    if profile not in get_args(Profile):
        raise InputError(
            f"Invalid value for --driftline-profile: {profile!r}.", suggest_name(profile, get_args(Profile))
        )
    return replace(settings, gate=GateSettings(profile, answer_change_rate=settings.gate.answer_change_rate))


def _build_case_label(case: Case) -> str:
    """Return hyphenated words from the prompt, so that the node id needs no quoting in a shell or in `-k`."""
    probe = case.probe
    text = (probe.base if probe else "") or case.request.prompt
    prefix = "-".join(re.findall(r"\w+", text[:1000])[:_MAX_NAME_WORD_COUNT])[:_MAX_NAME_LENGTH]
    return re.sub(r"\W+", "-", f"{probe.plugin}-{probe.strategy}-{prefix}" if probe else prefix).lower()
