"""Collectors, items and hooks. Suites run in the controller before the first test; an item reports its outcome."""

import json
import os
import tempfile
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path
from typing import Any

import pytest

lazy from driftline.frontends.pytest_plugin.suite_run import SuiteRun


class SuiteFile(pytest.File):
    def __init__(self, *, hooks: SuiteHooks, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.hooks = hooks
        self.add_marker("driftline")

    def collect(self) -> Iterator[pytest.Item]:
        for name in self.hooks.test_names[str(self.path)]:
            yield SuiteTest.from_parent(self, name=name, hooks=self.hooks)


class SuiteTest(pytest.Item):
    def __init__(self, *, hooks: SuiteHooks, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._hooks = hooks

    def setup(self) -> None:
        # pytest reports an exception as an error, rather than a failure, only during setup.
        if not self.config.option.setuponly:
            self._raise_on_status("error")

    def runtest(self) -> None:
        self._raise_on_status("failed", "skipped")

    def _raise_on_status(self, *statuses: str) -> None:
        status, message = self._hooks.get_outcome(self.nodeid)
        if status in statuses:
            raise (
                pytest.skip.Exception(message) if status == "skipped" else pytest.fail.Exception(message, pytrace=False)
            )

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


class SuiteHooks:
    """Under pytest-xdist, workers receive the test names from the controller and read the outcomes from a file."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._argument_paths = [config.invocation_params.dir / arg.partition("::")[0] for arg in config.args]
        self._controller_input = getattr(config, "workerinput", {}).get("driftline")
        self._runs: list[SuiteRun] = []
        self._outcomes: dict[str, tuple[str, str]] | None = None
        self._outcomes_file: Path | None = None
        self.test_names: dict[str, list[str]] = self._controller_input["names"] if self._controller_input else {}

    def _get_node_id(self, path: Path) -> str:
        return Path(os.path.relpath(path, self._config.rootpath)).as_posix()

    def _list_suite_paths(self) -> list[Path]:
        """Return the suites to run. Like test files, `driftline_suites` is filtered by the path arguments."""
        config = self._config
        uses_testpaths = config.args_source is pytest.Config.ArgsSource.TESTPATHS
        argument_paths = [_normalize_path(path) for path in self._argument_paths]
        ini_paths = map(_normalize_path, config.getini("driftline_suites"))
        paths = [_normalize_path(config.invocation_params.dir / name) for name in config.option.driftline]
        paths += [path for path in ini_paths if uses_testpaths or any(map(path.is_relative_to, argument_paths))]
        return list(dict.fromkeys(paths))

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        if not self._controller_input and (paths := self._list_suite_paths()):
            self._runs = [SuiteRun(path, self._get_node_id(path), self._config) for path in paths]
            self.test_names = {str(run.path): run.test_names for run in self._runs}

    def _create_collector(self, path: Path, parent: pytest.Collector) -> SuiteFile:
        return SuiteFile.from_parent(parent, path=path, nodeid=self._get_node_id(path), hooks=self)

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> SuiteFile | None:
        is_argument = str(file_path) in self.test_names and parent.session.isinitpath(file_path)
        return self._create_collector(file_path, parent) if is_argument else None

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if isinstance(collector, pytest.Session):
            other_paths = (path for path in map(Path, self.test_names) if not collector.isinitpath(path))
            report.result.extend(self._create_collector(path, collector) for path in other_paths)
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        is_aborted = session.testsfailed and not self._config.option.continue_on_collection_errors
        if session.items and not (self._controller_input or is_aborted):
            self._run_suites(item.nodeid for item in session.items)
        return (yield)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        if self._outcomes_file is None:
            directory = tempfile.TemporaryDirectory(prefix="driftline-")
            self._config.add_cleanup(directory.cleanup)
            self._outcomes_file = Path(directory.name, "outcomes.json")
        node.workerinput["driftline"] = {"names": self.test_names, "outcomes": str(self._outcomes_file)}

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Iterable[str]) -> None:
        if self._outcomes is None and self._outcomes_file:
            self._run_suites(ids)
            self._outcomes_file.write_text(json.dumps(self._outcomes))

    def _run_suites(self, node_ids: Iterable[str]) -> None:
        self._outcomes, selected_ids = {}, set(node_ids)
        if self._config.option.collectonly or self._config.option.setuponly:
            return
        for run in self._runs:
            self._outcomes |= run.run_tests(selected_ids)

    def get_outcome(self, node_id: str) -> tuple[str, str]:
        if self._outcomes is None and self._controller_input:
            self._outcomes = json.loads(Path(self._controller_input["outcomes"]).read_bytes())
        return (self._outcomes or {}).get(node_id, ("error", "Not judged: it was not among the selected tests."))

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        for run in self._runs:
            if run.summary:
                terminalreporter.section(f"driftline: {run.node_id}")
                terminalreporter.line(run.summary)


def _normalize_path(path: Path) -> Path:
    """Return `path` in pytest's form: absolute, with symbolic links unresolved."""
    return Path(os.path.normpath(path.absolute()))
