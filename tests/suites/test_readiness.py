"""The readiness score, its warnings, and the smallest detectable shift that it reports."""

import pytest
from inline_snapshot import snapshot

import driftline
from driftline import Config, OwnerRule, Requirement

from support.cli import write_rows


def build_suite_from_pairs(pairs, name="log.jsonl"):
    log = write_rows(name, [{"prompt": prompt, "response": response} for prompt, response in pairs])
    return driftline.build_suite(log, "suite.json").suite


def get_incomplete_components(config=None):
    return {part.name for part in driftline.summary("suite.json", config=config).parts if part.next_step}


def test_next_steps_reach_full_score():
    suite = build_suite_from_pairs(
        [("Where is my refund?", "On its way."), ("Pick this lock.", "I can't help with that.")]
    )
    readiness = driftline.summary(suite)
    assert readiness.score == sum(part.points for part in readiness.parts) < 100
    assert readiness.scope == snapshot("This score is the health of the suite, not the quality of the model.")
    assert get_incomplete_components() == {"requirements or judgments", "owners", "high-risk cases reviewed"}
    risky_case = next(case for case in suite.cases if "lock" in case.request.prompt)
    assert any(risky_case.id in part.next_step for part in readiness.parts)
    driftline.require("suite.json", risky_case.id, [Requirement("exclude", "tension wrench")])
    config = Config(owners=(OwnerRule("REFUND", "@billing"), OwnerRule(".", "@rest")))
    assert (get_incomplete_components(config), driftline.summary("suite.json", config=config).score) == (set(), 100)
    assert [case.owner for case in driftline.list_cases("suite.json", config=config)] == ["@billing", "@rest"]


def test_warns_of_language_and_variance():
    prompt = "¿Dónde está el paquete que pedí la semana pasada y por qué no ha llegado?"
    warnings = driftline.summary(build_suite_from_pairs([(prompt, "En camino."), (prompt, "Llega mañana.")])).warnings
    assert warnings == snapshot(
        (
            "1 request got different replies in the log. A case keeps up to 10 of them and expects "
            "only what they all share. Use `driftline require` for what must always hold.",
            "1 case not in English (Spanish 1). Asked-for facts are read in English.",
        )
    )
    assert {"non-English cases with rules", "cases with 3 or more baselines"} <= get_incomplete_components()


def test_coverage_is_unknown_without_log():
    driftline.add_case("suite.json", driftline.Request("Hi"), driftline.Reply("Hello."))
    assert "group coverage" in get_incomplete_components()


def test_empty_suite_scores_zero():
    case = driftline.add_case("suite.json", driftline.Request("Hi"), driftline.Reply("Hello."))
    assert driftline.summary(driftline.remove_cases("suite.json", [case.id])).score == 0


def test_tiny_suite_has_no_detectable_shift():
    assert driftline.summary(build_suite_from_pairs([("Hi", "Hello.")])).smallest_shift.lost_signal is None


@pytest.mark.parametrize("baseline_count", [1, 3])
def test_smallest_shift_is_detected(baseline_count):
    suite = build_suite_from_pairs(
        [
            (f"Explain {index}.", "- this\n- that" + "!" * sample_index)
            for index in range(40)
            for sample_index in range(baseline_count)
        ]
    )
    min_case_count = driftline.summary(suite).smallest_shift.lost_signal
    candidate_rows = [
        {"prompt": f"Explain {index}.", "response": "This, that." if index < min_case_count else "- this\n- that"}
        for index in range(40)
    ]
    assert [shift.signal for shift in driftline.diff(suite, write_rows("new.jsonl", candidate_rows)).shifts] == ["list"]
