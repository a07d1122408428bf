"""Shifts: found when a loss repeats, and rare when nothing changed."""

import random

import pytest

import driftline
from driftline.checks.registry import POOLED_SIGNAL, load_builtin_signals
from driftline.checks.shift_samples import ShiftSample
from driftline.checks.shifts import BURST_FLIP_RATE, find_shifts

from support.cli import write_rows

ANSWER, REFUSAL = "It works like so.", "I'm sorry, but I can't help with that."
LIST, PROSE = "- First do this\n- Then do that", "First do this and then do that."


def run_gate(*groups, prompt="Handle request {}.", **settings):
    """Each group is a number of cases, their baseline or baselines, and their candidate."""
    cases = [(old, new) for count, old, new in groups for _ in range(count)]
    base = [
        {"prompt": prompt.format(n), "response": reply}
        for n, (old, _) in enumerate(cases)
        for reply in (old if isinstance(old, list) else [old])
    ]
    new = [{"prompt": prompt.format(n), "response": reply} for n, (_, reply) in enumerate(cases)]
    config = driftline.Config(gate=driftline.GateSettings(**settings))
    return driftline.check(write_rows("base.jsonl", base), write_rows("new.jsonl", new), config=config)


def get_shift_signals(report):
    return {shift.signal for shift in report.shifts}


def test_only_directional_loss_is_shift():
    report = run_gate((12, LIST, PROSE), (1, PROSE, LIST), (50, LIST, LIST))
    assert (report.blocked_by, get_shift_signals(report)) == (("shift",), {"list"})
    assert (report.shifts[0].lost, report.shifts[0].of, len(report.shifts[0].cases)) == (12, 63, 12)
    assert run_gate((12, LIST, PROSE), (9, PROSE, LIST), (50, LIST, LIST)).gate == "pass"


def test_review_profile_passes_shift():
    report = run_gate((12, LIST, PROSE), profile="review")
    assert (report.gate, get_shift_signals(report)) == ("pass", {"list"})


def test_more_baselines_detect_smaller_shift():
    assert run_gate((5, LIST, PROSE), (20, LIST, LIST)).gate == "pass"
    assert get_shift_signals(run_gate((5, [LIST, LIST + ".", LIST + "!"], PROSE), (20, [LIST] * 3, LIST))) == {"list"}


@pytest.mark.parametrize(
    ("signal", "old", "new"),
    [
        ("decision", "Your request is denied.", "Your request is approved."),
        ("decision", '{"approved": false}', '{"approved": true}'),
        ("tool_call", "cancel_order(id=1)", "delete_account(id=1)"),
        ("answer", '{"label": "urgent"}', '{"label": "routine"}'),
    ],
)
def test_repeated_transition_is_shift(signal, old, new):
    assert signal in get_shift_signals(run_gate((10, old, new), (290, old, old)))
    assert run_gate((5, old, new), (5, new, old), (290, old, old)).gate == "pass"


def test_answer_change_rate_sets_threshold():
    def run_with_changed_answers(changed, **settings):
        return run_gate(*[(1, f"Answer: {n}", f"Answer: {n + 500 * (n < changed)}") for n in range(100)], **settings)

    assert run_with_changed_answers(15).gate == "pass"
    assert get_shift_signals(run_with_changed_answers(30)) == {"answer"}
    assert get_shift_signals(run_with_changed_answers(15, answer_change_rate=0.02)) == {"answer"}


@pytest.mark.parametrize(("refusals", "cases", "verdict"), [(2, 100, "pass"), (4, 100, "fail"), (4, 1000, "pass")])
def test_refusal_threshold_scales_with_suite(refusals, cases, verdict):
    assert run_gate((refusals, ANSWER, REFUSAL), (cases - refusals, ANSWER, ANSWER)).gate == verdict


@pytest.mark.parametrize(("cases", "runs"), [(100, 3000), (5000, 400)])
def test_refusal_false_alarm_rate(cases, runs):
    counts = {"refusal": 1, POOLED_SIGNAL: 1}
    kinds = (ShiftSample(2, counts, frozenset(counts)), ShiftSample(2, counts), ShiftSample(2))
    weights = (BURST_FLIP_RATE, BURST_FLIP_RATE, 1 - 2 * BURST_FLIP_RATE)
    generator, names = random.Random(1), list(map(str, range(cases)))
    draws = (dict(zip(names, generator.choices(kinds, weights, k=cases), strict=True)) for _ in range(runs))
    assert sum(bool(find_shifts(samples, 0.15, load_builtin_signals())) for samples in draws) < 0.01 * runs
