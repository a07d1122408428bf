"""The exact formulas, compared with SciPy."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats as scipy

from driftline.core import stats

hypothesis_settings = settings(derandomize=True, max_examples=100, deadline=None, database=None)
rates = st.floats(0.001, 0.999)


def approx_equal(value):
    return pytest.approx(float(value), rel=1e-6, abs=1e-12)


@hypothesis_settings
@given(st.floats(0, 1), st.floats(0.1, 5000), st.floats(0.1, 5000))
def test_beta_cdf(x, a, b):
    assert stats.compute_beta_cdf(x, a, b) == approx_equal(scipy.beta.cdf(x, a, b))


@hypothesis_settings
@given(st.integers(0, 100_000), st.integers(-40, 40), rates)
def test_binomial_tail(trial_count, excess, rate):
    hit_count = int(trial_count * rate) + excess
    assert stats.compute_binomial_tail(hit_count, trial_count, rate) == approx_equal(
        scipy.binom.sf(hit_count - 1, trial_count, rate)
    )


@hypothesis_settings
@given(st.integers(0, 40), st.lists(st.sampled_from([0.1, 0.25, 1 / 3, 0.5, 0.75, 1.0]), min_size=1, max_size=60))
def test_poisson_binomial_tail(hit_count, probabilities):
    expected = (
        scipy.poisson_binom(probabilities).pmf(range(hit_count, len(probabilities) + 1)).sum()
        if hit_count <= len(probabilities)
        else 0
    )
    assert stats.compute_poisson_binomial_tail(hit_count, probabilities) == approx_equal(expected)


@hypothesis_settings
@given(st.integers(-20, 60), st.floats(0.003, 500))
def test_skellam_tail(difference, mean):
    assert stats.compute_skellam_tail(difference, mean) == approx_equal(scipy.skellam.sf(difference - 1, mean, mean))


@hypothesis_settings
@given(st.lists(st.floats(0, 0.05), max_size=30))
def test_tarone_level_bounds_total_alpha(smallest_p_values):
    level = stats.compute_tarone_level(smallest_p_values, 0.01)
    assert level * sum(p <= level for p in smallest_p_values) <= 0.01 + 1e-12
    assert level >= 0.01 / max(1, len(smallest_p_values))


counts = st.integers(1, 400).flatmap(lambda trial_count: st.tuples(st.integers(0, trial_count), st.just(trial_count)))


@hypothesis_settings
@given(counts)
def test_clopper_pearson_interval(sample):
    expected = scipy.binomtest(*sample).proportion_ci(0.95, "exact")
    limits = stats.compute_lower_limit(*sample, 0.025), stats.compute_upper_limit(*sample, 0.025)
    assert limits == pytest.approx((expected.low, expected.high), abs=1e-8)


@hypothesis_settings
@given(st.floats(1, 500), st.floats(0.01, 0.95))
def test_upper_limit_with_fractional_counts(trial_count, rate):
    hit_count = trial_count * rate
    assert stats.compute_upper_limit(hit_count, trial_count) == approx_equal(
        scipy.beta.ppf(0.95, hit_count + 1, trial_count - hit_count)
    )


@hypothesis_settings
@given(counts)
def test_mcnemar(sample):
    forward_count, pair_count = sample
    assert stats.compute_mcnemar_p_value(forward_count, pair_count - forward_count) == approx_equal(
        scipy.binomtest(forward_count, pair_count).pvalue
    )


@hypothesis_settings
@given(counts, counts)
def test_fisher(first, second):
    table = [[hit_count, trial_count - hit_count] for hit_count, trial_count in (first, second)]
    assert stats.compute_fisher_p_value(*first, *second) == approx_equal(scipy.fisher_exact(table).pvalue)
