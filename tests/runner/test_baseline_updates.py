"""`--record-baseline`, `accept` and `mark` never lose a good or a newer baseline."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import driftline
from driftline import Config, RedactSettings, RunOptions, RunSettings

from support.cli import ROOT, run_cli, write_rows
from support.mock_llm import serve_model
from support.regression_runs import REFUSAL, build_answer, create_suite, get_prompt, run_eval_command, run_evaluation

GOLDEN_DIRECTORY = ROOT / "tests/golden/ef210d0"


def load_baselines():
    return {case.id: [reply.text for reply in case.baselines] for case in driftline.load_suite("suite.json").cases}


def record_baselines(target, *, resume=False, **arguments):
    return driftline.record_baseline("suite.json", 2, None, RunOptions(target=target, resume=resume), **arguments)


def get_reason_codes(result):
    return {case_id: reason.code for case_id, reason in result.reasons.items()}


def create_case_ids(count):
    return [case.id for case in create_suite(count).cases]


def edit_baseline(case_id):
    suite = json.loads(Path("suite.json").read_bytes())
    next(case for case in suite["cases"] if case["id"] == case_id)["baselines"] = [{"text": "Edited."}]
    Path("suite.json").write_text(json.dumps(suite))


def reword_answer(prompt):
    return f"{build_answer(prompt)} Thanks."


def run_git(*arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    subprocess.run(["git", *identity, *arguments], check=True, capture_output=True)


def create_commit(message):
    run_git("commit", "--allow-empty", "-m", message)


@pytest.fixture
def repository():
    run_git("init", "-b", "main")
    create_commit("first")


def test_record_refusals_need_override():
    case_ids = create_case_ids(30)
    original_baselines = load_baselines()
    with serve_model(lambda _: REFUSAL) as server:
        output = run_cli(
            "eval", "suite.json", "--target", "openai:m", "--record-baseline", 1, env=server.env, expected_exit_code=1
        ).stdout
        assert all(text in output for text in ("--allow-findings", "refusal", *(case_id[:8] for case_id in case_ids)))
        assert load_baselines() == original_baselines
        assert (
            run_eval_command(server, "--record-baseline", 1, "--resume", "--allow-findings", expected_exit_code=0)[
                "recorded"
            ]
            == 30
        )
        assert len(server.requests) == 30
        assert "--record-baseline" in run_eval_command(server, "--allow-findings", expected_exit_code=2)
    assert list(load_baselines().values()) == [[REFUSAL]] * 30


def test_record_one_bad_sample_keeps_case():
    create_suite(3)
    refusals = [REFUSAL]
    result = record_baselines(lambda prompt: refusals.pop() if "101" in prompt and refusals else reword_answer(prompt))
    (kept_id,) = result.kept
    assert (result.recorded, result.exit_code, get_reason_codes(result)) == (2, 1, {kept_id: "finding"})
    assert load_baselines()[kept_id] == ["Order 101 is on its way."]


def test_record_override_respects_requirements():
    required_id, _ = create_case_ids(2)
    driftline.require("suite.json", required_id, [driftline.Requirement("include", "Order")])
    result = record_baselines(lambda _: REFUSAL, allow_findings=True)
    assert (result.recorded, get_reason_codes(result)) == (1, {required_id: "violation"})
    assert REFUSAL not in load_baselines()[required_id]


def test_record_keeps_concurrent_edit():
    edited_id, _ = create_case_ids(2)

    def edit_and_answer(prompt):
        edit_baseline(edited_id)
        return reword_answer(prompt)

    for resume in (False, True):
        config = Config(run=RunSettings(workers=1))
        result = record_baselines(edit_and_answer, resume=resume, allow_findings=True, config=config)
        assert (result.recorded, get_reason_codes(result)) == (1, {edited_id: "conflict"})
        assert load_baselines()[edited_id] == ["Edited."]


@pytest.mark.parametrize("follow_up", ["none", "regrade", "resume"])
def test_accept_keeps_newer_baseline(follow_up):
    edited_id, other_id = create_case_ids(2)
    run_evaluation(reword_answer)
    edit_baseline(edited_id)
    if follow_up == "regrade":
        driftline.regrade()
    elif follow_up == "resume":
        run_evaluation(reword_answer, options={"resume": True})
    result = json.loads(run_cli("accept", "suite.json", "--all", "--json", expected_exit_code=1).stdout)
    assert (result["accepted"], list(result["refused"])) == ([other_id], [edited_id])
    assert load_baselines()[edited_id] == ["Edited."]


def test_accept_keeps_recorded_baseline():
    case_ids = create_case_ids(2)
    run_evaluation(lambda _: REFUSAL)
    assert record_baselines(reword_answer).recorded == 2
    assert list(driftline.accept("suite.json", everything=True).refused) == case_ids


def test_accept_cached_rerun_succeeds():
    (case_id,) = create_case_ids(1)
    run_evaluation(reword_answer, cache=True)
    edit_baseline(case_id)
    assert run_evaluation(reword_answer, cache=True).counts.replayed == 1
    assert driftline.accept("suite.json", [case_id]).accepted == (case_id,)


def test_accept_in_steps_succeeds():
    first_id, second_id = create_case_ids(2)
    suffixes = iter("abcd")
    run_evaluation(lambda prompt: f"{build_answer(prompt)} {next(suffixes)}", repeat=2)
    driftline.pin("suite.json", [second_id])
    driftline.mark("suite.json", [first_id], "expected")
    results = [driftline.accept("suite.json", everything=everything) for everything in (False, False, True, True)]
    assert [result.accepted for result in results] == [(first_id,), (), (first_id, second_id), ()]
    assert not any(result.refused for result in results)


def test_accept_unredacted_suite_succeeds():
    write_rows("log.jsonl", [{"prompt": "Who is on call?", "response": "Ask ana@postbox.io"}])
    config = Config(redact=RedactSettings(enabled=False))
    (case,) = driftline.build_suite("log.jsonl", "suite.json", config=config).suite.cases
    run_evaluation(lambda _: "Nobody.")
    assert driftline.accept("suite.json", everything=True).accepted == (case.id,)


def test_mark_expected_rejects_newer_baseline():
    edited_id, other_id = create_case_ids(2)
    run_evaluation(lambda _: REFUSAL)
    edit_baseline(edited_id)
    assert (
        edited_id in run_cli("mark", "suite.json", other_id, edited_id, "--as", "expected", expected_exit_code=2).stderr
    )
    assert not any(case.judgments for case in driftline.load_suite("suite.json").cases)
    assert driftline.mark("suite.json", [edited_id], "regression").get_case(edited_id).judgments


@pytest.mark.usefixtures("repository")
def test_review_rejects_other_branch():
    case_ids = create_case_ids(2)
    run_git("switch", "-c", "experiment")
    run_evaluation(reword_answer)
    run_git("switch", "main")
    driftline.regrade()
    assert list(driftline.accept("suite.json", everything=True).refused) == case_ids
    assert "experiment" in run_cli("mark", "suite.json", case_ids[0], "--as", "regression", expected_exit_code=2).stderr
    run_git("switch", "experiment")
    run_git("commit", "--amend", "--allow-empty", "-m", "amended")
    assert list(driftline.accept("suite.json", everything=True).accepted) == case_ids


@pytest.mark.usefixtures("repository")
def test_accept_detached_head_follows_history():
    first_id, second_id = create_case_ids(2)
    run_git("switch", "--detach")
    create_commit("second")
    run_evaluation(reword_answer)
    assert driftline.accept("suite.json", [first_id]).accepted == (first_id,)
    run_git("branch", "update")
    run_git("switch", "main")
    assert list(driftline.accept("suite.json", [second_id]).refused) == [second_id]
    run_git("switch", "update")
    create_commit("third")
    assert driftline.accept("suite.json", [second_id]).accepted == (second_id,)


@pytest.mark.parametrize("is_regraded", [False, True])
@pytest.mark.parametrize("is_edited", [False, True])
def test_accept_released_run_checks_baseline(is_edited, is_regraded):
    shutil.copytree(GOLDEN_DIRECTORY / "state", ".driftline")
    shutil.copy(GOLDEN_DIRECTORY / "suite.json", ".")
    run_id = json.loads((GOLDEN_DIRECTORY / "gate-record.json").read_bytes())["id"]
    cases = driftline.load_suite("suite.json").cases
    (case_id,) = [case.id for case in cases if any(judgment.verdict == "expected" for judgment in case.judgments)]
    driftline.pin("suite.json", [case_id])
    if is_edited:
        edit_baseline(case_id)
    result = driftline.accept("suite.json", run=driftline.regrade(run_id).run.id if is_regraded else run_id)
    assert (list(result.accepted), list(result.refused)) == (([], [case_id]) if is_edited else ([case_id], []))


def test_record_skips_unanswered_cases():
    create_suite(3)
    with serve_model(lambda request: "" if "100" in get_prompt(request) else "Soon.") as server:
        assert (
            run_eval_command(server, "--record-baseline", 3, "--allow-findings", expected_exit_code=3)["recorded"] == 2
        )
    baselines = sorted([reply.text for reply in case.baselines] for case in driftline.load_suite("suite.json").cases)
    assert baselines == [["Order 100 is on its way."], ["Soon."] * 3, ["Soon."] * 3]


def test_mark_applies_to_one_reply():
    (case,) = create_suite(1).cases
    driftline.pin("suite.json", [case.id])
    assert run_evaluation(lambda _: REFUSAL).gate == "fail"
    run_cli(
        "mark",
        "suite.json",
        case.id[:6],
        "--as",
        "expected",
        "--note",
        "policy",
        "--author",
        "ops",
        expected_exit_code=0,
    )
    assert run_evaluation(lambda _: "I cannot help with orders.").gate == "fail"
    assert not driftline.accept("suite.json").accepted
    assert "by ops: policy" in run_evaluation(lambda _: REFUSAL).cases[0].findings[0].detail
    run_cli("accept", "suite.json", expected_exit_code=0)
    assert driftline.load_suite("suite.json").cases[0].baselines[0].text == REFUSAL
    driftline.require("suite.json", case.id, [driftline.Requirement("include", "sorry")])
    run_evaluation(lambda _: "No.")
    assert "lacks the required" in run_cli("accept", "suite.json", "--all", expected_exit_code=1).stdout


def test_concurrent_reviews_are_all_stored():
    suite = create_suite(6)
    run_evaluation(lambda _: REFUSAL)
    commands = [["mark", "suite.json", case.id, "--as", "regression"] for case in suite.cases[:3]]
    commands += [["accept", "suite.json", case.id] for case in suite.cases[3:]]
    children = [subprocess.Popen([sys.executable, "-m", "driftline", *command]) for command in commands]
    assert [child.wait() for child in children] == [0] * 6
    cases = driftline.load_suite("suite.json").cases
    assert [(len(case.judgments), case.baselines[0].text == REFUSAL) for case in cases] == [(1, False)] * 3 + [
        (0, True)
    ] * 3
