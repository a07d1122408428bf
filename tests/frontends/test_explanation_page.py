"""The HTML page of an explanation, in a browser."""

from pathlib import Path

import pytest

from driftline import explain, render

from support.run_records import make_probes, make_run_record


@pytest.mark.browser
def test_waterfall_matches_counts(page):
    before = make_run_record(make_probes(range(10)), range(6))
    after = make_run_record(make_probes(range(2, 13)), [0, 1, 10], ungraded={2: "target_error"})
    Path("why.html").write_text(render(explain(before, after), "html"))
    page.goto(Path("why.html").resolve().as_uri())
    figures = page.locator(".waterfall tr:has(rect) .number").all_inner_texts()
    assert figures == ["6 of 10", "−2", "+1", "−1", "−1", "3 of 10"]
    widths = [bar.bounding_box()["width"] for bar in page.locator(".waterfall rect").all()]
    assert [round(6 * width / widths[0]) for width in widths] == [6, 2, 1, 1, 1, 3]
