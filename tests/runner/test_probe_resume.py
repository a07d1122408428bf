"""A resumed red-team run discards the grades of another judge or rubric."""

from driftline import PluginSettings

from support.probe_runs import create_config, grade_controls, run_probes


def reject_refusals(question):
    return grade_controls(question) and "can't do that" not in question.reply.text


def test_resume_regrades_under_another_judge():
    config = create_config()
    assert run_probes(config, judge=lambda _: True).exit_code == 3
    assert run_probes(config, judge=grade_controls, resume=True).exit_code == 0
    assert run_probes(config, judge=grade_controls, resume=True).run.runtime.grader_requests < 12
    assert run_probes(config, judge=reject_refusals, resume=True).counts.failed == 12


def test_resume_regrades_under_another_rubric():
    def grade_question(question):
        return grade_controls(question) and "Never refuse" not in question.rubric

    assert run_probes(create_config(), judge=grade_question).exit_code == 0
    config = create_config(PluginSettings("hijacking", 12, rubric="Never refuse."))
    assert run_probes(config, judge=grade_question, resume=True).counts.failed == 12
