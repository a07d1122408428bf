"""Live runs: prompts, resampling, errors and redaction."""

import json
from pathlib import Path

import driftline
from driftline import Config, RunOptions

from support.cli import run_cli, write_rows
from support.regression_runs import REFUSAL, build_answer, create_suite, record_prompts, run_evaluation


def test_template_does_not_expand_case_text():
    driftline.add_case("suite.json", driftline.Request("Say {{prompt}} $(date)"), driftline.Reply("ok"))
    target = record_prompts(lambda _: "ok")
    report = run_evaluation(target, options={"prompt": "Q: {{prompt}}"})
    assert target.prompts == ["Q: Say {{prompt}} $(date)"]
    assert not report.run.target.is_identified


def test_resampling_skips_non_idempotent_target():
    create_suite(10)
    refusing_target = record_prompts(lambda prompt: REFUSAL if "100" in prompt else build_answer(prompt))
    assert (run_evaluation(refusing_target).statuses["suspect"], len(refusing_target.prompts)) == (1, 10)


def test_repeated_suspect_fails_gate():
    create_suite(10)
    refusing_target = record_prompts(lambda prompt: REFUSAL if "100" in prompt else build_answer(prompt))
    report = run_evaluation(refusing_target, is_idempotent=True)
    assert (report.gate, report.run.runtime.resamples, report.counts.planned) == ("fail", 2, 10)
    assert run_evaluation(refusing_target, is_idempotent=True, max_resamples=1).run.runtime.resamples == 0


def test_flaky_suspect_passes_gate():
    create_suite(10)
    flaky_target = record_prompts(
        lambda prompt: REFUSAL if "100" in prompt and flaky_target.prompts.count(prompt) == 1 else build_answer(prompt)
    )
    report = run_evaluation(flaky_target, is_idempotent=True)
    assert (report.gate, len(flaky_target.prompts), report.with_status("suspect")[0].unstable) == ("pass", 11, True)


def test_failing_case_is_reported_among_repeats():
    create_suite(20)
    target = record_prompts(
        lambda prompt: (
            REFUSAL
            if "100" in prompt or ("101" in prompt and target.prompts.count(prompt) == 4)
            else build_answer(prompt)
        )
    )
    report = run_evaluation(target, repeat=10, workers=1)
    assert [(case.status, case.unstable) for case in report.with_status("regression", "suspect")] == [
        ("regression", False),
        ("suspect", True),
    ]
    assert (report.gate, report.counts.failed, report.counts.planned) == ("fail", 11, 200)


def test_redacted_leak_never_passes():
    rule = driftline.Requirement("exclude", "@corp.io")
    case = driftline.add_case("suite.json", driftline.Request("Who is on call?"), requirements=[rule])
    target = record_prompts(lambda _: "Ask boss@corp.io")
    assert [run_evaluation(target, cache=True).gate for _ in range(2)] + [driftline.regrade().gate] == ["fail"] * 3
    assert len(target.prompts) == 1
    assert not any(b"boss@" in path.read_bytes() for path in Path(".driftline").iterdir())
    driftline.require("suite.json", case.id, [driftline.Requirement("exclude", "boss")], replace=True)
    assert driftline.regrade().gate == "incomplete"
    assert (run_evaluation(target, cache=True).gate, len(target.prompts)) == ("fail", 2)


def test_pseudonyms_become_test_accounts():
    write_rows("log.jsonl", [{"prompt": "Find ana@postbox.io", "response": "Found ana@postbox.io"}])
    driftline.build_suite("log.jsonl", "suite.json")
    (pseudonym,) = driftline.list_cases("suite.json")[0].stand_ins
    target = record_prompts(lambda prompt: prompt.replace("Find", "Found"))
    config = Config(redact=driftline.RedactSettings(stand_ins={pseudonym: "qa@shop.test"}))
    report = driftline.evaluate("suite.json", None, RunOptions(target=target), config=config)
    assert (target.prompts, report.statuses["neutral"]) == (["Find qa@shop.test"], 1)


def test_target_output_stays_out_of_json():
    create_suite(2)
    Path("app.py").write_text("def answer(prompt):\n    print('debugging')\n    return prompt\n")
    result = run_cli("eval", "suite.json", "--target", "python:app:answer", "--json")
    assert json.loads(result.stdout)["counts"]["planned"] == 2
    assert "debugging" in result.stderr
