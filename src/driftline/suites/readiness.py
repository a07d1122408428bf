"""Score how suitable a suite is for gating a release. The score does not measure the model's quality."""

import math
from collections import Counter
from statistics import median_low

from driftline.checks.features.language import detect_language, get_language_name
from driftline.checks.owners import assign_owners, compute_case_signature
from driftline.core.config.settings import SHIFT_LEVEL, Config
from driftline.core.models.base import Result
from driftline.core.models.proportion import Proportion
from driftline.core.models.suite import Methodology, Suite
from driftline.core.stats import compute_binomial_tail
from driftline.core.text.formatting import format_count

SCOPE = "This score is the health of the suite, not the quality of the model."
# A run usually tests a few signals, which share the significance level of the shift test.
_SIGNIFICANCE_LEVEL = SHIFT_LEVEL / 4
# The share of cases with requirements that earns full points.
_TARGET_REVIEWED_RATE = 0.2


class ReadinessComponent(Result, frozen=True):
    """One component of the score. `next_step` is empty if `points` equals `possible`."""

    name: str
    counts: Proportion
    points: int
    possible: int
    next_step: str


class DetectableShift(Result, frozen=True):
    """The minimum number of cases for a significant shift if none improves. None if the suite is too small."""

    lost_signal: int | None
    changed_answers: int | None
    baselines_per_case: int


class Readiness(Result, frozen=True):
    score: int
    cases: int
    parts: tuple[ReadinessComponent, ...]
    warnings: tuple[str, ...]
    smallest_shift: DetectableShift
    methodology: Methodology
    scope: str = SCOPE


def _score_component(
    name: str, counts: Proportion, possible: int, next_step: str, target_rate: float = 1.0
) -> ReadinessComponent:
    points = int(possible * min(1.0, counts.rate / target_rate)) if counts.of else possible
    return ReadinessComponent(name, counts, points, possible, next_step if points < possible else "")


def _score_coverage(name: str, counts: Proportion | None, possible: int, next_step: str) -> ReadinessComponent:
    if counts is None:
        return ReadinessComponent(
            name, Proportion(0, 0), 0, possible, "Unknown without a log: run `driftline suite LOG --out SUITE`."
        )
    return _score_component(name, counts, possible, next_step)


def compute_readiness(suite: Suite, config: Config) -> Readiness:
    cases = assign_owners(suite.cases, config.owners)
    case_count = len(cases)
    risky_cases = [case for case in cases if case.baselines and compute_case_signature(case).risk]
    unreviewed_id = next((case.id for case in risky_cases if not case.is_reviewed), "ID")
    languages = {case.id: detect_language(case.request.prompt) for case in cases}
    non_english_cases = [case for case in cases if languages[case.id] not in (None, "en")]
    constrained_ids = {case.id for case in cases if case.requirements or case.judgments}
    sampled_count = sum(len(case.baselines) >= 3 for case in cases)
    is_stochastic = suite.stochastic_prompt_groups.count > 0
    parts = (
        _score_coverage("group coverage", suite.cluster_coverage, 30, "Raise --max-cases until each group has a case."),
        _score_coverage("unique-pair coverage", suite.pair_coverage, 10, "Raise --max-cases, or use --all-cases."),
        _score_component(
            "requirements or judgments",
            Proportion(len(constrained_ids), case_count),
            20,
            "Give one case in five a rule: `driftline require SUITE ID --include TEXT`.",
            _TARGET_REVIEWED_RATE,
        ),
        _score_component(
            "owners",
            Proportion(sum(bool(case.owner) for case in cases), case_count),
            10,
            "Add `owners` rules (match, owner) to driftline.yaml.",
        ),
        _score_component(
            "high-risk cases reviewed",
            Proportion(sum(case.is_reviewed for case in risky_cases), len(risky_cases)),
            15,
            f"Their baselines refuse or are broken. Pin, remove or add a rule; start with {unreviewed_id}.",
        ),
        _score_component(
            "non-English cases with rules",
            Proportion(sum(case.id in constrained_ids for case in non_english_cases), len(non_english_cases)),
            5,
            "Give one in five a requirement: fewer instructions are understood outside English.",
            _TARGET_REVIEWED_RATE,
        ),
        _score_component(
            "cases with 3 or more baselines",
            Proportion(sampled_count, case_count if is_stochastic or sampled_count else 0),
            10,
            "Replies vary here, and samples tell noise from loss: `driftline eval SUITE --record-baseline 3`.",
        ),
    )
    warnings = [suite.stochastic_prompt_groups.warning] if is_stochastic else []
    if non_english_cases:
        counts = Counter(get_language_name(languages[case.id] or "") for case in non_english_cases)
        language_list = ", ".join(f"{name} {count}" for name, count in counts.most_common(5))
        warnings.append(
            f"{format_count(len(non_english_cases), 'case')} not in English ({language_list}). "
            "Asked-for facts are read in English."
        )
    score = sum(part.points for part in parts) if cases else 0
    return Readiness(
        score, case_count, parts, tuple(warnings), _compute_detectable_shift(suite, config), suite.methodology
    )


def _compute_detectable_shift(suite: Suite, config: Config) -> DetectableShift:
    baseline_counts = [len(case.baselines) for case in suite.cases if case.baselines]
    if not baseline_counts:
        return DetectableShift(None, None, 0)
    case_count, median_count, rate = len(baseline_counts), median_low(baseline_counts), config.gate.answer_change_rate
    min_signal_count = math.ceil(math.log(_SIGNIFICANCE_LEVEL) / -math.log(median_count + 1))
    significant_counts = (
        count
        for count in range(int(case_count * rate), case_count + 1)
        if compute_binomial_tail(count, case_count, rate) <= _SIGNIFICANCE_LEVEL
    )
    min_changed_count = min_signal_count if median_count > 1 else next(significant_counts, case_count + 1)
    return DetectableShift(
        min_signal_count if min_signal_count <= case_count else None,
        min_changed_count if min_changed_count <= case_count else None,
        median_count,
    )
