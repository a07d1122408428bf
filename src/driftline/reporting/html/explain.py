"""The variables of `explain.html`."""

from itertools import accumulate
from typing import NamedTuple

from driftline.analysis.explain import Explanation
from driftline.reporting.terminal.explain import get_verdict_style
from driftline.reporting.views import explain as explain_view
from driftline.reporting.views import trend as trend_view

_MAX_CHANGE_COUNT = 200


class WaterfallBar(NamedTuple):
    """One row of the chart. `start` and `end` are the running totals before and after it, in % of the maximum."""

    label: str
    value: str
    start: float
    end: float
    style: str


def _build_waterfall(explanation: Explanation) -> list[WaterfallBar]:
    breakdown, before, after = explain_view.list_breakdown(explanation), explanation.before, explanation.after
    totals = list(accumulate((delta for _, delta in breakdown), initial=before.failed))
    positions = [0.5 + 99 * total / max(1, *totals) for total in totals]
    # Only the last entry, a different reply, can be attributed to the target.
    styles = [
        *["warn"] * (len(breakdown) - 1),
        "accent" if explain_view.is_instrument_unchanged(explanation) else "warn",
    ]
    steps = [
        WaterfallBar(label, f"{delta:+,}".replace("-", "−") if delta else "0", start, end, style if delta else "muted")
        for (label, delta), start, end, style in zip(breakdown, positions, positions[1:], styles, strict=False)
    ]
    return [
        WaterfallBar("Failed before", f"{before.failed:,} of {before.graded:,}", 0.5, positions[0], "plain"),
        *steps,
        WaterfallBar("Failed after", f"{after.failed:,} of {after.graded:,}", 0.5, positions[-1], "plain"),
    ]


def build_explanation_context(explanation: Explanation) -> dict[str, object]:
    return {
        "explanation": explanation,
        "style": get_verdict_style(explanation).replace("bold", "plain"),
        "bars": _build_waterfall(explanation),
        "plugins": explain_view.sort_plugins_by_change(explanation),
        "outcome_changes": explanation.flips[:_MAX_CHANGE_COUNT],
        "explain_view": explain_view,
        "method": trend_view.METHOD_NOTE,
    }
