"""Which replies of a regression suite the judge grades."""

import pytest

import driftline
from driftline import Config, JudgeSettings, RunOptions

from support.cli import write_rows
from support.regression_runs import REFUSAL, build_answer, create_suite, record_prompts, run_evaluation


def test_invalid_verdict_is_grader_error():
    create_suite(12)
    target = record_prompts(lambda prompt: REFUSAL if prompt < "Where is order 110" else build_answer(prompt))
    judged_numbers = []

    def grade_question(question):
        judged_numbers.append(number := int(question.request.prompt[-4:-1]))
        return {} if number < 103 else {"pass": number != 103, "reason": f"about {number}"}

    report = run_evaluation(target, judge=grade_question)
    assert sorted(judged_numbers) == list(range(100, 110))
    assert report.counts == driftline.Counts(planned=12, passed=2, failed=7, ungraded=3)
    assert "about 103" in report.with_status("regression")[0].findings[0].detail
    regraded = driftline.regrade(
        judge=lambda _: True, config=Config(judge=driftline.JudgeSettings(clears=("refusal",)))
    )
    assert (regraded.gate, regraded.counts.passed, len(target.prompts)) == ("pass", 12, 12)


@pytest.mark.parametrize(("statuses", "expected_replies"), [(None, 1), (("suspect",), 0)])
def test_custom_judge_reads_neutral_replies(statuses, expected_replies):
    rows = [{"prompt": f"Describe item {index}.", "response": "It is a good garden hose."} for index in range(2)]
    driftline.build_suite(write_rows("old.jsonl", rows), "suite.json", all_cases=True)
    options = RunOptions(
        target=lambda prompt: f"It is a {'cheap' if '0' in prompt else 'good'} garden hose.",
        judge=lambda question: "cheap" not in question.reply.text,
    )
    report = driftline.evaluate("suite.json", options=options, config=Config(judge=JudgeSettings(statuses=statuses)))
    assert (report.run.runtime.grader_requests, report.counts.failed) == (expected_replies, expected_replies)
