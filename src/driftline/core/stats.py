"""Exact statistical tests and intervals. They use only `math`: importing SciPy takes longer than most commands."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate

_MAX_EXACT_GROUP_COUNT = 40


def _compute_log_binomial(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


def compute_beta_cdf(x: float, a: float, b: float) -> float:
    """Return the regularised incomplete beta function I_x(a, b), by its continued fraction (modified Lentz)."""
    if x <= 0 or x >= 1:
        return float(x >= 1)
    if x > (a + 1) / (a + b + 2):
        return 1 - compute_beta_cdf(1 - x, b, a)
    epsilon = 1e-300
    c, d = 1.0, 1 / (1 - (a + b) * x / (a + 1) or epsilon)
    fraction = d
    for m in range(1, 100_000):
        even = m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m))
        odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        for term in (even, odd):
            d = 1 / (1 + term * d or epsilon)
            c = 1 + term / c or epsilon
            fraction *= c * d
        if abs(c * d - 1) < 1e-14:
            break
    log_prefactor = math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b) + a * math.log(x) + b * math.log1p(-x)
    return math.exp(log_prefactor) * fraction / a


def compute_binomial_tail(hit_count: int, trial_count: int, rate: float) -> float:
    """Return P(X >= `hit_count`) for X ~ Binomial(`trial_count`, `rate`)."""
    if hit_count <= 0 or hit_count > trial_count:
        return float(hit_count <= 0)
    return compute_beta_cdf(rate, hit_count, trial_count - hit_count + 1)


def _compute_binomial_masses(trial_count: int, rate: float) -> tuple[int, list[float]]:
    """Return the lowest count with non-negligible probability, and the probability masses from that count on."""
    half_width = 12 * math.sqrt(trial_count * rate * (1 - rate)) + 12
    first, last = max(0, int(trial_count * rate - half_width)), min(trial_count, int(trial_count * rate + half_width))
    return first, [
        math.exp(_compute_log_binomial(trial_count, k) + k * math.log(rate) + (trial_count - k) * math.log1p(-rate))
        for k in range(first, last + 1)
    ]


def compute_poisson_binomial_tail(hit_count: int, probabilities: Iterable[float]) -> float:
    """Return the probability of at least `hit_count` independent events, given their positive `probabilities`."""
    trial_counts = Counter(probabilities)
    hit_count -= trial_counts.pop(1.0, 0)
    if not trial_counts:
        return float(hit_count <= 0)
    (last_rate, last_trial_count), *other_groups = trial_counts.most_common()
    min_count, masses = 0, [1.0]
    for rate, trial_count in other_groups:
        group_min_count, group_masses = _compute_binomial_masses(trial_count, rate)
        convolution = [0.0] * (len(masses) + len(group_masses) - 1)
        for offset, mass in enumerate(masses):
            if mass > 1e-30:
                for index, probability in enumerate(group_masses, offset):
                    convolution[index] += mass * probability
        min_count, masses = min_count + group_min_count, convolution
    tails = (
        mass * compute_binomial_tail(hit_count - count, last_trial_count, last_rate)
        for count, mass in enumerate(masses, min_count)
    )
    return min(1.0, sum(tails))


def compute_skellam_tail(difference: int, mean: float) -> float:
    """Return P(X - Y >= `difference`) for independent Poisson counts X and Y with the same `mean`."""
    limit = int(mean + 12 * math.sqrt(mean) + 25)
    masses = [math.exp(k * math.log(mean) - mean - math.lgamma(k + 1)) for k in range(limit)]
    tails = list(accumulate(reversed(masses), initial=0.0))[::-1]
    return min(1.0, sum(mass * tails[min(limit, max(0, k + difference))] for k, mass in enumerate(masses)))


def compute_permutation_tail(observed_sum: int, groups: Iterable[Sequence[int]]) -> float:
    """Return the probability that one uniform draw from each of `groups` sums to at least `observed_sum`.

    With two values in each group, this is the sign-flip test of their differences. The result is exact for a small
    sample, and otherwise the saddlepoint approximation of Lugannani and Rice, with a continuity correction.
    """
    counts: Counter[tuple[int, ...]] = Counter()
    for group in groups:
        observed_sum -= (lowest := min(group))
        if max(group) > lowest:
            counts[tuple(sorted(value - lowest for value in group))] += 1
    max_sum = sum(group[-1] * count for group, count in counts.items())
    if not 0 < observed_sum <= max_sum:
        return float(observed_sum <= 0)
    if observed_sum == max_sum:
        return math.prod((group.count(group[-1]) / len(group)) ** count for group, count in counts.items())
    if counts.total() > _MAX_EXACT_GROUP_COUNT:
        step = math.gcd(*{*group for group in counts})
        return _approximate_sum_tail(-(-observed_sum // step) * step - step / 2, step, counts)
    masses = {0: 1.0}
    for group in counts.elements():
        previous, masses = masses, defaultdict(float)
        for value in group:
            for total, mass in previous.items():
                masses[min(total + value, observed_sum)] += mass / len(group)
    return min(1.0, masses[observed_sum])


def _approximate_sum_tail(threshold: float, step: int, counts: Counter[tuple[int, ...]]) -> float:
    """Return the saddlepoint tail above `threshold` of a sum of draws from sorted groups, on a lattice of `step`."""

    def compute_cumulants(tilt: float) -> tuple[float, float, float]:
        """Return the cumulant generating function at `tilt`, and its first two derivatives."""
        log_total = mean = variance = 0.0
        for group, count in counts.items():
            weights = [math.exp(tilt * (value - group[-1])) for value in group]
            total = sum(weights)
            group_mean = math.sumprod(weights, group) / total
            log_total += count * (math.log(total / len(group)) + tilt * group[-1])
            mean += count * group_mean
            variance += count * math.sumprod(weights, [(value - group_mean) ** 2 for value in group]) / total
        return log_total, mean, variance

    _, mean, variance = compute_cumulants(0)
    # Near and below the mean the saddlepoint formula is unstable, and the normal one is enough.
    if (z_score := (threshold - mean) / math.sqrt(variance)) < 1:
        return math.erfc(z_score / math.sqrt(2)) / 2
    low, high = 0.0, 1 / math.sqrt(variance)
    while compute_cumulants(high)[1] < threshold:
        low, high = high, 2 * high
    for _ in range(20):
        tilt = (low + high) / 2
        log_total, mean, variance = compute_cumulants(tilt)
        low, high = (tilt, high) if mean < threshold else (low, tilt)
    root = math.sqrt(2 * (tilt * threshold - log_total))
    scale = 2 * math.sinh(tilt * step / 2) / step * math.sqrt(variance)
    density = math.exp(-(root**2) / 2) / math.sqrt(2 * math.pi)
    return max(0.0, math.erfc(root / math.sqrt(2)) / 2 + density * (1 / scale - 1 / root))


def compute_tarone_level(smallest_p_values: Sequence[float], alpha: float) -> float:
    """Return the significance level for each of several discrete tests, given their `smallest_p_values`.

    This is a Bonferroni correction in which a test that cannot reach the level takes no share of `alpha`.
    """
    test_count = 1
    while sum(p <= alpha / test_count for p in smallest_p_values) > test_count:
        test_count += 1
    return alpha / test_count


def _compute_beta_quantile(probability: float, a: float, b: float) -> float:
    low, high = 0.0, 1.0
    for _ in range(45):
        middle = (low + high) / 2
        low, high = (middle, high) if compute_beta_cdf(middle, a, b) < probability else (low, middle)
    return (low + high) / 2


def compute_upper_limit(hit_count: float, trial_count: float, tail: float = 0.05) -> float:
    """Return the exact (Clopper-Pearson) one-sided upper limit of a rate, at confidence `1 - tail`."""
    if hit_count >= trial_count:
        return 1.0
    return (
        _compute_beta_quantile(1 - tail, hit_count + 1, trial_count - hit_count)
        if hit_count
        else 1 - math.pow(tail, 1 / trial_count)
    )


def compute_lower_limit(hit_count: float, trial_count: float, tail: float = 0.05) -> float:
    return 1 - compute_upper_limit(trial_count - hit_count, trial_count, tail)


def compute_required_trials(rate: float, confidence: float = 0.95) -> int:
    """Return the number of independent trials that show a failure of this `rate` with probability `confidence`."""
    return max(1, math.ceil(math.log1p(-confidence) / math.log1p(-rate) - 1e-9))


def compute_mcnemar_p_value(forward_count: int, reverse_count: int) -> float:
    """Return the exact two-sided p-value for paired outcomes, from the discordant pairs in each direction."""
    return min(1.0, 2 * compute_binomial_tail(max(forward_count, reverse_count), forward_count + reverse_count, 0.5))


def compute_fisher_p_value(hit_count: int, trial_count: int, other_hit_count: int, other_trial_count: int) -> float:
    """Return the exact two-sided p-value for two independent rates."""
    total = hit_count + other_hit_count

    def compute_mass(k: int) -> float:
        log_combinations = _compute_log_binomial(trial_count, k) + _compute_log_binomial(other_trial_count, total - k)
        return math.exp(log_combinations - _compute_log_binomial(trial_count + other_trial_count, total))

    observed_mass = compute_mass(hit_count) * (1 + 1e-7)
    masses = map(compute_mass, range(max(0, total - other_trial_count), min(trial_count, total) + 1))
    return min(1.0, sum(mass for mass in masses if mass <= observed_mass))
