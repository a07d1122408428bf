"""Find shifts: signals that occur in more cases than chance explains."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import msgspec

from driftline.checks.grounding.score import SCORE_SCALE, SCORE_SIGNAL, compute_risk
from driftline.checks.registry import POOLED_SIGNAL
from driftline.checks.shift_samples import ShiftSample
from driftline.core.config.settings import SHIFT_LEVEL
from driftline.core.models.findings import Signal
from driftline.core.models.gate_report import Shift
from driftline.core.stats import (
    compute_binomial_tail,
    compute_permutation_tail,
    compute_poisson_binomial_tail,
    compute_skellam_tail,
    compute_tarone_level,
)
from driftline.core.text.formatting import format_count, format_percent, truncate_text

# How often an unchanged model newly shows a burst signal. It scales the threshold with the size of the suite.
BURST_FLIP_RATE = 0.003
MIN_BURST_COUNT = 3
# The burst signals of a run share this level equally. A run without tasks has only the first.
_BURST_LEVEL = 0.3 * SHIFT_LEVEL
_BURST_SIGNALS = ("refusal", "write_repeated", "write_order", "undeclared_tool")
# In a large suite, a smaller rise of the mean score is significant and means only a change of style.
MIN_SCORE_RISE = 0.01


class _ShiftTest(NamedTuple):
    shift: Shift
    min_p_value: float


def find_shifts(
    all_samples: Mapping[str, ShiftSample], answer_change_rate: float, signals: Mapping[str, Signal]
) -> tuple[Shift, ...]:
    """Return the shifts in `all_samples`, which is keyed by case id, at a family-wise error rate of `SHIFT_LEVEL`."""
    samples = {case_id: sample for case_id, sample in all_samples.items() if sample.reply_count}
    permutation_tests = list(_run_permutation_tests(samples, signals))
    tests = [
        *permutation_tests,
        *_run_change_rate_tests(samples, answer_change_rate, signals),
        *_run_transition_tests(samples, signals),
        *_run_score_test(samples),
    ]
    level = compute_tarone_level([test.min_p_value for test in tests], SHIFT_LEVEL - _BURST_LEVEL)
    shifts = [test.shift for test in tests if test.shift.p_value <= level]
    burst_signals = _BURST_SIGNALS if any(sample.is_task for sample in samples.values()) else _BURST_SIGNALS[:1]
    for shift, _ in permutation_tests:
        is_untested = shift.signal in burst_signals and shift not in shifts
        if is_untested and (burst := _find_burst(shift, samples, _BURST_LEVEL / len(burst_signals))):
            shifts.append(burst)
    explained_ids = {
        case_id for shift in shifts if shift.signal not in (POOLED_SIGNAL, SCORE_SIGNAL) for case_id in shift.cases
    }
    # The pooled test is reported only if the other shifts do not already explain it.
    reported = [
        shift
        for shift in shifts
        if shift.signal != POOLED_SIGNAL
        or 2 * len(explained_ids.intersection(shift.cases)) < shift.lost - shift.by_chance
    ]
    return tuple(sorted(reported, key=lambda shift: (shift.p_value, shift.signal, shift.title)))


def _describe_test(test_name: str, signals: Mapping[str, Signal]) -> tuple[str, str]:
    """Return the signal and the title of a test, whose name is a signal with an optional `TOOL.ARGUMENT`."""
    if test_name == POOLED_SIGNAL:
        return test_name, "losses of several kinds"
    name, _, argument = (test_name, "", "") if test_name in signals else test_name.partition(" ")
    return name, signals[name].title + (f" in {argument}" if argument else "")


def _count_reverse_cases(samples: Mapping[str, ShiftSample]) -> Mapping[str, float]:
    """Count the cases that show each signal with a baseline as the candidate, averaged over the baselines."""
    gained: defaultdict[str, float] = defaultdict(float)
    for sample in samples.values():
        for signal, count in sample.signal_counts.items():
            gained[signal] += (count - (signal in sample.candidate_signals)) / (sample.reply_count - 1)
    return gained


def _run_permutation_tests(samples: Mapping[str, ShiftSample], signals: Mapping[str, Signal]) -> Iterator[_ShiftTest]:
    probabilities_by_signal: dict[str, list[float]] = defaultdict(list)
    case_ids: dict[str, list[str]] = defaultdict(list)
    for case_id, sample in samples.items():
        for signal, count in sample.signal_counts.items():
            probabilities_by_signal[signal].append(count / sample.reply_count)
        for signal in sample.candidate_signals:
            case_ids[signal].append(case_id)
    reverse = _count_reverse_cases(samples)
    is_paired = all(sample.reply_count == 2 for sample in samples.values())
    for signal, probabilities in probabilities_by_signal.items():
        lost, gained = len(case_ids[signal]), reverse[signal]
        reference = (
            f"the reverse in {gained:,.0f}" if is_paired else f"about {gained:,.0f} among the baselines themselves"
        )
        name, title = _describe_test(signal, signals)
        detail = f"in {lost:,} of {format_count(len(samples), 'case')}; {reference}"
        p_value = compute_poisson_binomial_tail(lost, probabilities)
        shift = Shift(name, title, detail, lost, round(gained, 1), len(samples), p_value, tuple(case_ids[signal]))
        yield _ShiftTest(shift, math.prod(probabilities))


def _run_score_test(samples: Mapping[str, ShiftSample]) -> Iterator[_ShiftTest]:
    """Test whether the candidates have more unsupported content than their baselines, by permuting the scores."""
    scores = {case_id: sample.unsupported_scores for case_id, sample in samples.items() if sample.unsupported_scores}
    groups = list(scores.values())
    if not groups:
        return
    risks = {case_id: compute_risk(group) for case_id, group in scores.items()}
    case_ids = tuple(sorted((case_id for case_id in risks if risks[case_id] > 0), key=lambda case_id: -risks[case_id]))
    observed_sum, rise = sum(group[0] for group in groups), math.fsum(risks.values()) / len(groups)
    mean, fallen_count = observed_sum / SCORE_SCALE / len(groups), sum(risk < 0 for risk in risks.values())
    detail = (
        f"the mean score rose from {mean - rise:.3f} to {mean:.3f}; higher in {len(case_ids):,} of "
        f"{format_count(len(groups), 'case')} with a source, lower in {fallen_count:,}"
    )
    p_value = compute_permutation_tail(observed_sum, groups) if rise >= MIN_SCORE_RISE else 1.0
    title = "more unsupported content"
    shift = Shift(SCORE_SIGNAL, title, detail, len(case_ids), fallen_count, len(groups), p_value, case_ids)
    yield _ShiftTest(shift, math.prod(group.count(max(group)) / len(group) for group in groups))


def _find_burst(shift: Shift, samples: Mapping[str, ShiftSample], level: float) -> Shift | None:
    """Test `shift.signal` against `BURST_FLIP_RATE`, which detects counts too small for the permutation test."""
    gained = _count_reverse_cases(samples)[shift.signal]
    net = math.floor(shift.lost - gained + 0.5)
    p_value = compute_skellam_tail(net, max(BURST_FLIP_RATE * len(samples), gained))
    if net < MIN_BURST_COUNT or p_value > level:
        return None
    return msgspec.structs.replace(shift, p_value=p_value)


def _run_change_rate_tests(
    samples: Mapping[str, ShiftSample], rate: float, signals: Mapping[str, Signal]
) -> Iterator[_ShiftTest]:
    """Test the proportion of changed answers against `rate`, since with one baseline a change has no direction."""
    totals = Counter(signal for sample in samples.values() for signal in sample.comparable_signals)
    changed_ids: dict[str, list[str]] = defaultdict(list)
    for case_id, sample in samples.items():
        for signal, _, _ in sample.transitions:
            changed_ids[signal].append(case_id)
    for signal, total in totals.items():
        case_ids = tuple(changed_ids[signal])
        tolerance = f"up to {format_percent(rate)} is tolerated"
        detail = f"in {len(case_ids):,} of the {format_count(total, 'case')} that have one; {tolerance}"
        p_value = compute_binomial_tail(len(case_ids), total, rate)
        shift = Shift(
            *_describe_test(signal, signals), detail, len(case_ids), round(rate * total, 1), total, p_value, case_ids
        )
        yield _ShiftTest(shift, rate**total)


def _run_transition_tests(samples: Mapping[str, ShiftSample], signals: Mapping[str, Signal]) -> Iterator[_ShiftTest]:
    """Run a sign test on each transition. Both directions are counted as tests, since either could have occurred."""
    transitions: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for case_id, sample in samples.items():
        for transition in sample.transitions:
            transitions[transition].append(case_id)
    for signal, old, new in sorted({*transitions, *((signal, new, old) for signal, old, new in transitions)}):
        case_ids, reverse_count = transitions.get((signal, old, new), []), len(transitions.get((signal, new, old), []))
        if old != new:
            name, title = _describe_test(signal, signals)
            title += f", {truncate_text(old, 40)} → {truncate_text(new, 40)}"
            detail = f"in {len(case_ids):,} of {format_count(len(samples), 'case')}; the reverse in {reverse_count:,}"
            p_value = compute_binomial_tail(len(case_ids), len(case_ids) + reverse_count, 0.5)
            shift = Shift(name, title, detail, len(case_ids), reverse_count, len(samples), p_value, tuple(case_ids))
            yield _ShiftTest(shift, 0.5 ** (len(case_ids) + reverse_count))
