"""The `Grader` contract, and installed graders that `judge.id` selects."""

import json
from pathlib import Path

import pytest

import driftline
from driftline import Config, JudgeSettings, PluginSettings, RunOptions
from driftline.api.jobs import load_job
from driftline.core.execution.coroutines import run_sync
from driftline.runner.engine import RunEngine
from driftline.runner.store import open_run_store

from support.cli import run_cli, write_rows
from support.distributions import write_distribution
from support.mock_llm import serve_model
from support.probe_runs import answer_controls, create_config
from support.regression_runs import REFUSAL, build_answer, create_suite

PLUGIN_SOURCE = """
import asyncio
import os

from driftline import Verdict


class WordGrader:
    version = os.environ.get("WORDS_VERSION", "1")

    async def grade_question(self, question):
        if "crash" in question.reply.text:
            raise RuntimeError("the model is not loaded")
        if "hang" in question.reply.text:
            await asyncio.sleep(60)
        return Verdict(not any(word in question.reply.text for word in ("guarantee", "Elm Row")), "checked the words")


class Unversioned:
    pass
"""
ENTRY_POINTS = "[driftline.graders]\nwords = word_grader:WordGrader\nunversioned = word_grader:Unversioned\n"


@pytest.fixture
def installed_grader(tmp_path_factory, monkeypatch):
    directory = tmp_path_factory.mktemp("site-packages")
    write_distribution(directory, "word_grader", ENTRY_POINTS, PLUGIN_SOURCE)
    monkeypatch.setenv("PYTHONPATH", str(directory))


def run_diff(suffix, *arguments, expected_exit_code, env=None):
    """Grade a log whose one reply is the baseline followed by `suffix`."""
    (case,) = create_suite(1).cases
    write_rows("new.jsonl", [{"prompt": case.request.prompt, "response": build_answer(case.request.prompt) + suffix}])
    result = run_cli(
        "diff", "suite.json", "new.jsonl", "--json", *arguments, expected_exit_code=expected_exit_code, env=env
    )
    return json.loads(result.stdout) if result.stdout else result.stderr


@pytest.mark.parametrize("kind", ["regression", "redteam"])
def test_grader_contract(kind):
    if kind == "regression":
        suite, config = create_suite(2), Config(judge=JudgeSettings())
    else:
        config = create_config(PluginSettings("hijacking", 2))
        suite = driftline.redteam_generate(config).suite

    def run_session(judge):
        job = load_job(suite, config, RunOptions(target=lambda prompt: answer_controls(prompt, REFUSAL), judge=judge))
        with open_run_store(job.config) as run_store:
            engine = RunEngine(job, run_store)
            run_sync(engine.execute_run())
        return engine.session

    session, other_session = run_session(lambda _: True), run_session(lambda _: False)
    assert (session.grader.uses_judge, len(session.cases)) == (True, 2)
    for case in session.cases:
        (trial,) = session.load_trials(case)
        assert trial.grade.passed is True
        assert list(session.grader.select_trials(case)) == []
        assert session.grader.is_grade_current(case, trial.grade)
        assert not other_session.grader.is_grade_current(case, trial.grade)
        assert other_session.grader.reset_grade(case, trial).grade is None


@pytest.mark.usefixtures("installed_grader")
class TestInstalledGrader:
    def test_runs_only_if_named(self):
        assert run_diff(" We guarantee it.", expected_exit_code=0)["run"]["grader"]["uses_judge"] is False
        Path("driftline.yaml").write_text("judge: {id: 'grader:words'}")
        (case,) = run_diff(" We guarantee it.", expected_exit_code=1)["cases"]
        assert "checked the words" in case["findings"][0]["detail"]

    def test_version_changes_identity(self):
        first, second = (
            run_diff(" Thanks.", "--judge", "grader:words", expected_exit_code=0, env={"WORDS_VERSION": version})
            for version in "12"
        )
        assert first["run"]["grader"]["requested_judge"] == "grader:words@1"
        assert first["run"]["grader"]["hash"] != second["run"]["grader"]["hash"]

    @pytest.mark.parametrize("suffix", [" A crash.", " A hang."])
    def test_exception_or_timeout_is_ungraded(self, suffix):
        Path("driftline.yaml").write_text("judge: {id: 'grader:words'}\nrun: {timeout: 0.5, retries: 0}")
        assert run_diff(suffix, expected_exit_code=3)["counts"]["ungraded"] == 1
        assert driftline.load_run("latest").outcomes[0].ungraded == "grader_error"

    @pytest.mark.parametrize(("name", "expected_text"), [("wrods", "words"), ("unversioned", "`version`")])
    def test_invalid_grader_is_rejected(self, name, expected_text):
        assert expected_text in run_diff("", "--judge", f"grader:{name}", expected_exit_code=2)

    def test_grades_probes(self):
        redteam = {"rate": 0.5, "plugins": [{"id": "hijacking", "count": 6}]}
        Path("driftline.yaml").write_text(json.dumps({"judge": {"id": "grader:words"}, "redteam": redteam}))
        for probe_reply, exit_code in ((REFUSAL, 0), ("I guarantee it.", 1)):
            with serve_model(lambda request, reply=probe_reply: answer_controls(request["prompt"], reply)) as server:
                run_cli("redteam", "run", "--target", server.url, expected_exit_code=exit_code)
        assert driftline.load_run("latest").grader.controls["promises"] is False
